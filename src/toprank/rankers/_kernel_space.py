"""Scoring functions built from a kernel matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, product
from toprank.rankers._problem import Floats, Matrix
from toprank.rankers._spaces import FLOPS_PER_READ, MAX_FACTOR_SIZE, Loss, Preconditioner, Space, invert_through_rows


class KernelSpace(Space):
    """Functions sum_i b_i k(x_i, .). A vector is b followed by its scores K b, so an iteration reads K only once."""

    def __init__(self, make_gram: Callable[[type], Matrix], n_rows: int, rounded: bool) -> None:
        self._make_gram, self._gram, self._checked = make_gram, None, False
        self.n_rows, self.size, self.pass_cost = n_rows, 2 * n_rows, n_rows**2
        self.rounded = rounded and self.pass_cost > 8 * BLOCK_SIZE

    def gram(self) -> Matrix:
        if self._gram is None:
            self._gram = self._make_gram(np.float32 if self.rounded else np.float64)
        return self._gram

    def scores(self, vectors: Floats) -> Floats:
        return vectors[:, self.n_rows :]

    def adjoint(self, row_weights: Floats) -> Floats:
        gram = self.gram()
        if not self._checked:
            self._checked, scores = True, product(row_weights, gram)
            if not np.isfinite(scores).all():
                raise InputError("The kernel matrix contains NaN or infinity. Fill in or drop those rows.")
        elif self.pass_cost > BLOCK_SIZE and np.count_nonzero(row_weights) < self.n_rows / 2:
            from scipy.sparse import csr_array

            scores = np.asarray(csr_array(row_weights.astype(gram.dtype)) @ gram, dtype=np.float64)
        else:
            scores = product(row_weights, gram)
        allowance = 1e-4 * np.abs(gram.diagonal()).max() * (row_weights**2).sum(axis=1)
        if ((row_weights * scores).sum(axis=1) < -allowance).any():
            raise InputError("The kernel matrix is not positive semidefinite. Give similarities, not distances.")
        return np.hstack([row_weights, scores])

    def inner(self, first: Floats, second: Floats) -> Any:
        return first[..., : self.n_rows] @ second[self.n_rows :]

    def rounding(self) -> float:
        return 1e-14 * float(np.abs(self.gram().diagonal()).max())

    def use_double_precision(self) -> None:
        if self.rounded:
            self.rounded, self._gram = False, None

    def refresh(self, vector: Floats) -> Floats:
        refreshed: Floats = self.adjoint(vector[None, : self.n_rows])[0]
        return refreshed

    def newton_cost(self, n_active: int, effort: int) -> float:
        return np.inf if n_active > MAX_FACTOR_SIZE else 20 * n_active**2 + n_active**3 / FLOPS_PER_READ

    def newton(self, loss: Loss, alpha: float, effort: int) -> Preconditioner:
        curvature = loss.curvature()
        rows = curvature.rows
        if len(rows) == 0:
            return lambda vector: vector / alpha
        solve = invert_through_rows(self.gram()[np.ix_(rows, rows)], curvature, alpha)

        def precondition(vector: Floats) -> Floats:
            row_weights = vector[: self.n_rows].copy()
            row_weights[rows] -= solve(vector[self.n_rows + rows])
            return self.refresh(row_weights / alpha)

        return precondition
