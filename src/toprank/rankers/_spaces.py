"""The spaces in which a scoring function is sought: weights on features, or on rows through a kernel.

Solvers see only `scores` (X w), `adjoint` (X' v) and `inner`, so each is written once for dense, sparse and kernel
problems. `scores` and `adjoint` take a stack of vectors, one a row, so that many problems share a pass over the data.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from toprank.rankers._problem import Floats, Indices, Matrix

Preconditioner = Callable[[Floats], Floats]

MAX_FACTOR_SIZE = 5_000
"""The side of the largest matrix that is factored."""
FLOPS_PER_READ = 20
"""Arithmetic that BLAS does in the time it takes to read a number from memory, the unit of all costs here."""


class Curvature(Protocol):
    """The Hessian L of a loss with respect to the scores. It is zero outside `rows`, and each of its rows sums to 0."""

    rows: Indices

    def times(self, block: Floats) -> Floats:
        """L B, for B of shape (len(rows), any)."""

    def quadratic_form(self, features: Matrix) -> Floats:
        """X' L X, for X of shape (len(rows), any)."""


class Loss(ABC):
    """A loss evaluated at one vector of scores."""

    value: float
    slope: Floats
    """The gradient with respect to the scores."""
    n_active: int
    """About how many rows the curvature has."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """Roughly the Hessian's diagonal, for every row."""

    @abstractmethod
    def curvature(self) -> Curvature: ...

    def partners(self, rows: Indices, weights: Floats) -> Indices | None:
        """For each of `rows`, a row of its query drawn by weight. None if there are no queries."""
        return None


class Space(ABC):
    """Scoring functions on the training rows, with the norm that the objective penalises."""

    n_rows: int
    size: int
    """The length of a vector."""
    pass_cost: float
    """The cost of `adjoint` and `scores` together."""
    rounded: bool
    """Whether products are in float32, which is enough for a well-conditioned problem and twice as fast."""
    approximate = False
    """Whether these are the coordinates of a low-rank kernel. They are well scaled, so float32 suffices."""

    @abstractmethod
    def scores(self, vectors: Floats) -> Floats:
        """Shape (any, size) to (any, rows)."""

    @abstractmethod
    def adjoint(self, row_weights: Floats) -> Floats:
        """Weighted sums of the rows: shape (any, rows) to (any, size)."""

    @abstractmethod
    def inner(self, first: Floats, second: Floats) -> Any:
        """The inner product of a vector, or of each in a stack, with a second vector."""

    @abstractmethod
    def rounding(self) -> float:
        """The squared norm that rounding alone can give to `adjoint` of a vector of length 1."""

    @abstractmethod
    def use_double_precision(self) -> None: ...

    @abstractmethod
    def gram(self) -> Matrix | None:
        """The rows' inner products, perhaps rounded or about another origin, or None if they are not worth having."""

    def refresh(self, vector: Floats) -> Floats:
        """The same function, with whatever the vector holds about the data computed anew."""
        return vector

    @abstractmethod
    def newton_cost(self, n_active: int, effort: int) -> float:
        """The cost of `newton` when the curvature has this many rows."""

    @abstractmethod
    def newton(self, loss: Loss, alpha: float, effort: int) -> Preconditioner:
        """Multiplication by the inverse of the Hessian alpha I + X' L X, or of an estimate that `effort` improves."""


def invert_positive(matrix: Floats, alpha: float) -> Preconditioner:
    """Multiplication by the inverse of alpha I + matrix."""
    from scipy.linalg.lapack import dpotrf, dpotrs

    diagonal = np.abs(matrix.diagonal()) + alpha
    for damping in 10.0 ** np.arange(-14, 8, 2):
        # Rounding can leave the matrix slightly indefinite.
        np.fill_diagonal(matrix, diagonal * (1 + damping))
        factor, failed = dpotrf(matrix.T, lower=True)
        if not failed:
            return lambda vector: dpotrs(factor, vector, lower=True)[0]
    return lambda vector: vector / diagonal


def invert_through_rows(gram: Floats, curvature: Curvature, alpha: float) -> Preconditioner:
    """Multiplication by (alpha I + L K)^-1 L, the middle of Woodbury's identity."""
    from scipy.linalg.lapack import dgetrf, dgetrs

    system = curvature.times(gram)
    system.flat[:: len(system) + 1] += alpha + 1e-15 * np.abs(system.diagonal())
    factor, pivots, _ = dgetrf(system.T, overwrite_a=True)
    return lambda scores: dgetrs(factor, pivots, curvature.times(scores[:, None]), trans=1)[0][:, 0]
