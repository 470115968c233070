"""The rankers that labels train, on a building's features and on those of its neighbours.

One is linear, and carries to other scenes. The other has an RBF kernel, and learns this scene's kinds of ruin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from toprank.damage.core import Values
from toprank.damage.features.pooling import PRE, Floats
from toprank.damage.ranking.config import RankingConfig
from toprank.damage.ranking.feature_matrix import FeatureMatrix, seeded_sample, standard
from toprank.damage.ranking.rbf_kernel import RbfKernel
from toprank.damage.ranking.self_training import SelfTraining
from toprank.rankers import ranksvm_coef


class Solver(Protocol):
    """`ranksvm_coef`, or another ranker in its form."""

    def __call__(
        self, rows: Floats, destroyed: NDArray[np.bool_], alpha: float, /, *, precomputed: bool
    ) -> NDArray[np.float64]: ...


MAX_TRAINING_ROWS = 8000
_MAX_IN_KERNEL = {1: 1000, 0: 2000}
_AXES_SAMPLE = 1500
_MIN_NEGATIVES = 5
_PSEUDO_NEGATIVES, _PSEUDO_NEGATIVE_QUANTILE, _PSEUDO_NEGATIVE_TRUST = 500, 0.7, 0.5


@dataclass(frozen=True)
class Head:
    """Weights on features that are standardised within a scene, which is what lets them carry to another."""

    own: Floats
    context: Floats
    """On the first columns of a part's features, and of the mean of its neighbours'."""
    summaries: Floats
    """On the log area, the change and the score with no labels."""
    effective_n: float
    """How much the labels say: p * n / (p + n) for p destroyed and n intact buildings."""
    examples: dict[int, float] = field(default_factory=dict)
    """The kernel ranker's coefficient for each member. A saved model has none."""


class Heads:
    """Fits and applies heads on one feature matrix."""

    def __init__(self, matrix: FeatureMatrix, unsupervised: SelfTraining, config: RankingConfig) -> None:
        self.matrix, self.unsupervised, self._config = matrix, unsupervised, config
        self.buildings = matrix.features.parts.building[matrix.parts]
        """The row of the input that each member is a part of."""
        area = standard(np.log(matrix.features.footprints.sizes[self.buildings]))
        change = np.zeros_like(area) if unsupervised.change is None else unsupervised.change
        self._summaries = np.column_stack([area, change, unsupervised.score])
        self._gain = np.ones(matrix.width, np.float32)
        self._gain[PRE] = config.pre_gain

    def fit(
        self, label_sets: Sequence[Values], solver: Solver = ranksvm_coef, linear_only: bool = False
    ) -> list[Head | None]:
        """A head for each set of the buildings' labels, or None where none is destroyed."""
        config = self._config
        label_sets = [self._of_members(labels) for labels in label_sets]
        training_sets = [self._training_set(labels) for labels in label_sets]
        members = np.unique(np.concatenate([members for members, _ in training_sets]))
        design = self.design(members)
        heads: list[Head | None] = []
        for labels, (chosen, effective_n) in zip(label_sets, training_sets, strict=True):
            if not effective_n:
                heads.append(None)
                continue
            rows = design if len(chosen) == len(members) else design[np.searchsorted(members, chosen)]
            alpha_scale = effective_n**-config.alpha_decay
            weights = solver(rows, labels[chosen] == 1, config.alpha * alpha_scale, precomputed=False)
            own, context, summaries = self._ungained(weights[:, None].astype(np.float32))
            # A kernel would learn pseudo-negatives by heart, and some of them are ruins that nobody has mapped.
            is_linear = linear_only or not config.kernel_weight or np.isnan(labels[chosen]).any()
            examples = {} if is_linear else self._examples(labels, config.kernel_alpha * alpha_scale, solver)
            heads.append(Head(own[:, 0], context[:, 0], summaries[:, 0], effective_n, examples))
        return heads

    def apply(self, heads: Sequence[Head]) -> Floats:
        """One standardised column of scores for each head."""
        weights = zip(*((head.own, head.context, head.summaries) for head in heads), strict=True)
        scores = standard(self._project(*map(np.column_stack, weights)))
        if members := sorted({member for head in heads for member in head.examples}):
            coefficients = np.array([[head.examples.get(each, 0) for head in heads] for each in members], np.float32)
            by_kernel = standard(self._kernel.times(np.array(members), coefficients))
            scores = standard(scores + self._config.kernel_weight * by_kernel)
        return scores

    def design(self, members: NDArray[np.intp]) -> Floats:
        """What the rankers see of these members: their features, their neighbours' and their summaries."""
        width, config = self.matrix.width, self._config
        own = self.matrix.standardised(members)[:, :width] * self._gain
        context = self.matrix.context(members)[:, :width] * (self._gain * config.neighbour_gain)
        return np.hstack([own, context, self._summaries[members] * config.summary_gain])

    def _ungained(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Columns of weights on the design, as weights on the features, the neighbours' and the summaries."""
        own, context, summaries = np.split(weights, [self.matrix.width, 2 * self.matrix.width])
        gain = self._gain[:, None]
        return own * gain, context * gain * self._config.neighbour_gain, summaries * self._config.summary_gain

    def _project(self, own: Floats, context: Floats, summaries: Floats) -> Floats:
        products = self.matrix.project(own, context)
        for members in self.matrix.chunks():
            products[members] += self._summaries[members] @ summaries
        return products

    @cached_property
    def _kernel(self) -> RbfKernel:
        sample = self.design(seeded_sample(np.arange(len(self.matrix)), _AXES_SAMPLE))
        return RbfKernel(sample, lambda axes: self._project(*self._ungained(axes)))

    def _examples(self, labels: Values, alpha: float, solver: Solver) -> dict[int, float]:
        # One order for every set of labels, so that the folds keep mostly the same examples and are scored together.
        order = np.random.default_rng(0).permutation(len(labels))
        members = np.concatenate([order[labels[order] == kind][:most] for kind, most in _MAX_IN_KERNEL.items()])
        coefficients = solver(self._kernel.among(members), labels[members] == 1, alpha, precomputed=True)
        return dict(zip(members.tolist(), coefficients.tolist(), strict=True))

    @cached_property
    def worst_part(self) -> NDArray[np.intp]:
        """For each row of the input, its member that looks most ruined, or -1."""
        worst = np.full(len(self.matrix.features.buildings), -1)
        order = np.argsort(self.unsupervised.score, kind="stable")
        worst[self.buildings[order]] = order
        return worst

    def _of_members(self, labels: Values) -> Values:
        """A building's label trains one part: a destroyed building may have others that stand."""
        return np.where(self.worst_part[self.buildings] == np.arange(len(self.matrix)), labels[self.buildings], np.nan)

    def _training_set(self, labels: Values) -> tuple[NDArray[np.intp], float]:
        """The members to train on, and their effective number."""
        positives, negatives = (
            seeded_sample(np.flatnonzero(labels == kind), MAX_TRAINING_ROWS // 2) for kind in (1, 0)
        )
        trust = 1.0
        if len(negatives) < min(_MIN_NEGATIVES, len(positives)):
            # Agencies often map only what fell. Most of the rest stands, the more surely where its score is low.
            score = self.unsupervised.score
            unknown = np.flatnonzero(np.isnan(labels) & (score <= np.quantile(score, _PSEUDO_NEGATIVE_QUANTILE)))
            negatives = np.r_[negatives, seeded_sample(unknown, max(_PSEUDO_NEGATIVES, len(positives)))]
            trust = _PSEUDO_NEGATIVE_TRUST
        members = np.sort(np.r_[positives, negatives])
        return members, trust * len(positives) * len(negatives) / max(len(members), 1)
