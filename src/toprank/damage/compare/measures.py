"""The metrics of a comparison, with 95% intervals from resampling whole blocks."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from toprank import metrics
from toprank.damage.core import Rows
from toprank.damage.ranking import cross_validation
from toprank.damage.ranking.cross_validation import Folds, mean_over_folds, parts_with_both_classes
from toprank.evaluation.intervals import bootstrap_interval

Margins = NDArray[np.float64]

CLASSIFICATION_METRICS = ("accuracy", "precision", "recall", "f_measure")
BALANCED_METRICS = ("balanced_accuracy", "balanced_precision", "balanced_f_measure")
FALSE_ALARMS = np.linspace(0, 1, 201)
RESAMPLES = 200


def measure(folds: Folds, margins: Margins, reference: Margins) -> dict[str, float]:
    """Each figure under its name, and the ends of its interval under `_low` and `_high`."""
    auc = partial(mean_over_folds, metrics.roc_auc, folds)

    def at_threshold(name: str, rows: Rows) -> float:
        return classification_metrics(folds.destroyed[rows], margins[rows] > 0)[name]

    statistics: dict[str, Callable[[Rows], float]] = {
        "auc_gain": lambda rows: auc(margins, rows) - auc(reference, rows),
        "average_precision": partial(mean_over_folds, metrics.average_precision, folds, margins),
        **{name: partial(at_threshold, name) for name in (*CLASSIFICATION_METRICS, *BALANCED_METRICS)},
    }
    figures: dict[str, float] = {}
    for name, statistic in statistics.items():
        value = statistic(np.arange(len(margins)))
        low, high = bootstrap_interval(statistic, folds.blocks, n_resamples=RESAMPLES)
        figures |= {name: value, f"{name}_low": np.minimum(low, value), f"{name}_high": np.maximum(high, value)}
    # The AUC and its interval are those that a ranking states.
    stated = cross_validation.measure(folds, margins)["auc"]
    figures = {"auc": stated["value"], "auc_low": stated["low"], "auc_high": stated["high"]} | figures
    return {name: round(float(value), 4) for name, value in figures.items()}


def mean_roc(folds: Folds, margins: Margins) -> NDArray[np.float64]:
    """The mean over the folds of the recall at each of `FALSE_ALARMS`."""
    parts = parts_with_both_classes(folds, np.arange(len(margins)))
    curves = [roc_curve(folds.destroyed[part], margins[part])[:2] for part in parts]
    return np.asarray(np.mean([np.interp(FALSE_ALARMS, *curve) for curve in curves], axis=0))


def classification_metrics(destroyed: NDArray[np.bool_], predicted: NDArray[np.bool_]) -> dict[str, float]:
    """The balanced figures are what a test set with as many intact buildings as destroyed ones would give."""
    tn, fp, fn, tp = np.bincount(2 * destroyed + predicted, minlength=4).tolist()
    if not (tp + fn and tn + fp):
        return dict.fromkeys((*CLASSIFICATION_METRICS, *BALANCED_METRICS), math.nan)
    figures = {"recall": tp / (tp + fn)}
    for prefix, weight in (("", 1), ("balanced_", (tp + fn) / (tn + fp))):
        errors = fn + weight * fp
        figures[f"{prefix}accuracy"] = 1 - errors / (tp + weight * tn + errors)
        figures[f"{prefix}precision"] = tp and tp / (tp + weight * fp)
        figures[f"{prefix}f_measure"] = 2 * tp / (2 * tp + errors)
    return figures
