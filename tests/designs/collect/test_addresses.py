import asyncio

import pytest
from yarl import URL

from toprank.designs.collect.addresses import AddressGuard, site_urls
from toprank.designs.collect.journal import FetchError

PUBLIC = "11.0.0.1"


def admit(guard, url):
    """Only consults the stubbed resolver: nothing is contacted."""
    return asyncio.run(guard.admit(URL(url)))


@pytest.mark.parametrize(
    "address",
    ["127.0.0.9", "10.1.2.3", "192.168.0.5", "169.254.0.9", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fd12::1",
     "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"],
)  # fmt: skip
def test_private_addresses_are_refused(names, address):
    names["page.test"] = [PUBLIC, address]
    with pytest.raises(FetchError, match="private address"):
        admit(AddressGuard([]), "http://page.test/")


def test_a_listed_host_is_open_on_its_own_port_only(names):
    names["intranet.test"] = ["10.0.0.1"]
    guard = AddressGuard([URL("http://intranet.test")])
    assert admit(guard, "https://intranet.test/") is None
    with pytest.raises(FetchError, match="private address"):
        admit(guard, "http://intranet.test:8080/")


def test_a_name_cannot_change_after_its_check(names):
    guard = AddressGuard([])
    names["page.test"] = [PUBLIC]
    admit(guard, "http://page.test/")
    names["page.test"] = ["127.0.0.1"]
    assert [entry["host"] for entry in asyncio.run(guard.resolve("page.test", 80))] == [PUBLIC]


def test_no_page_leads_to_an_unlisted_server(serve, collect, png, names):
    names["alias.test"] = ["127.0.0.1"]
    hidden = serve({"/": png()})
    away = (302, {"Location": hidden.url}, "")
    sites = [
        serve({"/": f"<link rel=icon href={hidden.url}>"}),
        serve({"/": f"<link rel=icon href=//alias.test:{hidden.server_port}>"}),
        serve({"/": f"<link rel=manifest href={hidden.url}>"}),
        serve({"/": f"<meta http-equiv=refresh content='0;url={hidden.url}'>"}),
        serve({"/": away}),
        serve({"/robots.txt": away}),
    ]
    assert {row.status for row in collect(*(site.url for site in sites))} == {"blocked"}
    assert hidden.paths == []
    assert collect(sites[0].url, allow=[hidden.url])[0].status == "ok"


def test_a_proxy_gets_no_unlisted_name_that_cannot_be_checked(serve, collect, png, monkeypatch):
    home, icon = "<link rel=icon href=http://inside.test/i.png>", "http://inside.test/i.png"
    proxy = serve({"http://shop.test/": home, icon: png(), "http://old.test/": (302, {"Location": icon}, "")})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    rows = collect("http://shop.test", "http://old.test")
    assert [row.status for row in rows] == ["blocked", "blocked"]
    assert "--allow" in rows[0].detail
    assert not [path for path in proxy.paths if "inside.test" in path]
    assert collect("http://shop.test", allow=["inside.test"])[0].icon_url == icon


@pytest.mark.parametrize(
    ("typed", "tried"),
    [
        ("Shop.test", ["https://shop.test/", "http://shop.test/"]),
        ("HTTP://me:secret@shop.test/a?b=1#c", ["http://shop.test/a?b=1"]),
        ("ftp://shop.test", []),
        ("mailto:me@shop.test", []),
        ("see their site.", []),
        ("unknown", []),
        ("http://shop.test:99999", []),
    ],
)
def test_websites_as_people_type_them(typed, tried):
    assert [str(url) for url in site_urls(typed)] == tried
