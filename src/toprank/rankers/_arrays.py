"""Array operations that work alike on dense and sparse matrices."""

from collections.abc import Iterator

import numpy as np

from toprank.rankers._problem import Floats, Matrix

BLOCK_SIZE = 1 << 18
"""Numbers in a temporary block that should stay in the cache."""


def slices(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, length, step))


def as_dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray(), dtype=np.float64)


def scatter(features: Matrix, weights: Floats) -> Floats:
    """X' diag(weights) X."""
    used = np.flatnonzero(weights)
    scaled, roots = features[used], np.sqrt(weights[used])
    if isinstance(scaled, np.ndarray):
        scaled *= roots[:, None]
    else:
        scaled.data *= np.repeat(roots, np.diff(scaled.indptr))
    return as_dense(scaled.T @ scaled)


def product(stack: Floats, matrix: Matrix) -> Floats:
    """stack @ matrix.T, in the matrix's own precision."""
    stack = stack.astype(matrix.dtype, copy=False)
    if not isinstance(matrix, np.ndarray):
        return np.asarray((matrix @ stack.T).T, dtype=np.float64)
    # A matrix product first repacks the matrix, which pays only from a few vectors up.
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(
            stack @ matrix.T if len(stack) > 3 or len(stack) == 1 else [matrix @ row for row in stack], dtype=np.float64
        )
