"""The default method: the scene's self-taught ranking, giving way to labels as they add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toprank.damage.core import Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.feature_matrix import FeatureMatrix, Floats, standard
from toprank.damage.ranking.heads import Head, Heads, Solver
from toprank.damage.ranking.self_training import self_train
from toprank.rankers import ranksvm_coef

SELF_TRAINING_EFFECTIVE_N = 4.0
"""The self-taught ranking counts as much as labels with this `Head.evidence`."""
_MIN_TO_COMPARE = 30


@dataclass(frozen=True)
class Model:
    """What one set of labels taught. Either head is None where the labels or the images did not allow it."""

    paired: Head | None = None
    post_only: Head | None = None


class Scorer:
    """Does the work that needs no labels once, so that each refit is quick."""

    def __init__(self, features: BuildingFeatures) -> None:
        self.features = features
        self.needs_post_only = bool((features.seen & ~features.paired).any())

    @cached_property
    def paired(self) -> Heads | None:
        if not self.features.paired.any():
            return None
        matrix = FeatureMatrix(self.features, paired=True)
        return Heads(matrix, self_train(matrix))

    @cached_property
    def post_only(self) -> Heads:
        return Heads(FeatureMatrix(self.features, paired=False), None)

    @cached_property
    def unsupervised(self) -> Values:
        """The scores with no labels."""
        return self.score([Model()])[:, 0]

    def embedding(self, rows: Rows) -> Floats:
        """A vector for each of these visible buildings, whose dot products say how alike they look."""
        matrix = self.post_only.matrix
        member = np.full(len(self.features.buildings), -1)
        member[matrix.rows] = np.arange(len(matrix))
        return np.hstack([matrix.standardised(member[rows]), 1.6 * matrix.context(member[rows], matrix.width)])

    def fit(
        self, label_sets: Sequence[Values], solver: Solver = ranksvm_coef, for_other_scenes: bool = False
    ) -> list[Model]:
        """A model for each set of labels. Fitting several together shares the reading of features."""

        def fitted(heads: Heads | None) -> list[Head | None]:
            if heads is None:
                return [None] * len(label_sets)
            return heads.fit([labels[heads.matrix.rows] for labels in label_sets], solver, for_other_scenes)

        wants_post_only = for_other_scenes or self.needs_post_only
        pairs = zip(fitted(self.paired), fitted(self.post_only if wants_post_only else None), strict=True)
        return [Model(*pair) for pair in pairs]

    def score(self, models: Sequence[Model]) -> Values:
        """One column of scores for each model, in standard deviations above the scene's mean."""
        scores = np.full((len(self.features.buildings), len(models)), np.nan)
        if self.paired is not None and self.paired.self_training is not None:
            heads = [model.paired for model in models]
            evidence = np.array([head.evidence if head else 0 for head in heads])
            learned = evidence * _apply(self.paired, heads)
            scores[self.paired.matrix.rows] = standard(
                learned + SELF_TRAINING_EFFECTIVE_N * self.paired.self_training.score[:, None]
            )
        if self.needs_post_only and any(model.post_only for model in models):
            rows = self.post_only.matrix.rows
            columns = _apply(self.post_only, [model.post_only for model in models])
            for index in (index for index, model in enumerate(models) if model.post_only):
                scores[rows, index] = _filled(scores[rows, index], columns[:, index])
        return scores


def _apply(heads: Heads, each: Sequence[Head | None]) -> Floats:
    columns = np.zeros((len(heads.matrix), len(each)), np.float32)
    if present := [head for head in each if head]:
        columns[:, [head is not None for head in each]] = heads.apply(present)
    return columns


def _filled(scores: Values, post_only: Floats) -> Values:
    """Fill the gaps from the post-only scores, scaled to agree on the buildings that have both."""
    known = ~np.isnan(scores)
    if known.sum() >= _MIN_TO_COMPARE and post_only[known].std() > 0:
        post_only = (post_only - post_only[known].mean()) / post_only[known].std()
    return np.where(known, scores, post_only)
