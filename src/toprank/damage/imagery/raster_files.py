"""What one delivered file says of itself: where it lies, when it was taken, and how to read it."""

import hashlib
import math
import os
import re
from dataclasses import dataclass, replace

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from rasterio import warp
from rasterio.enums import ColorInterp
from rasterio.io import DatasetReader

from toprank.damage.imagery.bands import alpha_band, choose_bands, has_mask
from toprank.damage.imagery.gdal import READ_ERRORS
from toprank.damage.imagery.grid import Grid
from toprank.damage.imagery.remote import is_cached
from toprank.damage.imagery.tile import Tile
from toprank.damage.sources.addresses import without_secrets
from toprank.damage.sources.files import file_version
from toprank.damage.sources.geography import continuous
from toprank.damage.sources.source import COARSEST_PIXEL_METRES, Source, valid_day
from toprank.damage.sources.web_tiles import TileLayer
from toprank.errors import InputError

_TAKEN_TAGS = ("ACQUISITIONDATETIME", "ACQUISITION_DATETIME", "ACQUISITION_DATE", "ACQUISITION_TIME", "DATETIME")


_ORTHO_READY = (
    "carries RPCs, so it may be an ortho-ready product that is not corrected for terrain. On hills, orthorectify it "
    "first, as with `gdalwarp -rpc`."
)


class NotImagery(InputError):
    """A file that cannot show buildings on the map. In a folder it is passed over, for `reason`."""

    def __init__(self, name: str, reason: str, advice: str) -> None:
        super().__init__(f"{name} is {reason}. {advice}")
        self.reason = reason


@dataclass(frozen=True)
class RasterFile:
    source: Source
    tile: Tile
    outline: shapely.Polygon
    """In longitude and latitude. Longitudes run past 180 degrees rather than jump."""
    transform: Affine
    pixel_size: float
    dtype: str
    band_count: int
    """Without transparency."""
    date: str | None
    date_is_certain: bool
    strip: str | None
    """What tells one pass of the satellite from another: an id, a time or else the date."""
    is_grey: bool = False
    doubts: tuple[str, ...] = ()
    """What the user should know about how it is read."""
    parts: tuple[str, ...] = ()
    """The files that a VRT joins."""

    def placed(self, grid: Grid) -> Tile:
        x, y = warp.transform("EPSG:4326", grid.crs, *shapely.get_coordinates(self.outline).T)
        west, south, east, north = np.round([min(x), min(y), max(x), max(y)], 4).tolist()
        return replace(self.tile, bounds=(west, south, east, north))


def inspect_raster(dataset: DatasetReader, source: Source, path: str, crs: str | None, day: str | None) -> RasterFile:
    """`crs` and `day` are for a file that does not state its own."""
    raw = getattr(dataset, "src_dataset", dataset)
    if not dataset.count and dataset.subdatasets:
        raise InputError(f"{source.name} holds several rasters. Name one of them: {', '.join(dataset.subdatasets)}.")
    is_placed = not raw.transform.is_identity
    if (raw.rpcs and (not is_placed or raw.driver == "NITF")) or (raw.driver == "NITF" and not is_placed):
        raise NotImagery(
            source.name,
            "not orthorectified",
            "Order the ortho product, or make it with an elevation model: `gdalwarp -rpc -to RPC_DEM=dem.tif`.",
        )
    if dataset.transform.is_identity or not dataset.count:
        advice = "Keep its world file beside it, or use an orthorectified product."
        raise NotImagery(source.name, "not georeferenced", advice)
    own_crs = _crs_of(dataset, crs)
    outline, pixel_size = _locate(dataset, own_crs, TileLayer.at(path))
    tags = {name.upper(): value for name, value in (dataset.tags() | dataset.tags(ns="IMAGERY")).items()}
    taken = source.taken or next((tags[name] for name in _TAKEN_TAGS if name in tags), None)
    day = _day(taken or "") or day
    date, is_certain = (day, True) if day else source.day_in_name()
    # TIFF's own date may be when the file was written, so only its day tells files apart.
    date = date or _day(tags.get("TIFFTAG_DATETIME", ""))
    return RasterFile(
        source,
        Tile(path, own_crs, (0, 0, 0, 0), (1,), _version(raw, path)),
        outline,
        dataset.transform,
        pixel_size,
        dataset.dtypes[0],
        sum(colour != ColorInterp.alpha for colour in dataset.colorinterp),
        date,
        is_certain,
        strip=source.strip or source.strip_in_name or taken or date,
        doubts=(_ORTHO_READY,) if raw.rpcs else (),
        parts=tuple(map(os.path.normpath, raw.files[1:])) if raw.driver == "VRT" else (),
    )


def as_image(file: RasterFile, dataset: DatasetReader, band_order: str | None) -> RasterFile:
    if not 0.005 < file.pixel_size <= COARSEST_PIXEL_METRES:
        raise NotImagery(
            file.source.name,
            f"of {file.pixel_size:.3g} m pixels, in which buildings cannot be judged",
            f"Check its CRS, or use imagery of {COARSEST_PIXEL_METRES} m or finer.",
        )
    if TileLayer.at(file.tile.path):
        return replace(file, tile=replace(file.tile, bands=(1, 2, 3), alpha=4))
    bands, doubt = choose_bands(dataset, band_order, file.source.band_names)
    tile = replace(file.tile, bands=bands, masked=has_mask(dataset, bands), alpha=alpha_band(dataset))
    is_grey = len(bands) == 1 and dataset.colorinterp[bands[0] - 1].name != "palette"
    return replace(file, tile=tile, is_grey=is_grey, doubts=(*file.doubts, doubt) if doubt else file.doubts)


def _day(text: str) -> str | None:
    found = re.match(r"\s*((?:19|20)\d\d)[-:/.]?([01]\d)[-:/.]?([0-3]\d)", text)
    return valid_day(*found.groups()) if found else None


def _crs_of(dataset: DatasetReader, given: str | None) -> str:
    if dataset.crs and dataset.crs.is_geographic and max(dataset.bounds.left, dataset.bounds.right) > 180:
        # Otherwise ground past the antimeridian would be looked for 360 degrees to the west.
        return pyproj.CRS("+proj=longlat +datum=WGS84 +lon_wrap=180").to_wkt()
    if dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic):
        return str(dataset.crs.to_wkt())
    if given is None:
        raise InputError(f"{dataset.name} has no CRS. Give it with `crs`, such as EPSG:32637.")
    try:
        return pyproj.CRS.from_user_input(given).to_wkt()
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"`crs` {given} is not a known CRS. Write it as in EPSG:32637.") from error


def _locate(dataset: DatasetReader, crs: str, layer: TileLayer | None) -> tuple[shapely.Polygon, float]:
    """The outline in longitude and latitude, and the pixel size on the ground."""
    frame = shapely.box(0, 0, dataset.width, dataset.height)
    if layer:
        west, south, east, north = layer.bounds()
        frame = shapely.box(*~dataset.transform @ (west, north), *~dataset.transform @ (east, south))
    frame = frame.segmentize(frame.length / 32)
    x, y = dataset.transform @ tuple(shapely.get_coordinates(frame).T)
    misplaced = InputError(f"The coordinates of {dataset.name} do not fit its CRS. Correct the CRS, or `crs`.")
    try:
        longitudes, latitudes = warp.transform(crs, "EPSG:4326", x, y)
    except READ_ERRORS as error:
        raise misplaced from error
    if not np.all(np.abs(latitudes) <= 90):
        raise misplaced
    area = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(longitudes, latitudes)[0])
    return continuous(shapely.Polygon(np.c_[longitudes, latitudes])), math.sqrt(area / frame.area)


def _version(dataset: DatasetReader, path: str) -> str:
    """Covers sidecars and the sources of a VRT, however deeply nested."""
    if is_cached(dataset):
        return path.rpartition("#")[2]
    files = [path] if TileLayer.at(path) else list(dataset.files)
    for file in files:
        if file != files[0] and file.lower().endswith(".vrt"):
            with rasterio.open(file) as nested:
                files += [name for name in nested.files if name not in files]
    versions = [f"{without_secrets(file)} {file_version(file)}" for file in files or [dataset.name]]
    return hashlib.sha256("\n".join(versions).encode()).hexdigest()[:16]
