"""The methods that are compared, the tables in which they stand, and their scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.network import Form

UNDERSAMPLED, IMBALANCED = "undersampled", "imbalanced"
DENSE, SVM, ONE_CLASS, PEGASOS = "dense layers", "SVM", "one-class SVM", "RankSVM (Pegasos)"
_ENCODER = "pretrained encoder"


@dataclass(frozen=True)
class Entry:
    name: str
    features: str
    classifier: str
    training: str


@dataclass(frozen=True)
class FoldScores:
    """One method's scores for the test buildings of one fold."""

    margins: NDArray[np.floating]
    """Scores less the threshold: above 0 is predicted destroyed."""
    kernel: str = ""


@dataclass(frozen=True)
class HeldOut:
    margins: NDArray[np.float64]
    """One for each tested building, from the fold that did not see it."""
    kernels: list[str]
    """What the grid search chose in each fold."""


def with_input(form: Form) -> Entry:
    """The 3D network's row is the same in both of the paper's tables."""
    return Entry(f"{form} CNN", f"{form} CNN", DENSE, UNDERSAMPLED)


REFERENCE = with_input(Form.TEMPORAL)


def with_classifier(classifier: str, training: str) -> Entry:
    if (classifier, training) == (DENSE, UNDERSAMPLED):
        return REFERENCE
    return Entry(f"{REFERENCE.name} + {classifier}, {training}", REFERENCE.features, classifier, training)


DEFAULT = Entry("default", _ENCODER, "linear and RBF RankSVM", IMBALANCED)
TOP_PUSH = Entry("default with TopPush", _ENCODER, "linear and RBF TopPush", IMBALANCED)
CNN3D = Entry("cnn3d", REFERENCE.features, "RankSVM (exact)", IMBALANCED)
NO_LABELS = Entry("default with no labels", _ENCODER, "self-training", "none")
AREA = Entry("footprint area alone", "footprint area", "none", "none")

TABLES = {
    "inputs": [with_input(form) for form in Form],
    "classifiers": [
        with_classifier(classifier, training)
        for classifier in (DENSE, SVM, ONE_CLASS, PEGASOS)
        for training in (UNDERSAMPLED, IMBALANCED)
    ],
    "toprank": [DEFAULT, TOP_PUSH, CNN3D, NO_LABELS, AREA],
}
