import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from toprank import draw_audit, export_labels, import_labels, suggest_labels, withdraw_labels
from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labelling.responses import state
from toprank.damage.labels.store import ChosenBy, Source
from toprank.damage.ranking.label_checks import contradiction, picked_from_top
from toprank.damage.vectors import Grade
from toprank.errors import InputError


def swapped(answers):
    return answers.assign(destroyed=1 - answers["destroyed"])


WRONG = {
    "suggestions": lambda town: swapped(town.answers(suggest_labels(town.run, 40)["id"])),
    "audit": lambda town: swapped(town.answers(draw_audit(town.run, 40, seed=0)["id"])),
    "survey": lambda town: swapped(town.answers(town.truth.index)),
    "destroyed alone": lambda town: swapped(town.answers(town.truth.index[town.truth == 0][:60])),
}


@pytest.mark.parametrize("make", WRONG.values(), ids=WRONG)
def test_labels_that_contradict_the_images_are_refused_before_anything_is_saved(town, make, tmp_path):
    sheet, before = make(town), (town.run / "summary.json").read_bytes()
    with pytest.raises(InputError, match=r"contradict the images.*`trust_labels`"):
        import_labels(town.run, sheet)
    with pytest.raises(InputError, match="contradict the images"):
        town.rank(labels=[town.answers(town.truth.index[:5]), sheet], save_model=tmp_path / "model.toprank")
    assert export_labels(town.run).empty
    assert (town.run / "summary.json").read_bytes() == before
    assert not (tmp_path / "model.toprank").exists()


def test_labels_that_are_insisted_on_are_used_under_an_alarm(town):
    sheet = WRONG["survey"](town)
    with pytest.raises(InputError, match="swapped"):
        town.rank(buildings=town.footprints.merge(sheet, how="left"), label_field="destroyed")
    assert "swapped" in town.rank(labels=sheet, trust_labels=True).summary["alarms"][0]
    town.rank()
    import_labels(town.run, sheet, trust_labels=True)
    assert "swapped" in town.rank().summary["alarms"][0]


def test_a_labeller_who_swaps_the_keys_is_warned_and_stops_the_ranking(town):
    queue = LabelQueue(town.run)
    for row in range(40):
        grade = Grade.INTACT if town.truth.iloc[row] else Grade.DESTROYED
        queue.answer("tab", queue.take("tab", row), grade, Source.IMAGERY, ChosenBy.MODEL, "Ana", str(row))
    queue.refit()
    assert "saved by Ana contradict" in state(queue, False)["notes"][0]
    with pytest.raises(InputError, match=r"saved by Ana.*withdraw-labels"):
        town.rank()
    assert withdraw_labels(town.run, labeller="Ana") == 40
    assert not town.rank().summary["alarms"]


def test_a_swapped_batch_is_refused_after_many_good_ones(town):
    good = town.answers(suggest_labels(town.run, 50)["id"])
    town.rank(labels=good)
    later = swapped(town.answers(suggest_labels(town.run, 40)["id"]))
    with pytest.raises(InputError, match="contradict the images"):
        town.rank(labels=pd.concat([good, later]))
    with pytest.raises(InputError, match="contradict the images"):
        import_labels(town.run, later)


def simulated(seed, separation):
    random = np.random.default_rng(seed)
    truth = (random.random(3000) < 0.1).astype(float)
    scores = random.normal(size=len(truth)) + separation * truth
    intact, top = np.flatnonzero(truth == 0), np.argsort(-scores)
    samples = {
        "random": np.arange(100),
        "all": np.arange(len(truth)),
        "destroyed alone": np.flatnonzero(truth),
        "case-control": np.r_[np.flatnonzero(truth), intact[:100]],
        "top": top[:100],
        "top and random": np.r_[top[:100], np.arange(200)],
    }
    return scores, {
        name: np.where(np.isin(np.arange(len(truth)), rows), truth, np.nan) for name, rows in samples.items()
    }


@pytest.mark.parametrize("separation", [0.8, 2])
def test_correct_labels_pass_however_they_were_chosen_and_only_the_top_is_set_aside(separation):
    for seed in range(10):
        scores, samples = simulated(seed, separation)
        for name, labels in samples.items():
            assert contradiction(labels, np.zeros(len(labels), bool), scores, "") is None, name
            picked = picked_from_top(labels, scores)
            assert picked.any() == name.startswith("top") or (name, separation) == ("top and random", 2), name


def test_labels_from_the_top_feed_no_figure_by_either_route(town):
    top = town.answers(town.rank().buildings["id"][:45])
    for _ in range(2):
        summary = town.rank(labels=top).summary
        assert summary["metrics"] is None
        assert any("picked from the top" in note for note in summary["notes"])
    town.rank()
    import_labels(town.run, top)
    assert set(export_labels(town.run)["chosen_by"]) == {"model"}


def test_the_held_out_scores_are_written_and_bear_out_the_figures(town):
    metrics = town.rank(labels=town.answers(town.truth.index)).summary["metrics"]
    table = pd.read_csv(town.run / "held_out_scores.csv")
    assert len(table) == metrics["buildings"]
    assert metrics["ranking"]["auc"]["value"] == pytest.approx(
        roc_auc_score(table["destroyed"], table["score"]), abs=0.02
    )
    top = metrics["precision_at_top"]
    assert top["low"] <= top["value"] == table.nlargest(top["k"], "score")["destroyed"].mean() <= top["high"]
    assert town.rank(labels=town.answers(town.truth.index[::2])).summary["metrics"]["precision_at_top"] is None
    town.rank()
    assert not (town.run / "held_out_scores.csv").exists()
