"""The cloud masks that the user or the vendor supplies, and the acquisitions that they belong to."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader

from toprank.damage.imagery.raster_files import RasterFile
from toprank.errors import InputError

NO_SEARCH = "none"
"""Given in place of a mask, it turns off the search for cloud."""

_UDM2_SHADOW_HAZE_CLOUD = (3, 5, 6)
_MAXAR_NAME = re.compile(r"[0-9A-F]{16}-clouds\.tif")
_VECTOR_SUFFIXES = (".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".gml", ".kml", ".kmz", ".parquet")
_SHORTEST_SHARED_NAME = 6


def is_vector(mask: str | Path) -> bool:
    return str(mask).lower().endswith(_VECTOR_SUFFIXES)


def as_cloud_mask(file: RasterFile, dataset: DatasetReader) -> RasterFile:
    if dataset.count == 8:
        return replace(file, tile=replace(file.tile, bands=_UDM2_SHADOW_HAZE_CLOUD))
    sample = dataset.read(1, out_shape=(512, 512), masked=True)
    codes = set(np.unique(sample.compressed()).tolist())
    # Maxar's masks use 1 for clear, 2 for cloud and 3 for its shadow, and 0 only for no data.
    is_maxar = _MAXAR_NAME.search(file.tile.path) or {1} < codes <= {1, 2, 3}
    is_plain = len(codes - {0}) <= 1 and (0 in codes or np.ma.is_masked(sample))
    if dataset.count > 1 or not (is_maxar or is_plain):
        raise InputError(
            f"Cannot tell which values mean cloud in {file.tile.path}, which holds {sorted(codes)[:8]}. Give one "
            f"band with 0 for clear and 1 for cloud, a Planet UDM2 file, or polygons."
        )
    tile = replace(file.tile, cloud_from=2 if is_maxar else 0.5, masked=dataset.nodata not in (None, 0))
    return replace(file, tile=tile)


def owners(path: str, strip: str | None, acquisitions: list[list[RasterFile]]) -> list[int]:
    """The acquisitions that a mask belongs to: by metadata, else by the start of its name, else all."""
    by_metadata = [index for index, files in enumerate(acquisitions) if strip and files[0].strip == strip]
    name = Path(path).name

    def shared_length(file: RasterFile) -> int:
        other = Path(file.tile.path).name
        return next((at for at, pair in enumerate(zip(name, other, strict=False)) if pair[0] != pair[1]), len(name))

    shared = [max(_SHORTEST_SHARED_NAME - 1, *map(shared_length, files)) for files in acquisitions]
    return by_metadata or [index for index, length in enumerate(shared) if length == max(shared)]
