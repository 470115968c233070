"""Collapsed or not, for the scores at which held-out labels bear that out."""

from dataclasses import dataclass

import numpy as np
import scipy

from toprank.damage.core import Values

MAX_MISSED = 0.15
"""The share of the collapses that may be called not collapsed."""
MIN_PRECISION = 0.6
"""The share of the buildings called collapsed that must be."""
_CONFIDENCE = 0.99


@dataclass(frozen=True)
class Thresholds:
    """Scores, or None for a word that nothing bears out."""

    collapsed_from: float | None = None
    not_collapsed_below: float | None = None

    @property
    def summary(self) -> dict[str, float | None]:
        return {"verdict_threshold": self.collapsed_from, "not_collapsed_below": self.not_collapsed_below}


def thresholds(held_out: Values | None, labels: Values) -> Thresholds | None:
    """None without labels of both kinds."""
    if not ((labels == 1).any() and (labels == 0).any()):
        return None
    held_out = np.full(len(labels), np.nan) if held_out is None else held_out.round(6)
    tested = np.flatnonzero(~np.isnan(held_out + labels))
    tested = tested[np.argsort(-held_out[tested], kind="stable")]
    ranked, destroyed = held_out[tested], labels[tested] == 1

    # The longest head of the list that is surely precise enough, and that ends on a collapse.
    found = np.cumsum(destroyed)
    is_sure = scipy.special.bdtrc(found - 1, np.arange(1, len(found) + 1), MIN_PRECISION) <= 1 - _CONFIDENCE
    upper = ranked[is_sure & destroyed].min(initial=np.inf)
    # A tolerance limit: the highest collapse's score under which surely no more than `MAX_MISSED` of them lie.
    rising = ranked[destroyed][::-1]
    is_sure = scipy.special.bdtr(np.arange(len(rising)), len(rising), MAX_MISSED) <= 1 - _CONFIDENCE
    lower = min(rising[is_sure].max(initial=-np.inf), upper)
    return Thresholds(*(float(cut) if np.isfinite(cut) else None for cut in (upper, lower)))


def verdicts(scores: Values, labels: Values, cuts: Thresholds) -> Values:
    """1, 0, or NaN where there is no saying. A label overrules the score."""
    upper, lower = np.array([cuts.collapsed_from, cuts.not_collapsed_below], float)
    by_score = np.select([scores.round(6) >= upper, scores.round(6) < lower], [1.0, 0.0], np.nan)
    return np.where(np.isnan(labels), by_score, labels)
