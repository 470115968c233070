"""The types that every step of a damage run shares."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
"""One label (1 or 0) or score for each row of the input, with NaN where there is none."""
Mask = NDArray[np.bool_]
Rows = NDArray[np.intp]
"""Positions in the input."""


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
