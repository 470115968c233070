"""The paper's own figures: bitmap weights, and TopPush against the cost-weighted SVM."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.svm import SVC

from toprank.designs.features import bitmap
from toprank.designs.ranking import Floats, Members, Settings, fit_weights
from toprank.evaluation.folds import grouped_folds
from toprank.metrics import above_all_negatives, auc_interval, roc_auc
from toprank.progress import Progress
from toprank.rankers import TopPush, ZeroOptimumError

ALPHAS = (0.1, 1.0, 10.0, 100.0)
SIDE_BY_SIDE_ALPHAS = (0.1, 10.0)
"""Those of the paper's figure 3."""
TOPPUSH, SVM = "TopPush", "Cost-weighted SVM"
WEIGHT_SETTINGS = Settings(("bitmap",), "ranksvm", alpha=10.0)
_MAX_ICONS = 3_600


@dataclass(frozen=True)
class Curve:
    method: str
    alpha: float
    scores: Floats
    """All equal if the optimum is zero."""


@dataclass(frozen=True)
class Comparison:
    label: str
    icons: NDArray[np.intp]
    """The rows of the analysis that take part. The other arrays are over these."""
    member: NDArray[np.bool_]
    train: NDArray[np.bool_]
    curves: list[Curve]

    def auc(self, curve: Curve, *, held_out: bool) -> float:
        part = self.train != held_out
        return roc_auc(self.member[part], curve.scores[part])

    def atp(self, curve: Curve, *, held_out: bool) -> float:
        part = self.train != held_out
        return above_all_negatives(self.member[part], curve.scores[part])

    def best(self, method: str) -> Curve:
        """The method's curve with the highest held-out AUC."""
        curves = [curve for curve in self.curves if curve.method == method]
        return max(curves, key=lambda curve: self.auc(curve, held_out=True))

    def beats_chance(self, curve: Curve) -> bool:
        """On the held-out icons, allowing for a choice among the penalties."""
        held = ~self.train
        return auc_interval(self.member[held], curve.scores[held], confidence=1 - 0.05 / len(ALPHAS)).low > 0.5


def bitmap_weights(pixels: NDArray[np.uint8], members: Members) -> Floats:
    """For a run that ranks by other features. TopPush would take longer than all the rest of the run."""
    return fit_weights(bitmap(pixels), members, WEIGHT_SETTINGS)


def compare_with_svm(
    label: str, pixels: NDArray[np.uint8], member: NDArray[np.bool_], groups: NDArray[np.intp], progress: Progress
) -> Comparison | None:
    """Fit both to the bitmaps of two thirds of the icons. None if either part lacks the class or the rest."""
    random = np.random.default_rng(0)
    share = min(1, _MAX_ICONS / len(member))
    sides = [random.permutation(np.flatnonzero(side)) for side in (member, ~member)]
    sample = np.sort(np.concatenate([side[: max(100, round(share * len(side)))] for side in sides]))
    member, rows = member[sample], bitmap(pixels[sample])
    if len(np.unique(groups[sample])) < 3:
        return None
    train = grouped_folds(groups[sample], member, 3) > 0
    if any(len(np.unique(member[part])) < 2 for part in (train, ~train)):
        return None
    rows -= rows.mean(axis=0)
    kernel = (rows @ rows[train].T).astype(np.float64)
    gram, positives, negatives = kernel[train], member[train].sum(), (~member[train]).sum()

    curves = []
    for done, alpha in enumerate(ALPHAS, 1):
        try:
            pushed = TopPush(alpha, k=1, kernel="precomputed").fit(gram, member[train]).decision_function(kernel)
        except ZeroOptimumError:
            pushed = np.zeros(len(member))
        # With this C, the objective is alpha/2 |w|^2 plus each side's mean hinge loss.
        svm = SVC(kernel="precomputed", C=1 / (alpha * negatives), class_weight={True: negatives / positives, False: 1})
        separated = svm.fit(gram, member[train]).decision_function(kernel)
        curves += [Curve(TOPPUSH, alpha, pushed), Curve(SVM, alpha, separated)]
        progress("Comparing TopPush with the SVM", done, len(ALPHAS))
    return Comparison(label, sample, member, train, curves)
