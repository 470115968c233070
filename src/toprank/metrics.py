"""How good a ranking is. Each metric takes labels and scores, and none depends on the order of tied rows.

The larger of the two label values is the positive class, as in scikit-learn, unless `pos_label` names it.
"""

import math
from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError
from toprank.evaluation.intervals import check_confidence
from toprank.evaluation.tally import ScoreTally, score_levels, share_above

__all__ = [
    "AucInterval",
    "above_all_negatives",
    "auc_interval",
    "average_precision",
    "precision_at_k",
    "recall_at_k",
    "roc_auc",
    "scorer",
]


class AucInterval(NamedTuple):
    """An AUC and the ends of its confidence interval."""

    auc: float
    low: float
    high: float


def roc_auc(y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, pos_label: Any = None) -> float:
    """The chance that a positive scores above a negative. A tie counts half."""
    return _tally(y, scores, sample_weight, pos_label).auc()


def auc_interval(y: ArrayLike, scores: ArrayLike, *, confidence: float = 0.95, pos_label: Any = None) -> AucInterval:
    """The AUC with an interval, for independent rows. For grouped rows, use `bootstrap_interval`.

    This is DeLong's interval on the logit scale. DeLong's variance collapses with a handful of positives or a
    nearly perfect ranking, so there it is widened to cover the score interval of Hanley and McNeil's model.
    """
    check_confidence(confidence)
    positives, negatives = _tally(y, scores, None, pos_label)
    n_positive, n_negative = positives.sum(), negatives.sum()
    of_negatives, of_positives = share_above(positives), 1 - share_above(negatives)
    auc = float(np.average(of_negatives, weights=negatives))
    z = NormalDist().inv_cdf((1 + confidence) / 2)

    low = high = auc
    if 0 < auc < 1 and min(n_positive, n_negative) > 1:
        variance = positives @ (of_positives - auc) ** 2 / (n_positive * (n_positive - 1))
        variance += negatives @ (of_negatives - auc) ** 2 / (n_negative * (n_negative - 1))
        spread = math.exp(z * math.sqrt(variance) / (auc * (1 - auc)))
        low, high = auc / (auc + (1 - auc) * spread), auc / (auc + (1 - auc) / spread)
    rare = min(n_positive, n_negative)
    if low == high or rare < 30 or rare * min(auc, 1 - auc) < 2:
        area = np.linspace(0, 1, 10_001)
        shared = ((n_positive + n_negative) / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))
        plausible = area[(area - auc) ** 2 <= z**2 * area * (1 - area) * (1 + shared) / (n_positive * n_negative)]
        low, high = float(plausible.min(initial=low)), float(plausible.max(initial=high))
    return AucInterval(auc, low, high)


def average_precision(
    y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The mean, over the positives, of the precision of the list down to that positive's score."""
    return _tally(y, scores, sample_weight, pos_label).average_precision()


def above_all_negatives(
    y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of positives that score above every negative (ATP). A tie does not count."""
    positives, negatives = _tally(y, scores, sample_weight, pos_label)
    return float(positives[: np.argmax(negatives > 0)].sum() / positives.sum())


def precision_at_k(
    y: ArrayLike, scores: ArrayLike, k: int, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of the top `k` rows that are positive, or of all rows if there are fewer.

    Rows tied at the cut share the places that are left.
    """
    tally = _tally(y, scores, sample_weight, pos_label)
    return _found_in_top(tally, k) / min(k, float(tally.positives.sum() + tally.negatives.sum()))


def recall_at_k(
    y: ArrayLike, scores: ArrayLike, k: int, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of the positives that are in the top `k` rows. Rows tied at the cut share the places that are left."""
    tally = _tally(y, scores, sample_weight, pos_label)
    return _found_in_top(tally, k) / float(tally.positives.sum())


def scorer(metric: Callable[..., Any], **settings: Any) -> Any:
    """A metric as scikit-learn's `scoring=`, such as `scorer(precision_at_k, k=50)`.

    `scorer(auc_interval)` scores by the lower end of the interval.
    """
    from sklearn.metrics import make_scorer

    metric = _auc_lower_end if metric is auc_interval else metric
    return make_scorer(metric, response_method=("decision_function", "predict_proba"), **settings)


def _auc_lower_end(y: ArrayLike, scores: ArrayLike, **settings: Any) -> float:
    return auc_interval(y, scores, **settings).low


def _found_in_top(tally: ScoreTally, k: int) -> float:
    if not k >= 1:
        raise InputError(f"k is a number of rows and must be at least 1. Got {k}.")
    return tally.found_in_top(k)


def _all_are(labels: NDArray[np.object_], kind: Any) -> bool:
    return all(isinstance(label, kind) and label == label for label in set(labels))


def _tally(y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None, pos_label: Any) -> ScoreTally:
    labels, values = np.asarray(y), np.asarray(scores, dtype=np.float64)
    weights = np.ones(values.shape) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
    if labels.ndim != 1 or not labels.shape == values.shape == weights.shape:
        raise InputError(
            f"Give one label, score and weight a row. Got shapes {labels.shape}, {values.shape} and {weights.shape}."
        )
    if np.isnan(values).any() or (labels.dtype.kind == "f" and np.isnan(labels).any()):
        raise InputError("The labels or scores contain NaN. Leave those rows out.")
    if labels.dtype == object and not (_all_are(labels, str) or _all_are(labels, Real | np.bool_)):
        raise InputError("The labels must be all text or all numbers, with no None or NaN. Leave those rows out.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    labels, values, weights = labels[weights > 0], values[weights > 0], weights[weights > 0]
    classes = np.unique(labels)
    if len(classes) != 2:
        raise InputError(f"A ranking metric needs positives and negatives: exactly 2 classes. Got {len(classes)}.")
    if pos_label is not None and pos_label not in classes:
        raise InputError(f"pos_label must be one of the labels {classes.tolist()}. Got {pos_label!r}.")
    positive = labels == (classes[1] if pos_label is None else pos_label)
    return ScoreTally.of(score_levels(values), positive, weights)
