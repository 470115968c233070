"""toprank 0.3.0 made the files in `format-2`, from `village` and generated logos. Never write them again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from toprank import collect_icons, export_labels, list_imports, score_designs


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "stored")


def test_labels_with_their_sources_and_audit(village, stored):
    ranked = village.rank(out=stored)
    labels = ranked["label"].dropna()
    assert labels.to_dict() == village.truth[labels.index].to_dict()
    assert ranked.attrs["estimate"]["destroyed"] == {"value": 15, "low": 15, "high": 23}
    assert list_imports(stored)["labels"].tolist() == [10, 40]
    assert export_labels(stored).query("source == 'field'")["labeller"].tolist() == ["Team 1"] * 10


def test_a_saved_model(village, stored):
    then = pd.read_csv(stored / "scores.csv", index_col="id")["default"]
    now = village.rank(model=stored / "default.toprank")["score"]
    assert (now - village.clean["score"]).corr(then - village.clean["score"]) > 0.9


def test_collected_icons_and_an_analysis(stored):
    [row] = collect_icons(stored / "sites.csv", stored / "icons", wikidata=False).rows.itertuples()
    assert row.status == "ok"
    assert (stored / "icons" / row.image).is_file()
    [logo] = score_designs(stored / "analysis", stored / "logo.png")
    assert (logo.classes[0].label, logo.classes[0].percentile) == ("Retail", 79.9)
