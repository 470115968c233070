"""The pictures without text, most of them as in figures 3 and 4 of the paper."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from toprank.designs.images import resized
from toprank.designs.traits import background_colour
from toprank.html import data_uri

_HEAT = np.array([1.0, 0.42, 0.0])


def grid_columns(count: int) -> int:
    return math.ceil(math.sqrt(count))


def small_tiles(pixels: NDArray[np.uint8], max_width: int) -> NDArray[np.uint8]:
    """The icons at the largest size at which a square of them all fits in `max_width` pixels."""
    sides = [side for side in (64, 32, 16) if side * grid_columns(len(pixels)) <= max_width]
    return resized(pixels, max(sides, default=8))


def mosaic(tiles: NDArray[np.uint8]) -> Image.Image:
    """From the top left to the bottom right, row by row."""
    count, side = tiles.shape[:2]
    columns = grid_columns(count)
    grid = np.full((math.ceil(count / columns) * columns, side, side, 3), 255, np.uint8)
    grid[:count] = tiles
    return Image.fromarray(grid.reshape(-1, columns, side, side, 3).swapaxes(1, 2).reshape(-1, columns * side, 3))


def position_map(member: NDArray[np.bool_]) -> Image.Image:
    """The mosaic's grid, one pixel an icon, dark where the class's own fall. Give `member` in rank order."""
    shades = np.array([[[[236, 239, 243]]], [[[27, 36, 48]]]], np.uint8)
    return mosaic(shades[member.astype(int)])


def average(icons: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(icons.mean(axis=0).round().astype(np.uint8))


def variance(icons: NDArray[np.uint8]) -> Image.Image:
    """Black where the icons agree, and white at the greatest variance that pixels can have."""
    spread = (icons / 255).var(axis=0).mean(axis=2)
    return Image.fromarray((spread * 4 * 255).round().astype(np.uint8))


def weight_pair(weights: NDArray[np.float64]) -> list[Image.Image]:
    """w+ and w-, on one scale."""
    weights = weights / (np.abs(weights).max() or 1)
    return [Image.fromarray((255 * (sign * weights).clip(0)).astype(np.uint8)) for sign in (1, -1)]


def enlarged(picture: Image.Image, width: int) -> Image.Image:
    factor = max(1, width // picture.width)
    return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)


def heat_map(icon: NDArray[np.uint8], occlusion: NDArray[np.float32]) -> Image.Image:
    """The icon in pale grey, and orange over the parts that raise its score most."""
    # Painting out the background changes nothing, so a square's effect belongs to the ink in it.
    ink = np.abs(icon.astype(np.int16) - background_colour(icon)).max(axis=2) > 12
    # Covering any part of a logo costs something, so the scale starts at the median.
    floor = max(np.median(occlusion[ink]), 0) if ink.any() else 0
    heat = gaussian_filter((occlusion - floor).clip(0) * ink, 2)
    heat = (heat / max(heat.max(), 1e-6))[..., None]
    grey = 110 + np.asarray(Image.fromarray(icon).convert("L"))[..., None] * (145 / 255)
    return Image.fromarray((grey * (1 - heat * (1 - _HEAT))).astype(np.uint8))


def icon_uri(pixels: NDArray[np.uint8]) -> str:
    return data_uri(Image.fromarray(pixels), "PNG")
