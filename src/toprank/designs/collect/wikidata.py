"""Official websites by US ticker, from the Wikidata Query Service.

A listing is a "stock exchange" statement (P414) with a "ticker symbol" qualifier (P249); P582 is its end time and P856
the official website. The service asks for one query at a time, a contact in the user agent and respect for Retry-After.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from yarl import URL

from toprank.designs.collect.addresses import bare_address
from toprank.designs.collect.companies import distinctive_words
from toprank.designs.collect.fetching import Crawler
from toprank.designs.collect.journal import FetchError, Status

ENDPOINT = "https://query.wikidata.org/sparql"
BATCH = 400
US_EXCHANGE = re.compile(r"nasdaq|nyse|amex|new york|american|^x(nas|nys|ase)$|^$", re.IGNORECASE)
_QUERY_SECONDS = 65
_MAX_REPLY_BYTES = 20_000_000
# The exchanges are Nasdaq, the NYSE and NYSE American: elsewhere the same letters mean other companies.
# It is SPARQL 1.1 alone, with no prefix or service that only one engine has. "mul" is the label for all languages.
_QUERY = """PREFIX wd: <http://www.wikidata.org/entity/>
PREFIX wdt: <http://www.wikidata.org/prop/direct/>
PREFIX p: <http://www.wikidata.org/prop/>
PREFIX ps: <http://www.wikidata.org/prop/statement/>
PREFIX pq: <http://www.wikidata.org/prop/qualifier/>
PREFIX wikibase: <http://wikiba.se/ontology#>
PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
SELECT DISTINCT ?ticker ?company (COALESCE(?english, ?multilingual, "") AS ?label) ?website WHERE {
  VALUES ?ticker { %s }
  VALUES ?exchange { wd:Q82059 wd:Q13677 wd:Q846626 }
  ?listing pq:P249 ?ticker ; ps:P414 ?exchange .
  ?company p:P414 ?listing ; wdt:P856 ?website .
  FILTER NOT EXISTS { ?listing pq:P582 ?ended }
  FILTER NOT EXISTS { ?listing wikibase:rank wikibase:DeprecatedRank }
  OPTIONAL { ?company rdfs:label ?english FILTER (LANG(?english) = "en") }
  OPTIONAL { ?company rdfs:label ?multilingual FILTER (LANG(?multilingual) = "mul") }
}"""


@dataclass(frozen=True)
class Listing:
    company: str
    label: str
    website: str


def spellings(ticker: str) -> list[str]:
    """BRK/A is BRK.A on Wikidata, and a preferred share or warrant (MET^E) belongs to the company MET."""
    dotted = re.sub(r"[\^/ ~-]+", ".", ticker.upper())
    return (
        list(dict.fromkeys([dotted, dotted.split(".")[0]])) if re.fullmatch(r"[A-Z0-9][A-Z0-9.]{0,15}", dotted) else []
    )


async def look_up(crawler: Crawler, endpoint: URL, symbols: Collection[str]) -> dict[str, list[Listing]]:
    form = {"query": _QUERY % " ".join(f'"{symbol}"' for symbol in symbols)}
    async with crawler.visit(timeout=_QUERY_SECONDS) as visit:
        reply = await visit.request(endpoint, _MAX_REPLY_BYTES, form, accept="application/sparql-results+json")
    if reply.status == 403:
        raise FetchError(Status.LOOKUP_FAILED, "HTTP 403: check that --contact is a working email address or URL")
    listings: dict[str, list[Listing]] = defaultdict(list)
    try:
        for row in json.loads(reply.body)["results"]["bindings"]:
            company, label = (row.get(name, {}).get("value", "") for name in ("company", "label"))
            listings[row["ticker"]["value"]].append(Listing(company, label, row["website"]["value"]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FetchError(Status.LOOKUP_FAILED, f"HTTP {reply.status} with no query result") from error
    return listings


def choose_website(listings: list[Listing], ticker: str, name: str) -> str:
    """The site of the one company that fits. Tickers get reused, so a row's name has to agree with Wikidata's."""
    if not listings:
        raise FetchError(Status.NO_WEBSITE, "Wikidata has no website for this ticker")
    fitting = [listing for listing in listings if _agrees(listing, ticker, name)]
    sites = {bare_address(listing.website) for listing in fitting}
    if not fitting or (len({listing.company for listing in fitting}) > 1 and len(sites) > 1):
        labels = " and ".join(sorted({listing.label or listing.company for listing in listings}))
        raise FetchError(Status.NO_WEBSITE, f"Wikidata gives this ticker to {labels}; fill in the website")
    return min((listing.website for listing in fitting), key=lambda site: (".com" not in site, len(site), site))


def _agrees(listing: Listing, ticker: str, name: str) -> bool:
    ours, theirs = distinctive_words(name), distinctive_words(listing.label)
    if not ours or not theirs or re.fullmatch(r"Q\d+", listing.label):
        return True
    return (
        any(len(word) > 1 for word in set(ours) & set(theirs))
        or "".join(ours)[:5] == "".join(theirs)[:5]
        or "".join(theirs) == ticker.casefold()
    )
