from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

from toprank import metrics
from toprank.errors import InputError

rows = st.lists(st.tuples(st.booleans(), st.integers(-2, 2), st.integers(1, 3)), min_size=2, max_size=6).filter(
    lambda drawn: len({row[0] for row in drawn}) == 2
)
WEIGHTED = [
    (metrics.roc_auc, {}),
    (metrics.average_precision, {}),
    (metrics.above_all_negatives, {}),
    (metrics.precision_at_k, {"k": 3}),
    (metrics.recall_at_k, {"k": 3}),
]


@given(rows)
def test_against_scikit_learn_and_the_definitions(drawn):
    y, scores, _ = map(np.array, zip(*drawn, strict=True))
    assert metrics.roc_auc(y, scores) == pytest.approx(roc_auc_score(y, scores))
    assert metrics.average_precision(y, scores) == pytest.approx(average_precision_score(y, scores))
    assert metrics.above_all_negatives(y, scores) == pytest.approx(np.mean(scores[y] > scores[~y].max()))


@given(rows, st.integers(1, 8))
def test_ties_at_the_cut_count_as_the_mean_over_their_orders(drawn, k):
    y, scores, _ = map(np.array, zip(*drawn, strict=True))
    found = np.mean([y[sorted(order, key=lambda row: -scores[row])[:k]].sum() for order in permutations(range(len(y)))])
    assert metrics.precision_at_k(y, scores, k) == pytest.approx(found / min(k, len(y)))
    assert metrics.recall_at_k(y, scores, k) == pytest.approx(found / y.sum())


@given(rows)
def test_a_weight_equals_repeated_rows(drawn):
    y, scores, weights = map(np.array, zip(*drawn, strict=True))
    for metric, settings in WEIGHTED:
        repeated = metric(y.repeat(weights), scores.repeat(weights), **settings)
        assert metric(y, scores, sample_weight=weights, **settings) == pytest.approx(repeated)


def test_any_two_labels():
    assert metrics.roc_auc(["down", "up", "up"], [0, 1, 2]) == 1
    assert metrics.roc_auc(["down", "up", "up"], [0, 1, 2], pos_label="down") == 0


@pytest.mark.parametrize(("n_positives", "shift"), [(4, 2.5), (15, 1), (60, 1), (60, 3)])
def test_auc_interval_covers_the_truth(n_positives, shift):
    from scipy.stats import norm

    random, y = np.random.default_rng(0), np.arange(300) < n_positives
    intervals = [metrics.auc_interval(y, random.standard_normal(300) + shift * y) for _ in range(300)]
    assert np.mean([low <= norm.cdf(shift / np.sqrt(2)) <= high for _, low, high in intervals]) > 0.92
    assert np.mean([high - low for _, low, high in intervals]) < 1.1 / np.sqrt(n_positives)


def test_a_perfect_ranking_of_few_rows_is_still_uncertain():
    auc, low, high = metrics.auc_interval([0, 0, 0, 1], [1, 2, 3, 4])
    assert auc == high == 1
    assert low < 0.5


@pytest.mark.parametrize(("metric", "settings"), [*WEIGHTED, (metrics.auc_interval, {})])
def test_each_metric_is_a_scorer(metric, settings):
    X = np.random.default_rng(0).standard_normal((60, 2))
    y = np.where(X.sum(axis=1) > 0.5, "yes", "no")
    model = LogisticRegression().fit(X[:, :1], y)
    expected = metric(y, model.decision_function(X[:, :1]), **settings)
    assert metrics.scorer(metric, **settings)(model, X[:, :1], y) == getattr(expected, "low", expected)


@pytest.mark.parametrize(
    ("y", "scores", "message"),
    [
        ([1, 1], [0, 1], "2 classes"),
        ([0, 1], [0, np.nan], "NaN"),
        ([0, np.nan], [0, 1], "NaN"),
        ([0, 1], [0], "shapes"),
    ],
)
def test_bad_input(y, scores, message):
    with pytest.raises(InputError, match=message):
        metrics.roc_auc(y, scores)


def test_bad_settings():
    with pytest.raises(InputError, match="at least 1"):
        metrics.precision_at_k([0, 1], [0, 1], 0)
    with pytest.raises(InputError, match=r"such as 0\.95"):
        metrics.auc_interval([0, 1], [0, 1], confidence=95)


@pytest.mark.parametrize("labels", [[1, 0, None], ["yes", "no", np.nan], [True, False, pd.NA], [1, 1, np.nan]])
def test_a_missing_label_of_any_kind_is_named(labels):
    with pytest.raises(InputError, match="Leave those rows out"):
        metrics.roc_auc(np.array(labels, object), [3, 2, 1])
