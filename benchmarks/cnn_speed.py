"""The 3D CNN beside the same network written plainly with Conv3d: seconds to train and to score, and held-out AUC.

    python benchmarks/cnn_speed.py SCENE WORK [STEPS]

SCENE holds pre.tif, post.tif, buildings.geojson and truth.csv (id, destroyed, fold). Both networks start from the same
weights and meet the same batches. Folds 0 and 1 are held out. Times are CPU seconds under OMP_NUM_THREADS=1, and
wall-clock seconds otherwise.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from damage_accuracy import read_truth, scene_inputs
from sklearn.metrics import roc_auc_score
from torch import nn

from toprank import rank_damage
from toprank.damage.cnn3d import training
from toprank.damage.cnn3d.augmentation import balanced_batch
from toprank.damage.cnn3d.chips import cut_chips
from toprank.damage.cnn3d.network import FILTERS, LEAK, POOLED, Form, initial_weights, standardised
from toprank.damage.features import BuildingFeatures


class Plain(nn.Module):
    def __init__(self, weights):
        super().__init__()
        layers = [nn.ConstantPad3d((0, 0, 0, 0, 0, 1), 0)]
        for index, (inputs, outputs, pooled) in enumerate(zip((3, *FILTERS), FILTERS, POOLED, strict=False)):
            layers += [nn.Conv3d(inputs, outputs, (1 if index else 2, 5, 5), padding=(0, 2, 2)), nn.ReLU()]
            layers += [nn.MaxPool3d((1, 2, 2))] * pooled
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Sequential(
            nn.Linear(1000, 256), nn.LeakyReLU(LEAK), nn.Linear(256, 10), nn.LeakyReLU(LEAK), nn.Linear(10, 1)
        )
        names = [name for name in weights if not name.endswith("_bias")]
        for name, layer in zip(names, (each for each in self.modules() if hasattr(each, "weight")), strict=True):
            layer.weight.data, layer.bias.data = torch.tensor(weights[name]), torch.tensor(weights[f"{name}_bias"])

    def features(self, chips):
        pixels = standardised(torch.from_numpy(chips).float()).permute(0, 4, 1, 2, 3).contiguous()
        return self.convolutions(pixels).permute(0, 3, 4, 1, 2).flatten(1)


def train_plain(chips, destroyed):
    random, backend = np.random.default_rng(0), training.Torch("cpu")
    network = Plain(initial_weights(Form.TEMPORAL, random))

    def batch():
        members, pixels = balanced_batch(chips, destroyed, random)
        return network.dense(training.dropout(network.features(pixels), backend, random))[:, 0], destroyed[members]

    @torch.no_grad()
    def score(chips):
        batches = (chips[start : start + 32] for start in range(0, len(chips), 32))
        return torch.cat([network.dense(network.features(each))[:, 0] for each in batches]).numpy()

    training.descend(list(network.parameters()), batch, training.STEPS, lambda done, total: None)
    return score


def train_ours(chips, destroyed):
    network = training.train_network(Form.TEMPORAL, chips, destroyed, lambda done, total: None)
    return lambda chips: network.dense(network.describe(chips))


def labelled_buildings(scene, run):
    """The analysis, and the row, chips, label and fold of each labelled building that both dates show."""
    rank_damage(**scene_inputs(scene), out=run)
    features = BuildingFeatures.open(run)
    truth = read_truth(scene).reindex(features.buildings["id"])
    rows = np.flatnonzero(features.paired & truth.destroyed.notna().to_numpy())
    return features, rows, cut_chips(features, rows), truth.destroyed.to_numpy()[rows] == 1, truth.fold.to_numpy()[rows]


def timed(function, *arguments):
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    return function(*arguments), clock() - start


if __name__ == "__main__":
    scene, work = map(Path, sys.argv[1:3])
    _, _, chips, destroyed, fold = labelled_buildings(scene, work / scene.name)
    tested, steps = fold < 2, int(sys.argv[3]) if sys.argv[3:] else training.STEPS
    seconds = []
    for name, train in (("plain Conv3d", train_plain), ("toprank", train_ours)):
        training.STEPS = 2
        train(chips, destroyed)(chips[:32])
        training.STEPS = steps
        score, training_time = timed(train, chips[~tested], destroyed[~tested])
        scores, scoring_time = min((timed(score, chips) for _ in range(3)), key=lambda result: result[1])
        auc = roc_auc_score(destroyed[tested], scores[tested])
        print(f"{name}: trains in {training_time:.1f} s, scores {len(chips):,} in {scoring_time:.2f} s, AUC {auc:.3f}")
        seconds.append((training_time, scoring_time))
    print("Training is {:.2f} times as fast, and scoring {:.2f} times.".format(*np.divide(*seconds)))
