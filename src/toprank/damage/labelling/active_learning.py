"""Which buildings to label next.

Some picks are the top of the list, which finds collapses. The others are those whose answer would say most about
all the doubtful buildings: near the boundary, like many others, and unlike what is labelled already.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.core import Mask, Rows, Values
from toprank.damage.ranking.feature_matrix import FeatureMatrix, seeded_sample

_TEACHING_PICKS = 50
_SHORTLIST, _TOP_COMPARED = 250, 30
_DOUBTFUL_SHARE = 0.05
_MAX_COMPARED = 400
_LABEL_NOISE = 1.0
_PRIOR_CURVE = np.array([-2.5, 1.5])
_PRIOR_FIRMNESS = np.diag([0.3, 4.0])
_CONTEXT_GAIN = 1.6


def choose(matrix: FeatureMatrix, scores: Values, labels: Values, on_offer: Mask, count: int, done: int) -> Rows:
    """Rows of the input, best first. `done` picks came before, so one at a time gives the same mix as a batch."""
    ranked = np.flatnonzero(on_offer & ~np.isnan(scores))
    ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
    count = min(count, len(ranked))
    doubt = _doubt(scores, labels)
    doubtful = ranked[np.argsort(-doubt[ranked], kind="stable")][: max(_SHORTLIST, int(_DOUBTFUL_SHARE * len(ranked)))]
    shortlist = np.union1d(seeded_sample(doubtful, _SHORTLIST), ranked[:_TOP_COMPARED])
    member = np.full(len(scores), -1)
    member[matrix.rows] = np.arange(len(matrix))
    shortlist = shortlist[member[shortlist] >= 0]
    labelled = seeded_sample(np.flatnonzero(~np.isnan(labels) & (member >= 0)), _MAX_COMPARED)
    unexplained = _unexplained(matrix, member[shortlist], member[labelled])

    picks: dict[int, None] = {}
    from_top = (row for row in map(int, ranked) if row not in picks)
    waiting = np.ones(len(shortlist), bool)
    for turn in range(done, done + count):
        if _is_from_top(turn) or not waiting.any():
            row = next(from_top)
        else:
            gain = doubt[shortlist] @ unexplained**2 / (unexplained.diagonal() + _LABEL_NOISE)
            row = int(shortlist[np.where(waiting, gain, -1).argmax()])
        picks[row] = None
        for index in np.flatnonzero(shortlist == row):
            waiting[index] = False
            unexplained -= np.outer(unexplained[index], unexplained[index] / (unexplained[index, index] + _LABEL_NOISE))
    return np.fromiter(picks, np.intp)


def _is_from_top(turn: int) -> bool:
    """The first labels teach the most, so finding collapses takes over only after them."""
    return turn % 10 == 0 if turn < _TEACHING_PICKS else turn % 3 != 0


def _doubt(scores: Values, labels: Values) -> Values:
    """p(1 - p) from a logistic curve through the labels. It is fitted to training scores, and is never shown."""
    scores = (scores - np.nanmean(scores)) / max(np.nanstd(scores), 1e-9)
    used = ~np.isnan(labels + scores)
    design, curve = np.c_[np.ones(used.sum()), scores[used]], _PRIOR_CURVE
    for _ in range(40):
        # The curvature's upper bound makes every step safe, even on labels that are perfectly separated.
        errors = labels[used] - scipy.special.expit(design @ curve)
        slope = design.T @ errors - _PRIOR_FIRMNESS @ (curve - _PRIOR_CURVE)
        curve = curve + np.linalg.solve(design.T @ design / 4 + _PRIOR_FIRMNESS, slope)
    chance = scipy.special.expit(curve[0] + curve[1] * scores)
    return np.asarray(chance * (1 - chance))


def _unexplained(matrix: FeatureMatrix, members: Rows, labelled: Rows) -> NDArray[np.float64]:
    """The members' covariance under a linear model of their looks, once the labelled ones are known."""
    both = np.r_[members, labelled]
    looks = np.hstack([matrix.standardised(both), _CONTEXT_GAIN * matrix.context(both, matrix.width)])
    looks /= np.maximum(np.linalg.norm(looks, axis=1, keepdims=True), 1e-6)
    likeness, split = (looks @ looks.T).astype(np.float64), len(members)
    among_labelled = likeness[split:, split:] + _LABEL_NOISE * np.eye(len(labelled))
    across = likeness[split:, :split]
    return np.asarray(likeness[:split, :split] - across.T @ np.linalg.solve(among_labelled, across))
