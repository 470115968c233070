"""Finds where a post mosaic was filled with the pre image, and so would pass for unchanged."""

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

_HALF_SIDE, _SLACK = 14, 6
"""Pixels: of the square that is compared, and of the error that co-registration may have left."""
_SAME_GRAIN = 0.33
"""Two acquisitions share their edges but not their noise, and stay below this. A recompressed copy passes it."""
_NEIGHBOURS = 7


def is_copy(
    pre: NDArray[np.uint8], post: NDArray[np.uint8], centres: NDArray[np.float64], suspects: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Which of the suspects have the same grain in both RGB images, as much of their neighbourhood does."""
    same = np.zeros(len(centres), bool)
    for number in np.flatnonzero(suspects):
        after, before = _grain(post, centres[number], _HALF_SIDE), _grain(pre, centres[number], _HALF_SIDE + _SLACK)
        shared = np.einsum("abij,ij->ab", sliding_window_view(before, after.shape), after).max()
        same[number] = shared > _SAME_GRAIN * after.size
    if not same.any():
        return same
    nearest = scipy.spatial.cKDTree(centres).query(centres, np.arange(min(_NEIGHBOURS, len(centres))) + 1)[1]
    return np.asarray(same & (same[nearest].mean(axis=1) > 0.4))


def _grain(rgb: NDArray[np.uint8], centre: NDArray[np.float64], half_side: int) -> NDArray[np.float32]:
    """The sign of the finest detail, in which a plain roof's noise counts as much as an edge."""
    top, left = centre.astype(int) - half_side - 1
    grey = rgb[top : top + 2 * half_side + 2, left : left + 2 * half_side + 2].sum(axis=-1, dtype=np.float32)
    return np.asarray(
        np.sign(4 * grey[1:-1, 1:-1] - grey[:-2, 1:-1] - grey[2:, 1:-1] - grey[1:-1, :-2] - grey[1:-1, 2:])
    )
