"""`labels.sqlite`: every answer, import, suggestion and audit of a RUN. Nothing in it is ever deleted."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from toprank.errors import InputError

_WAIT_SECONDS = 30
_BUILDING = "id TEXT NOT NULL, longitude REAL, latitude REAL, side REAL"
# Step N turns format N into format N + 1, and a new file takes them all. Never edit a step that has been released.
_MIGRATIONS = (
    (
        f"""CREATE TABLE answers (number INTEGER PRIMARY KEY, {_BUILDING},
            destroyed INTEGER CHECK (destroyed IN (0, 1)), time TEXT NOT NULL, labeller TEXT NOT NULL,
            chosen_by TEXT NOT NULL, token TEXT UNIQUE, undone TEXT)""",
        f"""CREATE TABLE offers (number INTEGER PRIMARY KEY, {_BUILDING}, time TEXT NOT NULL, chosen_by TEXT NOT NULL,
            answered INTEGER NOT NULL DEFAULT 0, UNIQUE (id, longitude, latitude, chosen_by))""",
        "CREATE TABLE audits (number INTEGER PRIMARY KEY, time TEXT NOT NULL, frame BLOB NOT NULL)",
    ),
    (
        "ALTER TABLE offers RENAME TO suggestions",
        """CREATE TABLE imports (number INTEGER PRIMARY KEY, time TEXT NOT NULL, file TEXT NOT NULL,
            trusted INTEGER NOT NULL DEFAULT 0)""",
        "ALTER TABLE answers ADD grade TEXT",
        "ALTER TABLE answers ADD source TEXT",
        "ALTER TABLE answers ADD import_number INTEGER REFERENCES imports",
        # Given with the building's label in view, so that it replaces other labellers' answers too.
        "ALTER TABLE answers ADD corrects INTEGER NOT NULL DEFAULT 0",
        # The grade from `--labels` that such a correction replaces.
        "ALTER TABLE answers ADD overrules TEXT",
        # In format 1 only the page gave tokens, an import's rows shared a time, and the later answer always stood.
        "INSERT INTO imports (time, file) SELECT DISTINCT time, '' FROM answers WHERE token IS NULL ORDER BY time",
        """UPDATE answers SET corrects = 1, source = CASE WHEN token IS NOT NULL THEN 'imagery' END,
            grade = CASE destroyed WHEN 1 THEN 'destroyed' WHEN 0 THEN 'intact' ELSE 'can''t tell' END,
            import_number = (SELECT number FROM imports WHERE imports.time = answers.time AND token IS NULL)""",
        # `destroyed` stays as format 1 left it, since SQLite before 3.35 cannot drop a column.
    ),
)
FORMAT_VERSION = len(_MIGRATIONS)


class ChosenBy(StrEnum):
    MODEL = "model"
    AUDIT = "audit"
    MAP = "map"
    """The analyst, looking at the ranking."""
    FILE = "file"
    """Whoever made an imported file. Only these are taken to be independent of the ranking."""


class Source(StrEnum):
    IMAGERY = "imagery"
    FIELD = "field"


class Revision(NamedTuple):
    """Counts that rise with each change to a table."""

    answers: int
    suggestions: int
    audits: int


class LabelStore:
    """Each call is one transaction on its own connection, so threads and processes may share the file."""

    def __init__(self, run: str | Path) -> None:
        self.path = Path(run) / "labels.sqlite"

    @classmethod
    def of_run(cls, run: Path) -> "LabelStore":
        """Of a folder that holds a ranking or labels."""
        store = cls(run)
        if not store.path.exists() and not (run / "summary.json").exists():
            raise InputError(f"{run} holds no finished ranking and no labels. Run `toprank damage rank` into it first.")
        return store

    def add_answers(self, answers: pd.DataFrame) -> None:
        """Save answers from the page. One whose `token` is already here is a repeat."""
        with self._writing() as database:
            _insert(database, "answers", answers.assign(time=_now()))

    def add_import(self, answers: pd.DataFrame, file: str, trusted: bool) -> int:
        """Save a file's answers together, and return the import's number."""
        with self._writing() as database:
            added = database.execute("INSERT INTO imports VALUES (NULL, ?, ?, ?)", (_now(), file, trusted))
            _insert(database, "answers", answers.assign(import_number=added.lastrowid).fillna({"time": _now()}))
        return added.lastrowid or 0

    def undo(self, token: str) -> pd.DataFrame:
        """Withdraw an answer, which brings back any that it replaced. Returns it, if there is one."""
        self._withdraw("token = ?", token)
        return self._read("SELECT * FROM answers WHERE token = ?", token)

    def withdraw_import(self, number: int) -> int:
        """Returns how many answers that withdraws."""
        return self._withdraw("import_number = ?", number)

    def withdraw_labeller(self, name: str) -> int:
        return self._withdraw("labeller = ?", name)

    def has_token(self, token: str) -> bool:
        with self._reading() as database:
            return database.execute("SELECT 1 FROM answers WHERE token = ?", (token,)).fetchone() is not None

    def answers(self) -> pd.DataFrame:
        """Those that have not been withdrawn, oldest first. `import_number` is 0 for those from the page."""
        return self._read(
            """SELECT answers.number, id, longitude, latitude, side, grade, source, labeller, answers.time, chosen_by,
                corrects, overrules, coalesce(import_number, 0) AS import_number, coalesce(trusted, 0) AS trusted, file
            FROM answers LEFT JOIN imports ON imports.number = import_number WHERE undone IS NULL ORDER BY 1"""
        )

    def imports(self) -> pd.DataFrame:
        table = self._read(
            """SELECT imports.number, imports.time, file, count(*) AS labels, sum(grade = 'destroyed') AS destroyed,
                group_concat(DISTINCT nullif(labeller, '')) AS labellers, count(undone) AS withdrawn
            FROM imports JOIN answers ON imports.number = import_number GROUP BY 1 ORDER BY 1"""
        )
        return table.fillna({"labellers": ""})

    def add_suggestions(self, buildings: pd.DataFrame) -> None:
        with self._writing() as database:
            _insert(database, "suggestions", buildings.assign(time=_now(), chosen_by=ChosenBy.MODEL.value))

    def suggestions(self) -> pd.DataFrame:
        """The buildings that were handed out for labelling elsewhere."""
        return self._read("SELECT * FROM suggestions ORDER BY number")

    def close_suggestions(self, numbers: list[int]) -> None:
        """Note that these were answered, without keeping what the answer was."""
        if numbers:
            with self._writing() as database:
                database.executemany("UPDATE suggestions SET answered = 1 WHERE number = ?", zip(numbers))

    def add_audit(self, frame: pd.DataFrame, sample: pd.DataFrame, after: int) -> None:
        """Add the audit that follows number `after`, unless someone else has just done so."""
        packed = frame.to_parquet(index=False, compression="zstd")
        with self._writing() as database:
            if database.execute("INSERT OR IGNORE INTO audits VALUES (?, ?, ?)", (after + 1, _now(), packed)).rowcount:
                _insert(database, "suggestions", sample.assign(time=_now(), chosen_by=ChosenBy.AUDIT.value))

    def audit(self, number: int) -> tuple[str, pd.DataFrame]:
        """When it was drawn, and its sampling frame."""
        with self._reading() as database:
            time, packed = database.execute("SELECT time, frame FROM audits WHERE number = ?", (number,)).fetchone()
        return time, pd.read_parquet(io.BytesIO(packed))

    def revision(self) -> Revision:
        with self._reading() as database:
            counts = database.execute(
                """SELECT (SELECT count(*) + count(undone) FROM answers),
                    (SELECT count(*) + coalesce(sum(answered), 0) FROM suggestions),
                    (SELECT count(number) FROM audits)"""
            )
            return Revision(*counts.fetchone())

    def _withdraw(self, condition: str, value: str | int) -> int:
        with self._writing() as database:
            query = f"UPDATE answers SET undone = ? WHERE {condition} AND undone IS NULL"
            return database.execute(query, (_now(), value)).rowcount

    def _read(self, query: str, *values: str) -> pd.DataFrame:
        with self._reading() as database:
            return pd.read_sql(query, database, params=values)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Reading changes no file: one of an older format is migrated in memory."""
        with self._connected(self.path if self.path.exists() else ":memory:") as database:
            if self._version(database) == FORMAT_VERSION:
                yield database
                return
            with self._connected(":memory:") as copy:
                database.backup(copy)
                self._migrate(copy)
                yield copy

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._connected(self.path) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            self._migrate(database)
            yield database
            database.execute("COMMIT")

    def _migrate(self, database: sqlite3.Connection) -> None:
        for version in range(self._version(database), FORMAT_VERSION):
            for statement in (*_MIGRATIONS[version], f"PRAGMA user_version = {version + 1}"):
                database.execute(statement)

    def _version(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise InputError(f"{self.path} is from a newer toprank. Upgrade toprank to use its labels.")
        return version

    @contextmanager
    def _connected(self, path: Path | str) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as database:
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
