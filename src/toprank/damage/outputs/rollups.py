"""Counts by grid cell and by district."""

import math
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Mask, Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.columns import with_input_columns
from toprank.damage.outputs.districts import Districts
from toprank.damage.outputs.map_classes import TOP_TENTH, area_shades, classify
from toprank.damage.outputs.population import Population
from toprank.damage.outputs.table import numbers
from toprank.damage.vectors.gathering import WGS84

_CELL_METRES = (100, 250, 500, 1000, 2500, 5000, 10_000)
_MAX_CELLS = 2500
_USUAL_BUILDINGS = 15
_MAX_METRES = 2 * 10**7
_MEASURES = {
    "expected_destroyed": "expected destroyed",
    "flagged": "flagged",
    "in_top_tenth": "in the top 10%",
}


@dataclass(frozen=True)
class Rollup:
    table: gpd.GeoDataFrame
    """Worst first. Buildings that lie in no area have a last row with no geometry, so that the columns add up."""
    measure: str
    """The column by which the areas are sorted, numbered and shaded."""

    @property
    def meaning(self) -> str:
        return _MEASURES[self.measure]

    @property
    def layer(self) -> gpd.GeoDataFrame:
        return self.table[self.table.geometry.notna() & (self.table["buildings"] > 0)]

    @property
    def plain(self) -> pd.DataFrame:
        return pd.DataFrame(self.table.drop(columns="geometry"))

    def shading(self, quiet: bool) -> list[tuple[int, str]]:
        """Each shade, with the highest value of the measure that has it."""
        shades = area_shades(quiet)
        step = max(1, math.ceil(self.layer[self.measure].fillna(0).max() / len(shades)))
        return [(step * number, shade) for number, shade in enumerate(shades, 1)]


def cell_size(features: BuildingFeatures) -> int:
    """The smallest round size whose cells hold enough buildings to compare, and are few enough to draw."""
    points = _points(features)[features.seen]
    for size in _CELL_METRES:
        if len(pd.unique(_cell_keys(points, size))) <= np.clip(len(points) / _USUAL_BUILDINGS, 4, _MAX_CELLS):
            break
    return size


def roll_up(
    features: BuildingFeatures,
    table: pd.DataFrame,
    cell_metres: int,
    districts: tuple[Districts, Rows] | None,
    population: Population | None,
    is_all_counted: bool,
) -> dict[str, Rollup]:
    """The `grid`, and the `districts` if they are given, with the one that each building lies in.

    Unless the count covers every ranked building, it does not order the areas: new ground would come last.
    """
    cells, cell_of = _cells(features, cell_metres)
    values = _values(table.sort_index())
    order = [name for name in _MEASURES if name in values and (is_all_counted or name != "expected_destroyed")]
    if population:
        cells["people"] = population.within(cells.geometry)
        floor = features.footprints.sizes**2
        per_floor = np.r_[cells["people"] / _sums(cell_of, floor, len(cells))[:-1], np.nan]
        values["people_in_flagged"] = per_floor[cell_of] * floor * values.get("flagged", values["in_top_tenth"])
    if districts is None:
        return {"grid": _numbered(_totals(cells, cell_of, values, order, "(no location)"))}

    given, district_of = districts
    counts = pd.DataFrame({"cell": cell_of, "district": district_of})[district_of >= 0].value_counts()
    commonest = counts.reset_index().drop_duplicates("cell").set_index("cell")["district"]
    cells["district"] = given.names.reindex(commonest.reindex(cells.index, fill_value=-1)).array
    areas = gpd.GeoDataFrame({"district": given.names}, geometry=given.shapes, crs=WGS84)
    if population:
        occupied = areas.geometry[areas.index.isin(district_of)]
        areas["people"] = pd.Series(population.within(occupied), occupied.index)
    return {
        "grid": _numbered(_totals(cells, cell_of, values, order, "(no location)")),
        "districts": _totals(areas, district_of, values, order, "(no district)", given.attributes),
    }


def _points(features: BuildingFeatures) -> NDArray[np.float64]:
    """Eastings and northings of the footprints as given."""
    return features.scene.grid.to_metres(features.footprints.centres[:, ::-1]) - features.footprint_shift


def _cell_keys(points: NDArray[np.float64], size: int) -> NDArray[np.int64]:
    return np.asarray((points // size).astype(np.int64) @ [2**32, 1])


def _cells(features: BuildingFeatures, size: int) -> tuple[gpd.GeoDataFrame, Rows]:
    """The cells that hold buildings, and the cell of each building, or -1."""
    points = _points(features)
    placed = (np.abs(points) < _MAX_METRES).all(axis=1)
    cell_of = np.full(len(points), -1)
    _, first, cell_of[placed] = np.unique(_cell_keys(points[placed], size), return_index=True, return_inverse=True)
    corners = (points[placed][first] // size * size).astype(np.int64)
    crs = features.scene.grid.crs
    middles = gpd.GeoSeries.from_xy(*(corners + size / 2).T, crs=crs).to_crs(WGS84)
    cells = {
        "cell": [f"E{east} N{north}" for east, north in corners.tolist()],
        "longitude": middles.x.round(6),
        "latitude": middles.y.round(6),
    }
    return gpd.GeoDataFrame(cells, geometry=shapely.box(*corners.T, *(corners + size).T), crs=crs), cell_of


def _values(table: pd.DataFrame) -> dict[str, Mask | Values]:
    """What each building adds to each column."""
    ranks, labels = numbers(table["rank"]), numbers(table["label"])
    seen, top = ranks > 0, classify(ranks) <= TOP_TENTH
    values: dict[str, Mask | Values] = {"buildings": seen | True, "seen": seen, "not_assessed": ~seen}
    values["in_top_tenth"] = top
    if (labelled := ~np.isnan(labels)).any():
        values |= {"labelled": labelled, "labelled_destroyed": labels == 1}
        values["flagged"] = np.where(labelled, labels == 1, top)
    if "probability" in table:
        # No area's count may be below its confirmed collapses.
        values["expected_destroyed"] = np.where(labels == 1, 1, numbers(table["probability"]))
    return values


def _sums(area_of: Rows, values: Mask | Values, areas: int) -> Values:
    """By area, and last for the buildings in none."""
    return np.asarray(np.bincount(area_of % (areas + 1), np.nan_to_num(values), areas + 1), float)


def _totals(
    areas: gpd.GeoDataFrame,
    area_of: Rows,
    values: dict[str, Mask | Values],
    order: list[str],
    nowhere: str,
    attributes: pd.DataFrame | None = None,
) -> Rollup:
    totals = areas.reindex(range(len(areas) + 1))
    totals.iloc[-1, 0] = nowhere
    for name, column in values.items():
        sums = _sums(area_of, column, len(areas))
        # An area where nothing is known has no expectation, which is not the same as none destroyed.
        known = _sums(area_of, ~np.isnan(column), len(areas)) > 0
        totals[name] = sums.astype(int) if column.dtype == bool else np.where(known, sums.round(2), np.nan)
    for name in totals.columns.intersection(["people", "people_in_flagged"]):
        totals[name] = totals.pop(name).round().astype("Int64")
    # Of two areas with as many, the one with fewer buildings is the worse hit.
    keys = totals[order].assign(share=totals[order[0]] / totals["buildings"], size=totals["buildings"]).iloc[:-1]
    ordered = keys.sort_values(list(keys), ascending=False, kind="stable").index.tolist()
    if attributes is not None:
        totals = with_input_columns(totals, attributes.convert_dtypes())
    rows = ordered + [len(areas)] * bool(totals["buildings"].iloc[-1])
    return Rollup(totals.loc[rows].reset_index(drop=True), order[0])


def _numbered(grid: Rollup) -> Rollup:
    number = pd.Series(grid.table.index + 1, dtype="Int64").where(grid.table.geometry.notna())
    return Rollup(grid.table.assign(area=number), grid.measure)
