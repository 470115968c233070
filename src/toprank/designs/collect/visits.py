"""Visiting all the sites of a collection, and again those that gave a stock icon."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from yarl import URL

from toprank.designs.collect.addresses import site_urls
from toprank.designs.collect.fetching import Crawler
from toprank.designs.collect.journal import RETRYABLE, FetchError, Journal, Outcome, Status
from toprank.designs.collect.site import IconSearch
from toprank.designs.collect.stock import fingerprint, owner_keys, stock_icons
from toprank.designs.images import UnreadableImage, read_image
from toprank.io.files import atomic
from toprank.progress import Progress

_DECODERS = 2
_MAX_REVISITS = 3
"""A platform may have several stock designs, and each shows only once the one before is passed over."""


class SiteVisits:
    """The journal keeps every visit's own outcome, so each run judges stock icons afresh, on its whole table."""

    def __init__(self, out: Path, concurrency: int, crawler: Crawler, journal: Journal, progress: Progress) -> None:
        self._out = out
        self._concurrency = concurrency
        self._crawler = crawler
        self._journal = journal
        self._progress = progress
        self._decoders = ThreadPoolExecutor(_DECODERS)
        self._fingerprints: dict[tuple[str, str], NDArray[np.uint8]] = {}
        """By site and file."""

    async def run(self, names: Mapping[str, list[str]]) -> dict[str, Outcome]:
        """The outcome of each site, given the names of the companies that have it."""
        with self._decoders:
            outcomes = await self._visit_all(list(names), 0, None)
            keys = {
                site: owner_keys([*site_urls(site), *site_urls(outcome.page_url)], names[site])
                for site, outcome in outcomes.items()
            }
            for revisit in range(1, _MAX_REVISITS + 2):
                files = stock_icons(self._fingerprints, keys)
                sites = [site for site, outcome in outcomes.items() if outcome.image in files]
                if not sites:
                    break
                stock = {design.tobytes(): design for (_, file), design in self._fingerprints.items() if file in files}
                others = {}
                if revisit <= _MAX_REVISITS:
                    others = await self._visit_all(sites, revisit, np.stack(list(stock.values())))
                outcomes |= {site: _replaced(outcomes[site], others.get(site)) for site in sites}
        return outcomes

    async def _visit_all(self, sites: list[str], revisit: int, stock: NDArray[np.uint8] | None) -> dict[str, Outcome]:
        kind = f"revisit-{revisit}" if revisit else "site"
        step = "Replacing stock icons" if revisit else "Visiting sites"
        saved = self._journal.load_outcomes(kind)
        outcomes = {}
        for site in filter(saved.__contains__, sites):
            with suppress(UnreadableImage):  # A file that is gone or damaged is fetched again.
                if image := saved[site].image:
                    self._fingerprints[site, image] = fingerprint(read_image(self._out / image).picture)
                outcomes[site] = saved[site]
                self._progress(step, len(outcomes), len(sites))
        waiting = iter(_spread_over_hosts(site for site in sites if site not in outcomes))

        async def work() -> None:
            for site in waiting:
                outcome = outcomes[site] = await self._visit(site, revisit, stock)
                if outcome.status not in RETRYABLE:
                    self._journal.save_outcome(kind, site, outcome)
                self._progress(step, len(outcomes), len(sites))

        try:
            async with asyncio.TaskGroup() as workers:
                for _ in range(self._concurrency):
                    workers.create_task(work())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return outcomes

    async def _visit(self, site: str, revisit: int, stock: NDArray[np.uint8] | None) -> Outcome:
        spellings = site_urls(site)
        if not spellings:
            return Outcome(Status.BAD_URL, "not an http or https address")
        try:
            async with self._crawler.visit() as visit:
                search = IconSearch(visit, self._decoders, stock)
                found = await search.run(spellings)
        except FetchError as error:
            return Outcome(error.status, str(error))
        except Exception as error:  # Whatever one site sends, the others are still collected.
            return Outcome(Status.ERROR, f"{type(error).__name__}: {error}"[:200])
        host = re.sub(r"[^a-z0-9-]", "_", str(spellings[0].raw_host).removeprefix("www."))[:60]
        digest = hashlib.sha256(site.encode()).hexdigest()[:10]
        image = f"icons/{host}-{digest}{f'-{revisit}' if revisit else ''}.{found.extension}"
        await asyncio.get_running_loop().run_in_executor(self._decoders, _save, found.data, self._out / image)
        self._fingerprints[site, image] = found.fingerprint
        return Outcome(Status.OK, image=image, icon_url=found.source, page_url=search.page_url)


def _replaced(stock: Outcome, other: Outcome | None) -> Outcome:
    if other and other.image:
        return other
    rest = (
        f"the search for another failed ({other.detail})" if other and other.status in RETRYABLE else "it has no other"
    )
    return Outcome(Status.STOCK_ICON, f"unrelated sites share its icon, {stock.image}, and {rest}", "", stock.icon_url)


def _spread_over_hosts(sites: Iterable[str]) -> list[str]:
    """Many rows on one host would otherwise hold every worker in that host's queue."""
    seen: Counter[URL | None] = Counter()

    def turn(site: str) -> int:
        host = next((url.origin() for url in site_urls(site)), None)
        seen[host] += 1
        return seen[host]

    return sorted(sites, key=turn)


def _save(data: bytes, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(data)
