"""The `area` of a run or a search."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from toprank.damage.sources.addresses import without_secrets
from toprank.damage.sources.geography import box, continuous, wrapped
from toprank.errors import InputError
from toprank.io.files import local_path


def read_area(area: object, crs: str | None = None) -> shapely.Geometry | None:
    """In longitude and latitude, from west, south, east and north, from the polygons of a layer, or from several."""
    if area is None:
        return None
    if isinstance(area, list | tuple) and not all(map(_is_number, area)):
        return shapely.union_all([read_area(each, crs) for each in area])
    if hasattr(area, "geometry") or (isinstance(area, str | Path) and local_path(area).exists()):
        return _polygons(area, crs)
    try:
        words = (
            re.split(r"[\s,;]+", area.strip("[]() ").replace("\N{MINUS SIGN}", "-")) if isinstance(area, str) else area
        )
        west, south, east, north = np.array(words, float).tolist()
    except (TypeError, ValueError):
        west = south = east = north = np.nan
    width = (east - west) % 360
    if not (max(abs(west), abs(east)) <= 180 and -90 <= south < north <= 90 and 0 < width < 180):
        raise InputError(
            "`area` takes WEST,SOUTH,EAST,NORTH in degrees, as 36.10,36.17,36.20,36.25, or a vector file that exists. "
            f"Got {without_secrets(str(area))}."
        )
    return box(west, south, east, north)


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _polygons(area: Any, crs: str | None) -> shapely.Geometry:
    # GeoPandas takes half a second to load, which `find` otherwise does without.
    from toprank.damage.vectors import read_vector

    layer = read_vector(area, crs=crs).geometry.dropna().force_2d().to_crs("EPSG:4326")
    polygons = layer[layer.geom_type.str.contains("Polygon") & ~layer.is_empty]
    if polygons.empty:
        raise InputError("`area` holds no polygon. Draw the area as one, or give WEST,SOUTH,EAST,NORTH.")
    return shapely.union_all([wrapped(shapely.make_valid(continuous(polygon))) for polygon in polygons])
