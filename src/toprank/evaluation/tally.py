"""A ranking reduced to what every metric needs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError

Counts = NDArray[np.float64]


class ScoreTally(NamedTuple):
    """The weight of the positives and of the negatives at each distinct score, highest score first."""

    positives: Counts
    negatives: Counts

    @classmethod
    def of(cls, levels: NDArray[np.intp], positive: NDArray[np.bool_], weights: Counts | None = None) -> "ScoreTally":
        """`levels` come from `score_levels`. A resample can reuse them, and so needs no sort."""
        counts = np.bincount(2 * levels + positive, weights, 2 * levels.max() + 2).astype(np.float64)
        return cls(counts[1::2], counts[::2])

    def auc(self) -> float:
        return float(share_above(self.positives) @ self.negatives / self.negatives.sum())

    def average_precision(self) -> float:
        hit = self.positives > 0
        precisions = np.cumsum(self.positives)[hit] / np.cumsum(self.positives + self.negatives)[hit]
        return float(precisions @ self.positives[hit] / self.positives.sum())

    def found_in_top(self, k: float) -> float:
        """Rows tied at the cut share the places that are left."""
        passed, found = (
            np.cumsum(np.append(0, counts)) for counts in (self.positives + self.negatives, self.positives)
        )
        return float(np.interp(k, passed, found))


def check_scores(scores: ArrayLike, labels: NDArray[Any]) -> NDArray[np.float64]:
    values = np.asarray(scores, dtype=np.float64)
    if labels.ndim != 1 or labels.shape != values.shape or not len(labels):
        raise InputError(f"Give one label and one score a row. Got shapes {labels.shape} and {values.shape}.")
    if np.isnan(values).any() or (labels.dtype.kind == "f" and np.isnan(labels).any()):
        raise InputError("The labels or scores contain NaN. Leave those rows out.")
    return values


def score_levels(scores: NDArray[np.floating]) -> NDArray[np.intp]:
    """0 for the highest score, 1 for the next, and so on."""
    return np.unique(-scores, return_inverse=True)[1]


def share_above(counts: Counts) -> Counts:
    """For each distinct score, the share of `counts` that lies above it, with ties counted half."""
    running = np.cumsum(counts)
    share: Counts = (running - counts / 2) / running[-1]
    return share
