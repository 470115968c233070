"""A file on a web server, read by range requests through a cache on disk, so that no byte is fetched twice."""

import bisect
import io
import json
import shutil
import threading
import uuid
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from pathlib import Path

from toprank.damage.sources import web
from toprank.damage.sources.addresses import as_http, digest, private_cache, unsigned
from toprank.errors import InputError
from toprank.io.files import write_bytes
from toprank.progress import Progress

Range = tuple[int, int]
"""The first byte, and the one after the last."""

_HEAD_BYTES = 16_384
_MAX_PIECE_BYTES = 2**21
_downloads = ThreadPoolExecutor(web.CONNECTIONS, "download")


@dataclass(frozen=True)
class _About:
    size: int
    etag: str | None
    modified: str | None
    takes_ranges: bool


def current_version(address: str) -> str:
    """Ask the server which version of a file it has. If it does not answer, the last version seen will do.

    A renewed signature gives the same version. A server that dates nothing gives a new one each time.
    """
    url, headers = _request(address)
    last_seen = private_cache("versions") / digest(address)
    known = last_seen.read_text() if last_seen.exists() else ""
    kept = _about(_folder(known)) if known else None
    if kept and kept.etag:
        headers["If-None-Match"] = kept.etag
    try:
        found = web.retrying(url, lambda: _read_head(url, headers), patient=kept is None)
    except web.FetchError as error:
        if kept is None or error.status in (404, 410):
            raise
        return known
    if found is None:
        return known
    about, head = found
    version = _version(url, about, head)
    if kept and not (kept.etag or kept.modified):
        shutil.rmtree(_folder(known), ignore_errors=True)
    _keep_head(_folder(version), about, head)
    write_bytes(last_seen, version.encode())
    return version


def _version(url: str, about: _About, head: bytes) -> str:
    return digest(unsigned(url), about, head, about.etag or about.modified or uuid.uuid4())[:16]


def _request(address: str) -> tuple[str, dict[str, str]]:
    if (request := as_http(address)) is None:
        raise web.FetchError(address, "it is not a web address", 404)
    return request[0], request[1] | {"Accept-Encoding": "identity"}


def _read_head(url: str, headers: dict[str, str]) -> tuple[_About, bytes] | None:
    with web.stream(url, headers | {"Range": f"bytes=0-{_HEAD_BYTES - 1}"}) as reply:
        if reply.status_code == 304:
            return None
        takes_ranges = reply.status_code == 206
        head = reply.read() if takes_ranges else next(reply.iter_bytes(_HEAD_BYTES), b"")
    size = reply.headers.get("content-range" if takes_ranges else "content-length", "").rpartition("/")[2]
    # A size of 0 stands for one that the server does not state.
    validators = reply.headers.get("etag"), reply.headers.get("last-modified")
    return _About(int(size) if size.isdigit() else 0, *validators, takes_ranges), head[:_HEAD_BYTES]


def _folder(version: str) -> Path:
    return private_cache("files") / version


def _about(folder: Path) -> _About | None:
    with suppress(OSError, ValueError, TypeError):
        return _About(**json.loads((folder / "about.json").read_bytes()))
    return None


def _keep_head(folder: Path, about: _About, head: bytes) -> None:
    if _about(folder) is None:
        write_bytes(folder / "0", head)
        write_bytes(folder / "about.json", json.dumps(asdict(about)).encode())


class RemoteFile:
    """One version of a file. The cache holds each fetched piece as a file named by its first byte."""

    _opening = threading.Lock()

    def __init__(self, address: str, folder: Path) -> None:
        self._url, self._headers = _request(address)
        self._folder = folder
        if (about := _about(folder)) is None:
            # A worker on another machine, or a RUN that was forwarded.
            found = web.retrying(self._url, lambda: _read_head(self._url, self._headers))
            assert found
            about, head = found
            if (about.etag or about.modified) and folder.name != _version(self._url, about, head):
                raise self._changed()
            _keep_head(folder, about, head)
        self._about, self.size = about, about.size
        self._pieces: list[Range] = []
        """Sorted and disjoint: what is cached."""
        self._files: dict[int, int] = {}
        """The first byte of the file that holds each piece."""
        for start, path in sorted((int(path.name), path) for path in folder.iterdir() if path.name.isdigit()):
            self._add(start, start + path.stat().st_size)
        self._fetching: list[Range] = []
        self._changes = threading.Condition()

    @classmethod
    def open(cls, address: str, version: str) -> "RemoteFile":
        """Threads share one object, and so wait for each other's requests."""
        folder = _folder(version)
        with cls._opening:
            if not folder.exists():
                _shared.cache_clear()
            return _shared(address, folder)

    @property
    def head(self) -> bytes:
        """The first bytes, which tell a file's format."""
        with (self._folder / "0").open("rb") as file:
            return file.read(64)

    def missing(self, ranges: Iterable[Range]) -> list[Range]:
        """The parts of these ranges that are not cached, joined where they touch and cut to the size of a request."""
        wanted: list[Range] = []
        for start, end in sorted((max(start, 0), min(end, self.size)) for start, end in ranges):
            if wanted and start <= wanted[-1][1]:
                wanted[-1] = wanted[-1][0], max(end, wanted[-1][1])
            else:
                wanted.append((start, end))
        with self._changes:
            gaps = [gap for start, end in wanted for gap in self._gaps(start, end)]
        if not self._about.takes_ranges:
            return [(0, self.size)] if gaps else []
        step = _MAX_PIECE_BYTES
        return [(at, min(at + step, end)) for start, end in gaps for at in range(start, end, step)]

    def load(self, ranges: Sequence[Range]) -> None:
        """Fetch whatever the cache lacks of these ranges."""
        with self._changes:
            while True:
                gaps = self.missing(ranges)
                if not any(start < last and first < end for start, end in gaps for first, last in self._fetching):
                    break
                self._changes.wait()
            self._fetching += gaps
        if len(gaps) == 1:
            self._fetch(gaps[0])
        else:
            for future in [_downloads.submit(self._fetch, gap) for gap in gaps]:
                future.result()

    def read(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        if self.missing([(start, end)]):
            self.load([(start, max(end, start + _HEAD_BYTES) if end - start < 1024 else end)])
        with self._changes:
            parts = [(max(first, start), min(last, end), self._files[first]) for first, last in self._over(start, end)]
        content = []
        for first, last, file_start in parts:
            with (self._folder / str(file_start)).open("rb") as file:
                file.seek(first - file_start)
                content.append(file.read(last - first))
        return b"".join(content)

    def _over(self, start: int, end: int) -> list[Range]:
        first = bisect.bisect_right(self._pieces, start, key=lambda piece: piece[1])
        return self._pieces[first : bisect.bisect_left(self._pieces, (end, 0))] if start < end else []

    def _gaps(self, start: int, end: int) -> list[Range]:
        edges = [start, *(edge for piece in self._over(start, end) for edge in piece), end]
        return [(first, last) for first, last in zip(edges[::2], edges[1::2], strict=True) if first < last]

    def _add(self, start: int, end: int) -> None:
        for gap in self._gaps(start, end):
            bisect.insort(self._pieces, gap)
            self._files[gap[0]] = start

    def _keep(self, start: int, content: bytes) -> None:
        path = self._folder / str(start)
        # Another process may have fetched a longer piece from the same byte.
        if content and not (path.exists() and path.stat().st_size >= len(content)):
            write_bytes(path, content)
        with self._changes:
            self._add(start, start + len(content))

    def _fetch(self, gap: Range) -> None:
        position, end = gap
        try:
            while position < end:
                position = web.retrying(self._url, partial(self._fetch_from, position, end))
        finally:
            with self._changes:
                self._fetching.remove(gap)
                self._changes.notify_all()

    def _fetch_from(self, start: int, end: int) -> int:
        """The position reached. A reply that is cut off is kept, and the next request resumes from there."""
        import httpx2

        with web.stream(self._url, self._headers | {"Range": f"bytes={start}-{end - 1}"}) as reply:
            if reply.headers.get("etag", self._about.etag) != self._about.etag or (
                not self._about.etag and reply.headers.get("last-modified") != self._about.modified
            ):
                raise self._changed()
            if reply.status_code == 206 and not reply.headers.get("content-range", "").startswith(f"bytes {start}-"):
                raise web.Retry("the server sent another part of the file")
            position, content = start if reply.status_code == 206 else 0, bytearray()
            with suppress(httpx2.TransportError):
                for chunk in reply.iter_bytes():
                    content += chunk
                    if len(content) >= _MAX_PIECE_BYTES:
                        self._keep(position, bytes(content))
                        position, content = position + len(content), bytearray()
            self._keep(position, bytes(content))
        position += len(content)
        if position <= start or (reply.status_code != 206 and position < end):
            raise web.Retry("the answer is cut off")
        return position

    def _changed(self) -> InputError:
        return web.FetchError(self._url, "the file has changed on the server since the run began", 412)


_shared = lru_cache(maxsize=256)(RemoteFile)


class RemoteReader(io.RawIOBase):
    """A `RemoteFile` for libraries that want a file object."""

    def __init__(self, file: RemoteFile) -> None:
        self.file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.file.size)[whence]
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        end = self.file.size if size is None or size < 0 else self._position + size
        content = self.file.read(self._position, end)
        self._position += len(content)
        return content


def download(parts: Iterable[tuple[RemoteFile, Sequence[Range]]], what: str, progress: Progress) -> None:
    """Fetch the parts that are not yet cached, saying first how much that is."""
    gaps = [(file, gap) for file, ranges in parts for gap in file.missing(ranges)]
    if not gaps:
        return
    total = sum(end - start for _, (start, end) in gaps)
    step, done = f"Downloading {total / 1e6:,.1f} MB of {what}", 0
    progress(step, 0, 100)
    fetched = web.in_parallel(lambda part: part[0].load([part[1]]), gaps, web.CONNECTIONS)
    for (_, (start, end)), _ in zip(gaps, fetched, strict=True):
        done += end - start
        progress(step, 100 * done // total, 100)
