"""The PairwiseRanker estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.evaluation.targets import check_grades, order_codes, query_numbers, require_qid
from toprank.metrics import pairwise_accuracy
from toprank.rankers._base import Ranker, require
from toprank.rankers._lockstep import Steps
from toprank.rankers._pair_solver import SOLVERS, Pairs
from toprank.rankers._problem import (
    DEFAULT_ALPHA,
    DEFAULT_KERNEL_MEMORY,
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Classes,
    Floats,
    Matrix,
    Solution,
)
from toprank.rankers._spaces import Space


class PairwiseRanker(Ranker):
    """Learning to rank: RankSVM for relevance grades, within queries.

    With scores s, it minimises `alpha/2 |w|^2` plus the mean, over all pairs of rows of one query with different
    grades, of `max(0, 1 - s_higher + s_lower)`, squared or not. With two grades and one query it equals `RankSVM`.

    Parameters
    ----------
    alpha : float, default=1e-3
        The strength of the L2 penalty.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The hinge is less swayed by a few badly misranked rows.
    kernel : {"linear", "rbf", "poly", "precomputed"}, default="linear"
        "rbf" is `exp(-gamma |x - z|^2)`, and "poly" is `(gamma x.z + coef0)^degree`.
    gamma : float or "scale", default="scale"
        "scale" is `1 / (n_features * X.var())`.
    degree : int, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    tol : float, default=1e-3
        The objective ends within this share of the optimum.
    max_iter : int, default=10000
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.
    warm_start : bool, default=False
        Start from the previous fit, which is faster along a path of falling alphas.
    kernel_memory : float, default=1000
        Megabytes for the kernel matrix. A larger one is approximated: see `approximate_`.
    random_state : int, RandomState or None, default=0
        Seeds the kernel approximation.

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
    n_queries_ : int
        The number of queries in the training rows.

    Examples
    --------
    >>> from toprank.rankers import PairwiseRanker
    >>> X, grades, qid = [[1.0], [2.0], [3.0], [8.0], [9.0]], [0, 1, 2, 0, 1], ["a", "a", "a", "b", "b"]
    >>> model = PairwiseRanker().fit(X, grades, qid=qid)
    >>> model.predict([[5.0], [7.0], [6.0]]).argsort()[::-1]
    array([1, 2, 0])
    >>> model.score(X, grades, qid=qid)
    1.0
    """

    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        *,
        loss: str = "squared_hinge",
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
        self.loss = loss
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.kernel_memory = kernel_memory
        self.random_state = random_state

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, *, qid: ArrayLike | None = None
    ) -> Self:
        """Learn to put the higher grades of each query on top.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, or the square kernel matrix if `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Relevance grades: numbers or an ordered pandas Categorical. Only their order counts.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals a repeated row, so a pair weighs the product of its rows' weights.
        qid : array-like of shape (n_samples,), default=None
            The query of each row, as numbers or text, in any order. By default all rows are one query.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, qid)

    def predict(self, X: Matrix) -> Floats:
        """One score a row. Within a query, higher is nearer the top."""
        return self._scores(X)

    def score(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, *, qid: ArrayLike | None = None
    ) -> float:
        """The share of the pairs within queries that `predict(X)` orders rightly: `metrics.pairwise_accuracy`."""
        require_qid(self, qid)
        return pairwise_accuracy(np.ravel(check_grades(y)), self.predict(X), qid=qid, sample_weight=sample_weight)

    def _check_settings(self) -> None:
        super()._check_settings()
        require(self.loss in SOLVERS, "loss", '"squared_hinge" or "hinge"', self.loss)

    def _check_training_data(self, X: Matrix, y: Any) -> tuple[Matrix, NDArray[Any]]:
        grades: Any = None if y is None else check_grades(y)
        return super()._check_training_data(X, grades)

    def _pairs(self, labels: NDArray[Any], weights: Floats, qid: ArrayLike | None) -> Pairs:
        queries, grades = query_numbers(qid, len(labels)), order_codes(labels)
        self.n_queries_ = int(np.count_nonzero(np.bincount(queries)))
        if self.n_queries_ == 1 and np.count_nonzero(np.bincount(grades)) == 2:
            return Classes(grades > 0, weights)
        from toprank.rankers._queries import Queries  # Loads Numba.

        return Queries(queries, grades, weights)

    def _solver(self, space: Space, pairs: Pairs, start: Solution | None) -> Steps[Solution]:
        return SOLVERS[self.loss](space, pairs, self.alpha, self.tol, self.max_iter, start)
