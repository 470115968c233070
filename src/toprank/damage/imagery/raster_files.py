"""What one delivered file says of itself: where it lies, when it was taken, and how to read it."""

import hashlib
import math
import re
from dataclasses import dataclass, replace

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from rasterio import warp
from rasterio.io import DatasetReader

from toprank.damage.imagery.bands import alpha_band, choose_bands, has_mask
from toprank.damage.imagery.gdal import READ_ERRORS
from toprank.damage.imagery.grid import Grid
from toprank.damage.imagery.tile import Tile
from toprank.damage.sources.files import Source, file_version
from toprank.errors import InputError

COARSEST_PIXEL_METRES = 5
_TAKEN_TAGS = ("ACQUISITIONDATETIME", "ACQUISITION_DATETIME", "ACQUISITION_DATE", "ACQUISITION_TIME", "DATETIME")


class NotImagery(InputError):
    """A picture that cannot show buildings on the map, as a preview or a logo cannot."""


@dataclass(frozen=True)
class RasterFile:
    tile: Tile
    outline: shapely.Polygon
    """In longitude and latitude."""
    transform: Affine
    pixel_size: float
    dtype: str
    date: str | None
    date_is_certain: bool
    strip: str | None
    """What the metadata has to tell one pass of the satellite from another."""
    is_grey: bool = False
    doubt: str | None = None
    """What the user should know about how the bands are read."""

    def placed(self, grid: Grid) -> Tile:
        x, y = warp.transform("EPSG:4326", grid.crs, *shapely.get_coordinates(self.outline).T)
        west, south, east, north = np.round([min(x), min(y), max(x), max(y)], 4).tolist()
        return replace(self.tile, bounds=(west, south, east, north))


def inspect_raster(dataset: DatasetReader, source: Source, crs: str | None) -> RasterFile:
    if dataset.transform.is_identity or not dataset.count:
        raise NotImagery(
            f"{source.path} is not georeferenced. Keep its world file beside it, or use an orthorectified product."
        )
    own_crs = _crs_of(dataset, crs)
    outline, pixel_size = _locate(dataset, own_crs)
    tags = {name.upper(): value for name, value in (dataset.tags() | dataset.tags(ns="IMAGERY")).items()}
    taken = source.taken or next((tags[name] for name in _TAKEN_TAGS if name in tags), None)
    # TIFF's own date may be when the file was written, so only its day tells files apart.
    date = _day(taken or tags.get("TIFFTAG_DATETIME", ""))
    return RasterFile(
        Tile(source.path, own_crs, (0, 0, 0, 0), (1,), _version(dataset)),
        outline,
        dataset.transform,
        pixel_size,
        dataset.dtypes[0],
        date,
        date_is_certain=taken is not None and date is not None,
        strip=source.strip or taken or date,
    )


def as_image(file: RasterFile, dataset: DatasetReader, source: Source, band_order: str | None) -> RasterFile:
    if not 0.005 < file.pixel_size <= COARSEST_PIXEL_METRES:
        raise (InputError if source.named else NotImagery)(
            f"{source.path} has {file.pixel_size:.3g} m pixels, in which buildings cannot be judged. Check its CRS, "
            f"or use imagery of {COARSEST_PIXEL_METRES} m or finer."
        )
    bands, doubt = choose_bands(dataset, band_order, source.band_names)
    tile = replace(file.tile, bands=bands, masked=has_mask(dataset, bands), alpha=alpha_band(dataset))
    is_grey = len(bands) == 1 and dataset.colorinterp[bands[0] - 1].name != "palette"
    return replace(file, tile=tile, is_grey=is_grey, doubt=doubt)


def _day(text: str) -> str | None:
    found = re.match(r"\s*((?:19|20)\d\d)[-:/.]?([01]\d)[-:/.]?([0-3]\d)", text)
    return "-".join(found.groups()) if found else None


def _crs_of(dataset: DatasetReader, given: str | None) -> str:
    if dataset.crs and (dataset.crs.is_projected or dataset.crs.is_geographic):
        return str(dataset.crs.to_wkt())
    if given is None:
        raise InputError(f"{dataset.name} has no CRS. Give it with `crs`, such as EPSG:32637.")
    try:
        return pyproj.CRS.from_user_input(given).to_wkt()
    except pyproj.exceptions.CRSError as error:
        raise InputError(f"`crs` {given} is not a known CRS. Write it as in EPSG:32637.") from error


def _locate(dataset: DatasetReader, crs: str) -> tuple[shapely.Polygon, float]:
    """The outline in longitude and latitude, and the pixel size on the ground."""
    frame = shapely.box(0, 0, dataset.width, dataset.height).segmentize(max(dataset.shape) / 8)
    x, y = dataset.transform @ tuple(shapely.get_coordinates(frame).T)
    misplaced = InputError(f"The coordinates of {dataset.name} do not fit its CRS. Correct the CRS, or `crs`.")
    try:
        longitudes, latitudes = warp.transform(crs, "EPSG:4326", x, y)
    except READ_ERRORS as error:
        raise misplaced from error
    if not np.all(np.abs(latitudes) <= 90):
        raise misplaced
    area = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(longitudes, latitudes)[0])
    return shapely.Polygon(np.c_[longitudes, latitudes]), math.sqrt(area / dataset.width / dataset.height)


def _version(dataset: DatasetReader) -> str:
    """Covers sidecars and the sources of a VRT, however deeply nested."""
    files = list(getattr(dataset, "src_dataset", dataset).files)
    for file in files:
        if file != files[0] and file.lower().endswith(".vrt"):
            with rasterio.open(file) as nested:
                files += [name for name in nested.files if name not in files]
    versions = [f"{file} {file_version(file)}" for file in files or [dataset.name]]
    return hashlib.sha256("\n".join(versions).encode()).hexdigest()[:16]
