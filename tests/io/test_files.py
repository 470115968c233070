import io
import re
from pathlib import Path

import pandas as pd
import pytest

from toprank import ToprankError
from toprank.io.files import FORMULA_GUARD, atomic_export, csv_text, staged, write_csv
from toprank.io.tables import read_table


def test_a_failure_leaves_the_old_files(tmp_path):
    def fail():
        with staged(tmp_path) as scratch:
            (scratch / "a.txt").write_text("new")
            raise RuntimeError

    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(RuntimeError):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_formulas_stay_text_and_read_back_unchanged(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "@a", "-x", "+1", "-2.5", "plain"]})
    assert csv_text(table).split() == ["name", "'=1+1", "'@a", "'-x", "+1", "-2.5", "plain"]
    write_csv(table, tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", ["name"]).to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("text", ["a;=1+1", 'a;"=1+1"', "a\t@b", "a\n+b", "a; -b"])
def test_no_cell_is_a_formula_where_a_spreadsheet_splits_on_something_else(text):
    written = csv_text(pd.DataFrame({"rank": [1], "id": [text]}))
    assert not any(cell.strip('" ').startswith(tuple("=@+-")) for cell in re.split(r"[;\t\n]", written))
    assert FORMULA_GUARD.sub("", pd.read_csv(io.StringIO(written))["id"][0]) == text


def test_a_file_that_windows_will_not_replace_leaves_all_the_old_ones(tmp_path, monkeypatch):
    def replace(path, target, move=Path.replace):
        if target.name == "c":
            raise PermissionError(13, "The process cannot access the file")
        return move(path, target)

    def publish():
        with staged(tmp_path, remove=["stale"]) as scratch:
            for name in "abc":
                (scratch / name).write_text("new")

    for name in ("a", "c", "stale"):
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(ToprankError, match="c is open in another program"):
        publish()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "c": "old", "stale": "old"}


def test_the_scratch_folder_has_the_permissions_of_any_other(tmp_path):
    (tmp_path / "other").mkdir()
    with staged(tmp_path) as scratch:
        assert scratch.stat().st_mode == (tmp_path / "other").stat().st_mode


def test_an_export_replaces_only_an_unchanged_export(tmp_path):
    def export(text):
        with atomic_export(tmp_path / "labels.csv", tmp_path / "run") as scratch:
            scratch.write_text(text)

    export("first")
    export("second")
    (tmp_path / "labels.csv").write_text("edited")
    with pytest.raises(ToprankError, match="changed since"):
        export("third")
    assert (tmp_path / "labels.csv").read_text() == "edited"
