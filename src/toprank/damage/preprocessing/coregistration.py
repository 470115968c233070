"""Co-registration: measures how far one image lies from another, and moves it back along a smooth field."""

from functools import cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.imagery.grid import Box

PATCH = 256
"""The side, in pixels, of the squares that are matched."""
STEP = 2
"""Matching works on blocks of this many pixels."""
MAX_SHIFT = 52
"""The furthest shift that is searched within a patch, in pixels."""
CHANCE_PEAK = 4.0
"""The height, in standard deviations, that the best match of two unrelated patches reaches."""

_NEIGHBOURS = 20
_MOVED_BLOCK = 32
_SEAM_PIXELS = 24
"""Neighbouring shifts that differ by more lie on two sides of a seam, and are not blended."""

Spectrum = NDArray[np.complex64]


def edge_spectrum(blocks: NDArray[Any], seen: NDArray[np.bool_], side: int) -> Spectrum:
    """The spectrum of a patch's edges, which unlike its colours survive a change of season and sun."""
    blocks = blocks.astype(np.float32)
    down, across = blocks[2:, 1:-1] - blocks[:-2, 1:-1], blocks[1:-1, 2:] - blocks[1:-1, :-2]
    edges = np.sqrt(np.sqrt(down * down + across * across))
    usable = seen[2:, 1:-1] & seen[:-2, 1:-1] & seen[1:-1, 2:] & seen[1:-1, :-2]
    level = np.float32((edges * usable).sum() / max(np.count_nonzero(usable), 1))
    blocks[:] = 0
    blocks[1:-1, 1:-1] = (edges - level) * usable / (level or np.float32(1))
    return spectrum_of(blocks, side)


def spectrum_of(blocks: NDArray[np.float32], side: int) -> Spectrum:
    """Padded with zeros to a square."""
    spectrum: Spectrum = scipy.fft.rfft2(blocks, (side, side))
    return spectrum


def cross_correlation(reference: Spectrum, moved: Spectrum, reach: int) -> NDArray[np.float32]:
    """How well two spectra agree at each shift up to `reach` blocks, with no shift in the middle."""
    cross = moved * reference.conj()
    surface = scipy.fft.irfft2(cross * (_low_pass(len(cross)) / (np.sqrt(np.abs(cross)) + np.float32(1e-9))))
    shifts = np.arange(-reach, reach + 1)
    near: NDArray[np.float32] = surface[shifts][:, shifts]
    return near


def best_shift(surface: NDArray[np.float32], step: int) -> tuple[NDArray[np.float64], float]:
    """The (down, right) shift in pixels, and how many standard deviations it stands out."""
    peak = np.array(np.unravel_index(surface.argmax(), surface.shape), float)
    return (peak - len(surface) // 2) * step, float((surface.max() - surface.mean()) / (surface.std() + 1e-12))


def smooth_field(
    centres: NDArray[np.float64], shifts: NDArray[np.float64], peaks: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The (down, right) shift at each centre, from a plane fitted to the neighbours that agree."""
    trusted = peaks > CHANCE_PEAK
    if not trusted.any():
        return np.zeros_like(shifts)
    count = min(_NEIGHBOURS, int(trusted.sum()))
    distances, nearest = scipy.spatial.cKDTree(centres[trusted]).query(centres, k=np.arange(1, count + 1))
    reach = np.maximum(1.5 * PATCH, distances[:, min(5, count - 1), None])
    weights = np.minimum(peaks[trusted] - CHANCE_PEAK, 4)[nearest] * np.exp(-0.5 * (distances / reach) ** 2)
    votes = shifts[trusted][nearest]

    def closeness(to: NDArray[np.float64], tolerance: float) -> NDArray[np.float64]:
        result: NDArray[np.float64] = weights * np.exp(-0.5 * ((votes - to) ** 2).sum(axis=-1) / tolerance**2)
        return result

    support = np.stack([closeness(votes[:, [vote]], 6).sum(axis=1) for vote in range(count)], axis=1)
    # A lone faint match is no reason to move anything.
    fitted = (
        votes[np.arange(len(centres)), support.argmax(axis=1)][:, None] * (support.max(axis=1) > 0.5)[:, None, None]
    )
    offsets = (centres[trusted][nearest] - centres[:, None]) / reach[..., None]
    design = np.concatenate([np.ones((*nearest.shape, 1)), offsets], axis=-1)
    for _ in range(4):
        weighted = (design * closeness(fitted, 8)[..., None]).swapaxes(1, 2)
        plane = np.linalg.solve(weighted @ design + np.diag([1e-3, 2, 2]), weighted @ votes)
        fitted = design @ plane
    return np.asarray(plane[:, 0].round(1))


def shifts_at(field: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    if not len(field):
        return np.zeros_like(points)
    distances, nearest = scipy.spatial.cKDTree(field[:, :2]).query(points, k=np.arange(1, min(4, len(field)) + 1))
    weights = np.exp(-2 * (distances**2 - distances[:, :1] ** 2) / PATCH**2)
    weights *= np.abs(field[nearest, 2:] - field[nearest[:, :1], 2:]).max(axis=-1) <= _SEAM_PIXELS
    shifts: NDArray[np.float64] = np.einsum("pk,pkd->pd", weights, field[nearest, 2:]) / weights.sum(axis=1)[:, None]
    return shifts


class ShiftWarp:
    """Moves a box by whole pixels, a block at a time, which unlike interpolation keeps it sharp."""

    def __init__(self, field: NDArray[np.float64], box: Box) -> None:
        self.box = box
        first = box.corner // _MOVED_BLOCK * _MOVED_BLOCK
        corners = np.mgrid[first[0] : box.bottom : _MOVED_BLOCK, first[1] : box.right : _MOVED_BLOCK].reshape(2, -1).T
        shifts = np.rint(shifts_at(field, corners + _MOVED_BLOCK / 2)).astype(int)
        # Blocks in a row that move alike are copied as one.
        starts = np.flatnonzero(np.diff(np.c_[corners[:, 0], shifts], axis=0, prepend=np.nan).any(axis=1))
        squares = np.c_[corners[starts], corners[np.r_[starts[1:], len(corners)] - 1] + _MOVED_BLOCK]
        shifts = shifts[starts]
        low, high = shifts.min(axis=0), shifts.max(axis=0)
        self.source = Box(*(np.array(box) + np.r_[low, high]).tolist())
        """The box to read."""
        targets = (squares - np.tile(box.corner, 2)).clip(0, np.tile(box.shape, 2))
        self._blocks = np.hstack([targets, shifts - low]).tolist()

    def __call__(self, source: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if self.source.shape == self.box.shape:
            return source
        moved = np.empty((*self.box.shape, *source.shape[2:]), source.dtype)
        for top, left, bottom, right, down, across in self._blocks:
            moved[top:bottom, left:right] = source[top + down : bottom + down, left + across : right + across]
        return moved


@cache
def _low_pass(size: int) -> NDArray[np.float32]:
    frequency = np.hypot(scipy.fft.fftfreq(size)[:, None], scipy.fft.rfftfreq(size))
    weights: NDArray[np.float32] = np.exp(-((frequency / 0.25) ** 2)).astype(np.float32)
    return weights
