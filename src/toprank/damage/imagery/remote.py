"""Lets GDAL read remote rasters through the cache of fetched bytes."""

import atexit
import contextvars
import io
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import rasterio
from rasterio.abc import MultiByteRangeResourceContainer
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from toprank.damage.sources.addresses import as_http, full_address, gdal_has_login, named, version_in, without_secrets
from toprank.damage.sources.remote_file import RemoteFile, RemoteReader, current_version
from toprank.damage.sources.web import FetchError

_SELF_CONTAINED = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\0\0\0\x0cjP")
"""TIFF, BigTIFF and JPEG 2000. Other formats need the files beside them, which GDAL fetches itself."""
_BY_GDAL = "gdal-"
_PLACEHOLDER = "placeholder.vrt"
_EMPTY_VRT = b"""<VRTDataset rasterXSize="1" rasterYSize="1">
    <GeoTransform>1, 1, 0, 1, 0, -1</GeoTransform><VRTRasterBand/>
</VRTDataset>"""

_failure = threading.local()


def pinned(address: str) -> str:
    """The name of the version that the server has now, which every later read then gets."""
    if as_http(address) and not gdal_has_login():
        try:
            return named(address, current_version(address))
        except FetchError as error:
            if not (error.status in (401, 403) and address.startswith("s3://") and _has_aws_credentials()):
                raise
    return named(address, _BY_GDAL + uuid.uuid4().hex[:16])


def cached_file(path: str) -> RemoteFile | None:
    """The bytes behind a pinned name, unless GDAL fetches them itself."""
    version = version_in(path)
    if version is None or version.startswith(_BY_GDAL):
        return None
    file = RemoteFile.open(full_address(path), version)
    return file if file.size and file.head.startswith(_SELF_CONTAINED) else None


def is_cached(dataset: DatasetReader) -> bool:
    return bool(dataset.name.startswith(_PREFIX))


def open_remote(path: str, stack: ExitStack) -> DatasetReader:
    """Errors are raised without their causes, which hold the full address."""
    address = full_address(path)
    try:
        if file := cached_file(path):
            # rasterio keeps its openers in context variables, which a new thread does not inherit.
            for variable, openers in _CONTEXT.items():
                variable.set(variable.get({}) | openers)
            _CACHE.files[name := f"{version_in(path)}.tif"] = file
            with strict_fetching():
                dataset = stack.enter_context(rasterio.open(_PREFIX + name))
            if not dataset.transform.is_identity or dataset.gcps[0] or dataset.rpcs:
                return dataset
        if address.startswith("s3://") and not _has_aws_credentials():
            stack.enter_context(rasterio.Env(session=rasterio.session.DummySession(), AWS_NO_SIGN_REQUEST="YES"))
            address = f"/vsis3/{address.removeprefix('s3://')}"
        return stack.enter_context(rasterio.open(address))
    except RasterioError as error:
        raise RasterioError(without_secrets(str(error).replace(address, without_secrets(address)))) from None


def _has_aws_credentials() -> bool:
    variables = {"AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"}
    return bool(variables & os.environ.keys()) or (Path.home() / ".aws" / "credentials").exists()


@contextmanager
def strict_fetching() -> Iterator[None]:
    """Raise what a read inside GDAL could not. GDAL shrugs off some short reads, such as that of a mask."""
    _failure.error = None
    try:
        yield
    finally:
        if _failure.error:
            raise _failure.error from None


@contextmanager
def _deferred_failure() -> Iterator[None]:
    """Keep an error for `strict_fetching`, since it cannot be raised through GDAL."""
    try:
        yield
    except (FetchError, OSError) as error:
        _failure.error = error if isinstance(error, FetchError) else RasterioError(str(error))


class _Reader(RemoteReader):
    def read(self, size: int | None = -1) -> bytes:
        with _deferred_failure():
            return super().read(size)
        return b""

    def get_byte_ranges(self, offsets: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        ranges = [(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True)]
        parts = [b""] * len(ranges)
        with _deferred_failure():
            self.file.load(ranges)
            parts = [self.file.read(*each) for each in ranges]
        # rasterio hands GDAL its buffers as they are, filled or not.
        return [part.ljust(size, b"\0") for part, size in zip(parts, sizes, strict=True)]


class _Cache(MultiByteRangeResourceContainer):  # type: ignore[misc]
    """A folder with no sidecar files in it, so that GDAL's search for them costs no request."""

    def __init__(self) -> None:
        self.files: dict[str, RemoteFile] = {}

    def open(self, path: str, mode: str = "rb", **options: Any) -> io.IOBase:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return io.BytesIO(_EMPTY_VRT) if path == _PLACEHOLDER else _Reader(self.files[path])

    def isfile(self, path: str) -> bool:
        return path == _PLACEHOLDER or path in self.files

    def size(self, path: str) -> int:
        return self.open(path).seek(0, io.SEEK_END)

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


# Each `rasterio.open(opener=...)` adds a file system to GDAL and later removes it, which is not safe while other
# threads read. So one dataset stays open for good, and all remote files are opened in its file system.
_CACHE, _CONTEXT = _Cache(), contextvars.Context()
_KEPT_OPEN = _CONTEXT.run(rasterio.open, _PLACEHOLDER, opener=_CACHE)
_PREFIX = _KEPT_OPEN.name.removesuffix(_PLACEHOLDER)
# Left to the interpreter's teardown, closing it prints "Error in sys.excepthook".
atexit.register(_CONTEXT.run, _KEPT_OPEN.close)
