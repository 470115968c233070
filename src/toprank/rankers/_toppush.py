"""The TopPush estimator."""

import warnings
from typing import Any, Self

from numpy.typing import NDArray

from toprank.rankers._base import Ranker, is_positive, require
from toprank.rankers._embedding import Embedding
from toprank.rankers._lockstep import Steps
from toprank.rankers._problem import (
    DEFAULT_ALPHA,
    DEFAULT_KERNEL_MEMORY,
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Classes,
    Matrix,
    Solution,
)
from toprank.rankers._spaces import Space
from toprank.rankers._top_solver import solve_toppush


class TopPush(Ranker):
    """Train for the very top: push the positives above the highest negatives.

    With scores s, it minimises `alpha/2 |w|^2` plus the mean, over the positives, of `max(0, 1 + t - s_pos)^2`,
    where t is the mean of the k highest negative scores.

    Parameters
    ----------
    alpha : the strength of the penalty.
    k : how many negatives t averages, counted by weight. 1 is the highest negative alone. If the classes overlap, the
        optimum at a small k is w = 0: "auto" then raises k, while a given k raises `ZeroOptimumError`.
    tol : the objective, and its gain over w = 0, end within this share of the optimum's.
    kernel, gamma, degree, coef0, max_iter, warm_start, kernel_memory, random_state : as in `RankSVM`.

    Attributes
    ----------
    k_ : the k that was used. The others are as in `RankSVM`.
    """

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        *,
        k: float | str = "auto",
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        warm_start: bool = False,
        kernel_memory: float = DEFAULT_KERNEL_MEMORY,
        random_state: Any = 0,
    ) -> None:
        self.alpha = alpha
        self.k = k
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.kernel_memory = kernel_memory
        self.random_state = random_state

    def _check_settings(self) -> None:
        super()._check_settings()
        require(self.k == "auto" or is_positive(self.k), "k", '"auto" or a number above zero', self.k)

    def _solver(self, space: Space, classes: Classes, start: Solution | None) -> Steps[Solution]:
        k = None if isinstance(self.k, str) else self.k
        total = classes.negative_weights.sum()
        require(k is None or k == 1 or k <= total * (1 + 1e-12), "k", f"at most the {total:g} negatives", k)
        return solve_toppush(space, classes, self.alpha, k, self.tol, self.max_iter, start)

    def _set_fitted(
        self, X: Matrix, label_values: NDArray[Any], classes: Classes, embedding: Embedding, solution: Solution
    ) -> Self:
        self.k_ = int(solution.k) if solution.k % 1 == 0 else float(solution.k)
        if solution.converged and not solution.w.any():
            warnings.warn("The two classes have the same mean, so no k ranks them and all scores tie.", stacklevel=3)
        return super()._set_fitted(X, label_values, classes, embedding, solution)
