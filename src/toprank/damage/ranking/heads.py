"""The rankers that labels train, on a building's features and on those of its neighbours.

One is linear, and carries to other scenes. The other has a Gaussian kernel, and learns this scene's kinds of ruin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.pooling import CHANNELS, PRE
from toprank.damage.ranking.feature_matrix import FeatureMatrix, Floats, seeded_sample, standard
from toprank.damage.ranking.rbf_kernel import RbfKernel
from toprank.damage.ranking.self_training import SelfTraining
from toprank.rankers import ranksvm_coef


class Solver(Protocol):
    """`ranksvm_coef`, or another ranker in its form."""

    def __call__(
        self, rows: Floats, destroyed: NDArray[np.bool_], alpha: float, /, *, precomputed: bool
    ) -> NDArray[np.float64]: ...


MAX_TRAINING_ROWS = 8000
# Under one penalty, a column with a larger gain is trusted sooner.
_OWN_GAIN = np.repeat(np.array([1, 0.8, 0.6], np.float32), CHANNELS)
_CONTEXT_GAIN = np.float32(1.6)
_AREA_GAIN, _CHANGE_GAIN, _SELF_TAUGHT_GAIN = 4, 4, 5
_ALPHA, _ALPHA_DECAY = 400, 0.75
_KERNEL_ALPHA = 0.05
_MAX_IN_KERNEL = {1: 1000, 0: 2000}
_AXES_SAMPLE = 1500
_MIN_NEGATIVES = 5
_STAND_INS = 500
_STAND_IN_QUANTILE = 0.7
_STAND_IN_TRUST = 0.5


@dataclass(frozen=True)
class Head:
    """Weights on features that are standardised within a scene, which is what lets them carry to another."""

    own: Floats
    context: Floats
    summaries: Floats
    """On the log area, then on change and the self-taught score if there is a pre image."""
    evidence: float
    """How much the labels say: p * n / (p + n) for p destroyed and n intact buildings."""
    examples: dict[int, float] = field(default_factory=dict)
    """The kernel ranker's coefficient for each member. A saved model has none."""


class Heads:
    """Fits and applies heads on one population."""

    def __init__(self, matrix: FeatureMatrix, self_training: SelfTraining | None) -> None:
        self.matrix = matrix
        self.self_training = self_training
        self._context_width = min(matrix.width, PRE.stop)
        columns = [_AREA_GAIN * standard(np.log(matrix.features.footprints.sizes[matrix.rows]))]
        if self_training is not None:
            columns += [_CHANGE_GAIN * self_training.change, _SELF_TAUGHT_GAIN * self_training.score]
        self._summaries = np.column_stack(columns)

    def fit(
        self, label_sets: Sequence[NDArray[np.float64]], solver: Solver = ranksvm_coef, linear_only: bool = False
    ) -> list[Head | None]:
        """A head for each set of labels (1, 0 or NaN for each member), or None where none is destroyed."""
        splits = [self._lesson(labels) for labels in label_sets]
        members = np.unique(np.concatenate([members for members, _, _ in splits]))
        design = self._design(members)
        heads: list[Head | None] = []
        for labels, (chosen, destroyed, evidence) in zip(label_sets, splits, strict=True):
            if not evidence:
                heads.append(None)
                continue
            rows = design if len(chosen) == len(members) else design[np.searchsorted(members, chosen)]
            doubt = evidence**-_ALPHA_DECAY
            weights = solver(rows, destroyed, _ALPHA * doubt, precomputed=False).astype(np.float32)
            own, context, summaries = np.split(weights, np.cumsum([self.matrix.width, self._context_width]))
            # A kernel would learn stand-ins by heart, and some of them are ruins that nobody has mapped.
            has_stand_ins = np.isnan(labels[chosen]).any()
            examples = {} if linear_only or has_stand_ins else self._examples(labels, _KERNEL_ALPHA * doubt, solver)
            heads.append(Head(own * _OWN_GAIN[: len(own)], context * _CONTEXT_GAIN, summaries, evidence, examples))
        return heads

    def apply(self, heads: Sequence[Head]) -> Floats:
        """One standardised column of scores for each head."""
        own, context, summaries = (
            np.column_stack([getattr(head, part) for head in heads]) for part in ("own", "context", "summaries")
        )
        scores = standard(self._project(own, context) + self._summaries @ summaries)
        if members := sorted({member for head in heads for member in head.examples}):
            coefficients = np.array(
                [[head.examples.get(member, 0) for head in heads] for member in members], np.float32
            )
            scores = standard(scores + standard(self._kernel.times(np.array(members), coefficients)))
        return scores

    def _project(self, own: Floats, context: Floats) -> Floats:
        """Every member's features times `own`, plus its neighbours' times `context`."""
        padded = np.pad(context, [(0, len(own) - len(context)), (0, 0)])
        of_itself, for_neighbours = np.split(self.matrix.project(np.hstack([own, padded])), 2, axis=1)
        return of_itself + self.matrix.nearby(for_neighbours)

    @cached_property
    def _kernel(self) -> RbfKernel:
        def project(axes: Floats) -> Floats:
            own, context = np.split(axes, [self.matrix.width])
            return self._project(own * _OWN_GAIN[: len(own), None], context * _CONTEXT_GAIN)

        sample = self._design(seeded_sample(np.arange(len(self.matrix)), _AXES_SAMPLE))
        return RbfKernel(sample[:, : -self._summaries.shape[1]], project, self._summaries)

    def _examples(self, labels: NDArray[np.float64], alpha: float, solver: Solver) -> dict[int, float]:
        # One order for every set of labels, so that the folds keep mostly the same examples and are scored together.
        order = np.random.default_rng(0).permutation(len(labels))
        members = np.concatenate([order[labels[order] == kind][:most] for kind, most in _MAX_IN_KERNEL.items()])
        coefficients = solver(self._kernel.among(members), labels[members] == 1, alpha, precomputed=True)
        return dict(zip(members.tolist(), coefficients.tolist(), strict=True))

    def _design(self, members: NDArray[np.intp]) -> Floats:
        own = self.matrix.standardised(members)
        own *= _OWN_GAIN[: self.matrix.width]
        context = self.matrix.context(members, self._context_width) * _CONTEXT_GAIN
        return np.hstack([own, context, self._summaries[members]])

    def _lesson(self, labels: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.bool_], float]:
        """The members to train on, which of them are destroyed, and the evidence that they hold."""
        positives, negatives = (
            seeded_sample(np.flatnonzero(labels == value), MAX_TRAINING_ROWS // 2) for value in (1, 0)
        )
        trust = 1.0
        if len(negatives) < min(_MIN_NEGATIVES, len(positives)):
            # Agencies often map only what fell. Most of the rest stands, the more surely where little changed.
            unknown = np.isnan(labels)
            if self.self_training is not None:
                unknown &= self.self_training.score <= np.quantile(self.self_training.score, _STAND_IN_QUANTILE)
            negatives = np.r_[negatives, seeded_sample(np.flatnonzero(unknown), max(_STAND_INS, len(positives)))]
            trust = _STAND_IN_TRUST
        members = np.sort(np.r_[positives, negatives])
        return members, labels[members] == 1, trust * len(positives) * len(negatives) / max(len(members), 1)
