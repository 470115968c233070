import pytest
from yarl import URL

from toprank.designs.collect.stock import owner_keys

HOME = "<link rel=icon href=/a.png><link rel=apple-touch-icon href=/b.png><link rel=manifest href=/app.json>"
MANIFEST = '{"icons": [{"src": "/c.png"}]}'


def test_a_stock_icon_gives_way_to_the_sites_own(serve, collect, png, tmp_path):
    def shop(side, **more):
        routes = {"/": HOME, "/app.json": MANIFEST, "/a.png": png("grey", side), "/b.png": png("green")}
        return serve(routes | {"/favicon.ico": png("grey", 16)} | {f"/{name}.png": more[name] for name in more})

    sites = [shop(32, c=png("red")), shop(48, c=png("blue")), shop(64), shop(32, c=(403, {}, ""))]
    rows = collect(*(site.url for site in sites))
    assert [row.status for row in rows] == ["ok", "ok", "stock_icon", "stock_icon"]
    assert [(tmp_path / "out" / row.image).read_bytes() for row in rows[:2]] == [png("red"), png("blue")]
    assert rows[2].image == ""

    for site in sites:
        site.seen.clear()
    sites[3].routes["/c.png"] = png("black")
    sites.append(shop(32))
    assert [row.status for row in collect(*(site.url for site in sites))] == [
        "ok",
        "ok",
        "stock_icon",
        "ok",
        "stock_icon",
    ]
    assert [bool(site.seen) for site in sites] == [False, False, False, True, True]


def test_sites_that_lead_to_one_owner_keep_its_icon(serve, collect, png):
    parent = serve({"/": HOME, "/a.png": png()})
    brands = [serve({"/": (301, {"Location": parent.url}, "")}) for _ in range(3)]
    assert {row.status for row in collect(parent.url, *(site.url for site in brands))} == {"ok"}


@pytest.mark.parametrize(
    ("first", "second", "related"),
    [
        (("www.acme.com", ""), ("shop.acme.co.uk", ""), True),
        (("one.test", "Liberty Media"), ("two.test", "The Liberty Broadband Corp"), True),
        (("acmetools.com/a", "Acme"), ("acmetools.com/b", "Tools Inc."), True),
        (("a.myshopify.com", ""), ("b.myshopify.com", ""), False),
        (("pages.test/a", "Alpha Inc."), ("pages.test/b", "Beta Inc."), False),
    ],
)
def test_who_is_related(first, second, related):
    ours, theirs = (owner_keys([URL(f"https://{site}")], [name]) for site, name in (first, second))
    assert bool(ours & theirs) == related
