"""What the rankers share: input checks, kernels, the fitted attributes and scoring."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.evaluation.targets import check_weights
from toprank.rankers._arrays import BLOCK_SIZE, slices
from toprank.rankers._embedding import Embedding, embed_kernel, embed_linear, embed_precomputed
from toprank.rankers._kernels import Kernel, scale_gamma
from toprank.rankers._lockstep import Steps, run_together
from toprank.rankers._pair_solver import Pairs
from toprank.rankers._problem import Floats, Matrix, Solution, warn_not_converged
from toprank.rankers._spaces import Space

ARRAY_FORMAT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
KERNELS = ("linear", "rbf", "poly", "polynomial", "precomputed")


class Ranker(BaseEstimator, ABC):  # type: ignore[misc]
    """A linear or kernel scoring function that is trained for the order of its scores."""

    alpha: float
    kernel: str
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    max_iter: int
    warm_start: bool
    kernel_memory: float
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @abstractmethod
    def _pairs(self, labels: NDArray[Any], weights: Floats, qid: ArrayLike | None) -> Pairs:
        """Which rows belong above which."""

    @abstractmethod
    def _solver(self, space: Space, pairs: Any, start: Solution | None) -> Steps[Solution]: ...

    def _fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, qid: ArrayLike | None = None) -> Self:
        X, pairs, embedding = self._prepare(X, y, sample_weight, qid)
        [solution] = run_together([self._solver(embedding.space, pairs, self._start_in(embedding.space))])
        return self._set_fitted(X, pairs, embedding, solution)

    def _prepare(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, qid: ArrayLike | None
    ) -> tuple[Matrix, Pairs, Embedding]:
        """The part of a fit that does not depend on alpha."""
        X, labels = self._check_training_data(X, y)
        weights = check_weights(sample_weight, len(labels))
        pairs = self._pairs(labels, weights, qid)
        return X, pairs, self._embed(X, weights, [pairs])

    def _scores(self, X: Matrix) -> Floats:
        check_is_fitted(self, "n_iter_")
        X = validate_data(self, X, reset=False, **ARRAY_FORMAT)
        if hasattr(self, "coef_"):
            return linear_scores(X, self.coef_)
        if self._kernel is None:
            return linear_scores(X[:, self.support_], self.dual_coef_)
        return self._kernel.times(X, self.support_vectors_, self.dual_coef_)

    def _check_settings(self) -> None:
        for name in ("alpha", "tol", "kernel_memory"):
            require(is_positive(getattr(self, name)), name, "a number above zero", getattr(self, name))
        for name in ("max_iter", "degree"):
            value = getattr(self, name)
            require(isinstance(value, Integral) and is_positive(value), name, "a whole number above zero", value)
        require(self.kernel in KERNELS, "kernel", '"linear", "rbf", "poly" or "precomputed"', self.kernel)
        require(self.gamma == "scale" or is_positive(self.gamma), "gamma", '"scale" or above zero', self.gamma)
        require(self.coef0 == 0 or is_positive(self.coef0), "coef0", "zero or above", self.coef0)

    def _check_training_data(self, X: Matrix, y: ArrayLike) -> tuple[Matrix, NDArray[Any]]:
        self._check_settings()
        # A solver that reads X itself notices NaN in its first pass, which saves a pass here.
        computed = self.kernel not in ("linear", "precomputed")
        X, labels = validate_data(self, X, y, ensure_all_finite=computed, **ARRAY_FORMAT)
        return X, labels

    def _embed(self, X: Matrix, weights: Floats, problems: Sequence[Pairs]) -> Embedding:
        """One space for all the problems that are to be solved on X."""
        if self.kernel == "linear":
            return embed_linear(X, self.kernel_memory * 1e6)
        if self.kernel == "precomputed":
            return embed_precomputed(X)
        gamma = scale_gamma(X, weights) if isinstance(self.gamma, str) else self.gamma
        kernel = Kernel("rbf" if self.kernel == "rbf" else "poly", gamma, self.degree, self.coef0)
        # Rare positives matter as much as all the negatives, so they get as many landmarks.
        landmark_weights = sum((pairs.row_shares() for pairs in problems), np.zeros(len(weights)))
        return embed_kernel(X, kernel, landmark_weights, self.kernel_memory * 1e6, self._seed())

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _start_in(self, space: Space) -> Solution | None:
        start: Solution | None = getattr(self, "_warm", None)
        usable = self.warm_start and start is not None and len(start.w) == space.size
        return start if usable else None

    def _set_fitted(self, X: Matrix, pairs: Any, embedding: Embedding, solution: Solution) -> Self:
        """Become the model that `solution` describes."""
        for name in ("coef_", "dual_coef_", "support_", "support_vectors_", "gamma_"):
            if hasattr(self, name):
                delattr(self, name)
        coefficients = embedding.coefficients(solution.w)
        self._kernel = embedding.kernel
        if embedding.basis is None:
            self.coef_ = coefficients
        else:
            used = np.flatnonzero(coefficients) if coefficients.any() else np.arange(1)
            self.support_, self.dual_coef_ = embedding.basis[used], coefficients[used]
        if self._kernel is not None:
            self.support_vectors_, self.gamma_ = X[self.support_], self._kernel.gamma
        self.approximate_ = embedding.space.approximate
        self.n_iter_ = max(solution.n_iter, 1)
        self._warm = solution if self.warm_start else None
        if not solution.converged:
            warn_not_converged(solution.n_iter)
        return self


def linear_scores(X: Matrix, coefficients: Floats) -> Floats:
    """X @ coefficients in float64, without a float64 copy of X."""
    if isinstance(X, np.ndarray) and X.dtype != np.float64:
        return np.concatenate([X[rows] @ coefficients for rows in slices(len(X), BLOCK_SIZE // X.shape[1])])
    return np.asarray(X @ coefficients)


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf


def require(holds: bool, name: str, expected: str, value: Any) -> None:
    if not holds:
        raise InputError(f"{name} must be {expected}. Got {value!r}.")
