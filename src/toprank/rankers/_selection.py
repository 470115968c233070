"""Choose alpha and gamma by cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.evaluation.folds import grouped_folds
from toprank.progress import Progress, no_progress
from toprank.rankers._base import ARRAY_FORMAT, Ranker, is_positive, require, two_labels
from toprank.rankers._kernels import scale_gamma
from toprank.rankers._lockstep import run_together
from toprank.rankers._problem import Classes, Floats, Indices, Matrix, ZeroOptimumError, check_weights

GAMMA_FACTORS = (0.0625, 0.25, 1.0, 4.0)


class RankerCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A ranker with the alpha and gamma that score best on held-out folds, refitted to all rows.

    Each fold builds its kernel matrix once a gamma, and starts each alpha from the last one's solution.

    Parameters
    ----------
    estimator : a `RankSVM` or a `TopPush`.
    alphas : the alphas to try.
    gammas : the gammas to try with an RBF or polynomial kernel. By default 1/16, 1/4, 1 and 4 times the estimator's.
    cv : a number of stratified, shuffled folds, or any splitter of scikit-learn's.
    scoring : a scorer's name, or a scorer such as `toprank.metrics.scorer` makes.

    Attributes
    ----------
    alpha_, gamma_ : the choice. `gamma_` is None if the kernel has no gamma.
    alphas_, gammas_, cv_scores_ : what was tried, and the held-out scores, of shape (gammas, alphas, folds).
    best_estimator_ : the refitted ranker.
    """

    def __init__(
        self,
        estimator: Ranker,
        *,
        alphas: Sequence[float] = (10.0, 1.0, 0.1, 1e-2, 1e-3, 1e-4),
        gammas: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = "roc_auc",
    ) -> None:
        self.estimator = estimator
        self.alphas = alphas
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        progress: Progress = no_progress,
    ) -> Self:
        """Choose and refit. Rows that share a value in `groups` stay in one fold."""
        require(isinstance(self.estimator, Ranker), "estimator", "a RankSVM or a TopPush", self.estimator)
        features, labels = validate_data(self, X, y, **ARRAY_FORMAT)
        self.estimator._check_settings()
        self.classes_ = two_labels(labels)
        weights = check_weights(sample_weight, len(labels))
        self.alphas_, self.gammas_ = _grid("alphas", self.alphas)[::-1], self._gammas(features, weights)
        splits = self._splits(features, labels, weights, groups)
        scorer = check_scoring(self.estimator, self.scoring)

        self.cv_scores_ = np.full((len(self.gammas_), len(self.alphas_), len(splits)), np.nan)
        for done, (place, fold) in enumerate(np.ndindex(len(self.gammas_), len(splits)), start=1):
            train, test = splits[fold]
            seen, unseen = features[train], features[test]
            if self.estimator.kernel == "precomputed":
                seen, unseen = seen[:, train], unseen[:, train]
            weighted = {} if sample_weight is None else {"sample_weight": weights[test]}
            for step, model in enumerate(self._path(self.gammas_[place], seen, labels[train], weights[train])):
                self.cv_scores_[place, step, fold] = scorer(model, unseen, labels[test], **weighted)
            progress("Choosing alpha", done, len(self.gammas_) * len(splits))

        means = self.cv_scores_.mean(axis=2)
        if np.isnan(means).all():
            raise ZeroOptimumError('At this k the optimum is w = 0 in some fold, for every setting. Use k="auto".')
        # Ties go to the smoothest model.
        place, step = divmod(int(np.nanargmax(means)), len(self.alphas_))
        self.alpha_, self.gamma_ = self.alphas_[step], self.gammas_[place]
        self.best_estimator_ = self._model(self.gamma_).set_params(alpha=self.alpha_).fit(X, y, sample_weight)
        return self

    @property
    def coef_(self) -> Floats:
        return self.best_estimator_.coef_  # type: ignore[no-any-return]

    def decision_function(self, X: Matrix) -> Floats:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.decision_function(X)  # type: ignore[no-any-return]

    def predict(self, X: Matrix) -> NDArray[Any]:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)  # type: ignore[no-any-return]

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def _gammas(self, features: Matrix, weights: Floats) -> Sequence[float | None]:
        if self.estimator.kernel in ("linear", "precomputed"):
            return [None]
        if self.gammas is not None:
            return _grid("gammas", self.gammas)
        gamma = self.estimator.gamma
        return [
            factor * (scale_gamma(features, weights) if isinstance(gamma, str) else gamma) for factor in GAMMA_FACTORS
        ]

    def _splits(
        self, features: Matrix, labels: NDArray[Any], weights: Floats, groups: ArrayLike | None
    ) -> list[tuple[Indices, Indices]]:
        if isinstance(self.cv, int | np.integer):
            # Rows of weight zero form a stratum of their own, so that they do not stand in for a rare class.
            strata = (1 + (labels == self.classes_[1])) * (weights > 0)
            folds = grouped_folds(np.arange(len(labels)) if groups is None else groups, strata, int(self.cv))
            splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(self.cv)]
        else:
            splits = list(check_cv(self.cv, labels, classifier=True).split(features, labels, groups))
            names = None if groups is None else np.asarray(groups)
            if names is not None and any(np.intersect1d(names[train], names[test]).size for train, test in splits):
                raise InputError("This cv splits a group. Give a number of folds, or a splitter such as GroupKFold.")
        if any(len(np.unique(labels[rows][weights[rows] > 0])) < 2 for split in splits for rows in split):
            raise InputError("A fold has only one class. Use fewer folds, or more rows of the rare class.")
        return splits

    def _model(self, gamma: float | None) -> Ranker:
        model: Ranker = clone(self.estimator)
        model.gamma = gamma or model.gamma
        return model

    def _path(self, gamma: float | None, features: Matrix, labels: NDArray[Any], weights: Floats) -> Iterator[Ranker]:
        """The model at each alpha. There are none if TopPush's optimum is zero, which does not depend on alpha."""
        model, solution = self._model(gamma), None
        classes = Classes(labels == self.classes_[1], weights)
        embedding = model._embed(features, weights, [classes])
        for model.alpha in self.alphas_:
            try:
                [solution] = run_together([model._solver(embedding.space, classes, solution)])
            except ZeroOptimumError:
                return
            yield model._set_fitted(features, self.classes_, classes, embedding, solution)


def _grid(name: str, values: Sequence[float]) -> list[float]:
    usable = np.ndim(values) == 1 and len(values) > 0 and all(map(is_positive, values))
    require(usable, name, "a list of numbers above zero", values)
    return sorted(map(float, values))
