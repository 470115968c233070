"""Collapsed or not: a cut through the scores, placed by the labels."""

import numpy as np

from toprank.damage.core import Values

_PLACE_IN_GAP = 0.4
"""Below the middle, since the ruins that were trained on score higher than the others will."""


def threshold(scores: Values, labels: Values) -> float | None:
    """The highest cut that gets fewest labels wrong, or None without labels of both kinds.

    Labels picked by score leave the share destroyed at each score as it is, so this cut suits them too. One that
    balanced the two kinds would move with the picks.
    """
    used = ~np.isnan(scores + labels)
    if len(np.unique(labels[used])) < 2:
        return None
    levels, level = np.unique(-scores[used], return_inverse=True)
    passed = np.r_[0, np.cumsum(np.bincount(level, 2 * labels[used] - 1))].argmax()
    edges = np.r_[np.nanmax(scores) + 1, -levels, -levels[-1]]
    # Where even the top label is best left out, nothing supports calling any unlabelled building collapsed.
    return float(edges[0] if passed == 0 else _PLACE_IN_GAP * edges[passed] + (1 - _PLACE_IN_GAP) * edges[passed + 1])


def verdicts(scores: Values, labels: Values, cut: float) -> Values:
    """1, 0, or NaN for a building with neither score nor label. A label overrules the score."""
    return np.where(np.isnan(labels) & ~np.isnan(scores), scores >= cut, labels)
