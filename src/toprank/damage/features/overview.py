"""A small picture of the whole post image, for maps."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import Box, group_by_square
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Role, Scene
from toprank.damage.preprocessing.image_windows import read_window

_LONGEST_SIDE = 2400
_SQUARE = 2048
_MARGIN = 96
_MAX_SQUARES_TO_READ_ALL = 40
_MIN_BUILDINGS = 10
BLANK = (226, 229, 233)


@dataclass(frozen=True)
class OverviewJob:
    scene: Scene
    box: Box
    """In the pixels of the overview."""
    step: int


def plan_overview(scene: Scene, centres: NDArray[np.float64]) -> tuple[Box, int, list[OverviewJob]]:
    """The overview's box, the grid pixels in each of its own, and the parts to read.

    In a large scene, land with few buildings stays blank, so that the cost follows the buildings.
    """
    extent = Box.around(centres, _MARGIN)
    step = 2 ** max(0, math.ceil(math.log2(max(extent.shape) / _LONGEST_SIDE)))
    side = max(_SQUARE, step)
    whole = extent.grown(step).shrunk(step)
    if extent.area <= _MAX_SQUARES_TO_READ_ALL * _SQUARE**2:
        squares = list(extent.squares(side))
    else:
        squares = [box for box, members in group_by_square(centres, side) if len(members) >= _MIN_BUILDINGS]
    parts = [(square, square.shrunk(step).overlap(whole)) for square in squares]
    return whole, step, [OverviewJob(scene.within(square), part, step) for square, part in parts if part]


def read_overview(job: OverviewJob) -> dict[str, NDArray[Any]]:
    with RasterReader(job.scene.grid, job.step) as reader:
        return {"picture": read_mosaic(reader, job.scene, "post", job.box)[..., :3], "failures": reader.failures}


def read_mosaic(reader: RasterReader, scene: Scene, role: Role, box: Box) -> NDArray[np.uint8]:
    """One date as a co-registered RGBA picture, for maps. `box` is in the reader's pixels."""
    picture = np.full((*box.shape, 4), (*BLANK, 0), np.uint8)
    for index in reversed(scene.preferred(role)):
        acquisition = scene.acquisitions[index]
        scaled = replace(acquisition, shifts=acquisition.shifts * scene.grid.pixel_size / reader.grid.pixel_size)
        window = read_window(reader, scaled, box, keep_highlights=True)
        shown = window.ground <= PixelQuality.CLOUD
        np.copyto(picture[..., :3], window.rgb, where=shown[..., None])
        picture[shown, 3] = 255
    return picture
