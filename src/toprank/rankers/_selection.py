"""Choose alpha and gamma by cross-validation."""

from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array, get_tags, indexable
from sklearn.utils.metadata_routing import UNUSED, get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from toprank.errors import InputError
from toprank.evaluation.folds import grouped_folds
from toprank.evaluation.targets import check_grades, check_weights, query_numbers
from toprank.progress import Progress, no_progress
from toprank.rankers._base import ARRAY_FORMAT, Ranker, is_positive, require
from toprank.rankers._binary import BinaryRanker, two_labels
from toprank.rankers._kernels import scale_gamma
from toprank.rankers._lockstep import run_together
from toprank.rankers._problem import Floats, Indices, Matrix, ZeroOptimumError

GAMMA_FACTORS = (0.0625, 0.25, 1.0, 4.0)

Metadata = dict[str, NDArray[Any]]
"""`sample_weight` and `qid`, where they were given."""


class RankerCV(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A ranker with the alpha and gamma that score best in cross-validation, refitted to all rows.

    Each fold builds its kernel matrix once a gamma, and starts each alpha from the last one's solution.

    Parameters
    ----------
    estimator : RankSVM, TopPush, PairwiseRanker, or a Pipeline that ends in one
        A Pipeline's other steps are fitted anew on each fold.
    alphas : sequence of float, default=(10, 1, 0.1, 0.01, 0.001, 0.0001)
        The alphas to try.
    gammas : sequence of float, default=None
        The gammas to try with an RBF or polynomial kernel. By default 1/16, 1/4, 1 and 4 times the ranker's.
    cv : int or a scikit-learn splitter, default=5
        A number gives shuffled, stratified folds that never split a group or a query. A splitter that does is refused.
        If the rare class lies in fewer rows or groups than that, there are only as many folds.
    scoring : str or callable, default=None
        A scorer's name, or a scorer such as `toprank.metrics.scorer` makes. By default the ranker's own `score`: the
        AUC, or for `PairwiseRanker` the pairwise accuracy.

    Attributes
    ----------
    best_estimator_ : estimator
        The refitted ranker or Pipeline.
    best_params_ : dict
        The choice, as `best_estimator_.set_params` takes it.
    best_score_ : float
        Its mean held-out score. It is the best of many, so it is optimistic.
    cv_results_ : dict of arrays
        One entry a setting, with `GridSearchCV`'s keys for parameters and test scores. `best_index_` is the choice.
    alpha_, gamma_ : float
        The choice. `gamma_` is None if the kernel has no gamma.
    alphas_, gammas_ : list of float
        What was tried.
    cv_scores_ : ndarray of shape (n_gammas, n_alphas, n_folds)
        The held-out scores.
    coef_, classes_, approximate_
        Those of the refitted ranker.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from toprank import RankerCV, RankSVM
    >>> pipeline = make_pipeline(StandardScaler(), RankSVM())
    >>> RankerCV(pipeline, alphas=[100, 0.1]).fit(*load_breast_cancer(return_X_y=True)).best_params_
    {'ranksvm__alpha': 0.1}
    """

    __metadata_request__fit: ClassVar = {"qid": True, "groups": True, "progress": UNUSED}
    __metadata_request__score: ClassVar = {"qid": True}

    def __init__(
        self,
        estimator: Any,
        *,
        alphas: Sequence[float] = (10.0, 1.0, 0.1, 1e-2, 1e-3, 1e-4),
        gammas: Sequence[float] | None = None,
        cv: Any = 5,
        scoring: Any = None,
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
        *,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Choose and refit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Whatever the estimator takes.
        y : array-like of shape (n_samples,)
            Two labels, or grades for a `PairwiseRanker`.
        sample_weight : array-like of shape (n_samples,), default=None
            Goes to the ranker, and to the scorer if it takes weights.
        groups : array-like of shape (n_samples,), default=None
            Rows that share a value stay in one fold. By default the queries.
        progress : callable, default=no_progress
            Called with the name of the step, the paths fitted and their number.
        qid : array-like of shape (n_samples,), default=None
            The query of each row, for a `PairwiseRanker`.

        Returns
        -------
        self
        """
        best = clone(self.estimator)
        steps, ranker, prefix = _split_pipeline(best)
        require(isinstance(ranker, Ranker), "estimator", "a ranker of toprank, or a Pipeline that ends in one", ranker)
        binary = isinstance(ranker, BinaryRanker)
        if binary and qid is not None:
            raise InputError("qid needs a PairwiseRanker. To keep rows together in a fold, pass groups.")
        ranker._check_settings()
        self.alphas_ = _grid("alphas", self.alphas)[::-1]
        validate_data(self, X, y, skip_check_array=True)
        if not (steps or hasattr(X, "iloc")):
            X = check_array(X, ensure_min_samples=2, **ARRAY_FORMAT)
        X, y = indexable(X, y if binary else check_grades(y))
        given = {"sample_weight": sample_weight, "qid": qid}
        metadata = {name: np.asarray(values) for name, values in given.items() if values is not None}
        weights = check_weights(sample_weight, len(np.asarray(y)))
        metadata |= {} if sample_weight is None else {"sample_weight": weights}

        transformed = _fit_steps(steps, X, y, metadata)
        features, labels = clone(ranker)._check_training_data(transformed, y)
        self.gammas_ = self._gammas(ranker, features, weights)
        # The folds must agree on the positive class, even if another label is the majority in one.
        fixed = {"pos_label": two_labels(labels, ranker.pos_label)[1]} if binary else {}
        splits = self._splits(features, labels, weights, binary, groups, qid)

        self.cv_scores_ = np.full((len(self.gammas_), len(self.alphas_), len(splits)), np.nan)
        for fold, (train, test) in enumerate(splits):
            fold_steps, model, _ = _split_pipeline(clone(self.estimator))
            of_train, of_test = ({name: values[rows] for name, values in metadata.items()} for rows in (train, test))
            X_train, X_test = _safe_indexing(X, train), _safe_indexing(X, test)
            if get_tags(self.estimator).input_tags.pairwise:
                X_train, X_test = _safe_indexing(X_train, train, axis=1), _safe_indexing(X_test, train, axis=1)
            X_train = _fit_steps(fold_steps, X_train, labels[train], of_train)
            for step in fold_steps:
                X_test = step.transform(X_test)
            for place, gamma in enumerate(self.gammas_):
                model.set_params(gamma=gamma or ranker.gamma, **fixed)
                for index, fitted in enumerate(self._path(model, X_train, labels[train], of_train)):
                    self.cv_scores_[place, index, fold] = self._score(fitted, X_test, labels[test], of_test)
                progress("Choosing alpha", fold * len(self.gammas_) + place + 1, len(splits) * len(self.gammas_))

        self._choose(prefix)
        best.set_params(**self.best_params_)
        ranker.fit(transformed, y, **metadata)
        self.best_estimator_ = best
        return self

    @property
    def coef_(self) -> Any:
        return self._best_ranker().coef_

    @property
    def classes_(self) -> Any:
        return self._best_ranker().classes_

    @property
    def approximate_(self) -> Any:
        return self._best_ranker().approximate_

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Matrix) -> Any:
        """The scores of `best_estimator_`."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.decision_function(X)

    def predict(self, X: Matrix) -> Any:
        """The labels of `best_estimator_`, or a `PairwiseRanker`'s scores."""
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)

    def score(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None, *, qid: ArrayLike | None = None
    ) -> float:
        """The score of `best_estimator_` by `scoring`."""
        check_is_fitted(self, "best_estimator_")
        steps, ranker, _ = _split_pipeline(self.best_estimator_)
        for step in steps:
            X = step.transform(X)
        given = {"sample_weight": sample_weight, "qid": qid}
        return self._score(ranker, X, y, {name: values for name, values in given.items() if values is not None})

    def __sklearn_tags__(self) -> Any:
        tags = get_tags(self.estimator)
        tags.target_tags.required = True
        return tags

    def _best_ranker(self) -> Any:
        return _split_pipeline(self.best_estimator_)[1]

    def _gammas(self, ranker: Ranker, features: Matrix, weights: Floats) -> Sequence[float | None]:
        if ranker.kernel in ("linear", "precomputed"):
            return [None]
        if self.gammas is not None:
            return _grid("gammas", self.gammas)
        gamma = scale_gamma(features, weights) if isinstance(ranker.gamma, str) else ranker.gamma
        return [factor * gamma for factor in GAMMA_FACTORS]

    def _splits(
        self, features: Matrix, labels: NDArray[Any], weights: Floats, binary: bool, groups: Any, qid: Any
    ) -> list[tuple[Indices, Indices]]:
        queries = query_numbers(qid, len(labels))
        kept_together = {"group": groups, "query": None if qid is None else queries}
        groups = kept_together["query"] if groups is None else groups
        if isinstance(self.cv, int | np.integer):
            # Rows of weight zero form a stratum of their own, so that they do not stand in for a rare class.
            lowest = labels == (np.unique(labels)[0] if binary else _lowest_grades(labels, queries, weights))
            strata = np.where(lowest, 1, 2) * (weights > 0)
            names = np.arange(len(labels)) if groups is None else np.asarray(groups)
            n_folds = min(int(self.cv), max(2, min(len(np.unique(names[strata == kind])) for kind in (1, 2))))
            folds = grouped_folds(names, strata, n_folds)
            splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(n_folds)]
        else:
            splits = list(check_cv(self.cv, labels, classifier=binary).split(features, labels, groups))
        for kind, ids in kept_together.items():
            if ids is not None and any(np.isin(np.take(ids, a), np.take(ids, b)).any() for a, b in splits):
                raise InputError(
                    f"This cv splits a {kind}. Give a number of folds, or a splitter such as GroupKFold, and groups "
                    "that hold whole queries."
                )
        if any(len(np.unique(labels[rows][weights[rows] > 0])) < 2 for split in splits for rows in split):
            raise InputError("A fold has only one class. Give more rows or groups of the rare class, or another cv.")
        return splits

    def _path(self, model: Ranker, X: Matrix, labels: NDArray[Any], metadata: Metadata) -> Iterator[Ranker]:
        """The model at each alpha. There are none if TopPush's optimum is zero, which does not depend on alpha."""
        X, pairs, embedding = model._prepare(X, labels, metadata.get("sample_weight"), metadata.get("qid"))
        solution = None
        for model.alpha in self.alphas_:
            try:
                [solution] = run_together([model._solver(embedding.space, pairs, solution)])
            except ZeroOptimumError:
                return
            yield model._set_fitted(X, pairs, embedding, solution)

    def _score(self, ranker: Any, X: Matrix, y: ArrayLike, metadata: dict[str, Any]) -> float:
        # scikit-learn's own "roc_auc" takes the last label in sorted order as positive, whatever pos_label says.
        if self.scoring is None or (self.scoring == "roc_auc" and isinstance(ranker, BinaryRanker)):
            return float(ranker.score(X, y, **metadata))
        scorer = check_scoring(ranker, self.scoring)
        accepted = set(signature(scorer).parameters)
        if hasattr(scorer, "get_metadata_routing"):
            accepted |= get_routing_for_object(scorer).consumes("score", metadata)
        return float(scorer(ranker, X, y, **{name: metadata[name] for name in accepted & set(metadata)}))

    def _choose(self, prefix: str) -> None:
        scores = self.cv_scores_.reshape(-1, self.cv_scores_.shape[2])
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ZeroOptimumError('At this k the optimum is w = 0 in some fold, for every setting. Use k="auto".')
        settings = [
            {f"{prefix}alpha": alpha} | ({} if gamma is None else {f"{prefix}gamma": gamma})
            for gamma in self.gammas_
            for alpha in self.alphas_
        ]
        self.cv_results_ = {
            **{f"param_{name}": np.array([setting[name] for setting in settings]) for name in settings[0]},
            "params": settings,
            **{f"split{fold}_test_score": column for fold, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), method="min").astype(np.int32),
        }
        # Ties go to the smoothest model.
        self.best_index_ = int(np.nanargmax(means))
        self.best_params_, self.best_score_ = settings[self.best_index_], float(means[self.best_index_])
        self.alpha_, self.gamma_ = self.best_params_[f"{prefix}alpha"], self.best_params_.get(f"{prefix}gamma")


def _split_pipeline(estimator: Any) -> tuple[list[Any], Any, str]:
    """The transformers, the last estimator, and the prefix of its parameters' names."""
    if not isinstance(estimator, Pipeline):
        return [], estimator, ""
    *first, (name, last) = estimator.steps
    steps, ranker, prefix = _split_pipeline(last)
    return [step for _, step in first if step not in (None, "passthrough")] + steps, ranker, f"{name}__{prefix}"


def _fit_steps(steps: list[Any], X: Matrix, y: ArrayLike, metadata: Metadata) -> Matrix:
    """Fit transformers in turn, each with the metadata that it requests."""
    for step in steps:
        requested = get_routing_for_object(step).consumes("fit_transform", metadata)
        X = step.fit_transform(X, y, **{name: metadata[name] for name in requested})
    return X


def _lowest_grades(grades: Floats, queries: Indices, weights: Floats) -> Floats:
    """For each row, the lowest grade in its query."""
    lowest = np.full(queries.max() + 1, np.inf)
    np.minimum.at(lowest, queries[weights > 0], grades[weights > 0])
    return lowest[queries]


def _grid(name: str, values: Sequence[float]) -> list[float]:
    usable = np.ndim(values) == 1 and len(values) > 0 and all(map(is_positive, values))
    require(usable, name, "a list of numbers above zero", values)
    return sorted(map(float, values))
