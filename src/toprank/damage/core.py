"""The types that every step of a damage run shares."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
"""One label (1 or 0) or score for each row of the input, with NaN where there is none."""
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
"""Positions in the input."""


def ranks_of(scores: Values) -> tuple[NDArray[np.int32], Rows]:
    """Each row's rank from 1, or 0 with no score, and the scored rows in order. Scores count to six decimals."""
    order = np.argsort(-scores.round(6), kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    ranks = np.zeros(len(scores), np.int32)
    ranks[order] = np.arange(1, len(order) + 1)
    return ranks, order


class Status(StrEnum):
    """Why a building has a score, or has none."""

    SCORED = "scored"
    POST_ONLY = "post image only"
    """Scored with no usable image from before."""
    CLOUD = "cloud"
    """Or smoke, dust or deep shadow."""
    OLD_IMAGE = "same as the pre image"
    """The post mosaic was filled with the old image here."""
    NO_DATA = "no data"
    OUTSIDE = "outside the imagery"
    UNREADABLE = "unreadable imagery"
    BAD_GEOMETRY = "bad geometry"
