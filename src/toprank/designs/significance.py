"""Whether a class's trend is real: a permutation test, and an interval for its held-out AUC."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from toprank.designs.features import Matrix
from toprank.designs.ranking import Floats, whitened
from toprank.metrics import AucInterval, auc_interval
from toprank.progress import Progress

MAX_P_VALUE = 0.025
"""The chance that a run reports any false trend."""
PERMUTATIONS = 999
STRENGTHS = {"strong": 0.7, "moderate": 0.6, "weak": 0.0}
"""Where the AUC's interval must start. Its start, not the AUC, keeps a small class from a grade that may be luck."""
_BATCH = 50
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - MAX_P_VALUE)


def one_per_design(groups: NDArray[np.intp], seed: int) -> NDArray[np.intp]:
    """One row of each duplicate group, drawn without a look at the labels."""
    shuffled = np.random.default_rng(seed).permutation(len(groups))
    return np.sort(shuffled[np.unique(groups[shuffled], return_index=True)[1]])


def permutation_p_values(
    rows: Matrix, labels: NDArray[np.intp], tested: NDArray[np.intp], seed: int, progress: Progress
) -> Floats:
    """For each class in `tested`, a p-value corrected for testing them all. Give one row a design.

    The statistic is the sum of the ridge scores that a class's designs get from the other designs' labels. It has a
    closed form, so every permutation is a full refit. Each class is compared with the largest statistic of any class
    (Westfall and Young). The clearest class is then taken out and the others are tested again among themselves:
    otherwise a plain class would have a "trend" just for being unlike a striking one.
    """
    random = np.random.default_rng(seed)
    p_values = np.ones(len(tested))
    left = np.flatnonzero(np.isin(tested, labels))
    floor = 0.0
    while len(left) and len(np.unique(labels)) > 1:
        progress("Testing trends", len(tested) - len(left), len(tested))
        strengths = _normalised(_statistics(whitened(rows), labels, tested[left], random))
        chance = (strengths.max(axis=1)[:, None] >= strengths[0] - 1e-4).mean(axis=0)
        p_values[left] = np.maximum(chance, floor)
        clearest = left[strengths[0].argmax()]
        floor = p_values[clearest]
        if floor > MAX_P_VALUE:
            break
        others = labels != tested[clearest]
        rows, labels, left = rows[others], labels[others], left[left != clearest]
    progress("Testing trends", len(tested), len(tested))
    return p_values


def held_out_interval(member: NDArray[np.bool_], scores: Floats, groups: NDArray[np.intp]) -> AucInterval:
    """A 95% interval for a cross-validated AUC.

    Two icons in different folds each help to score the other, which doubles the variance when there is no trend.
    Copies of a design add to the count and carry no new information, which is Kish's design effect.
    """
    sides = [np.bincount(groups[side]) for side in (member, ~member)]
    design_effect = sum((sizes**2).sum() / sizes.sum() ** 2 for sizes in sides) / sum(1 / s.sum() for s in sides)
    z = _Z * np.sqrt(2 * design_effect)
    if z > 8:  # Past what a confidence level can express, so the copies are left out instead.
        _, kept = np.unique(2 * groups + member, return_index=True)
        auc = auc_interval(member, scores).auc
        _, low, high = held_out_interval(member[kept], scores[kept], groups[kept])
        return AucInterval(auc, min(low, auc), max(high, auc))
    return auc_interval(member, scores, confidence=2 * _NORMAL.cdf(z) - 1)


def auc_p_value(interval: AucInterval) -> float:
    """The one-sided p-value of an AUC: at most `MAX_P_VALUE` just when its interval lies above one half."""
    return _NORMAL.cdf(-_Z * (interval.auc - 0.5) / max(interval.auc - interval.low, 1e-9))


def grade(interval: AucInterval) -> str:
    return next(word for word, low in STRENGTHS.items() if interval.low >= low)


def _statistics(
    white: Matrix, labels: NDArray[np.intp], classes: NDArray[np.intp], random: np.random.Generator
) -> Floats:
    """(1 + PERMUTATIONS, classes), the true labels first."""
    counts = np.bincount(labels)
    by_class = np.argsort(labels, kind="stable")
    own = (white**2).sum(axis=1)
    results = []
    for start in range(0, PERMUTATIONS + 1, _BATCH):
        orders = [random.permutation(by_class) if start + draw else by_class for draw in range(_BATCH)]
        ends = np.r_[0, np.tile(counts, _BATCH).cumsum()]
        sums = csr_array((np.ones(ends[-1], np.float32), np.concatenate(orders), ends))
        # By columns, `white` is read once for all the permutations.
        pairs = ((sums.tocsc() @ white) ** 2).sum(axis=1) - sums @ own
        results.append(pairs.reshape(_BATCH, -1)[:, classes])
    return np.concatenate(results, dtype=np.float64)


def _normalised(statistics: Floats) -> Floats:
    """Each class on a near-normal scale (Wilson and Hilferty), so that the smallest do not set the bar for all.

    The true labels are treated like any permutation, which keeps the test exact.
    """
    low, middle, high = np.quantile(statistics, [0.02, 0.5, 0.98], axis=0)
    width = high - low + 1e-6
    z = (statistics - middle) / width * 4.1
    skew = np.clip(2.9 * (high + low - 2 * middle) / width, 0.01, 2)
    return np.asarray(6 / skew * (np.cbrt(1 + skew * z / 2) - 1))
