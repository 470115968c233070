"""From the encoder's maps to one row of features a building."""

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.encoder import STAGE_CHANNELS, STAGE_STRIDES

CHANNELS = sum(STAGE_CHANNELS)
POST, PRE, DIFFERENCE = (slice(part * CHANNELS, (part + 1) * CHANNELS) for part in range(3))
FEATURES = 3 * CHANNELS
STAGES = [slice(end - size, end) for size, end in zip(STAGE_CHANNELS, np.cumsum(STAGE_CHANNELS).tolist(), strict=True)]
"""The columns of each stage within one part."""
ROOT_SCALE = 16
"""A feature is the square root of a pooled response, times this, which fills a byte."""

_REACH = 40
_BELL_OF_SIZE = 0.3
_BELL_OF_STRIDE = 0.4


def gaussian_weights(
    centres: NDArray[np.float64], sizes: NDArray[np.float64], shape: tuple[int, ...], stride: int
) -> "scipy.sparse.csr_array":
    """For each building, weights that sum to 1 over the cells of a map: a bell that grows with the footprint."""
    steps = np.arange(-(reach := -(-_REACH // stride)), reach + 1)
    cells = np.rint(centres / stride).astype(np.int32)[..., None] + steps.astype(np.int32)
    variance = (_BELL_OF_SIZE * sizes) ** 2 + (_BELL_OF_STRIDE * stride) ** 2
    bells = np.exp(-((cells * stride + 0.5 - centres[..., None]) ** 2) / (2 * variance[:, None, None]))
    inside = cells.clip(0, np.array(shape[:2], np.int32)[:, None] - 1)
    bells *= inside == cells
    bells = (bells / bells.sum(axis=-1, keepdims=True)).astype(np.float32)
    weights = bells[:, 0, :, None] * bells[:, 1, None, :]
    columns = inside[:, 0, :, None] * shape[1] + inside[:, 1, None, :]
    starts = np.arange(len(centres) + 1, dtype=np.int32) * len(steps) ** 2
    return scipy.sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(centres), shape[0] * shape[1]))


def pool(
    post_maps: list[NDArray[np.uint8]],
    pre_maps: list[NDArray[np.uint8]] | None,
    seen: NDArray[np.bool_],
    centres: NDArray[np.float64],
    sizes: NDArray[np.float64],
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """The features, and for each stage the variance of post and of pre under the bell and their covariance.

    The moments let the cosine between the dates be taken later, about the mean of the whole scene.
    """
    means = np.zeros((len(centres), FEATURES), np.float32)
    moments = np.zeros((len(centres), len(STAGES), 3), np.float32)
    for stage, (stride, columns) in enumerate(zip(STAGE_STRIDES, STAGES, strict=True)):
        weights = gaussian_weights(centres, sizes, post_maps[stage].shape[1:], stride)
        if not (visible := seen[::stride, ::stride].ravel()).all():
            weights.data *= np.maximum(visible, np.float32(1e-4))[weights.indices]
            weights.data /= weights.sum(axis=1).repeat(np.diff(weights.indptr))
        post = post_maps[stage].reshape(len(visible), -1).astype(np.float32)
        means[:, POST][:, columns] = post_mean = weights @ post
        if pre_maps is None:
            continue
        pre = pre_maps[stage].reshape(len(visible), -1).astype(np.float32)
        means[:, PRE][:, columns] = pre_mean = weights @ pre
        pooled = weights @ _products(post, pre)
        moments[:, stage] = pooled - _products(post_mean, pre_mean)
        post -= pre
        means[:, DIFFERENCE][:, columns] = weights @ np.abs(post, out=post)
    return np.rint(np.sqrt(means) * ROOT_SCALE).clip(0, 255).astype(np.uint8), moments


def cosines(
    features: NDArray[np.uint8], moments: NDArray[np.float32], scene_mean: NDArray[np.float32]
) -> NDArray[np.float32]:
    """How alike the dates are at each stage, with each date centred on its mean response over the scene."""
    centred = responses(features) - scene_mean
    total = moments + np.stack([_products(centred[:, POST][:, part], centred[:, PRE][:, part]) for part in STAGES], 1)
    result: NDArray[np.float32] = total[..., 2] / np.sqrt(np.maximum(total[..., 0] * total[..., 1], 1))
    return result


def responses(features: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The pooled post and pre responses that the features were made from."""
    return np.square(features[:, : PRE.stop] / np.float32(ROOT_SCALE))


def _products(post: NDArray[np.float32], pre: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.stack([np.einsum("ij,ij->i", *pair) for pair in ((post, post), (pre, pre), (post, pre))], axis=1)
