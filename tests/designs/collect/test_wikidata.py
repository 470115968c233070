from urllib.parse import parse_qs

import pytest
from pyoxigraph import QueryResultsFormat, RdfFormat, Store

from toprank.designs.api import collect_icons
from toprank.errors import InputError

EXPORT = """"Symbol","Name","LastSale","Sector","Summary Quote",
"NA","Nano Labs Ltd","1","Technology","https://quotes.test/na",
"BRK/A     ","Art&#39;s Barrels, Inc.","2","n/a","https://quotes.test/brk",
"NA^E","Nano Labs Ltd","3","Technology","https://quotes.test/na^e",
"TRUE","TrueCar","4","Technology","https://quotes.test/true",
"OLD","Former Holder Inc.","5","Finance","https://quotes.test/old",
"X"" }","Odd","6","Finance","https://quotes.test/x",
"""


CONTACT = "me@example.org"
PREFIXES = """@prefix wd: <http://www.wikidata.org/entity/> . @prefix wdt: <http://www.wikidata.org/prop/direct/> .
@prefix p: <http://www.wikidata.org/prop/> . @prefix ps: <http://www.wikidata.org/prop/statement/> .
@prefix pq: <http://www.wikidata.org/prop/qualifier/> . @prefix wikibase: <http://wikiba.se/ontology#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> ."""


def company(ticker, label, site, statement="", exchange="Q82059", language="en"):
    return f"""[] rdfs:label "{label}"@{language}, "Anders"@de ; wdt:P856 <{site}> ;
        p:P414 [ ps:P414 wd:{exchange} ; pq:P249 "{ticker}" ; {statement} ] ."""


def wikidata(listings):
    """Oxigraph, which knows no prefix and no label service, behind Wikimedia's rule on user agents."""
    store = Store()
    store.load(PREFIXES + "".join(company(*listing) for listing in listings), RdfFormat.TURTLE)

    def answer(request):
        if CONTACT not in request.headers["User-Agent"]:
            return 403, {}, "Please set a user agent"
        results = store.query(parse_qs(request.body.decode())["query"][0])
        return results.serialize(format=QueryResultsFormat.from_media_type(request.headers["Accept"]))

    return {"/": answer}


def test_only_current_us_listings_count(serve, tmp_path):
    listings = [
        ("A", "Alpha", "http://a.test"),
        ("A", "Alpha Before", "http://ended.test", 'pq:P582 "2001"'),
        ("A", "Alpha Mistaken", "http://deprecated.test", "wikibase:rank wikibase:DeprecatedRank"),
        ("A", "Alpha London", "http://abroad.test", "", "Q171240"),
        ("B", "Newcomer", "http://b.test", "", "Q13677", "mul"),
        ("C", "Gamma", "http://c.test", "", "Q846626", "fr"),
    ]
    (tmp_path / "list.csv").write_text("ticker,name\nA,Alpha\nB,Beta\nC,Gamma\n")
    url = serve(wikidata(listings)).url
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=url, contact=CONTACT).rows
    assert list(rows["website"]) == ["http://a.test", "", "http://c.test"]
    assert "Newcomer" in rows["detail"].iloc[1]


def test_a_lookup_needs_a_contact(serve, tmp_path):
    service = serve(wikidata([]))
    (tmp_path / "list.csv").write_text("ticker\nA\n")
    for contact in (None, "me"):
        with pytest.raises(InputError, match="`contact`"):
            collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, contact=contact)
    assert not service.seen
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, contact="a@b.test").rows
    assert "--contact" in rows["detail"].iloc[0]


def test_nasdaq_export_is_looked_up_once(serve, png, tmp_path):
    site = serve({"/favicon.ico": png()})
    listings = [("NA", "Nano Labs", site.url), ("BRK.A", "Art's Barrels", site.url), ("OLD", "Newcomer", site.url)]
    service = serve(wikidata(listings))
    (tmp_path / "list.csv").write_text(EXPORT)

    def run(**options):
        return collect_icons(
            tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, contact=CONTACT, **options
        ).rows

    assert run()["status"].iloc[0] == "blocked", "Wikidata is no more trusted than a page"
    rows = run(allow=[site.url])
    assert list(rows["Symbol"])[:4] == ["NA", "BRK/A", "NA^E", "TRUE"]
    assert list(rows["status"]) == ["ok"] * 3 + ["no_website"] * 3
    assert rows["Name"].iloc[1] == "Art's Barrels, Inc."
    assert "Newcomer" in rows["detail"].iloc[4]
    assert len(service.seen) == 1


def test_no_guess_between_companies_or_exchanges(serve, tmp_path):
    service = serve(
        wikidata([("AB", "One", "http://one.test"), ("AB", "Two", "http://two.test"), ("BA", "B", "http://b.test")])
    )
    (tmp_path / "list.csv").write_text("ticker,exchange\nAB,NYSE\nBA,LSE\n")
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, contact=CONTACT).rows
    assert list(rows["status"]) == ["no_website"] * 2
    assert list(rows["website"]) == ["", ""]


def test_a_failed_lookup_loses_no_other_row(serve, png, tmp_path):
    site, service = serve({"/favicon.ico": png()}), serve({"/": (500, {}, "timeout")})
    (tmp_path / "list.csv").write_text(f"ticker,url\nAB,\nCD,{site.url}\n")
    rows = collect_icons(tmp_path / "list.csv", tmp_path / "out", wikidata_url=service.url, contact=CONTACT).rows
    assert list(rows["status"]) == ["lookup_failed", "ok"]
