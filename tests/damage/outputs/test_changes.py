import json
from dataclasses import replace

import numpy as np
import pandas as pd

from tests.ranked_town import FORMULA
from toprank import draw_audit, import_labels


def changes_in(run):
    table = pd.read_csv(run / "changes.csv")
    return {change: set(rows["id"].str.removeprefix("'")) for change, rows in table.groupby("change")}


def test_a_rerun_keeps_the_earlier_list_and_says_what_changed(town, tmp_path, before_writing, open_report):
    town = replace(town, run=tmp_path / "run")
    ids, scores = town.truth.index, pd.Series(-np.arange(len(town.truth), dtype=float), town.truth.index)

    def with_scores(findings):
        given = scores.reindex(findings.features.buildings["id"]).to_numpy()
        return replace(findings, ranking=replace(findings.ranking, scores=given))

    before_writing(with_scores)
    new, gone, risen, fallen = set(ids[-40:]), ids[100], ids[90], ids[1]
    labelled = pd.Index([FORMULA]).union(ids[20:60]).difference([fallen])
    first = town.rank(
        buildings=town.footprints[~town.footprints["id"].isin(new)], labels=town.answers(labelled.drop(FORMULA))
    )
    earlier = (town.run / "inspection.csv").read_bytes()
    assert first.summary["changes"] is None
    assert not (town.run / "changes.csv").exists()

    # The new ground goes to the top, which is no fall of all the rest.
    scores[list(new)], scores[risen], scores[fallen] = 100 + np.arange(40), 1, -70.5
    scores[list(new)[10:]] = -1000
    second = town.rank(buildings=town.footprints[town.footprints["id"] != gone], labels=town.answers(labelled))
    assert changes_in(town.run) == {
        "new ground": new,
        "removed": {gone},
        "rose": {risen},
        "fell": {fallen},
        "confirmed destroyed": {FORMULA},
    }
    kept = town.run / second.summary["changes"]["earlier_list"]
    assert (kept / "inspection.csv").read_bytes() == earlier
    assert json.loads((kept / "summary.json").read_text())["created"] == first.summary["created"]

    page = open_report(second.report)
    assert "40 buildings assessed for the first time" in page.inner_text("#briefing")
    assert page.is_visible("#needs-labels")
    page.click(f"#changes a:text-is('{risen}')")
    page.wait_for_selector(f"#card .name:text-is('{risen}')")


def test_a_building_may_have_two_changes(town):
    town.rank(buildings=town.footprints[town.footprints["id"] != FORMULA])
    town.rank(labels=town.answers([FORMULA]))
    assert changes_in(town.run)["new ground"] == changes_in(town.run)["confirmed destroyed"] == {FORMULA}


def test_buildings_are_recognised_by_place_when_their_ids_change(town):
    town.rank(buildings=town.footprints[:-1].assign(id=town.footprints["id"][:-1].to_numpy()[::-1]))
    assert changes_in(town.run) == {"removed": {"no shape"}}


def test_ground_that_no_audit_covers_can_be_the_worst(town, tmp_path):
    town = replace(town, run=tmp_path / "run")
    seen = town.footprints[town.footprints["id"].isin(town.truth.index)]
    is_new = seen.bounds["minx"] > seen.bounds["minx"].quantile(0.4)
    town.rank(buildings=seen[~is_new])
    import_labels(town.run, town.answers(draw_audit(town.run, 40, seed=0)["id"]))
    result = town.rank(buildings=seen, cell=100)
    assert result.summary["estimate"]["not_audited"] == is_new.sum()
    assert result.grid["flagged"].is_monotonic_decreasing
    assert "which did not have the new ground" in result.inspection_list.read_text(encoding="utf-8")
