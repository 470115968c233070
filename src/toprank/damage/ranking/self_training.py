"""A ranking with no labels: change between the dates teaches a ranker what ruin looks like in the post image.

The pupil sees only the post image, so it cannot learn back the teacher's errors, such as leaning roofs and new
shadows. With both dates it would, and it ranks worse.
"""

from dataclasses import dataclass

import numpy as np

from toprank.damage.features.pooling import POST, PRE, STAGES, cosines, responses
from toprank.damage.ranking.feature_matrix import FeatureMatrix, Floats, standard
from toprank.rankers import ranksvm_coef

_MIN_TO_TEACH = 40
_ROUNDS = 2
_POSITIVE_FROM, _NEGATIVE_TO = 0.88, 0.6
_ALPHA = 100
_CHANGE_IN_TEACHER = 0.5
_CHANGE_IN_SCORE = 0.35
_PRE_DISCOUNT = 0.25
_NEIGHBOUR_SHARE = 0.35


@dataclass(frozen=True)
class SelfTraining:
    """One standardised value for each member of the population."""

    change: Floats
    score: Floats


def self_train(matrix: FeatureMatrix) -> SelfTraining:
    change = _change(matrix)
    if len(matrix) < _MIN_TO_TEACH or not change.any():
        return SelfTraining(change, change)
    post = matrix.standardised(matrix.sample)[:, POST]
    teacher = first_teacher = change[matrix.sample]
    for _ in range(_ROUNDS):
        position = teacher.argsort(kind="stable").argsort() / len(teacher)
        taught = (position >= _POSITIVE_FROM) | (position < _NEGATIVE_TO)
        weights = ranksvm_coef(post[taught], position[taught] >= _POSITIVE_FROM, _ALPHA)
        weights = weights / max((post @ weights).std(), 1e-9)
        teacher = post @ weights + _CHANGE_IN_TEACHER * first_teacher
    # What looked like a ruin before, such as a building site, is less likely to be a new one.
    both = np.zeros((matrix.width, 1), np.float32)
    both[POST, 0], both[PRE, 0] = weights, -_PRE_DISCOUNT * weights
    own = standard(matrix.project(both)[:, 0] + _CHANGE_IN_SCORE * change)
    return SelfTraining(change, standard(own + _NEIGHBOUR_SHARE * matrix.nearby(own)))


def _change(matrix: FeatureMatrix) -> Floats:
    features = matrix.features
    scene_mean = responses(features.store.read(matrix.slots[matrix.sample])).mean(axis=0)
    likeness = np.empty((len(matrix), len(STAGES)), np.float32)
    for part, values in features.store.chunks(matrix.slots):
        likeness[part] = cosines(values, features.moments[matrix.rows[part]], scene_mean)
    return standard(-standard(likeness).sum(axis=1))
