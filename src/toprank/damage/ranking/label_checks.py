"""Checks labels against a ranking that has not seen them. Held-out accuracy cannot: swapped labels predict each other.

Scores enter as normal scores of their ranks, on which a logistic slope of 0.4 is an AUC of about 0.6, and 1.8 of 0.9.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from toprank.damage.core import Mask, Values
from toprank.damage.labels.merging import Grading, LabelSet, TrainingLabels
from toprank.damage.ranking.scorer import Scorer
from toprank.errors import InputError

ALARM = "CHECK THE LABELS"
_MIN_LABELS = 10
_MIN_BAYES_FACTOR = 100
_LEVELS = np.linspace(-4, 4, 81)
_SLOPES = np.linspace(0.3, 4, 38)
_SLOPE_PRIOR = scipy.special.log_softmax(-(((_SLOPES - 1.5) / 0.7) ** 2) / 2)
_INTERCEPTS = np.linspace(-10, 10, 201)
_USUAL_INTERCEPT = scipy.special.log_softmax(-(((_INTERCEPTS + 2.5) / 2) ** 2) / 2)
_ANY_INTERCEPT = np.full(len(_INTERCEPTS), -np.log(len(_INTERCEPTS)))
_MIN_ODDS_RATIO, _MIN_LOG_LIKELIHOOD_RATIO = 10, 12


@dataclass(frozen=True)
class CheckedLabels:
    training: TrainingLabels
    notes: list[str]
    alarms: list[str]


def check_labels(labels: LabelSet, scorer: Scorer, trusted: bool) -> CheckedLabels:
    """Refuse labels that contradict the scores with no labels, and keep those picked from the top out of the tests."""
    if not labels.answered.any():
        return CheckedLabels(labels.training, [], [])
    scores, alarms = scorer.unsupervised, []
    for name, records, remedy, was_trusted in _batches(labels):
        values = Grading.of(records, len(scores)).values
        if problem := contradiction(values, labels.model_selected, scores, name):
            if not (trusted or was_trusted):
                raise refusal(problem, remedy)
            alarms.append(f"{ALARM} before you use this list. {problem}")
    training = labels.training
    picked = (
        picked_from_top(np.where(training.testable, labels.values, np.nan), scores) & ~labels.from_files.independent
    )
    note = (
        f"{picked.sum():,} labels were evidently picked from the top of the list, so they train the ranking but feed "
        "no accuracy figure. If they were chosen without it, give the file a column chosen_by with the value file."
    )
    return CheckedLabels(replace(training, testable=training.testable & ~picked), [note] * int(picked.any()), alarms)


def page_alarms(labels: LabelSet, scorer: Scorer) -> Iterator[str]:
    """The page saves one label at a time, so it can only warn, as soon as a labeller's add up to a contradiction."""
    saved = labels.saved
    for labeller, records in saved[(saved["import_number"] == 0) & ~saved["replaced"]].groupby("labeller"):
        if len(records) >= _MIN_LABELS:
            values = Grading.of(records, len(labels.codes)).values
            if problem := contradiction(values, labels.model_selected, scorer.unsupervised, f"saved by {labeller}"):
                yield f"{ALARM}. {problem} The outputs cannot be brought up to date until that is settled."


def refusal(problem: str, remedy: str = "Correct the file") -> InputError:
    return InputError(f"{problem} Nothing was saved. {remedy}, or give `trust_labels` if the labels are right.")


def _batches(labels: LabelSet) -> Iterator[tuple[str, pd.DataFrame, str, bool]]:
    """Each file and each labeller apart, since many good labels would hide a few swapped ones."""
    for file, records in labels.from_files.records.groupby("file"):
        yield f"in {file}", records, "Correct the file", False
    saved = labels.saved[~labels.saved["replaced"]]
    for (labeller, trusted), records in saved.groupby(["labeller", "trusted"]):
        name = f"saved by {labeller}" if labeller else "that were imported"
        yield name, records, "Take them back with `toprank damage withdraw-labels`", bool(trusted)


def contradiction(labels: Values, model_selected: Mask, scores: Values, name: str) -> str | None:
    """A sentence for the user, if the labels are far likelier to be swapped or unrelated than right."""
    used = ~np.isnan(labels + scores)
    if used.sum() < _MIN_LABELS or not (labels[used] == 1).any():
        return None
    ranked = ~np.isnan(scores)
    normal = np.zeros(len(scores))
    normal[ranked] = scipy.special.ndtri((pd.Series(scores[ranked]).rank() - 0.5) / ranked.sum())
    destroyed, intact = (normal[used & (labels == value)] for value in (1, 0))
    # A file may hold any share of destroyed buildings by design, but the answers to our own suggestions may not.
    suggested = model_selected[used].mean() > 0.5
    right, swapped, unrelated = _evidence(destroyed, intact, _USUAL_INTERCEPT if suggested else _ANY_INTERCEPT)
    if not suggested and len(intact) < _MIN_LABELS:
        # Destroyed buildings alone are compared with the scene as a whole.
        shifts = 0.8 * _SLOPES
        right += _log_sum(_SLOPE_PRIOR + shifts * destroyed.sum() - len(destroyed) * shifts**2 / 2)
    if max(swapped, unrelated) - right < np.log(_MIN_BAYES_FACTOR):
        return None
    reversed_ = swapped > unrelated if len(intact) else destroyed.mean() < -0.2
    seen, cause = (
        ("less damaged than", "1 and 0 may be swapped")
        if reversed_
        else ("no more damaged than", "They may be matched to the wrong buildings, or be about another event")
    )
    return f"The labels {name} contradict the images: those marked destroyed look {seen} the others. {cause}."


def _evidence(destroyed: Values, intact: Values, intercept_prior: Values) -> tuple[float, float, float]:
    """The log marginal likelihoods of a logistic curve that rises, of its mirror image, and of a flat one."""
    hits, misses = (
        np.bincount(np.searchsorted(_LEVELS[:-1], each), minlength=len(_LEVELS)) for each in (destroyed, intact)
    )

    def evidence(ones: NDArray[np.intp], zeros: NDArray[np.intp], slopes: Values, prior: Values) -> float:
        logits = _INTERCEPTS[:, None, None] + slopes[:, None] * _LEVELS
        return _log_sum(logits @ ones - np.logaddexp(0, logits) @ (ones + zeros) + prior)

    prior = intercept_prior[:, None] + _SLOPE_PRIOR
    flat = evidence(hits, misses, np.zeros(1), intercept_prior[:, None])
    return evidence(hits, misses, _SLOPES, prior), evidence(misses, hits, _SLOPES, prior), flat


def _log_sum(logs: Values) -> float:
    return float(scipy.special.logsumexp(logs))


def picked_from_top(labels: Values, scores: Values) -> Mask:
    """The labels in a head of the ranking that is labelled far more densely than the rest.

    Only the intact ones are evidence: a file that seeks out collapses crowds the top of any good ranking.
    """
    rows = np.flatnonzero(~np.isnan(scores) & (labels != 1))
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    intact = labels[rows] == 0
    total, sizes = int(intact.sum()), np.arange(1, len(rows) // 2 + 1)
    if not total or not len(sizes):
        return np.zeros(len(labels), bool)
    inside = np.cumsum(intact)[: len(sizes)]
    outside, others = total - inside, len(rows) - sizes

    def fit(hits: NDArray[np.intp] | int, size: NDArray[np.intp] | int) -> Values:
        return np.asarray(-size * (scipy.special.entr(hits / size) + scipy.special.entr(1 - hits / size)))

    gain = fit(inside, sizes) + fit(outside, others) - fit(total, len(rows))
    end = int(np.where(inside / sizes > outside / others, gain, 0).argmax())
    odds_ratio_is_high = inside[end] * (others - outside)[end] > _MIN_ODDS_RATIO * (sizes - inside)[end] * outside[end]
    if gain[end] < _MIN_LOG_LIKELIHOOD_RATIO or not odds_ratio_is_high:
        return np.zeros(len(labels), bool)
    # A few stragglers come from the top of a refitted list, and are no random sample either.
    floor = scores[rows[end]] if outside[end] > total / 4 else -np.inf
    return np.asarray(~np.isnan(labels) & (scores >= floor))
