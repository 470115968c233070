"""Whether a scene shows widespread collapse, which scores cannot say: they are relative.

Light, season and viewing angle make a roof look like rubble as often on one date as on the other. An earthquake works
one way only. So a sign test compares the buildings where rubble appeared with those where it vanished.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from toprank.damage.features.pooling import POST
from toprank.damage.ranking.scorer import Scorer

_MIN_PARTS = 50
_MIN_CHANGE, _MIN_RUBBLE, _MIN_DIFFERENCE = 0.5, 0.15, 0.25
"""In standard deviations of change, and in cosines with generated rubble: on one date, and less that on the other."""
_CLEAR_Z = 3
_TOP_SHARE, _LIKE_RUBBLE = 0.02, 0.3
"""A scene is not called quiet if the top of its list has come this much of the way to generated rubble."""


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
    top = np.argsort(-found.score)[: math.ceil(_TOP_SHARE * len(matrix.sample))]
    direction = matrix.features.exemplars["rubble"] / matrix.spread[POST]
    progress = matrix.standardised(np.sort(top))[:, POST].mean(axis=0) @ direction / (direction @ direction)
    if progress > _LIKE_RUBBLE or confirmed > _TOP_SHARE * len(matrix):
        return Severity()
    return verdict("little", "The images show no widespread collapse, though single buildings may have fallen")
