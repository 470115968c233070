"""The classes into which every map and style sorts the buildings."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprank.damage.core import Mask, Values

BANDS = {"Top 2%": 0.02, "Top 10%": 0.1, "Top 25%": 0.25, "The rest": 1}
TOP_TENTH, TOP_QUARTER, THE_REST, UNSCORED, LABELLED_INTACT, LABELLED_DESTROYED, CANT_TELL = range(1, 8)
"""Positions in `legend`, whose first four are the bands."""

# Neighbouring classes differ in lightness as well as in hue, so that the colour-blind can tell them apart.
_BAND_COLOURS = ("#d8001e", "#ff9d00", "#fff7a8", "#8fd0ff")
_QUIET_BAND_COLOURS = ("#0020ff", "#3fa0ff", "#b8f4ff", "#f5eda0")
_AREA_SHADES = ("#fee5d9", "#fcae91", "#fb6a4a", "#cb181d")
_QUIET_AREA_SHADES = ("#eff3ff", "#bdd7e7", "#6baed6", "#2171b5")


class MapClass(NamedTuple):
    name: str
    colour: str
    weight: int
    """Heavier classes are drawn larger, and over lighter ones."""
    filled: bool = False


def is_quiet(severity: dict[str, Any] | None) -> bool:
    """Whether the scene shows little collapse, so that the top of its list should not look like ruins."""
    return severity is not None and severity["level"] == "little"


def legend(quiet: bool = False) -> list[MapClass]:
    """A `quiet` scene gets no warning colours."""
    colours = _QUIET_BAND_COLOURS if quiet else _BAND_COLOURS
    return [
        *map(MapClass, BANDS, colours, (4, 3, 2, 0)),
        MapClass("Not assessed", "#9a9a9a", 1, filled=True),
        MapClass("Labelled not destroyed", "#00585e", 1, filled=True),
        MapClass("Labelled destroyed", "#000000", 5, filled=True),
        MapClass("Can't tell", "#6a00a8", 1, filled=True),
    ]


def area_shades(quiet: bool) -> tuple[str, ...]:
    return _QUIET_AREA_SHADES if quiet else _AREA_SHADES


def band_ends(scored: int) -> list[int]:
    """The last rank of each band."""
    return [math.ceil(round(share * scored, 6)) for share in BANDS.values()]


def classify(ranks: Values, labels: Values | None = None, cant_tell: Mask | None = None) -> NDArray[np.uint8]:
    """Each building's position in `legend`. One without a score has a rank of NaN or 0."""
    scored = ranks > 0
    classes = np.where(scored, np.searchsorted(band_ends(int(scored.sum())), ranks), UNSCORED).astype(np.uint8)
    if cant_tell is not None:
        classes[cant_tell] = CANT_TELL
    if labels is not None:
        classes[labels == 0], classes[labels == 1] = LABELLED_INTACT, LABELLED_DESTROYED
    return classes
