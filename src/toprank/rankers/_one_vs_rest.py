"""Rank each of several classes against the rest."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.progress import Progress, no_progress
from toprank.rankers._base import ARRAY_FORMAT, Ranker, linear_scores, require
from toprank.rankers._lockstep import Steps, run_together
from toprank.rankers._problem import Classes, Floats, Matrix, Solution, ZeroOptimumError, check_weights


class OneVsRestRanker(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One copy of a ranker for each class. The copies share the kernel matrix and each pass over the data.

    Parameters
    ----------
    estimator : a `RankSVM` or a `TopPush`.

    Attributes
    ----------
    classes_ : the labels, or the column numbers if y was a table.
    estimators_ : the fitted ranker of each class.
    coef_ : shape (n_classes, n_features), for the linear kernel.
    """

    def __init__(self, estimator: Ranker) -> None:
        self.estimator = estimator

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, progress: Progress = no_progress
    ) -> Self:
        """Fit to one label a row, or to a table of 0 and 1 with a column for each class, which may overlap."""
        require(isinstance(self.estimator, Ranker), "estimator", "a RankSVM or a TopPush", self.estimator)
        self.estimator._check_settings()
        X, labels = validate_data(self, X, y, multi_output=True, **ARRAY_FORMAT)
        labels = labels.toarray() if sparse.issparse(labels) else labels
        self._table = labels.ndim == 2 and bool(np.isin(labels, (0, 1)).all())
        if self._table:
            self.classes_, members = np.arange(labels.shape[1]), labels.T == 1
        elif (kind := type_of_target(labels, input_name="y")) in ("binary", "multiclass"):
            self.classes_ = np.unique(labels)
            members = labels.ravel() == self.classes_[:, None]
        else:
            raise InputError(f"y must be one class label a row, or a table of 0 and 1. Got {kind} values.")

        weights = check_weights(sample_weight, X.shape[0])
        problems = [Classes(positive, weights) for positive in members]
        embedding = self.estimator._embed(X, weights, problems)
        solvers = [
            _naming(label, self.estimator._solver(embedding.space, classes, None))
            for label, classes in zip(self.classes_, problems, strict=True)
        ]
        solutions = run_together(solvers, lambda done: progress("Fitting rankers", done, len(solvers)))
        self.estimators_ = [
            clone(self.estimator)._set_fitted(X, np.array([0, 1]), classes, embedding, solution)
            for classes, solution in zip(problems, solutions, strict=True)
        ]
        for estimator in self.estimators_:
            vars(estimator).update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        return self

    @property
    def coef_(self) -> Floats:
        return np.array([estimator.coef_ for estimator in self.estimators_])

    def decision_function(self, X: Matrix) -> Floats:
        """Each class's scores, of shape (n_samples, n_classes), also when there are two classes."""
        check_is_fitted(self, "estimators_")
        X = validate_data(self, X, reset=False, **ARRAY_FORMAT)
        first = self.estimators_[0]
        intercepts = np.array([estimator.intercept_ for estimator in self.estimators_])
        if hasattr(first, "coef_"):
            return np.asarray(linear_scores(X, self.coef_.T) + intercepts)

        # The classes' support rows overlap, and each is evaluated once.
        support = np.concatenate([estimator.support_ for estimator in self.estimators_])
        rows, seen_at = np.unique(support, return_index=True)
        coefficients = np.zeros((len(rows), len(self.estimators_)))
        for column, estimator in zip(coefficients.T, self.estimators_, strict=True):
            column[np.searchsorted(rows, estimator.support_)] = estimator.dual_coef_
        if first._kernel is None:
            return np.asarray(linear_scores(X[:, rows], coefficients) + intercepts)
        vectors = _stack([estimator.support_vectors_ for estimator in self.estimators_])[seen_at]
        return np.asarray(first._kernel.times(X, vectors, coefficients) + intercepts)

    def predict(self, X: Matrix) -> NDArray[Any]:
        """The class that scores highest, or a table of 0 and 1 if y was one."""
        scores = self.decision_function(X)
        return np.asarray((scores > 0).astype(int) if self._table else self.classes_[scores.argmax(axis=1)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_label = True
        return tags


def _naming(label: Any, solver: Steps[Solution]) -> Steps[Solution]:
    try:
        return (yield from solver)
    except ZeroOptimumError as error:
        raise ZeroOptimumError(f"Class {label}: {error}") from None


def _stack(blocks: list[Matrix]) -> Matrix:
    return np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else sparse.vstack(blocks, format="csr")
