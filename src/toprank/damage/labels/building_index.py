"""Recognises a building again after the footprints have changed, when its id alone cannot be trusted."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike, NDArray

from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pixel_footprints import locate
from toprank.damage.imagery.grid import PIXEL_SIZE, Grid
from toprank.damage.vectors import Footprints

PLACE_COLUMNS = ["id", "longitude", "latitude", "side"]
_EARTH_METRES = 6_371_000
_UNMOVED_METRES = 0.05
_RENAMED_METRES = 1
_REDRAWN_METRES, _REDRAWN_SHARE = 3, 0.3
_SIDE_RATIO = 1.2


@dataclass(frozen=True)
class BuildingIndex:
    table: pd.DataFrame
    """For each row of the input: its id, a point in it, and the side in metres of a square of its area."""
    seen: NDArray[np.bool_] | slice = field(default_factory=lambda: slice(None))
    """Those that the post image shows: all, until that is known."""

    @classmethod
    def of(cls, features: BuildingFeatures) -> "BuildingIndex":
        return cls(
            features.buildings[PLACE_COLUMNS[:3]].assign(side=features.footprints.sizes * PIXEL_SIZE), features.seen
        )

    @classmethod
    def before_extraction(cls, footprints: Footprints, grid: Grid) -> "BuildingIndex":
        located, points = locate(footprints.shapes, grid)
        columns = [footprints.ids, *points.T, located.sizes * PIXEL_SIZE]
        return cls(pd.DataFrame(dict(zip(PLACE_COLUMNS, columns, strict=True))))

    @classmethod
    def last_seen_in(cls, records: pd.DataFrame) -> "BuildingIndex":
        """For want of the footprints: the latest record of each place, unless a later one has taken its id."""
        superseded = records[PLACE_COLUMNS[1:]].round(6).duplicated(keep="last") & records["longitude"].notna()
        return cls(records[~superseded].drop_duplicates("id", keep="last"))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def ids(self) -> pd.Index:
        return pd.Index(self.table["id"])

    def records(self, rows: ArrayLike) -> pd.DataFrame:
        return self.table.iloc[np.asarray(rows, np.intp)].reset_index(drop=True)

    def find(self, records: pd.DataFrame) -> NDArray[np.intp]:
        """The row of the building that each record was made for, or -1 where no building is clearly that one."""
        points, sides = _in_space(records), records["side"].to_numpy(float)
        named = self.ids.get_indexer(records["id"])
        placed = np.isfinite(points).all(axis=1)
        unmoved = np.linalg.norm(self._points[named] - points, axis=1) <= _UNMOVED_METRES
        never_placed = ~placed & np.isnan(self._points[named, 0])
        rows: NDArray[np.intp] = np.where((unmoved & self._as_large(named, sides)) | never_placed, named, -1)

        lost = np.flatnonzero((rows < 0) & placed)
        if len(lost):
            candidates, tree = self._tree
            gaps, nearest = tree.query(points[lost], 2)
            found = candidates[nearest[:, 0]]
            redrawn = np.minimum(_REDRAWN_METRES, _REDRAWN_SHARE * sides[lost])
            close = gaps[:, 0] <= np.where(found == named[lost], redrawn, np.minimum(redrawn, _RENAMED_METRES))
            clear = gaps[:, 1] > 2 * gaps[:, 0] + _UNMOVED_METRES
            rows[lost] = np.where(close & clear & self._as_large(found, sides[lost]), found, -1)
        return rows

    def _as_large(self, rows: NDArray[np.intp], sides: NDArray[np.float64]) -> NDArray[np.bool_]:
        return np.asarray(np.abs(np.log(self.table["side"].to_numpy()[rows] / sides)) <= np.log(_SIDE_RATIO))

    @cached_property
    def _points(self) -> NDArray[np.float64]:
        return _in_space(self.table)

    @cached_property
    def _tree(self) -> tuple[NDArray[np.intp], "scipy.spatial.cKDTree"]:
        candidates = np.flatnonzero(np.isfinite(self._points).all(axis=1))
        return candidates, scipy.spatial.cKDTree(self._points[candidates])


def _in_space(records: pd.DataFrame) -> NDArray[np.float64]:
    """Metres from the centre of the Earth, which need no projection."""
    east, north = np.radians(records[["longitude", "latitude"]].to_numpy(float)).T
    with np.errstate(invalid="ignore"):
        points = np.c_[np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    return np.asarray(points * _EARTH_METRES)
