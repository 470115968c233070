"""Which labelled buildings are held out."""

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.split import MIN_OF_EACH, require_labels
from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.cross_validation import BLOCK_METRES, Folds, spatial_folds
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.errors import InputError

SPATIAL, RANDOM = "spatial", "random"


def require_enough(labels: Values, testable: NDArray[np.bool_]) -> None:
    """Half of them may be held out, and the rest must still train a network."""
    require_labels(labels, 2 * MIN_OF_EACH, "A comparison")
    if min((labels[testable] == kind).sum() for kind in (0, 1)) < 2 * MIN_OF_EACH:
        raise InputError(
            f"Labels that a ranking picked cannot test it fairly, and fewer than {2 * MIN_OF_EACH} of one kind "
            "are left. Add labels of buildings that were chosen at random, or of whole streets."
        )


def hold_out(features: BuildingFeatures, labels: Values, testable: NDArray[np.bool_], split: str) -> Folds:
    require_enough(labels, testable)
    if split == RANDOM:
        return _random_balanced(labels, testable)
    folds = spatial_folds(features, labels, testable)
    if folds is None or any(
        min((left == 1).sum(), (left == 0).sum()) < MIN_OF_EACH for left in folds.training_labels(labels)
    ):
        raise InputError(
            f"The labels are too close together for spatial folds: each kind must be spread over several "
            f"{BLOCK_METRES} m blocks. Label more parts of the area, or set `split` to {RANDOM}."
        )
    return folds


def _random_balanced(labels: Values, testable: NDArray[np.bool_]) -> Folds:
    """As in the paper's Table 2: half of the rarer class is tested, with as many of the other."""
    kinds = [np.flatnonzero(testable & (labels == kind)) for kind in (1, 0)]
    rows = np.sort(np.concatenate([seeded_sample(members, min(map(len, kinds)) // 2) for members in kinds]))
    hidden = np.isin(np.arange(len(labels)), rows)
    return Folds(rows, labels[rows] == 1, np.arange(len(rows)), np.zeros(len(rows), np.intp), [hidden])
