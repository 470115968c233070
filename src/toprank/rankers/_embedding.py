"""From training rows to the space that a solver searches, and from its solution to a model for new rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, as_dense, slices
from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._kernel_space import KernelSpace
from toprank.rankers._kernels import Kernel
from toprank.rankers._problem import Floats, Indices, Matrix
from toprank.rankers._spaces import Space

MAX_RANK = 2_000


@dataclass
class Embedding:
    """A space, and how a vector of it turns into coefficients on the features or on the rows in `basis`."""

    space: Space
    coefficients: Callable[[Floats], Floats]
    basis: Indices | None = None
    kernel: Kernel | None = None


def embed_linear(features: Matrix, memory: float) -> Embedding:
    return Embedding(FeatureSpace(features, memory), lambda w: w)


def embed_precomputed(gram: Matrix) -> Embedding:
    gram = gram if isinstance(gram, np.ndarray) else as_dense(gram)
    if gram.shape[0] != gram.shape[1]:
        raise InputError(f"A precomputed kernel must be square, with a row and column a sample. Got {gram.shape}.")
    sample = slice(None, None, 1 + len(gram) // 50)
    with np.errstate(invalid="ignore"):
        asymmetry = np.abs(gram[sample] - gram[:, sample].T).max()
    if asymmetry > 1e-4 * np.abs(gram[sample]).max():
        raise InputError("A precomputed kernel must be symmetric. Pass kernel(X, X) to fit.")
    space = KernelSpace(partial(np.ascontiguousarray, gram), len(gram), rounded=gram.dtype == np.float32)
    return Embedding(space, lambda w: w[: len(gram)], np.arange(len(gram)))


def embed_kernel(features: Matrix, kernel: Kernel, landmark_weights: Floats, memory: float, seed: int) -> Embedding:
    """Exact if the kernel matrix fits in `memory` bytes, and otherwise of the highest rank that does."""
    n_rows = features.shape[0]
    if 8 * n_rows**2 > memory:
        return _embed_low_rank(features, kernel, landmark_weights, memory, seed)
    space = KernelSpace(partial(kernel, features, features), n_rows, rounded=kernel.name == "rbf")
    return Embedding(space, lambda w: w[:n_rows], np.arange(n_rows), kernel)


def _embed_low_rank(features: Matrix, kernel: Kernel, weights: Floats, memory: float, seed: int) -> Embedding:
    """Nystroem's method: an orthonormal basis for the functions spanned by a sample of landmark rows."""
    from scipy.linalg import get_blas_funcs
    from scipy.linalg.lapack import dpstrf, dtrtri

    n_rows = features.shape[0]
    dtype = np.float32 if kernel.name == "rbf" else np.float64
    # A fifth of the memory is left for the solver.
    rank = min(int(0.8 * memory / (np.dtype(dtype).itemsize * n_rows)), MAX_RANK, int(np.count_nonzero(weights)))
    if rank < 1:
        raise InputError(f"kernel_memory is too small for {n_rows} rows. Raise it, or use the linear kernel.")
    landmarks = np.random.default_rng(seed).choice(n_rows, rank, replace=False, p=weights / weights.sum())

    # Pivoting drops the landmarks that the others already span, which keeps the inverse well behaved.
    sample = features[landmarks]
    gram = kernel(sample, sample)
    norms = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    factor, pivots, rank, _ = dpstrf(gram / norms / norms[:, None], tol=1e-6 if dtype is np.float32 else 1e-12)
    kept = pivots[: max(rank, 1)] - 1
    whiten = np.triu(dtrtri(factor[: len(kept), : len(kept)])[0]) / norms[kept, None]

    sample = sample[kept]
    triangle = np.asfortranarray(whiten, dtype=dtype)
    multiply = get_blas_funcs("trmm", dtype=dtype)
    coordinates = np.empty((n_rows, len(kept)), dtype)
    for rows in slices(n_rows, 16 * BLOCK_SIZE // len(kept)):
        coordinates[rows] = multiply(1, triangle, kernel(features[rows], sample, dtype).T, trans_a=1, overwrite_b=1).T
    return Embedding(FeatureSpace(coordinates, approximate=True), lambda w: whiten @ w, landmarks[kept], kernel)
