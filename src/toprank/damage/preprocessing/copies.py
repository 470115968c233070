"""Finds where a post mosaic was filled with the pre image, and so would pass for unchanged."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from toprank.damage.imagery.grid import PIXEL_SIZE

_HALF_SIDE, _SLACK = 14, 6
"""Pixels: of the square that is compared, and of the error that co-registration may have left."""
_SAME_GRAIN, _SAME_UPSAMPLED_GRAIN = 0.3, 0.65
"""Two acquisitions share their edges but not their noise, and stay below this. A recompressed copy passes it.
Coarse pixels leave little noise on the grid, and need the higher bar."""
_NEIGHBOURS, _SHARE_OF_NEIGHBOURS = 7, 0.4
_NEARLY = 0.75
"""Of that bar, which is enough for a building whose neighbours pass it."""


def is_copy(
    pre: NDArray[np.uint8],
    post: NDArray[np.uint8],
    centres: NDArray[np.float64],
    suspects: NDArray[np.bool_],
    pixel_size: float,
) -> NDArray[np.bool_]:
    """Which of the suspects have the same grain in both RGB images, as much of their neighbourhood does."""
    if not suspects.any():
        return suspects
    grain = np.zeros(len(centres))
    for number in np.flatnonzero(suspects):
        after, before = _grain(post, centres[number], _HALF_SIDE), _grain(pre, centres[number], _HALF_SIDE + _SLACK)
        grain[number] = np.einsum("abij,ij->ab", sliding_window_view(before, after.shape), after).max() / after.size
    grain /= _SAME_GRAIN if pixel_size < 1.5 * PIXEL_SIZE else _SAME_UPSAMPLED_GRAIN
    nearest = scipy.spatial.cKDTree(centres).query(centres, np.arange(min(_NEIGHBOURS, len(centres))) + 1)[1]
    return np.asarray((grain > _NEARLY) & ((grain[nearest] > 1).mean(axis=1) > _SHARE_OF_NEIGHBOURS))


def _grain(rgb: NDArray[np.uint8], centre: NDArray[np.float64], half_side: int) -> NDArray[np.float32]:
    """The sign of the finest detail, in which a plain roof's noise counts as much as an edge."""
    top, left = centre.astype(int) - half_side - 1
    grey = rgb[top : top + 2 * half_side + 2, left : left + 2 * half_side + 2].sum(axis=-1, dtype=np.float32)
    return np.asarray(
        np.sign(4 * grey[1:-1, 1:-1] - grey[:-2, 1:-1] - grey[2:, 1:-1] - grey[1:-1, :-2] - grey[1:-1, 2:])
    )
