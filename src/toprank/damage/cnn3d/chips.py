"""Each footprint cut from both dates and resized to the network's input."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import threadpool_limits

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
_READ_TOGETHER = 512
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
    with threadpool_limits(1, "blas"), open_workers() as workers:
        for number, result in workers.map(lambda members: work(_cut(features, rows[members])), enumerate(parts)):
            yield parts[number], result
            progress(step, done := done + len(parts[number]), len(rows))


def _cut(features: BuildingFeatures, rows: NDArray[np.intp]) -> Chips:
    bounds = chip_bounds(features, rows)
    images = features.buildings[["pre", "post"]].iloc[rows].to_numpy()
    groups = [
        members[(images[members] == pair).all(axis=1)]
        for _, members in group_by_square(features.footprints.centres[rows], _READ_TOGETHER)
        for pair in np.unique(images[members], axis=0)
    ]
    boxes = [_around(bounds[members]) for members in groups]
    chips = np.empty((len(rows), 2, SIDE, SIDE, 3), np.uint8)
    for group, *views in features.views([rows[members[0]] for members in groups], boxes):
        for member in groups[group]:
            # Pillow's rounding depends on the picture's shape, so each building gets a picture of its own.
            box = _around(bounds[[member]])
            left, top, right, bottom = bounds[member] - np.tile(box.corner[::-1], 2)
            for date, view in enumerate(views):
                assert view is not None
                picture = Image.fromarray(view.rgb[box.inside(boxes[group])])
                resized = picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (left, top, right, bottom))
                chips[member, date] = np.asarray(resized)
    return chips


def _around(bounds: NDArray[np.float64]) -> Box:
    """The pixels that resizing these bounds draws on."""
    reach = 2 + 2 * (bounds[:, 2:] - bounds[:, :2]) / SIDE
    left, top = map(int, np.floor((bounds[:, :2] - reach).min(axis=0)))
    right, bottom = map(int, np.ceil((bounds[:, 2:] + reach).max(axis=0)))
    return Box(top, left, bottom, right)
