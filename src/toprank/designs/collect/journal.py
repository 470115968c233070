"""How the search for each icon ended, kept so that an interrupted collection can resume."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

from toprank.errors import InputError

JOURNAL = "collected.sqlite"
_VERSION = 2
# Format 1 saved every 4xx answer as a missing icon. Only 404 and 410 say that.
_FORGET_REFUSALS = """DELETE FROM finished WHERE kind = 'site' AND value GLOB '?"no_icon", * answers HTTP 4??", *'
    AND value NOT GLOB '* answers HTTP 404", *' AND value NOT GLOB '* answers HTTP 410", *'"""


class Status(StrEnum):
    OK = "ok"
    NO_ICON = "no_icon"
    STOCK_ICON = "stock_icon"
    NO_WEBSITE = "no_website"
    BAD_URL = "bad_url"
    ROBOTS = "robots"
    BLOCKED = "blocked"
    UNREACHABLE = "unreachable"
    BUSY = "busy"
    LOOKUP_FAILED = "lookup_failed"
    ERROR = "error"


RETRYABLE = frozenset({Status.UNREACHABLE, Status.BUSY, Status.BLOCKED, Status.ERROR})
"""A later run may end otherwise, so these are never saved."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""
    image: str = ""
    icon_url: str = ""
    page_url: str = ""
    """Where the website led, after redirects."""


class FetchError(Exception):
    def __init__(self, status: Status, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def load(self, kind: str) -> dict[str, Any]:
        rows = self._database.execute("SELECT key, value FROM finished WHERE kind = ?", [kind])
        return {key: json.loads(value) for key, value in rows}

    def save(self, kind: str, key: str, value: object) -> None:
        self._database.execute("REPLACE INTO finished VALUES (?, ?, ?)", [kind, key, json.dumps(value)])

    def load_outcomes(self, kind: str) -> dict[str, Outcome]:
        return {site: Outcome(Status(status), *rest) for site, (status, *rest) in self.load(kind).items()}

    def save_outcome(self, kind: str, site: str, outcome: Outcome) -> None:
        self.save(kind, site, [outcome.status, outcome.detail, outcome.image, outcome.icon_url, outcome.page_url])


@contextmanager
def open_journal(folder: Path) -> Iterator[Journal]:
    path = folder / JOURNAL
    try:
        with closing(sqlite3.connect(path, isolation_level=None, timeout=0)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > _VERSION:
                raise InputError(f"{folder} was collected by a newer toprank. Upgrade, or choose another `out`.")
            if version == 1:
                database.execute(_FORGET_REFUSALS)
            database.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA user_version = {_VERSION};
                CREATE TABLE IF NOT EXISTS finished (kind TEXT, key TEXT, value TEXT, PRIMARY KEY (kind, key));"""
            )
            yield Journal(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use {path}: {error}. Wait for any other run in this folder, or delete that file to start afresh."
        ) from error
