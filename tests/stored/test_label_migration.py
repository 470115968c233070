"""labels.sqlite of format 1 migrates whole."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from toprank import export_labels, list_imports, withdraw_labels
from toprank.damage.labels.store import FORMAT_VERSION, LabelStore


@pytest.fixture
def path(tmp_path):
    """The released file, with the kinds of row that the page added to one."""
    path = Path(shutil.copy(Path(__file__).with_name("format-1") / "labels.sqlite", tmp_path))
    rows = [("a", 1, 1, "Ana", "t1", None), ("a", 1, 0, "Ben", "t2", None), ("b", 2, None, "Ana", "t3", None)]
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "INSERT INTO answers VALUES (NULL, ?, ?, 0, 9, ?, '2027-01-03T00:00:00+00:00', ?, 'map', ?, ?)",
            [*rows, ("c", 3, 1, "Ana", "t4", "2027-01-03T00:00:01+00:00")],
        )
    return path


def table(path, name):
    with closing(sqlite3.connect(path)) as database:
        return pd.read_sql(f"SELECT * FROM {name}", database)


def test_reading_leaves_the_file_alone_and_the_later_answer_still_stands(path):
    before = path.read_bytes()
    labels = export_labels(path.parent).set_index("id")
    assert labels["grade"].iloc[-2:].to_dict() == {"a": "intact", "b": "can't tell"}
    assert labels["grade"].iloc[:-2].value_counts().to_dict() == {"intact": 35, "destroyed": 15}
    assert list_imports(path.parent)["labels"].tolist() == [10, 40]
    assert path.read_bytes() == before


def test_the_first_write_migrates_every_row(path):
    before, exported = {name: table(path, name) for name in ("answers", "offers", "audits")}, export_labels(path.parent)
    LabelStore(path.parent).undo("no such token")
    assert table(path, "pragma_user_version").iloc[0, 0] == FORMAT_VERSION
    for name, rows in before.items():
        pd.testing.assert_frame_equal(table(path, name.replace("offers", "suggestions"))[rows.columns], rows)
    pd.testing.assert_frame_equal(export_labels(path.parent), exported)
    assert withdraw_labels(path.parent, import_number=1) == 10
