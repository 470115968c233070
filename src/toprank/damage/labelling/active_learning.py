"""Active learning: which buildings to label next.

Some suggestions are the top of the list, which finds collapses. The others most reduce the posterior variance of
the uncertain buildings under a linear Gaussian process: they are near the boundary, like many others, and unlike
what is labelled already.
"""

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.core import Mask, Rows, Values
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.damage.ranking.scorer import Scorer

_EXPLORING_TURNS = 50
_SHORTLIST, _TOP_COMPARED = 250, 30
_UNCERTAIN_SHARE = 0.05
_MAX_COMPARED = 400
_LABEL_NOISE = 1.0
_PRIOR_CURVE = np.array([-2.5, 1.5])
_PRIOR_PRECISION = np.diag([0.3, 4.0])


def choose(scorer: Scorer, scores: Values, labels: Values, candidates: Mask, count: int, done: int) -> Rows:
    """Rows of the input, best first. `done` came before, so one at a time gives the same mix as a batch."""
    ranked = np.flatnonzero(candidates & ~np.isnan(scores))
    ranked = ranked[np.argsort(-scores[ranked], kind="stable")]
    if not (count := min(count, len(ranked))):
        return ranked[:0]
    uncertainty = _uncertainty(scores, labels)
    pool = max(_SHORTLIST, int(_UNCERTAIN_SHARE * len(ranked)))
    uncertain = ranked[np.argsort(-uncertainty[ranked], kind="stable")][:pool]
    shortlist = np.union1d(seeded_sample(uncertain, _SHORTLIST), ranked[:_TOP_COMPARED])
    labelled = seeded_sample(np.flatnonzero(~np.isnan(labels + scores)), _MAX_COMPARED)
    covariance = _posterior_covariance(scorer, shortlist, labelled)

    chosen: dict[int, None] = {}
    from_top = (row for row in map(int, ranked) if row not in chosen)
    waiting = np.ones(len(shortlist), bool)
    for turn in range(done, done + count):
        if _is_from_top(turn) or not waiting.any():
            row = next(from_top)
        else:
            gain = uncertainty[shortlist] @ covariance**2 / (covariance.diagonal() + _LABEL_NOISE)
            row = int(shortlist[np.where(waiting, gain, -1).argmax()])
        chosen[row] = None
        for index in np.flatnonzero(shortlist == row):
            waiting[index] = False
            covariance -= np.outer(covariance[index], covariance[index] / (covariance[index, index] + _LABEL_NOISE))
    return np.fromiter(chosen, np.intp)


def _is_from_top(turn: int) -> bool:
    """The first labels teach the most, so finding collapses takes over only after them."""
    return turn % 10 == 0 if turn < _EXPLORING_TURNS else turn % 3 != 0


def _uncertainty(scores: Values, labels: Values) -> Values:
    """p(1 - p) from a logistic curve through the labels. It is fitted to training scores, and is never shown."""
    scores = (scores - np.nanmean(scores)) / max(np.nanstd(scores), 1e-9)
    used = ~np.isnan(labels + scores)
    design, curve = np.c_[np.ones(used.sum()), scores[used]], _PRIOR_CURVE
    for _ in range(40):
        # The curvature's upper bound makes every step safe, even on labels that are perfectly separated.
        errors = labels[used] - scipy.special.expit(design @ curve)
        slope = design.T @ errors - _PRIOR_PRECISION @ (curve - _PRIOR_CURVE)
        curve = curve + np.linalg.solve(design.T @ design / 4 + _PRIOR_PRECISION, slope)
    probability = scipy.special.expit(curve[0] + curve[1] * scores)
    return np.asarray(probability * (1 - probability))


def _posterior_covariance(scorer: Scorer, rows: Rows, labelled: Rows) -> NDArray[np.float64]:
    """Of these buildings, under a linear model of their embeddings, given the labelled ones."""
    vectors = scorer.embedding(np.r_[rows, labelled])
    vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    kernel, split = (vectors @ vectors.T).astype(np.float64), len(rows)
    among_labelled = kernel[split:, split:] + _LABEL_NOISE * np.eye(len(labelled))
    across = kernel[split:, :split]
    return np.asarray(kernel[:split, :split] - across.T @ np.linalg.solve(among_labelled, across))
