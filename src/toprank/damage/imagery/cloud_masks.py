"""The cloud masks that the user or the vendor supplies, and the acquisitions that they belong to."""

import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import warp
from rasterio.io import DatasetReader

from toprank.damage.imagery.gdal import open_raster
from toprank.damage.imagery.raster_files import RasterFile
from toprank.damage.sources.source import Source, shared_start
from toprank.damage.vectors import read_vector
from toprank.errors import InputError
from toprank.io.files import local_path

NO_DETECTION = "none"
"""Given in place of a mask, it turns cloud detection off."""
OLD_UDM_NAME = re.compile(r"[-_]udm(_clip)?$", re.IGNORECASE)

_UDM2_SHADOW_HAZE_CLOUD = (3, 5, 6)
_MAXAR_OR_SATELLOGIC_NAME = re.compile(r"[0-9A-F]{16}-clouds|_SN\d+_.*cloud", re.IGNORECASE)
_ONE_IS_CLEAR_CODES = ({1, 2, 3}, {1, 128, 255})
"""Maxar's and Satellogic's: clear, then cloud and its shadow. Both use 0 for no data."""
_VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".gml", ".kml", ".kmz", ".parquet")
_MIN_SHARED_NAME = 6
_SAMPLE_SHAPE = (512, 512)
_CHECKED_POINTS = 200


def is_vector(mask: str | Path) -> bool:
    return str(mask).lower().endswith(_VECTOR_SUFFIXES)


def as_cloud_mask(file: RasterFile, dataset: DatasetReader) -> RasterFile:
    source = file.source
    if dataset.count == 8:
        return replace(file, tile=replace(file.tile, bands=_UDM2_SHADOW_HAZE_CLOUD))
    sample = dataset.read(1, out_shape=_SAMPLE_SHAPE, masked=True)
    codes = set(np.unique(sample.compressed()).tolist())
    is_vendors = (
        source.one_is_clear or "BAND_CM" in dataset.descriptions or _MAXAR_OR_SATELLOGIC_NAME.search(source.stem)
    )
    one_is_clear = any(codes - {0} <= known if is_vendors else {1} < codes <= known for known in _ONE_IS_CLEAR_CODES)
    # In Planet's old mask the lowest bit is no data, and the others are cloud or lost data.
    one_is_clear |= bool(OLD_UDM_NAME.search(source.stem))
    is_plain = len(codes - {0}) <= 1 and (0 in codes or np.ma.is_masked(sample))
    if dataset.count > 1 or not (one_is_clear or is_plain):
        raise _ambiguous(source, f"holds {sorted(codes)[:8]}")
    tile = replace(file.tile, cloud_from=2 if one_is_clear else 0.5, masked=dataset.nodata not in (None, 0))
    return replace(file, tile=tile)


def check_some_is_clear(mask: RasterFile, images: list[RasterFile]) -> None:
    """A clear Maxar mask under another name looks like a plain one that is 1 wherever the picture has data."""
    if mask.tile.cloud_from >= 1:
        return
    with ExitStack() as stack:
        dataset = open_raster(mask.tile.path, stack)
        values = dataset.read(1, out_shape=_SAMPLE_SHAPE, masked=True).filled(0)
        if values.max() != 1:
            return
        shown = []
        for value in (0, 1):
            cells = np.argwhere(values == value)
            rows, columns = ((cells[:: len(cells) // _CHECKED_POINTS + 1] + 0.5) * dataset.shape / _SAMPLE_SHAPE).T
            points = warp.transform(mask.tile.crs, "EPSG:4326", *dataset.transform @ (columns, rows))
            shown.append(_share_shown(np.array(points), images, stack) * len(cells))
    if shown[0] < 0.02 * shown[1]:
        raise _ambiguous(mask.source, "is 1 all over the imagery: cloud in a plain mask, but clear in Maxar's")


def _share_shown(points: NDArray[np.float64], images: list[RasterFile], stack: ExitStack) -> float:
    shown = np.zeros(points.shape[1], bool)
    for image in images:
        if (inside := shapely.contains_xy(image.outline, *points) & ~shown).any():
            xy = zip(*warp.transform("EPSG:4326", image.tile.crs, *points[:, inside]), strict=True)
            pixels = open_raster(image.tile.path, stack).sample(xy, list(image.tile.bands), masked=True)
            shown[inside] = [pixel.filled(0).any() for pixel in pixels]
    return float(shown.mean()) if len(shown) else 0


def _ambiguous(source: Source, which: str) -> InputError:
    return InputError(
        f"Cannot tell which values mean cloud in {source.name}, which {which}. Give one band with 0 for clear and 255 "
        "for cloud, a vendor's mask under its own name, or polygons."
    )


def read_cloud_polygons(source: Source, crs: str | None) -> gpd.GeoSeries:
    # Airbus delivers a mask with no features for a clear image, and GDAL finds no layer in it.
    path = local_path(source.path)
    if path.suffix.lower() == ".gml" and not re.search(rb"Polygon|Surface", path.read_bytes()):
        return gpd.GeoSeries([], crs="EPSG:4326")
    return read_vector(source.path, crs=crs).geometry.dropna()


def owners(mask: Source, strip: str | None, outline: shapely.Geometry, groups: list[list[RasterFile]]) -> list[int]:
    """The acquisitions that a mask belongs to: by metadata, else by its folder and the start of its name.

    A mask that the user named and that matches none belongs to all.
    """

    def closeness(file: RasterFile) -> tuple[bool, int, int]:
        shared_name = shared_start(mask.parts[-1], file.source.parts[-1])
        shared_folders = 0 if mask.named else shared_start(mask.parts[:-1], file.source.parts[:-1])
        return bool(strip and file.strip == strip), shared_folders, max(shared_name, _MIN_SHARED_NAME - 1)

    close = {index: max(map(closeness, files)) for index, files in enumerate(groups)}
    best = max(close.values())
    found = [index for index in close if close[index] == best or (best[0] and close[index][0] and mask.strip)]
    if mask.named:
        return found
    if not best[0] and mask.taken:
        # Its own picture could not be opened.
        return []
    touched = {
        groups[index][0].strip or index for index in found if any(outline.intersects(f.outline) for f in groups[index])
    }
    if len(touched) > 1:
        raise InputError(
            f"Cannot tell which image the cloud mask {mask.name} belongs to. Put it in a folder with that image "
            "alone, or start its name like the image's."
        )
    return found
