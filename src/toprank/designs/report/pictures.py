"""The pictures of one class, as in figures 3 and 4 of the paper."""

import math
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from toprank.designs.analysis import ClassResult
from toprank.designs.iconset import IconSet
from toprank.designs.images import SIDE, resized

_MOSAIC_WIDTH = 2000


def grid_columns(count: int) -> int:
    return math.ceil(math.sqrt(count))


def small_tiles(pixels: NDArray[np.uint8], max_width: int = _MOSAIC_WIDTH) -> NDArray[np.uint8]:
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


def position_map(finding: ClassResult) -> Image.Image:
    """The mosaic's grid, one pixel an icon, dark where the class's own fall."""
    shades = np.array([[[[236, 239, 243]]], [[[27, 36, 48]]]], np.uint8)
    return mosaic(shades[finding.member[finding.order].astype(int)])


def average(icons: IconSet, finding: ClassResult) -> Image.Image:
    return Image.fromarray(icons.pixels[finding.top].mean(axis=0).round().astype(np.uint8))


def variance(icons: IconSet, finding: ClassResult) -> Image.Image:
    """Black where the top icons agree, and white at the greatest variance that pixels can have."""
    spread = (icons.pixels[finding.top] / 255).var(axis=0).mean(axis=2)
    return Image.fromarray((spread * 4 * 255).round().astype(np.uint8))


def weight_pair(finding: ClassResult) -> list[Image.Image]:
    """w+ and w-, on one scale."""
    weights = finding.bitmap_weights / (np.abs(finding.bitmap_weights).max() or 1)
    return [Image.fromarray((255 * (sign * weights).clip(0)).astype(np.uint8)) for sign in (1, -1)]


def enlarged(picture: Image.Image, width: int) -> Image.Image:
    factor = max(1, width // picture.width)
    return picture.resize((picture.width * factor, picture.height * factor), Image.Resampling.NEAREST)


def captioned_row(title: str, pictures: list[tuple[Image.Image, str]]) -> Image.Image:
    font = ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts" / "ttf" / "DejaVuSans.ttf", 13)
    side, step = 2 * SIDE, 2 * SIDE + 16
    width = max(step * len(pictures) + 16, round(font.getlength(title[:200])) + 32)
    sheet = Image.new("RGB", (width, side + 72), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((16, 10), title[:200], "black", font)
    for position, (picture, caption) in enumerate(pictures):
        left = 16 + position * step
        sheet.paste(picture.resize((side, side), Image.Resampling.NEAREST), (left, 38))
        draw.rectangle((left - 1, 37, left + side, 38 + side), outline="#dde2e8")
        caption = " ".join(caption.split())[:40]
        while font.getlength(caption) > side:
            caption = caption[:-2] + "…"
        draw.text((left, side + 44), caption, "black", font)
    return sheet
