"""Grid search for an SVM's kernel, penalty and threshold, on a validation set that the network did not see.

On its own training set, the network's features separate the classes too well to tell settings apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank import metrics
from toprank.damage.cnn3d.kernels import Kernel, KernelHead, KernelName
from toprank.damage.cnn3d.network import Floats
from toprank.damage.core import Mask
from toprank.rankers import RankSVM

KERNELS = (
    *(Kernel(KernelName.GAUSSIAN, gamma) for gamma in (0.125, 0.5, 2)),
    Kernel(KernelName.LINEAR),
    Kernel(KernelName.QUADRATIC, 0.5),
)
_GAUSSIAN_AUC_MARGIN = 0.01
"""Another kernel must win by this much AUC, since a smaller lead on a few dozen destroyed buildings is chance."""


@dataclass(frozen=True)
class Classifier:
    fit: Callable[[Floats, Mask, float], NDArray[np.float64]]
    """From a kernel matrix, the labels and a penalty to one coefficient a building."""
    penalties: Sequence[float]
    """The strongest regularisation first, since ties go to it."""


@dataclass(frozen=True)
class Tuned:
    head: KernelHead
    penalty: float
    threshold: float


def dual_coefficients(estimator: Any, buildings: int) -> NDArray[np.float64]:
    coefficients = np.zeros(buildings)
    coefficients[estimator.support_] = estimator.dual_coef_.ravel()
    return coefficients


def _rank_svm(gram: Floats, destroyed: Mask, alpha: float) -> NDArray[np.float64]:
    return dual_coefficients(RankSVM(alpha, kernel="precomputed").fit(gram, destroyed), len(gram))


RANK_SVM = Classifier(_rank_svm, (0.1, 0.02, 0.004))


class GridSearch:
    """The features of the training buildings, of which those marked `validation` were kept from the network."""

    def __init__(self, features: Floats, destroyed: Mask, validation: Mask) -> None:
        self.destroyed, self.validation = destroyed, validation
        self._mean, spread = features.mean(axis=0), features.std(axis=0)
        # Nearly constant features would otherwise be scaled up into noise.
        spread += max(spread.mean(), 1e-6)
        self._spread = spread * max(np.linalg.norm(features.std(axis=0) / spread), np.float32(1e-6))
        self._features = (features - self._mean) / self._spread
        self._products = self._features @ self._features.T

    def tune(self, classifier: Classifier, used: Mask | None = None) -> Tuned:
        """Search the grid, then refit the best to all the buildings, or to all that are `used`."""
        used = np.ones_like(self.validation) if used is None else used
        train = used & ~self.validation
        trials = []
        for kernel in KERNELS:
            gram = self._gram(kernel, train)
            for penalty in classifier.penalties:
                scores = gram @ self._fit(classifier, gram, train, penalty)
                auc = metrics.roc_auc(self.destroyed[self.validation], scores[self.validation])
                trials.append(
                    (auc + _GAUSSIAN_AUC_MARGIN * (kernel.name is KernelName.GAUSSIAN), kernel, penalty, scores)
                )
        _, kernel, penalty, scores = max(trials, key=lambda trial: trial[0])
        scale, offset = self._standardisation(scores)
        threshold = best_threshold(self.destroyed[self.validation], scale * scores[self.validation] + offset)

        gram = self._gram(kernel, used)
        coefficients = self._fit(classifier, gram, used, penalty)
        scale, offset = self._standardisation(gram @ coefficients)
        kept = np.flatnonzero(coefficients) if coefficients.any() else np.arange(1)
        support = self._features[used][kept]
        head = KernelHead(kernel, self._mean, self._spread, support, np.float32(scale) * coefficients[kept], offset)
        return Tuned(head, penalty, threshold)

    def _gram(self, kernel: Kernel, columns: Mask) -> Floats:
        squares = self._products.diagonal()
        return kernel.of_products(self._products.compress(columns, axis=1), squares, squares[columns])

    def _fit(self, classifier: Classifier, gram: Floats, rows: Mask, penalty: float) -> Floats:
        return classifier.fit(gram[rows], self.destroyed[rows], penalty).astype(np.float32)

    def _standardisation(self, scores: Floats) -> tuple[float, float]:
        """A scale and an offset under which a threshold still holds after the refit."""
        scale = 1 / max(float(scores[~self.validation].std()), 1e-9)
        return scale, -scale * float(scores[~self.validation].mean())


def best_threshold(destroyed: Mask, scores: NDArray[np.floating]) -> float:
    """The threshold, halfway between two scores, with the best balanced accuracy."""
    values, value_of_row = np.unique(scores, return_inverse=True)
    shares = np.where(destroyed, -1 / destroyed.sum(), 1 / (~destroyed).sum())
    best = np.cumsum(np.bincount(value_of_row, shares)).argmax()
    return float(values[best : best + 2].mean())
