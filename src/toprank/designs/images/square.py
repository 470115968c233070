"""Every icon on one square, over a backdrop against which it shows, and work on stacks of them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray
from PIL import Image, ImageOps

from toprank.progress import Progress

SIDE = 64
_WHITE, _GREY, _DARK = 255, 150, 48
T = TypeVar("T")
_MAX_THREADS = 8


@dataclass(frozen=True)
class Icon:
    pixels: NDArray[np.uint8]
    """(SIDE, SIDE, 3), with the backdrop filled in."""
    alpha: NDArray[np.uint8]
    """(SIDE, SIDE): how much of each pixel is the icon's own."""


def make_icon(picture: Image.Image) -> Icon:
    """Fit an RGBA picture on the square without distorting it."""
    square = _squared(picture)
    rgba = np.asarray(square)
    flat = Image.new("RGB", square.size, (_backdrop(rgba),) * 3)
    flat.paste(square, mask=square)
    return Icon(np.asarray(flat), rgba[..., 3])


def resized(icons: NDArray[np.uint8], side: int) -> NDArray[np.uint8]:
    """A stack of square RGB icons at another size."""
    if side == icons.shape[1]:
        return icons
    method = Image.Resampling.BOX if icons.shape[1] % side == 0 else Image.Resampling.BICUBIC
    return np.stack([np.asarray(Image.fromarray(icon).resize((side, side), method)) for icon in icons])


def _squared(picture: Image.Image) -> Image.Image:
    width, height = (max(1, round(SIDE * length / max(picture.size))) for length in picture.size)
    fitted = picture.resize((width, height), Image.Resampling.BICUBIC)
    if width == height:
        return fitted
    # An opaque background is continued, so that the padding does not read as two bars.
    rgba = np.asarray(fitted)
    border = np.concatenate([rgba[0], rgba[-1], rgba[:, 0], rgba[:, -1]])
    usual = np.median(border, axis=0)
    plain = usual[3] == 255 and (np.abs(border - usual).max(axis=1) < 16).mean() > 0.9
    return ImageOps.pad(fitted, (SIDE, SIDE), color=tuple(map(int, usual)) if plain else (0, 0, 0, 0))


def _backdrop(rgba: NDArray[np.uint8]) -> int:
    """White, unless much of the icon's outline would vanish against it."""
    alpha = rgba[..., 3]
    solid = alpha > alpha.max() // 2
    around = np.pad(solid, 1, mode="edge")
    outline = solid & ~(around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:])
    if not outline.any():
        return _WHITE
    darkest = np.minimum(np.minimum(rgba[..., 0], rgba[..., 1]), rgba[..., 2])
    pale = darkest > 215
    is_tile = solid.mean() > 0.7 and (solid & ~pale).mean() > 0.02
    if is_tile or pale[outline].mean() < 0.3:
        return _WHITE
    return _GREY if (rgba[outline][:, :3].max(axis=1) < 90).mean() > 0.1 else _DARK


def in_batches(work: Callable[[slice], T], total: int, step: str, progress: Progress, size: int = 16) -> Iterator[T]:
    """The result of `work` for each run of up to `size` rows, in order."""
    threads = min(cpu_count(), _MAX_THREADS)
    size = max(1, min(size, total // threads))
    batches = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    pool = ThreadPoolExecutor(threads)
    try:
        for batch, result in zip(batches, pool.map(work, batches), strict=True):
            progress(step, batch.stop, total)
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
