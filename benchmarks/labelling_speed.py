"""How quick the labelling page and the outputs are on many buildings.

    python benchmarks/labelling_speed.py SCENE WORK repeat 100000    # then page
    python benchmarks/labelling_speed.py SCENE WORK outputs 1000000  # then report

The scene's buildings and features are repeated, each copy a few metres off, so no more imagery is encoded.
"""

import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from damage_accuracy import scene_inputs
from playwright.sync_api import sync_playwright

from toprank import rank_damage
from toprank.damage.api.labelling import draw_audit, import_labels
from toprank.damage.audit.audits import Audits
from toprank.damage.audit.count import estimate
from toprank.damage.features import BuildingFeatures
from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import FileLabels, merge_labels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import ChosenBy, LabelStore
from toprank.damage.methods import Ranking
from toprank.damage.outputs.layers import building_layer
from toprank.damage.outputs.report import damage_pages
from toprank.damage.outputs.run_outputs import RunOutputs
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.vectors import Footprints

PRESSES, SECONDS_TO_LOOK = 25, 0.4
KEY_TO_PAINT = """async (key) => {
  const before = document.querySelector("#id").textContent, start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (document.querySelector("#id").textContent === before) await new Promise(requestAnimationFrame);
  await new Promise((painted) => setTimeout(painted));
  return performance.now() - start;
}"""


def repeated(features, count):
    rows = np.arange(count) % len(features.buildings)
    offsets = np.random.default_rng(0).uniform(-8, 8, (count, 2))
    shapes = features.footprints.shapes[rows]
    moves = np.repeat(offsets[:, ::-1], shapely.get_num_coordinates(shapes), axis=0)
    footprints = replace(
        features.footprints,
        shapes=shapely.transform(shapes, lambda xy: xy + moves),
        centres=features.footprints.centres[rows] + offsets,
        sizes=features.footprints.sizes[rows],
    )
    buildings = features.buildings.iloc[rows].reset_index(drop=True)
    buildings["id"] += "-" + buildings.index.astype("str")
    return replace(features, buildings=buildings, footprints=footprints, moments=features.moments[rows])


@contextmanager
def browser_tab():
    """Chromium as a plain child, since Playwright would start it outside this process's scheduling group."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile, sync_playwright() as playwright:
        flags = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-port=0", "--window-size=1366,768"]
        quiet = ["--no-first-run", "--disable-background-networking", "--disable-component-update"]
        command = [shutil.which("chromium"), *flags, *quiet, f"--user-data-dir={profile}", "about:blank"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as chromium:
            try:
                address = next(line.split()[-1] for line in chromium.stderr if "ws://" in line)
                yield playwright.chromium.connect_over_cdp(address).contexts[0].pages[0]
            finally:
                chromium.terminate()


def repeat(result, count):
    run, features = result.out, repeated(BuildingFeatures.open(result.out), count)
    features.store.write(0, features.store.read(features.buildings["slot"].to_numpy()))
    features.buildings["slot"] = np.arange(count)
    features.save()
    scorer, none = Scorer(features), FileLabels.none(count)
    RunState(scorer.score(scorer.fit([none.values]))[:, 0], none.values, none).save(run, features)


def page(run, truth):
    LabelStore(run).path.unlink(missing_ok=True)

    def answers(ids):
        return truth.reindex([name.rpartition("-")[0] for name in ids]).to_numpy()

    sample = draw_audit(run, 300, seed=0)
    import_labels(run, sample[["id"]].assign(destroyed=answers(sample["id"])))
    queue, refits = LabelQueue(run), []
    for turn in range(5):
        queue.answer(int(queue.snapshot.queue[0]), turn % 2, ChosenBy.MODEL, "benchmark", f"turn {turn}")
        start = time.perf_counter()
        queue.refit()
        refits.append(time.perf_counter() - start)
    print(f"Refit and pick, on 300 labels: median {np.median(refits):.2f} s, slowest {max(refits):.2f} s")

    command = [Path(sys.executable).with_name("toprank"), "damage", "label", run, "--port", "0", "--no-browser"]
    with browser_tab() as tab, subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            start, waits = time.perf_counter(), []
            tab.goto(server.stdout.readline().split()[-1])
            tab.wait_for_selector("#building")
            print(f"From the command to the first building: {time.perf_counter() - start:.1f} s")
            for _ in range(PRESSES):
                time.sleep(SECONDS_TO_LOOK)
                key = {1: "d", 0: "n"}.get(answers([tab.inner_text("#id")])[0], "c")
                waits.append(tab.evaluate(KEY_TO_PAINT, key))
        finally:
            server.terminate()
    print(f"From key to next building: median {np.median(waits):.0f} ms, slowest {max(waits):.0f} ms")


def outputs(result, count):
    features = repeated(BuildingFeatures.open(result.out), count)
    grid = features.scene.grid
    shapes = gpd.GeoSeries(shapely.transform(features.footprints.shapes, grid.to_metres), crs=grid.crs)
    ids = features.buildings["id"]
    footprints = Footprints(gpd.GeoDataFrame({"id": ids}, geometry=shapes), pd.Index(ids), "id", shapes, [])
    ranking, folder = Ranking(np.random.default_rng(0).normal(size=count), "random scores"), result.out

    start, cpu = time.perf_counter(), time.process_time()
    store, building_index = LabelStore(folder), BuildingIndex.of(features)
    known = merge_labels(store, building_index, FileLabels.none(count))
    found = estimate(Audits(store, building_index), known, ~np.isnan(ranking.scores))
    outputs = RunOutputs.of(features, ranking.scores, known, found, None, None)
    with ThreadPoolExecutor(1) as helper:
        pages = helper.submit(damage_pages, features, ranking, outputs, result.summary)
        outputs.write(folder, building_layer(footprints, outputs.table), features, result.summary)
    for name, text in pages.result().items():
        (folder / name).write_text(text, encoding="utf-8")
    print(f"All outputs: {time.perf_counter() - start:.2f} s, of which CPU {time.process_time() - cpu:.2f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    print({path.name: f"{path.stat().st_size / 1e6:.1f} MB" for path in sorted(folder.glob("*.*"))})


def report(run):
    with browser_tab() as tab:
        start = time.perf_counter()
        tab.goto((run / "report.html").resolve().as_uri())
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        print(f"Opening the report: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    scene, work, step, count = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    run = work / f"{scene.name}-{count}"
    if step == "page":
        page(run, pd.read_csv(scene / "truth.csv").set_index("id")["destroyed"])
    elif step == "report":
        report(run)
    else:
        result = rank_damage(**scene_inputs(scene), out=work / scene.name)
        shutil.rmtree(run, ignore_errors=True)
        shutil.copytree(result.out, run, ignore=shutil.ignore_patterns("*.gpkg"))
        {"repeat": repeat, "outputs": outputs}[step](replace(result, out=run), count)
