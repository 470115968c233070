import numpy as np
import pytest
from sklearn import metrics

from toprank.damage.compare.measures import FALSE_ALARMS, classification_metrics, mean_roc, measure
from toprank.damage.ranking.cross_validation import Folds

RANDOM = np.random.default_rng(0)
DESTROYED = RANDOM.random(400) < 0.2
BLOCKS = np.arange(400) // 10
FOLDS = Folds(np.arange(400), DESTROYED, BLOCKS, BLOCKS % 2, [BLOCKS % 2 == 0, BLOCKS % 2 == 1])
MARGINS = RANDOM.normal(-0.5, 1, 400) + 1.5 * DESTROYED


@pytest.mark.parametrize(("prefix", "weight"), [("", 1), ("balanced_", (~DESTROYED).sum() / DESTROYED.sum())])
def test_classification_metrics_equal_those_of_scikit_learn(prefix, weight):
    figures = classification_metrics(DESTROYED, MARGINS > 0)
    oracles = {"accuracy": metrics.accuracy_score, "precision": metrics.precision_score, "f_measure": metrics.f1_score}
    for name, oracle in oracles.items():
        expected = oracle(DESTROYED, MARGINS > 0, sample_weight=np.where(DESTROYED, weight, 1))
        assert figures[prefix + name] == pytest.approx(expected)
    assert figures["recall"] == pytest.approx(metrics.recall_score(DESTROYED, MARGINS > 0))


def test_auc_comes_from_scores_within_folds_and_the_curve_agrees():
    expected = np.mean([metrics.roc_auc_score(DESTROYED[part], MARGINS[part]) for part in FOLDS.hidden])
    rescaled = np.where(FOLDS.fold, 10 * MARGINS + 50, MARGINS)
    figures = measure(FOLDS, rescaled, reference=-MARGINS)
    assert figures["auc"] == pytest.approx(expected, abs=1e-4)
    assert figures["auc_low"] < figures["auc"] < figures["auc_high"]
    assert figures["auc_gain"] == pytest.approx(2 * expected - 1, abs=1e-4)
    assert np.trapezoid(mean_roc(FOLDS, rescaled), FALSE_ALARMS) == pytest.approx(expected, abs=0.005)


def test_a_perfect_ranking_of_few_labels_still_shows_uncertainty():
    perfect = DESTROYED - 0.5
    assert measure(FOLDS, perfect, perfect)["auc_low"] < 1
