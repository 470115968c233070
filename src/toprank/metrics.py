"""How good a ranking is. Each metric takes labels and scores, and none depends on the order of tied rows.

The binary metrics judge one list. The learning-to-rank metrics take relevance grades and query ids.
"""

import math
from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toprank.errors import InputError
from toprank.evaluation.intervals import check_confidence
from toprank.evaluation.query_lists import QueryLists
from toprank.evaluation.tally import ScoreTally, check_scores, score_levels, share_above
from toprank.evaluation.targets import all_are, check_weights, positive_label

__all__ = [
    "AucInterval",
    "above_all_negatives",
    "auc_interval",
    "average_precision",
    "mean_average_precision",
    "ndcg_at_k",
    "pairwise_accuracy",
    "precision_at_k",
    "recall_at_k",
    "roc_auc",
    "scorer",
]

_MAX_EXPONENTIAL_GRADE = 100


class AucInterval(NamedTuple):
    """An AUC and the ends of its confidence interval."""

    auc: float
    low: float
    high: float


def roc_auc(y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, pos_label: Any = None) -> float:
    """The area under the ROC curve: the chance that a positive scores above a negative. A tie counts half.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import roc_auc
    >>> roc_auc([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9])
    0.75
    """
    return _tally(y, scores, sample_weight, pos_label).auc()


def auc_interval(y: ArrayLike, scores: ArrayLike, *, confidence: float = 0.95, pos_label: Any = None) -> AucInterval:
    """The AUC with an interval, for independent rows. For grouped rows, use `bootstrap_interval`.

    This is DeLong's interval on the logit scale. DeLong's variance collapses with a handful of positives or a
    nearly perfect ranking, so there it is widened to cover the score interval of Hanley and McNeil's model.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    confidence : float, default=0.95
        The level of the interval, between 0 and 1.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    AucInterval
        The named tuple `(auc, low, high)`.

    Examples
    --------
    >>> from toprank.metrics import auc_interval
    >>> [round(value, 2) for value in auc_interval([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9])]
    [0.75, 0.07, 0.99]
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
    """The mean, over the positives, of the precision of the list down to that positive's score.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import average_precision
    >>> round(average_precision([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9]), 2)
    0.83
    """
    return _tally(y, scores, sample_weight, pos_label).average_precision()


def above_all_negatives(
    y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of positives that score above every negative (ATP). A tie does not count.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import above_all_negatives
    >>> above_all_negatives([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9])
    0.5
    """
    positives, negatives = _tally(y, scores, sample_weight, pos_label)
    return float(positives[: np.argmax(negatives > 0)].sum() / positives.sum())


def precision_at_k(
    y: ArrayLike, scores: ArrayLike, k: int, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of the top `k` rows that are positive, or of all rows if there are fewer.

    Rows tied at the cut share the places that are left.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    k : int
        The number of rows at the top.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import precision_at_k
    >>> precision_at_k([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9], k=2)
    0.5
    """
    tally = _tally(y, scores, sample_weight, pos_label)
    return tally.found_in_top(_check_k(k)) / min(k, float(tally.positives.sum() + tally.negatives.sum()))


def recall_at_k(
    y: ArrayLike, scores: ArrayLike, k: int, *, sample_weight: ArrayLike | None = None, pos_label: Any = None
) -> float:
    """The share of the positives that are in the top `k` rows. Rows tied at the cut share the places that are left.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Two distinct labels.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    k : int
        The number of rows at the top.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.
    pos_label : int, bool or str, default=None
        The positive class. By default the larger label, which is refused if it is a word and the majority.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import recall_at_k
    >>> recall_at_k([0, 1, 0, 1], [0.1, 0.4, 0.5, 0.9], k=3)
    1.0
    """
    tally = _tally(y, scores, sample_weight, pos_label)
    return tally.found_in_top(_check_k(k)) / float(tally.positives.sum())


def ndcg_at_k(
    y: ArrayLike, scores: ArrayLike, k: int | None = 10, *, qid: ArrayLike | None = None, gain: str = "exponential"
) -> float:
    """Normalised discounted cumulative gain (NDCG) of the top `k` rows, averaged over the queries.

    Tied rows share their discounts. Queries whose grades are all 0 are left out.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Relevance grades: numbers or an ordered pandas Categorical. Higher is better.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    k : int or None, default=10
        The number of rows at the top of each query. None means all.
    qid : array-like of shape (n_samples,), default=None
        The query of each row, in any order. By default all rows are one query.
    gain : {"exponential", "linear"}, default="exponential"
        `2^grade - 1`, as in LightGBM and XGBoost, or the grade itself, as in scikit-learn.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import ndcg_at_k
    >>> round(ndcg_at_k([2, 0, 1, 0, 1], [0.9, 0.5, 0.1, 0.2, 0.7], qid=[7, 7, 7, 8, 8]), 2)
    0.98
    """
    if gain not in ("exponential", "linear"):
        raise InputError(f'gain must be "exponential" or "linear". Got {gain!r}.')
    lists = QueryLists(y, scores, qid)
    if lists.grades.min() < 0:
        raise InputError("NDCG needs grades of 0 or more in y, where 0 is irrelevant. Shift them.")
    if gain == "exponential" and lists.grades.max() > _MAX_EXPONENTIAL_GRADE:
        raise InputError(f'Grades above {_MAX_EXPONENTIAL_GRADE} are too large for 2^grade. Pass gain="linear".')
    gains = np.exp2(lists.grades) - 1 if gain == "exponential" else lists.grades
    return lists.ndcg(gains, math.inf if k is None else _check_k(k))


def mean_average_precision(
    y: ArrayLike, scores: ArrayLike, *, qid: ArrayLike | None = None, min_grade: float = 1
) -> float:
    """Mean average precision (MAP): `average_precision` averaged over the queries that have a relevant row.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Relevance grades: numbers or an ordered pandas Categorical. Higher is better.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    qid : array-like of shape (n_samples,), default=None
        The query of each row, in any order. By default all rows are one query.
    min_grade : float, default=1
        The lowest grade that counts as relevant.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import mean_average_precision
    >>> round(mean_average_precision([2, 0, 1, 0, 1], [0.9, 0.5, 0.1, 0.2, 0.7], qid=[7, 7, 7, 8, 8]), 2)
    0.92
    """
    lists = QueryLists(y, scores, qid)
    return lists.mean_average_precision(lists.grades >= min_grade)


def pairwise_accuracy(
    y: ArrayLike, scores: ArrayLike, *, qid: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> float:
    """The share of the pairs of one query with different grades that are in the right order. A tie counts half.

    This is the concordance index, and with two grades and one query it is the AUC.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Relevance grades: numbers or an ordered pandas Categorical. Higher is better.
    scores : array-like of shape (n_samples,)
        Higher is nearer the top.
    qid : array-like of shape (n_samples,), default=None
        The query of each row, in any order. By default all rows are one query.
    sample_weight : array-like of shape (n_samples,), default=None
        A weight of 2 equals a repeated row.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> from toprank.metrics import pairwise_accuracy
    >>> pairwise_accuracy([2, 0, 1, 0, 1], [0.9, 0.5, 0.1, 0.2, 0.7], qid=[7, 7, 7, 8, 8])
    0.75
    """
    return QueryLists(y, scores, qid, sample_weight).pairwise_accuracy()


def scorer(metric: Callable[..., Any], **settings: Any) -> Any:
    """A metric as scikit-learn's `scoring=`.

    It takes the positive class from the ranker's `pos_label`. With metadata routing on, it requests `qid` and
    `sample_weight` if the metric takes them.

    Parameters
    ----------
    metric : callable
        A function of `(y, scores)`, such as any of this module. `auc_interval` scores by its lower end.
    **settings
        The metric's own keywords, such as `k`.

    Returns
    -------
    callable
        `scorer(estimator, X, y)`, where higher is better.

    Examples
    --------
    >>> from toprank.metrics import precision_at_k, scorer
    >>> scorer(precision_at_k, k=50)
    scorer(precision_at_k, k=50)
    """
    from toprank.evaluation.scoring import Scorer

    return Scorer(_auc_lower_end if metric is auc_interval else metric, settings)


def _auc_lower_end(y: ArrayLike, scores: ArrayLike, *, confidence: float = 0.95, pos_label: Any = None) -> float:
    return auc_interval(y, scores, confidence=confidence, pos_label=pos_label).low


def _check_k(k: int) -> int:
    if not k >= 1:
        raise InputError(f"k is a number of rows and must be at least 1. Got {k}.")
    return k


def _tally(y: ArrayLike, scores: ArrayLike, sample_weight: ArrayLike | None, pos_label: Any) -> ScoreTally:
    labels = np.asarray(y)
    values, weights = check_scores(scores, labels), check_weights(sample_weight, len(labels))
    if labels.dtype == object and not (all_are(labels, str) or all_are(labels, Real | np.bool_)):
        raise InputError("The labels must be all text or all numbers, with no None or NaN. Leave those rows out.")
    labels, values, weights = labels[weights > 0], values[weights > 0], weights[weights > 0]
    classes = np.unique(labels)
    if len(classes) != 2:
        raise InputError(f"A ranking metric needs positives and negatives: exactly 2 classes. Got {len(classes)}.")
    return ScoreTally.of(score_levels(values), labels == positive_label(labels, classes, pos_label), weights)
