"""Training batches: balanced, and varied so that a few hundred ruins are not learned by heart."""

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.chips import SIDE, Chips
from toprank.damage.cnn3d.network import CONTRAST, MID_GREY, Floats

BATCH = 32
_ORIENTATIONS = 8
_SHIFT = 3
_LIGHT = 0.15


def balanced_batch(
    chips: Chips, destroyed: NDArray[np.bool_], random: np.random.Generator
) -> tuple[NDArray[np.intp], Floats]:
    """As many intact buildings as destroyed ones, each flipped, rotated, shifted and lit anew on each date."""
    members = np.concatenate([random.choice(np.flatnonzero(kind), BATCH // 2) for kind in (destroyed, ~destroyed)])
    padded = np.pad(chips[members], [(0, 0), (0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)], "reflect")
    pixels = np.empty((BATCH, *chips.shape[1:]), np.float32)
    for index, (top, left) in enumerate(random.integers(2 * _SHIFT + 1, size=(BATCH, 2))):
        shifted = padded[index, :, top : top + SIDE, left : left + SIDE]
        pixels[index] = oriented(shifted, int(random.integers(_ORIENTATIONS)))
    contrast, brightness = random.normal(0, _LIGHT, (2, BATCH, 2, 1, 1, 1)).astype(np.float32)
    pixels *= np.exp(contrast)
    pixels += MID_GREY * (1 - np.exp(contrast)) + CONTRAST * brightness
    return members, pixels


def oriented(chip: Chips, turn: int) -> Chips:
    """One of the eight flips and rotations, numbered from 0."""
    chip = np.rot90(chip, turn % 4, axes=(-3, -2))
    return np.flip(chip, axis=-2) if turn >= 4 else chip
