import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.demo import write_town
from toprank.damage.features import BuildingFeatures
from toprank.damage.methods import Method, TrainingLabels
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.saved_model import container
from toprank.damage.saved_model.container import read_model_file, write_model_file
from toprank.damage.saved_model.model import SavedModel
from toprank.errors import InputError
from toprank.progress import no_progress


def make_town(folder, seed, blocks):
    town = write_town(folder, blocks, seed)
    return {"pre": town.pre, "post": town.post, "buildings": town.buildings}, pd.read_csv(town.truth)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The analysis and the labels of the town that the model comes from, and the model's file."""
    folder = tmp_path_factory.mktemp("first")
    scene, truth = make_town(folder, seed=0, blocks=(5, 4))
    rank_damage(**scene, labels=truth, save_model=folder / "models" / "first.toprank", out=folder / "run")
    return BuildingFeatures.open(folder / "run"), truth.destroyed.to_numpy(float), folder / "models" / "first.toprank"


@pytest.fixture(scope="module")
def model(first):
    return first[2]


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    return make_town(tmp_path_factory.mktemp("second"), seed=1, blocks=(4, 3))


def ranked(features, labels=None, **settings):
    labels = np.full(len(features.buildings), np.nan) if labels is None else labels
    method, training = Method(**settings), TrainingLabels(labels, np.ones(len(labels), bool))
    method.check(training, has_pre=True)
    return method.rank(Scorer(features), training, no_progress)


def auc(result, truth):
    return roc_auc_score(truth.destroyed, result.buildings.set_index("id")["score"][truth.id])


def test_the_file_holds_the_linear_heads_exactly_and_says_what_imagery_it_expects(first):
    features, labels, path = first
    saved, [fitted] = SavedModel.load(path), Scorer(features).fit([labels], for_other_scenes=True)
    for name in ("paired", "post_only"):
        for part in ("own", "context", "summaries", "effective_n"):
            values = getattr(getattr(fitted, name), part)
            np.testing.assert_allclose(getattr(getattr(saved.heads, name), part), values, rtol=1e-5, atol=1e-7)
    assert (saved.origin.pixel_size, saved.origin.bands, saved.origin.destroyed) == (0.5, "RGB", labels.sum())


def test_it_ranks_another_town_and_leaves_no_trace_in_the_run(model, second, tmp_path):
    scene, truth = second
    before = rank_damage(**scene, out=tmp_path)
    result = rank_damage(**scene, model=model, out=tmp_path)
    assert auc(result, truth) > 0.95
    assert not result.buildings["score"].equals(before.buildings["score"])
    assert result.summary["metrics"] is None
    assert result.summary["settings"]["model"]["file"] == "first.toprank"
    assert "saved model" in result.summary["basis"]
    assert rank_damage(**scene, out=tmp_path).buildings["score"].equals(before.buildings["score"])


def test_it_ranks_from_the_post_image_alone(model, second, tmp_path):
    scene, truth = second
    result = rank_damage(**scene | {"pre": None}, model=model, out=tmp_path)
    assert auc(result, truth) > 0.9
    assert set(result.buildings["status"]) == {"post image only"}


def test_it_fills_in_where_the_pre_image_ends(first):
    features, labels, path = first
    observations = features.observations.copy()
    observations["pre"][features.parts.building % 3 == 0] = -1
    assert roc_auc_score(labels, ranked(replace(features, observations=observations), model=path).scores) > 0.95


def test_a_model_of_wrong_labels_does_not_overturn_the_scenes_own_ranking(first, tmp_path):
    features, labels, _ = first
    ranked(features, np.random.default_rng(0).permutation(labels), save_model=tmp_path / "noise")
    assert roc_auc_score(labels, ranked(features, model=tmp_path / "noise").scores) > 0.9


def test_labels_that_the_model_was_trained_on_feed_no_accuracy_figure(first):
    features, labels, path = first
    assert ranked(features, labels, model=path).accuracy is None
    elsewhere = replace(features, buildings=features.buildings.assign(latitude=10.0))
    assert ranked(elsewhere, labels, model=path).accuracy.summary["buildings"] == len(labels)


def test_unlike_imagery_is_refused(first):
    features, _, path = first
    coarse = tuple(replace(each, pixel_size=3.0) for each in features.scene.acquisitions)
    grey = features.observations.copy()
    grey["is_grey"] = True
    unlike = {
        "is grey at 0.5 m": {"observations": grey},
        "is RGB at 3 m": {"scene": replace(features.scene, acquisitions=coarse)},
    }
    for message, changes in unlike.items():
        with pytest.raises(InputError, match=f"expects RGB imagery at about 0.5 m.*{message}"):
            ranked(replace(features, **changes), model=path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"RGB", b"BGR"),
        lambda data: pickle.dumps({"weights": [1, 2]}),
        lambda data: save({"weights": np.zeros(3)}),
        lambda data: save({}, {"toprank_model": "[]"}),
    ],
    ids=["empty", "cut", "one bit", "edited", "pickle", "another program's", "no facts"],
)
def test_a_damaged_file_is_refused(model, tmp_path, spoil):
    (tmp_path / "model").write_bytes(spoil(model.read_bytes()))
    with pytest.raises(InputError, match="damaged or is not a toprank model"):
        SavedModel.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("facts", "arrays", "message"),
    [
        ({"encoder": "resnet50"}, {}, "describes buildings differently"),
        ({}, {"paired.own.post.wide.1": np.zeros(7)}, "describes buildings differently"),
        ({}, {"paired.effective_n": np.array(np.nan)}, "missing or wrong"),
        ({"method": "cnn3d"}, {}, "missing or wrong"),
        ({"pixel_size": "small"}, {}, "missing or wrong"),
    ],
)
def test_a_sound_file_with_wrong_contents_is_refused(model, tmp_path, facts, arrays, message):
    _, good_facts, good_arrays = read_model_file(model)
    write_model_file(tmp_path / "model", good_facts | facts, good_arrays | arrays)
    with pytest.raises(InputError, match=message):
        SavedModel.load(tmp_path / "model")


def test_a_newer_file_says_to_upgrade(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "FORMAT_VERSION", container.FORMAT_VERSION + 1)
        SavedModel.load(model).save(tmp_path / "model")
    with pytest.raises(InputError, match=r"newer toprank.*Upgrade"):
        SavedModel.load(tmp_path / "model")


def test_options_that_cannot_work_are_refused_and_lose_nothing(first, tmp_path):
    features, labels, path = first
    (notes := tmp_path / "labels.csv").write_text("id,destroyed\n")
    for given, settings, message in (
        (None, {"save_model": tmp_path / "model"}, "Give `labels`"),
        (labels, {"save_model": notes}, "exists and is not a saved model"),
        (labels, {"save_model": tmp_path}, "is a folder"),
        (labels, {"save_model": path, "model": path}, "cannot go with `model`"),
        (None, {"model": path, "method": "cnn3d"}, "holds a default model"),
        (None, {"model": tmp_path / "absent"}, "There is no file"),
    ):
        with pytest.raises(InputError, match=message):
            ranked(features, given, **settings)
    assert list(tmp_path.iterdir()) == [notes]
    assert notes.read_text() == "id,destroyed\n"
