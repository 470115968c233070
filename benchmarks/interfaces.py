"""Every command, public function and page, on a small input, a usual one and ten times that. Prints Markdown rows.

    python benchmarks/interfaces.py SCENE TABLE WORK [JOB ...] [--sizes small usual large]

SCENE holds pre.tif, post.tif, buildings.geojson and truth.csv. TABLE is an svmlight file. A cell is the wall time of
the command, then that of its function in a process that has already called it once. A page's is the time
until headless Chromium has drawn it, from the start of its command if one serves it.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import geopandas as gpd
import numpy as np
import pandas as pd
from damage_speed import COMMAND, repeat
from designs_collect import slow_sites
from open_data import Link, publish
from outputs import DRAWN
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import scale

import toprank
from toprank import OneVsRestRanker, PairwiseRanker, RankerCV, RankSVM, TopPush, metrics
from toprank.designs.demo import write_logos
from toprank.rankers import ranksvm_coef

SIZES = {"small": 0.1, "usual": 1, "large": 10}
USUAL_LOGOS, USUAL_SCORED, USUAL_SITES, USUAL_ITEMS = 3500, 100, 300, 500
LONG_SECONDS = 45
"""A job that takes longer is run only as a command, whose start-up no longer counts."""


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def command_line(words, arguments, options):
    flags = [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", value)]
    positional = [part for each in arguments for part in (each if isinstance(each, list) else [each])]
    return [str(part) for part in (COMMAND, *words.split(), *positional, *flags)]


def both(words, function, *arguments, before=lambda: None, **options):
    """`before` puts the files back as they were."""
    before()
    times = [seconds(subprocess.run, command_line(words, arguments, options), check=True, capture_output=True)]
    if times[0] < LONG_SECONDS:
        for _ in range(1 if function in both.called else 2):
            before()
            times[1:] = [seconds(function, *arguments, **options)]
        both.called.add(function)
    return times


both.called = set()


def afresh(words, function, *arguments, out, **options):
    return both(words, function, *arguments, before=lambda: shutil.rmtree(out, ignore_errors=True), out=out, **options)


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


def opened(path, drawn="true"):
    with browser_page() as page:
        return [seconds(lambda: (page.goto(path.resolve().as_uri()), page.wait_for_function(drawn)))]


def served(words, run, drawn):
    with browser_page() as page:
        start, command = time.perf_counter(), command_line(f"damage {words} --no-browser", [run], {"port": 0})
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            page.goto(server.stdout.readline().split()[-1])
            page.wait_for_function(f"() => {drawn}")
            waited = time.perf_counter() - start
            server.terminate()
    return [waited]


class Jobs:
    """Each public method times one job at one size."""

    def __init__(self, scene, table, work, size):
        self._scene, self._table, self._share = scene, table, SIZES[size]
        self._work = work / size
        self._run = self._work / "run"
        self._labels = self._work / "labels.csv"
        self._work.mkdir(parents=True, exist_ok=True)

    def _town(self):
        """The scene's first buildings, or the scene side by side with itself."""
        folder = self._work / "town"
        if not self._labels.exists():
            repeat(self._scene, folder, 4 if self._share > 1 else 1, "vrt")
            order = gpd.read_file(self._scene / "buildings.geojson")["id"]
            truth = pd.read_csv(self._scene / "truth.csv", index_col="id")["destroyed"][order]
            buildings = gpd.read_file(folder / "buildings.gpkg")[: round(self._share * len(truth))]
            buildings.to_file(folder / "buildings.gpkg")
            buildings[["id"]].assign(destroyed=np.resize(truth, len(buildings))).to_csv(self._labels, index=False)
        return {"pre": folder / "pre.vrt", "post": folder / "post.vrt", "buildings": folder / "buildings.gpkg"}

    def _unlabelled(self):
        (self._run / "labels.sqlite").unlink(missing_ok=True)
        toprank.rank_damage(**self._town(), out=self._run)

    def _logos(self):
        table = self._work / "logos" / "companies.csv"
        return table if table.exists() else write_logos(table.parent, round(self._share * USUAL_LOGOS / 5), seed=1)

    def _rows(self):
        """Drawn from the table with a little noise, since repeated rows would make an easier problem."""
        X, y = load_svmlight_file(str(self._table))
        random = np.random.default_rng(0)
        rows = np.resize(random.permutation(len(y)), round(self._share * len(y)))
        return scale(X.toarray())[rows] + random.normal(0, 0.1, (len(rows), X.shape[1])), y[rows] > 0

    def _fit(self, model, classes=False):
        X, y = self._rows()
        y = np.where(y, 0, 1 + X[:, :4].argmax(axis=1)) if classes else y
        model.fit(X[:500], y[:500])
        return [seconds(model.fit, X, y), seconds(model.decision_function, X)]

    def rank(self):
        return afresh("damage rank", toprank.rank_damage, **self._town(), out=self._run)

    def rerun_with_labels(self):
        self._unlabelled()
        return both("damage rank", toprank.rank_damage, **self._town(), labels=self._labels, out=self._run)

    def rerun_with_model(self):
        model = self._work / "town.toprank"
        toprank.rank_damage(**self._town(), labels=self._labels, save_model=model, out=self._run)
        return both("damage rank", toprank.rank_damage, **self._town(), model=model, out=self._run)

    def find(self):
        """In a catalog on loopback, at 50 ms a request, with nothing cached."""
        folder, cache = self._work / "catalog", self._work / "cache"
        folder.mkdir(exist_ok=True)
        publish(self._scene, folder, round(self._share * USUAL_ITEMS))
        area = ",".join(map(str, json.loads((folder / "post_00.json").read_bytes())["bbox"]))
        with Link(folder) as link, mock.patch.dict(os.environ, TOPRANK_CACHE=str(cache)):
            threading.Thread(target=link.serve_forever, daemon=True).start()
            where = {"date": "2023-02-06", "area": area, "catalog": f"http://127.0.0.1:{link.server_port}/catalog.json"}
            times = both("damage find", toprank.find_imagery, before=lambda: shutil.rmtree(cache, True), **where)
            link.shutdown()
        return times

    def report_page(self):
        self._unlabelled()
        return opened(self._run / "report.html", DRAWN)

    def inspection_page(self):
        return opened(self._run / "inspection.html")

    def view(self):
        return served("view", self._run, DRAWN)

    def suggest(self):
        self._unlabelled()
        return both("damage suggest", toprank.suggest_labels, self._run)

    def audit(self):
        return both("damage suggest --audit", toprank.draw_audit, self._run, before=self._unlabelled)

    def import_labels(self):
        return both("damage import-labels", toprank.import_labels, self._run, self._labels, before=self._unlabelled)

    def export_labels(self):
        self._unlabelled()
        toprank.import_labels(self._run, self._labels)
        return both("damage export-labels", toprank.export_labels, self._run, self._work / "exported.gpkg")

    def list_imports(self):
        return both("damage list-imports", toprank.list_imports, self._run)

    def withdraw_labels(self):
        def imported():
            toprank.import_labels(self._run, self._labels, labeller="team")

        return both("damage withdraw-labels", toprank.withdraw_labels, self._run, labeller="team", before=imported)

    def label(self):
        self._unlabelled()
        return served("label", self._run, "!document.querySelector('#building').hidden")

    def cnn3d(self):
        options = self._town() | {"labels": self._labels, "method": "cnn3d"}
        return afresh("damage rank", toprank.rank_damage, **options, out=self._work / "cnn3d")

    def compare(self):
        options = self._town() | {"labels": self._labels}
        return afresh("damage compare", toprank.compare_damage, **options, out=self._work / "compare")

    def comparison_page(self):
        return opened(self._work / "compare" / "comparison.html")

    def analyze(self):
        return afresh("designs analyze", toprank.analyze_designs, self._logos(), out=self._work / "designs")

    def designs_page(self):
        return opened(self._work / "designs" / "report.html")

    def score(self):
        if not (self._work / "designs").exists():
            toprank.analyze_designs(self._logos(), self._work / "designs")
        new = write_logos(self._work / "new", round(self._share * USUAL_SCORED / 5), seed=2).parent
        return both("designs score", toprank.score_designs, self._work / "designs", sorted(new.rglob("*.png")))

    def score_with_page(self):
        logos, page = sorted((self._work / "new").rglob("*.png")), self._work / "scores.html"
        return both("designs score", toprank.score_designs, self._work / "designs", logos, out=page)

    def score_page(self):
        return opened(self._work / "scores.html")

    def collect(self):
        async def against_servers():
            async with slow_sites(self._work, round(self._share * USUAL_SITES)) as table:
                out = self._work / "icons"
                return await asyncio.to_thread(afresh, "designs collect", toprank.collect_icons, table, out=out)

        return asyncio.run(against_servers())

    def demo(self):
        return afresh("demo", toprank.demo_damage, out=self._work / "demo") if self._share < 1 else []

    def demo_designs(self):
        return afresh("demo designs", toprank.demo_designs, out=self._work / "demo") if self._share < 1 else []

    def ranksvm(self):
        """The estimators give the time to fit, then to score."""
        return self._fit(RankSVM())

    def ranksvm_hinge(self):
        return self._fit(RankSVM(loss="hinge"))

    def ranksvm_rbf(self):
        return self._fit(RankSVM(kernel="rbf"))

    def toppush(self):
        return self._fit(TopPush())

    def toppush_rbf(self):
        return self._fit(TopPush(kernel="rbf"))

    def pairwise(self):
        """Three grades, in queries of about 20 rows."""
        X, y = self._rows()
        grades, qid, model = y + (X[:, 0] > 0).astype(int), np.arange(len(y)) // 20, PairwiseRanker()
        model.fit(X[:500], grades[:500], qid=qid[:500])
        return [seconds(model.fit, X, grades, qid=qid), seconds(model.predict, X)]

    def plain_ranksvm(self):
        return [seconds(ranksvm_coef, *self._rows())]

    def one_vs_rest(self):
        return self._fit(OneVsRestRanker(RankSVM()), classes=True)

    def ranker_cv(self):
        return self._fit(RankerCV(RankSVM()))

    def all_metrics(self):
        X, y = self._rows()
        plain = (metrics.roc_auc, metrics.auc_interval, metrics.average_precision, metrics.above_all_negatives)
        times = [seconds(metric, y, X[:, 0]) for metric in plain]
        times += [seconds(metric, y, X[:, 0], 100) for metric in (metrics.precision_at_k, metrics.recall_at_k)]
        by_query = (metrics.ndcg_at_k, metrics.mean_average_precision, metrics.pairwise_accuracy)
        times += [seconds(metric, y, X[:, 0], qid=np.arange(len(y)) // 20) for metric in by_query]
        return [sum(times)]


def main():
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("scene", "table", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("jobs", nargs="*", help=", ".join(names))
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    given = parser.parse_args()
    for name in given.jobs or names:
        cells = (getattr(Jobs(given.scene, given.table, given.work, size), name)() for size in given.sizes)
        print(f"| {name} |", *(" / ".join(f"{each:.3g}" for each in cell) + " |" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
