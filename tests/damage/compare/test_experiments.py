from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio

from toprank import rank_damage
from toprank.damage.api.compare import compare_damage
from toprank.damage.cnn3d import training
from toprank.damage.cnn3d.split import train_val_split
from toprank.damage.compare import measures
from toprank.damage.compare.coarse import coarsened
from toprank.damage.compare.experiments import run_experiments, undersample
from toprank.damage.compare.splits import hold_out
from toprank.damage.demo import write_town
from toprank.damage.features import extract
from toprank.damage.inputs import Inputs
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.vectors import read_labels
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import no_progress


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    town = write_town(tmp_path_factory.mktemp("town"), blocks=(5, 4))
    return {"pre": town.pre, "post": town.post, "buildings": town.buildings, "labels": town.truth}


@pytest.fixture(scope="module")
def loaded(scene, tmp_path_factory):
    inputs = Inputs(pre=scene["pre"], post=scene["post"], buildings=scene["buildings"])
    return inputs.read(Workspace(tmp_path_factory.mktemp("run")), no_progress)


@pytest.fixture(scope="module")
def features(loaded, tmp_path_factory):
    return extract(loaded, Workspace(tmp_path_factory.mktemp("run")), no_progress)


@pytest.fixture
def labels(loaded, scene):
    return read_labels(scene["labels"], loaded.footprints).values


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(training, "STEPS", 2)
    monkeypatch.setattr(training, "DENSE_STEPS", 2)
    monkeypatch.setattr(measures, "RESAMPLES", 5)


def test_no_test_label_and_no_other_test_building_reaches_a_score(features, labels):
    folds = hold_out(features, labels, np.ones(len(labels), bool), "random")
    honest = run_experiments(Scorer(features), labels, folds, no_progress)

    flipped = np.where(folds.hidden[0], 1 - labels, labels)
    half = replace(folds, rows=folds.rows[::2], destroyed=~folds.destroyed[::2], fold=folds.fold[::2])
    for entry, result in run_experiments(Scorer(features), flipped, half, no_progress).items():
        np.testing.assert_allclose(result.margins, honest[entry].margins[::2], atol=1e-3, err_msg=entry.name)


def test_the_random_split_is_the_papers_and_tests_no_label_that_a_ranking_picked(features, labels):
    testable = np.arange(len(labels)) % 5 > 0
    folds = hold_out(features, labels, testable, "random")
    assert folds.destroyed.sum() == (~folds.destroyed).sum() == labels[testable].sum() // 2
    assert testable[folds.rows].all()


def test_labels_in_one_spot_cannot_make_spatial_folds(features, labels):
    bunched = replace(features, footprints=replace(features.footprints, centres=features.footprints.centres / 100))
    with pytest.raises(InputError, match="`split` to random"):
        hold_out(bunched, labels, np.ones(len(labels), bool), "spatial")


def test_undersampling_keeps_every_destroyed_building_and_as_many_others(features, labels):
    split = train_val_split(features, labels)
    used = undersample(split)
    assert used[split.destroyed].all()
    assert used.sum() == 2 * split.destroyed.sum()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_coarse_pixel_is_the_mean_of_the_ground_that_it_covers(loaded, scene, tmp_path):
    coarse = coarsened(loaded, 1.5, Workspace(tmp_path), no_progress).catalogue.scene
    post = coarse.acquisitions[coarse.preferred("post")[0]]
    assert post.pixel_size == 1.5
    compared = 0
    with rasterio.open(scene["post"]) as fine:
        for tile in post.tiles:
            with rasterio.open(tile.path) as file:
                window = fine.window(*file.bounds).round_offsets().round_lengths()
                pixels = fine.read(window=window, boundless=True, masked=True).astype(float).filled(np.nan)
                expected = pixels.reshape(3, file.height, 3, file.width, 3).mean(axis=(2, 4))
                np.testing.assert_allclose(file.read(), expected, atol=1e-3)
                compared += np.isfinite(expected[0]).sum()
        assert compared >= 0.98 * fine.width * fine.height / 9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "at least 10 destroyed"),
        ({"labels": pd.DataFrame({"id": ["b0001", "b0002"], "destroyed": [1, 0]})}, "has 1 and 1"),
        ({"pre": None}, "Give `pre`"),
        ({"split": "halves"}, "spatial or random"),
        ({"resolution": 0}, "from 0.5 to 5"),
        ({"resolution": float("nan")}, "from 0.5 to 5"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(scene, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        compare_damage(**scene | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_swapped_labels_are_refused_unless_trusted(scene, tmp_path):
    truth = pd.read_csv(scene["labels"])
    swapped = scene | {"labels": truth.assign(destroyed=1 - truth.destroyed), "split": "random", "out": tmp_path}
    with pytest.raises(InputError, match=r"may be swapped.*`trust_labels`"):
        compare_damage(**swapped)
    assert not (tmp_path / "comparison.csv").exists()
    assert any("CHECK THE LABELS" in note for note in compare_damage(**swapped, trust_labels=True).notes)


def test_it_replaces_its_own_files_and_neither_a_rankings_nor_the_users(scene, tmp_path):
    rank_damage(**scene, out=tmp_path)
    ranking = {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}
    for _ in range(2):
        compare_damage(**scene, split="random", out=tmp_path)
    assert all(path.read_bytes() == content for path, content in ranking.items())
    rank_damage(**scene, out=tmp_path)

    (tmp_path / "comparison.csv").write_text("my own notes")
    with pytest.raises(InputError, match=r"comparison\.csv would be replaced"):
        compare_damage(**scene, split="random", out=tmp_path)
    assert (tmp_path / "comparison.csv").read_text() == "my own notes"
