"""Ranks a scene with a model from elsewhere.

Alone, such a model can lose to what the scene teaches itself, so it is one voice among the scene's own.
"""

from collections.abc import Sequence

import numpy as np

from toprank.damage.core import Values
from toprank.damage.ranking.feature_matrix import standard
from toprank.damage.ranking.scorer import SELF_TRAINING_EFFECTIVE_N, Model, Scorer
from toprank.damage.saved_model.model import SavedModel
from toprank.progress import Progress

_MAX_SAY = 0.6
"""The weight of a model from very many labels, where that of the scene's self-taught ranking is 1."""
_MAX_SAY_OF_CNN = 0.3


def saved_scores(scorer: Scorer, saved: SavedModel, progress: Progress) -> Values:
    """The model's own opinion of every building in view, in standard deviations above the scene's mean."""
    features = scorer.features
    scores = np.full(len(features.buildings), np.nan)
    if saved.heads.post_only and not (features.paired.any() and (saved.cnn or saved.heads.paired)):
        scores[scorer.post_only.matrix.rows] = scorer.post_only.apply([saved.heads.post_only])[:, 0]
        return scores
    if scorer.needs_post_only:
        scores = scorer.score([Model(post_only=saved.heads.post_only)])[:, 0]
    if saved.cnn:
        scores[features.paired] = standard(saved.cnn.score(features, progress)[features.paired])
    elif saved.heads.paired and scorer.paired:
        scores[scorer.paired.matrix.rows] = scorer.paired.apply([saved.heads.paired])[:, 0]
    return scores


def combine(scorer: Scorer, models: Sequence[Model], own: Values, saved: SavedModel, theirs: Values) -> Values:
    """Each column of the scene's `own` scores with the saved model's, which gives way as local labels add up."""
    paired = scorer.features.paired
    prior = SELF_TRAINING_EFFECTIVE_N if paired.any() else 0
    trust = np.array([prior + _evidence(model) for model in models])
    evidence = _evidence(saved.heads)
    most = _MAX_SAY_OF_CNN if saved.cnn else _MAX_SAY
    say = most * SELF_TRAINING_EFFECTIVE_N * evidence / (evidence + SELF_TRAINING_EFFECTIVE_N)
    mixed = (trust * own + say * theirs[:, None]) / (trust + say)
    # A mean of two scores spreads less than either, which would favour the buildings that have only one.
    reference = mixed[paired if paired.any() else scorer.features.seen]
    mixed = (mixed - reference.mean(axis=0)) / np.maximum(reference.std(axis=0), 1e-6)
    return np.where(np.isnan(mixed), theirs[:, None], mixed)


def _evidence(model: Model) -> float:
    head = model.paired or model.post_only
    return head.evidence if head else 0
