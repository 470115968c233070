"""Labelling by several tabs at once: who is shown what, and a ranking that follows in the background."""

import hashlib
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.core import Rows, ranks_of
from toprank.damage.labelling import second_opinions
from toprank.damage.labelling.leases import Holders, Leases
from toprank.damage.labelling.session import Session
from toprank.damage.labels.merging import LabelSet
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import ChosenBy, Source
from toprank.damage.ranking.label_checks import labeller_alarms
from toprank.damage.vectors import Grade
from toprank.errors import ToprankError

WATCHED_TOP = 100
_QUEUE = 30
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
    alarms: tuple[str, ...]


@dataclass(frozen=True)
class Card:
    """A building as a tab was shown it."""

    row: int
    version: int
    """How many labels it had then."""
    blind: bool = False
    """Whether those were hidden, for a second opinion."""


class LabelQueue:
    """One ranking of one set of footprints."""

    def __init__(self, run: Path) -> None:
        self._state_modified = _modified(run)
        self.session = Session(run)
        hashes = pd.util.hash_pandas_object(self.session.index.table).to_numpy()
        self.edition = hashlib.sha256(hashes.tobytes()).hexdigest()[:16]
        """Pages name buildings by row, which means the same building only within one edition."""
        self.first_ranks = ranks_of(self.session.state.scores)[0]
        self.snapshot = RankingSnapshot(0, (), self.first_ranks, np.empty(0, np.intp), np.empty(0, np.intp), (), ())
        self._leases = Leases(run, self.edition)
        self.refit()

    @property
    def is_outdated(self) -> bool:
        return _modified(self.session.run) != self._state_modified

    @property
    def is_behind(self) -> bool:
        return self.snapshot.revision != self.session.store.revision()

    def refit(self) -> None:
        revision, before, labels = self.session.store.revision(), self.snapshot, self.session.labels()
        ranks, order = ranks_of(self.session.scores(labels))
        entered = before.entered
        if not np.array_equal(ranks, before.ranks):
            entered = (*entered, newly_in_top(order, before.ranks))[-_REMEMBERED_REFITS:]
        queue = self.session.suggestions(labels, _QUEUE)
        alarms = tuple(labeller_alarms(labels, self.session.scorer))
        self.snapshot = RankingSnapshot(before.number + 1, revision, ranks, order, queue, entered, alarms)

    def hand_out(self, tab: str, labeller: str, auditing: bool, holding: list[int]) -> Card | None:
        """A building that no tab holds. This tab keeps `holding`, and gives back any others."""
        with self._leases.locked() as holders:
            labels, taken = self.session.labels(), holders.held_by_others(tab)
            holders.release(tab)
            holders.take(tab, set(holding).difference(taken))
            again = second_opinions.due(labels, labeller, len(holding))
            if auditing:
                audit = self.session.audits.under_way(labels)
                wanted = (
                    np.concatenate([again[np.isin(again, audit.sample)], audit.unanswered(labels)])
                    if audit
                    else again[:0]
                )
            else:
                wanted = np.concatenate([again, self._suggestions(labels, len(taken) + len(holding) + 1)])
            free = wanted[~np.isin(wanted, taken + holding)][:1].tolist()
            holders.take(tab, free)
            return Card(free[0], _version(labels, free[0]), blind=free[0] in again) if free else None

    def take(self, tab: str, row: int) -> Card:
        """The building that this tab asks for. Any other that held it is told that it has lost it."""
        with self._leases.locked() as holders:
            holders.take(tab, [row])
            return Card(row, _version(self.session.labels(), row))

    def renew(self, tab: str, cards: list[Card]) -> list[int]:
        """Returns the rows that another tab has taken, or that have been labelled since they were shown."""
        with self._leases.locked() as holders:
            lost = [card.row for card in cards if self._is_lost(holders, tab, card)]
            holders.take(tab, {card.row for card in cards}.difference(lost))
            return lost

    def release(self, tab: str) -> None:
        with self._leases.locked() as holders:
            holders.release(tab)

    def take_over(self, tab: str) -> None:
        """Take one building that waits for its audit answer in another tab, which may never come back."""
        with self._leases.locked() as holders:
            holders.take(tab, self.session.waiting_for_audit(self.session.labels())[:1].tolist())

    def answer(
        self, tab: str, card: Card, grade: Grade, source: Source, chosen_by: ChosenBy, labeller: str, token: str
    ) -> bool:
        """Save an answer, unless the tab has lost the building. A token that is already saved is a repeat."""
        with self._leases.locked() as holders:
            if self.session.store.has_token(token):
                return True
            if self._is_lost(holders, tab, card):
                return False
            labels = self.session.labels()
            corrects = bool(labels.answered[card.row]) and not card.blind
            answer = self.session.index.records([card.row]).assign(
                grade=grade.value,
                source=source.value,
                labeller=labeller,
                chosen_by=chosen_by.value,
                token=token,
                corrects=int(corrects),
                overrules=labels.from_files.grades[card.row] if corrects else None,
            )
            self.session.store.add_answers(answer)
            return True

    def undo(self, tab: str, token: str, blind: bool) -> Card | None:
        with self._leases.locked() as holders:
            rows = [row for row in self.session.index.find(self.session.store.undo(token)).tolist() if row >= 0]
            holders.take(tab, rows)
            return Card(rows[0], _version(self.session.labels(), rows[0]), blind) if rows else None

    def _is_lost(self, holders: Holders, tab: str, card: Card) -> bool:
        return card.row in holders.held_by_others(tab) or card.version != _version(self.session.labels(), card.row)

    def _suggestions(self, labels: LabelSet, count: int) -> Rows:
        # The top of the list stands in, should the labellers outrun the refits.
        lists = self.snapshot.queue, self.snapshot.order
        return np.concatenate(
            [rows[which[rows]][:count] for which in self.session.candidates(labels) for rows in lists]
        )


class Refitter:
    """Keeps a queue up to date with the store, and opens a new one when `rank` writes the RUN again."""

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


def _version(labels: LabelSet, row: int) -> int:
    return int(np.count_nonzero(labels.records["row"].to_numpy() == row))


def _modified(run: Path) -> int:
    path = RunState.path(run)
    return path.stat().st_mtime_ns if path.exists() else 0
