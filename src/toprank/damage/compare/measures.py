"""The figures of a comparison, with 95% intervals from resampling whole blocks."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from toprank import metrics
from toprank.damage.core import Rows
from toprank.damage.ranking.cross_validation import Folds
from toprank.evaluation.intervals import bootstrap_interval

Margins = NDArray[np.float64]

CALLS = ("accuracy", "precision", "recall", "f_measure")
BALANCED_CALLS = ("balanced_accuracy", "balanced_precision", "balanced_f_measure")
FALSE_ALARMS = np.linspace(0, 1, 201)
RESAMPLES = 200


def measure(folds: Folds, margins: Margins, reference: Margins) -> dict[str, float]:
    """Each figure under its name, and the ends of its interval under `_low` and `_high`."""
    auc = partial(mean_over_folds, metrics.roc_auc, folds)

    def call(name: str, rows: Rows) -> float:
        return call_figures(folds.destroyed[rows], margins[rows] > 0)[name]

    statistics: dict[str, Callable[[Rows], float]] = {
        "auc": partial(auc, margins),
        "auc_gain": lambda rows: auc(margins, rows) - auc(reference, rows),
        "average_precision": partial(mean_over_folds, metrics.average_precision, folds, margins),
        **{name: partial(call, name) for name in (*CALLS, *BALANCED_CALLS)},
    }
    figures: dict[str, float] = {}
    for name, statistic in statistics.items():
        value = statistic(np.arange(len(margins)))
        low, high = bootstrap_interval(statistic, folds.blocks, n_resamples=RESAMPLES)
        figures |= {name: value, f"{name}_low": np.minimum(low, value), f"{name}_high": np.maximum(high, value)}
    # Resampling a few labels that happen to be ranked perfectly shows no doubt at all.
    independent = metrics.auc_interval(folds.destroyed, margins)
    figures["auc_low"] = np.fmin(figures["auc_low"], max(figures["auc"] + independent.low - independent.auc, 0))
    return {name: round(float(value), 4) for name, value in figures.items()}


def mean_over_folds(metric: Callable[..., float], folds: Folds, margins: Margins, rows: Rows) -> float:
    """Two folds' models score on different scales, so buildings are compared only within their fold."""
    values = [metric(folds.destroyed[part], margins[part]) for part in _parts_with_both_classes(folds, rows)]
    return sum(values) / len(values) if values else math.nan


def mean_roc(folds: Folds, margins: Margins) -> NDArray[np.float64]:
    """The mean over the folds of the recall at each of `FALSE_ALARMS`."""
    parts = _parts_with_both_classes(folds, np.arange(len(margins)))
    curves = [roc_curve(folds.destroyed[part], margins[part])[:2] for part in parts]
    return np.asarray(np.mean([np.interp(FALSE_ALARMS, *curve) for curve in curves], axis=0))


def call_figures(destroyed: NDArray[np.bool_], called: NDArray[np.bool_]) -> dict[str, float]:
    """The balanced figures are what a test set with as many intact buildings as destroyed ones would give."""
    cleared, false_alarms, missed, found = np.bincount(2 * destroyed + called, minlength=4).tolist()
    if not (found + missed and cleared + false_alarms):
        return dict.fromkeys((*CALLS, *BALANCED_CALLS), math.nan)
    figures = {"recall": found / (found + missed)}
    for prefix, weight in (("", 1), ("balanced_", (found + missed) / (cleared + false_alarms))):
        wrong = missed + weight * false_alarms
        figures[f"{prefix}accuracy"] = 1 - wrong / (found + weight * cleared + wrong)
        figures[f"{prefix}precision"] = found and found / (found + weight * false_alarms)
        figures[f"{prefix}f_measure"] = 2 * found / (2 * found + wrong)
    return figures


def _parts_with_both_classes(folds: Folds, rows: Rows) -> list[Rows]:
    fold = folds.fold[rows]
    parts = (rows[fold == number] for number in range(len(folds.hidden)))
    return [part for part in parts if 0 < np.count_nonzero(folds.destroyed[part]) < len(part)]
