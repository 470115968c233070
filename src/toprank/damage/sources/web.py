"""HTTP over a poor connection: retries with back-off, and a copy of each answer for working offline."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from toprank import __version__
from toprank.damage.sources.addresses import as_http, digest, private_cache, without_secrets
from toprank.errors import InputError
from toprank.io.files import write_bytes

# Loaded on first use, since a run on local files has no need of it.
if TYPE_CHECKING:
    import httpx2

Given = TypeVar("Given")
Result = TypeVar("Result")

HOUR = 3600
CONNECTIONS = 8
"""How many downloads of imagery or footprints run at once."""
MAX_DOCUMENT_BYTES = 100_000_000
BACK_OFF_SECONDS: tuple[float, ...] = (0.5, 1, 2, 4, 8)
TIMEOUT_SECONDS: float = 30
_MAX_RETRY_AFTER_SECONDS = 120
_GIVE_UP_SECONDS = 30
"""For this long after the retries have run out, further requests fail at once."""
_RETRYABLE = {408, 425, 429, 500, 502, 503, 504}
_THREADS = 32

_given_up: dict[str, tuple[float, str, bool]] = {}
_not_before: dict[str, float] = {}
_thread = threading.local()


class FetchError(InputError):
    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        advice = {
            401: "Check the address and its password.",
            403: "Check the address, and that its signature has not expired.",
            404: "Check the address.",
        }.get(status or 0, "Check the connection, and run this again: what was fetched is kept.")
        super().__init__(f"Cannot fetch {without_secrets(url)}: {cause}. {advice}")
        self.cause, self.status = cause, status


class Retry(Exception):
    """An answer that is not whole, or that may be better next time."""


@dataclass(frozen=True)
class Document:
    content: Any
    url: str
    """After any redirects."""
    changed: bool = False
    """Whether it differs from the copy that was kept."""
    stale: bool = False
    """Whether it is the kept copy, because the server did not answer."""


def service_address(variable: str, default: str) -> str:
    return os.environ.get(variable) or default


def forget_failures() -> None:
    _given_up.clear()


@cache
def _certificates() -> Any:
    import httpx2

    return httpx2.create_ssl_context()


@contextmanager
def stream(
    url: str, headers: Mapping[str, str], body: bytes | None = None, timeout: float | None = None
) -> Iterator["httpx2.Response"]:
    """One attempt, for a function that `retrying` calls."""
    import httpx2

    if not hasattr(_thread, "client"):
        # One client a thread: a shared pool spends longer choosing a connection than using it.
        agent = {"User-Agent": f"toprank/{__version__}"}
        _thread.client = httpx2.Client(follow_redirects=True, headers=agent, verify=_certificates())
    method = "GET" if body is None else "POST"
    with _thread.client.stream(method, url, headers=headers, content=body, timeout=timeout or TIMEOUT_SECONDS) as reply:
        cause = f"HTTP {reply.status_code} {reply.reason_phrase}"
        if reply.status_code in _RETRYABLE:
            if (wait := _retry_after(reply.headers.get("retry-after", "0"))) > _MAX_RETRY_AFTER_SECONDS:
                raise FetchError(url, f"{cause}, and a wait of {wait / 60:.0f} minutes is asked for")
            host = urlsplit(url).netloc
            _not_before[host] = max(_not_before.get(host, 0), time.monotonic() + wait)
            raise Retry(cause)
        if reply.status_code >= 400:
            # Reading a short answer to its end keeps the connection open.
            next(reply.iter_bytes(10_000), None)
            raise FetchError(url, cause, reply.status_code)
        yield reply


def _retry_after(header: str) -> float:
    try:
        return float(header) if header.isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0


def retrying(url: str, attempt: Callable[[], Result], patient: bool = True) -> Result:
    """Where there is a kept copy to fall back on, one retry is enough."""
    import httpx2

    host = urlsplit(url).netloc
    for until, cause, was_patient in (_given_up[key] for key in (host, url) if key in _given_up):
        if time.monotonic() < until and (was_patient or not patient):
            raise FetchError(url, cause)
    for pause in (0, *BACK_OFF_SECONDS[: None if patient else 1]):
        time.sleep(max(pause, _not_before.get(host, 0) - time.monotonic()))
        try:
            return attempt()
        except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.TooManyRedirects) as error:
            raise FetchError(url, without_secrets(str(error)), 404) from None
        except (httpx2.HTTPError, Retry) as error:
            cause = without_secrets(str(error)).rstrip(".") or type(error).__name__
            unreachable = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
    _given_up[host if unreachable else url] = time.monotonic() + _GIVE_UP_SECONDS, cause, patient
    raise FetchError(url, cause)


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        raise Retry("the answer is cut off, or is not JSON") from None


def fetch(
    address: str,
    parse: Callable[[bytes], Any] = parse_json,
    *,
    max_age: float = 0,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = None,
    key: str | None = None,
    missing: bytes | None = None,
) -> Document:
    """A whole document. A copy under `max_age` seconds old is used without asking the server.

    `parse` raises `Retry` for a partial answer, which is never kept. `key` names the copy in place of the address.
    `missing` stands for a document that the server says it lacks, so that this too is known offline.
    """
    if (request := as_http(address)) is None:
        raise FetchError(address, "it is not a web address", 404)
    url, sent = request[0], request[1] | dict(headers or {})
    path = _copy_of(key or address, body)
    about, kept = {}, None
    with suppress(OSError, ValueError, Retry):
        line, _, content = path.read_bytes().partition(b"\n")
        about, kept = json.loads(line), parse(content)
        if 0 <= time.time() - path.stat().st_mtime < max_age:
            return Document(kept, about["url"])
        if body is None and about["etag"]:
            sent["If-None-Match"] = about["etag"]

    def attempt() -> Document:
        with stream(url, sent, body, timeout) as reply:
            content = bytearray()
            for chunk in reply.iter_bytes():
                content += chunk
                if len(content) > MAX_DOCUMENT_BYTES:
                    raise FetchError(url, f"it is over {MAX_DOCUMENT_BYTES // 10**6} MB", 404)
        if reply.status_code == 304:
            path.touch()
            return Document(kept, about["url"])
        parsed = parse(bytes(content))
        facts = {"url": str(reply.url), "etag": reply.headers.get("etag")}
        write_bytes(path, json.dumps(facts).encode() + b"\n" + content)
        return Document(parsed, str(reply.url), changed=parsed != kept)

    try:
        return retrying(url, attempt, patient=kept is None)
    except FetchError as error:
        if missing is not None and error.status == 404:
            write_bytes(path, json.dumps({"url": url, "etag": None}).encode() + b"\n" + missing)
            os.utime(path, (0, 0))
            return Document(parse(missing), url)
        if kept is None or error.status in (404, 410):
            raise
        return Document(kept, about["url"], stale=True)


def has_copy(address: str) -> bool:
    return _copy_of(address, None).exists()


def _copy_of(address: str, body: bytes | None) -> Path:
    return private_cache("documents") / digest(address, body)


def in_parallel(
    function: Callable[[Given], Result], each: Iterable[Given], threads: int = _THREADS
) -> Iterator[Result]:
    """Results in order. Stopping early, as on an error or Ctrl-C, drops the requests that have not begun."""
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, each)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
