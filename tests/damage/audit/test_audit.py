import json

import numpy as np
import pandas as pd
import pytest

from toprank.damage.api.labelling import draw_audit, export_labels, import_labels, suggest_labels
from toprank.damage.audit.count import sentences
from toprank.damage.labels.store import LabelStore
from toprank.errors import InputError


def test_an_audit_is_fixed_hides_scores_and_gives_nothing_until_answered(town):
    sample = draw_audit(town.run, 40, seed=0)
    assert not {"rank", "score", "stratum"} & set(sample)
    assert draw_audit(town.run, 99).equals(sample)
    assert not set(suggest_labels(town.run, 1000)["id"]) & set(sample["id"])
    half = import_labels(town.run, town.answers(sample["id"][:20]))
    assert half.estimate is None
    assert "20 of its 40 answers" in half.notes[-1]
    assert draw_audit(town.run)["id"].tolist() == sample["id"][20:].tolist()
    assert len(draw_audit(town.run, 15, redraw=True)) == 15
    with pytest.raises(InputError, match="at least 10"):
        draw_audit(town.run, 3, redraw=True)


def test_the_count_weights_the_sample_by_the_frozen_ranking(town):
    picked = suggest_labels(town.run, 12)["id"]
    frozen = town.rank(labels=town.answers(picked)).buildings.dropna(subset="rank")["id"]
    sample = draw_audit(town.run, 50, seed=1)["id"]
    assert not set(sample) & set(picked)
    result = town.rank(labels=town.answers(sample))

    rest = frozen[~frozen.isin(picked)].to_numpy()
    ends = np.ceil(np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.65]) * len(rest)).astype(int)
    totals = [len(part) * town.truth[part[np.isin(part, sample)]].mean() for part in np.split(rest, ends)]
    count, audit = result.summary["estimate"], result.summary["audit"]
    assert count["destroyed"]["value"] == pytest.approx(town.truth[picked].sum() + sum(totals), abs=0.06)
    assert count["destroyed"]["low"] <= town.truth.sum() <= count["destroyed"]["high"]
    assert count["with_unknown"]["high"] == count["destroyed"]["high"] + 2
    assert audit["top"][1]["precision"]["value"] == pytest.approx(sum(totals[:2]) / ends[1], abs=1e-3)
    assert audit["top"][1]["recall"]["value"] == pytest.approx(sum(totals[:2]) / sum(totals), abs=1e-3)
    assert result.grid["expected_destroyed"].sum() == pytest.approx(count["destroyed"]["value"], abs=0.2)
    assert result.summary["metrics"] is None

    import_labels(town.run, town.answers([*sample, *suggest_labels(town.run, 20)["id"]]))
    later = town.rank(buildings=town.footprints[::-1]).summary
    assert later["audit"] == audit
    confirmed = town.truth[list({*picked, *export_labels(town.run)["id"]})].sum()
    assert later["estimate"]["destroyed"] == {name: max(part, confirmed) for name, part in count["destroyed"].items()}


def test_cant_tell_widens_the_separate_range_only(town):
    sample = draw_audit(town.run, 40, seed=2)
    clear = import_labels(town.run, sample.assign(destroyed=0)).estimate
    assert clear["destroyed"]["value"] == clear["destroyed"]["low"] == 0 < clear["destroyed"]["high"]
    (town.run / "labels.sqlite").unlink()
    sample = draw_audit(town.run, 40, seed=2)
    unsure = import_labels(town.run, sample.assign(destroyed=["can't tell"] * 10 + ["0"] * 30)).estimate
    assert unsure["destroyed"] == clear["destroyed"]
    assert unsure["with_unknown"]["high"] > clear["with_unknown"]["high"] + 10


def test_a_count_is_never_below_the_number_confirmed(town):
    sample = draw_audit(town.run, 40, seed=2)
    assert not any("new audit" in note for note in import_labels(town.run, sample.assign(destroyed=0)).notes)
    later = import_labels(town.run, suggest_labels(town.run, 3).assign(destroyed=1))
    assert later.estimate["destroyed"]["value"] == later.estimate["destroyed"]["low"] == 3
    assert later.estimate["with_unknown"]["low"] == 3
    assert town.rank(trust_labels=True).buildings["probability"].sum() == 3
    assert "confirmed collapses to 3," in later.notes[-1]


def test_blanks_are_unanswered_by_either_route(town):
    sample = draw_audit(town.run, 50, seed=0)
    sheet = sample.assign(destroyed=sample["id"].map(town.truth).where(sample.index < 10))
    assert town.rank(labels=sheet).summary["estimate"] is None
    assert import_labels(town.run, sheet).estimate is None
    assert len(draw_audit(town.run)) == 40


def test_the_unanswered_few_do_not_count_as_intact(town):
    sample = draw_audit(town.run, 50, seed=0)
    count = import_labels(town.run, sample.assign(destroyed=[1] * 46 + [None] * 4), trust_labels=True).estimate
    assert count["destroyed"]["value"] == len(town.truth)


def test_a_damaged_building_is_known_not_to_be_destroyed(town):
    count = import_labels(town.run, draw_audit(town.run, 40, seed=0).assign(destroyed="damaged")).estimate
    assert count["destroyed"]["value"] == count["cant_tell"]["high"] == 0


def test_new_ground_is_left_out_by_name_and_then_audited_alone(town, tmp_path):
    run, west = tmp_path / "run", town.footprints[:60]
    town.rank(buildings=west, out=run)
    first = import_labels(run, town.answers(draw_audit(run, 30, seed=0)["id"])).estimate
    result = town.rank(out=run)
    count, added = result.summary["estimate"], len(town.truth) - 60
    assert (count["destroyed"], count["buildings"], count["not_audited"]) == (first["destroyed"], 60, added)
    assert "among the 60 that the audit covers" in sentences(count)[0]
    assert f"{added} on ground that no audit covers" in sentences(count)[1]
    assert result.buildings["probability"].count() == 60

    sample = draw_audit(run, 1000)["id"]
    assert set(sample) == set(town.truth.index[60:])
    both = import_labels(run, town.answers(sample)).estimate
    assert both["destroyed"]["value"] == pytest.approx(first["destroyed"]["value"] + town.truth[60:].sum(), abs=0.06)
    assert (both["buildings"], both["not_audited"], sorted(both["audits"])) == (len(town.truth), 0, [1, 2])


def test_a_tiny_audit_does_not_replace_a_large_one(town):
    import_labels(town.run, town.answers(draw_audit(town.run, 60, seed=0)["id"]))
    assert import_labels(town.run, town.answers(draw_audit(town.run, 10, seed=0)["id"])).estimate["audits"] == [1]


def test_an_audit_freezes_the_delivered_ranking_and_not_a_refit(town, tmp_path):
    town.rank(labels=town.answers(town.truth.index[:60]), save_model=tmp_path / "model.toprank")
    delivered = town.rank(model=tmp_path / "model.toprank").buildings.dropna(subset="rank")["id"]
    import_labels(town.run, town.answers(town.truth.index[60:90]))
    draw_audit(town.run, 20)
    assert LabelStore(town.run).audit(1)[1]["id"].tolist() == delivered.tolist()


def test_labels_that_cover_the_area_are_counted_and_positives_alone_are_not(town):
    census = town.answers(town.truth.index).astype({"destroyed": "Int8"})
    census.loc[:4, "destroyed"] = pd.NA
    count, fallen = town.rank(labels=census).summary["estimate"], town.truth[5:].sum()
    assert count["destroyed"] == {"value": fallen, "low": fallen, "high": fallen}
    assert count["with_unknown"] == {"low": fallen, "high": fallen + 5 + 2}
    result = town.rank(labels=census.assign(destroyed=census["destroyed"].replace(0, pd.NA)))
    assert [result.summary[name] for name in ("estimate", "metrics", "verdict_threshold")] == [None] * 3
    assert not {"verdict", "probability", "expected_destroyed"} & {*result.buildings, *result.grid}


def test_a_field_audit_through_the_commands(town, toprank, tmp_path):
    sheet = toprank("damage", "suggest", town.run, "--audit", "-n", 30).stdout
    (tmp_path / "field.csv").write_text(sheet.replace(",,", ",0,"), encoding="utf-8")
    done = toprank("damage", "import-labels", town.run, tmp_path / "field.csv")
    assert "About 0 buildings are destroyed (95% interval 0 to" in done.stdout
    assert json.dumps(town.rank().summary["audit"]["top"][0]["recall"]) == "null"
