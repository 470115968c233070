"""Whether a scene shows widespread collapse, which scores cannot say: they are relative.

Light, season and viewing angle make a roof look like rubble as often on one date as on the other. An earthquake works
one way only. So a sign test compares the buildings where rubble appeared with those where it vanished.

That test misses a scene where much has fallen, since its features are standardised. So a scene is called quiet only on
positive evidence: nearly every building still matches its own pre image.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from toprank.damage.features.pooling import correlations
from toprank.damage.ranking.scorer import Scorer

_MIN_PARTS = 50
_MIN_CHANGE, _MIN_RUBBLE, _MIN_DIFFERENCE = 0.5, 0.15, 0.25
"""In standard deviations of change, and in cosines with generated rubble: on one date, and less that on the other."""
_CLEAR_Z, _QUIET_Z = 3, 2
_CHANCE_CORRELATION = 0.15
"""Between the dates. About half of all ruins fall below it, and one building in twenty that stands."""
_MAX_UNMATCHED, _MAX_CONFIRMED = 1 / 8, 0.02
"""Shares of a quiet scene. The first bounds the upper end of a 95% interval."""


@dataclass(frozen=True)
class Severity:
    summary: dict[str, Any] | None = None
    """`severity` in summary.json, or None where the images do not tell."""
    alarms: list[str] = field(default_factory=list)


def assess_severity(scorer: Scorer, confirmed: int) -> Severity:
    if not scorer.paired or len(scorer.paired.matrix) < _MIN_PARTS:
        return Severity()
    matrix, found = scorer.paired.matrix, scorer.paired.unsupervised
    assert found.change is not None
    difference = found.rubble[:, 0] - found.rubble[:, 1]
    difference = (difference - np.median(difference))[:, None] * [1, -1]
    clear = (found.change > _MIN_CHANGE)[:, None] & (found.rubble > _MIN_RUBBLE) & (difference > _MIN_DIFFERENCE)
    appeared, vanished = (len(np.unique(scorer.paired.buildings[each])) for each in clear.T)
    z = (appeared - vanished) / math.sqrt(appeared + vanished + 1)

    def verdict(level: str, words: str) -> Severity:
        sentence = f"{words}: something like rubble appeared in {appeared:,} places, and vanished in {vanished:,}."
        return Severity({"level": level, "sentence": sentence, "appeared": appeared, "vanished": vanished})

    if z > _CLEAR_Z:
        return verdict("widespread", "The images show widespread collapse")
    if z < -_CLEAR_Z:
        alarm = (
            f"THE DATES MAY BE SWAPPED. Something like rubble vanished in {vanished:,} places, and appeared in only "
            f"{appeared:,}. Check that --pre is the earlier image. If it is, much was built after it was taken."
        )
        return Severity(alarms=[alarm])
    unmatched = np.count_nonzero(
        correlations(matrix.features.observations["moments"][matrix.parts]).mean(axis=1) < _CHANCE_CORRELATION
    )
    at_most = scipy.special.betaincinv(unmatched + 1, max(len(matrix) - unmatched, 1), 0.975)
    if abs(z) >= _QUIET_Z or at_most > _MAX_UNMATCHED or confirmed > _MAX_CONFIRMED * len(matrix):
        return Severity()
    return verdict("little", "The images show no widespread collapse, though single buildings may have fallen")
