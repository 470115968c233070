"""Checks labels against a ranking that has not seen them. Held-out accuracy cannot: swapped labels predict each other.

Scores enter as normal scores of their ranks, on which a logistic slope of 0.4 is an AUC of about 0.6, and 1.8 of 0.9.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.core import Mask, Values
from toprank.damage.labels.merging import Grading, LabelSet, TrainingLabels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import ChosenBy
from toprank.damage.ranking.scorer import Scorer
from toprank.errors import InputError

ALARM = "CHECK THE LABELS"
EARLY_SUGGESTIONS = 50
_CORRECT = "Correct the file"
_MIN_LABELS = 10
_MIN_BAYES_FACTOR = 30
_LEVELS = np.linspace(-4, 4, 81)
_SLOPES = np.linspace(0.3, 4, 38)
_SLOPE_PRIOR = -(((_SLOPES - 1.5) / 0.7) ** 2) / 2
_SLOPE_PRIOR -= np.logaddexp.reduce(_SLOPE_PRIOR)
_INTERCEPTS = np.linspace(-10, 10, 201)
_USUAL_INTERCEPT = -(((_INTERCEPTS + 2.5) / 2) ** 2) / 2
_USUAL_INTERCEPT -= np.logaddexp.reduce(_USUAL_INTERCEPT)
_ANY_INTERCEPT = np.full(len(_INTERCEPTS), -np.log(len(_INTERCEPTS)))
_MIN_ODDS_RATIO, _MIN_LOG_LIKELIHOOD_RATIO = 10, 12


@dataclass(frozen=True)
class CheckedLabels:
    training: TrainingLabels
    picked: Mask
    """The labels that were evidently picked from the top of the list."""
    notes: list[str] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)


def check_labels(labels: LabelSet, scorer: Scorer, last: RunState | None, trusted: bool) -> CheckedLabels:
    """Refuse labels that contradict the images, and keep those picked from the top out of the accuracy figures."""
    training, picked = labels.training, np.zeros(len(labels.codes), bool)
    if not labels.answered.any():
        return CheckedLabels(training, picked)
    alarms = []
    for problem, remedy, was_trusted in _contradictions(labels, scorer, last):
        if not (trusted or was_trusted):
            raise refusal(problem, remedy)
        alarms.append(f"{ALARM} before you use this list. {problem}")

    testable = np.where(training.testable, labels.values, np.nan)
    picked = picked_from_top(testable, scorer.unsupervised)
    if last:
        picked |= picked_from_top(testable, last.scores)
        # The list that they came from is gone. Once most buildings are labelled, it no longer matters.
        if labels.answered[scorer.features.seen].mean() < 0.5:
            picked |= last.picked & ~np.isnan(testable)
    picked &= ~labels.from_files.independent
    note = (
        f"{picked.sum():,} labels were evidently picked from the top of the list, so they train the ranking but feed "
        "no accuracy figure. If they were chosen without it, give the file a column chosen_by with the value file."
    )
    training = replace(training, testable=training.testable & ~picked)
    return CheckedLabels(training, picked, [note] if picked.any() else [], alarms)


def labeller_alarms(labels: LabelSet, scorer: Scorer) -> list[str]:
    """The page saves one label at a time, so it can only warn, as soon as a labeller's add up to a contradiction."""
    problems = _saved_contradictions(labels, scorer)
    return [f"{ALARM}. {problem} {remedy}." for problem, remedy, was_trusted in problems if not was_trusted]


def refusal(problem: str, remedy: str = _CORRECT) -> InputError:
    return InputError(f"{problem} Nothing was saved. {remedy}, or give `trust_labels` if the labels are right.")


def _contradictions(labels: LabelSet, scorer: Scorer, last: RunState | None) -> Iterator[tuple[str, str, bool]]:
    """Each problem, its remedy, and whether the user has already insisted.

    Each file and each labeller is checked apart, since many good labels would hide a few swapped ones.
    """
    adds_to_last = last and not (labels.values != last.trained_on)[~np.isnan(last.trained_on)].any()
    for file, records in labels.from_files.records.groupby("file"):
        values, name = Grading.of(records, len(labels.codes)).values, f"in {file}"
        problem = _against_no_labels(values, labels, scorer, name)
        if last and adds_to_last and not problem:
            added = np.where(np.isnan(last.trained_on), values, np.nan)
            problem = contradiction(added, labels.model_selected, last.scores, name)
        if problem:
            yield problem, _CORRECT, False
    yield from _saved_contradictions(labels, scorer)


def _saved_contradictions(labels: LabelSet, scorer: Scorer) -> Iterator[tuple[str, str, bool]]:
    for (labeller, trusted), records in labels.saved[~labels.saved["replaced"]].groupby(["labeller", "trusted"]):
        name = f"saved by {labeller}" if labeller else "that were imported"
        if problem := _against_no_labels(Grading.of(records, len(labels.codes)).values, labels, scorer, name):
            yield problem, "Take them back with `toprank damage withdraw-labels`", bool(trusted)


def _against_no_labels(values: Values, labels: LabelSet, scorer: Scorer, name: str) -> str | None:
    """Later suggestions and choices on the map seek out this ranking's mistakes, so it cannot judge them."""
    values = values.copy()
    values[labels.suggested_in_order[EARLY_SUGGESTIONS:]] = np.nan
    values[labels.records["row"][labels.records["chosen_by"] == ChosenBy.MAP].to_numpy(np.intp)] = np.nan
    if np.count_nonzero(~np.isnan(values)) < _MIN_LABELS:
        return None
    return contradiction(values, labels.model_selected, scorer.unsupervised, name)


def contradiction(labels: Values, model_selected: Mask, scores: Values, name: str) -> str | None:
    """A sentence for the user, if the labels are far likelier to be swapped or unrelated than right."""
    used = ~np.isnan(labels + scores)
    if used.sum() < _MIN_LABELS or not (labels[used] == 1).any():
        return None
    ordered = np.sort(scores[~np.isnan(scores)])
    ranks = (np.searchsorted(ordered, scores[used]) + np.searchsorted(ordered, scores[used], "right")) / 2
    normal = scipy.special.ndtri(ranks / len(ordered))
    destroyed, intact = normal[labels[used] == 1], normal[labels[used] == 0]
    # A file may hold any share of destroyed buildings by design, but the answers to our own suggestions may not.
    suggested = model_selected[used].mean() > 0.5
    right, swapped, unrelated = _evidence(destroyed, intact, _USUAL_INTERCEPT if suggested else _ANY_INTERCEPT)
    if not suggested and len(intact) < _MIN_LABELS:
        # Destroyed buildings alone are compared with the scene as a whole.
        shifts = 0.8 * _SLOPES  # The scene's mean lies between the two classes'.
        right += _log_sum(_SLOPE_PRIOR + shifts * destroyed.sum() - len(destroyed) * shifts**2 / 2)
    if max(swapped, unrelated) - right < np.log(_MIN_BAYES_FACTOR):
        return None
    looks_swapped = swapped > unrelated if len(intact) else destroyed.mean() < -0.2
    seen, cause = (
        ("less damaged than", "1 and 0 may be swapped")
        if looks_swapped
        else ("no more damaged than", "They may be matched to the wrong buildings, or be about another event")
    )
    return f"The labels {name} contradict the images: those marked destroyed look {seen} the others. {cause}."


def _evidence(destroyed: Values, intact: Values, intercept_prior: Values) -> tuple[float, float, float]:
    """The log marginal likelihoods of a logistic curve that rises, of its mirror image, and of a flat one."""
    hits, misses = (
        np.bincount(np.searchsorted(_LEVELS[:-1], each), minlength=len(_LEVELS)) for each in (destroyed, intact)
    )

    rising, flat = _log_probabilities()
    prior = intercept_prior[:, None] + _SLOPE_PRIOR
    return (
        _log_sum(rising @ np.r_[hits, misses] + prior),
        _log_sum(rising @ np.r_[misses, hits] + prior),
        _log_sum(flat @ [len(destroyed), len(intact)] + intercept_prior),
    )


@cache
def _log_probabilities() -> tuple[Values, Values]:
    """Of "destroyed" and then of "intact": by intercept, slope and level, and by intercept alone."""
    logits = _INTERCEPTS[:, None, None] + _SLOPES[:, None] * _LEVELS
    log_expit = scipy.special.log_expit
    return log_expit(np.concatenate([logits, -logits], axis=2)), log_expit(np.c_[_INTERCEPTS, -_INTERCEPTS])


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
