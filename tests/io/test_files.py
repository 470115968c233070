import pandas as pd
import pytest

from toprank.io.files import csv_text, staged, write_csv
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
