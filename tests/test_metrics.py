from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score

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
    assert metrics.roc_auc(["down", "down", "up"], [0, 1, 2]) == 1
    assert metrics.roc_auc(["No", "Yes", "Yes"], [0, 1, 2]) == 1
    with pytest.raises(InputError, match="pos_label='fraud'"):
        metrics.precision_at_k(["fraud", "ok", "ok"], [0, 1, 2], 1)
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


@pytest.mark.parametrize("seed", range(10))
def test_metrics_by_query_against_scikit_learn_and_explicit_pairs(seed):
    random = np.random.default_rng(seed)
    y, scores, weights = random.integers(6, size=60), random.integers(5, size=60), random.integers(3, size=60)
    qid = random.choice(list("abcde"), 60)
    y[qid == "a"] = 0
    lists = [(y[qid == query], scores[qid == query]) for query in "bcde"]
    for k in (3, None):
        for gain, of_grade in [("linear", lambda grades: grades), ("exponential", lambda grades: 2**grades - 1)]:
            expected = np.mean([ndcg_score([of_grade(grades)], [values], k=k) for grades, values in lists])
            assert metrics.ndcg_at_k(y, scores, k, qid=qid, gain=gain) == pytest.approx(expected)
    expected = np.mean([average_precision_score(grades >= 2, values) for grades, values in lists])
    assert metrics.mean_average_precision(y, scores, qid=qid, min_grade=2) == pytest.approx(expected)
    pairs = (qid[:, None] == qid) * (y[:, None] > y) * np.outer(weights, weights)
    expected = np.average((1 + np.sign(scores[:, None] - scores)) / 2, weights=pairs)
    assert metrics.pairwise_accuracy(y, scores, qid=qid, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        ([0, 0, 0], {}, "No query has a relevant row"),
        ([-1, 1, 1], {}, "grades of 0 or more"),
        ([0, 1, 5000], {}, 'gain="linear"'),
        (["bad", "good", "bad"], {}, "ordered=True"),
        ([0, 1, 1], {"qid": [3]}, "query sizes"),
        ([0, 1, 1], {"qid": [1, 1, np.nan]}, "no None or NaN"),
        ([0, 1, 1], {"qid": ["a", "a", None]}, "no None or NaN"),
        ([0, 1, 1], {"k": 0}, "at least 1"),
    ],
)
def test_bad_input_by_query(y, settings, message):
    with pytest.raises(InputError, match=message):
        metrics.ndcg_at_k(y, [1, 2, 3], **settings)
