"""How well a method ranks labels that it has not seen, on folds that keep neighbours together."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank import metrics
from toprank.damage.core import Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.evaluation.folds import grouped_folds
from toprank.evaluation.intervals import bootstrap_interval
from toprank.evaluation.tally import ScoreTally, score_levels

BLOCK_METRES = 200
FOLDS = 5
MIN_OF_EACH = 5
TOP_SHARE = 0.1
_RESAMPLES = 200
_MAX_ROWS = 50_000
_CURVE_POINTS = 200
_MIN_TOP, _MAX_TOP = 10, 50
_MIN_COVERAGE = 0.75
"""With less of the scene tested, the top of the labelled buildings is not the top of the list."""


@dataclass(frozen=True)
class Folds:
    """The labelled buildings that can be tested, with the block and fold of each."""

    rows: NDArray[np.intp]
    destroyed: NDArray[np.bool_]
    blocks: NDArray[np.intp]
    fold: NDArray[np.intp]
    hidden: list[NDArray[np.bool_]]
    """For each fold, every building of the input that lies in its blocks."""

    def training_labels(self, labels: Values) -> list[Values]:
        return [np.where(hidden, np.nan, labels) for hidden in self.hidden]

    def held_out(self, scores_by_fold: Values) -> Values:
        """From one column of scores a fold, each tested building's score by the model that did not see it."""
        return scores_by_fold[self.rows, self.fold]


def blocks_of(features: BuildingFeatures, rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """A number from 0 for each of these buildings, which those in one block share."""
    squares = (features.footprints.centres[rows] * PIXEL_SIZE // BLOCK_METRES).astype(np.int64)
    return np.unique(squares[:, 0] * 2**32 + squares[:, 1], return_inverse=True)[1]


def spatial_folds(
    features: BuildingFeatures, labels: Values, testable: NDArray[np.bool_] | None = None
) -> Folds | None:
    """None where the labels are too few, or too close together, to measure anything."""
    usable = features.seen & ~np.isnan(labels)
    rows = seeded_sample(np.flatnonzero(usable if testable is None else usable & testable), _MAX_ROWS)
    destroyed = labels[rows] == 1
    block = np.full(len(labels), -1)
    block[usable] = blocks_of(features, np.flatnonzero(usable))
    blocks = block[rows]
    for kind in (destroyed, ~destroyed):
        if kind.sum() < MIN_OF_EACH or len(np.unique(blocks[kind])) < 3:
            return None
    fold = grouped_folds(blocks, destroyed, min(FOLDS, len(np.unique(blocks))))
    if not np.intersect1d(fold[destroyed], fold[~destroyed]).size:
        return None
    return Folds(rows, destroyed, blocks, fold, [np.isin(block, blocks[fold == each]) for each in np.unique(fold)])


def mean_over_folds(metric: Callable[..., float], folds: Folds, scores: Values, rows: Rows) -> float:
    """Two folds' models score on different scales, so buildings are compared only within their fold.

    With `metrics.roc_auc` this is the held-out AUC. `scores` has one entry, and `rows` index, each of `folds.rows`.
    """
    values = [metric(folds.destroyed[part], scores[part]) for part in parts_with_both_classes(folds, rows)]
    return sum(values) / len(values) if values else np.nan


def parts_with_both_classes(folds: Folds, rows: Rows) -> list[Rows]:
    fold = folds.fold[rows]
    parts = (rows[fold == number] for number in range(len(folds.hidden)))
    return [part for part in parts if 0 < np.count_nonzero(folds.destroyed[part]) < len(part)]


def measure(folds: Folds, scores: Values) -> dict[str, dict[str, float]]:
    """Each metric of the tested buildings' scores, with a 95% interval from resampling whole blocks."""
    destroyed = folds.destroyed
    # A building without a score is as good as ranked last.
    scores = np.nan_to_num(scores, nan=-1e9)
    levels = score_levels(scores)

    def recall_at_top(tally: ScoreTally) -> float:
        top = max(1, round(TOP_SHARE * (tally.positives.sum() + tally.negatives.sum())))
        return tally.found_in_top(top) / float(tally.positives.sum())

    def pooled(metric: Callable[[ScoreTally], float], rows: Rows) -> float:
        positive = destroyed[rows]
        return metric(ScoreTally.of(levels[rows], positive)) if positive.any() and not positive.all() else np.nan

    def estimate(statistic: Callable[[Rows], float]) -> dict[str, float]:
        value = statistic(np.arange(len(scores)))
        low, high = bootstrap_interval(statistic, folds.blocks, n_resamples=_RESAMPLES)
        return {
            "value": value,
            "low": float(np.fmin(np.nan_to_num(low), value)),
            "high": float(np.fmax(np.nan_to_num(high, nan=1), value)),
        }

    results = {
        "auc": estimate(partial(mean_over_folds, metrics.roc_auc, folds, scores)),
        "average_precision": estimate(partial(pooled, ScoreTally.average_precision)),
        "recall_at_top": estimate(partial(pooled, recall_at_top)),
    }
    # Resampling a few labels that happen to be ranked perfectly shows no uncertainty at all.
    auc, independent = results["auc"], metrics.auc_interval(destroyed, scores)
    auc["low"] = min(auc["low"], max(auc["value"] + independent.low - independent.auc, 0))
    auc["high"] = max(auc["high"], min(auc["value"] + independent.high - independent.auc, 1))
    return {name: {key: round(value, 4) for key, value in result.items()} for name, result in results.items()}


def precision_at_top(folds: Folds, scores: Values, visible: int) -> dict[str, float] | None:
    """The share destroyed among the `k` best held-out scores, where the labels cover most of the visible buildings."""
    k = min(_MAX_TOP, int(folds.destroyed.sum()) // _MIN_TOP * _MIN_TOP)
    if not k or len(folds.rows) < _MIN_COVERAGE * visible:
        return None
    found = int(folds.destroyed[np.argsort(-scores, kind="stable")[:k]].sum())
    low, high = scipy.stats.binomtest(found, k).proportion_ci(method="wilson")
    return {"k": k, "value": round(found / k, 4), "low": round(float(low), 4), "high": round(float(high), 4)}


def curves(destroyed: NDArray[np.bool_], scores: Values) -> dict[str, list[float]]:
    """Points of the ROC and precision-recall curves. Tied scores are passed in one step."""
    order = np.argsort(-(scores := np.nan_to_num(scores, nan=-1e9)), kind="stable")
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    ends = ends[np.unique(np.rint(np.geomspace(1, len(ends), 2 * _CURVE_POINTS)).astype(int)) - 1]
    found = np.cumsum(destroyed[order])[ends]
    points = {
        "recall": found / destroyed.sum(),
        "precision": found / (ends + 1),
        "false_alarms": (ends + 1 - found) / (~destroyed).sum(),
    }
    return {name: values.round(4).tolist() for name, values in points.items()}


@dataclass(frozen=True)
class Accuracy:
    summary: dict[str, Any]
    curves: dict[str, dict[str, list[float]]]


def assess(features: BuildingFeatures, folds: Folds, held_out: Values) -> Accuracy:
    """The held-out scores, beside what footprint area alone would give."""
    rankings = {"ranking": held_out, "area_alone": features.footprints.sizes[folds.rows]}
    count = len(folds.hidden)
    summary = {
        "measured_on": f"the labels supplied, in {count} spatially held-out folds of {BLOCK_METRES} m blocks",
        "buildings": len(folds.rows),
        "destroyed": int(folds.destroyed.sum()),
        "top_share": TOP_SHARE,
        "precision_at_top": precision_at_top(folds, held_out, int(features.seen.sum())),
        **{name: measure(folds, scores) for name, scores in rankings.items()},
    }
    return Accuracy(summary, {name: curves(folds.destroyed, scores) for name, scores in rankings.items()})
