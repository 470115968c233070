"""How well a saved model of each method carries from one scene to another.

    python benchmarks/cnn_transfer.py SCENES WORK

SCENES holds antakya and adiyaman, each with pre.tif, post.tif, buildings.geojson and truth.csv (id, destroyed). A model
is trained on all the labels of one scene, and its AUC is measured on every labelled building of the other.
"""

import sys
from itertools import permutations
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from toprank import rank_damage

SCENES = ("antakya", "adiyaman")


def rank(scene, work, **options):
    inputs = {"pre": scene / "pre.tif", "post": scene / "post.tif", "buildings": scene / "buildings.geojson"}
    return rank_damage(**inputs | options, out=work / scene.name)


def transfer(source, target, work):
    truth = pd.read_csv(target / "truth.csv", index_col="id")["destroyed"].dropna()

    def auc(**options):
        scores = rank(target, work, **options).buildings.set_index("id")["score"]
        # A building without a score counts as ranked last.
        return roc_auc_score(truth, scores.fillna(scores.min() - 1)[truth.index])

    models = {method: work / f"{source.name}-{method}.toprank" for method in ("default", "cnn3d")}
    for method, model in models.items():
        rank(source, work, labels=source / "truth.csv", method=method, save_model=model)
    return {
        "no model": auc(),
        **{f"a saved {method} model": auc(model=model) for method, model in models.items()},
        "a saved default model and no pre image": auc(model=models["default"], pre=None),
    }


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    table = {f"{a} to {b}": transfer(scenes / a, scenes / b, work) for a, b in permutations(SCENES)}
    print(pd.DataFrame(table).round(3).to_string())
