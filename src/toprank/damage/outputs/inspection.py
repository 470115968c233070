"""The list of visits that teams take into the field."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Mask, Rows
from toprank.damage.features.pixel_footprints import PixelFootprints
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.outputs import map_classes
from toprank.damage.outputs.plus_codes import plus_codes

TO_INSPECT, CONFIRMED, VISITED, NOT_ASSESSED = "to inspect", "confirmed destroyed", "visited", "not assessed"
MAX_IN_GROUP = {TO_INSPECT: 2000, CONFIRMED: 1000, VISITED: 1000, NOT_ASSESSED: 2000}
"""Each group has room of its own, so that none crowds out another. Phones slow down beyond a few thousand pins."""
_PREFIXES = {TO_INSPECT: "", CONFIRMED: "C", VISITED: "V", NOT_ASSESSED: "N"}
_LEFT_OUT = "left out"
_COLUMNS = ["id", "rank", "score", "label", "status", "longitude", "latitude", "district", "grade", "name", "address"]

_MIN_OVERLAP = 0.5
"""Of the smaller footprint for one visit, and of both for one building."""
_MAX_GAP_METRES = 3
_POINT_RADIUS = 6 / PIXEL_SIZE
"""In pixels, of the house that a bare point stands for."""
_SITE_RADIUS_METRES = 75
"""A fallen quarter is cut into sites that one team can walk, and one picture can show."""
_CANDIDATES_PER_VISIT = 3


@dataclass(frozen=True)
class Inspection:
    visits: pd.DataFrame
    """Group by group. Each visit is described by its best-ranked building, and indexed by its row of the input."""
    members: dict[int, list[int]]
    """The rows of all the buildings of each visit."""
    counts: dict[str, int]
    """Buildings, before any group is cut."""

    @classmethod
    def of(
        cls, table: pd.DataFrame, classes: NDArray[np.uint8], visited: Mask, footprints: PixelFootprints, quiet: bool
    ) -> "Inspection":
        """`table` is sorted by rank, and the arrays are in the order of the input."""
        names = [*MAX_IN_GROUP, _LEFT_OUT]
        conditions = {
            _LEFT_OUT: classes == map_classes.LABELLED_INTACT,
            VISITED: visited,
            CONFIRMED: classes == map_classes.LABELLED_DESTROYED,
            NOT_ASSESSED: classes == map_classes.UNSCORED,
        }
        groups = np.select(list(conditions.values()), list(map(names.index, conditions)), names.index(TO_INSPECT))
        sizes = dict(zip(names, np.bincount(groups, minlength=len(names)).tolist(), strict=True))
        ranked = table.index.to_numpy()
        candidates = {
            name: ranked[groups[ranked] == names.index(name)][: _CANDIDATES_PER_VISIT * most]
            for name, most in MAX_IN_GROUP.items()
        }
        collapsed = (classes == map_classes.LABELLED_DESTROYED) | (classes <= map_classes.TOP_TENTH) & (not quiet)
        sites = _Sites(footprints, np.concatenate(list(candidates.values())), groups, collapsed)
        sites.pass_over_twins(of=visited | conditions[_LEFT_OUT] | conditions[CONFIRMED])
        found = {name: sites.gather(rows, MAX_IN_GROUP[name]) for name, rows in candidates.items()}
        position = np.argsort(ranked)
        for site in (site for group in found.values() for site in group if len(site) > 2):
            site[1:] = sorted(site[1:], key=lambda row: position[row])
        members = {site[0]: site for group in found.values() for site in group}
        counts = {
            "confirmed_destroyed": int(conditions[CONFIRMED].sum()),
            "to_inspect": sizes[TO_INSPECT],
            "visited": int(visited.sum()),
            "not_assessed": sizes[NOT_ASSESSED],
            "left_out_as_intact": sizes[_LEFT_OUT],
            "in_phone_files": len(members),
        }
        return cls(_described(table, found), members, counts)

    def group(self, name: str) -> pd.DataFrame:
        return self.visits[self.visits["group"] == name]

    @property
    def visit_of(self) -> pd.Series:
        """By the row of each building that is part of a visit."""
        leaders = {row: leader for leader, rows in self.members.items() for row in rows}
        return self.visits["visit"].reindex(list(leaders.values())).set_axis(list(leaders))


def _described(table: pd.DataFrame, found: dict[str, list[list[int]]]) -> pd.DataFrame:
    sites = [site for group in found.values() for site in group]
    visits = table.filter(_COLUMNS).loc[[site[0] for site in sites]]
    groups = pd.Series([name for name, group in found.items() for _ in group], visits.index, "str")
    ids = table["id"].loc[[row for site in sites for row in site]].to_dict()
    for column in visits.columns.intersection(["name", "address"]):
        # Where two sources of footprints were merged, often only one has names.
        known = table[column].loc[list(ids)].dropna().to_dict()
        visits[column] = pd.array([next(filter(None, map(known.get, site)), None) for site in sites], "str")
    order = pd.Series(np.arange(1, len(visits) + 1), visits.index, "Int64")
    visits.insert(1, "order", order.mask(groups == NOT_ASSESSED))
    visits.insert(2, "group", groups)
    return visits.assign(
        visit=groups.map(_PREFIXES).astype("str") + (groups.groupby(groups).cumcount() + 1).astype("str"),
        footprints=[len(site) for site in sites],
        other_ids=pd.array([" | ".join(ids[row] for row in site[1:]) or None for site in sites], "str"),
        plus_code=plus_codes(visits),
    )


class _Sites:
    """Joins footprints that overlap, and collapses that adjoin, starting from the best-ranked."""

    def __init__(self, footprints: PixelFootprints, candidates: Rows, groups: NDArray[np.int64], collapsed: Mask):
        self._centres = footprints.centres
        self._taken = np.zeros(len(groups), bool)
        shapes, gap = footprints.shapes, _MAX_GAP_METRES / PIXEL_SIZE
        candidates = candidates[np.isfinite(self._centres[candidates]).all(axis=1)]
        margins = gap + _radii(shapes[candidates]) + _radii(shapes).max()
        reach = shapely.box(*(shapely.bounds(shapes[candidates]) + margins[:, None] * [-1, -1, 1, 1]).T)
        index, second = shapely.STRtree(shapes).query(reach)
        first = candidates[index]
        first, second = first[first != second], second[first != second]
        of_smaller, of_larger = _overlaps(shapes[first], shapes[second], gap)
        self._twins = first[of_larger >= _MIN_OVERLAP], second[of_larger >= _MIN_OVERLAP]
        together = groups[first] == groups[second]
        adjoining = together & collapsed[first] & collapsed[second]
        one, other = shapes[first[adjoining]], shapes[second[adjoining]]
        adjoining[adjoining] = shapely.dwithin(one, other, gap + _radii(one) + _radii(other))
        self._adjoining = _neighbours(first, second, adjoining)
        self._overlapping = _neighbours(first, second, together & (of_smaller >= _MIN_OVERLAP))

    def pass_over_twins(self, of: Mask) -> None:
        """A second footprint of a building that has been checked needs no visit of its own."""
        rows, twins = self._twins
        self._taken[rows[of[twins] & ~of[rows]]] = True

    def gather(self, rows: Rows, most: int) -> list[list[int]]:
        sites: list[list[int]] = []
        for leader in rows.tolist():
            if len(sites) < most and not self._taken[leader]:
                sites.append(self._grow(leader))
        return sites

    def _grow(self, leader: int) -> list[int]:
        site = self._take([leader])
        for row in site:
            if near := self._adjoining.get(row):
                metres = np.hypot(*(self._centres[near] - self._centres[leader]).T) * PIXEL_SIZE
                site += self._take(np.array(near)[metres <= _SITE_RADIUS_METRES].tolist())
        return site + self._take([other for row in site for other in self._overlapping.get(row, [])])

    def _take(self, rows: list[int]) -> list[int]:
        free = [row for row in dict.fromkeys(rows) if not self._taken[row]]
        if free:
            self._taken[free] = True
        return free


def _radii(shapes: NDArray[np.object_]) -> NDArray[np.float64]:
    return np.where(shapely.get_dimensions(shapes) == 0, _POINT_RADIUS, 0)


def _overlaps(first: NDArray[np.object_], second: NDArray[np.object_], gap: float) -> NDArray[np.float64]:
    """The shares of the smaller and of the larger shape of each pair that they have in common."""
    areas = np.sort([shapely.area(first), shapely.area(second)], axis=0)
    one, other = shapely.bounds(first), shapely.bounds(second)
    boxes_share = (np.minimum(one, other)[:, 2:] - np.maximum(one, other)[:, :2]).clip(0).prod(axis=1)
    shares, points = np.zeros_like(areas), areas[0] == 0
    # Most neighbours merely touch, which their boxes show at a fraction of the cost.
    close = ~points & (boxes_share >= _MIN_OVERLAP * areas[0])
    shares[:, close] = shapely.area(shapely.intersection(first[close], second[close])) / areas[:, close]
    both_points = areas[1, points] == 0
    shares[0, points] = shapely.dwithin(first[points], second[points], gap * both_points)
    shares[1, points] = shares[0, points] * both_points
    return shares


def _neighbours(first: Rows, second: Rows, linked: Mask) -> dict[int, list[int]]:
    found = defaultdict(list)
    for row, other in zip(first[linked].tolist(), second[linked].tolist(), strict=True):
        found[row].append(other)
    return found
