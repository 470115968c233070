"""A coarse look at the whole post image: a picture for maps, and the built-up ground that no footprint covers."""

import io
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.imagery.grid import CELL, Box, block_mean, cells_near, group_by_square, outline
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.preprocessing.built_up import BUILT_UP, STEP, corner_strength, squares_of
from toprank.damage.preprocessing.image_windows import BLANK, SURROUNDINGS, read_mosaic

_LONGEST_SIDE = 2400
_SQUARE = 2048
_MARGIN = 96
_MIN_BUILDINGS, _FURTHER_SQUARES = 10, 40
"""Squares with this many buildings are read, and the nearest others, so that the cost follows the buildings."""
_COVERS_CELLS = 5
"""A footprint accounts for the ground within 40 m of its centre."""
_MIN_UNCOVERED = np.ones((7, 7), bool)
"""In cells of 8 m. A narrower strip is a road, a quay or a line of surf."""


@dataclass(frozen=True)
class Overview:
    jpeg: bytes
    box: Box
    """The grid pixels that it covers."""


@dataclass(frozen=True)
class OverviewJob:
    scene: Scene
    square: Box
    step: int
    centres: NDArray[np.float64]
    """Of the buildings in and around the square."""


@dataclass(frozen=True)
class OverviewPlan:
    box: Box
    step: int
    """The grid pixels in each pixel of the overview."""
    jobs: list[OverviewJob]

    @classmethod
    def of(cls, scene: Scene, centres: NDArray[np.float64]) -> "OverviewPlan":
        extent = Box.around(centres, _MARGIN)
        step = min(2 ** max(0, math.ceil(math.log2(max(extent.shape) / _LONGEST_SIDE))), _SQUARE)
        occupied = dict(group_by_square(centres, _SQUARE))
        squares = squares_of(scene, "post")
        distances = scipy.spatial.cKDTree([square.corner for square in occupied]).query(
            [square.corner for square in squares]
        )[0]
        is_full = np.array([len(occupied.get(square, ())) >= _MIN_BUILDINGS for square in squares])
        jobs = []
        for square in (
            squares[number] for number in np.lexsort((distances, ~is_full))[: is_full.sum() + _FURTHER_SQUARES]
        ):
            nearby = centres[
                np.concatenate(
                    [
                        np.empty(0, np.intp),
                        *(occupied.get(each, np.empty(0, np.intp)) for each in square.grown(1).squares(_SQUARE)),
                    ]
                )
            ]
            jobs.append(
                OverviewJob(
                    scene.within(square.grown(SURROUNDINGS)), square, step, nearby[square.grown(_MARGIN).holds(nearby)]
                )
            )
        return cls(Box(*(edge * step for edge in extent.grown(step).shrunk(step))), step, jobs)

    def assemble(self, results: Iterable[tuple[int, dict[str, NDArray[Any]]]]) -> tuple[Overview, shapely.Geometry]:
        """The picture, and the uncovered ground in the metres of the grid."""
        picture, uncovered = Image.new("RGB", self.box.shrunk(self.step).shape[::-1], BLANK), []
        for number, result in results:
            top, left = ((self.jobs[number].square.corner - self.box.corner) // self.step).tolist()
            picture.paste(Image.fromarray(result["picture"]), (left, top))
            uncovered.append(shapely.from_wkb(result["uncovered"].tobytes()))
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=80)
        return Overview(jpeg.getvalue(), self.box), shapely.union_all(uncovered, grid_size=0.01).normalize()


def read_overview(job: OverviewJob) -> dict[str, NDArray[Any]]:
    step = min(job.step, STEP) if len(job.centres) else STEP
    with RasterReader(job.scene.grid, step) as reader:
        picture = Image.fromarray(read_mosaic(reader, job.scene, "post", job.square.shrunk(step)))
    box = job.square.grown(_MARGIN)
    uncovered = ~cells_near(job.centres, box, _COVERS_CELLS)[job.square.inside(box, CELL)]
    if (uncovered := scipy.ndimage.binary_opening(uncovered, _MIN_UNCOVERED)).any():
        strength = block_mean(corner_strength(np.asarray(picture.reduce(STEP // step))), CELL // STEP)
        is_built = scipy.ndimage.uniform_filter(strength, len(_MIN_UNCOVERED)) > BUILT_UP
        uncovered = scipy.ndimage.binary_opening(uncovered & is_built, _MIN_UNCOVERED)
    side = _SQUARE // job.step
    return {
        "picture": np.asarray(picture.convert("RGB").resize((side, side), Image.Resampling.BOX)),
        "uncovered": outline(uncovered, job.scene.grid, job.square),
        "failures": reader.failures,
    }
