"""Attempts to beat the default method with a trained network, and how well saved models carry between two scenes.

    python benchmarks/cnn_challengers.py SCENES WORK

SCENES holds antakya and adiyaman, as for damage_accuracy.py. Challengers are tested on folds 0 and 1 and trained on
the other three. Saved models are tested on every labelled building of the other scene.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cnn_speed import labelled_buildings
from damage_accuracy import held_out_auc, read_truth, scene_inputs
from sklearn.metrics import roc_auc_score
from torch.nn import functional

from toprank import RankSVM, rank_damage
from toprank.damage.cnn3d.model import train_cnn3d
from toprank.damage.cnn3d.split import train_val_split
from toprank.damage.imagery.grid import Box
from toprank.damage.ranking.feature_matrix import standard
from toprank.damage.ranking.scorer import Scorer
from toprank.encoder.session import download_weights
from toprank.progress import no_progress
from toprank.rankers import ranksvm_coef

SCENES = ("antakya", "adiyaman")
SIDE = 64
FINE_TUNING_STEPS = 150


def normalised_convolution(weights, maps, convolution, norm, stride=1):
    kernel = weights[f"{convolution}.weight"]
    maps = functional.conv2d(maps, kernel, stride=stride, padding=kernel.shape[-1] // 2)
    parts = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
    return functional.batch_norm(maps, *parts)


def stage(weights, maps, number):
    for block, stride in ((f"layer{number}.0", min(number, 2)), (f"layer{number}.1", 1)):
        inner = normalised_convolution(weights, maps, f"{block}.conv1", f"{block}.bn1", stride).relu()
        if stride > 1:
            maps = normalised_convolution(weights, maps, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        maps = (maps + normalised_convolution(weights, inner, f"{block}.conv2", f"{block}.bn2")).relu()
    return maps


def fine_tuned(features, rows, destroyed, tested):
    """The tested buildings' scores after training the encoder's third stage, under a linear layer, on the others."""
    weights = {name: torch.tensor(values) for name, values in download_weights().items()}
    boxes = [Box(*corner, *(corner + SIDE)) for corner in (features.footprints.centres[rows] - SIDE / 2).astype(int)]
    pixels = np.empty((len(rows), 2, SIDE, SIDE, 3), np.uint8)
    for index, pre, post in features.views(rows, boxes):
        pixels[index] = pre.rgb, post.rgb

    def early(batch):
        maps = ((batch.flatten(0, 1) - torch.tensor([124, 116, 104])) / 58).permute(0, 3, 1, 2)
        maps = functional.max_pool2d(normalised_convolution(weights, maps, "conv1", "bn1", 2).relu(), 3, 2, 1)
        return stage(weights, stage(weights, maps, 1), 2).unflatten(0, (-1, 2))

    def pooled(batch):
        pre, post = stage(weights, batch.flatten(0, 1), 3)[..., 1:, 1:].unflatten(0, (-1, 2)).unbind(1)
        return torch.cat([pre, post, (post - pre).abs()], 1).mean((2, 3))

    maps = torch.cat([early(batch) for batch in torch.from_numpy(pixels).split(32)])
    sample = pooled(maps[~tested][::4])
    mean, spread = sample.mean(0), sample.std(0) + sample.std(0).mean()
    trained = [values.requires_grad_() for name, values in weights.items() if "layer3" in name and values.ndim == 4]
    head = torch.zeros(len(mean), requires_grad=True)
    optimiser = torch.optim.Adam([{"params": trained, "lr": 1e-4}, {"params": [head], "lr": 2e-3}])
    random = np.random.default_rng(0)
    for _ in range(FINE_TUNING_STEPS):
        members = np.concatenate(
            [random.choice(np.flatnonzero(~tested & kind), 16) for kind in (destroyed, ~destroyed)]
        )
        ruined, intact = ((pooled(maps[members]) - mean) / spread @ head).split(16)
        optimiser.zero_grad()
        functional.softplus(intact - ruined[:, None]).mean().backward()
        optimiser.step()
    with torch.no_grad():
        return torch.cat([(pooled(batch) - mean) / spread @ head for batch in maps[tested].split(32)]).numpy()


def joined(scorer, labels, rows, features, tested):
    """The default's linear head, with the network's features as further columns."""
    alphas = []
    scorer.fit([labels], lambda *problem, **how: alphas.append(problem[2]) or ranksvm_coef(*problem, **how))
    members = pd.Index(scorer.paired.matrix.rows).get_indexer(rows)
    design = np.hstack([scorer.paired._design(members), 0.5 * standard(features)])
    return RankSVM(alphas[0]).fit(design[~tested], labels[rows[~tested]]).decision_function(design[tested])


def challengers(scene, run):
    features, rows, chips, destroyed, fold = labelled_buildings(scene, run)
    tested, labels = fold < 2, np.full(len(features.buildings), np.nan)
    labels[rows[~tested]] = destroyed[~tested]
    scorer = Scorer(features)
    default = standard(scorer.score(scorer.fit([labels]))[rows[tested], 0])
    cnn, _ = train_cnn3d(features, train_val_split(features, labels), no_progress)
    features = cnn.network.describe(chips)
    tuned = standard(fine_tuned(features, rows, destroyed, tested))
    scores = {
        "default": default,
        "with the 3D CNN's features": joined(scorer, labels, rows, features, tested),
        "with a quarter of the 3D CNN's score": 3 * default + standard(cnn.head(features[tested])),
        "fine-tuned encoder": tuned,
        "with a quarter of the fine-tuned score": 3 * default + tuned,
    }
    return {name: roc_auc_score(destroyed[tested], values) for name, values in scores.items()}


def transfers(source, target, work):
    def auc(**options):
        result = rank_damage(**scene_inputs(target) | options, out=work / target.name)
        return held_out_auc(read_truth(target), result.buildings.set_index("id")["score"])

    results = {"no model": auc()}
    for method in ("default", "cnn3d"):
        model = work / f"{source.name}-{method}.toprank"
        settings = {"labels": source / "truth.csv", "method": method, "save_model": model}
        rank_damage(**scene_inputs(source), **settings, out=work / source.name)
        results[f"a saved {method} model"] = auc(model=model)
    return results | {"a saved model and no pre image": auc(model=model, pre=None)}


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:])
    pairs = zip(SCENES, SCENES[::-1], strict=True)
    print(pd.DataFrame({f"{a} to {b}": transfers(scenes / a, scenes / b, work) for a, b in pairs}).round(4), flush=True)
    for name in SCENES:
        print(pd.Series(challengers(scenes / name, work / name), name=name).round(4), flush=True)
