"""Rank each of several classes against the rest."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.evaluation.targets import check_weights
from toprank.metrics import roc_auc
from toprank.progress import Progress, no_progress
from toprank.rankers._base import ARRAY_FORMAT, linear_scores, require
from toprank.rankers._binary import BinaryRanker
from toprank.rankers._lockstep import Steps, run_together
from toprank.rankers._problem import Classes, Floats, Matrix, Solution, ZeroOptimumError


class OneVsRestRanker(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One copy of a ranker for each class. The copies share the kernel matrix and each pass over the data.

    Parameters
    ----------
    estimator : RankSVM or TopPush
        The ranker to copy. Its `pos_label` is not used.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, or the column numbers if y was a table.
    estimators_ : list of estimators
        The fitted ranker of each class.
    coef_ : ndarray of shape (n_classes, n_features)
        Their weights, for the linear kernel.
    approximate_ : bool
        Whether the kernel matrix was approximated, as in `RankSVM`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from toprank import OneVsRestRanker, RankSVM
    >>> X, y = load_iris(return_X_y=True)
    >>> OneVsRestRanker(RankSVM()).fit(X, y).decision_function(X).shape
    (150, 3)
    """

    __metadata_request__fit: ClassVar = {"progress": UNUSED}

    def __init__(self, estimator: BinaryRanker) -> None:
        self.estimator = estimator

    def fit(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, progress: Progress = no_progress
    ) -> Self:
        """Fit to one label a row, or to a table of 0 and 1 with a column for each class, which may overlap.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, or the square kernel matrix if the kernel is "precomputed".
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            The labels, or the table.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals a repeated row.
        progress : callable, default=no_progress
            Called with the name of the step, the classes fitted and their number.

        Returns
        -------
        self
        """
        require(isinstance(self.estimator, BinaryRanker), "estimator", "a RankSVM or a TopPush", self.estimator)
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
            raise InputError(
                f"Unknown label type: y must be one class label a row, or a table of 0 and 1. Got {kind} values."
            )

        weights = check_weights(sample_weight, X.shape[0])
        problems = [Classes(positive, weights) for positive in members]
        embedding = self.estimator._embed(X, weights, problems)
        solvers = [
            _with_class_in_errors(label, self.estimator._solver(embedding.space, classes, None))
            for label, classes in zip(self.classes_, problems, strict=True)
        ]
        solutions = run_together(solvers, lambda done: progress("Fitting rankers", done, len(solvers)))
        self.estimators_ = [
            clone(self.estimator).set_params(pos_label=None)._set_fitted(X, classes, embedding, solution)
            for classes, solution in zip(problems, solutions, strict=True)
        ]
        self.approximate_ = embedding.space.approximate
        for estimator in self.estimators_:
            estimator.classes_ = np.array([0, 1])
            vars(estimator).update({name: value for name, value in vars(self).items() if name.endswith("_in_")})
        return self

    @property
    def coef_(self) -> Floats:
        return np.array([estimator.coef_ for estimator in self.estimators_])

    def decision_function(self, X: Matrix) -> Floats:
        """Each class's scores, of shape (n_samples, n_classes).

        For two labels it is one score a row, as scikit-learn expects: how far `classes_[1]` leads, halved.
        """
        scores = self._scores(X)
        return scores if self._table or len(self.classes_) > 2 else (scores[:, 1] - scores[:, 0]) / 2

    def predict(self, X: Matrix) -> NDArray[Any]:
        """The class that scores highest, or a table of 0 and 1 if y was one."""
        scores = self._scores(X)
        return np.asarray((scores > 0).astype(int) if self._table else self.classes_[scores.argmax(axis=1)])

    def score(self, X: Matrix, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean AUC of the classes, each against the rest. A class that `y` has in no row or in all is left out."""
        scores, labels = self._scores(X), y.toarray() if sparse.issparse(y) else np.asarray(y)
        members = labels.T == 1 if self._table else labels.ravel() == self.classes_[:, None]
        weights = check_weights(sample_weight, len(labels))
        aucs = [
            roc_auc(member, column, sample_weight=weights)
            for member, column in zip(members, scores.T, strict=True)
            if weights[member].any() and weights[~member].any()
        ]
        if not aucs:
            raise InputError("y has only one class. The AUC needs positives and negatives.")
        return float(np.mean(aucs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _scores(self, X: Matrix) -> Floats:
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


def _with_class_in_errors(label: Any, solver: Steps[Solution]) -> Steps[Solution]:
    try:
        return (yield from solver)
    except ZeroOptimumError as error:
        raise ZeroOptimumError(f"Class {label}: {error}") from None


def _stack(blocks: list[Matrix]) -> Matrix:
    return np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else sparse.vstack(blocks, format="csr")
