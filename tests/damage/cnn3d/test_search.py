import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.metrics.pairwise import pairwise_kernels

from toprank.damage.cnn3d.kernels import Kernel, KernelName
from toprank.damage.cnn3d.search import RANK_SVM, Classifier, GridSearch, best_threshold
from toprank.damage.compare.classifiers import CLASSIFIERS


def ring(count, seed):
    """The destroyed lie around the intact, so no straight line parts them."""
    features = np.random.default_rng(seed).normal(size=(count, 3)).astype(np.float32)
    return features + 5, np.linalg.norm(features, axis=1) > 2.1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (KernelName.GAUSSIAN, {"metric": "rbf", "gamma": 0.3}),
        (KernelName.LINEAR, {"metric": "linear"}),
        (KernelName.QUADRATIC, {"metric": "poly", "gamma": 0.3, "degree": 2, "coef0": 1}),
    ],
)
def test_kernels_equal_those_of_scikit_learn(name, settings):
    rows, columns = ring(7, 0)[0], ring(5, 1)[0]
    np.testing.assert_allclose(Kernel(name, 0.3)(rows, columns), pairwise_kernels(rows, columns, **settings), rtol=1e-4)


@pytest.mark.parametrize("classifier", [RANK_SVM, *CLASSIFIERS.values()], ids=["exact", *CLASSIFIERS])
def test_each_svm_finds_a_curved_kernel_and_a_threshold_that_carries_over(classifier):
    tuned = GridSearch(*ring(200, 0), validation=np.arange(200) % 4 == 0).tune(classifier)
    features, destroyed = ring(300, 1)
    assert tuned.head.kernel.name != KernelName.LINEAR
    assert roc_auc_score(destroyed, tuned.head(features)) > 0.95
    assert balanced_accuracy_score(destroyed, tuned.head(features) > tuned.threshold) > 0.85


def test_the_grid_never_fits_the_validation_buildings_and_the_refit_takes_all():
    sizes = []

    def fit(gram, destroyed, penalty):
        sizes.append(len(gram))
        return destroyed - destroyed.mean()

    GridSearch(*ring(100, 0), validation=np.arange(100) < 30).tune(Classifier(fit, [1]))
    assert set(sizes[:-1]) == {70}
    assert sizes[-1] == 100


def test_the_threshold_has_the_best_balanced_accuracy_of_any_cut():
    random = np.random.default_rng(0)
    destroyed = random.random(80) < 0.2
    scores = (random.normal(size=80) + destroyed).round(1)
    best = max(balanced_accuracy_score(destroyed, scores > cut) for cut in np.unique(scores))
    assert balanced_accuracy_score(destroyed, scores > best_threshold(destroyed, scores)) == pytest.approx(best)
