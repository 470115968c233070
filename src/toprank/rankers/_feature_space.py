"""Linear scoring functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, as_dense, product, scatter, slices
from toprank.rankers._problem import Floats, Indices, Matrix
from toprank.rankers._spaces import (
    FLOPS_PER_READ,
    MAX_FACTOR_SIZE,
    Loss,
    Preconditioner,
    Space,
    invert_positive,
    invert_through_rows,
)

MAX_COPY_SIZE = 1 << 24
"""Numbers in the largest copy of the data."""
MIN_DENSITY = 0.13
MIN_COPIED_COST = 8_000_000


class FeatureSpace(Space):
    """Linear functions of dense or sparse features."""

    def __init__(self, features: Matrix, gram_memory: float = 0, approximate: bool = False) -> None:
        self._gram_memory, self.approximate = gram_memory, approximate
        self._gram: Matrix = None
        self.dense = isinstance(features, np.ndarray)
        self.features = features if self.dense else features.astype(np.float64, copy=False)
        self.n_rows, self.size = features.shape
        self.pass_cost = 2 * features.size if self.dense else 6 * features.nnz
        # Passes over data that outgrows the cache are bound by memory, so a copy in float32 soon pays for itself.
        # Wide dense data is left alone, as it takes few passes or goes to the dual.
        copied = self.pass_cost >= MIN_COPIED_COST and features.size <= MAX_COPY_SIZE
        self.rounded = self.features.dtype == np.float32 or (copied and (not self.dense or self.n_rows > 4 * self.size))
        self._cached_operands: tuple[Matrix, Matrix] | None = None
        if self.pass_cost < BLOCK_SIZE:
            self.use_double_precision()

    def scores(self, vectors: Floats) -> Floats:
        if self.rounded or self.features.dtype == np.float64:
            return product(vectors, self._operands()[0])
        return np.hstack([vectors @ block.T for _, block in self._blocks()])

    def adjoint(self, row_weights: Floats) -> Floats:
        if self.rounded or self.features.dtype == np.float64:
            sums = product(row_weights, self._operands()[1])
        else:
            sums = sum((row_weights[:, rows] @ block for rows, block in self._blocks()), np.zeros(self.size))
        if not np.isfinite(sums).all():
            raise InputError("X contains NaN, infinity or values too large to add up. Fill in or drop those rows.")
        return sums

    def inner(self, first: Floats, second: Floats) -> Any:
        return first @ second

    def rounding(self) -> float:
        return 1e-26 * float(abs(self.features[:: 1 + self.n_rows // 100]).max()) ** 2

    def use_double_precision(self) -> None:
        self.rounded, self._cached_operands = False, None
        # Large data is converted block by block instead.
        if self.features.size <= MAX_COPY_SIZE:
            self.features = self.features.astype(np.float64, copy=False)

    def is_worth_copying(self, n_rows: int) -> bool:
        if self.approximate and self.rounded:
            return n_rows < 0.4 * self.n_rows
        return bool(n_rows < 0.6 * self.n_rows and n_rows / self.n_rows * self.features.size <= MAX_COPY_SIZE)

    def copy_of(self, rows: Indices) -> "FeatureSpace":
        if self.approximate and self.rounded:
            return FeatureSpace(self.features[rows], approximate=True)
        return FeatureSpace(self.features[rows].astype(np.float64, copy=False))

    def gram(self) -> Matrix | None:
        wide = self.dense and self.n_rows <= 4 * self.size
        if self._gram is None and wide and 4 * self.n_rows**2 <= self._gram_memory:
            centred = np.empty(self.features.shape, np.float32)
            np.subtract(self.features, self.adjoint(np.full((1, self.n_rows), 1 / self.n_rows)), out=centred)
            self._gram = centred @ centred.T
        return self._gram

    def newton_cost(self, n_active: int, effort: int) -> float:
        n_used = min(n_active, self._sample_size(effort))
        side = min(n_used, self.size)
        if side > MAX_FACTOR_SIZE:
            return 20 * self.pass_cost
        length = self.size if self._densifies(n_used) else self.features.size / self.n_rows
        per_row = 10 * length + side * length / FLOPS_PER_READ * (1 if length == self.size else 60 * length / self.size)
        if n_used == n_active:
            per_row = 2 * per_row + 40 * side
        cost = float(n_used * per_row + (side / FLOPS_PER_READ + 20) * side**2)
        # The Hessian is built in float64, while an approximate kernel's passes stay in float32.
        return 3 * cost if self.approximate and self.rounded else cost

    def newton(self, loss: Loss, alpha: float, effort: int) -> Preconditioner:
        if min(loss.n_active, self.size) > MAX_FACTOR_SIZE:
            diagonal = alpha + self._variances(np.maximum(loss.diagonal(), 0))
            return lambda vector: vector / diagonal
        if loss.n_active > self._sample_size(effort):
            return invert_positive(self._sampled_scatter(loss, self._sample_size(effort)), alpha)
        curvature = loss.curvature()
        if len(curvature.rows) == 0:
            return lambda vector: vector / alpha
        active = self._centred(curvature.rows, np.abs(loss.diagonal()[curvature.rows]))
        if self.size <= max(len(curvature.rows), 200):
            return invert_positive(curvature.quadratic_form(active), alpha)
        solve = invert_through_rows(as_dense(active @ active.T), curvature, alpha)
        return lambda vector: (vector - active.T @ solve(active @ vector)) / alpha

    def _operands(self) -> tuple[Matrix, Matrix]:
        """The features in the precision of the products, and their transpose."""
        if self._cached_operands is None:
            matrix = self.features
            if self.rounded and matrix.dtype != np.float32:
                with np.errstate(over="ignore"):
                    values = (matrix if self.dense else matrix.data).astype(np.float32)
                matrix = values if self.dense else type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
            self._cached_operands = matrix, matrix.T
        return self._cached_operands

    def _sample_size(self, effort: int) -> int:
        """How many rows may go into a Hessian."""
        affordable = MAX_COPY_SIZE * self.n_rows // max(self.features.size, 1)
        return int(min(max(10 * self.size, 3_000) * 2 ** min(effort, 20), max(affordable, MAX_FACTOR_SIZE)))

    def _densifies(self, n_rows: int) -> bool:
        """Whether a Hessian is built from a dense copy of its rows: that is faster for fairly full sparse rows."""
        full = self.features.size >= MIN_DENSITY * self.n_rows * self.size
        return self.dense or bool(full and n_rows * self.size <= MAX_COPY_SIZE)

    def _copy(self, rows: Indices) -> Matrix:
        return as_dense(self.features[rows]) if self._densifies(len(rows)) else self.features[rows]

    def _centred(self, rows: Indices, weights: Floats) -> Matrix:
        """A copy of some rows. The Hessian ignores a shift of them all, and centring keeps offsets from cancelling."""
        chosen = self._copy(rows)
        if isinstance(chosen, np.ndarray):
            chosen -= weights @ chosen / max(weights.sum(), 1e-300)
        return chosen

    def _sampled_scatter(self, loss: Loss, n_sampled: int) -> Floats:
        """The weighted scatter of a systematic sample of rows. With many pairs, it is close to the Hessian."""
        weights = loss.diagonal()
        used = weights > 1e-12 * weights.max()
        if not used.any():
            return np.zeros((self.size, self.size))
        chances = np.minimum(n_sampled / 2 * used * (weights / weights[used].sum() + 1 / used.sum()), 1)
        rows = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
        partners, weights = loss.partners(rows, weights), weights[rows] / chances[rows]
        if partners is not None:
            # Differences within a query cancel whatever its rows share, and keep sparse rows sparse.
            return scatter(self._copy(rows) - self._copy(partners), weights / 2)
        sample = self._centred(rows, weights)
        sums = weights @ sample
        return np.asarray(scatter(sample, weights) - np.outer(sums, sums / weights.sum()))

    def _variances(self, weights: Floats) -> Floats:
        """The diagonal of the weighted scatter."""
        if self.dense:
            squares = sum(weights[rows] @ block**2 for rows, block in self._blocks())
        else:
            squares = weights @ self.features.power(2)
        return np.asarray(np.maximum(squares - self.adjoint(weights[None])[0] ** 2 / max(weights.sum(), 1e-300), 0))

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        for rows in slices(self.n_rows, BLOCK_SIZE // self.size):
            yield rows, self.features[rows].astype(np.float64)
