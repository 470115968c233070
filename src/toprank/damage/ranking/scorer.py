"""The default method: the scene's ranking with no labels, giving way to labels as they add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from toprank.damage.core import Mask, Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pooling import Floats
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.ranking.config import RankingConfig
from toprank.damage.ranking.feature_matrix import FeatureMatrix, standard
from toprank.damage.ranking.heads import Head, Heads, Solver
from toprank.damage.ranking.self_training import self_train
from toprank.rankers import ranksvm_coef

_MIN_PAIRED = 30
"""Fewer buildings with both dates give no scale for the scores of those with one."""
_LABEL_REACH_METRES = 500


@dataclass(frozen=True)
class Model:
    """What one set of labels taught. Either head is None where the labels or the images did not allow it."""

    paired: Head | None = None
    post_only: Head | None = None
    labelled: Mask | None = None
    """The buildings of this scene that it learned from."""

    @property
    def effective_n(self) -> float:
        head = self.post_only or self.paired
        return head.effective_n if head else 0


class Scorer:
    """Does the work that needs no labels once, so that each refit is quick."""

    def __init__(self, features: BuildingFeatures, config: RankingConfig | None = None) -> None:
        self.features = features
        self.config = config or RankingConfig()
        self.needs_post_only = bool((features.seen_parts & ~features.paired_parts).any())

    @cached_property
    def paired(self) -> Heads | None:
        if not self.features.paired_parts.any():
            return None
        matrix = FeatureMatrix(self.features, paired=True)
        return Heads(matrix, self_train(matrix, self.config), self.config)

    @cached_property
    def post_only(self) -> Heads:
        matrix = FeatureMatrix(self.features, paired=False)
        known = np.full(len(self.features.parts), np.nan, np.float32)
        if self.paired and len(self.paired.matrix) >= _MIN_PAIRED:
            known[self.paired.matrix.parts] = self.paired.unsupervised.score
        return Heads(matrix, self_train(matrix, self.config, known[matrix.parts]), self.config)

    @cached_property
    def unsupervised(self) -> Values:
        """The scores with no labels."""
        return self._by_building([Model()], self.config.unsupervised_effective_n)[:, 0]

    def embedding(self, rows: Rows) -> Floats:
        """A vector for each of these visible buildings, whose dot products say how alike they look."""
        heads = self.post_only if self.needs_post_only or not self.paired else self.paired
        return heads.design(heads.worst_part[rows])

    def fit(
        self, label_sets: Sequence[Values], solver: Solver = ranksvm_coef, for_other_scenes: bool = False
    ) -> list[Model]:
        """A model for each set of labels. Fitting several together shares the reading of features."""

        def fitted(heads: Heads | None) -> list[Head | None]:
            return heads.fit(label_sets, solver, for_other_scenes) if heads else [None] * len(label_sets)

        post_only = self.post_only if for_other_scenes or self.needs_post_only else None
        labelled = (~np.isnan(labels) & self.features.seen for labels in label_sets)
        return [Model(*each) for each in zip(fitted(self.paired), fitted(post_only), labelled, strict=True)]

    def score(self, models: Sequence[Model]) -> Values:
        """One column of scores for each model, in standard deviations above the scene's mean."""
        scores = self._by_building(models, self.config.unsupervised_effective_n)
        for column, model in zip(scores.T, models, strict=True):
            if model.labelled is not None and model.effective_n:
                _keep_ranks(column, self.unsupervised, self._far_from(model.labelled))
        return scores

    def score_by_heads_alone(self, model: Model) -> Values:
        """What a model from elsewhere makes of each building, without the scene's own ranking."""
        return self._by_building([model], 0)[:, 0]

    def _by_building(self, models: Sequence[Model], unsupervised_n: float) -> Values:
        """A building has the score of its worst part."""
        features = self.features
        parts = np.full((len(features.parts), len(models)), np.nan, np.float32)
        has_paired = unsupervised_n or all(model.paired for model in models)
        if self.paired and has_paired:
            parts[self.paired.matrix.parts] = _blend(self.paired, [model.paired for model in models], unsupervised_n)
        if self.needs_post_only or not has_paired:
            members = self.post_only.matrix.parts
            post_only = _blend(self.post_only, [model.post_only for model in models], unsupervised_n)
            for column, fallback in zip(parts.T, post_only.T, strict=True):
                column[members] = _filled(column[members], fallback)
        scores = np.full((len(features.buildings), len(models)), np.nan, np.float32)
        for column, of_parts in zip(scores.T, parts.T, strict=True):
            np.fmax.at(column, features.parts.building, of_parts)
        return scores.astype(np.float64)

    def _far_from(self, labelled: Mask) -> Mask:
        """The visible buildings with no label near them in their own post image."""
        far = self.features.seen.copy()
        images, centres = self.features.buildings["post"].to_numpy(), self.features.footprints.centres
        reach = _LABEL_REACH_METRES / PIXEL_SIZE
        for image in np.unique(images[labelled]):
            tree = scipy.spatial.cKDTree(centres[labelled & (images == image)])
            far[images == image] = np.isinf(tree.query(centres[images == image], distance_upper_bound=reach)[0])
        return far


def _blend(heads: Heads, each: Sequence[Head | None], unsupervised_n: float) -> Floats:
    columns = np.tile(unsupervised_n * heads.unsupervised.score[:, None], len(each)).astype(np.float32)
    if present := [head for head in each if head]:
        weights = np.array([head.effective_n for head in present], np.float32)
        columns[:, [head is not None for head in each]] += weights * heads.apply(present)
    return standard(columns)


def _filled(scores: Floats, post_only: Floats) -> Floats:
    """Fill the gaps from the post-only scores, matched by quantile on the parts that have both."""
    known = ~np.isnan(scores)
    if known.sum() >= _MIN_PAIRED:
        source, target = np.sort(post_only[known]), np.sort(scores[known])
        # Past the ends the order is kept, since the paired ground may hold no ruin at all.
        post_only = post_only + np.interp(post_only, source, target - source).astype(np.float32)
    return np.where(known, scores, post_only)


def _keep_ranks(scores: Values, unsupervised: Values, group: Mask) -> None:
    """Let labels reorder a group's buildings, but leave the group the ranks that it had with no labels.

    A ranker trusts the ground that it was trained on, and would push another district or image down the list.
    """
    if group.any():
        count = np.count_nonzero(~np.isnan(scores))
        now, before = (np.argsort(-each, kind="stable")[:count] for each in (scores, unsupervised))
        order = np.empty_like(now)
        order[group[before]], order[~group[before]] = now[group[now]], now[~group[now]]
        scores[order] = scores[now]
