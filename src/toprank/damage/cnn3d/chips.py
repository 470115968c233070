"""Each footprint cut from both dates and resized to the network's input."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.execution.executors import open_workers
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pixel_footprints import POINT_BOX_METRES
from toprank.damage.imagery.grid import PIXEL_SIZE, Box, group_by_square
from toprank.progress import Progress, no_progress

Chips = NDArray[np.uint8]
"""(buildings, 2, 40, 40, 3): the pre image, then the post image."""

SIDE = 40
MARGIN_METRES = 6
"""Around a footprint, since roofs lean away from it and rubble spills over it."""
_LONGEST_SIDE = 1024
_NEIGHBOURHOOD = 1024
T = TypeVar("T")


def chip_bounds(features: BuildingFeatures, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """(left, top, right, bottom) in pixels of the grid."""
    shapes = features.footprints.shapes[rows]
    centres = np.tile(features.footprints.centres[rows, ::-1], 2)
    outward = np.array([-1, -1, 1, 1])
    around_footprint = shapely.bounds(shapes) + outward * MARGIN_METRES / PIXEL_SIZE
    around_point = centres + outward * POINT_BOX_METRES / PIXEL_SIZE / 2
    bounds = np.where((shapely.area(shapes) > 0)[:, None], around_footprint, around_point)
    return np.asarray(bounds.clip(centres - _LONGEST_SIDE / 2, centres + _LONGEST_SIDE / 2))


def cut_chips(features: BuildingFeatures, rows: NDArray[np.intp], progress: Progress = no_progress) -> Chips:
    """The chips of buildings that both dates show."""
    chips = np.empty((len(rows), 2, SIDE, SIDE, 3), np.uint8)
    for members, cut in over_chips(features, rows, lambda cut: cut, "Cutting out buildings", progress):
        chips[members] = cut
    return chips


def over_chips(
    features: BuildingFeatures, rows: NDArray[np.intp], work: Callable[[Chips], T], step: str, progress: Progress
) -> Iterator[tuple[NDArray[np.intp], T]]:
    """A neighbourhood at a time, on every core: its positions in `rows`, and what `work` makes of its chips."""
    parts = [members for _, members in group_by_square(features.footprints.centres[rows], _NEIGHBOURHOOD)]
    progress(step, done := 0, len(rows))
    with open_workers() as workers:
        for number, result in workers.map(lambda members: work(_cut(features, rows[members])), enumerate(parts)):
            yield parts[number], result
            progress(step, done := done + len(parts[number]), len(rows))


def _cut(features: BuildingFeatures, rows: NDArray[np.intp]) -> Chips:
    bounds = chip_bounds(features, rows)
    boxes = _around(bounds)
    chips = np.empty((len(rows), 2, SIDE, SIDE, 3), np.uint8)
    for member, *windows in features.views(rows.tolist(), boxes):
        left, top, right, bottom = bounds[member] - np.tile(boxes[member].corner[::-1], 2)
        for date, window in enumerate(windows):
            assert window is not None
            resized = Image.fromarray(window.rgb).resize(
                (SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, right, bottom)
            )
            chips[member, date] = np.asarray(resized)
    return chips


def _around(bounds: NDArray[np.float64]) -> list[Box]:
    """The pixels that resizing each of these bounds draws on."""
    reach = 2 + 2 * (bounds[:, 2:] - bounds[:, :2]) / SIDE
    edges = np.hstack([np.floor(bounds[:, :2] - reach)[:, ::-1], np.ceil(bounds[:, 2:] + reach)[:, ::-1]])
    return [Box(*each) for each in edges.astype(int).tolist()]
