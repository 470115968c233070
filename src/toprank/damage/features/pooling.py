"""From the encoder's maps to one row of features a building, and how alike its two dates are."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.scene import Role
from toprank.encoder import STAGE_CHANNELS, STAGE_STRIDES

Floats = NDArray[np.float32]
Maps = list[NDArray[np.uint8]]
Pooling = Literal["narrow", "wide"]

STAGES = 2
"""Of the encoder. A third costs half as much again, and ranks no better."""
REACH = 40
"""The pixels around a building's centre that its features are pooled from."""
MAX_PARALLAX = 16
"""Pixels. Roofs on slopes and towers move this far between two views, and no smooth field follows them."""

_POOLINGS: tuple[Pooling, ...] = ("narrow", "wide")
_ROOT_SCALE = 16
"""A feature is the square root of a pooled response, times this, which fills a byte."""
_SIGMA_OF_SIZE, _SIGMA_OF_STRIDE = 0.3, 0.4
_MIN_WIDE_SIZE = 60
_COMPARED_EVERY = 8
"""Pixels between the points at which the dates are compared."""
_HIDDEN_WEIGHT = np.float32(1e-4)
_BATCH = 12
"""Buildings whose surroundings fit the processor's cache together."""


class Block(NamedTuple):
    """The channels of one stage, pooled in one way on one date."""

    date: Role
    pooling: Pooling
    stage: int


@dataclass(frozen=True)
class FeatureLayout:
    """Which columns hold each block. Stages beyond `STAGES` come last, and only saved models use them."""

    stages: int = STAGES

    @cached_property
    def columns(self) -> dict[Block, slice]:
        dates: tuple[Role, ...] = ("post", "pre")
        groups = (range(STAGES), range(STAGES, self.stages))
        blocks = [Block(*each) for stages in groups for each in product(dates, _POOLINGS, stages)]
        ends = np.cumsum([STAGE_CHANNELS[block.stage] for block in blocks]).tolist()
        return {block: slice(start, end) for block, start, end in zip(blocks, [0, *ends], ends, strict=False)}

    @property
    def width(self) -> int:
        return int(max(columns.stop for columns in self.columns.values()))


_PER_DATE = len(_POOLINGS) * sum(STAGE_CHANNELS[:STAGES])
POST, PRE = slice(0, _PER_DATE), slice(_PER_DATE, 2 * _PER_DATE)


def gaussian_weights(
    centres: NDArray[np.float64], sizes: NDArray[np.float64], visible: NDArray[np.bool_], stride: int
) -> Floats:
    """Weights (buildings, side, side) over the cells around each centre, with sigma in proportion to the footprint.

    `visible` has one value a cell. The weights sum to 1, and hidden cells get next to none.
    """
    cells = _first_cells(centres, stride)[..., None] + np.arange(_side(stride))
    variance = (_SIGMA_OF_SIZE * sizes) ** 2 + (_SIGMA_OF_STRIDE * stride) ** 2
    lines = np.exp(-((cells * stride + 0.5 - centres[..., None]) ** 2) / (2 * variance[:, None, None]), dtype="f4")
    weights = lines[:, 0, :, None] * lines[:, 1, None, :]
    if not visible.all():
        weights *= np.maximum(around(visible, centres, stride), _HIDDEN_WEIGHT)
    weights /= weights.sum(axis=(1, 2), keepdims=True)
    return weights


def around(cells: NDArray[Any], centres: NDArray[np.float64], stride: int) -> Floats:
    """The cells within `REACH` of each centre, which must all lie in the array: (buildings, side, side, ...)."""
    side = _side(stride)
    squares = np.empty((len(centres), side, side, *cells.shape[2:]), np.float32)
    for square, (top, left) in zip(squares, _first_cells(centres, stride).tolist(), strict=True):
        square[:] = cells[top : top + side, left : left + side]
    return squares


def _side(stride: int) -> int:
    return 2 * REACH // stride


def _first_cells(centres: NDArray[np.float64], stride: int) -> NDArray[np.intp]:
    return np.ceil((centres - REACH) / stride).astype(np.intp)


def pool(
    maps: dict[Role, Maps], visible: NDArray[np.bool_], centres: NDArray[np.float64], sizes: NDArray[np.float64]
) -> tuple[NDArray[np.uint8], Floats]:
    """Each building's features, and at each of `STAGES` the variance of post and of pre and their covariance.

    The moments let the cosine between the dates be taken later, about the mean of the whole scene.
    """
    layout = FeatureLayout(len(maps["post"]))
    means = np.zeros((len(centres), layout.width), np.float32)
    moments = np.zeros((len(centres), STAGES, 3), np.float32)
    for stage, stride in enumerate(STAGE_STRIDES[: layout.stages]):
        widths = (sizes, np.maximum(2 * sizes, _MIN_WIDE_SIZE))
        cells = visible[::stride, ::stride]
        weights = np.stack([gaussian_weights(centres, width, cells, stride) for width in widths], axis=1)
        for start in range(0, len(centres), _BATCH):
            batch = slice(start, start + _BATCH)
            kernels = weights[batch].reshape(*weights[batch].shape[:2], -1)
            found = {}
            for date, stages in maps.items():
                responses = around(stages[stage], centres[batch], stride).reshape(len(kernels), kernels.shape[2], -1)
                found[date] = responses, (pooled := kernels @ responses)[:, :1]
                for index, pooling in enumerate(_POOLINGS):
                    means[batch, layout.columns[Block(date, pooling, stage)]] = pooled[:, index]
            if "pre" in maps and stage < STAGES:
                moments[batch, stage] = _moments_at_best_shift(*found["post"], *found["pre"], kernels[:, :1], stride)
    return np.rint(np.sqrt(means) * _ROOT_SCALE).clip(0, 255).astype(np.uint8), moments


def cosines(features: Floats, moments: Floats, scene_mean: Floats) -> Floats:
    """How alike the dates are at each stage, with each date centred on its mean response over the scene."""
    centred, columns = responses(features) - scene_mean, FeatureLayout().columns
    total = moments.copy()
    for stage in range(STAGES):
        post, pre = (
            centred[:, columns[Block("post", "narrow", stage)]],
            centred[:, columns[Block("pre", "narrow", stage)]],
        )
        total[:, stage] += np.stack([np.vecdot(post, post), np.vecdot(pre, pre), np.vecdot(post, pre)], axis=1)
    return correlations(total)


def correlations(moments: Floats) -> Floats:
    result: Floats = moments[..., 2] / np.sqrt(np.maximum(moments[..., 0] * moments[..., 1], 1))
    return result


def responses(features: Floats) -> Floats:
    """The pooled responses that the features were made from."""
    return np.asarray(np.square(features / np.float32(_ROOT_SCALE)))


def _moments_at_best_shift(
    post: Floats, post_mean: Floats, pre: Floats, pre_mean: Floats, weights: Floats, stride: int
) -> Floats:
    """From (buildings, cells, channels), at the shift within `MAX_PARALLAX` where the dates agree best."""
    points, shifted = _comparisons(stride)
    post, weights = post[:, points] - post_mean, weights[..., points]
    pre -= pre_mean
    weights = weights / weights.sum(axis=-1, keepdims=True)
    products = (
        (pre @ post.swapaxes(1, 2))
        .reshape(len(pre), -1)
        .take(shifted * len(points) + np.arange(len(points))[:, None], axis=1)
    )
    parts = np.vecdot(post, post)[..., None], np.vecdot(pre, pre).take(shifted, axis=1), products
    moments = np.stack(np.broadcast_arrays(*((weights @ part)[:, 0] for part in parts)), axis=-1)
    best: Floats = moments[np.arange(len(post)), correlations(moments).argmax(axis=1)]
    return best


@cache
def _comparisons(stride: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Which cells around a building are compared, and for each of them which cell each shift leads to."""
    side, slack = _side(stride), MAX_PARALLAX // stride
    line, shifts = np.arange(slack, side - slack)[:: -(_COMPARED_EVERY // stride)], np.arange(-slack, slack + 1)
    points = (line[:, None] * side + line).ravel()
    return points, points[:, None] + (shifts[:, None] * side + shifts).ravel()
