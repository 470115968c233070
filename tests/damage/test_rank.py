import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import shapely
from affine import Affine

from toprank import ToprankError
from toprank.damage.workspace import Workspace


def labels_of(truth):
    return truth.rename("destroyed").reset_index()


def steps_of(village, **options):
    steps = set()
    return village.rank(**options, progress=lambda step, done, total: steps.add(step)), steps


def test_demo_finds_what_fell_and_says_it_is_synthetic(toprank, tmp_path):
    done = toprank("demo", "--out", tmp_path)
    assert done.returncode == 0
    assert "synthetic" in done.stdout
    assert str(tmp_path / "report.html") in done.stdout
    ranked = pd.read_csv(tmp_path / "buildings.csv")
    truth = pd.read_csv(tmp_path / "town/truth.csv", index_col="id")["destroyed"]
    assert ranked["rank"].tolist() == list(range(1, len(truth) + 1))
    assert ranked["score"].is_monotonic_decreasing
    assert truth[ranked["id"][: truth.sum()]].mean() > 0.9
    assert json.loads((tmp_path / "summary.json").read_text())["metrics"] is None


def test_help_and_rankers_import_nothing_heavy():
    def loaded(code):
        script = f"import sys; {code}; print(*sys.modules)"
        return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())

    assert not loaded("import toprank.cli.main") & {"numpy", "pandas", "rich"}
    assert not loaded("from toprank import RankSVM, TopPush") & {"geopandas", "rasterio", "onnxruntime"}
    assert not loaded("from toprank import rank_damage") & {"torch", "numba", "distributed", "matplotlib"}
    assert not loaded("from toprank import import_labels") & {"scipy.sparse", "scipy.spatial", "scipy.special"}


def test_row_order_and_crs_of_the_footprints_do_not_matter(village):
    table = village.rank(buildings=village.buildings.sample(frac=1, random_state=0).to_crs("EPSG:3857"))
    assert table.index.tolist() == village.clean.index.tolist()
    assert np.allclose(table["score"], village.clean["score"], atol=0.01)


def test_every_building_comes_back_with_a_reason(village, tmp_path):
    west, north = village.transform.c, village.transform.f
    bow_tie = shapely.Polygon(np.array([(0, 0), (20, -20), (20, 0), (0, -20)]) + np.array([west + 100, north - 100]))
    odd = {
        "far": (shapely.box(west - 900, north, west - 880, north + 20), "outside the imagery"),
        "none": (None, "bad geometry"),
        "empty": (shapely.Polygon(), "bad geometry"),
        "bow tie": (bow_tie, "scored"),
        "point": (shapely.Point(west + 200, north - 200), "scored"),
        "corner": (shapely.box(west - 8, north - 12, west + 12, north + 8), "scored"),
        "masked": (shapely.Point(west + 350, north - 260), "no data"),
    }
    extra = gpd.GeoDataFrame({"id": list(odd)}, geometry=[shape for shape, _ in odd.values()], crs=village.crs)
    mask = np.ones(village.post.shape[1:], bool)
    mask[480:, 660:] = False
    post = village.write(tmp_path / "post.tif", village.post, mask=mask)
    table = village.rank(buildings=pd.concat([village.buildings, extra], ignore_index=True), post=post)
    assert len(table) == len(village.buildings) + len(odd)
    assert table["status"][list(odd)].tolist() == [status for _, status in odd.values()]
    assert (table["score"].notna() == (table["status"] == "scored")).all()
    assert (table["rank"].notna() == table["score"].notna()).all()


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_few_buildings_are_ranked(village, count):
    assert village.rank(buildings=village.buildings[:count])["rank"].tolist() == list(range(1, count + 1))


def test_labels_apply_to_one_run_and_features_are_reused(village, tmp_path):
    village.rank(out=tmp_path, labels=labels_of(1 - village.truth), trust_labels=True)
    second, steps = steps_of(village, out=tmp_path, labels=labels_of(village.truth[::2]))
    assert "Extracting features" not in steps
    assert second["score"].equals(village.rank(labels=labels_of(village.truth[::2]))["score"])
    assert village.rank(out=tmp_path)["score"].equals(village.clean["score"])


def test_a_replaced_image_is_read_again_even_with_its_old_size_and_time(village, tmp_path):
    post = village.write(tmp_path / "post.tif", village.post[:, ::-1])
    mosaic = tmp_path / "post.vrt"
    rasterio.shutil.copy(post, mosaic, driver="VRT")
    village.rank(out=tmp_path / "run", post=mosaic)
    before = post.stat()
    village.write(post, village.post)
    os.utime(post, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert village.rank(out=tmp_path / "run", post=mosaic)["score"].equals(village.clean["score"])
    assert len(list((tmp_path / "run/toprank-cache").glob("features-*"))) == 1


def test_moved_footprints_and_a_damaged_cache_are_computed_again(village, tmp_path):
    village.rank(out=tmp_path, buildings=village.buildings.set_geometry(village.buildings.geometry.values[::-1]))
    assert village.rank(out=tmp_path)["score"].equals(village.clean["score"])
    next(tmp_path.glob("toprank-cache/features-*/features.bin")).write_bytes(b"cut")
    next(tmp_path.glob("toprank-cache/patches-*/0.npz")).write_bytes(b"")
    assert village.rank(out=tmp_path)["score"].equals(village.clean["score"])


def test_bad_input_is_refused_early_and_leaves_earlier_results(village, tmp_path):
    run = tmp_path / "run"
    village.rank(out=run)
    before = {path: path.read_bytes() for path in run.glob("*.*")}
    (tmp_path / "text.tif").write_text("not an image")
    elsewhere = village.transform @ Affine.translation(90_000, 0)
    cases = {
        "do not overlap the imagery": {"buildings": village.buildings.set_geometry(village.buildings.translate(9e4))},
        "pre and post imagery do not overlap": {
            "pre": village.write(tmp_path / "far.tif", village.pre, transform=elsewhere)
        },
        "`crs`": {"post": village.write(tmp_path / "bare.tif", village.post, crs=None)},
        "Cannot read": {"post": tmp_path / "text.tif"},
        "Nothing is at": {"pre": tmp_path / "missing.tif"},
        "both `pre` and `post`": {"pre": village.files.post},
        "Swap `pre` and `post`": {"pre": village.files.post, "post": village.files.pre},
        "its own side": {
            "pre": [
                village.files.pre,
                village.write(tmp_path / "late.tif", village.post, tags={"ACQUISITION_DATE": "2030-07-01"}),
            ]
        },
        "`id_field`": {"buildings": village.buildings.assign(id="same")},
        "`footprint_shift`": {"footprint_shift": "north"},
    }
    for message, options in cases.items():
        steps = []
        with pytest.raises(ToprankError, match=message):
            village.rank(out=run, **options, progress=lambda step, *_, steps=steps: steps.append(step))
        assert "Locating the images" not in steps
    assert before == {path: path.read_bytes() for path in run.glob("*.*")}


def test_one_image_given_twice_is_not_ranked(village, tmp_path):
    with pytest.raises(ToprankError, match="copies of one image"):
        village.rank(post=village.write(tmp_path / "copy.tif", village.pre))
    recoded = village.write(tmp_path / "recoded.tif", village.pre, compress="jpeg", jpeg_quality=95)
    with pytest.raises(ToprankError, match="copies of one image"):
        village.rank(post=recoded)


def test_a_geopackage_that_is_being_edited_is_not_replaced(village, tmp_path):
    village.rank(out=tmp_path)
    with closing(sqlite3.connect(tmp_path / "buildings.gpkg")) as editor:
        editor.executescript("PRAGMA journal_mode = wal; CREATE TABLE edits (note)")
        with pytest.raises(ToprankError, match=r"QGIS|changed since"):
            village.rank(out=tmp_path)
        assert editor.execute("SELECT count(*) FROM edits").fetchone() == (0,)


def test_two_runs_cannot_share_a_folder(village, tmp_path):
    with Workspace(tmp_path).locked(), pytest.raises(ToprankError, match="Another run"):
        village.rank(out=tmp_path)


def test_the_command_reports_errors_without_a_traceback(toprank, village, tmp_path):
    shutil.copy(village.files.truth, tmp_path / "file")
    done = toprank(
        "damage", "rank", *(f"--{name}={path}" for name, path in village.inputs.items()), "--out", tmp_path / "file"
    )
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")


def test_a_missing_file_whose_name_starts_with_a_tilde(village):
    with pytest.raises(ToprankError, match="does not exist"):
        village.rank(labels="~$labels.xlsx")
