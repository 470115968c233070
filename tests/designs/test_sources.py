import pandas as pd
import pytest

from toprank.designs.sources import list_entries
from toprank.errors import InputError


def listed(source, *columns):
    return list_entries(source, source / "results", *(columns or [None] * 3))


def test_table_as_people_save_it(tmp_path):
    rows = [
        ["Our logos", "", ""],
        ["", "", ""],
        ["Firm", "PICTURE", "Trade"],
        ["Art&#39;s", "logos\\a.png", "Health Care"],
        ["NA", str(tmp_path / "b.png"), "health  care. "],
        ["C", "c.png", "n/a"],
        ["D", "", "Health Care"],
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    entries = listed(tmp_path / "t.xlsx", "picture", "trade", "firm")
    assert [(entry.row, entry.name, entry.label, entry.problem) for entry in entries] == [
        (4, "Art's", "Health Care", ""),
        (5, "NA", "Health Care", ""),
        (6, "C", "", "no class"),
        (7, "D", "Health Care", "no image"),
    ]
    assert [entry.path for entry in entries[:2]] == [tmp_path / "logos" / "a.png", tmp_path / "b.png"]


def test_folder_ignores_clutter_and_its_own_results(tmp_path):
    for name in ("A/x.png", "A/old/y", "A/.DS_Store", "B/Thumbs.db", "B/z.svg", "loose.png", "results/figures/auc.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = [(entry.image, entry.label) for entry in listed(tmp_path)]
    assert found == [("A/old/y", "A"), ("A/x.png", "A"), ("B/z.svg", "B"), ("loose.png", "")]


def test_messages_name_the_fix(tmp_path):
    (tmp_path / "t.csv").write_text("icon,trade\na.png,x\n")
    with pytest.raises(InputError, match=r"`class_column`.*icon, trade"):
        listed(tmp_path / "t.csv")
    with pytest.raises(InputError, match="no subfolders"):
        listed(tmp_path)


def test_earlier_results_are_not_a_class(tmp_path):
    for name in ("A/x.png", "first try/model.npz", "first try/figures/auc.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [entry.image for entry in listed(tmp_path)] == ["A/x.png"]
    with pytest.raises(InputError, match="results of an analysis"):
        listed(tmp_path / "first try")
