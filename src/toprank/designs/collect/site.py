"""The search for one site's icon."""

import asyncio
import io
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from yarl import URL

from toprank.designs.collect.fetching import Reply, Visit
from toprank.designs.collect.journal import RETRYABLE, FetchError, Status
from toprank.designs.collect.links import Link, Page, read_manifest, read_page
from toprank.designs.collect.stock import fingerprint
from toprank.designs.duplicates import known_copies
from toprank.designs.images import decode_image
from toprank.designs.images.svg import data_uri_bytes

MAX_PAGE_BYTES = 2_000_000
MAX_ICON_BYTES = 5_000_000
_MAX_REFRESHES = 3
_MAX_LINKS = 12
_SUFFICIENT_SIDE = 32
_DEFAULT_PATHS = ("/favicon.ico", "/apple-touch-icon.png")


@dataclass(frozen=True)
class FoundIcon:
    data: bytes
    extension: str
    side: int
    source: str
    fingerprint: NDArray[np.uint8]


class IconSearch:
    def __init__(self, visit: Visit, decoders: Executor, stock: NDArray[np.uint8] | None = None) -> None:
        """`stock` has the fingerprints of designs to pass over."""
        self.page_url = ""
        self._stock = stock
        self._visit = visit
        self._decoders = decoders
        self._tried: set[URL | str] = set()
        self._problems: list[FetchError] = []
        self._best: FoundIcon | None = None

    async def run(self, spellings: list[URL]) -> FoundIcon:
        """The icons that the pages declare, last page first, then the usual places. Raises FetchError if none."""
        pages = await self._pages(spellings)
        self.page_url = str(pages[-1][0]) if pages else ""
        for url, page in reversed(pages):
            await self._try_links(page.links)
            if page.manifest and not self._satisfied:
                await self._try_manifest(page.manifest, url)
            if self._best:
                return self._best
        for url in [url for url, _ in reversed(pages)] or spellings:
            for place in _DEFAULT_PATHS:
                await self._try(url.with_path(place))
                if self._best:
                    return self._best
        # A retryable failure is named first, so that the next run tries this site again.
        raise min(
            self._problems, key=lambda problem: (problem.status not in RETRYABLE, problem.status is Status.NO_ICON)
        )

    @property
    def _satisfied(self) -> bool:
        return self._best is not None and self._best.side >= _SUFFICIENT_SIDE

    async def _pages(self, spellings: list[URL]) -> list[tuple[URL, Page]]:
        """The home page, and those that its meta refreshes lead to."""
        pages: list[tuple[URL, Page]] = []
        for start in spellings:
            self._problems.clear()
            url: URL | None = start
            while url and len(pages) <= _MAX_REFRESHES and all(url != seen for seen, _ in pages):
                try:
                    reply = await self._visit.get(url, MAX_PAGE_BYTES)
                except FetchError as error:
                    self._problems.append(error)
                    break
                page = read_page(reply.body, reply.url, reply.charset)
                if reply.status >= 400:
                    self._problems.append(_http_error(reply))
                    page = Page([], None, None)  # An error page is often the host's, with the host's icon.
                pages.append((reply.url, page))
                url = page.refresh
            if pages or self._problems[0].status is not Status.UNREACHABLE:
                spellings[:] = [start]
                break
        return pages

    async def _try_links(self, links: list[Link]) -> None:
        for link in sorted(dict.fromkeys(links), key=lambda link: link.preference)[:_MAX_LINKS]:
            if not self._satisfied and not (self._best and 0 < link.side <= self._best.side):
                await self._try(link.target)

    async def _try_manifest(self, target: URL | str, page: URL) -> None:
        try:
            data, url = await self._download(target)
        except FetchError as error:
            self._problems.append(error)
        else:
            await self._try_links(read_manifest(data, url or page))

    async def _try(self, target: URL | str) -> None:
        if target in self._tried:
            return
        self._tried.add(target)
        try:
            data, url = await self._download(target)
            found = await asyncio.get_running_loop().run_in_executor(self._decoders, _checked, data, url, self._stock)
        except FetchError as error:
            self._problems.append(error)
        else:
            if self._best is None or found.side > self._best.side:
                self._best = found

    async def _download(self, target: URL | str) -> tuple[bytes, URL | None]:
        if isinstance(target, str):
            try:
                return data_uri_bytes(target), None
            except ValueError as error:
                raise FetchError(Status.NO_ICON, "a malformed data URI") from error
        reply = await self._visit.get(target, MAX_ICON_BYTES)
        if reply.status >= 300:
            raise _http_error(reply)
        if reply.truncated:
            raise FetchError(Status.NO_ICON, f"{reply.url} is over {MAX_ICON_BYTES // 10**6} MB")
        return reply.body, reply.url


def _http_error(reply: Reply) -> FetchError:
    """Only "not found" and "gone" say that there is nothing to fetch. A refusal or a timeout may pass."""
    status = Status.NO_ICON if reply.status < 400 or reply.status in (404, 410) else Status.UNREACHABLE
    return FetchError(status, f"{reply.url} answers HTTP {reply.status}")


def _checked(data: bytes, url: URL | None, stock: NDArray[np.uint8] | None) -> FoundIcon:
    source = str(url or "data URI")
    try:
        decoded = decode_image(data)
    except ValueError as error:
        raise FetchError(Status.NO_ICON, f"{source}: {error}") from error
    design = fingerprint(decoded.picture)
    if stock is not None and known_copies(stock, design[None]) != [None]:
        raise FetchError(Status.NO_ICON, f"{source} is a stock icon")
    extension = decoded.extension
    if extension == "svg":
        # A stranger's SVG can hold scripts, which would run when the saved file is opened.
        drawn = io.BytesIO()
        decoded.picture.save(drawn, "PNG")
        data, extension = drawn.getvalue(), "png"
    return FoundIcon(data, extension, max(decoded.picture.size), source, design)
