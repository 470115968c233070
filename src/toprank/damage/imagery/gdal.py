"""Opening rasters, and making GDAL fail where it would hand back garbage."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import rasterio
import rasterio._env
import rasterio._err
from rasterio._err import CPLE_BaseError
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from toprank.damage.imagery.remote import open_remote, strict_fetching
from toprank.damage.sources.addresses import is_remote
from toprank.damage.sources.files import SUBDATASET
from toprank.damage.sources.web import FetchError
from toprank.damage.sources.web_tiles import TileLayer

READ_ERRORS = (RasterioError, CPLE_BaseError, FetchError)
GDAL_SETTINGS = {
    # GDAL's default is a share of the machine's memory, and each block is needed only briefly.
    "GDAL_CACHEMAX": 128 * 2**20,
    # Otherwise a long-lived process would go on seeing a remote file as it first was.
    "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/:/vsigs/:/vsiaz/",
    "GDAL_HTTP_MAX_RETRY": 2,
    "GDAL_HTTP_RETRY_DELAY": 1,
    "GDAL_HTTP_TIMEOUT": 60,
}
_CORRUPTION = ("corrupt jpeg data", "premature end")
_corruption = threading.local()


def open_raster(path: str, stack: ExitStack) -> DatasetReader:
    """Open a `Tile.path`: a file, a layer of web tiles, or a remote file."""
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
    if is_remote(path):
        dataset = open_remote(path, stack)
    elif layer := TileLayer.at(path):
        try:
            dataset = stack.enter_context(rasterio.open(layer.for_gdal()))
        except FileNotFoundError as error:
            raise RasterioError(str(error)) from error
    else:
        dataset = stack.enter_context(rasterio.open(path))
    if dataset.transform.is_identity and dataset.gcps[0]:
        return stack.enter_context(WarpedVRT(dataset, src_crs=dataset.gcps[1], resampling=Resampling.bilinear))
    return dataset


def as_gdal_spells_it(path: str) -> str:
    """SQLite and QGIS ignore the letter case of a table's name, and GDAL does not."""
    if not (parts := SUBDATASET.fullmatch(path)):
        return path
    with ExitStack() as stack:
        names = open_raster(parts[2], stack).subdatasets
    return next((str(name) for name in names if name.casefold() == path.casefold()), path)


class _WarningWatcher(logging.LoggerAdapter[logging.Logger]):
    """Sees GDAL's warnings before the logger does, so that no log level can hide one.

    libtiff reports a corrupt JPEG block only as a warning, and rasterio hands warnings only to its logger.
    """

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if level >= logging.WARNING:
            message = " ".join(map(str, (msg, *args)))
            if any(words in message.lower() for words in _CORRUPTION):
                _corruption.message = message
        self.logger.log(level, msg, *args, **kwargs)


for _module in (rasterio._err, rasterio._env):
    _module.log = _WarningWatcher(logging.getLogger(_module.__name__))


@contextmanager
def strict_decoding() -> Iterator[None]:
    """A corrupt JPEG block decodes with only a warning, and its noise would rank as rubble."""
    _corruption.message = None
    with strict_fetching():
        yield
    if _corruption.message:
        raise RasterioError(_corruption.message)
