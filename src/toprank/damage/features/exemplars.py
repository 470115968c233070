"""What rubble, and the loss of colour, do to the features of a sample of the scene's own buildings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.encoding import in_grey, shared_encoder
from toprank.damage.features.pooling import POST, REACH, FeatureLayout, pool
from toprank.damage.features.rubble import with_rubble
from toprank.damage.imagery.grid import CELL, Box
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.preprocessing.image_windows import read_window

_SIDE = 2 * REACH + CELL


@dataclass(frozen=True)
class ExemplarJob:
    scenes: list[Scene]
    """For each building, a scene with its post acquisition alone."""
    centres: NDArray[np.float64]
    sizes: NDArray[np.float64]
    layout: FeatureLayout
    is_grey: bool
    """Whether these buildings are compared in grey, which they are only if none is in colour."""
    has_both: bool
    seed: int


def encode_exemplars(job: ExemplarJob) -> dict[str, NDArray[Any]]:
    """What `rubble` adds to the post features, and the `grey_offset` that makes grey features like coloured ones."""
    corners = (job.centres - _SIDE / 2).astype(int).tolist()
    with RasterReader(job.scenes[0].grid) as reader:
        windows = [
            read_window(reader, scene.acquisitions[0], Box(top, left, top + _SIDE, left + _SIDE))
            for scene, (top, left) in zip(job.scenes, corners, strict=True)
        ]
    chips = np.stack([window.rgb for window in windows])
    visible = np.stack([window.quality <= PixelQuality.WHITE for window in windows])

    def features(pictures: NDArray[np.uint8]) -> NDArray[np.float32]:
        maps = [stage.reshape(-1, *stage.shape[2:]) for stage in shared_encoder(job.layout.stages)(pictures)]
        centres = np.column_stack([np.arange(len(pictures)) + 0.5, np.full(len(pictures), 0.5)]) * _SIDE
        return pool({"post": maps}, visible.reshape(-1, _SIDE), centres, job.sizes)[0].astype(np.float32)

    usual = in_grey(chips) if job.is_grey else chips
    untouched, ruined = features(usual), features(with_rubble(usual, job.sizes, visible, job.seed))
    offset = np.zeros(job.layout.width, np.float32)
    if job.has_both:
        difference = (untouched - features(in_grey(chips))).mean(axis=0)
        for block, columns in job.layout.columns.items():
            offset[columns] = difference[job.layout.columns[block._replace(date="post")]]
    return {"rubble": (ruined - untouched)[:, POST].mean(axis=0), "grey_offset": offset, "failures": reader.failures}
