"""An audit as it was frozen, laid over the buildings as they are now."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.audit.design import SMALLEST_AUDIT, draw, strata_by_rank
from toprank.damage.core import Mask, Values
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import LabelSet
from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError

ALREADY_ANSWERED, NOT_RANKED = -1, -2
"""In place of a stratum, for the buildings that the sample was not drawn from."""
ENOUGH_ANSWERED = 0.9


@dataclass(frozen=True)
class Audit:
    number: int
    drawn: str
    strata: NDArray[np.intp]
    """One for each row of the input."""
    sample: NDArray[np.intp]
    """Rows of the input, in the order to ask."""
    supplied: Values
    """What `--labels` said when the audit was drawn."""
    gone: int
    """How many of its buildings are no longer among the footprints."""

    def unanswered(self, known: LabelSet) -> NDArray[np.intp]:
        answered: Mask = known.answered[self.sample]
        # In a list of all buildings, the sample's blanks are answers too once most of it is filled in.
        if 2 * answered.sum() > len(answered):
            answered |= known.supplied.listed[self.sample]
        return self.sample[~answered]

    def is_usable(self, known: LabelSet) -> bool:
        """Whether it gives figures. The few that are still unanswered then count as "can't tell"."""
        answered = len(self.sample) - len(self.unanswered(known))
        return answered >= ENOUGH_ANSWERED * len(self.sample) and not np.isnan(known.values[self.sample]).all()


class Audits:
    """The audits in a store."""

    def __init__(self, store: LabelStore, building_index: BuildingIndex) -> None:
        self._store, self._places = store, building_index
        self._opened: dict[int, Audit] = {}

    def open(self, known: LabelSet) -> Audit | None:
        """The newest audit, if it still has buildings to answer."""
        newest = next(self._newest_first(), None)
        return newest if newest and len(newest.unanswered(known)) else None

    def usable(self, known: LabelSet) -> Audit | None:
        """The newest audit that gives figures."""
        return next((audit for audit in self._newest_first() if audit.is_usable(known)), None)

    def draw(self, scores: Values, known: LabelSet, size: int, seed: int | None) -> Audit:
        if size < SMALLEST_AUDIT:
            raise InputError(f"An audit takes at least {SMALLEST_AUDIT} buildings, and 200 is usual. Got {size}.")
        rows = np.flatnonzero(~np.isnan(scores) | known.answered)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        rest = np.flatnonzero(~known.answered[rows])
        if not len(rest):
            raise InputError("Every ranked building is labelled already, so there is nothing to audit.")
        strata, turns = np.full(len(rows), ALREADY_ANSWERED), np.full(len(rows), -1)
        strata[rest] = strata_by_rank(len(rest))
        sample = rest[draw(strata[rest], min(size, len(rest)), np.random.default_rng(seed))]
        turns[sample] = np.arange(len(sample))
        frame = self._places.records(rows).assign(stratum=strata, turn=turns, supplied=known.supplied.values[rows])
        self._store.add_audit(frame, self._places.records(rows[sample]), after=self._store.revision()[2])
        return next(self._newest_first())

    def _newest_first(self) -> Iterator[Audit]:
        for number in range(self._store.revision()[2], 0, -1):
            if number not in self._opened:
                self._opened[number] = self._read(number)
            yield self._opened[number]

    def _read(self, number: int) -> Audit:
        drawn, frame = self._store.audit(number)
        frame["row"] = self._places.find(frame)
        # What is left of a random sample is a random sample of what is left.
        kept = frame[frame["row"] >= 0].drop_duplicates("row")
        strata, supplied = np.full(len(self._places), NOT_RANKED), np.full(len(self._places), np.nan)
        strata[kept["row"]], supplied[kept["row"]] = kept["stratum"], kept["supplied"]
        sample = kept[kept["turn"] >= 0].sort_values("turn")["row"].to_numpy()
        return Audit(number, drawn, strata, sample, supplied, len(frame) - len(kept))
