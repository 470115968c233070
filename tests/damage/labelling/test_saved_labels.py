import shutil

import geopandas as gpd
import pandas as pd
import pytest

from tests.ranked_town import FORMULA, SCRIPT
from toprank import export_labels, import_labels, list_imports, suggest_labels, withdraw_labels
from toprank.errors import InputError


def labels_of(result):
    return result.buildings.set_index("id")["label"].dropna().to_dict()


def test_supplied_labels_apply_to_their_run_alone(town, tmp_path):
    first, second = town.answers(town.truth.index[:60]), town.answers(town.truth.index[60:120])
    town.rank(labels=first)
    after, fresh = town.rank(labels=second), town.rank(labels=second, out=tmp_path / "fresh")
    pd.testing.assert_frame_equal(after.buildings, fresh.buildings)
    assert export_labels(town.run).empty


def test_saved_labels_follow_their_buildings_when_the_footprints_change(town):
    given = town.answers(town.truth.index[:40])
    import_labels(town.run, given)
    changed = town.footprints.iloc[1:].sample(frac=1, random_state=0)
    original = changed["id"].to_numpy()
    result = town.rank(buildings=changed.assign(id=town.footprints["id"][:-1].to_numpy()))
    landed = dict(zip(original, result.buildings.sort_index()["label"], strict=True))
    assert pd.Series(landed).dropna().to_dict() == town.truth[1:40].to_dict()
    assert any("footprints have changed or gone: 1 " in note for note in result.summary["notes"])
    assert export_labels(town.run)["id"].str.startswith("(gone)").sum() == 1
    assert labels_of(town.rank()) == town.truth[:40].to_dict()


def test_a_sheet_follows_its_buildings_when_only_some_ids_have_passed_to_others(town):
    town.rank(id_field="row")
    sheet = suggest_labels(town.run, 1000).assign(destroyed=1)
    sheet = sheet[sheet["id"].isin(map(str, [1, 2, 3, 4, 5, 6, 100, 110]))]
    changed = town.footprints.drop(100)
    result = town.rank(buildings=changed, id_field="row", labels=sheet)
    assert set(changed.index[list(map(int, labels_of(result)))]) == {1, 2, 3, 4, 5, 6, 110}
    assert result.summary["labels"]["unmatched_labels"] == ["100"]


def test_an_import_knows_the_runs_id_field(town):
    town.rank(buildings=town.footprints[["geometry"]].assign(osm_id=town.footprints.index + 1), id_field="osm_id")
    import_labels(town.run, pd.DataFrame({"id": [1, 2], "osm_id": [50, 60], "destroyed": [1, 0]}))
    assert export_labels(town.run)["id"].tolist() == ["50", "60"]


def test_an_import_tells_of_the_labels_that_it_reverses_and_of_its_blanks(town):
    sheet = suggest_labels(town.run, 3)
    first = import_labels(town.run, sheet.assign(destroyed=[1, 0, None]))
    assert any("stay unanswered: 1." in note for note in first.notes)
    second = import_labels(town.run, sheet.assign(destroyed=[1, 1, 0]))
    assert any(f"opposite answer: 1 ({sheet['id'][1]!r})" in note for note in second.notes)


def test_saved_labels_are_enough_to_rank_without_a_pre_image(town):
    import_labels(town.run, town.answers(town.truth.index[:60]))
    assert town.rank(pre=None).summary["counts"]["scored"] == len(town.truth)


def test_a_disputed_building_is_unknown_and_stays_on_the_list(town):
    import_labels(town.run, pd.DataFrame({"id": [SCRIPT, FORMULA], "destroyed": [0, 1]}))
    result = town.rank(labels=pd.DataFrame({"id": [SCRIPT], "destroyed": [1]}))
    assert labels_of(result) == {FORMULA: 1}
    assert any("disagree: 1 " in note for note in result.summary["notes"])
    assert SCRIPT in set(gpd.read_parquet(town.run / "inspection.parquet")["id"])


@pytest.mark.parametrize("name", ["mine.csv", "mine.GPKG"])
def test_an_export_reads_back_as_the_same_labels(town, tmp_path, name):
    given = town.answers([FORMULA, SCRIPT, *town.truth.index[-5:]])
    for _ in range(2):
        import_labels(town.run, given, labeller="=me")
    exported = export_labels(town.run, tmp_path / name)
    assert set(exported["labeller"]) == {"=me"}
    assert pd.to_datetime(exported["time"]).notna().all()
    (town.run / "labels.sqlite").unlink()
    assert labels_of(town.rank(labels=tmp_path / name)) == given.set_index("id")["destroyed"].to_dict()


def test_grades_sources_labellers_and_times_survive_export_and_import(town, tmp_path):
    given = pd.DataFrame(
        {
            "id": town.truth.index[-6:],
            "destroyed": ["Destroyed", "Severe", "possibly damaged", "0", "not a building", "can't tell"],
            "source": ["field", "imagery", None] * 2,
            "labeller": ["Ayşe", None] * 3,
            "time": "2023-02-08T10:00:00+03:00",
        }
    )
    import_labels(town.run, given)
    exported = export_labels(town.run, tmp_path / "mine.csv")
    assert exported["grade"].tolist() == [
        "destroyed",
        "damaged",
        "possibly damaged",
        "intact",
        "not a building",
        "can't tell",
    ]
    assert exported["labeller"].tolist() == ["Ayşe", ""] * 3
    pd.testing.assert_frame_equal(pd.DataFrame(exported[["source", "time"]]), given[["source", "time"]])
    (town.run / "labels.sqlite").unlink()
    import_labels(town.run, tmp_path / "mine.csv")
    pd.testing.assert_frame_equal(export_labels(town.run), exported)


def test_a_field_report_outranks_imagery_and_every_disagreement_is_listed(town):
    visited, disputed, corrected = ids = town.truth.index[-3:]

    def report(grades, **origin):
        import_labels(town.run, pd.DataFrame({"id": ids, "destroyed": grades}), **origin)

    report(["intact", None, None], labeller="team", source="field")
    report(["destroyed"] * 3, labeller="Ana")
    report([None, "intact", None], labeller="Ben")
    report([None, "can't tell", "intact"], labeller="Ana")
    assert labels_of(town.rank()) == {visited: 0, corrected: 0}
    listed = pd.read_csv(town.run / "disagreements.csv").groupby("id")
    assert listed["grade_used"].first().to_dict() == {visited: "intact", disputed: "can't tell", corrected: "intact"}
    assert listed["labeller"].agg(list)[disputed] == ["Ana", "Ben"]


def test_an_import_is_listed_and_withdrawn_as_a_whole(town, toprank, tmp_path):
    first = town.answers(town.truth.index[:20])
    import_labels(town.run, first)
    first[:3].assign(destroyed=1 - first["destroyed"]).to_csv(tmp_path / "oops.csv", index=False)
    assert "as import 2" in toprank("damage", "import-labels", town.run, tmp_path / "oops.csv").stdout
    assert "oops.csv" in toprank("damage", "list-imports", town.run).stdout
    assert "withdrawn: 3." in toprank("damage", "withdraw-labels", town.run, "--import", 2).stdout
    assert labels_of(town.rank()) == town.truth[:20].to_dict()
    assert list_imports(town.run)[["labels", "withdrawn"]].to_numpy().tolist() == [[20, 0], [3, 3]]
    for wrong in ({"import_number": 3}, {"labeller": "nobody"}, {}):
        with pytest.raises(InputError):
            withdraw_labels(town.run, **wrong)


def test_several_files_are_merged_and_a_rerun_without_one_says_so(town, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for start, file in enumerate(files):
        town.answers(town.truth.index[start::2]).to_csv(file, index=False)
    assert labels_of(town.rank(labels=files)) == town.truth.to_dict()
    assert "labels from b.csv, and this one leaves" in town.rank(labels=files[0]).summary["notes"][0]
    assert not any("leaves them out" in note for note in town.rank(labels=files[0]).summary["notes"])
    with pytest.raises(InputError, match="describe labels"):
        town.rank(positive=["Destroyed"])


def test_an_export_goes_only_to_a_file_that_suits_it(town):
    with pytest.raises(InputError, match=r"\.csv or a \.gpkg"):
        export_labels(town.run, town.run / "labels.sqlite")
    with pytest.raises(InputError, match="replaces"):
        export_labels(town.run, town.run / "buildings.csv")
    (town.run / "theirs.csv").write_text("an afternoon's work")
    with pytest.raises(InputError, match="did not write it"):
        export_labels(town.run, town.run / "theirs.csv")


def test_labels_can_be_exported_from_their_file_alone(town, tmp_path):
    with pytest.raises(InputError, match="no finished ranking"):
        export_labels(tmp_path)
    import_labels(town.run, town.answers(town.truth.index[:20]))
    import_labels(
        town.run, pd.DataFrame({"id": [town.truth.index[0], "no shape"], "destroyed": [1 - town.truth.iloc[0], 1]})
    )
    shutil.copy(town.run / "labels.sqlite", tmp_path)
    alone = export_labels(tmp_path)
    assert len(alone) == 21
    pd.testing.assert_frame_equal(alone, export_labels(town.run))


def test_an_export_has_each_building_once_after_its_id_has_passed_to_another(town, tmp_path):
    town.rank(id_field="row")
    import_labels(town.run, pd.DataFrame({"id": [0, 1, 2], "destroyed": [1, 0, 1]}))
    town.rank(buildings=town.footprints[1:], id_field="row")
    import_labels(town.run, pd.DataFrame({"id": [0], "destroyed": [1]}))
    shutil.copy(town.run / "labels.sqlite", tmp_path)
    for folder, ids in ((town.run, ["(gone) 0", "1", "0"]), (tmp_path, ["(gone) 0", "2", "0"])):
        exported = export_labels(folder)
        assert (exported["id"].tolist(), exported["destroyed"].tolist()) == (ids, [1, 1, 1])
