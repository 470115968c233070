"""`labels.sqlite`: every answer, offer and audit of a RUN. Nothing in it is ever deleted."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

import pandas as pd

from toprank.damage.labels.building_index import PLACE_COLUMNS
from toprank.errors import InputError

FORMAT_VERSION = 1
_WAIT_SECONDS = 30
_PLACE = "id TEXT NOT NULL, longitude REAL, latitude REAL, side REAL"
_TABLES = (
    f"""answers (number INTEGER PRIMARY KEY, {_PLACE}, destroyed INTEGER CHECK (destroyed IN (0, 1)),
        time TEXT NOT NULL, labeller TEXT NOT NULL, chosen_by TEXT NOT NULL, token TEXT UNIQUE, undone TEXT)""",
    f"""offers (number INTEGER PRIMARY KEY, {_PLACE}, time TEXT NOT NULL, chosen_by TEXT NOT NULL,
        answered INTEGER NOT NULL DEFAULT 0, UNIQUE (id, longitude, latitude, chosen_by))""",
    "audits (number INTEGER PRIMARY KEY, time TEXT NOT NULL, frame BLOB NOT NULL)",
)
_ANSWER_COLUMNS = [*PLACE_COLUMNS, "destroyed", "time", "labeller", "chosen_by", "token"]


class ChosenBy(StrEnum):
    MODEL = "model"
    AUDIT = "audit"
    MAP = "map"
    """The analyst, looking at the ranking."""
    FILE = "file"
    """Whoever made an imported file. Only these are taken to be independent of the ranking."""


class LabelStore:
    """Each call is one transaction on its own connection, so threads and processes may share the file."""

    def __init__(self, run: str | Path) -> None:
        self.path = Path(run) / "labels.sqlite"

    def add_answers(self, answers: pd.DataFrame, labeller: str) -> None:
        """Places with `destroyed`, `chosen_by` and `token`. One whose token is already here is a repeat."""
        with self._writing() as database:
            _insert(database, "answers", answers.assign(time=_now(), labeller=labeller)[_ANSWER_COLUMNS])

    def undo(self, token: str) -> pd.DataFrame:
        """Withdraw an answer, which brings back any earlier one for its building. Returns it, if there is one."""
        with self._writing() as database:
            database.execute("UPDATE answers SET undone = ? WHERE token = ? AND undone IS NULL", (_now(), token))
            return pd.read_sql("SELECT * FROM answers WHERE token = ?", database, params=(token,))

    def answers(self) -> pd.DataFrame:
        """Those that stand, oldest first."""
        columns = ", ".join(_ANSWER_COLUMNS[:-1])
        table = self._read(f"SELECT {columns} FROM answers WHERE undone IS NULL ORDER BY number")
        return table.astype({"destroyed": float})

    def add_picks(self, building_index: pd.DataFrame) -> None:
        with self._writing() as database:
            _insert(database, "offers", building_index.assign(time=_now(), chosen_by=ChosenBy.MODEL.value))

    def offers(self) -> pd.DataFrame:
        """The buildings that were handed out for labelling elsewhere."""
        return self._read("SELECT * FROM offers ORDER BY number")

    def close_offers(self, numbers: list[int]) -> None:
        """Note that these were answered, without keeping what the answer was."""
        if numbers:
            with self._writing() as database:
                database.executemany("UPDATE offers SET answered = 1 WHERE number = ?", zip(numbers))

    def add_audit(self, frame: pd.DataFrame, sample: pd.DataFrame, after: int) -> None:
        """Add the audit that follows number `after`, unless someone else has just done so."""
        packed = frame.to_parquet(index=False, compression="zstd")
        with self._writing() as database:
            if database.execute("INSERT OR IGNORE INTO audits VALUES (?, ?, ?)", (after + 1, _now(), packed)).rowcount:
                _insert(database, "offers", sample.assign(time=_now(), chosen_by=ChosenBy.AUDIT.value))

    def audit(self, number: int) -> tuple[str, pd.DataFrame]:
        """When it was drawn, and its frozen ranking."""
        with self._reading() as database:
            time, packed = database.execute("SELECT time, frame FROM audits WHERE number = ?", (number,)).fetchone()
        return time, pd.read_parquet(io.BytesIO(packed))

    def revision(self) -> tuple[int, int, int]:
        """Counts that rise with each change to the answers, the offers and the audits."""
        with self._reading() as database:
            answers, offers, audits = database.execute(
                """SELECT (SELECT count(*) + count(undone) FROM answers),
                    (SELECT count(*) + coalesce(sum(answered), 0) FROM offers), (SELECT count(number) FROM audits)"""
            ).fetchone()
        return answers, offers, audits

    def _read(self, query: str) -> pd.DataFrame:
        with self._reading() as database:
            return pd.read_sql(query, database)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._connected(self.path if self.path.exists() else ":memory:") as database:
            yield database

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected(self.path) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def _connected(self, path: Path | str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} is from a newer toprank. Upgrade toprank to use its labels.")
                if not version:
                    tables = "".join(f"CREATE TABLE IF NOT EXISTS {table};" for table in _TABLES)
                    database.executescript(f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {FORMAT_VERSION}; COMMIT")
                yield database
        except (sqlite3.Error, pd.errors.DatabaseError) as error:
            raise InputError(
                f"Cannot use the labels in {self.path}: {error.__cause__ or error}. Check the free disk space and "
                "the file's permissions. If it is damaged, restore it from a copy or move it away."
            ) from error


def _insert(database: sqlite3.Connection, name: str, table: pd.DataFrame) -> None:
    # SQLite stores NaN as NULL.
    database.executemany(
        f"INSERT INTO {name} ({', '.join(table)}) VALUES ({', '.join('?' * table.shape[1])}) ON CONFLICT DO NOTHING",
        table.itertuples(index=False),
    )


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
