"""Tests each constant of the default method, leaving one earthquake out.

    python benchmarks/damage_constants.py SCENES WORK [CONSTANT ...]

For each constant it prints the earthquakes' mean AUC and average precision at each value, where 0 leaves that part
out. Then the value is chosen on every other event and scored on each earthquake, in turn.
"""

import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from damage_accuracy import EARTHQUAKE_SCENES, EARTHQUAKES, OTHER_SCENES, features_of, measure, read_truth

from toprank.damage.ranking.config import RankingConfig
from toprank.damage.ranking.scorer import Scorer

WITHOUT_LABELS = {
    "rubble_in_teacher": (0, 0.6, 1.2),
    "pseudo_positive_share": (0.02, 0.04, 0.08),
    "self_training_alpha": (25, 100, 400),
    "pre_discount": (0, 0.3, 0.6),
    "change_in_score": (0, 0.4, 0.7),
    "neighbours_in_score": (0, 0.2, 0.6),
}
WITH_LABELS = {
    "alpha": (100, 400, 1600),
    "kernel_alpha": (0.005, 0.02, 0.08),
    "kernel_weight": (0, 1, 3),
    "pre_gain": (0, 0.6, 1),
    "neighbour_gain": (0, 1.2, 2),
    "summary_gain": (0, 4.5, 9),
    "unsupervised_effective_n": (1, 7, 20),
}


def main(scenes, work, names):
    loaded = {
        name: (features_of(scenes / name, work / name), read_truth(scenes / name))
        for name in EARTHQUAKE_SCENES + OTHER_SCENES
    }
    measured = {}

    def by_scene(config, protocols):
        if (config, protocols) not in measured:
            scorers = {name: (Scorer(features, config), truth) for name, (features, truth) in loaded.items()}
            rows = {name: sum(measure(*pair, each) for each in protocols) for name, pair in scorers.items()}
            measured[config, protocols] = pd.DataFrame(rows).T[["auc", "ap"]] / len(protocols)
        return measured[config, protocols]

    for constant, values in (WITHOUT_LABELS | WITH_LABELS).items():
        if names and constant not in names:
            continue
        protocols = ("none",) if constant in WITHOUT_LABELS else ("100", "folds")
        tables = {value: by_scene(replace(RankingConfig(), **{constant: value}), protocols) for value in values}
        chosen = {
            event: max(values, key=lambda value: tables[value].drop(own).sum().sum())
            for event, own in EARTHQUAKES.items()
        }
        held_out = pd.concat(tables[chosen[event]].loc[own] for event, own in EARTHQUAKES.items())
        columns = [
            f"{name}: {table.auc[EARTHQUAKE_SCENES].mean():.3f} / {table.ap[EARTHQUAKE_SCENES].mean():.3f}"
            for name, table in (tables | {"held out": held_out}).items()
        ]
        print(f"{constant:25}", *columns, f"chosen: {list(chosen.values())}", sep="   ", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
