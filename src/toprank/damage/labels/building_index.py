"""Recognises a building again after the footprints have changed, when its id alone cannot be trusted."""

from dataclasses import dataclass, field
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from toprank.damage.core import Mask, Rows
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pixel_footprints import locate
from toprank.damage.imagery.grid import PIXEL_SIZE, Grid
from toprank.damage.vectors import Footprints
from toprank.damage.vectors.matching import match_by_place

RECORD_COLUMNS = ["id", "longitude", "latitude", "side"]
_EARTH_METRES = 6_371_000
_UNMOVED_METRES = 0.05
_RENAMED_METRES = 1
_REDRAWN_METRES = 3
_MAX_SHARE_OF_SIDE = 0.3
_MAX_SIDE_RATIO = 1.2


@dataclass(frozen=True)
class BuildingIndex:
    table: pd.DataFrame
    """For each row of the input: its id, a point in it, and the side in metres of a square of its area."""
    _moved: dict[tuple[object, ...], int] = field(default_factory=dict, repr=False)
    """Earlier matches by place, which are slow and which the page asks for after every label."""

    @classmethod
    def of(cls, features: BuildingFeatures) -> "BuildingIndex":
        return cls(features.buildings[RECORD_COLUMNS[:3]].assign(side=features.footprints.sizes * PIXEL_SIZE))

    @classmethod
    def before_extraction(cls, footprints: Footprints, grid: Grid) -> "BuildingIndex":
        located, points = locate(footprints.shapes, grid)
        columns = [footprints.ids, *points.T, located.sizes * PIXEL_SIZE]
        return cls(pd.DataFrame(dict(zip(RECORD_COLUMNS, columns, strict=True))))

    @classmethod
    def last_seen_in(cls, records: pd.DataFrame) -> "BuildingIndex":
        """For want of the footprints: the latest record at each point, unless a later one has taken its id."""
        superseded = records[RECORD_COLUMNS[1:]].round(6).duplicated(keep="last") & records["longitude"].notna()
        return cls(records[~superseded].drop_duplicates("id", keep="last"))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.table["id"])

    def records(self, rows: ArrayLike) -> pd.DataFrame:
        return self.table.iloc[np.asarray(rows, np.intp)].reset_index(drop=True)

    def find(self, records: pd.DataFrame) -> Rows:
        """The row of the building that each record was made for, or -1 where no building is clearly that one."""
        records = records[RECORD_COLUMNS].astype(dict.fromkeys(RECORD_COLUMNS[1:], float))
        rows: Rows = self.ids.get_indexer(records["id"])
        has_point = np.isfinite(records["longitude"].to_numpy())
        never_had_one = ~has_point & np.isnan(self._points[rows, 0])
        rows[~(self._fits(records, rows, _UNMOVED_METRES) | never_had_one)] = -1
        if (moved := (rows < 0) & has_point).any():
            rows[moved] = self._find_moved(records[moved])
        return rows

    def _find_moved(self, records: pd.DataFrame) -> Rows:
        """Match by place, as for any label file. A record also knows its footprint, so the match must resemble that."""
        keys = list(records.itertuples(index=False, name=None))
        if len(new := records[[key not in self._moved for key in keys]]):
            rows, _ = match_by_place(points_of(new), self._shapes, np.zeros(len(new), bool))
            limit = np.where(self.ids[rows] == new["id"].to_numpy(), _REDRAWN_METRES, _RENAMED_METRES)
            rows[~self._fits(new, rows, np.minimum(limit, _MAX_SHARE_OF_SIDE * new["side"].to_numpy()))] = -1
            self._moved.update(zip(new.itertuples(index=False, name=None), rows, strict=True))
        return np.array([self._moved[key] for key in keys], np.intp)

    def _fits(self, records: pd.DataFrame, rows: Rows, max_metres: ArrayLike) -> Mask:
        metres = np.linalg.norm(self._points[rows] - _geocentric(records), axis=1)
        ratio = self.table["side"].to_numpy(float)[rows] / records["side"].to_numpy()
        return np.asarray((metres <= max_metres) & (np.maximum(ratio, 1 / ratio) <= _MAX_SIDE_RATIO))

    @cached_property
    def _points(self) -> NDArray[np.float64]:
        return _geocentric(self.table)

    @cached_property
    def _shapes(self) -> gpd.GeoSeries:
        return points_of(self.table)


def points_of(records: pd.DataFrame) -> gpd.GeoSeries:
    """From `longitude` and `latitude`, with None where there are none."""
    coordinates = records[["longitude", "latitude"]].to_numpy(float)
    points = gpd.points_from_xy(*coordinates.T, crs="EPSG:4326")
    points[~np.isfinite(coordinates).all(axis=1)] = None
    return gpd.GeoSeries(points)


def _geocentric(records: pd.DataFrame) -> NDArray[np.float64]:
    """Metres from the centre of the Earth, which need no projection."""
    east, north = np.radians(records[["longitude", "latitude"]].to_numpy(float)).T
    with np.errstate(invalid="ignore"):
        points = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return np.asarray(points * _EARTH_METRES)
