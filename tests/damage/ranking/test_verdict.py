import numpy as np
import pytest

from toprank.damage.ranking.verdict import Thresholds, thresholds, verdicts


@pytest.mark.parametrize("labelled", [100, 400, 2000])
@pytest.mark.parametrize("separation", [0.5, 2.5])
def test_few_collapses_are_called_not_collapsed_and_most_called_collapsed_are(labelled, separation):
    random, missed, imprecise = np.random.default_rng(0), [], []
    for _ in range(100):
        truth = random.random(10_000) < 0.1
        scores = random.normal(size=len(truth)) + separation * truth
        labels = np.where(np.arange(len(truth)) < labelled, truth, np.nan)
        called = verdicts(scores, labels, thresholds(scores, labels))[labelled:]
        missed.append(np.mean(called[truth[labelled:]] == 0))
        imprecise.append((called == 1).any() and truth[labelled:][called == 1].mean() < 0.5)
    assert np.mean(np.array(missed) > 0.15) <= 0.05
    assert np.mean(imprecise) <= 0.05
    if (labelled, separation) == (2000, 2.5):
        assert np.mean(~np.isnan(called)) > 0.9


def test_without_held_out_scores_only_labels_give_a_verdict():
    scores, labels = np.array([[3, 2, 1, 0], [1, np.nan, np.nan, 0]])
    np.testing.assert_array_equal(verdicts(scores, labels, thresholds(None, labels)), labels)


def test_a_label_overrules_the_score_and_an_unseen_building_has_no_verdict():
    scores, labels = np.array([[2, 2, 0, 0, 1, np.nan, np.nan], [0, np.nan, 1, np.nan, np.nan, 1, np.nan]])
    np.testing.assert_array_equal(verdicts(scores, labels, Thresholds(1.5, 0.5)), [0, 1, 1, 0, np.nan, 1, np.nan])
