"""The RankSVM estimator."""

from typing import Any

from toprank.rankers._base import require
from toprank.rankers._binary import BinaryRanker
from toprank.rankers._lockstep import Steps
from toprank.rankers._pair_solver import SOLVERS
from toprank.rankers._problem import (
    DEFAULT_ALPHA,
    DEFAULT_KERNEL_MEMORY,
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Classes,
    Solution,
)
from toprank.rankers._spaces import Space


class RankSVM(BinaryRanker):
    """Train for AUC: put each positive above each negative.

    With scores s, it minimises `alpha/2 |w|^2` plus the mean, over all pairs of a positive and a negative, of
    `max(0, 1 - s_pos + s_neg)`, squared or not. For grades and queries, see `PairwiseRanker`.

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
    solver : {"auto", "pegasos"}, default="auto"
        "auto" is exact. "pegasos" is stochastic gradient descent, on 1,000 random pairs an iteration, and much slower.
    tol : float, default=1e-3
        The objective ends within this share of the optimum. Pegasos only estimates that.
    max_iter : int, default=10000
        The limit on iterations. Reaching it gives a `ConvergenceWarning`.
    warm_start : bool, default=False
        Start from the previous fit, which is faster along a path of falling alphas.
    kernel_memory : float, default=1000
        Megabytes for the kernel matrix. A larger one is approximated: see `approximate_`.
    random_state : int, RandomState or None, default=0
        Seeds Pegasos and the kernel approximation.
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

    Examples
    --------
    >>> from toprank import RankSVM
    >>> X, y = [[0.1], [0.4], [0.3], [0.9]], ["ok", "ok", "ok", "fraud"]
    >>> model = RankSVM(pos_label="fraud").fit(X, y)
    >>> model.decision_function([[0.2], [0.8], [0.5]]).argsort()[::-1]
    array([1, 2, 0])
    """

    def __init__(
        self,
        alpha: float = DEFAULT_ALPHA,
        *,
        loss: str = "squared_hinge",
        kernel: str = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        warm_start: bool = False,
        kernel_memory: float = DEFAULT_KERNEL_MEMORY,
        random_state: Any = 0,
        pos_label: Any = None,
    ) -> None:
        self.alpha = alpha
        self.loss = loss
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.kernel_memory = kernel_memory
        self.random_state = random_state
        self.pos_label = pos_label

    def _check_settings(self) -> None:
        super()._check_settings()
        require(self.loss in SOLVERS, "loss", '"squared_hinge" or "hinge"', self.loss)
        require(self.solver in ("auto", "pegasos"), "solver", '"auto" or "pegasos"', self.solver)

    def _solver(self, space: Space, pairs: Classes, start: Solution | None) -> Steps[Solution]:
        if self.solver == "pegasos":
            from toprank.rankers._pegasos import solve_pegasos

            return solve_pegasos(space, pairs, self.alpha, self.tol, self.max_iter, self.loss != "hinge", self._seed())
        return SOLVERS[self.loss](space, pairs, self.alpha, self.tol, self.max_iter, start)
