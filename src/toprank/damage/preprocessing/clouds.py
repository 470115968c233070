"""Cloud detection: wide areas with no texture where buildings should show, be they cloud, smoke or deep shadow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import geometry_mask

from toprank.damage.imagery.grid import CELL, Box, block_mean, cells_near, enlarged

CLOUD_MARGIN = 6 * CELL
"""The pixels around a building that are needed to tell whether it is under cloud."""

_BLOCK = 4
_BRIGHT = 150
_FLAT, _VERY_FLAT = 0.3, 0.2
_MIN_OFF_ROOFS = 0.25
_SOFT_EDGE = 0.6
"""The texture around an area, below which it fades out as cloud does and no roof or apron can."""
_RIM_OF_GAP = 0.85
"""The brightness just outside a white gap, at most, as a share of its own."""
_SEVERAL, _MANY = 3, 12
"""Buildings: more than one roof accounts for, and more than a row along a shore."""
_SQUARE = np.ones((3, 3), bool)


@dataclass(frozen=True)
class CellStats:
    """The brightness and texture of each cell of an image."""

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
    """Where the buildings are, in the cells of a box."""

    box: Box
    points: NDArray[np.float64]
    large_roofs: NDArray[np.object_]
    """The footprints, in (column, row) pixels, that are wide enough to be taken for cloud."""

    @cached_property
    def centres(self) -> NDArray[np.bool_]:
        return cells_near(self.points, self.box, reach=0)

    @cached_property
    def roofs(self) -> NDArray[np.bool_]:
        if not len(self.large_roofs):
            return np.zeros_like(self.centres)
        transform = Affine(CELL, 0, self.box.left, 0, CELL, self.box.top)
        return np.asarray(geometry_mask(self.large_roofs, self.centres.shape, transform, invert=True))


def find_cloud(stats: CellStats, others: Sequence[CellStats], built: BuiltCells) -> NDArray[np.bool_]:
    """Which cells are hidden, given other images of the ground and where its buildings are."""
    texture, brightness = stats.around(stats.texture), stats.around(stats.brightness)
    bright = brightness > _BRIGHT
    # Mud and cleared plots are dull too, so what is not bright must be flatter.
    flat = stats.seen & (texture < np.where(bright, _FLAT, _VERY_FLAT))
    if not flat.any():
        return flat
    # A pale yard or a dark field is flat in the other images too.
    elsewhere = np.max([other.around(other.texture) for other in others] or [np.zeros_like(texture)], axis=0)
    compared = np.any([other.seen for other in others], axis=0) & stats.seen
    lost = np.where(compared, elsewhere > np.maximum(2.5 * texture, _FLAT), texture < _VERY_FLAT)
    core = scipy.ndimage.binary_opening(flat & lost, _SQUARE)
    if not core.any():
        return np.asarray(core)

    areas, count = scipy.ndimage.label(core)
    inner, outer = (scipy.ndimage.maximum_filter(areas, size) for size in (3, 5))
    ring = stats.seen & (inner == 0)
    edge, edge_cells = (np.bincount(outer[ring], weights, count + 1) for weights in (stats.texture[ring], None))
    # A shore that has been washed away fades out too, but it joins the water that was there before.
    dull, dull_count = scipy.ndimage.label(flat & ~bright)
    was_water = _cells_in(dull, dull_count, compared & (elsewhere < _VERY_FLAT)) > _cells_in(dull, dull_count, core)
    is_shore, hidden = _cells_in(areas, count, was_water[dull] & (dull > 0)) > 0, _cells_in(areas, count, built.centres)
    is_hazy = np.where(is_shore, hidden >= _MANY, (edge <= _SOFT_EDGE * edge_cells) | (hidden >= _SEVERAL))
    # A white warehouse that has collapsed was no cloud.
    core &= (is_hazy & _is_off_roofs(areas, count, built.roofs))[areas]

    # Cloud thins out gradually, and a building under its fringe looks as changed as one under its middle.
    thin = stats.seen & (texture < np.maximum(_FLAT, 0.6 * np.where(compared, elsewhere, 1)))
    cloud = scipy.ndimage.binary_dilation(core, _SQUARE, iterations=4, mask=thin)
    # Snow, water and fields lie between the buildings, and hide none.
    areas, count = scipy.ndimage.label(cloud)
    hiding = (_cells_in(areas, count, built.centres & (texture < _FLAT)) > 0)[areas] & cloud
    return np.asarray(scipy.ndimage.binary_dilation(hiding, _SQUARE, iterations=1))


def find_white_gaps(
    brightness: NDArray[np.uint8], white: NDArray[np.bool_], missing: NDArray[np.bool_], built: BuiltCells
) -> NDArray[np.bool_]:
    """Which saturated pixels are a gap or a margin: those that run right across, or off the image, unlike a roof."""
    coarse = np.s_[_BLOCK // 2 :: _BLOCK, _BLOCK // 2 :: _BLOCK]
    areas, count = scipy.ndimage.label(scipy.ndimage.binary_dilation(white[coarse]))
    cells = areas[2 :: CELL // _BLOCK, 2 :: CELL // _BLOCK]
    is_gap = _cells_in(cells, count, built.centres) >= _SEVERAL
    is_gap[areas[missing[coarse]]] = True
    for number, extent in enumerate(scipy.ndimage.find_objects(areas), 1):
        is_gap[number] |= max(side.stop - side.start for side in extent) * _BLOCK >= 2 * CLOUD_MARGIN
    if not is_gap[1:].any():
        return np.zeros_like(white)
    # Cloud saturates too, but it fades out where a gap ends at once.
    outer, sampled = scipy.ndimage.maximum_filter(areas, 3), brightness[coarse]
    rim = (areas == 0) & ~missing[coarse]
    total, pixels = (np.bincount(outer[rim], weights, count + 1) for weights in (sampled[rim], None))
    is_gap &= total <= _RIM_OF_GAP * sampled[areas > 0].max() * pixels
    return np.asarray(
        white & enlarged((is_gap & _is_off_roofs(cells, count, built.roofs))[areas] & (areas > 0), _BLOCK)
    )


def _cells_in(areas: NDArray[np.intp], count: int, cells: NDArray[np.bool_]) -> NDArray[np.intp]:
    return np.bincount(areas[cells], minlength=count + 1)


def _is_off_roofs(areas: NDArray[np.intp], count: int, roofs: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(
        _cells_in(areas, count, ~roofs) > _MIN_OFF_ROOFS * np.bincount(areas.ravel(), minlength=count + 1)
    )
