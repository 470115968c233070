"""Feature extraction, and the projection of several features into one matrix."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.designs import dinov2
from toprank.designs.images import in_batches, resized
from toprank.encoder import ENCODER_VERSION, STAGE_CHANNELS, Encoder
from toprank.io.files import atomic
from toprank.progress import Progress

Pixels = NDArray[np.uint8]
Matrix = NDArray[np.float32]

BITMAP_SIDE = 32
ENCODER_WEIGHTS = np.repeat([0.5, 0.7, 1.0] / np.sqrt(STAGE_CHANNELS), 2 * np.array(STAGE_CHANNELS))
"""For the encoder's columns once standardised: later stages count for more."""
_ENCODER_SIDE = 128
_PALETTE_BINS = 8
_AXES = 256
_NETWORK_WEIGHTS = {"dinov2": 1.0, "encoder": 1.0, "silhouette": 0.7}
"""Each feature's total standard deviation in a combination."""
_PIXEL_FEATURE_WEIGHT = 0.55


def bitmap(icons: Pixels) -> Matrix:
    """The paper's 32 x 32 RGB pixels, from 0 to 1."""
    return np.asarray(resized(icons, BITMAP_SIDE).reshape(len(icons), -1) / np.float32(255), np.float32)


def histogram(icons: Pixels) -> Matrix:
    """The share of the bitmap's pixels in each of 10 x 10 x 10 RGB cells."""
    return _colour_shares(resized(icons, BITMAP_SIDE), 10, np.ones((len(icons), BITMAP_SIDE**2)))


def palette(icons: Pixels) -> Matrix:
    """A blurred histogram in which vivid colours and small accents count for more, and the backdrop for less."""
    from scipy.ndimage import gaussian_filter

    red, green, blue = icons.reshape(len(icons), -1, 3).transpose(2, 0, 1)
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    shares = _colour_shares(icons, _PALETTE_BINS, chroma + 15.0).reshape(-1, *[_PALETTE_BINS] * 3)
    return np.asarray(gaussian_filter(shares, (0, 0.6, 0.6, 0.6)).reshape(len(icons), -1) ** 0.25)


def hog(icons: Pixels) -> Matrix:
    """Nine edge directions in each of 4 x 4 cells of the grey bitmap."""
    return _gradients(resized(icons, BITMAP_SIDE) @ np.array([[0.299], [0.587], [0.114]]))


def hog_rgb(icons: Pixels) -> Matrix:
    return _gradients(resized(icons, BITMAP_SIDE).astype(np.float64))


def mean_colour(icons: Pixels) -> Matrix:
    return np.asarray(icons.mean(axis=(1, 2)) / 255, np.float32)


def silhouette(icons: Pixels) -> Pixels:
    """Black on white wherever an icon differs from its background, which leaves its shape without its colours."""
    ink = np.abs(icons.astype(np.int16) - icons[:, :1, :1]).max(axis=3).astype(np.float32)
    ink *= 1.5 / (ink.max(axis=(1, 2), keepdims=True) + 1)
    return np.repeat((255 - 255 * ink.clip(0, 1)).astype(np.uint8)[..., None], 3, axis=3)


def encoded(encoder: Encoder, icons: Pixels) -> Matrix:
    """The mean and spread of every channel of each of the encoder's stages."""
    columns = []
    for maps in encoder(resized(icons, _ENCODER_SIDE)):
        cells = maps.reshape(len(maps), -1, maps.shape[-1]).astype(np.float32)
        mean = cells.mean(axis=1)
        columns += [mean, np.sqrt(np.maximum(np.einsum("npc,npc->nc", cells, cells) / cells.shape[1] - mean**2, 0))]
    return np.hstack(columns)


_PIXEL_FEATURES: dict[str, Callable[[Pixels], Matrix]] = {
    "bitmap": bitmap,
    "histogram": histogram,
    "palette": palette,
    "hog": hog,
    "hog-rgb": hog_rgb,
    "mean-colour": mean_colour,
}
FEATURES = (*_NETWORK_WEIGHTS, *_PIXEL_FEATURES)


def features_version(names: Sequence[str]) -> str:
    """Changes whenever the values of any of these features do."""
    return f"1-{ENCODER_VERSION}" + (f"-{dinov2.VERSION}" if "dinov2" in names else "")


@cache
def _extractor(name: str) -> Callable[[Pixels], Matrix]:
    if name == "dinov2":
        network = dinov2.Dinov2()
        return lambda icons: network(resized(icons, dinov2.INPUT_SIDE))
    if name == "silhouette":
        encode = _extractor("encoder")
        return lambda icons: encode(silhouette(icons))
    return partial(encoded, Encoder()) if name == "encoder" else _PIXEL_FEATURES[name]


def extract_features(
    icons: Pixels, names: Sequence[str], progress: Progress, cache_folder: Path | None = None
) -> list[Matrix]:
    """One (icons, values) matrix for each name. The networks', which take longest, are kept in `cache_folder`."""

    def compute(name: str) -> Matrix:
        feature = _extractor(name)
        step = f"Extracting features ({name})"
        return np.concatenate(list(in_batches(lambda rows: feature(icons[rows]), len(icons), step, progress)))

    def cached(name: str, folder: Path) -> Matrix:
        path = folder / f"{name}-{features_version([name])}-{hashlib.sha256(icons.data).hexdigest()[:24]}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        values = compute(name)
        for stale in folder.glob(f"{name}-*.npy"):
            stale.unlink()
        with atomic(path) as scratch:
            np.save(scratch, values)
        return values

    return [
        cached(name, cache_folder) if cache_folder and name in _NETWORK_WEIGHTS else compute(name) for name in names
    ]


def _colour_shares(icons: Pixels, bins: int, weights: NDArray[np.float64]) -> Matrix:
    red, green, blue = (icons.reshape(len(icons), -1, 3).astype(np.uint16) * bins >> 8).transpose(2, 0, 1)
    cells = (red * bins + green) * bins + blue + bins**3 * np.arange(len(icons))[:, None]
    counts = np.bincount(cells.ravel(), weights.ravel(), len(icons) * bins**3).reshape(len(icons), -1)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True), np.float32)


def _gradients(icons: NDArray[np.float64]) -> Matrix:
    from skimage import feature

    of_plane = partial(feature.hog, cells_per_block=(1, 1), block_norm="L2")
    return np.array([np.hstack([of_plane(plane / 255) for plane in icon.transpose(2, 0, 1)]) for icon in icons], "f4")


@dataclass(frozen=True)
class Projection:
    mean: Matrix
    scale: Matrix
    axes: Matrix
    """(features, at most 256): the principal axes."""
    compressed: bool
    """Whether rankers work on the principal axes. The paper's features, used alone, are left as they are."""
    unit_length: bool
    """Whether those rows are then normalised, so that an unusual icon gets no extreme score."""

    def project(self, blocks: Sequence[Matrix]) -> tuple[Matrix, Matrix]:
        """The rows that rankers take, and the same rows on the principal axes."""
        rows = np.hstack(blocks)
        rows -= self.mean
        rows *= self.scale
        embeddings = rows @ self.axes
        if self.unit_length:
            embeddings = unit_rows(embeddings)
        return embeddings if self.compressed else rows, embeddings


def unit_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))


def fit_projection(names: Sequence[str], blocks: Sequence[Matrix]) -> Projection:
    from sklearn.utils.extmath import randomized_svd

    compressed = len(names) > 1 or names[0] in _NETWORK_WEIGHTS
    rows = np.hstack(blocks)
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    scale = np.concatenate(list(map(_scale, names, blocks))) if compressed else np.ones_like(mean)
    rows -= mean
    rows *= scale
    axes = randomized_svd(rows, min(_AXES, *rows.shape), n_iter=2, random_state=0)[2].T
    return Projection(mean, scale, axes, compressed, compressed)


def _scale(name: str, block: Matrix) -> Matrix:
    """Gives each feature a set total variance. Only the encoder's columns have no common unit."""
    spread = block.std(axis=0) + 1e-6
    standardised = name in ("encoder", "silhouette")
    scale = ENCODER_WEIGHTS / (spread + 0.05 * spread.mean()) if standardised else np.ones_like(spread)
    weight = _NETWORK_WEIGHTS.get(name, _PIXEL_FEATURE_WEIGHT)
    return np.asarray(weight * scale / np.linalg.norm(scale * spread), np.float32)
