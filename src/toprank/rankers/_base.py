"""What RankSVM and TopPush share: input checks, kernels, the threshold and prediction."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, slices
from toprank.rankers._embedding import Embedding, embed_kernel, embed_linear, embed_precomputed
from toprank.rankers._kernels import Kernel, scale_gamma
from toprank.rankers._lockstep import Steps, run_together
from toprank.rankers._problem import Classes, Floats, Matrix, Solution, check_weights, warn_not_converged
from toprank.rankers._spaces import Space

ARRAY_FORMAT = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
KERNELS = ("linear", "rbf", "poly", "polynomial", "precomputed")


class Ranker(ClassifierMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """A binary classifier that is trained for the order of its scores."""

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

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn to put the rows with the larger of the two labels on top. A weight of 2 equals a repeated row."""
        X, labels = self._check_training_data(X, y)
        weights = check_weights(sample_weight, len(labels))
        label_values = two_labels(labels)
        classes = Classes(labels == label_values[1], weights)
        embedding = self._embed(X, weights, [classes])
        [solution] = run_together([self._solver(embedding.space, classes, self._start_in(embedding.space))])
        return self._set_fitted(X, label_values, classes, embedding, solution)

    def decision_function(self, X: Matrix) -> Floats:
        """Scores, shifted so that the learned threshold is at zero. Higher is nearer the top."""
        check_is_fitted(self, "intercept_")
        X = validate_data(self, X, reset=False, **ARRAY_FORMAT)
        if hasattr(self, "coef_"):
            scores = linear_scores(X, self.coef_)
        elif self._kernel is None:
            scores = linear_scores(X[:, self.support_], self.dual_coef_)
        else:
            scores = self._kernel.times(X, self.support_vectors_, self.dual_coef_)
        return scores + self.intercept_

    def predict(self, X: Matrix) -> NDArray[Any]:
        """The positive label where `decision_function` is above zero, and the other label elsewhere."""
        above = self.decision_function(X) > 0
        return self.classes_[above.astype(np.intp)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    @abstractmethod
    def _solver(self, space: Space, classes: Classes, start: Solution | None) -> Steps[Solution]: ...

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

    def _embed(self, X: Matrix, weights: Floats, problems: list[Classes]) -> Embedding:
        """One space for all the problems that are to be solved on X."""
        if self.kernel == "linear":
            return embed_linear(X, self.kernel_memory * 1e6)
        if self.kernel == "precomputed":
            return embed_precomputed(X)
        gamma = scale_gamma(X, weights) if isinstance(self.gamma, str) else self.gamma
        kernel = Kernel("rbf" if self.kernel == "rbf" else "poly", gamma, self.degree, self.coef0)
        # Rare positives matter as much as all the negatives, so they get as many landmarks.
        landmark_weights = sum((np.abs(classes.contrast()) for classes in problems), np.zeros(len(weights)))
        return embed_kernel(X, kernel, landmark_weights, self.kernel_memory * 1e6, self._seed())

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _start_in(self, space: Space) -> Solution | None:
        start: Solution | None = getattr(self, "_warm", None)
        usable = self.warm_start and start is not None and len(start.w) == space.size
        return start if usable else None

    def _set_fitted(
        self, X: Matrix, label_values: NDArray[Any], classes: Classes, embedding: Embedding, solution: Solution
    ) -> Self:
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
        self.classes_ = label_values
        self.intercept_ = -balanced_threshold(classes, solution.scores)
        self.n_iter_ = max(solution.n_iter, 1)
        self._warm = solution if self.warm_start else None
        if not solution.converged:
            warn_not_converged(solution.n_iter)
        return self


def two_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """The negative and the positive label."""
    first = labels == labels[0]
    other = int(first.argmin())
    if first[other]:
        raise InputError(f"y has only one class, {labels[:1].tolist()[0]!r}. Ranking needs positives and negatives.")
    if not (first | (labels == labels[other])).all():
        kind = "continuous" if labels.dtype.kind == "f" and (labels % 1).any() else "multiclass"
        raise InputError(
            f"Only binary classification is supported, and y is {kind}. Give two label values, or use "
            "OneVsRestRanker to rank each of several classes against the rest."
        )
    try:
        return np.sort(labels[[0, other]])
    except TypeError:
        found = labels[[0, other]].tolist()
        raise InputError(f"The labels must be of one type, with none missing. Got {found}.") from None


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


def balanced_threshold(classes: Classes, scores: Floats) -> float:
    """The cut with the best balanced accuracy on the training rows, halfway between two scores."""
    contrast = classes.contrast()
    counted = np.flatnonzero(contrast)
    order = counted[np.argsort(scores[counted])]
    ranked = scores[order]
    # Scores that differ only by rounding are never separated, and near ties go to the highest cut.
    cuts = np.flatnonzero(np.diff(ranked) > 1e-7 * abs(contrast @ scores))
    if len(cuts) == 0:
        return float(ranked[-1])
    merit = -np.cumsum(contrast[order])[cuts]
    best = cuts[merit >= merit.max() - 1e-10][-1]
    return float(ranked[best] + ranked[best + 1]) / 2
