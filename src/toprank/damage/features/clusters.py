"""Covers buildings with few pixels: whole blocks where they are dense, and small chips where they are not."""

import math

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import CELL, Box, cells_near

Cluster = tuple[Box, NDArray[np.intp]]

_WASTED_SHARE = 0.1
_PIXELS_A_CALL_COSTS = 8000
_LOPSIDED_COST = 0.1


def cluster(centres: NDArray[np.float64], margin: int, largest_area: float = math.inf) -> list[Cluster]:
    """Boxes, each with the indices of the centres that it holds with at least this margin."""
    whole = Box.around(centres, margin)
    needed = cells_near(centres, whole, math.ceil(margin / CELL))

    def cover(members: NDArray[np.intp]) -> tuple[float, list[Cluster]]:
        box = Box.around(centres[members], margin)
        fits = box.area <= largest_area
        as_one = box.area + _PIXELS_A_CALL_COSTS if fits else math.inf, [(box, members)]
        waste = np.count_nonzero(~needed[box.inside(whole, CELL)]) * CELL**2
        if len(members) == 1 or (fits and waste <= max(_WASTED_SHARE * box.area, _PIXELS_A_CALL_COSTS)):
            return as_one
        first, second = (cover(members[half]) for half in _best_cut(centres[members], margin))
        return as_one if as_one[0] <= first[0] + second[0] else (first[0] + second[0], first[1] + second[1])

    return cover(np.arange(len(centres)))[1]


def _best_cut(points: NDArray[np.float64], margin: int) -> list[NDArray[np.intp]]:
    """The two sides of the straight cut that leaves the least area, and is not too lopsided."""

    def areas(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
        sides = np.maximum.accumulate(ordered) - np.minimum.accumulate(ordered) + 2 * margin + CELL
        return np.asarray(sides.prod(axis=1))

    orders = np.argsort(points.T, axis=1, kind="stable")
    cuts = np.arange(max(1, len(points) // 5), len(points) - len(points) // 5)
    costs = np.array([areas(points[order])[cuts - 1] + areas(points[order[::-1]])[::-1][cuts] for order in orders])
    # Where no cut saves much, one through the middle leaves the fewest boxes.
    costs *= 1 + _LOPSIDED_COST * np.abs(cuts / len(points) - 0.5)
    axis, cut = np.unravel_index(costs.argmin(), costs.shape)
    return np.split(orders[axis], [cuts[cut]])
