"""Cross-validated one-vs-rest ranking: every icon is scored by rankers that never saw its design."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.designs.features import FEATURES, Matrix
from toprank.designs.model import FoldRankers
from toprank.errors import InputError
from toprank.evaluation.folds import grouped_folds
from toprank.progress import Progress
from toprank.rankers import OneVsRestRanker, RankSVM, TopPush, ZeroOptimumError

DEFAULT_FEATURES = ("dinov2", "silhouette", "palette")
RANKERS = {"pooled": "RankSVM, pooled across similar classes", "ranksvm": "RankSVM", "toppush": "TopPush"}
Floats = NDArray[np.float64]
Members = NDArray[np.bool_]
"""(icons, classes)."""
RIDGE = 12.0
"""The default penalty, as a ridge on the sum of squares of rows of unit variance."""
_MAX_FOLDS = 20
_FOLDS_WHEN_SLOW = 5
_INDEPENDENT_VARIANCE = 0.2


@dataclass(frozen=True)
class Settings:
    features: tuple[str, ...] = DEFAULT_FEATURES
    ranker: str = "pooled"
    alpha: float | None = None
    k: int | None = None
    seed: int = 0
    keep_photographs: bool = False

    def __post_init__(self) -> None:
        if not self.features or set(self.features) - set(FEATURES):
            raise InputError(f"Choose `features` from {', '.join(FEATURES)}. Got {','.join(self.features)!r}.")
        if self.ranker not in RANKERS:
            raise InputError(f"Choose `ranker` from {', '.join(RANKERS)}. Got {self.ranker!r}.")
        if self.alpha is not None and not 0 < self.alpha < math.inf:
            raise InputError(f"`alpha` must be a number above zero. Got {self.alpha}.")
        if self.k is not None and (self.ranker != "toppush" or self.k < 1):
            raise InputError(f"`k` is a count of at least 1, and goes with `ranker` toppush. Got {self.k}.")
        if self.seed < 0:
            raise InputError(f"`seed` must be zero or above. Got {self.seed}.")


def feature_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """From a list, or from text such as "hog,mean-colour"."""
    if given is None:
        return DEFAULT_FEATURES
    names = given.replace("+", ",").split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(name.strip().lower().replace("_", "-").replace("color", "colour") for name in names))


@dataclass(frozen=True)
class HeldOut:
    folds: NDArray[np.intp]
    scores: Floats
    """(icons, classes)."""
    rankers: FoldRankers


def rank_held_out(
    rows: Matrix, members: Members, groups: NDArray[np.intp], settings: Settings, progress: Progress
) -> HeldOut:
    max_folds = _FOLDS_WHEN_SLOW if settings.ranker == "toppush" or rows.shape[1] > 1000 else _MAX_FOLDS
    n_folds = min(max_folds, len(np.unique(groups)))
    strata = np.where(members.any(axis=1), members.argmax(axis=1), -1)
    folds = grouped_folds(groups, strata, n_folds, settings.seed)
    weights = np.zeros((n_folds, members.shape[1], rows.shape[1]))
    offsets, priors = np.zeros((2, *weights.shape[:2]))
    for fold in range(n_folds):
        progress("Ranking held-out icons", fold, n_folds)
        train = folds != fold
        priors[fold] = (members[train].sum(axis=0) + 0.5) / train.sum()
        weights[fold] = fit_weights(rows[train], members[train], settings)
        raw = (rows @ weights[fold].T.astype(np.float32)).astype(np.float64)
        # One list is made of all the folds, so their scores need one origin and one unit.
        rest = np.ma.masked_array(raw[train], members[train])
        spread = rest.std(axis=0).filled(0)
        spread[spread < 1e-12] = 1
        weights[fold] /= spread[:, None]
        offsets[fold] = -rest.mean(axis=0).filled(0) / spread
    progress("Ranking held-out icons", n_folds, n_folds)
    rankers = FoldRankers(weights, offsets, priors if settings.ranker == "pooled" else None)
    scores = np.zeros(members.shape)
    for fold in range(n_folds):
        scores[folds == fold] = rankers.scores(rows[folds == fold], [fold])[0]
    return HeldOut(folds, scores, rankers)


def rank_order(scores: Floats, seed: int) -> NDArray[np.intp]:
    """Highest first. Ties go in random order: a table sorted by class would otherwise show a pattern."""
    return np.lexsort((np.random.default_rng(seed).random(len(scores)), -scores))


def fit_weights(rows: Matrix, members: Members, settings: Settings) -> Floats:
    """(classes, features), with zeros for a class whose optimum is zero."""
    weights = np.zeros((members.shape[1], rows.shape[1]))
    present = members.any(axis=0) & ~members.all(axis=0)
    variance = float(rows.var(axis=0).sum())
    if variance < 1e-12 or not present.any():
        return weights
    # The pairwise loss counts the spread of both classes, twice: that is the 4.
    alpha = settings.alpha or 4 * RIDGE * variance / len(rows)
    ranker = TopPush(alpha, k=settings.k or "auto") if settings.ranker == "toppush" else RankSVM(alpha)
    try:
        weights[present] = OneVsRestRanker(ranker).fit(rows, members[:, present].astype(int)).coef_
    except ZeroOptimumError:
        for column in np.flatnonzero(present):
            with suppress(ZeroOptimumError):
                weights[column] = ranker.fit(rows, members[:, column]).coef_
    if settings.ranker == "pooled":
        weights[present] = _pooled(weights[present], rows, members[:, present])
    return weights


def whitened(rows: Matrix) -> Matrix:
    """Rows whose inner products are the hat matrix of ridge regression."""
    centred = rows - rows.mean(axis=0)
    squares, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    penalty = RIDGE * squares.sum() / len(rows) + 1e-12
    return np.asarray(centred @ (axes / np.sqrt(squares.clip(0) + penalty)).astype(np.float32))


def _pooled(weights: Floats, rows: Matrix, members: Members) -> Floats:
    """Let each class borrow from those that look like it, the more so the fewer icons it has.

    A class's mean is its true mean plus noise. The inner products of the means, less the noise, say how the true means
    vary together; this is the best linear estimate of each from all of them (empirical Bayes).
    """
    white, counts = whitened(rows), members.sum(axis=0)
    means = (members.T.astype(np.float32) @ white) / counts[:, None]
    unit = float((white**2).sum(axis=1).mean())
    precision = np.sqrt(np.outer(counts, counts))
    strengths, axes = np.linalg.eigh((means @ means.T / unit + 1 / len(rows)) * precision - np.eye(len(counts)))
    shared = (axes * strengths.clip(0)) @ axes.T / precision
    prior = shared + (_INDEPENDENT_VARIANCE * shared.diagonal().mean() + 1e-3 / len(rows)) * np.eye(len(counts))
    # RankSVM measures a class from the rest, and the means are measured from all icons.
    from_centre = weights * (1 - counts / len(rows))[:, None]
    return np.asarray(np.linalg.solve(prior + np.diag(1 / counts), prior).T @ from_centre)
