"""The three SVMs of the paper's Table 4, and TopPush as the default method's ranker."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, OneClassSVM

from toprank.damage.cnn3d.network import Floats
from toprank.damage.cnn3d.search import Classifier, dual_coefficients
from toprank.damage.compare import entries
from toprank.damage.core import Mask
from toprank.rankers import RankSVM, TopPush

_PEGASOS_THOUSANDS_OF_PAIRS = 32


def _svm(gram: Floats, destroyed: Mask, cost: float) -> NDArray[np.float64]:
    return dual_coefficients(SVC(C=cost, kernel="precomputed").fit(gram, destroyed), len(gram))


def _one_class(gram: Floats, destroyed: Mask, nu: float) -> NDArray[np.float64]:
    """Fitted to the intact buildings alone, so that outliers score as destroyed."""
    estimator = OneClassSVM(nu=nu, kernel="precomputed").fit(gram[np.ix_(~destroyed, ~destroyed)])
    coefficients = np.zeros(len(gram))
    coefficients[~destroyed] = -dual_coefficients(estimator, int((~destroyed).sum()))
    return coefficients


def _pegasos(gram: Floats, destroyed: Mask, alpha: float) -> NDArray[np.float64]:
    estimator = RankSVM(
        alpha, loss="hinge", kernel="precomputed", solver="pegasos", max_iter=_PEGASOS_THOUSANDS_OF_PAIRS
    )
    # Pegasos as published runs for a set number of steps.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return dual_coefficients(estimator.fit(gram, destroyed), len(gram))


def top_push(rows: Floats, destroyed: Mask, alpha: float, *, precomputed: bool) -> NDArray[np.float64]:
    fitted = TopPush(alpha, kernel="precomputed" if precomputed else "linear").fit(rows, destroyed)
    return dual_coefficients(fitted, len(rows)) if precomputed else fitted.coef_


CLASSIFIERS = {
    entries.SVM: Classifier(_svm, (0.2, 1, 5)),
    entries.ONE_CLASS: Classifier(_one_class, (0.9, 0.5, 0.1)),
    entries.PEGASOS: Classifier(_pegasos, (0.05, 0.01, 0.002)),
}
