import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.cnn3d import chips, training
from toprank.damage.cnn3d.split import train_val_split
from toprank.damage.demo import write_town
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import Box
from toprank.errors import InputError, SetupError

WITHOUT_TORCH = """
import sys

class Refuse:
    def find_spec(self, name, *others):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Refuse())
from toprank.cli.main import main
main()
"""


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "STEPS", 15)
        yield


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return write_town(tmp_path_factory.mktemp("town"), blocks=(5, 3))


@pytest.fixture(scope="module")
def scene(town):
    return {"pre": town.pre, "post": town.post, "buildings": town.buildings}


@pytest.fixture(scope="module")
def truth(town):
    return pd.read_csv(town.truth)


@pytest.fixture(scope="module")
def trained(scene, truth, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return rank_damage(**scene, labels=truth[::2], method="cnn3d", save_model=out / "cnn.toprank", out=out)


def scores_of(result):
    return result.buildings.set_index("id")["score"].sort_index()


def test_it_ranks_unlabelled_buildings_and_states_no_accuracy(trained, truth):
    unlabelled = truth[1::2]
    assert roc_auc_score(unlabelled.destroyed, scores_of(trained)[unlabelled.id]) > 0.8
    assert trained.summary["metrics"] is None
    assert any("damage compare" in note for note in trained.summary["notes"])
    assert trained.summary["settings"].keys() >= {"method", "kernel", "gamma", "alpha"}


def test_earlier_labels_leave_no_trace(trained, scene, truth, tmp_path):
    first = rank_damage(**scene, labels=truth[1::2], method="cnn3d", out=tmp_path)
    second = rank_damage(**scene, labels=truth[::2], method="cnn3d", out=tmp_path)
    assert not scores_of(first).equals(scores_of(trained))
    pd.testing.assert_series_equal(scores_of(second), scores_of(trained))


def test_its_saved_model_scores_without_pytorch(trained, scene, tmp_path):
    model = trained.out / "cnn.toprank"
    options = [f"--{name}={path}" for name, path in (scene | {"model": model, "out": tmp_path}).items()]
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "damage", "rank", *options], capture_output=True)
    assert done.returncode == 0, done.stderr
    combined = pd.read_csv(tmp_path / "buildings.csv", index_col="id")["score"].sort_index()
    # The result is a weighted sum of the network's scores and the scene's own.
    parts = np.c_[scores_of(trained), scores_of(rank_damage(**scene, out=tmp_path))]
    weights = np.linalg.lstsq(parts, combined)[0]
    assert (weights > 0.05).all()
    np.testing.assert_allclose(parts @ weights, combined, atol=1e-3)


def test_buildings_with_no_pre_image_are_still_scored(scene, truth, tmp_path):
    with rasterio.open(scene["pre"]) as whole:
        profile, pixels = whole.profile, whole.read()
    with rasterio.open(tmp_path / "pre.tif", "w", **profile | {"width": 768}) as part:
        part.write(pixels[:, :, :768])
    result = rank_damage(**scene | {"pre": tmp_path / "pre.tif"}, labels=truth, method="cnn3d", out=tmp_path / "run")
    assert result.buildings["score"].notna().all()
    assert (result.buildings["status"] == "post image only").sum() > 10


def test_chips_show_the_footprint_with_a_margin_and_20_metres_around_a_point(trained):
    features = BuildingFeatures.open(trained.out)
    rows = np.array([40, 3])
    shapes, centres = features.footprints.shapes.copy(), features.footprints.centres.round()
    half = 20 - chips.MARGIN_METRES * 2
    shapes[40] = shapely.box(*(centres[40, ::-1] - half), *(centres[40, ::-1] + half))
    shapes[3] = shapely.Point(centres[3, ::-1])
    features = replace(features, footprints=replace(features.footprints, shapes=shapes, centres=centres))

    cut = chips.cut_chips(features, rows)
    boxes = [Box(*(centre - 20), *(centre + 20)) for centre in centres[rows].astype(int)]
    for index, pre, post in features.views(rows, boxes):
        assert np.abs(cut[index] - np.array([pre.rgb, post.rgb], int)).mean() < 1


@pytest.mark.parametrize("spread", [1, 0.01])
def test_both_kinds_are_kept_for_validation_even_where_labels_are_bunched(trained, truth, spread):
    features = BuildingFeatures.open(trained.out)
    features = replace(features, footprints=replace(features.footprints, centres=features.footprints.centres * spread))
    split = train_val_split(features, truth.destroyed.to_numpy(float))
    assert len(split.rows) == len(truth)
    assert all(0.1 < split.validation[kind].mean() < 0.3 for kind in (split.destroyed, ~split.destroyed))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": None}, "at least 5 destroyed"),
        ({"pre": None}, "Give `pre`"),
        ({"method": "resnet"}, "default or cnn3d"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(scene, truth, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        rank_damage(**scene | {"labels": truth, "method": "cnn3d"} | changes, out=tmp_path / "run")
    assert not (tmp_path / "run" / "toprank-cache").exists()


def test_without_pytorch_the_error_gives_the_install_command(scene, truth, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SetupError, match=r'pip install "\.\[cnn\]"'):
        rank_damage(**scene, labels=truth, method="cnn3d", out=tmp_path)
