"""Kernel functions, evaluated in blocks."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, as_dense, slices
from toprank.rankers._problem import Floats, Matrix

MIN_EXPONENT = -60
"""Smaller RBF values are as good as zero, and their products would be slow subnormal numbers."""


@dataclass(frozen=True)
class Kernel:
    """exp(-gamma |x - z|^2) for "rbf", or (gamma x.z + coef0)^degree for "poly"."""

    name: str
    gamma: float
    degree: int = 1
    coef0: float = 0.0

    def __call__(self, rows: Matrix, columns: Matrix, dtype: type = np.float64) -> Matrix:
        """The kernel matrix. In float32, it is computed in float64 wherever the difference would show."""
        symmetric = rows is columns
        if isinstance(rows, np.ndarray) and not isinstance(columns, np.ndarray):
            rows = type(columns)(rows)
        elif not isinstance(rows, np.ndarray) and (isinstance(columns, np.ndarray) or _is_narrow(rows, columns)):
            rows, columns = as_dense(rows), as_dense(columns)
        left, right = self._factors(rows, columns, dtype)
        result: Matrix = np.empty((rows.shape[0], columns.shape[0]), dtype)
        for block in slices(len(result), 256):
            stop = block.stop if symmetric else None
            values = left[block] @ right[:stop].T
            values = (values if isinstance(values, np.ndarray) else values.toarray()).astype(dtype, copy=False)
            if self.name == "rbf":
                np.exp(np.clip(values, MIN_EXPONENT, 0, out=values), out=values)
            elif not np.isfinite(values := values**self.degree).all():
                raise InputError("The polynomial kernel overflows. Scale the features, or lower gamma or degree.")
            result[block, :stop] = values
            if symmetric:
                result[: block.start, block] = values[:, : block.start].T
        return result

    def times(self, rows: Matrix, columns: Matrix, coefficients: Floats) -> Floats:
        """The kernel matrix times `coefficients`, without holding the matrix."""
        blocks = slices(rows.shape[0], 32 * BLOCK_SIZE // max(columns.shape[0], 1))
        return np.concatenate([self(rows[block], columns) @ coefficients for block in blocks])

    def _factors(self, rows: Matrix, columns: Matrix, dtype: type) -> tuple[Matrix, Matrix]:
        """Two matrices whose product is the exponent of the RBF, or the base of the polynomial."""
        from scipy import sparse

        rows, columns = rows.astype(np.float64, copy=False), columns.astype(np.float64, copy=False)
        dense = isinstance(rows, np.ndarray)
        ones = np.ones((rows.shape[0], 1)), np.ones((columns.shape[0], 1))
        if self.name == "rbf":
            if dense:
                centre = columns.mean(axis=0)
                rows, columns = rows - centre, columns - centre
            of_rows, of_columns = (-self.gamma * squared_norms(side)[:, None] for side in (rows, columns))
            parts = [2 * self.gamma * rows, of_rows, ones[0]], [columns, ones[1], of_columns]
            dtype = dtype if min(of_rows.min(), of_columns.min()) > -30 else np.float64
        else:
            parts = [self.gamma * rows, self.coef0 * ones[0]], [columns, ones[1]]
        join = partial(np.hstack, dtype=dtype) if dense else partial(sparse.hstack, format="csr")
        return join(parts[0]), join(parts[1])


def squared_norms(features: Matrix) -> Floats:
    if isinstance(features, np.ndarray):
        return np.asarray(np.einsum("ij,ij->i", features, features), dtype=np.float64)
    return np.asarray(features.multiply(features).sum(axis=1), dtype=np.float64).ravel()


def scale_gamma(features: Matrix, weights: Floats) -> float:
    """scikit-learn's gamma="scale", 1 / (features * variance of all entries), with weighted rows."""
    n_rows, n_features = features.shape
    shares = weights / weights.sum()
    mean = float(shares @ (features @ np.ones(n_features))) / n_features
    if isinstance(features, np.ndarray):
        blocks = slices(n_rows, BLOCK_SIZE // n_features)
        spread = sum(shares[rows] @ squared_norms(as_dense(features[rows]) - mean) for rows in blocks)
    else:
        spread = shares @ squared_norms(features.astype(np.float64, copy=False)) - n_features * mean**2
    return 1 / float(spread) if spread > 1e-24 * mean**2 else 1.0


def _is_narrow(rows: Matrix, columns: Matrix) -> bool:
    """Whether dense copies would be much smaller than the kernel matrix, and faster to multiply."""
    return bool(2 * rows.shape[1] < min(rows.shape[0], columns.shape[0]) and rows.nnz > 0.01 * np.prod(rows.shape))
