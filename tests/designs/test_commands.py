import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from toprank import demo_damage
from toprank.designs.api import analyze_designs, demo_designs, score_designs
from toprank.designs.demo import PLANTED, write_logos
from toprank.errors import InputError


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return demo_designs(tmp_path_factory.mktemp("demo"))


def test_the_demo_finds_just_the_planted_trends(demo):
    assert sorted(demo.trends) == list(PLANTED)


def test_the_tables_agree_with_each_other(demo):
    classes = pd.read_csv(demo.report.with_name("classes.csv"), dtype={"trend": str}).set_index("class")
    assert set(classes["trend"]) == {"true", "false"}
    for label, rows in pd.read_csv(demo.report.with_name("ranking.csv")).groupby("class"):
        member = rows["own_class"] == label
        assert rows["score"].is_monotonic_decreasing
        assert rows.groupby("duplicate_group")["fold"].nunique().max() == 1
        assert classes.loc[label, "count"] == member.sum()
        assert classes.loc[label, "auc"] == pytest.approx(roc_auc_score(member, rows["score"]), abs=1e-3)
        assert classes.loc[label, "atp"] == pytest.approx(member.cummin().sum() / member.sum(), abs=1e-3)


def test_new_logos_score_high_in_their_own_class(demo, tmp_path):
    table = pd.read_csv(write_logos(tmp_path, per_class=8, seed=1))
    results = score_designs(demo.report.parent, [tmp_path / image for image in table["image"]])
    finance = [next(entry.percentile for entry in result.classes if entry.label == "Finance") for result in results]
    best = results[np.argmax(finance)]
    assert max(finance) > 90
    assert best.image.name.startswith("finance")
    assert {icon.label for icon in best.similar} == {"Finance"}


def test_a_known_logo_keeps_its_held_out_place(demo, toprank):
    ranking = demo.ranking[demo.ranking["class"] == "Media"]
    known = ranking[ranking["in_class"]].iloc[30]
    arguments = ("designs", "score", demo.report.parent, demo.report.parent / "input" / known["image"])
    [result] = json.loads(toprank(*arguments, "--json").stdout)
    percentile = next(entry["percentile"] for entry in result["classes"] if entry["label"] == "Media")
    assert percentile == pytest.approx(100 * (1 - known["rank"] / len(ranking)), abs=0.5)
    assert result["copy_of"] == result["similar"][0]["name"] == known["name"]
    assert known["name"] in toprank(*arguments).stdout


def test_a_name_that_the_terminal_cannot_show_is_no_error(demo, toprank, tmp_path):
    logo = shutil.copy(demo.report.parent / "input/logos/energy-0.png", tmp_path / "Isı.png")
    done = toprank("designs", "score", demo.report.parent, logo, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0
    assert "Energy" in done.stdout


def test_the_papers_setting_on_a_messy_folder(logos, toprank, tmp_path):
    for image in (logos.parent / "logos").iterdir():
        folder = tmp_path / "in" / image.stem.split("-")[0]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    shutil.copytree(tmp_path / "in" / "media", tmp_path / "in" / "media twin")
    (tmp_path / "in" / "lonely").mkdir()
    Image.new("RGB", (9, 9), "red").save(tmp_path / "in" / "lonely" / "plain.png")
    (tmp_path / "in" / "energy" / "page.ico").write_text("<html>")
    options = ["--features", "bitmap", "--ranker", "toppush", "--k", "1", "--alpha", "10"]
    done = toprank("designs", "analyze", tmp_path / "in", "--out", tmp_path / "out", *options)
    assert done.returncode == 0, done.stderr
    assert "and 1 of one colour" in done.stdout
    classes = pd.read_csv(tmp_path / "out" / "classes.csv").set_index("class")
    assert classes["count"].sum() == 121
    assert "optimum is zero" in classes.loc["media", "note"]
    assert (classes.loc["media", "auc"], classes.loc["media", "trend"]) == (0.5, False)
    assert "not ranked" in classes.loc["lonely", "note"]
    assert classes.loc["finance", "auc"] > 0.6
    skipped = pd.read_csv(tmp_path / "out" / "skipped.csv")
    assert skipped[["image", "reason"]].to_numpy().tolist() == [["energy/page.ico", "not an image: an HTML page"]]
    [scored] = score_designs(tmp_path / "out", logos.parent / "logos" / "energy-0.png")
    assert next(entry.percentile for entry in scored.classes if entry.label == "media") is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "sift"}, "`features`"),
        ({"ranker": "best"}, "`ranker`"),
        ({"k": 1}, "`ranker` toppush"),
        ({"alpha": float("nan")}, "`alpha`"),
        ({"class_column": "trade"}, "no column 'trade'"),
        ({"class_column": "name"}, "At least two classes"),
        ({"image_column": "name"}, "No image could be used"),
        ({"roc_class": "Mining"}, "`roc_class`"),
    ],
)
def test_bad_options_write_nothing(logos, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        analyze_designs(logos, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_only_unchanged_results_are_replaced(logos, tmp_path):
    def analyze():
        return analyze_designs(logos, tmp_path, features="mean-colour")

    table = tmp_path / "ranking.csv"
    table.write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        analyze()
    table.unlink()
    assert analyze().report == analyze().report
    table.write_text("edited")
    with pytest.raises(InputError, match="changed since"):
        analyze()
    assert table.read_text() == "edited"


@pytest.mark.parametrize("name", ["model.npz", "figures/auc.png"])
def test_the_users_model_and_figures_are_not_replaced(logos, tmp_path, name):
    mine = tmp_path / name
    mine.parent.mkdir(exist_ok=True)
    with mine.open("wb") as file:
        np.savez(file, weights=[1])
    content = mine.read_bytes()
    with pytest.raises(InputError, match="did not write it"):
        analyze_designs(logos, tmp_path, features="mean-colour")
    assert mine.read_bytes() == content
    assert not (tmp_path / "report.html").exists()


def test_an_analysis_that_did_not_list_its_model_and_figures_is_replaced(logos, tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/analysis", tmp_path / "out")
    (out / "figures").mkdir()
    (out / "figures/auc.png").touch()
    analyze_designs(logos, out, features="mean-colour")
    assert (out / "figures/auc.png").stat().st_size


def test_a_damage_run_keeps_its_report(logos, tmp_path):
    run = demo_damage(tmp_path)
    report = run.report.read_bytes()
    with pytest.raises(InputError, match="toprank damage"):
        analyze_designs(logos, tmp_path, features="mean-colour")
    assert run.report.read_bytes() == report


def test_the_demo_does_not_replace_the_users_table(tmp_path):
    table = write_logos(tmp_path, per_class=1)
    assert write_logos(tmp_path, per_class=1) == table
    table.write_text("mine")
    with pytest.raises(InputError, match="did not write it"):
        write_logos(tmp_path, per_class=1)
    assert table.read_text() == "mine"


def test_score_explains_what_it_cannot_use(demo, tmp_path):
    with pytest.raises(InputError, match="file not found"):
        score_designs(demo.report.parent, tmp_path / "missing.png")
    with pytest.raises(InputError, match="a folder"):
        score_designs(demo.report.parent, tmp_path)
    with pytest.raises(InputError, match="holds no analysis"):
        score_designs(tmp_path, "logo.png")
    np.savez(tmp_path / "model.npz", about=np.frombuffer(b'{"version": 99}', np.uint8))
    with pytest.raises(InputError, match="newer toprank"):
        score_designs(tmp_path, "logo.png")
    np.savez(tmp_path / "model.npz", about=np.array([{"pickled": True}]))
    with pytest.raises(InputError, match="damaged"):
        score_designs(tmp_path, "logo.png")
