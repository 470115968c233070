"""Buildings with stable ids and usable shapes."""

import math
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import pandas as pd
import shapely

from toprank.damage.vectors.archives import LayerChoice
from toprank.damage.vectors.gathering import Gatherer
from toprank.damage.vectors.shapes import usable_shapes
from toprank.damage.vectors.sources import name_of, read_rows, require_geometry
from toprank.damage.vectors.text import as_text, listed
from toprank.errors import InputError
from toprank.io.tables import find_column, require_column
from toprank.progress import Progress, no_progress

KEEP_ALL_UP_TO = 100_000
MARGIN_METRES = 100
_BY_POSITION = "row"
_BUILDING_LAYER = r"building|bldg|builtup|roof|(?<!image)footprint"
_SHORTEST_DEGREE_METRES = 110_574


@dataclass(frozen=True)
class Footprints:
    """The buildings, in the order of the input."""

    table: gpd.GeoDataFrame
    """The input's geometry and attributes, untouched."""
    ids: pd.Index
    id_column: str | None
    """The column of `table` that holds the ids, or None where they are positions in the file, from 0."""
    shapes: gpd.GeoSeries
    """Valid 2D polygons or points in the CRS of `table`, or None where the geometry is unusable."""
    notes: list[str]


def read_footprints(
    source: str | Path | gpd.GeoDataFrame,
    *,
    id_field: str | None = None,
    crs: str | None = None,
    layer: str | None = None,
    extent: shapely.Geometry | None = None,
    progress: Progress = no_progress,
) -> Footprints:
    """Read every building, or from a file of over 100,000 those within 100 m of `extent` (in EPSG:4326)."""
    area = None if extent is None or isinstance(source, pd.DataFrame) else _widened(extent)
    into = Gatherer(name_of(source, "the table of buildings"), crs, area, KEEP_ALL_UP_TO, progress)
    choice = LayerChoice(layer, _BUILDING_LAYER, "`buildings_layer`")
    table = require_geometry(read_rows(source, into, choice, [id_field or "id"]), into.name)
    notes = into.notes
    if not into.rows:
        raise InputError(f"{into.name} holds no buildings. Check the file, or the filter that it was exported with.")
    if not len(table):
        raise InputError(
            f"None of the {into.rows:,} buildings in {into.name} overlaps the imagery. "
            "Check that they cover the same place, and that each has the right CRS."
        )
    if len(table) < into.rows and into.bounds is not None:
        notes.append(
            f"{into.name} has {into.rows:,} rows, so only the {len(table):,} within {MARGIN_METRES} m "
            "of the imagery were read."
        )

    id_column = _id_column(table, id_field, into.name)
    if id_column is None:
        ids = pd.Index(table.index.astype("str"), name=None)
        notes.append(f"Each building's id is its position in {into.name}, counted from 0.")
    else:
        ids = _checked_ids(table, id_column, into.name)
    table = table.reset_index(drop=True)

    shapes, repaired = usable_shapes(table.geometry)
    unusable = ids[shapes.isna()]
    if len(unusable) == len(ids):
        raise InputError(f"{into.name} holds no polygons or points. Give building outlines, or a point for each.")
    if repaired:
        notes.append(f"Footprints repaired for the analysis, and left as they were in the output: {repaired:,}.")
    if len(unusable):
        notes.append(f"Footprints with no usable polygon or point: {len(unusable):,} (ids {listed(unusable)}).")
    return Footprints(table, ids, id_column, shapes, notes)


def _widened(extent: shapely.Geometry) -> shapely.Geometry:
    _, south, _, north = extent.bounds
    squeeze = (math.cos(math.radians(max(abs(south), abs(north)))), 1)
    widened = shapely.transform(extent, lambda xy: xy * squeeze).buffer(MARGIN_METRES / _SHORTEST_DEGREE_METRES)
    return shapely.transform(widened, lambda xy: xy / squeeze)


def _id_column(table: gpd.GeoDataFrame, id_field: str | None, source: str) -> str | None:
    columns = table.columns.drop(table.active_geometry_name)
    if id_field is None:
        column = find_column(columns, "id")
        # QGIS gives each new Shapefile an id column, which often stays empty.
        return column if column is not None and (as_text(table[column]) != "").any() else None
    if id_field == _BY_POSITION:
        return find_column(columns, id_field)
    return require_column(columns, id_field, source=source, option="`id_field`")


def _checked_ids(table: gpd.GeoDataFrame, column: str, source: str) -> pd.Index:
    ids = as_text(table[column])
    if (blank := ids == "").any():
        fault = f"is blank in {blank.sum():,} of its rows, first at position {blank.idxmax():,} (from 0)"
    elif not ids.is_unique:
        fault = f"has duplicate ids: {listed(ids[ids.duplicated()].unique())}"
    else:
        return pd.Index(ids).rename(None)
    plain = table.select_dtypes(["integer", "str"])
    unique = [name for name in plain if name != column and plain[name].notna().all() and plain[name].is_unique]
    others = f" (such as {listed(unique)})" if unique else ""
    raise InputError(
        f"The column {column!r} of {source} {fault}. Correct it, name a unique column with `id_field`{others}, "
        f"or set `id_field` to {_BY_POSITION} to number the buildings by position."
    )
