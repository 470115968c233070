import base64
import json

import pytest
from PIL import Image

SVG = "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 8 8'><script>1</script><circle r='6' fill='red'/></svg>"


def moved(target):
    return 302, {"Location": target}, ""


@pytest.mark.parametrize(
    "routes",
    [
        {"/": '<link rel="icon" href="art/real">'},
        {"/": '<LINK REL="SHORTCUT ICON" HREF=" /art/real\n">'},
        {"/": '<link rel="apple-touch-icon-precomposed" href="\\art\\real">'},
        {"/": '<link rel=icon href=real><base href="/art/">'},
        {"/": moved("/en/us/"), "/en/us/": '<link rel=icon href="../../../art/real">'},
        {"/": "<meta http-equiv=Refresh content=\"0; URL='/art/'\">", "/art/": "<link rel=icon href=real>"},
        {"/": "<link rel=icon href=/art/real><meta http-equiv=refresh content='0;url=/gone'>"},
        {"/": "<link rel=icon href=/art/real><noscript><meta http-equiv=refresh content='0;url=/old'></noscript>"},
        {"/": "<link rel=icon href=/art/real><meta http-equiv=refresh content='900;url=/old'>"},
        {"/": "<link rel=icon href=/wrong media='(prefers-color-scheme: dark)'><link rel=icon href=/art/real>"},
        {"/": "<link rel=icon href=/wrong sizes=16x16><link rel=icon href=/art/real sizes=64x64>"},
        {"/": "<link rel=icon href=/small><link rel=apple-touch-icon href=/art/real>"},
        {"/": "<link rel=manifest href=/broken><link rel=icon href=/art/real>", "/broken": "[1"},
        {
            "/": "<link rel=manifest href=/art/app.json>",
            "/art/app.json": json.dumps(
                {"icons": [7, {}, {"src": "/wrong", "purpose": "monochrome"}, {"src": "real"}]}
            ),
        },
        {
            "/": "<link rel=icon><link rel=icon href='http://[bad'><link rel=icon href='data:;base64,A'>"
            "<link rel=icon href='data:,'><link rel=icon href='javascript:0'><link rel=icon href='file:///x.png'>"
            "<link rel=icon href=/missing sizes=xx><link rel=icon href=/old><link rel=icon href=/art/real>"
        },
        {"/": (200, {"Content-Type": "text/html; charset=nonsense"}, b"\xff<link rel=icon href=/art/real>")},
    ],
)
def test_finds_the_declared_icon(serve, collect, png, tmp_path, routes):
    decoys = {"/wrong": png("blue"), "/favicon.ico": png("blue"), "/old": "<html><link rel=icon href=/wrong>"}
    site = serve({"/art/real": png(), "/small": png("blue", 16)} | decoys | routes)
    [row] = collect(site.url)
    assert (row.status, row.icon_url) == ("ok", f"{site.url}/art/real")
    assert (tmp_path / "out" / row.image).read_bytes() == png()


@pytest.mark.parametrize("home", ["<p>No tags", (403, {}, "<link rel=icon href=/host.png>"), moved("/")])
def test_falls_back_to_favicon_ico(serve, collect, png, home):
    site = serve({"/": home, "/favicon.ico": png(), "/host.png": png("blue")})
    assert collect(site.url)[0].icon_url == f"{site.url}/favicon.ico"


def test_data_uris_are_kept_and_an_svg_is_saved_as_pixels(serve, collect, png, tmp_path):
    uris = [f"data:image/png;base64,{base64.b64encode(png()).decode()}", f"data:image/svg+xml,{SVG}"]
    for row in collect(*(serve({"/": f'<link rel=icon href="{uri}">'}).url for uri in uris)):
        with Image.open(tmp_path / "out" / row.image) as saved:
            assert (saved.format, saved.getpixel((2, 2))) == ("PNG", (255, 0, 0, 255))


def test_never_keeps_what_is_not_the_icon(serve, collect, png, tmp_path):
    home = (
        "<meta property=og:image content=/real><link rel=mask-icon href=/real><link rel=icon mask href=/real>"
        "<!-- <link rel=icon href=/real> --><link rel=icon href=/dot><link rel=icon href=/empty>"
        "<link rel=icon href=/clear>"
    )
    page = (200, {"Content-Type": "image/x-icon"}, "<!DOCTYPE html><p>Sorry")
    routes = {"/real": png(), "/dot": png(side=1), "/empty": b"", "/clear": png((0, 0, 0, 0)), "/favicon.ico": page}
    [row] = collect(serve({"/": home} | routes).url)
    assert (row.status, row.image) == ("no_icon", "")
    assert not (tmp_path / "out" / "icons").exists()


@pytest.mark.parametrize(
    ("charset", "start", "encoding"),
    [
        ("windows-1251", "", "cp1251"),
        ('"Shift_JIS"', "<!DOCTYPE html><meta charset=utf-8>", "shift_jis"),
        ("iso-8859-1", "", "utf-8-sig"),
        ("iso-8859-1", "", "utf-16"),
        ("nonsense", "<meta charset=koi8-r>", "koi8-r"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(serve, collect, png, charset, start, encoding):
    page = f"{start}<link rel=icon href=/я.png>".encode(encoding)
    site = serve({"/": (200, {"Content-Type": f"text/html; charset={charset}"}, page), "/%D1%8F.png": png()})
    assert collect(site.url)[0].status == "ok"


def test_international_domain_without_a_scheme(serve, collect, png, names):
    names["xn--bcher-kva.test"] = ["127.0.0.1"]
    site = serve({"/": "<meta charset=latin1><link rel=icon href=/\xe9.png>".encode("latin1"), "/%C3%A9.png": png()})
    [row] = collect(f"Bücher.test:{site.server_port}", timeout=1)
    assert row.status == "ok"
    assert site.seen[-1].headers["Host"] == f"xn--bcher-kva.test:{site.server_port}"
