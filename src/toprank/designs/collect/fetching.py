"""Polite requests: robots.txt, a limit per host, Retry-After, and caps on time, size and redirects."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version

import aiohttp
from protego import Protego
from yarl import URL

from toprank.designs.collect.addresses import AddressGuard, web_url
from toprank.designs.collect.journal import FetchError, Status

AGENT = "toprank"
MAX_REDIRECTS = 10
MAX_WAIT_SECONDS = 60
_ATTEMPTS = 3
_TIMEOUTS_PER_SITE = 4
_ROBOTS_BYTES = 512_000


@dataclass(frozen=True)
class Reply:
    url: URL
    status: int
    headers: Mapping[str, str]
    charset: str | None
    body: bytes
    truncated: bool


@dataclass
class _Host:
    slots: asyncio.Semaphore
    not_before: float = 0.0
    crawl_delay: float = 0.0


@dataclass
class _Robots:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    rules: Protego | FetchError | None = None


class Crawler:
    """What all the visits of one run share."""

    def __init__(self, guard: AddressGuard, *, per_host: int, timeout: float, contact: str | None) -> None:
        self.guard = guard
        self.timeout = timeout
        about = "; ".join(filter(None, ["collects site icons for design research", contact]))
        self.user_agent = f"{AGENT}/{version('toprank')} ({about})"
        self.robots: dict[URL, _Robots] = defaultdict(_Robots)
        self._hosts: dict[tuple[str | None, int | None], _Host] = defaultdict(
            lambda: _Host(asyncio.Semaphore(per_host))
        )

    def host(self, url: URL) -> _Host:
        return self._hosts[url.raw_host, None if url.is_default_port() else url.port]

    @asynccontextmanager
    async def visit(self, timeout: float | None = None) -> AsyncIterator["Visit"]:
        """Connections and cookies last for one site, which keeps few sockets open."""
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=self.guard, use_dns_cache=False),
            headers={"User-Agent": self.user_agent},
            max_field_size=65_536,  # Real content security policies are longer than the default.
            timeout=aiohttp.ClientTimeout(),
        ) as session:
            yield Visit(self, session, timeout or self.timeout)


class Visit:
    def __init__(self, crawler: Crawler, session: aiohttp.ClientSession, timeout: float) -> None:
        self._crawler = crawler
        self._session = session
        self._timeout = timeout
        # Counts time on the wire only: queueing for a shared host is not the site's fault.
        self._seconds_left = _TIMEOUTS_PER_SITE * timeout

    async def get(self, url: URL, max_bytes: int, *, obey_robots: bool = True) -> Reply:
        """Follow redirects, checking every hop."""
        for _ in range(MAX_REDIRECTS + 1):
            if obey_robots and not (await self._rules(url)).can_fetch(str(url), AGENT):
                raise FetchError(Status.ROBOTS, f"robots.txt does not allow {url}")
            reply = await self.request(url, max_bytes)
            if reply.status not in (301, 302, 303, 307, 308):
                return reply
            target = web_url(reply.headers.get("Location", "missing:"), url)
            if target is None:
                raise FetchError(Status.NO_ICON, f"{url} redirects to something that is not a web address")
            url = target
        raise FetchError(Status.NO_ICON, f"more than {MAX_REDIRECTS} redirects")

    async def request(
        self, url: URL, max_bytes: int, form: Mapping[str, str] | None = None, accept: str = "*/*"
    ) -> Reply:
        """One GET, or a POST of `form`, repeated if the host asks us to come back soon."""
        proxy = await self._crawler.guard.admit(url)
        host = self._crawler.host(url)
        for attempt in range(_ATTEMPTS):
            async with host.slots:
                while (wait := host.not_before - time.monotonic()) > 0:
                    if wait > MAX_WAIT_SECONDS:
                        raise FetchError(Status.BUSY, f"{url.host} asks for a wait of {wait:.0f} s")
                    await asyncio.sleep(wait)
                host.not_before = time.monotonic() + host.crawl_delay
                reply = await self._send(url, max_bytes, form, accept, proxy)
                asked = _retry_after(reply.headers.get("Retry-After", ""))
                if reply.status != 429 and (reply.status != 503 or asked is None):
                    return reply
                host.not_before = max(host.not_before, time.monotonic() + (2.0**attempt if asked is None else asked))
        raise FetchError(Status.BUSY, f"{url.host} keeps answering HTTP {reply.status}")

    async def _send(
        self, url: URL, max_bytes: int, form: Mapping[str, str] | None, accept: str, proxy: str | None
    ) -> Reply:
        if self._seconds_left <= 0:
            raise FetchError(Status.UNREACHABLE, "the site is too slow")
        started = time.monotonic()
        try:
            async with (
                asyncio.timeout(min(self._timeout, self._seconds_left)),
                self._session.request(
                    "POST" if form else "GET",
                    url,
                    data=form,
                    headers={"Accept": accept},
                    proxy=proxy,
                    allow_redirects=False,
                ) as response,
            ):
                body = bytearray()
                while len(body) <= max_bytes and (chunk := await response.content.read(65_536)):
                    body += chunk
                truncated = len(body) > max_bytes
                return Reply(url, response.status, response.headers, response.charset, bytes(body), truncated)
        except TimeoutError as error:
            raise FetchError(Status.UNREACHABLE, f"{url} timed out") from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise FetchError(Status.UNREACHABLE, f"{url}: {' '.join(str(error).split())[:200]}") from error
        finally:
            self._seconds_left -= time.monotonic() - started

    async def _rules(self, url: URL) -> Protego:
        robots = self._crawler.robots[url.origin()]
        async with robots.lock:
            if robots.rules is None:
                try:
                    robots.rules = await self._read_robots(url)
                except FetchError as error:
                    if self._seconds_left <= 0:
                        raise  # This visit ran out of time, which says nothing about the host.
                    robots.rules = error
        if isinstance(robots.rules, FetchError):
            raise FetchError(robots.rules.status, str(robots.rules))
        return robots.rules

    async def _read_robots(self, url: URL) -> Protego:
        """As RFC 9309 has it: a missing file allows everything, and a failing server nothing."""
        text = ""
        try:
            reply = await self.get(url.with_path("/robots.txt"), _ROBOTS_BYTES, obey_robots=False)
        except FetchError as error:
            if error.status is not Status.NO_ICON:  # Redirects that lead nowhere count as a missing file.
                raise
        else:
            if reply.status >= 500:
                raise FetchError(Status.UNREACHABLE, f"{reply.url} answers HTTP {reply.status}")
            if reply.status < 300:
                text = reply.body.decode("utf-8-sig", errors="replace")
        rules = Protego.parse(text)
        host = self._crawler.host(url)
        host.crawl_delay = rules.crawl_delay(AGENT) or 0.0
        host.not_before = max(host.not_before, time.monotonic() + host.crawl_delay)
        return rules


def _retry_after(value: str) -> float | None:
    """Seconds to wait, from either form of the header."""
    if value.strip().isdecimal():
        return float(value)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(value):
            return mktime_tz(date) - time.time()
    return None
