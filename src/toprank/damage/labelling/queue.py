"""Labelling by several tabs at once: who is shown what, and a ranking that follows in the background."""

import hashlib
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.core import Rows
from toprank.damage.labelling.session import Session
from toprank.damage.labels.merging import LabelSet
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import ChosenBy
from toprank.errors import ToprankError

WATCHED_TOP = 100
_QUEUE = 30
_LEASE_SECONDS = 10
_POLL_SECONDS = 0.5
_PAINT_SECONDS = 0.08
"""A refit waits this long, so that the browser has the processor for the next building."""
_REMEMBERED_REFITS = 60


@dataclass(frozen=True)
class RankingSnapshot:
    """The ranking after one refit."""

    number: int
    revision: tuple[int, ...]
    """Of the store, when the refit began."""
    ranks: NDArray[np.int32]
    """From 1, or 0 for a building with no score."""
    order: Rows
    queue: Rows
    entered: tuple[int, ...]
    """How many buildings each refit brought into the watched top."""


class LabelQueue:
    """One ranking of one set of footprints."""

    def __init__(self, run: Path) -> None:
        self._state_modified = _modified(run)
        self.session = Session(run)
        hashes = pd.util.hash_pandas_object(self.session.building_index.table).to_numpy()
        self.edition = hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
        """Pages name buildings by row, which means the same building only within one edition."""
        self.first_ranks = _ranked(self.session.state.scores)[0]
        self.snapshot = RankingSnapshot(0, (), self.first_ranks, np.empty(0, np.intp), np.empty(0, np.intp), ())
        self._leases: dict[str, tuple[float, list[int]]] = {}
        self._lock = threading.Lock()
        self.refit()

    @property
    def is_outdated(self) -> bool:
        return _modified(self.session.run) != self._state_modified

    @property
    def is_behind(self) -> bool:
        return self.snapshot.revision != self.session.store.revision()

    def refit(self) -> None:
        revision, before = self.session.store.revision(), self.snapshot
        known = self.session.known()
        ranks, order = _ranked(self.session.scores(known))
        after = RankingSnapshot(
            before.number + 1, revision, ranks, order, self.session.picks(known, _QUEUE), before.entered
        )
        if not np.array_equal(ranks, before.ranks):
            entered = newly_in_top(order, before.ranks)
            after = replace(after, entered=(*before.entered, entered)[-_REMEMBERED_REFITS:])
        self.snapshot = after

    def hand_out(self, tab: str, auditing: bool, holding: list[int]) -> int | None:
        """A building for this tab, other than those it holds. Another tab's is shared only if no other is left."""
        known = self.session.known()
        wanted = self.waiting_for_audit(known) if auditing else self._picks(known)
        with self._lock:
            self._leases = {name: lease for name, lease in self._leases.items() if lease[0] > time.monotonic()}
            taken = [row for name, (_, rows) in self._leases.items() if name != tab for row in rows]
            wanted = wanted[~np.isin(wanted, holding)]
            free = wanted[~np.isin(wanted, taken)]
            chosen = (free if len(free) or holding else wanted)[:1].tolist()
            self._leases[tab] = (time.monotonic() + _LEASE_SECONDS, holding + chosen)
        return int(chosen[0]) if chosen else None

    def renew(self, tab: str) -> None:
        with self._lock:
            if tab in self._leases:
                self._leases[tab] = (time.monotonic() + _LEASE_SECONDS, self._leases[tab][1])

    def answer(self, row: int, destroyed: int | None, chosen_by: ChosenBy, labeller: str, token: str) -> None:
        answer = self.session.building_index.records([row]).assign(
            destroyed=destroyed, chosen_by=chosen_by.value, token=token
        )
        self.session.store.add_answers(answer, labeller)

    def waiting_for_audit(self, known: LabelSet) -> Rows:
        audit = self.session.audits.open(known)
        return audit.unanswered(known) if audit else np.empty(0, np.intp)

    def _picks(self, known: LabelSet) -> Rows:
        on_offer = ~known.settled
        on_offer[self.waiting_for_audit(known)] = False
        # The top of the list stands in, should the labeller outrun the refits.
        snapshot = self.snapshot
        return np.concatenate([rows[on_offer[rows]][:_QUEUE] for rows in (snapshot.queue, snapshot.order)])


class Refitter:
    """Keeps a desk up to date with the store, and opens a new one when `rank` writes the RUN again."""

    def __init__(self, run: Path) -> None:
        self.queue = LabelQueue(run)
        self.problem: str | None = None
        self._wanted, self._stopped = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)

    def __enter__(self) -> "Refitter":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped = True
        self._wanted.set()
        self._thread.join()

    def wake(self) -> None:
        self._wanted.set()

    def _work(self) -> None:
        while not self._stopped:
            self._wanted.clear()
            try:
                if self.queue.is_outdated:
                    self.queue = LabelQueue(self.queue.session.run)
                elif self.queue.is_behind:
                    self.queue.refit()
                self.problem = None
            except (ToprankError, OSError, ValueError) as error:
                self.problem = f"Labels are still saved, but the ranking cannot be refitted: {error}"
            if self._wanted.wait(_POLL_SECONDS):
                time.sleep(_PAINT_SECONDS)


def newly_in_top(order: Rows, earlier_ranks: NDArray[np.int32]) -> int:
    before = earlier_ranks[order[:WATCHED_TOP]]
    return int(((before == 0) | (before > WATCHED_TOP)).sum())


def _ranked(scores: NDArray[np.float64]) -> tuple[NDArray[np.int32], Rows]:
    order = np.argsort(-scores.round(6), kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    ranks = np.zeros(len(scores), np.int32)
    ranks[order] = np.arange(1, len(order) + 1)
    return ranks, order


def _modified(run: Path) -> int:
    path = RunState.path(run)
    return path.stat().st_mtime_ns if path.exists() else 0
