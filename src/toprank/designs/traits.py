"""Colours and shapes in a designer's words, and which of them set a class apart."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.stats import false_discovery_control, hypergeom

from toprank.designs.images import SIDE, Icon

COLOURS = {
    "red": "#d7262c",
    "orange": "#f28422",
    "yellow or gold": "#efc31e",
    "green": "#3a9e44",
    "teal": "#17a8ab",
    "blue": "#2a7fd8",
    "navy": "#16306b",
    "purple": "#7c44b0",
    "pink": "#e5509b",
    "brown": "#80532d",
    "black": "#151515",
    "grey": "#93979c",
    "white": "#ffffff",
}
SHAPES = (
    "round outline",
    "square outline",
    "wide, like a wordmark",
    "tall and narrow",
    "broad base, narrow top",
    "left-right symmetry",
    "fine lines",
    "heavy, solid forms",
    "many separate pieces",
    "upright and level edges",
    "slanting or curved edges",
    "filled background",
    "three or more hues",
)
TRAITS = (*COLOURS, *SHAPES)
_HUES = 10
_MIN_INK_SHARE = 0.12
_FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class Contrast:
    trait: str
    in_class: float
    """The share of the class's designs that have the trait."""
    elsewhere: float


def background_colour(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The median of the border."""
    return np.asarray(np.sort(_border(pixels), axis=0)[2 * SIDE])


def measure_traits(icon: Icon) -> NDArray[np.bool_]:
    """Which of `TRAITS` the icon has."""
    solid = icon.alpha > icon.alpha.max() // 2
    background = background_colour(icon.pixels)
    filled_background = bool(_border(solid).mean() > 0.5 and background.min() < 230)
    change = np.abs(icon.pixels.astype(np.int16) - background)
    change = np.maximum(np.maximum(change[..., 0], change[..., 1]), change[..., 2])
    mark = solid & (change > max(change.max() // 4, 12))

    # Smoothed edges are paler than the ink, and would all count as grey.
    pure = mark & (change >= 0.9 * ndimage.maximum_filter(change, 3))
    ink = icon.pixels[pure | (solid & ~mark) if filled_background or not mark.any() else pure] >> 3
    shares = np.bincount(_colour_names()[ink[:, 0], ink[:, 1], ink[:, 2]], minlength=len(COLOURS)) / max(len(ink), 1)
    form = _form(mark) if mark.any() else [False] * (len(SHAPES) - 2)
    return np.array([*(shares >= _MIN_INK_SHARE), *form, filled_background, (shares[:_HUES] >= 0.08).sum() >= 3])


def contrasts(traits: NDArray[np.bool_], member: NDArray[np.bool_]) -> list[Contrast]:
    """The traits that members have more or less often than the rest, clearest first. Give one row a design."""
    size, inside, overall = member.sum(), traits[member].sum(axis=0), traits.sum(axis=0)
    chance = hypergeom(len(member), overall, size)
    p_values = np.minimum(1, 2 * np.minimum(chance.cdf(inside), chance.sf(inside - 1)))
    adjusted = false_discovery_control(p_values)
    return [
        Contrast(TRAITS[trait], inside[trait] / size, (overall[trait] - inside[trait]) / (len(member) - size))
        for trait in np.argsort(p_values)
        if adjusted[trait] <= _FALSE_DISCOVERY_RATE
    ]


def _border(values: NDArray[np.uint8] | NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]]).view(np.uint8)


def _form(mark: NDArray[np.bool_]) -> list[bool]:
    """The first of `SHAPES`, in their order."""
    mark = mark[ndimage.find_objects(mark.view(np.uint8))[0]]
    height, width = mark.shape
    compact = 0.8 < width / height < 1.25
    outline = _between_ends(mark) & _between_ends(mark.T).T
    disc = np.add.outer(((np.arange(height) + 0.5) / height - 0.5) ** 2, ((np.arange(width) + 0.5) / width - 0.5) ** 2)

    padded = np.zeros((height + 2, width + 2), np.int8)
    padded[1:-1, 1:-1] = mark
    across, down = np.diff(padded, axis=1), np.diff(padded, axis=0)
    edges = np.count_nonzero(across) + np.count_nonzero(down)
    stroke = 2 * mark.sum() / edges / max(height, width)
    # An edge is upright or level where it goes on for three pixels without a step.
    straight = np.count_nonzero(abs(across[:-2] + across[1:-1] + across[2:]) == 3)
    straight += np.count_nonzero(abs(down[:, :-2] + down[:, 1:-1] + down[:, 2:]) == 3)
    third = max(height // 3, 1)
    return [
        compact and _overlap(outline, disc <= 0.25) > 0.9,
        compact and outline.mean() > 0.92,
        width > 2 * height,
        height > 1.25 * width,
        outline[-third:].sum() > 1.8 * outline[:third].sum(),
        _overlap(mark, mark[:, ::-1]) > 0.85,
        stroke < 0.03,
        stroke > 0.11,
        ndimage.label(mark, np.ones((3, 3)))[1] >= 8,
        bool(straight > 0.6 * edges),
        bool(straight < 0.25 * edges),
    ]


def _between_ends(mark: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(np.logical_or.accumulate(mark) & np.logical_or.accumulate(mark[::-1])[::-1])


def _overlap(first: NDArray[np.bool_], second: NDArray[np.bool_]) -> float:
    return float((first & second).sum() / (first | second).sum())


@cache
def _colour_names() -> NDArray[np.intp]:
    """The position in `COLOURS` of each cell of a 32 x 32 x 32 grid of RGB."""
    grid = (np.indices((32, 32, 32)).reshape(3, 1, -1).T * 8 + 4).astype(np.uint8)
    hue, saturation, value = np.asarray(Image.fromarray(grid).convert("HSV"))[:, 0].T / 255
    hue = hue * 360
    neutral = saturation * value < 0.12
    first_that_fits = {
        "black": neutral & (value < 0.25),
        "white": neutral & (value > 0.88),
        "grey": neutral,
        "brown": (hue >= 14) & (hue < 45) & (value < 0.62),
        "red": (hue < 14) | (hue >= 340),
        "orange": hue < 38,
        "yellow or gold": hue < 68,
        "green": hue < 163,
        "teal": hue < 192,
        "navy": (hue < 255) & (value < 0.55),
        "blue": hue < 255,
        "purple": hue < 305,
        "pink": hue < 340,
    }
    positions = [list(COLOURS).index(name) for name in first_that_fits]
    return np.select(list(first_that_fits.values()), positions).reshape(32, 32, 32)
