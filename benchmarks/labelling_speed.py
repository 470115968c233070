"""How quick the labelling page is on many buildings.

    python benchmarks/labelling_speed.py SCENE WORK repeat 100000    # then page

The scene's buildings and features are repeated, each copy a few metres off, so no more imagery is encoded.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from playwright.sync_api import sync_playwright

from toprank import rank_damage
from toprank.damage.api.labelling import draw_audit, import_labels
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.building_features import STORE_FILE
from toprank.damage.features.parts import Parts
from toprank.damage.features.store import FeatureStore
from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labels.merging import FileLabels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import ChosenBy, LabelStore, Source
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.vectors import Grade

PRESSES, SECONDS_TO_LOOK = 25, 0.4
KEY_TO_PAINT = """async (key) => {
  const before = document.querySelector("#id").textContent, start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  while (document.querySelector("#id").textContent === before) {
    if (performance.now() - start > 10000) throw new Error("The page did not move on.");
    await new Promise(requestAnimationFrame);
  }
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
    # Each copy is one part, with the features of its original's first.
    first = np.zeros(len(features.buildings), int)
    first[features.parts.building[::-1]] = np.arange(len(features.parts.building))[::-1]
    store = FeatureStore(features.folder / STORE_FILE, features.layout.width)
    store.write(0, store.read(first[rows]))
    parts, observations = (
        Parts(np.arange(count), footprints.centres, footprints.sizes),
        features.observations[first[rows]],
    )
    return replace(features, buildings=buildings, footprints=footprints, parts=parts, observations=observations)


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


def repeat(run, count):
    features = repeated(BuildingFeatures.open(run), count)
    features.save()
    scorer, none = Scorer(features), FileLabels.none(count)
    RunState(scorer.unsupervised, none.values, none, none.answered, np.zeros(count, int)).save(run, features)


def page(run, truth):
    LabelStore(run).path.unlink(missing_ok=True)

    def answers(ids):
        return truth.reindex([name.rpartition("-")[0] for name in ids]).to_numpy()

    sample = draw_audit(run, 300, seed=0)
    import_labels(run, sample[["id"]].assign(destroyed=answers(sample["id"])).astype(object).fillna("can't tell"))
    queue, refits = LabelQueue(run), []
    for turn in range(5):
        card, grade = queue.take("tab", int(queue.snapshot.queue[0])), (Grade.INTACT, Grade.DESTROYED)[turn % 2]
        queue.answer("tab", card, grade, Source.IMAGERY, ChosenBy.MODEL, "benchmark", f"turn {turn}")
        start = time.perf_counter()
        queue.refit()
        refits.append(time.perf_counter() - start)
    print(f"Refit and suggest, on 300 labels: median {np.median(refits):.2f} s, slowest {max(refits):.2f} s")

    command = [
        Path(sys.executable).with_name("toprank"),
        "damage",
        "label",
        run,
        "--port",
        "0",
        "--no-browser",
        "--labeller",
        "benchmark",
    ]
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


if __name__ == "__main__":
    scene, work, step, count = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
    run = work / f"{scene.name}-{count}"
    if step == "page":
        page(run, pd.read_csv(scene / "truth.csv").set_index("id")["destroyed"])
    else:
        shutil.rmtree(run, ignore_errors=True)
        rank_damage(pre=scene / "pre.tif", post=scene / "post.tif", buildings=scene / "buildings.geojson", out=run)
        repeat(run, count)
