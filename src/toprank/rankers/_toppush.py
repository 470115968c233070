"""The TopPush estimator."""

import warnings
from typing import Any, Self

from toprank.rankers._base import is_positive, require
from toprank.rankers._binary import BinaryRanker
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


class TopPush(BinaryRanker):
    """Train for the very top: push the positives above the highest negatives.

    With scores s, it minimises `alpha/2 |w|^2` plus the mean, over the positives, of `max(0, 1 + t - s_pos)^2`,
    where t is the mean of the k highest negative scores.

    Parameters
    ----------
    alpha : float, default=1e-3
        The strength of the L2 penalty.
    k : float or "auto", default="auto"
        How many negatives t averages, counted by weight. 1 is the highest negative alone. If the classes overlap, the
        optimum at a small k is w = 0: "auto" then raises k, while a given k raises `ZeroOptimumError`.
    kernel : {"linear", "rbf", "poly", "precomputed"}, default="linear"
        "rbf" is `exp(-gamma |x - z|^2)`, and "poly" is `(gamma x.z + coef0)^degree`.
    gamma : float or "scale", default="scale"
        "scale" is `1 / (n_features * X.var())`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    tol : float, default=1e-3
        The objective, and its gain over w = 0, end within this share of the optimum's.
    max_iter : int, default=10000
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.
    warm_start : bool, default=False
        Start from the previous fit, which is faster along a path of falling alphas.
    kernel_memory : float, default=1000
        Megabytes for the kernel matrix. A larger one is approximated: see `approximate_`.
    random_state : int, RandomState or None, default=0
        Seeds the kernel approximation.
    pos_label : int, bool or str, default=None
        The class to put on top. By default the larger label, which is refused if it is a word and the majority.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights, for the linear kernel.
    support_, dual_coef_ : ndarray of shape (n_support,)
        For other kernels, the training rows that the score is built from, and their coefficients.
    support_vectors_ : array or sparse matrix of shape (n_support, n_features)
        Those rows, for "rbf" and "poly".
    gamma_ : float
        The gamma used, for "rbf" and "poly".
    approximate_ : bool
        Whether the kernel matrix outgrew `kernel_memory`, past 11,180 rows by default, and was replaced by a Nystroem
        approximation on the rows in `support_`.
    n_iter_ : int
        The iterations used.
    classes_ : ndarray of shape (2,)
        The negative and the positive label, in that order.
    intercept_ : float
        Minus the threshold with the best balanced accuracy on the training rows.
    k_ : int or float
        The k that was used.

    Examples
    --------
    >>> from toprank import TopPush
    >>> X, y = [[0.1], [0.4], [0.3], [0.9]], ["ok", "ok", "ok", "fraud"]
    >>> model = TopPush(pos_label="fraud").fit(X, y)
    >>> model.decision_function([[0.2], [0.8], [0.5]]).argsort()[::-1]
    array([1, 2, 0])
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
        pos_label: Any = None,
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
        self.pos_label = pos_label

    def _check_settings(self) -> None:
        super()._check_settings()
        require(self.k == "auto" or is_positive(self.k), "k", '"auto" or a number above zero', self.k)

    def _solver(self, space: Space, pairs: Classes, start: Solution | None) -> Steps[Solution]:
        k = None if isinstance(self.k, str) else self.k
        total = pairs.negative_weights.sum()
        require(k is None or k == 1 or k <= total * (1 + 1e-12), "k", f"at most the {total:g} negatives", k)
        return solve_toppush(space, pairs, self.alpha, k, self.tol, self.max_iter, start)

    def _set_fitted(self, X: Matrix, pairs: Classes, embedding: Embedding, solution: Solution) -> Self:
        self.k_ = int(solution.k) if solution.k % 1 == 0 else float(solution.k)
        if solution.converged and not solution.w.any():
            warnings.warn("The two classes have the same mean, so no k ranks them and all scores tie.", stacklevel=3)
        return super()._set_fitted(X, pairs, embedding, solution)
