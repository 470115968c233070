"""Held-out AUC of the default method with no labels, with a few, and on spatial folds.

    python benchmarks/damage_accuracy.py SCENES WORK

SCENES holds one folder a scene, with pre.tif, post.tif, buildings.geojson and truth.csv (id, destroyed, fold).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.scorer import Scorer

SCORED = ("antakya", "adiyaman", "santa_rosa", "michael")


def scene_inputs(scene):
    return {"pre": scene / "pre.tif", "post": scene / "post.tif", "buildings": scene / "buildings.geojson"}


def read_truth(scene):
    return pd.read_csv(scene / "truth.csv").dropna().set_index("id")


def held_out_auc(truth, scores):
    """A building without a score counts as ranked last."""
    return roc_auc_score(truth.destroyed, scores.fillna(scores.min() - 1)[truth.index])


def protocols(truth):
    def draws(table, size):
        return [table.sample(size, random_state=seed) for seed in range(5)]

    return {
        "none": [truth.iloc[:0]],
        "5 destroyed": draws(truth[truth.destroyed == 1], 5),
        "50 destroyed": draws(truth[truth.destroyed == 1], 50),
        "10": draws(truth, 10),
        "30": draws(truth, 30),
        "100": draws(truth, 100),
        "folds": [truth[truth.fold != fold] for fold, part in truth.groupby("fold") if part.destroyed.nunique() == 2],
    }


def measure(scene, run):
    rank_damage(**scene_inputs(scene), out=run)
    scorer, truth = Scorer(BuildingFeatures.open(run)), read_truth(scene)
    ids = scorer.features.buildings["id"]
    result = {}
    for name, given in protocols(truth).items():
        scores = scorer.score(scorer.fit([labels.destroyed.reindex(ids).to_numpy() for labels in given]))
        pairs = zip(given, scores.T, strict=True)
        result[name] = np.mean([held_out_auc(truth.drop(used.index), pd.Series(score, ids)) for used, score in pairs])
    return result


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    table = pd.DataFrame({name: measure(scenes / name, work / name) for name in SCORED})
    print(table.assign(mean=table.mean(axis=1)).round(4))
