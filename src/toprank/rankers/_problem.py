"""What a solver is given and what it returns."""

import warnings
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from toprank.errors import InputError, ToprankError

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Matrix: TypeAlias = Any
"""A dense array of float32 or float64, or a SciPy sparse matrix."""

DEFAULT_ALPHA = 1e-3
DEFAULT_TOL = 1e-3
DEFAULT_MAX_ITER = 10_000
DEFAULT_KERNEL_MEMORY = 1_000


class Classes:
    """The rows of the two classes and their weights. Rows of weight zero belong to neither."""

    def __init__(self, positive: NDArray[np.bool_], weights: Floats) -> None:
        self.n_rows = len(positive)
        self.positives = np.flatnonzero(positive & (weights > 0))
        self.negatives = np.flatnonzero(~positive & (weights > 0))
        if not (len(self.positives) and len(self.negatives)):
            raise InputError("Ranking needs positive and negative rows of weight above zero. Got only one class.")
        self.positive_weights = weights[self.positives]
        self.negative_weights = weights[self.negatives]
        self.positive_shares = self.positive_weights / self.positive_weights.sum()
        self.negative_shares = self.negative_weights / self.negative_weights.sum()

    def with_negatives(self, kept: Indices) -> tuple[Indices, "Classes"]:
        """The rows of all positives and of the negatives at the places `kept`, and their classes."""
        rows = np.concatenate([self.positives, self.negatives[kept]])
        weights = np.concatenate([self.positive_weights, self.negative_weights[kept]])
        return rows, Classes(np.arange(len(rows)) < len(self.positives), weights)

    def margin(self, scores: Floats) -> float:
        """The least amount by which a positive scores above a negative."""
        return float(scores[self.positives].min() - scores[self.negatives].max())

    def row_shares(self) -> Floats:
        """The share of all pairs that each row is in."""
        return np.abs(self.contrast())

    def contrast(self) -> Floats:
        """The row weights that give the positives' mean minus the negatives' mean."""
        contrast = np.zeros(self.n_rows)
        contrast[self.positives], contrast[self.negatives] = self.positive_shares, -self.negative_shares
        return contrast


@dataclass
class Solution:
    """A fitted scoring function."""

    w: Floats
    """Its coordinates in the space that was searched."""
    scores: Floats
    """Its scores on the training rows."""
    n_iter: int
    converged: bool
    k: float = 1
    """TopPush only: how many negatives the threshold averages."""
    slope: Floats | None = None
    """TopPush only: the dual solution, one value a row, for a warm start."""


class ZeroOptimumError(ToprankError, ValueError):
    """TopPush's optimum at the given k is w = 0, which ranks nothing."""


def warn_not_converged(n_iter: int) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(
        f"The solver stopped after {n_iter} iterations, before it could show that the objective is within tol of the "
        "optimum. Raise max_iter, tol or alpha, or scale the features.",
        ConvergenceWarning,
        stacklevel=3,
    )
