"""A finished RUN, opened for more labels."""

from functools import cached_property
from pathlib import Path

import numpy as np

from toprank.damage.audit.audits import Audit, Audits
from toprank.damage.audit.count import Estimate, estimate
from toprank.damage.core import Mask, Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.labelling.active_learning import choose
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import LabelSet, merge_labels
from toprank.damage.labels.run_state import RunState, last_options
from toprank.damage.labels.store import LabelStore, Revision
from toprank.damage.ranking.scorer import Scorer


class Session:
    def __init__(self, run: str | Path) -> None:
        self.run = Path(run)
        self.features = BuildingFeatures.open(run)
        self.state = RunState.open(run, self.features)
        self.options = last_options(run)
        self.index = BuildingIndex.of(self.features)
        self.store = LabelStore(run)
        self.audits = Audits(self.store, self.index)
        self._labels: tuple[Revision, LabelSet] | None = None
        self._fit = (self.state.trained_on, self.state.scores)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.features)

    def labels(self) -> LabelSet:
        revision, latest = self.store.revision(), self._labels
        if latest is None or latest[0] != revision:
            latest = self._labels = (revision, merge_labels(self.store, self.index, self.state.from_files))
        return latest[1]

    def scores(self, labels: LabelSet) -> Values:
        """The run's own scores while its labels stand, and otherwise a refit with the default method."""
        for values, scores in (self._fit, (self.state.trained_on, self.state.scores)):
            if np.array_equal(values, labels.values, equal_nan=True):
                return scores
        refitted = self.scorer.score(self.scorer.fit([labels.values]))[:, 0]
        scores = self.state.scores if np.isnan(refitted).all() else refitted
        self._fit = (labels.values, scores)
        return scores

    def waiting_for_audit(self, labels: LabelSet) -> Rows:
        audit = self.audits.under_way(labels)
        return audit.unanswered(labels) if audit else np.empty(0, np.intp)

    def candidates(self, labels: LabelSet) -> list[Mask]:
        """The buildings that may be suggested: those on new ground that lacks labels, and then the others."""
        candidates, new = ~labels.done, self.state.unlabelled_ground(labels)
        candidates[self.waiting_for_audit(labels)] = False
        return [candidates & new, candidates & ~new]

    def suggestions(self, labels: LabelSet, count: int) -> Rows:
        scores, (new, others), done = self.scores(labels), self.candidates(labels), int(labels.done.sum())
        on_new_ground = int((labels.done & self.state.unlabelled_ground(labels)).sum())
        first = choose(self.scorer, scores, labels.values, new, count, on_new_ground)
        return np.concatenate([first, choose(self.scorer, scores, labels.values, others, count - len(first), done)])

    def audit(self, size: int, seed: int | None = None, redraw: bool = False) -> Audit:
        """A new audit judges the ranking that was delivered, and never a refit that nobody has been given."""
        return self.audits.resume_or_draw(self.state.scores, self.labels(), size, seed, redraw)

    def estimate(self, labels: LabelSet) -> Estimate:
        return estimate(self.audits, labels, ranked=~np.isnan(self.state.scores))
