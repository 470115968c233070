"""What a released toprank stored must open for good. Never write the files in `format-1` again: add a folder.

toprank 0.1.0 made them from the `village` fixture and from generated logos. `scores.csv` holds its scores with
each model.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from toprank import collect_icons, export_labels, score_designs


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


def test_labels_and_their_audit(village, stored):
    ranked = village.rank(out=stored)
    labels = ranked["label"].dropna()
    assert len(labels) == 50
    assert labels.to_dict() == village.truth[labels.index].to_dict()
    assert ranked.attrs["estimate"]["destroyed"] == {"value": 15, "low": 15, "high": 23}
    assert export_labels(stored)["chosen_by"].value_counts().to_dict() == {"audit": 40, "model": 10}


@pytest.mark.parametrize("method", ["default", "cnn3d"])
def test_saved_models(village, stored, method):
    then = pd.read_csv(stored / "scores.csv", index_col="id")[method]
    now = village.rank(model=stored / f"{method}.toprank")
    assert village.auc(now) >= village.auc(then.to_frame("score"))
    # What the model adds to the scene's own ranking points the way that it did.
    assert (now["score"] - village.clean["score"]).corr(then - village.clean["score"]) > 0.3


def test_collected_icons_and_an_analysis(stored):
    # The site is long gone, so only the journal can say where its icon is.
    [row] = collect_icons(stored / "sites.csv", stored / "icons", wikidata=False).rows.itertuples()
    assert row.status == "ok"
    [logo] = score_designs(stored / "analysis", stored / "icons" / row.image)
    assert (logo.copy_of, logo.classes[0].label, logo.classes[0].percentile) == ("Ornocor", "Finance", 86.7)
