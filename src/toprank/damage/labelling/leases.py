"""Which tab holds which building. It is on disk, so that it outlasts a server and binds every server on the RUN."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from toprank.damage.workspace import Workspace
from toprank.io.files import write_bytes

LEASE_SECONDS = 900
"""A tab that closes gives its buildings back at once. One that only falls silent may be asleep."""


class Holders:
    def __init__(self, leases: dict[int, tuple[str, float]]) -> None:
        self.leases = leases
        """For each row, its tab and when the lease ends."""

    def held_by_others(self, tab: str) -> list[int]:
        return [row for row, (holder, _) in self.leases.items() if holder != tab]

    def take(self, tab: str, rows: Iterable[int]) -> None:
        # To the minute, so that most renewals change nothing and write nothing.
        self.leases |= dict.fromkeys(rows, (tab, (time.time() // 60 + 1) * 60 + LEASE_SECONDS))

    def release(self, tab: str) -> None:
        self.leases = {row: lease for row, lease in self.leases.items() if lease[0] != tab}


class Leases:
    def __init__(self, run: Path, edition: str) -> None:
        self._path, self._edition = Workspace(run).cache / "leases.json", edition
        self._thread_lock, self._process_lock = threading.Lock(), FileLock(self._path.with_suffix(".lock"))

    @contextmanager
    def locked(self) -> Iterator[Holders]:
        """Nobody else hands out or answers a building during the block."""
        with self._thread_lock, self._process_lock.acquire(poll_interval=0.005):
            before = self._read()
            holders = Holders(dict(before))
            yield holders
            if holders.leases != before:
                write_bytes(self._path, json.dumps({self._edition: holders.leases}).encode())

    def _read(self) -> dict[int, tuple[str, float]]:
        try:
            saved = json.loads(self._path.read_bytes())[self._edition]
        except (FileNotFoundError, ValueError, KeyError):
            return {}
        return {int(row): (tab, end) for row, (tab, end) in saved.items() if end > time.time()}
