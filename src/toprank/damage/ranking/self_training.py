"""A ranking with no labels, by self-training.

The teacher is change detection plus likeness to generated rubble. Its top pseudo-labels train a RankSVM on the post
image alone, which therefore cannot learn back the errors of change, such as leaning roofs and new shadows.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.pooling import POST, PRE, STAGES, Floats, cosines, responses
from toprank.damage.preprocessing.built_up import DENSITY
from toprank.damage.ranking.config import RankingConfig
from toprank.damage.ranking.feature_matrix import FeatureMatrix, standard
from toprank.rankers import ranksvm_coef

_MIN_PSEUDO_POSITIVES = 10
_TOWN_DENSITY = 0.5
"""In standard deviations above the mean of the cells."""
_MIN_MEMBERS = 4 * _MIN_PSEUDO_POSITIVES


@dataclass(frozen=True)
class SelfTraining:
    """One value for each member of the feature matrix."""

    score: Floats
    change: Floats | None
    rubble: Floats
    """The cosine with generated rubble, in a column for each date: post, then pre."""


def self_train(matrix: FeatureMatrix, config: RankingConfig, known: Floats | None = None) -> SelfTraining:
    """`known` is a better teacher for some members, and NaN for the rest."""
    rubble = _cosines_with(matrix, matrix.features.exemplars["rubble"] / matrix.spread[POST])
    change = _change(matrix) if matrix.paired else None
    changed = np.float32(0) if change is None else change
    weights = np.array([1, -config.pre_discount], np.float32)[: rubble.shape[1]]
    discount = config.open_ground_discount * _openness(matrix)
    score = teacher = standard(changed + config.rubble_in_teacher * (standard(rubble @ weights) - discount))
    if known is not None:
        teacher = np.where(np.isnan(known), teacher, known)
    if len(matrix) >= _MIN_MEMBERS:
        count = max(_MIN_PSEUDO_POSITIVES, round(config.pseudo_positive_share * len(matrix.sample)))
        positive = np.zeros(len(matrix.sample), bool)
        positive[np.argsort(-teacher[matrix.sample], kind="stable")[:count]] = True
        learned = ranksvm_coef(matrix.standardised(matrix.sample)[:, POST], positive, config.self_training_alpha)
        score = (
            standard(standard(_cosines_with(matrix, learned) @ weights) + config.change_in_score * changed) - discount
        )
    return SelfTraining(standard(score + config.neighbours_in_score * matrix.nearby(score)), change, rubble)


def _openness(matrix: FeatureMatrix) -> Floats:
    """How far a cell's surroundings are less built up than a town's. It is 0 for buildings."""
    features = matrix.features
    if DENSITY not in features.buildings:
        return np.zeros(len(matrix), np.float32)
    density = standard(features.buildings[DENSITY].to_numpy()[features.parts.building[matrix.parts]])
    return np.asarray(np.maximum(_TOWN_DENSITY - density, 0))


def _cosines_with(matrix: FeatureMatrix, direction: NDArray[np.floating]) -> Floats:
    """A plain product would also favour whatever is unusual in any way, such as a bright roof."""
    unit = (direction / max(float(np.linalg.norm(direction)), 1e-12)).astype(np.float32)
    result = np.empty((len(matrix), matrix.width // POST.stop), np.float32)
    for members in matrix.chunks():
        by_date = matrix.standardised(members)[:, : matrix.width].reshape(len(members), -1, POST.stop)
        result[members] = by_date @ unit / np.sqrt(np.vecdot(by_date, by_date) + 1e-9)
    return result


def _change(matrix: FeatureMatrix) -> Floats:
    features = matrix.features
    scene_mean = responses(features.read(matrix.parts[matrix.sample])[:, : PRE.stop]).mean(axis=0)
    similarity = np.empty((len(matrix), STAGES), np.float32)
    for members in matrix.chunks():
        parts = matrix.parts[members]
        similarity[members] = cosines(
            features.read(parts)[:, : PRE.stop], features.observations["moments"][parts], scene_mean
        )
    return standard(-standard(similarity).sum(axis=1))
