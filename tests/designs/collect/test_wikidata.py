import json
import re
from urllib.parse import parse_qs

from toprank.designs.api import collect_icons

EXPORT = """"Symbol","Name","LastSale","Sector","Summary Quote",
"NA","Nano Labs Ltd","1","Technology","https://quotes.test/na",
"BRK/A     ","Art&#39;s Barrels, Inc.","2","n/a","https://quotes.test/brk",
"NA^E","Nano Labs Ltd","3","Technology","https://quotes.test/na^e",
"TRUE","TrueCar","4","Technology","https://quotes.test/true",
"OLD","Former Holder Inc.","5","Finance","https://quotes.test/old",
"X"" }","Odd","6","Finance","https://quotes.test/x",
"""


def wikidata(listings):
    def answer(request):
        query = parse_qs(request.body.decode())["query"][0]
        asked = re.findall(r'"([^"]*)"', re.search(r"VALUES \?ticker \{(.*?)\}", query)[1])
        names = ("ticker", "company", "companyLabel", "website")
        rows = [(ticker, label, label, site) for ticker, label, site in listings if ticker in asked]
        bindings = [{name: {"value": value} for name, value in zip(names, row, strict=True)} for row in rows]
        return json.dumps({"head": {"vars": names}, "results": {"bindings": bindings}})

    return {"/": answer}


def test_nasdaq_export_is_looked_up_once(serve, png, tmp_path):
    site = serve({"/favicon.ico": png()})
    listings = [("NA", "Nano Labs", site.url), ("BRK.A", "Art's Barrels", site.url), ("OLD", "Newcomer", site.url)]
    service = serve(wikidata(listings))
    (tmp_path / "list.csv").write_text(EXPORT)

    def run(**options):
        return collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, **options).rows

    assert run()["status"].iloc[0] == "blocked", "Wikidata is no more trusted than a page"
    rows = run(allow=[site.url])
    assert list(rows["Symbol"])[:4] == ["NA", "BRK/A", "NA^E", "TRUE"]
    assert list(rows["status"]) == ["ok"] * 3 + ["no_website"] * 3
    assert rows["Name"].iloc[1] == "Art's Barrels, Inc."
    assert "Newcomer" in rows["detail"].iloc[4]
    assert len(service.seen) == 1


def test_no_guess_between_companies_or_exchanges(serve, tmp_path):
    service = serve(
        wikidata([("AB", "One", "http://one.test"), ("AB", "Two", "http://two.test"), ("BA", "B", "b.test")])
    )
    (tmp_path / "list.csv").write_text("ticker,exchange\nAB,NYSE\nBA,LSE\n")
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url).rows
    assert list(rows["status"]) == ["no_website"] * 2
    assert list(rows["website"]) == ["", ""]


def test_a_failed_lookup_loses_no_other_row(serve, png, tmp_path):
    site, service = serve({"/favicon.ico": png()}), serve({"/": (500, {}, "timeout")})
    (tmp_path / "list.csv").write_text(f"ticker,url\nAB,\nCD,{site.url}\n")
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url).rows
    assert list(rows["status"]) == ["lookup_failed", "ok"]
