"""The user's districts, and which one each building is in."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors import Footprints
from toprank.damage.vectors.archives import LayerChoice
from toprank.damage.vectors.gathering import WGS84, Gatherer
from toprank.damage.vectors.shapes import usable_shapes
from toprank.damage.vectors.sources import name_of, read_rows, require_geometry
from toprank.damage.vectors.text import as_text
from toprank.errors import InputError
from toprank.io.tables import column_key, require_column

# Best first. Then come the names in OCHA's, GADM's and geoBoundaries' files.
_NAME_COLUMNS = (r"name", r"district(name)?", r"adm\d(en|name)|name\d|shapename", r".*name.*")
_MAX_EDGE_SHARE = 0.01


@dataclass(frozen=True)
class Districts:
    names: pd.Series
    shapes: NDArray[np.object_]
    """In EPSG:4326, or None for a row that is no polygon."""
    attributes: pd.DataFrame
    """The file's other columns, such as P-codes."""
    notes: list[str]

    def containing(self, longitudes: pd.Series, latitudes: pd.Series) -> NDArray[np.intp]:
        """The district of each point, or -1. Where several overlap, it is the smallest."""
        x, y = longitudes.to_numpy(float), latitudes.to_numpy(float)
        by_x = np.argsort(x)
        sorted_x, bounds = x[by_x], shapely.bounds(self.shapes)
        found = np.full(len(x), -1)
        for district in np.argsort(shapely.area(self.shapes), kind="stable"):
            west, south, east, north = bounds[district]
            near = by_x[np.searchsorted(sorted_x, west) : np.searchsorted(sorted_x, east, side="right")]
            near = near[(y[near] >= south) & (y[near] <= north) & (found[near] < 0)]
            if len(near):
                shapely.prepare(self.shapes[district])
                found[near[shapely.intersects_xy(self.shapes[district], x[near], y[near])]] = district
        return found


def read_shapes(
    source: str | Path | gpd.GeoDataFrame, what: str, columns: list[str], crs: str | None, choice: LayerChoice
) -> tuple[gpd.GeoDataFrame, gpd.GeoSeries, Gatherer]:
    """A layer that accompanies the footprints: its rows, their usable shapes, and its name and notes."""
    into = Gatherer(name_of(source, f"the table of {what}"), crs)
    table = require_geometry(read_rows(source, into, choice, [*columns, "geometry", "wkt"]), into.name)
    table = table.reset_index(drop=True)
    return table, usable_shapes(table.geometry)[0], into


def read_districts(
    source: str | Path | gpd.GeoDataFrame, footprints: Footprints, field: str | None, layer: str | None, crs: str | None
) -> Districts:
    choice = LayerChoice(layer, option="`districts_layer`")
    table, shapes, into = read_shapes(source, "districts", [field or "name"], crs, choice)
    shapes = shapes.where(shapely.get_dimensions(shapes.to_numpy()) == 2)
    if shapes.isna().all():
        raise InputError(f"{into.name} holds no polygons. Give `districts` the outlines of the districts.")
    # A long straight border bends in another CRS.
    edges = np.nan_to_num(shapely.length(shapes.to_numpy()), nan=1) * _MAX_EDGE_SHARE
    shapes = gpd.GeoSeries(shapely.segmentize(shapes.to_numpy(), edges), crs=table.crs).to_crs(WGS84).to_numpy()

    notes = list(into.notes)
    if missing := int(shapely.is_missing(shapes).sum()):
        notes.append(f"Districts in {into.name} that have no polygon, and so no buildings: {missing:,}.")
    column = require_column(table, field, source=into.name, option="`district_field`") if field else _named_by(table)
    if column is None:
        notes.append(f"No column of {into.name} names the districts, so they are numbered. Try --district-field.")
    names = _names(as_text(table[column]) if column else pd.Series("", table.index))
    attributes = pd.DataFrame(table.drop(columns=table.active_geometry_name))
    if column and column_key(column) == "district":
        attributes = attributes.drop(columns=column)
    districts = Districts(names, shapes, attributes, notes)

    for most in (200, len(footprints.shapes)):
        points = footprint_points(footprints, WGS84, most)
        if (districts.containing(points.x, points.y) >= 0).any():
            return districts
    raise InputError(f"No building lies in a district of {into.name}. Check that it is the right file, and its CRS.")


def footprint_points(footprints: Footprints, crs: str, most: int) -> gpd.GeoSeries:
    """The middles of an even sample of the footprints, without any that lie where `crs` does not reach."""
    shapes = footprints.shapes.dropna()
    corners = shapely.bounds(shapes.to_numpy()[:: math.ceil(len(shapes) / most)])
    points = gpd.GeoSeries.from_xy(*((corners[:, :2] + corners[:, 2:]) / 2).T, crs=shapes.crs).to_crs(crs)
    return points[np.isfinite(points.x + points.y)]


def _named_by(table: gpd.GeoDataFrame) -> str | None:
    columns = [name for name in table.columns.drop(table.active_geometry_name) if (as_text(table[name]) != "").any()]
    for pattern in _NAME_COLUMNS:
        if matching := [name for name in columns if re.fullmatch(pattern, column_key(name))]:
            return str(max(matching, key=lambda name: as_text(table[name]).nunique()))
    unique = [name for name in columns if as_text(table[name]).is_unique]
    texts = [name for name in unique if pd.api.types.is_string_dtype(table[name])]
    return next(iter(texts + [name for name in unique if column_key(name) == "id"]), None)


def _names(given: pd.Series) -> pd.Series:
    """Two towns may each have a district of one name, so repeats are numbered and never merged."""
    names = given.mask(given == "", "District " + (given.index + 1).astype("str")).astype("str")
    repeat = names.groupby(names).cumcount() + 1
    return names.mask(repeat > 1, names + " (" + repeat.astype("str") + ")")
