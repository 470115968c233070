"""What RankSVM and TopPush share as classifiers: the positive class, the threshold and prediction."""

import inspect
import traceback
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import roc_auc_score

from toprank.errors import InputError
from toprank.evaluation.targets import positive_label
from toprank.metrics import roc_auc
from toprank.rankers._base import Ranker
from toprank.rankers._embedding import Embedding
from toprank.rankers._problem import Classes, Floats, Matrix, Solution


class BinaryRanker(ClassifierMixin, Ranker):  # type: ignore[misc]
    """A ranker that puts one of two classes on top."""

    pos_label: Any

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn to put the positive class on top.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The features, or the square kernel matrix if `kernel="precomputed"`.
        y : array-like of shape (n_samples,)
            Two distinct labels. See `pos_label`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 equals a repeated row.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight)

    def decision_function(self, X: Matrix) -> Floats:
        """One score a row, with the learned threshold at zero. Higher is nearer the top, for any `pos_label`."""
        scores = self._scores(X) + self.intercept_
        _refuse_inversion(*self.classes_.tolist())
        return scores

    def predict(self, X: Matrix) -> NDArray[Any]:
        """The positive label where `decision_function` is above zero, and the other label elsewhere."""
        above = self.decision_function(X) > 0
        return self.classes_[above.astype(np.intp)]

    def score(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The area under the ROC curve of `decision_function(X)`, which a grid search maximises by default."""
        scores = self.decision_function(X)
        return roc_auc(np.ravel(y), scores, sample_weight=sample_weight, pos_label=self.classes_[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _pairs(self, labels: NDArray[Any], weights: Floats, qid: ArrayLike | None) -> Classes:
        self.classes_ = two_labels(labels, self.pos_label)
        return Classes(labels == self.classes_[1], weights)

    def _set_fitted(self, X: Matrix, pairs: Classes, embedding: Embedding, solution: Solution) -> Self:
        self.intercept_ = -balanced_threshold(pairs, solution.scores)
        return super()._set_fitted(X, pairs, embedding, solution)


def _refuse_inversion(negative: Any, positive: Any) -> None:
    """scikit-learn's AUC scorer and its calibration take the label that sorts last as positive.

    A search would then pick the worst model. Only the call stack shows an estimator who is asking.
    """
    if negative < positive:
        return
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__")
        scorer = frame.f_locals.get("self") if module == "sklearn.metrics._scorer" else None
        if module == "sklearn.calibration" or getattr(scorer, "_score_func", None) is roc_auc_score:
            raise InputError(
                f'scoring="roc_auc" and CalibratedClassifierCV take {negative!r} as positive, but pos_label is '
                f"{positive!r}. Give y == {positive!r} as the labels. Or leave out scoring, since score is the AUC."
            )


def two_labels(labels: NDArray[Any], pos_label: Any) -> NDArray[Any]:
    """The negative and the positive label."""
    first = labels == labels[0]
    other = int(first.argmin())
    if first[other]:
        raise InputError(f"y has only one class, {labels[:1].tolist()[0]!r}. Ranking needs positives and negatives.")
    if not (first | (labels == labels[other])).all():
        kind = "continuous" if labels.dtype.kind == "f" and (labels % 1).any() else "multiclass"
        raise InputError(
            f"Only binary classification is supported, and y is {kind}. Give two label values, or use "
            "PairwiseRanker for ordered grades, or OneVsRestRanker to rank each of several classes against the rest."
        )
    try:
        classes = np.sort(labels[[0, other]])
    except TypeError:
        found = labels[[0, other]].tolist()
        raise InputError(f"The labels must be of one type, with none missing. Got {found}.") from None
    return classes if positive_label(labels, classes, pos_label) == classes[1] else classes[::-1]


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
