"""Which labelled buildings train the network, and which are kept from it to tune what follows."""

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
_TUNING_PARTS = 5


@dataclass(frozen=True)
class TrainValSplit:
    rows: NDArray[np.intp]
    destroyed: NDArray[np.bool_]
    tuning: NDArray[np.bool_]


def train_val_split(features: BuildingFeatures, labels: Values) -> TrainValSplit:
    labels = np.where(features.paired, labels, np.nan)
    require_labels(labels)
    rows = np.sort(np.concatenate([seeded_sample(np.flatnonzero(labels == kind), MAX_OF_EACH) for kind in (1, 0)]))
    destroyed = labels[rows] == 1
    blocks = blocks_of(features, rows)
    # Neighbours share pixels, so whole blocks are set aside, unless the labels are too bunched for that.
    if len(np.unique(blocks)) >= _TUNING_PARTS:
        tuning = _one_part(blocks, destroyed)
        if all(0.5 < _TUNING_PARTS * tuning[kind].mean() < 1.5 for kind in (destroyed, ~destroyed)):
            return TrainValSplit(rows, destroyed, tuning)
    tuning = np.zeros(len(rows), bool)
    for members in map(np.flatnonzero, (destroyed, ~destroyed)):
        tuning[seeded_sample(members, len(members) // _TUNING_PARTS)] = True
    return TrainValSplit(rows, destroyed, tuning)


def _one_part(groups: NDArray[np.int64], destroyed: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(grouped_folds(groups, destroyed, _TUNING_PARTS) == _TUNING_PARTS - 1)


def require_labels(labels: Values, fewest: int = MIN_OF_EACH, who: str = "The 3D CNN") -> None:
    destroyed, intact = int((labels == 1).sum()), int((labels == 0).sum())
    if min(destroyed, intact) < fewest:
        raise InputError(
            f"{who} needs at least {fewest} destroyed and {fewest} intact buildings that are seen on both dates, "
            f"and has {destroyed:,} and {intact:,}. Give more with `labels`, or rank by the default method, which "
            "needs none."
        )


def require_pre(has_pre: bool) -> None:
    if not has_pre:
        raise InputError("The 3D CNN compares two dates. Give `pre`, or rank by the default method.")


def require_torch() -> None:
    if find_spec("torch") is None:
        raise SetupError('Training the 3D CNN needs PyTorch. In a clone of toprank, run: pip install ".[cnn]"')
