"""Finds thick cloud where no mask was given: wide areas that have lost their texture and turned bright or black."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.imagery.grid import CELL, block_mean

CLOUD_MARGIN = 6 * CELL
"""The pixels around a building that are needed to tell whether it is under cloud."""

_BLOCK = 4
_BRIGHT = 150
_DARK = 45
_FLAT = 0.3
_MIN_OFF_ROOFS = 0.25
_SQUARE = np.ones((3, 3), bool)


@dataclass(frozen=True)
class CellStats:
    """How each cell of an image looks."""

    brightness: NDArray[np.float32]
    texture: NDArray[np.float32]
    """As a share of the image's usual texture."""
    seen: NDArray[np.bool_]

    @classmethod
    def of(
        cls, brightness: NDArray[Any], seen: NDArray[np.bool_], usual_texture: float = 1, step: int = 1
    ) -> "CellStats":
        """`step` is the grid pixels across each one given."""
        # Steps of 2 m are blind to sensor noise and sharpening.
        size = _BLOCK // step
        blocks = block_mean(brightness, size)
        steps = np.zeros_like(blocks)
        steps[1:] += np.abs(np.diff(blocks, axis=0))
        steps[:, 1:] += np.abs(np.diff(blocks, axis=1))
        per_cell = CELL // _BLOCK
        texture = block_mean(steps, per_cell) / np.float32(usual_texture or 1)
        return cls(block_mean(blocks, per_cell), texture, block_mean(seen[::size, ::size], per_cell) == 1)

    def around(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean of the cells seen in each 3 x 3 neighbourhood."""
        share = scipy.ndimage.uniform_filter(self.seen.astype(np.float32), 3)
        means: NDArray[np.float32] = scipy.ndimage.uniform_filter(values * self.seen, 3) / np.maximum(share, 1e-3)
        return means


@dataclass(frozen=True)
class BuiltCells:
    centres: NDArray[np.bool_]
    """The cells that hold a building's centre."""
    roofs: NDArray[np.bool_]
    """Those within a footprint that is wide enough to be taken for cloud."""


def find_cloud(look: CellStats, others: Sequence[CellStats], built: BuiltCells) -> NDArray[np.bool_]:
    """Which cells are under cloud or its deep shadow, given other images of the ground and where its buildings are."""
    texture, brightness = look.around(look.texture), look.around(look.brightness)
    # A pale yard or a dark field is flat in the other images too.
    elsewhere = np.max([other.around(other.texture) for other in others] or [np.zeros_like(texture)], axis=0)
    compared = np.any([other.seen for other in others], axis=0) & look.seen
    lost = np.where(compared, elsewhere > np.maximum(2.5 * texture, _FLAT), texture < _FLAT / 2)
    bright = look.seen & (brightness > _BRIGHT)
    black = look.seen & (brightness < _DARK) & (texture < _FLAT / 3)
    shadow = _wide_areas(black & lost, built.roofs)
    cloud = _wide_areas(bright & (texture < _FLAT) & lost, built.roofs)
    if not cloud.any():
        return shadow
    # Cloud thins out gradually, and a building under its fringe looks as changed as one under its middle.
    thin = bright & (texture < np.maximum(_FLAT, 0.6 * np.where(compared, elsewhere, 1)))
    cloud = scipy.ndimage.binary_dilation(cloud, _SQUARE, iterations=4, mask=thin)
    # Snow lies between the buildings and hides none, so it gets no fringe.
    areas, _ = scipy.ndimage.label(cloud)
    hiding = np.isin(areas, areas[cloud & built.centres])
    return np.asarray(shadow | cloud | scipy.ndimage.binary_dilation(hiding, _SQUARE, iterations=2))


def _wide_areas(cells: NDArray[np.bool_], roofs: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without those that keep to a footprint: a white warehouse that has collapsed was no cloud."""
    areas, count = scipy.ndimage.label(scipy.ndimage.binary_opening(cells, _SQUARE))
    size = np.bincount(areas.ravel(), minlength=count + 1)
    off_roofs = np.bincount(areas[~roofs], minlength=count + 1)
    return np.asarray((areas > 0) & (off_roofs > _MIN_OFF_ROOFS * size)[areas])
