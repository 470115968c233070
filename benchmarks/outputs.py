"""What the outputs cost to write, how large the report is, and how quickly its map answers.

python benchmarks/outputs.py SCENE WORK [--side 4] [--million]

The scene is laid out SIDE by SIDE times and ranked. With --million, what that run found is then repeated on a larger
grid, with no imagery under the copies, and the outputs are written again.
"""

import argparse
import math
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import fields, replace
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from damage_speed import repeat
from playwright.sync_api import sync_playwright

from toprank import rank_damage
from toprank.damage.outputs.writer import OutputWriter

MILLION = 1_000_000
VIEW = "import sys, toprank.cli.damage_view as view; view.app([sys.argv[1], '--no-browser'])"
DRAWN = "'ready' in map.element.dataset && !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')"
PAN = """async () => {
  const gaps = [];
  for (let frame = 0, last = performance.now(); frame < 90; frame++) {
    map.leaflet.panBy([frame < 60 ? 12 : -12, 4], { animate: false });
    await new Promise(requestAnimationFrame);
    gaps.push(-last + (last = performance.now()));
  }
  return gaps;
}"""


def rank(scene, run, label, change=lambda findings: findings, **options):
    write, written = OutputWriter.write, []

    def timed(self, findings, folder, progress):
        written.append(findings := change(findings))
        start, cpu = time.perf_counter(), time.process_time()
        result = write(self, findings, folder, progress)
        size = (folder / "report.html").stat().st_size
        print(
            f"{label}: {len(result.buildings):,} buildings written in {time.perf_counter() - start:.1f} s "
            f"({time.process_time() - cpu:.1f} s of CPU); report {size / 1e6:.1f} MB; "
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB"
        )
        return result

    inputs = {name: next(scene.glob(f"{name}.*")) for name in ("pre", "post", "buildings")}
    with patch.object(OutputWriter, "write", timed):
        result = rank_damage(**inputs, out=run, **options)
    written[0].features.save()
    return result


def multiplied(findings):
    features, count = findings.features, len(findings.features.buildings)
    copy, rows = np.divmod(np.arange(MILLION), count)
    side, box = math.ceil(math.sqrt(MILLION / count)), features.overview.box
    offsets = np.c_[np.divmod(copy, side)] * box.shape

    def repeated(record):
        values = {each.name: getattr(record, each.name) for each in fields(record)}
        return replace(
            record, **{k: v[rows] for k, v in values.items() if isinstance(v, np.ndarray) and len(v) == count}
        )

    footprints, grid = repeated(features.footprints), features.scene.grid
    moves = np.repeat(offsets[:, ::-1], shapely.get_num_coordinates(footprints.shapes), axis=0)
    shapes = shapely.transform(footprints.shapes, lambda xy: xy + moves)
    footprints = replace(footprints, shapes=shapes, centres=footprints.centres + offsets)
    outlines = gpd.GeoSeries(shapely.transform(shapes, grid.to_metres), crs=grid.crs)
    points = gpd.GeoSeries.from_xy(*grid.to_metres(footprints.centres[:, ::-1]).T, crs=grid.crs).to_crs(4326)
    ids = pd.Index(np.arange(MILLION)).astype("str")
    buildings = (
        features.buildings.iloc[rows].reset_index(drop=True).assign(id=ids, longitude=points.x, latitude=points.y)
    )
    whole = box._replace(bottom=box.top + side * box.shape[0], right=box.left + side * box.shape[1])
    overview = replace(features.overview, box=whole)
    given = replace(
        findings.loaded.footprints, table=gpd.GeoDataFrame({"id": ids}, geometry=outlines), ids=ids, shapes=outlines
    )
    # The visits stay where there is imagery to cut their pictures from.
    scores = findings.ranking.scores[rows]
    scores[copy > 0] = np.minimum(scores[copy > 0], np.nanquantile(scores, 0.9)) + np.random.default_rng(0).normal(
        0, 1e-3, MILLION - count
    )
    return replace(
        findings,
        loaded=replace(findings.loaded, footprints=given),
        features=replace(repeated(features), buildings=buildings, footprints=footprints, overview=overview),
        labels=repeated(findings.labels),
        ranking=replace(findings.ranking, scores=scores),
    )


def browse(browser, address, label):
    page = browser.new_page(viewport={"width": 1366, "height": 768})

    def seconds(action, until=DRAWN):
        start = time.perf_counter()
        action()
        page.wait_for_function(until)
        return time.perf_counter() - start

    def search(text):
        page.evaluate("card.hidden = true")
        page.fill("#search input", text)
        page.press("#search input", "Enter")

    opened, far = seconds(lambda: page.goto(address)), page.evaluate(PAN)
    found = [seconds(lambda rank=rank: search(rank), f"!card.hidden && {DRAWN}") for rank in ("1", "900")]
    near = page.evaluate(PAN)
    print(
        f"{label}: opens in {opened:.1f} s; from a search to its building {found[0]:.1f} s, then {found[1]:.1f} s; "
        f"frames while panning far and near: median {np.median(far):.0f} and {np.median(near):.0f} ms, "
        f"slowest {max(far):.0f} and {max(near):.0f} ms"
    )
    page.close()


def browse_both(run):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        browser.new_page().close()
        browse(browser, (run / "report.html").resolve().as_uri(), "report.html")
        with subprocess.Popen([sys.executable, "-c", VIEW, run], stdout=subprocess.PIPE, text=True) as server:
            try:
                browse(browser, server.stdout.readline().split()[-1], "view")
            finally:
                server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--side", type=int, default=4)
    parser.add_argument("--million", action="store_true")
    arguments = parser.parse_args()
    scene, run = arguments.work / f"scene-{arguments.side}", arguments.work / f"run-{arguments.side}"
    if not scene.exists():
        repeat(arguments.scene, scene, arguments.side, "tif")
    # The features may stay, since they are not what is timed.
    for path in [*run.glob("*.*"), *run.glob("toprank-cache/pictures-*/*")]:
        path.unlink()
    if arguments.million:
        rank(scene, run, "First run", multiplied)
    else:
        ids = rank(scene, run, "First run").buildings["id"].dropna()
        labels = pd.DataFrame({"id": [*ids[:20], *ids[-80:]], "destroyed": [1] * 20 + [0] * 80})
        rank(scene, run, "Rerun with labels", labels=labels)
    browse_both(run)


if __name__ == "__main__":
    main()
