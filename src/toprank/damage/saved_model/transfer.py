"""Ranks a scene with a model from elsewhere.

Alone, such a model can lose to what the scene teaches itself, so the two scores are averaged.
"""

from collections.abc import Sequence

import numpy as np

from toprank.damage.core import Values
from toprank.damage.ranking.feature_matrix import standard
from toprank.damage.ranking.scorer import Model, Scorer
from toprank.damage.saved_model.model import SavedModel
from toprank.progress import Progress

_MAX_WEIGHT, _MAX_WEIGHT_OF_CNN = 0.6, 0.3
"""Of a model from very many labels, where that of the scene's own ranking from both dates is 1."""
_POST_ONLY_TRUST = 0.1
"""With no pre image the scene's own ranking has only generated rubble to go by, and real labels know better."""


def saved_scores(scorer: Scorer, saved: SavedModel, progress: Progress) -> Values:
    """The model's own score for every building in view, in standard deviations above the scene's mean."""
    features, scores = scorer.features, scorer.score_by_heads_alone(saved.heads)
    if saved.cnn and features.paired.any():
        scores[features.paired] = standard(saved.cnn.score(features, progress)[features.paired])
    return scores


def combine(scorer: Scorer, models: Sequence[Model], own: Values, saved: SavedModel, theirs: Values) -> Values:
    """Each column of the scene's `own` scores with the saved model's, which gives way as local labels add up."""
    features, prior, labels = scorer.features, scorer.config.unsupervised_effective_n, saved.heads.effective_n
    trust = np.where(features.paired, prior, _POST_ONLY_TRUST * prior)[:, None] + [
        model.effective_n for model in models
    ]
    weight = (_MAX_WEIGHT_OF_CNN if saved.cnn else _MAX_WEIGHT) * prior * labels / (labels + prior)
    mixed = (trust * own + weight * theirs[:, None]) / (trust + weight)
    mixed[features.seen] = standard(mixed[features.seen])
    return np.asarray(mixed)
