"""A finished RUN, opened for more labels."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from toprank.damage.audit.audits import Audit, Audits
from toprank.damage.core import Rows, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.labelling.active_learning import choose
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import LabelSet, merge_labels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import LabelStore
from toprank.damage.ranking.scorer import Scorer


class Session:
    def __init__(self, run: str | Path) -> None:
        self.run = Path(run)
        self.features = BuildingFeatures.open(run)
        self.state = RunState.open(run, self.features)
        summary = json.loads((self.run / "summary.json").read_bytes())
        self.options: dict[str, Any] = summary.get("inputs", {}) | summary.get("settings", {})
        """What the last `rank` was given."""
        self.building_index = BuildingIndex.of(self.features)
        self.store = LabelStore(run)
        self.audits = Audits(self.store, self.building_index)
        self._known: tuple[tuple[int, ...], LabelSet] | None = None
        self._fit = (self.state.trained_on, self.state.scores)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.features)

    def known(self) -> LabelSet:
        revision, latest = self.store.revision(), self._known
        if latest is None or latest[0] != revision:
            latest = self._known = (revision, merge_labels(self.store, self.building_index, self.state.supplied))
        return latest[1]

    def scores(self, known: LabelSet) -> Values:
        """The run's own scores while its labels stand, and otherwise a refit with the default method."""
        for labels, scores in (self._fit, (self.state.trained_on, self.state.scores)):
            if np.array_equal(labels, known.values, equal_nan=True):
                return scores
        refitted = self.scorer.score(self.scorer.fit([known.values]))[:, 0]
        scores = self.state.scores if np.isnan(refitted).all() else refitted
        self._fit = (known.values, scores)
        return scores

    def picks(self, known: LabelSet, count: int) -> Rows:
        on_offer = ~known.settled
        if audit := self.audits.open(known):
            on_offer[audit.sample] = False
        matrix = (self.scorer.paired or self.scorer.post_only).matrix
        return choose(matrix, self.scores(known), known.values, on_offer, count, int(known.settled.sum()))

    def audit(self, known: LabelSet, size: int, seed: int | None = None, redraw: bool = False) -> Audit:
        """The audit that is under way, or else a new one."""
        under_way = None if redraw else self.audits.open(known)
        return under_way or self.audits.draw(self.scores(known), known, size, seed)
