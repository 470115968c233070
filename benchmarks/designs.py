"""Accuracy, false trends and cost of `toprank designs analyze`.

python benchmarks/designs.py {accuracy,features,shuffle,time,scale} DATA

DATA holds logos/nasdaq/companies.csv, with the columns Icon, Sector and Industry.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from toprank.designs.analysis import prepare
from toprank.designs.features import extract_features, fit_projection
from toprank.designs.iconset import load_icons
from toprank.designs.ranking import DEFAULT_FEATURES, Settings, rank_held_out
from toprank.designs.significance import MAX_P_VALUE, held_out_interval, one_per_design, permutation_p_values
from toprank.designs.sources import list_entries
from toprank.metrics import roc_auc
from toprank.progress import no_progress

CANDIDATES = [("bitmap",), ("palette",), ("encoder", "palette"), ("dinov2", "palette"), DEFAULT_FEATURES]


def read(table):
    return load_icons(list_entries(table, Path(), "Icon", "Sector", None), no_progress)


def accuracy(table, scratch, candidates=(DEFAULT_FEATURES,), draws=5):
    """Mean held-out AUC over draws of the folds. The defaults were chosen by the scores of the tuning half alone."""
    listed = pd.read_csv(table, keep_default_na=False).set_index("Icon")
    everything = read(table)
    listed["tuning"] = (np.random.default_rng(0).permutation(everything.groups.max() + 1) % 2 == 0)[everything.groups]
    icons = prepare(everything, Settings(), scratch, no_progress)[0]
    kept = listed.index.isin([entry.image for entry in icons.entries])
    tuning = listed["tuning"].to_numpy()[kept]
    for names in candidates:
        blocks = [block[kept] for block in extract_features(everything.pixels, names, no_progress, scratch)]
        rows = fit_projection(names, blocks).project(blocks)[0]
        for column, seeds in (("Sector", range(draws)), ("Industry", [0])):
            labels = pd.factorize(listed[column])[0][kept]
            members = labels[:, None] == np.flatnonzero(np.bincount(labels) >= 20)
            runs = [rank_held_out(rows, members, icons.groups, Settings(names, seed=s), no_progress) for s in seeds]
            for part, chosen in (("all", slice(None)), ("tuning half", tuning), ("other half", ~tuning)):
                aucs = [np.mean(list(map(roc_auc, members[chosen].T, run.scores[chosen].T))) for run in runs]
                print(
                    f"{','.join(names)}, {members.shape[1]} x {column}, {part}: {np.mean(aucs):.4f}", np.round(aucs, 3)
                )


def features(table, scratch):
    accuracy(table, scratch, CANDIDATES, draws=1)


def shuffle(table, scratch, runs=200, ranked_runs=15):
    """False trends, and how often the intervals hold the true AUC of one half."""
    icons, _, rows, _ = prepare(read(table), Settings(), scratch, no_progress)
    classes = np.arange(len(icons.classes))
    alarms, trends, covered = 0, 0, []
    for run in range(runs):
        random, designs = np.random.default_rng([1, run]), one_per_design(icons.groups, run)
        # Copies keep one label in half of the runs, as they do in real data, and are shuffled apart in the others.
        labels = random.permutation(icons.labels)
        labels = labels[icons.groups] if run % 2 else labels
        p_values = permutation_p_values(rows[designs], labels[designs], classes, run, no_progress)
        passed = np.flatnonzero(p_values <= MAX_P_VALUE)
        if run < ranked_runs or len(passed):
            members = labels[:, None] == classes
            scores = rank_held_out(rows, members, icons.groups, Settings(seed=run), no_progress).scores
            intervals = [held_out_interval(*pair, icons.groups) for pair in zip(members.T, scores.T, strict=True)]
            covered += intervals if run < ranked_runs else []
            alarms += len(passed) > 0
            trends += any(intervals[column].low > 0.5 for column in passed)
    auc, low, high = np.array(covered).T
    print(f"{trends} of {runs} runs report a trend; {alarms} pass the permutation test")
    print(f"{np.mean((low <= 0.5) & (high >= 0.5)):.1%} of {len(auc)} intervals hold 0.5; mean AUC {auc.mean():.3f}")


def timed(table, scratch):
    command = [Path(sys.executable).with_name("toprank"), "designs", "analyze", table, "--out", scratch / "out"]
    started = time.perf_counter()
    subprocess.run(command, check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"wall {time.perf_counter() - started:.0f} s, CPU {used.ru_utime + used.ru_stime:.0f} s")
    print(f"peak memory {used.ru_maxrss / 1e6:.2f} GB")


def scale(table, scratch):
    """Ten times the icons: each is turned, mirrored and recoloured, so that few are duplicates."""
    changes = list(zip([None, *Image.Transpose, None, None], itertools.cycle(itertools.permutations(range(3)))))
    rows = []
    for number, company in enumerate(pd.read_csv(table, keep_default_na=False).itertuples()):
        original = Image.open(table.parent / company.Icon).convert("RGBA")
        for copy, (turn, channels) in enumerate(changes):
            picture = original if turn is None else original.transpose(turn)
            rows.append((company.Name, company.Sector, f"{number}-{copy}.png"))
            Image.fromarray(np.asarray(picture)[..., [*channels, 3]]).save(scratch / rows[-1][2], compress_level=1)
    pd.DataFrame(rows, columns=["Name", "Sector", "Icon"]).to_csv(scratch / "many.csv", index=False)
    timed(scratch / "many.csv", scratch)


if __name__ == "__main__":
    tasks = {"accuracy": accuracy, "features": features, "shuffle": shuffle, "time": timed, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tasks[arguments.task](arguments.data / "logos" / "nasdaq" / "companies.csv", Path(folder))
