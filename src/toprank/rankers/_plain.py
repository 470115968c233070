"""RankSVM as a plain function, for programs that cannot wait for scikit-learn to import."""

import numpy as np
from numpy.typing import ArrayLike

from toprank.errors import InputError
from toprank.evaluation.targets import check_weights
from toprank.rankers._embedding import embed_linear, embed_precomputed
from toprank.rankers._lockstep import run_together
from toprank.rankers._pair_solver import solve_squared_hinge
from toprank.rankers._problem import (
    DEFAULT_ALPHA,
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    Classes,
    Floats,
    warn_not_converged,
)


def ranksvm_coef(
    X: ArrayLike,
    positive: ArrayLike,
    alpha: float = DEFAULT_ALPHA,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = DEFAULT_TOL,
    precomputed: bool = False,
) -> Floats:
    """The `coef_` of `RankSVM(alpha)`, without the second that scikit-learn takes to import.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Dense features, or a square kernel matrix if `precomputed`.
    positive : array-like of shape (n_samples,)
        True or 1 for the rows to put on top.
    alpha : float, default=1e-3
        The strength of the L2 penalty.
    sample_weight : array-like of shape (n_samples,), default=None
        Keyword-only, like the next two. A weight of 2 equals a repeated row.
    tol : float, default=1e-3
        The objective ends within this share of the optimum.
    precomputed : bool, default=False
        Whether `X` is a kernel matrix.

    Returns
    -------
    ndarray of shape (n_features,)
        The weights. With `precomputed`, one coefficient for each row.

    Examples
    --------
    >>> from toprank.rankers import ranksvm_coef
    >>> ranksvm_coef([[0.0], [1.0]], [False, True], alpha=2, sample_weight=[1, 3]).round(2)
    array([0.5])
    """
    features, labels = np.asarray(X), np.asarray(positive)
    if features.ndim != 2 or labels.shape != features.shape[:1]:
        raise InputError(f"Give a table of features and one label a row. Got shapes {features.shape}, {labels.shape}.")
    if not ((labels == 0) | (labels == 1)).all():
        raise InputError("positive must hold only True and False, or 1 and 0. RankSVM takes other labels.")
    if not (0 < alpha < np.inf and tol > 0):
        raise InputError(f"alpha and tol must be above zero. Got {alpha} and {tol}.")
    features = features if features.dtype == np.float32 else features.astype(np.float64, copy=False)
    embedding = embed_precomputed(features) if precomputed else embed_linear(features, memory=0)
    classes = Classes(labels == 1, check_weights(sample_weight, len(labels)))
    [solution] = run_together([solve_squared_hinge(embedding.space, classes, alpha, tol, DEFAULT_MAX_ITER)])
    if not solution.converged:
        warn_not_converged(solution.n_iter)
    return embedding.coefficients(solution.w)
