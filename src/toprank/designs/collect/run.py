"""A whole collection: look websites up, visit them concurrently, and write the table."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from toprank.designs.collect import wikidata
from toprank.designs.collect.addresses import AddressGuard, site_urls
from toprank.designs.collect.companies import Company, CompanyTable
from toprank.designs.collect.fetching import Crawler
from toprank.designs.collect.journal import JOURNAL, FetchError, Journal, Outcome, Status, open_journal
from toprank.designs.collect.visits import SiteVisits
from toprank.designs.sources import COLLECTED_TABLE
from toprank.errors import InputError
from toprank.io.files import Manifest, atomic, write_csv
from toprank.progress import Progress


@dataclass(frozen=True)
class CrawlOptions:
    concurrency: int
    per_host: int
    timeout: float
    contact: str | None
    allow: Sequence[str]
    wikidata_url: str | None

    def __post_init__(self) -> None:
        if not (1 <= self.concurrency <= 1000 and self.per_host >= 1 and self.timeout > 0):
            raise InputError("Give a `concurrency` from 1 to 1000, and a `per_host` and `timeout` above 0.")
        if self.contact and not (self.contact.isascii() and self.contact.isprintable()):
            raise InputError(f"`contact` must be one line of ASCII, such as an email address, not {self.contact!r}.")
        for address in filter(None, [*self.allow, self.wikidata_url]):
            if not site_urls(address):
                raise InputError(f"{address!r} is not a web address. Write it as http://host:port.")


def collect(companies: CompanyTable, out: Path, options: CrawlOptions, progress: Progress) -> pd.DataFrame:
    path, manifest, collected_before = out / COLLECTED_TABLE, Manifest(out), (out / JOURNAL).exists()
    manifest.check([path], lambda _: collected_before)
    out.mkdir(parents=True, exist_ok=True)
    table = companies.with_outcomes(*_run_in_thread(lambda: _collect(companies.companies, out, options, progress)))
    with atomic(path) as scratch:
        write_csv(table, scratch)
        manifest.add([scratch])
    return table


def _run_in_thread(
    work: Callable[[], Coroutine[Any, Any, tuple[list[str], list[Outcome]]]],
) -> tuple[list[str], list[Outcome]]:
    """On a thread of its own, because a notebook already runs a loop on this one. Ctrl-C cancels it."""
    with ThreadPoolExecutor(1) as thread:
        loop = asyncio.new_event_loop()
        task = loop.create_task(work())
        try:
            thread.submit(loop.run_until_complete, asyncio.wait([task])).result()
            return task.result()
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.submit(loop.close)


async def _collect(
    companies: list[Company], out: Path, options: CrawlOptions, progress: Progress
) -> tuple[list[str], list[Outcome]]:
    # Name lookups block a thread each, and the default pool is far smaller than the number of sites in flight.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(options.concurrency))
    listed = [*(company.website for company in companies), *options.allow, options.wikidata_url or ""]
    guard = AddressGuard(url for website in listed for url in site_urls(website))
    crawler = Crawler(guard, per_host=options.per_host, timeout=options.timeout, contact=options.contact)
    with open_journal(out) as journal:
        websites = await _websites(companies, options, crawler, journal, progress)
        names: dict[str, list[str]] = defaultdict(list)
        for company, website in zip(companies, websites, strict=True):
            if isinstance(website, str):
                names[website].append(company.name)
        outcomes = await SiteVisits(out, options.concurrency, crawler, journal, progress).run(names)
    return (
        [website if isinstance(website, str) else "" for website in websites],
        [outcomes[website] if isinstance(website, str) else website for website in websites],
    )


async def _websites(
    companies: list[Company], options: CrawlOptions, crawler: Crawler, journal: Journal, progress: Progress
) -> list[str | Outcome]:
    """Each row's website, or the reason that it has none."""
    known = journal.load("ticker")
    endpoint, failure = options.wikidata_url, ""

    def symbols(company: Company) -> list[str]:
        wanted = endpoint and not company.website and wikidata.US_EXCHANGE.search(company.exchange)
        return wikidata.spellings(company.ticker) if wanted else []

    missing = sorted({symbol for company in companies for symbol in symbols(company)} - known.keys())
    if missing and not re.search(r"\w[@.]\w", options.contact or ""):
        raise InputError(
            "Some rows have a ticker and no website, and Wikidata refuses lookups that name no contact. Give `contact` "
            "your email address or URL, which is sent in the user agent, or fill in the websites."
        )
    for start in range(0, len(missing), wikidata.BATCH):
        progress("Looking up tickers", start, len(missing))
        batch = missing[start : start + wikidata.BATCH]
        try:
            listings = await wikidata.look_up(crawler, site_urls(str(endpoint))[0], batch)
        except FetchError as error:
            failure = f"Wikidata did not answer ({error})"
            break
        for symbol in batch:
            known[symbol] = [[listing.company, listing.label, listing.website] for listing in listings[symbol]]
            journal.save("ticker", symbol, known[symbol])
    if missing and not failure:
        progress("Looking up tickers", len(missing), len(missing))

    def website(company: Company) -> str | Outcome:
        if not symbols(company):
            reason = "no website, and no US ticker to look up" if endpoint else "no website"
            return company.website or Outcome(Status.NO_WEBSITE, reason)
        if any(symbol not in known for symbol in symbols(company)):
            return Outcome(Status.LOOKUP_FAILED, failure)
        rows: list[list[str]] = next(filter(None, map(known.get, symbols(company))), [])
        try:
            return wikidata.choose_website([wikidata.Listing(*row) for row in rows], company.ticker, company.name)
        except FetchError as error:
            return Outcome(error.status, str(error))

    return [website(company) for company in companies]
