import json
import os
import resource
import signal
import subprocess
import sys
import time

import geopandas as gpd
import pandas as pd
import pytest
from affine import Affine

from toprank import ToprankError, rank_damage

COPIES = 8
GAP = 4096


@pytest.fixture(scope="module")
def region(village, tmp_path_factory):
    """Copies of the village, each in a tile and a window of its own, with the result of an undisturbed run."""
    folder = tmp_path_factory.mktemp("region")
    layers = []
    for copy in range(COPIES):
        transform = village.transform @ Affine.translation(copy * GAP, 0)
        for date in ("pre", "post"):
            layout = {"tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "jpeg", "photometric": "ycbcr"}
            village.write(folder / date / f"{copy}.tif", getattr(village, date), transform=transform, **layout)
        moved = village.buildings.translate(copy * GAP / 2)
        layers.append(gpd.GeoDataFrame({"id": village.buildings["id"] + f"-{copy}"}, geometry=moved))
    pd.concat(layers).to_file(folder / "buildings.gpkg")
    inputs = {"pre": folder / "pre", "post": folder / "post", "buildings": folder / "buildings.gpkg"}
    rank_damage(**inputs, out=folder / "run")
    return inputs, scores(folder / "run")


def scores(run):
    return pd.read_csv(run / "buildings.csv", index_col="id")["score"].sort_index()


def arguments(inputs, run):
    return ["damage", "rank", *(f"--{name}={path}" for name, path in inputs.items()), f"--out={run}"]


def finished_windows(run):
    return list(run.glob("toprank-cache/features-*/*.npz"))


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def resumed(inputs, run):
    """The scores, and how many buildings were already done."""
    done_at_start = {}
    rank_damage(**inputs, out=run, progress=lambda step, done, total: done_at_start.setdefault(step, done))
    return scores(run), done_at_start.get("Comparing buildings", float("inf"))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_result(command, region, tmp_path, stop):
    inputs, expected = region
    with subprocess.Popen([command, *arguments(inputs, tmp_path)], stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: finished_windows(tmp_path), process)
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode
    assert not (tmp_path / "buildings.csv").exists()
    result, already_done = resumed(inputs, tmp_path)
    assert already_done
    assert result.equals(expected)
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_run_that_ran_out_of_room_resumes(toprank, region, tmp_path):
    inputs, expected = region
    done = toprank(
        *arguments(inputs, tmp_path), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))
    )
    assert done.returncode == 1
    assert "free disk space" in done.stderr
    assert resumed(inputs, tmp_path)[0].equals(expected)


def test_corrupt_tiles_mark_their_buildings_until_they_are_replaced(region, tmp_path):
    inputs, expected = region
    (tmp_path / "post").mkdir()
    for tile in inputs["post"].iterdir():
        content = tile.read_bytes()
        middle = len(content) // 2
        spoiled = {"2.tif": content[:middle] + b"\xff\xd9" * 200 + content[middle + 400 :], "5.tif": b"no image"}
        (tmp_path / "post" / tile.name).write_bytes(spoiled.get(tile.name, content))
    broken = inputs | {"post": tmp_path / "post"}
    result = rank_damage(**broken, out=tmp_path / "run")
    unreadable = (result.buildings["status"] == "unreadable imagery").groupby(result.buildings["id"].str[-1]).mean()
    assert unreadable["5"] == 1
    assert 0 < unreadable["2"] < 0.5
    assert not unreadable.drop(["2", "5"]).any()
    assert all(name in " ".join(result.summary["notes"]) for name in ("2.tif", "5.tif"))
    for name in ("2.tif", "5.tif"):
        (tmp_path / "post" / name).write_bytes((inputs["post"] / name).read_bytes())
    assert resumed(broken, tmp_path / "run")[0].equals(expected)


def test_dask_gives_the_local_result_although_a_worker_dies(command, region, tmp_path):
    inputs, expected = region
    dask, card = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--scheduler-file", card]
    quiet = {"stderr": subprocess.DEVNULL, "cwd": tmp_path, "env": os.environ | {"DASK_TEMPORARY_DIRECTORY": tmp_path}}
    processes = [subprocess.Popen([*dask, "scheduler", "--port", "0", *local], **quiet)]
    try:
        processes += [subprocess.Popen([*dask, "worker", "--nthreads=1", "--no-nanny", *local], **quiet) for _ in "ab"]
        wait_until(lambda: card.exists() and card.read_text().endswith("}"), processes[0])
        address = json.loads(card.read_text())["address"]
        processes.append(
            run := subprocess.Popen([command, *arguments(inputs, tmp_path / "run"), "--scheduler", address])
        )
        wait_until(lambda: finished_windows(tmp_path / "run"), run)
        processes[1].kill()
        assert len(finished_windows(tmp_path / "run")) < COPIES
        assert run.wait(200) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert scores(tmp_path / "run").equals(expected)


def test_a_bad_scheduler_address_is_explained(village):
    with pytest.raises(ToprankError, match="dask scheduler"):
        village.rank(scheduler="nonsense://127.0.0.1")
