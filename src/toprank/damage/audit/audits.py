"""Audits as they were drawn, laid over the buildings as they are now."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from toprank.damage.audit.design import MIN_AUDIT_SIZE, draw, strata_by_rank
from toprank.damage.core import Mask, Rows, Values
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import LabelSet
from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError

ALREADY_ANSWERED, OUTSIDE_FRAME = -1, -2
"""In place of a stratum, for the buildings that the sample was not drawn from."""
MIN_RESPONSE_RATE = 0.9


@dataclass(frozen=True)
class Audit:
    number: int
    drawn: str
    strata: NDArray[np.intp]
    """One for each row of the input."""
    sample: Rows
    """In the order to ask."""
    from_files: Values
    """What `--labels` said when the audit was drawn."""
    gone: int
    """How many of its buildings are no longer among the footprints."""

    def unanswered(self, labels: LabelSet) -> Rows:
        return self.sample[~labels.answered[self.sample]]

    def is_finished(self, labels: LabelSet) -> bool:
        """Whether enough of the sample is answered to give figures."""
        answered = len(self.sample) - len(self.unanswered(labels))
        return answered >= MIN_RESPONSE_RATE * len(self.sample) and not np.isnan(labels.destroyed[self.sample]).all()

    def without(self, covered: Mask, labels: LabelSet) -> "Audit":
        """The audit of its other buildings, less any stratum in which that leaves no answer."""
        strata = np.where(covered, OUTSIDE_FRAME, self.strata)
        sampled = strata[self.sample[labels.answered[self.sample]]]
        strata[(strata >= 0) & ~np.isin(strata, sampled)] = OUTSIDE_FRAME
        return replace(self, strata=strata, sample=self.sample[strata[self.sample] >= 0])


class Audits:
    """The audits in a store."""

    def __init__(self, store: LabelStore, index: BuildingIndex) -> None:
        self._store, self._index = store, index
        self._opened: dict[int, Audit] = {}

    def under_way(self, labels: LabelSet) -> Audit | None:
        """The newest audit, if it still has buildings to answer."""
        newest = self._store.revision().audits
        return self._open(newest) if newest and len(self._open(newest).unanswered(labels)) else None

    def finished(self, labels: LabelSet) -> list[Audit]:
        """Those that give figures, cut so that none overlap. Shared ground goes to the largest, then the newest."""
        every = map(self._open, range(self._store.revision().audits, 0, -1))
        audits, covered = [], np.zeros(len(self._index), bool)
        for audit in sorted(every, key=lambda audit: -len(audit.sample)):
            if audit.is_finished(labels) and len((part := audit.without(covered, labels)).sample):
                audits.append(part)
                covered |= part.strata >= 0
        return audits

    def resume_or_draw(self, scores: Values, labels: LabelSet, size: int, seed: int | None, redraw: bool) -> Audit:
        """The audit under way; or else one of the ground that none covers; or else a new one of all the ground."""
        frame = ~np.isnan(scores) | labels.answered
        if not redraw:
            under_way, finished = self.under_way(labels), self.finished(labels)
            new = frame & not_audited(finished, labels)
            if under_way and not (under_way.is_finished(labels) and new.any()):
                return under_way
            if finished and new.any():
                frame = new
        return self._draw(np.flatnonzero(frame), scores, labels, size, seed)

    def _draw(self, rows: Rows, scores: Values, labels: LabelSet, size: int, seed: int | None) -> Audit:
        if size < MIN_AUDIT_SIZE:
            raise InputError(f"An audit takes at least {MIN_AUDIT_SIZE} buildings, and 200 is usual. Got {size}.")
        rows = rows[np.argsort(-scores[rows].round(6), kind="stable")]
        rest = np.flatnonzero(~labels.answered[rows])
        if not len(rest):
            raise InputError("Every ranked building is labelled already, so there is nothing to audit.")
        strata, turns = np.full(len(rows), ALREADY_ANSWERED), np.full(len(rows), -1)
        strata[rest] = strata_by_rank(len(rest))
        sample = rest[draw(strata[rest], min(size, len(rest)), np.random.default_rng(seed))]
        turns[sample] = np.arange(len(sample))
        # These column names are part of the stored format.
        frame = self._index.records(rows).assign(stratum=strata, turn=turns, supplied=labels.from_files.destroyed[rows])
        last = self._store.revision().audits
        self._store.add_audit(frame, self._index.records(rows[sample]), after=last)
        return self._open(last + 1)

    def _open(self, number: int) -> Audit:
        if number not in self._opened:
            drawn, frame = self._store.audit(number)
            frame["row"] = self._index.find(frame)
            # What is left of a random sample is a random sample of what is left.
            kept = frame[frame["row"] >= 0].drop_duplicates("row")
            strata, from_files = np.full(len(self._index), OUTSIDE_FRAME), np.full(len(self._index), np.nan)
            strata[kept["row"]], from_files[kept["row"]] = kept["stratum"], kept["supplied"]
            sample = kept[kept["turn"] >= 0].sort_values("turn")["row"].to_numpy()
            self._opened[number] = Audit(number, drawn, strata, sample, from_files, len(frame) - len(kept))
        return self._opened[number]


def not_audited(audits: list[Audit], labels: LabelSet) -> Mask:
    """The buildings that have no answer, and for which no sample stands."""
    left: Mask = ~labels.answered
    for audit in audits:
        left &= (audit.strata < 0) & np.isnan(audit.from_files)
    return left
