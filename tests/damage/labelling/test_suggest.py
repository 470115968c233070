import io

import numpy as np
import pandas as pd
import pytest
import shapely

from toprank.damage.api.labelling import import_labels, suggest_labels
from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError


def test_the_command_prints_the_pages_suggestions(town, toprank):
    printed = pd.read_csv(io.StringIO(toprank("damage", "suggest", town.run, "-n", 7).stdout))
    queue = LabelQueue(town.run)
    assert printed.columns[0] == "id"
    assert printed["id"].str.removeprefix("'").tolist() == queue.session.index.ids[queue.snapshot.queue[:7]].tolist()
    assert len(LabelStore(town.run).suggestions()) == 7


def test_a_building_is_suggested_until_it_is_answered_and_a_blank_is_no_answer(town):
    first = suggest_labels(town.run, 6)
    assert suggest_labels(town.run, 6).equals(first)
    town.rank(labels=first.assign(destroyed=["can't tell"] * 3 + [None] * 3))
    import_labels(town.run, first.iloc[3:].assign(destroyed=["can't tell", "damaged", None]))
    town.rank()
    rest = suggest_labels(town.run, 1000)["id"]
    assert sorted(rest) == sorted(town.truth.index.difference(first["id"][:5]))


def test_blanks_in_a_list_of_all_buildings_are_not_answers(town):
    sheet = town.answers(town.truth.index).astype({"destroyed": "Int8"})
    sheet.loc[10:, "destroyed"] = pd.NA
    assert town.rank(labels=sheet).summary["estimate"] is None
    assert len(suggest_labels(town.run, 1000)) == len(sheet) - 10


def test_a_partly_filled_inspection_list_gives_labels_but_no_figures_and_no_blanks(town):
    sheet = pd.read_csv(town.run / "inspection.csv").head(100).assign(id=lambda t: t["id"].str.removeprefix("'"))
    sheet["destroyed"] = town.answers(sheet["id"][:80])["destroyed"]
    import_labels(town.run, sheet)
    summary = town.rank(labels=sheet).summary
    assert (summary["metrics"], summary["known"]["cant_tell"]) == (None, 0)
    assert len(suggest_labels(town.run, 1000)) == len(town.truth) - 80


def test_labels_filled_in_at_the_top_of_the_ranked_list_feed_no_figure(town):
    ranked = pd.DataFrame(town.rank().buildings.drop(columns="geometry"))
    ranked["destroyed"] = town.answers(ranked["id"][:70])["destroyed"].set_axis(ranked.index[:70])
    assert town.rank(labels=ranked).summary["metrics"] is None
    assert town.rank(labels=ranked.assign(chosen_by="file")).summary["metrics"]["buildings"] == 70


def test_suggestions_learn_from_the_runs_labels_and_find_collapses(town):
    asked = []
    for _ in range(3):
        asked += suggest_labels(town.run)["id"].tolist()
        import_labels(town.run, town.answers(asked))
    assert len(set(asked)) == 30
    assert town.truth[asked].mean() > 1.5 * town.truth.mean()


def test_suggested_labels_train_but_feed_no_figure_by_any_route(town, tmp_path):
    sheet = suggest_labels(town.run, 90)
    answers, before = town.answers(sheet["id"]), pd.read_csv(town.run / "buildings.csv")["score"]
    by_file = town.rank(labels=answers)
    import_labels(town.run, answers)
    by_store = town.rank()
    by_sheet = town.rank(labels=sheet.assign(destroyed=answers["destroyed"]), out=tmp_path / "fresh")
    for result in (by_file, by_store, by_sheet):
        assert result.summary["metrics"] is None
        assert result.summary["estimate"] is None
        assert "probability" not in result.buildings
        assert not np.allclose(result.buildings["score"], before, equal_nan=True)
    declared = town.rank(labels=answers.assign(chosen_by="file"), out=tmp_path / "fresh")
    assert declared.summary["metrics"]["buildings"] == 90


def test_teams_get_equal_shares_that_do_not_overlap(town):
    sheet = suggest_labels(town.run, 40, teams=3)
    assert sorted(sheet["team"].value_counts()) == [13, 13, 14]
    areas = [
        shapely.MultiPoint(part[["longitude", "latitude"]].to_numpy()).convex_hull for _, part in sheet.groupby("team")
    ]
    assert shapely.union_all(areas).area == pytest.approx(sum(area.area for area in areas), rel=0.01, abs=0)
    assert suggest_labels(town.run, 2, teams=5)["team"].tolist() == [1, 2]


def test_new_ground_is_asked_for_until_it_has_labels(town, tmp_path):
    east = town.footprints.geometry.bounds["minx"]
    is_new = east > east.quantile(0.5)
    run, new = tmp_path / "run", set(town.footprints["id"][is_new])
    town.rank(buildings=town.footprints[~is_new], out=run)
    import_labels(run, town.answers(suggest_labels(run, 20)["id"]))
    for _ in range(2):
        assert any("New ground" in note for note in town.rank(out=run).summary["notes"])
    asked, queue = suggest_labels(run, 20)["id"], LabelQueue(run)
    assert set(asked) <= new
    assert queue.session.index.ids[queue.hand_out("tab", "me", False, []).row] in new
    import_labels(run, town.answers(asked))
    assert not set(suggest_labels(run, 30)["id"]) <= new


def test_a_folder_without_a_ranking_is_refused(tmp_path):
    with pytest.raises(InputError, match="toprank damage rank"):
        suggest_labels(tmp_path)
    assert not list(tmp_path.iterdir())
