"""Held-out accuracy of the default method: from the post image alone, with no labels, with 100, and on spatial folds.

    python benchmarks/damage_accuracy.py SCENES WORK

SCENES holds one folder a scene, with pre.tif, post.tif, buildings.geojson and truth.csv (id, destroyed, fold).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from toprank import rank_damage
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.scorer import Scorer

EARTHQUAKES = {"Türkiye": ["antakya", "adiyaman"], "Venezuela": ["catia_west", "caraballeda"], "Noto": ["wajima"]}
EARTHQUAKE_SCENES = [scene for scenes in EARTHQUAKES.values() for scene in scenes]
OTHER_SCENES = ["palu2", "santa_rosa", "michael"]


def scene_inputs(scene):
    return {"pre": scene / "pre.tif", "post": scene / "post.tif", "buildings": scene / "buildings.geojson"}


def read_truth(scene):
    return pd.read_csv(scene / "truth.csv").dropna().set_index("id")


def held_out_auc(truth, scores):
    return figures(truth, scores)["auc"]


def figures(truth, scores):
    """A building without a score counts as ranked last."""
    scores = scores.fillna(scores.min() - 1)[truth.index]
    return {
        "auc": roc_auc_score(truth.destroyed, scores),
        "ap": average_precision_score(truth.destroyed, scores),
        "top 50": truth.destroyed[scores.nlargest(50).index].mean(),
    }


def given_labels(truth, protocol):
    """The labels of each run of a protocol."""
    if protocol == "none":
        return [truth.iloc[:0]]
    if protocol == "folds":
        return [truth[truth.fold != fold] for fold, part in truth.groupby("fold") if part.destroyed.nunique() == 2]
    return [truth.sample(int(protocol), random_state=seed) for seed in range(5)]


def measure(scorer, truth, protocol):
    ids, given = scorer.features.buildings["id"], given_labels(truth, protocol)
    scores = scorer.score(scorer.fit([labels.destroyed.reindex(ids).to_numpy() for labels in given]))
    runs = [figures(truth.drop(used.index), pd.Series(each, ids)) for used, each in zip(given, scores.T, strict=True)]
    return pd.DataFrame(runs).mean()


def features_of(scene, run, **changes):
    rank_damage(**scene_inputs(scene) | changes, out=run)
    return BuildingFeatures.open(run)


def measure_scene(scene, work):
    truth, scorer = read_truth(scene), Scorer(features_of(scene, work / scene.name))
    post_only = Scorer(features_of(scene, work / f"{scene.name}-post", pre=None))
    results = {protocol: measure(scorer, truth, protocol) for protocol in ("none", "100", "folds")}
    return pd.concat({"post alone": measure(post_only, truth, "none")} | results)


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    table = pd.DataFrame({name: measure_scene(scenes / name, work) for name in EARTHQUAKE_SCENES + OTHER_SCENES})
    table.insert(len(EARTHQUAKE_SCENES), "mean", np.mean(table[EARTHQUAKE_SCENES], axis=1))
    print(table.round(3).to_string())
