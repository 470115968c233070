"""Notices labels that contradict the images. Held-out accuracy cannot: swapped labels predict each other well."""

import numpy as np
from numpy.typing import NDArray

from toprank import metrics
from toprank.damage.core import Values
from toprank.damage.ranking.cross_validation import MIN_OF_EACH
from toprank.damage.ranking.scorer import Scorer

ALARM = "CHECK THE LABELS"
_MIN_PLAUSIBLE_AUC = 0.65


def check_labels(labels: Values, testable: NDArray[np.bool_], scorer: Scorer) -> list[str]:
    """Sentences for the user, if the ranking with no labels clearly fails to find the labelled ruins."""
    given = np.where(testable & ~np.isnan(scorer.unsupervised), labels, np.nan)
    if min((given == 1).sum(), (given == 0).sum()) < MIN_OF_EACH:
        return []
    known = ~np.isnan(given)
    auc, _, high = metrics.auc_interval(given[known], scorer.unsupervised[known])
    if high >= _MIN_PLAUSIBLE_AUC:
        return []
    seen, cause = (
        ("less than", "1 and 0 may be swapped")
        if high < 0.5
        else ("hardly more than", "They may be matched to the wrong buildings, or be about another event")
    )
    return [
        f"{ALARM} before you use this list. The buildings labelled destroyed changed {seen} the intact ones "
        f"(AUC {auc:.2f} with no labels). {cause}. Look at the pictures of the top, or rank without these labels."
    ]
