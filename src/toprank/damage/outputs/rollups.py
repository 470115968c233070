"""Counts by grid cell and by district."""

from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.districts import Districts
from toprank.damage.outputs.table import band_ends
from toprank.damage.vectors.gathering import WGS84

_CELL_METRES = (100, 250, 500, 1000, 2500, 5000, 10_000)
_MAX_CELLS = 2500
_USUAL_BUILDINGS = 15
_FURTHEST_METRES = 2 * 10**7


@dataclass(frozen=True)
class Rollup:
    name: str
    table: gpd.GeoDataFrame
    """Worst first. Buildings that lie in no area have a last row with no geometry, so that the columns add up."""

    @property
    def layer(self) -> gpd.GeoDataFrame:
        return self.table[self.table.geometry.notna() & (self.table["buildings"] > 0)]

    @property
    def plain(self) -> pd.DataFrame:
        return pd.DataFrame(self.table.drop(columns="geometry"))


def cell_size(features: BuildingFeatures) -> int:
    """The smallest round size whose cells hold enough buildings to compare, and are few enough to draw."""
    for size in _CELL_METRES:
        cells = len(pd.unique(_cells(_places(features)[features.seen], size)))
        if cells <= np.clip(features.seen.sum() / _USUAL_BUILDINGS, 4, _MAX_CELLS):
            break
    return size


def grid_rollup(features: BuildingFeatures, table: pd.DataFrame, size: int) -> Rollup:
    places = _places(features)
    placed = (np.abs(places) < _FURTHEST_METRES).all(axis=1)
    cell_of = np.full(len(places), -1)
    _, first, cell_of[placed] = np.unique(_cells(places[placed], size), return_index=True, return_inverse=True)
    corners = (places[placed][first] // size * size).astype(np.int64)
    crs = features.scene.grid.crs
    middles = gpd.GeoSeries.from_xy(*(corners + size / 2).T, crs=crs).to_crs(WGS84)
    cells = {
        "cell": [f"E{east} N{north}" for east, north in corners.tolist()],
        "longitude": middles.x.round(6),
        "latitude": middles.y.round(6),
    }
    areas = gpd.GeoDataFrame(cells, geometry=shapely.box(*corners.T, *(corners + size).T), crs=crs)
    return Rollup("grid", _totals(areas, cell_of, table, "(no location)"))


def district_rollup(districts: Districts, district_of: NDArray[np.intp], table: pd.DataFrame) -> Rollup:
    areas = gpd.GeoDataFrame({"district": districts.names}, geometry=districts.shapes, crs=WGS84)
    return Rollup("districts", _totals(areas, district_of, table, "(no district)"))


def _places(features: BuildingFeatures) -> NDArray[np.float64]:
    """Eastings and northings of the footprints as given."""
    return features.scene.grid.to_metres(features.footprints.centres[:, ::-1]) - features.footprint_shift


def _cells(places: NDArray[np.float64], size: int) -> NDArray[np.int64]:
    return np.asarray((places // size).astype(np.int64) @ [2**32, 1])


def _totals(areas: gpd.GeoDataFrame, area_of: NDArray[np.intp], table: pd.DataFrame, nowhere: str) -> gpd.GeoDataFrame:
    area_of = np.where(area_of < 0, len(areas), area_of)[table.index]

    def total(values: pd.Series) -> NDArray[np.float64]:
        return np.asarray(np.bincount(area_of, values.to_numpy(float, na_value=0), len(areas) + 1))

    seen = table["rank"].notna()
    counted = {
        "buildings": seen | True,
        "seen": seen,
        "not_assessed": ~seen,
        "in_top_tenth": table["rank"] <= band_ends(int(seen.sum()))[1],
    }
    if table["label"].notna().any():
        counted |= {"labelled": table["label"].notna(), "labelled_destroyed": table["label"] == 1}
    totals = areas.reindex(range(len(areas) + 1)).assign(**{k: total(v).astype(int) for k, v in counted.items()})
    totals.iloc[-1, 0] = nowhere
    order = ["in_top_tenth", "buildings"]
    if "probability" in table:
        # An area where nothing was seen has no expectation, which is not the same as none destroyed.
        anything_known = total(table["probability"].notna()) > 0
        totals["expected_destroyed"] = np.where(anything_known, total(table["probability"]).round(2), np.nan)
        order.insert(0, "expected_destroyed")
    ordered = totals.iloc[:-1].sort_values(order, ascending=False, kind="stable").index.tolist()
    return totals.loc[ordered + [len(areas)] * bool(totals["buildings"].iloc[-1])].reset_index(drop=True)
