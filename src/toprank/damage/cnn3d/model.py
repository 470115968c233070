"""The paper's method: the 3D CNN's convolutions with a kernel RankSVM in place of its dense layers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from toprank.damage.cnn3d.chips import Chips, cut_chips, over_chips
from toprank.damage.cnn3d.kernels import KernelHead
from toprank.damage.cnn3d.network import Floats, Form, Network
from toprank.damage.cnn3d.split import TrainValSplit
from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.progress import Progress


@dataclass(frozen=True)
class Cnn3d:
    network: Network
    head: KernelHead

    def score(self, features: BuildingFeatures, progress: Progress) -> Values:
        """A score for each building that both dates show."""
        scores = np.full(len(features.buildings), np.nan)
        rows = np.flatnonzero(features.paired)
        for members, part in over_chips(features, rows, self._score_chips, "Scoring with the network", progress):
            scores[rows[members]] = part
        return scores

    def _score_chips(self, chips: Chips) -> Floats:
        return self.head(self.network.features(chips))


def train_cnn3d(features: BuildingFeatures, split: TrainValSplit, progress: Progress) -> tuple[Cnn3d, dict[str, Any]]:
    """The model, and the settings that the grid search chose."""
    from toprank.damage.cnn3d.search import RANK_SVM, GridSearch
    from toprank.damage.cnn3d.training import train_network

    chips, train = cut_chips(features, split.rows, progress), ~split.validation
    on_step = partial(progress, "Training the network")
    network = train_network(Form.TEMPORAL, chips[train], split.destroyed[train], on_step)
    progress("Tuning the RankSVM", 0, 1)
    tuned = GridSearch(network.features(chips), split.destroyed, split.validation).tune(RANK_SVM)
    progress("Tuning the RankSVM", 1, 1)
    kernel = tuned.head.kernel
    return Cnn3d(network, tuned.head), {"kernel": kernel.name.value, "gamma": kernel.gamma, "alpha": tuned.penalty}
