import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas as pd
import pytest

from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError


def answer(token, grade="destroyed"):
    building = {"id": "a'; DROP TABLE answers; --", "longitude": 1.0, "latitude": 2.0, "side": 9.0}
    return pd.DataFrame([building | {"grade": grade, "labeller": "me", "chosen_by": "map", "token": token}])


def test_reading_creates_no_file(tmp_path):
    assert LabelStore(tmp_path).answers().empty
    assert not list(tmp_path.iterdir())


def test_a_repeat_is_saved_once_and_undo_deletes_nothing(tmp_path):
    store = LabelStore(tmp_path)
    for token, value in (("first", "destroyed"), ("second", "intact"), ("second", "intact")):
        store.add_answers(answer(token, value))
    assert store.answers()["grade"].tolist() == ["destroyed", "intact"]
    store.undo("second")
    assert store.answers()["grade"].tolist() == ["destroyed"]
    with closing(sqlite3.connect(store.path)) as database:
        assert database.execute("SELECT count(*) FROM answers").fetchone() == (2,)


def test_writers_at_once_lose_nothing(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: LabelStore(tmp_path).add_answers(answer(str(number))), range(30)))
    assert len(LabelStore(tmp_path).answers()) == 30


def test_a_newer_or_damaged_store_is_refused_and_left_alone(tmp_path):
    store = LabelStore(tmp_path)
    with closing(sqlite3.connect(store.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer toprank"):
        store.answers()
    store.path.write_bytes(b"not a database" * 100)
    with pytest.raises(InputError, match="restore it"):
        store.add_answers(answer("one"))
    assert store.path.read_bytes() == b"not a database" * 100
