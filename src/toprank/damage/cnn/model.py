"""The paper's method, whole: the 3D CNN's convolutions with a kernel RankSVM in place of its dense layers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from toprank.damage.analysis import Analysis
from toprank.damage.cnn.chips import Chips, cut_chips, over_chips
from toprank.damage.cnn.kernels import KernelHead
from toprank.damage.cnn.lesson import Lesson
from toprank.damage.cnn.network import Floats, Form, Network
from toprank.damage.ranking.scorer import Values
from toprank.progress import Progress


@dataclass(frozen=True)
class Cnn3d:
    network: Network
    head: KernelHead

    def score(self, analysis: Analysis, progress: Progress) -> Values:
        """A score for each building that both dates show."""
        scores = np.full(len(analysis.buildings), np.nan)
        rows = np.flatnonzero(analysis.paired)
        for members, part in over_chips(analysis, rows, self._score_chips, "Scoring with the network", progress):
            scores[rows[members]] = part
        return scores

    def _score_chips(self, chips: Chips) -> Floats:
        return self.head(self.network.describe(chips))


def train_cnn3d(analysis: Analysis, lesson: Lesson, progress: Progress) -> tuple[Cnn3d, dict[str, Any]]:
    """The model, and the settings that the grid search chose."""
    from toprank.damage.cnn.search import RANK_SVM, Search
    from toprank.damage.cnn.training import train_network

    chips, learning = cut_chips(analysis, lesson.rows, progress), ~lesson.tuning
    tick = partial(progress, "Training the network")
    network = train_network(Form.TEMPORAL, chips[learning], lesson.destroyed[learning], tick)
    progress("Tuning the RankSVM", 0, 1)
    tuned = Search(network.describe(chips), lesson.destroyed, lesson.tuning).tune(RANK_SVM)
    progress("Tuning the RankSVM", 1, 1)
    kernel = tuned.head.kernel
    return Cnn3d(network, tuned.head), {"kernel": kernel.name.value, "gamma": kernel.gamma, "alpha": tuned.penalty}
