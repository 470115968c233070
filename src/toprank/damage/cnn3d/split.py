"""The split of the labels into the network's training set and a validation set, and what training requires."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.cross_validation import blocks_of
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.errors import InputError, SetupError
from toprank.evaluation.folds import grouped_folds

MIN_OF_EACH = 5
MAX_OF_EACH = 4000
"""The kernel matrix grows with the square of this."""
_VALIDATION_FOLDS = 5


@dataclass(frozen=True)
class TrainValSplit:
    rows: NDArray[np.intp]
    destroyed: NDArray[np.bool_]
    validation: NDArray[np.bool_]


def train_val_split(features: BuildingFeatures, labels: Values) -> TrainValSplit:
    labels = np.where(features.paired, labels, np.nan)
    require_labels(labels)
    rows = np.sort(np.concatenate([seeded_sample(np.flatnonzero(labels == kind), MAX_OF_EACH) for kind in (1, 0)]))
    destroyed = labels[rows] == 1
    blocks = blocks_of(features, rows)
    # Neighbours share pixels, so whole blocks are set aside, unless the labels are too clustered for that.
    if len(np.unique(blocks)) >= _VALIDATION_FOLDS:
        validation = _last_fold(blocks, destroyed)
        if all(0.5 < _VALIDATION_FOLDS * validation[kind].mean() < 1.5 for kind in (destroyed, ~destroyed)):
            return TrainValSplit(rows, destroyed, validation)
    validation = np.zeros(len(rows), bool)
    for members in map(np.flatnonzero, (destroyed, ~destroyed)):
        validation[seeded_sample(members, len(members) // _VALIDATION_FOLDS)] = True
    return TrainValSplit(rows, destroyed, validation)


def _last_fold(groups: NDArray[np.int64], destroyed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(grouped_folds(groups, destroyed, _VALIDATION_FOLDS) == _VALIDATION_FOLDS - 1)


def require_labels(labels: Values, minimum: int = MIN_OF_EACH, who: str = "The 3D CNN") -> None:
    destroyed, intact = int((labels == 1).sum()), int((labels == 0).sum())
    if min(destroyed, intact) < minimum:
        raise InputError(
            f"{who} needs at least {minimum} destroyed and {minimum} intact buildings that are seen on both dates, "
            f"and has {destroyed:,} and {intact:,}. Give more with `labels`, or rank by the default method, which "
            "needs none."
        )


def require_pre(has_pre: bool) -> None:
    if not has_pre:
        raise InputError("The 3D CNN compares two dates. Give `pre`, or rank by the default method.")


def require_torch() -> None:
    if find_spec("torch") is None:
        raise SetupError('Training the 3D CNN needs PyTorch. In a clone of toprank, run: pip install ".[cnn]"')
