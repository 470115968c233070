"""Telling photographs from logos: by their pixels, and by how far their embedding is from that of the logos."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from toprank.designs.images import SIDE

_SOFT_DETAIL = (2.5, 40)
"""A Laplacian in grey levels: above the rounding in a flat fill or a gradient, and below a drawn edge."""
_MIN_TEXTURE = 0.35
_MAX_PLAIN_BORDER = 0.5
_MAX_SIMILARITY = 0.4
"""The cosine to the mean logo. Most logos have 0.6 to 0.9, and most photographs less than 0.3."""
_MIN_REFERENCE = 5


def is_textured(icon: NDArray[np.uint8]) -> bool:
    """Whether the picture has soft detail all over, and no plain background. Small icons, enlarged, can pass too."""
    rows, columns = (np.flatnonzero(np.ptp(icon, axis=axis).max(axis=1) > 2) for axis in (1, 0))
    # A photograph spans the square one way, and may be padded the other.
    if min(len(rows), len(columns)) < SIDE / 3 or max(len(rows), len(columns)) < SIDE - 4:
        return False
    picture = icon[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]].astype(np.float32)
    detail = np.abs(ndimage.laplace(picture.mean(axis=2)))
    if ((detail > _SOFT_DETAIL[0]) & (detail < _SOFT_DETAIL[1])).mean() <= _MIN_TEXTURE:
        return False
    border = np.concatenate([picture[0], picture[-1], picture[:, 0], picture[:, -1]])
    return bool((np.abs(border - np.median(border, axis=0)).max(axis=1) <= 4).mean() < _MAX_PLAIN_BORDER)


def find_photographs(
    icons: NDArray[np.uint8], embeddings: NDArray[np.float32], mean_logo: NDArray[np.float32] | None = None
) -> NDArray[np.bool_]:
    """Which icons are photographs, given DINOv2's embeddings. By default the untextured ones give `mean_logo`."""
    textured = np.array([is_textured(icon) for icon in icons])
    if mean_logo is None:
        if (~textured).sum() < _MIN_REFERENCE:
            return np.zeros(len(icons), bool)
        mean_logo = embeddings[~textured].mean(axis=0)
    similarity = embeddings @ mean_logo / np.linalg.norm(embeddings, axis=1) / np.linalg.norm(mean_logo)
    # Far from the logos, a picture needs no texture to be none: a night sky has a plain border.
    return np.asarray((textured & (similarity < _MAX_SIMILARITY)) | (similarity < _MAX_SIMILARITY / 2))
