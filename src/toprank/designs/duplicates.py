"""Groups of icons that are the same design: copies, and copies resized, recompressed or given another margin."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_GRID = 12
_VIEWS = 2
_TOLERANCE = 0.2
"""The distance between two fingerprints, as a share of their contrast, below which they are one design."""
_MIN_CONTRAST = 2.0 * _GRID
_SEARCH_DIMENSIONS = 32
_LONG_CHAIN = 8
_BLOCK = 1024


def fingerprints(icons: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(icons, views, values): thumbnails of the whole square and of the mark without its margin."""
    return np.stack([_fingerprint(icon) for icon in icons])


def fingerprint_picture(fingerprint: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(fingerprint[0].reshape(_GRID, _GRID, 3))


def is_one_colour(fingerprint: NDArray[np.uint8]) -> bool:
    return bool(np.ptp(fingerprint[0].reshape(-1, 3), axis=0).max() <= 2)


def duplicate_groups(prints: NDArray[np.uint8]) -> NDArray[np.intp]:
    """A group number for each icon."""
    distinct, copy_of = np.unique(prints.reshape(len(prints), -1).view(f"V{prints[0].size}"), return_inverse=True)
    views = distinct.view(np.uint8).reshape(-1, *prints.shape[1:])
    return np.unique(_linked(views, _TOLERANCE)[copy_of.ravel()], return_inverse=True)[1]


def known_copies(known: NDArray[np.uint8], new: NDArray[np.uint8]) -> list[int | None]:
    """For each new fingerprint, the closest known one of the same design, if there is one."""
    views = [(prints, _contrast(prints)) for prints in map(_levelled, known.swapaxes(0, 1))]
    copies: list[int | None] = []
    for start in range(0, len(new), _BLOCK // 4):
        block = map(_levelled, new[start : start + _BLOCK // 4].swapaxes(0, 1))
        gaps = np.minimum(*(_gaps(prints, *view) for prints, view in zip(block, views, strict=True)))
        copies += [int(row.argmin()) if row.min() < _TOLERANCE else None for row in gaps]
    return copies


def _linked(prints: NDArray[np.uint8], tolerance: float) -> NDArray[np.intp]:
    groups = np.arange(len(prints))
    for view in range(_VIEWS):
        for first, second in _close_pairs(_levelled(prints[:, view]), tolerance):
            links = coo_array((np.ones(len(first), bool), (groups[first], groups[second])), shape=(len(prints),) * 2)
            groups = connected_components(links, directed=False)[1][groups]
    # Copies all resemble one original. A long chain that does not is a style, such as "blue disc", and is cut finer.
    for group in np.flatnonzero(np.bincount(groups) > _LONG_CHAIN):
        rows = np.flatnonzero(groups == group)
        if tolerance > _TOLERANCE / 3 and not _has_original(prints[rows]):
            groups[rows] = groups.max() + 1 + _linked(prints[rows], tolerance / 2)
    return groups


def _has_original(prints: NDArray[np.uint8]) -> bool:
    trimmed = _levelled(prints[:, -1])
    central = np.linalg.norm(trimmed - np.median(trimmed, axis=0), axis=1).argmin()
    return known_copies(prints[[central]], prints).count(None) < len(prints) / 3


def _fingerprint(icon: NDArray[np.uint8]) -> NDArray[np.uint8]:
    picture = Image.fromarray(icon)
    whole = _thumbnail(picture)
    change = np.abs(icon.astype(np.int16) - icon[0, 0])
    change = np.maximum(np.maximum(change[..., 0], change[..., 1]), change[..., 2])
    mark = change > change.max() // 3
    rows, columns = np.flatnonzero(mark.any(axis=1)), np.flatnonzero(mark.any(axis=0))
    # A plain disc or bar says nothing once its size and place are gone: all of them would match.
    crossings = max(np.diff(mark, axis=0).sum() / max(len(columns), 1), np.diff(mark, axis=1).sum() / max(len(rows), 1))
    if crossings <= 2.2:
        return np.stack([whole, whole])
    box = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    return np.stack([whole, _thumbnail(picture.crop(box))])


def _thumbnail(picture: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(picture.resize((_GRID, _GRID), Image.Resampling.BILINEAR)).ravel()


def _levelled(prints: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Overall brightness counts half: copies often differ a little in it."""
    centred = prints - np.float32(128)  # Small values keep float32 distances accurate.
    return np.asarray(centred - centred.mean(axis=1, keepdims=True) / 2)


def _contrast(prints: NDArray[np.floating]) -> NDArray[np.floating]:
    pixels = prints.reshape(len(prints), -1, 3)
    spread = np.linalg.norm(pixels - pixels.mean(axis=1, keepdims=True), axis=(1, 2))
    return np.asarray(np.maximum(spread, _MIN_CONTRAST))


def _gaps(new: NDArray[np.float32], known: NDArray[np.float32], contrast: NDArray[np.floating]) -> NDArray[np.floating]:
    """(new, known)."""
    squares = np.add.outer(np.einsum("ij,ij->i", new, new), np.einsum("ij,ij->i", known, known)) - 2 * new @ known.T
    return np.asarray(np.sqrt(squares.clip(0)) / np.minimum.outer(_contrast(new), contrast))


def _close_pairs(prints: NDArray[np.float32], tolerance: float) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Distances along the main axes are never too long, so a search along them misses no pair."""
    centred = prints - prints.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_SEARCH_DIMENSIONS:]
    projected = centred @ axes
    half_norms = (projected**2).sum(axis=1) / 2
    reach = tolerance * _contrast(prints)
    for start in range(0, len(prints), _BLOCK):
        block = slice(start, start + _BLOCK)
        closeness = projected[block] @ projected[start:].T
        closeness -= half_norms[start:]
        first, second = np.nonzero(closeness > (half_norms[block] - reach[block] ** 2 / 2)[:, None])
        first, second = first[first < second] + start, second[first < second] + start
        close = np.zeros(len(first), bool)
        for part in range(0, len(first), 16 * _BLOCK):
            pairs = slice(part, part + 16 * _BLOCK)
            distances = np.linalg.norm(prints[first[pairs]] - prints[second[pairs]], axis=1)
            close[pairs] = distances < np.minimum(reach[first[pairs]], reach[second[pairs]])
        yield first[close], second[close]
