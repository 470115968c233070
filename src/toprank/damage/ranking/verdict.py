"""Collapsed or not, for the scores at which held-out labels bear that out."""

import numpy as np
import scipy

from toprank.damage.core import Values

MAX_MISSED = 0.15
"""The share of the collapses that may be called not collapsed."""
MIN_PRECISION = 0.6
"""The share of the buildings called collapsed that must be."""
_CONFIDENCE = 0.99


class Thresholds(float):
    """The score from which a building is called collapsed, with the lower one under which it is called not."""

    not_collapsed_below: float | None
    summary: dict[str, float | None]
    """Their entries in summary.json: None for a word that nothing bears out."""

    def __new__(cls, collapsed_from: float | None, not_collapsed_below: float | None, top: float) -> "Thresholds":
        self = super().__new__(cls, top + 1 if collapsed_from is None else collapsed_from)
        self.not_collapsed_below = not_collapsed_below
        self.summary = {"verdict_threshold": collapsed_from, "not_collapsed_below": not_collapsed_below}
        return self


def thresholds(scores: Values, held_out: Values | None, labels: Values) -> Thresholds | None:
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
    collapsed_from, not_collapsed_below = (float(cut) if np.isfinite(cut) else None for cut in (upper, lower))
    return Thresholds(collapsed_from, not_collapsed_below, float(np.nanmax(scores)))


def verdicts(scores: Values, labels: Values, cut: float) -> Values:
    """1, 0, or NaN where there is no saying. A label overrules the score."""
    below = cut.not_collapsed_below if isinstance(cut, Thresholds) else None
    scores = scores.round(6)
    by_score = np.select([scores >= cut, scores < (-np.inf if below is None else below)], [1.0, 0.0], np.nan)
    return np.where(np.isnan(labels), by_score, labels)
