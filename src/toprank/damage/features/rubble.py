"""Generated rubble, pasted over a scene's own buildings. It shows what a ruin looks like with no labels."""

from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image, ImageDraw

_SIDE = 256
"""Of the one heap of fragments, in pixels, from which every chip takes a piece."""
_FRAGMENTS = 16_000
_RADIUS_PIXELS, _RADIUS_EXPONENT = (0.5, 6), 0.45
"""Fragments are 0.5 to 6 m long, by a power law."""
_CONTRAST, _SHADOW = 0.2, 0.5
_ROOF_SHARE = 0.3
"""The fragments that keep a colour of the roof. The others are dust."""
_DUST_QUANTILES = (0.5, 0.95)
_BLUR_PIXELS = 0.5
_HEAP_RADIUS_PIXELS = (12, 44)


def with_rubble(
    chips: NDArray[np.uint8], sizes: NDArray[np.float64], visible: NDArray[np.bool_], seed: int
) -> NDArray[np.uint8]:
    """The square RGB chips, with a ragged heap in the middle of each that spills beyond a footprint of its size."""
    # Of NumPy's generators, only this one promises the same numbers in every version.
    random, side = np.random.RandomState(seed), chips.shape[1]
    dust = _dust_colour(chips[:, ::3, ::3][visible[:, ::3, ::3]])
    distance = np.hypot(*(np.mgrid[:side, :side] - side / 2))
    ruined = np.empty_like(chips)
    for number, (chip, size) in enumerate(zip(chips, sizes, strict=True)):
        top, left = random.randint(_SIDE - side, size=2)
        light, fragment, outline = (np.rot90(each, number)[top : top + side, left : left + side] for each in _heap())
        radius = np.clip(size, *_HEAP_RADIUS_PIXELS) * random.uniform(0.8, 1.2)
        colours = np.tile(dust * random.lognormal(0, 0.12), (256, 1)).astype(np.float32)
        of_roof = round(_ROOF_SHARE * len(colours))
        colours[:of_roof] = chip[*random.normal(side / 2, radius / 3, (2, of_roof)).astype(int).clip(0, side - 1)]
        rubble = scipy.ndimage.gaussian_filter(
            colours[fragment.astype(np.intp)] * light[..., None], _BLUR_PIXELS, axes=(0, 1)
        )
        opacity = np.clip((radius * (1 + 0.2 * outline) - distance) / 3 + 0.5, 0, 1) * visible[number]
        ruined[number] = (chip + opacity[..., None] * (rubble - chip)).clip(0, 255)
    return ruined


def _dust_colour(pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
    """That of the paler ground and roofs, which are made of what the buildings are."""
    brightness = pixels.mean(axis=1)
    low, high = np.quantile(brightness, _DUST_QUANTILES)
    return np.asarray(np.median(pixels[(brightness >= low) & (brightness <= high)], axis=0))


@cache
def _heap() -> tuple[NDArray[np.float32], NDArray[np.uint8], NDArray[np.float64]]:
    """For each pixel: its brightness, a number for the fragment on top, and smooth noise for a ragged outline."""
    random, fine = np.random.RandomState(1), 2
    smallest, largest = _RADIUS_PIXELS
    radii = fine * np.minimum(smallest * random.uniform(size=_FRAGMENTS) ** -_RADIUS_EXPONENT, largest)
    # Large fragments mostly lie underneath.
    radii = radii[np.argsort(-radii * random.lognormal(0, 0.8, _FRAGMENTS))][:, None]
    corners = np.array([1, 1, -1, -1]) + 1j * np.array([1, -1, -1, 1]) * random.uniform(0.3, 1, radii.shape)
    corners += random.normal(0, 0.2, (_FRAGMENTS, 4, 2)) @ [1, 1j]
    corners *= radii * np.exp(1j * random.uniform(0, np.pi, radii.shape))
    corners += random.uniform(0, fine * _SIDE, (_FRAGMENTS, 1, 2)) @ [1, 1j]
    shadows = corners + np.minimum(radii / 3, 1.5) * (1.5 + 1j)

    picture = Image.new("I", (fine * _SIDE,) * 2, 0)
    pen = ImageDraw.Draw(picture)
    for number, (shadow, outline) in enumerate(
        zip(shadows.view(float).tolist(), corners.view(float).tolist(), strict=True)
    ):
        pen.polygon(shadow, fill=1)
        pen.polygon(outline, fill=number + 2)
    numbers = np.asarray(picture)
    light = np.r_[1, _SHADOW, 1 + random.normal(0.3, 1, _FRAGMENTS) * _CONTRAST][numbers]
    light = light.reshape(_SIDE, fine, _SIDE, fine).mean(axis=(1, 3))
    noise = scipy.ndimage.gaussian_filter(random.normal(size=(_SIDE, _SIDE)), 4)
    # The ground between the fragments, and their shadows, take the last numbers, which are dust.
    fragment = (numbers[::fine, ::fine] - 2).astype(np.uint8)
    return (light / light.mean()).astype(np.float32), fragment, noise / noise.std()
