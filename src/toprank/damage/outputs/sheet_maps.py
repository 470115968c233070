"""The frames of the maps on the printed list: one around each place that has visits."""

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import PIXEL_SIZE

_MAX_SHEETS = 4
_MIN_WIDTH = 600 / PIXEL_SIZE
_MIN_GAP = 2000 / PIXEL_SIZE
_ASPECT, _MARGIN = 1.75, 1.15


def sheet_frames(points: NDArray[np.float64]) -> list[list[int]]:
    """Left, top, right and bottom, for rows of x and y. Towns far apart would be specks on one map."""
    groups = [points] if len(points) else []
    while 0 < len(groups) < _MAX_SHEETS:
        gaps = [_widest_gap(group) for group in groups]
        number = int(np.argmax([width for width, _ in gaps]))
        width, before = gaps[number]
        # A gap that is a small part of the whole gains little scale.
        if width < max(_MIN_GAP, np.ptp(groups[number], axis=0).max() / 3):
            break
        groups[number : number + 1] = groups[number][before], groups[number][~before]
    return list(map(_frame, groups))


def _widest_gap(points: NDArray[np.float64]) -> tuple[float, NDArray[np.bool_]]:
    """Along either axis: its width, and which points lie before it."""
    ordered = np.sort(points, axis=0)
    gaps = np.diff(ordered, axis=0, append=ordered[-1:])
    place, axis = np.unravel_index(gaps.argmax(), gaps.shape)
    return float(gaps[place, axis]), points[:, axis] <= ordered[place, axis]


def _frame(points: NDArray[np.float64]) -> list[int]:
    width = max(_MIN_WIDTH, _MARGIN * (np.ptp(points, axis=0) * [1, _ASPECT]).max())
    middle, half = (points.min(axis=0) + points.max(axis=0)) / 2, np.array([width, width / _ASPECT]) / 2
    return list(np.r_[middle - half, middle + half].round().astype(int).tolist())
