"""PairwiseRanker against explicit pairs, and its query ids on their way through scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from toprank.errors import InputError
from toprank.metrics import ndcg_at_k, scorer
from toprank.rankers import PairwiseRanker, RankerCV, RankSVM, _queries

each_loss = pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])


def searches(n_rows=200, n_features=4, n_queries=12, noise=0.7, seed=0):
    """Five grades. Each query has its own offset, which misleads a ranker that compares rows across queries."""
    random = np.random.default_rng(seed)
    X, qid = random.standard_normal((n_rows, n_features)), random.integers(n_queries, size=n_rows)
    y = np.digitize(X[:, 0] + noise * random.standard_normal(n_rows), [-0.5, 0.3, 1, 1.6])
    return X + 5 * random.standard_normal((n_queries, n_features))[qid], y, qid


def explicit_pairs(y, qid):
    return np.nonzero((qid[:, None] == qid) & (y[:, None] > y))


def pair_loss(margins, loss):
    return np.mean(np.maximum(0, 1 - margins) ** (1 if loss == "hinge" else 2))


def optimum(differences, alpha, loss):
    import cvxpy as cp

    scale = np.maximum(np.abs(differences).max(axis=0), 1)
    v = cp.Variable(len(scale))
    violations = cp.pos(1 - differences / scale @ v)
    total = cp.sum(violations) if loss == "hinge" else cp.sum_squares(violations)
    cp.Problem(cp.Minimize(alpha / 2 * cp.sum_squares(v / scale) + total / len(differences))).solve(cp.CLARABEL)
    w = v.value / scale
    return alpha / 2 * w @ w + pair_loss(differences @ w, loss)


@each_loss
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(20, 50), st.sampled_from([1, 4, 60]), st.sampled_from([1, 3, 8])),
    noise=st.sampled_from([0, 1]),
    faults=st.sets(st.sampled_from(["unscaled", "ties", "continuous", "sparse", "long queries"])),
    alpha=st.sampled_from([1e-4, 1e-2, 10]),
)
def test_within_a_thousandth_of_the_optimum(loss, seed, shape, noise, faults, alpha):
    X, y, qid = searches(*shape, noise, seed)
    random = np.random.default_rng(seed)
    X = X.round() if "ties" in faults else X
    X = X * 10 ** random.uniform(-2, 4, X.shape[1]) if "unscaled" in faults else X
    y = y - random.random(len(y)) if "continuous" in faults else y
    with pytest.MonkeyPatch.context() as patch:
        if "long queries" in faults:
            patch.setattr(_queries, "MAX_SEGMENT", 6)
        w = PairwiseRanker(alpha, loss=loss).fit(sparse.csr_array(X) if "sparse" in faults else X, y, qid=qid).coef_
    higher, lower = explicit_pairs(y, qid)
    differences = X[higher] - X[lower]
    assert alpha / 2 * w @ w + pair_loss(differences @ w, loss) <= 1.001 * optimum(differences, alpha, loss) + 1e-12


@each_loss
@pytest.mark.parametrize(("n_queries", "form"), [(2, np.asarray), (400, np.float32), (400, sparse.csr_array)])
def test_many_unscaled_rows(loss, n_queries, form):
    """At this size the Hessian is sampled, and long queries are cut."""
    X, y, qid = searches(4000, 12, n_queries)
    y = np.where(np.arange(4000) % 20 == 0, y, 0) if n_queries == 2 else y
    units = np.geomspace(1, 1000, 12)
    model = PairwiseRanker(loss=loss).fit(form(X * units), y, qid=qid)
    higher, lower = explicit_pairs(y, qid)
    differences = X[higher] - X[lower]

    def explicit(v):
        margins, w = differences @ v, v / units
        slopes = margins < 1 if loss == "hinge" else 2 * np.maximum(0, 1 - margins)
        return 1e-3 / 2 * w @ w + pair_loss(margins, loss), 1e-3 * w / units - slopes @ differences / len(margins)

    best = optimize.minimize(explicit, np.zeros(12), jac=True, method="BFGS", options={"maxiter": 60}).fun
    assert explicit(model.coef_ * units)[0] <= 1.001 * best


@pytest.mark.parametrize("width", [None, 0.1])
@pytest.mark.parametrize("spread", [0, 0.3, 2, 1000])
def test_the_loss_on_grids_and_cuts_is_that_of_explicit_pairs(width, spread):
    X, y, qid = searches(3600, 1, 2, noise=2)
    scores, weights = spread * X[:, 0], 1.0 + np.arange(3600) % 3
    higher, lower = explicit_pairs(y, qid)
    shares = weights[higher] * weights[lower] / (weights[higher] @ weights[lower])
    violations = np.maximum(0, 1 - scores[higher] + scores[lower])
    capped, scale = (violations, 2) if width is None else (np.minimum(violations, width), 1 / width)
    slope = np.bincount(lower, shares * capped, 3600) - np.bincount(higher, shares * capped, 3600)
    loss = _queries.Queries(qid, y, weights).loss(scores, width, slack=1e-4)
    assert loss.value == pytest.approx(scale * shares @ (capped * (violations - capped / 2)), rel=1e-4)
    assert loss.hinge == pytest.approx(shares @ violations, rel=1e-4)
    assert loss.multiplier_sum == pytest.approx(scale * shares @ capped, rel=1e-3)
    np.testing.assert_allclose(loss.slope, scale * slope, atol=1e-3 * scale * np.abs(slope).max())


@each_loss
@pytest.mark.parametrize("kernel", ["rbf", "precomputed"])
def test_kernels(oracle, loss, kernel):
    X, y, qid = searches(40, 3, 4)
    gram = rbf_kernel(X, gamma=0.2)
    given = X if kernel == "rbf" else gram
    model = PairwiseRanker(loss=loss, kernel=kernel, gamma=0.2).fit(given, y, qid=qid)
    (higher, lower), scores, features = explicit_pairs(y, qid), model.predict(given), oracle.features_of(gram)
    reached = 1e-3 / 2 * model.dual_coef_ @ scores[model.support_] + pair_loss(scores[higher] - scores[lower], loss)
    assert reached == pytest.approx(optimum(features[higher] - features[lower], 1e-3, loss), rel=1e-3)


def test_an_approximate_kernel_says_so():
    X, y, qid = searches(600, 2, 3)
    exact, low = (PairwiseRanker(kernel="rbf", kernel_memory=size).fit(X, y, qid=qid) for size in (1000, 0.5))
    assert (exact.approximate_, low.approximate_) == (False, True)
    assert low.score(X, y, qid=qid) == pytest.approx(exact.score(X, y, qid=qid), abs=0.01)


@each_loss
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_two_grades_and_one_query_are_ranksvm(blobs, loss, kernel):
    X, y = blobs()
    graded = PairwiseRanker(loss=loss, kernel=kernel).fit(X, 3 + 4 * y, qid=["q"] * 120)
    binary = RankSVM(loss=loss, kernel=kernel).fit(X, y)
    np.testing.assert_array_equal(graded.predict(X) + binary.intercept_, binary.decision_function(X))
    assert graded.score(X, y) == pytest.approx(binary.score(X, y))


def test_only_the_order_of_grades_and_the_identity_of_queries_count():
    X, y, qid = searches()
    words = ["poor", "fair", "good", "excellent", "perfect"]
    ordered = pd.Series(pd.Categorical(np.take(words, y), categories=words, ordered=True))
    expected = PairwiseRanker().fit(X, y, qid=qid).coef_
    for grades, ids in [(ordered, pd.Series(qid).map("q{}".format)), (10.0**y - 7.5, qid + 2**60), (y - 2, qid / 7)]:
        np.testing.assert_allclose(PairwiseRanker().fit(X, grades, qid=ids).coef_, expected, atol=1e-8)
    with pytest.raises(InputError, match="ordered=True"):
        PairwiseRanker().fit(X, np.take(words, y), qid=qid)
    with pytest.raises(InputError, match="no order to learn"):
        PairwiseRanker().fit(X, qid, qid=qid)


@pytest.mark.parametrize("max_segment", [10, 1000])
def test_a_weight_equals_repeated_rows(monkeypatch, max_segment):
    monkeypatch.setattr(_queries, "MAX_SEGMENT", max_segment)
    X, y, qid = searches()
    weights = np.arange(200) % 4
    rows = np.arange(200).repeat(weights)
    weighted = PairwiseRanker(tol=1e-10).fit(X, y, weights, qid=qid)
    repeated = PairwiseRanker(tol=1e-10).fit(X[rows], y[rows], qid=qid[rows])
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, atol=1e-5)


@pytest.mark.parametrize("scoring", [None, scorer(ndcg_at_k, k=5)], ids=str)
def test_qid_is_routed_without_any_request(scoring):
    X, y, qid = searches()
    pipeline, folds = make_pipeline(StandardScaler(), PairwiseRanker(tol=1e-8)), GroupKFold(3)
    by_hand = []
    for train, test in folds.split(X, y, qid):
        scaled = StandardScaler().fit(X[train]).transform(X)
        model = PairwiseRanker(0.01, tol=1e-8).fit(scaled[train], y[train], qid=qid[train])
        scores, ids = model.predict(scaled[test]), qid[test]
        by_hand += [ndcg_at_k(y[test], scores, 5, qid=ids) if scoring else model.score(scaled[test], y[test], qid=ids)]
    with sklearn.config_context(enable_metadata_routing=True):
        grid = GridSearchCV(pipeline, {"pairwiseranker__alpha": [0.01]}, cv=folds, scoring=scoring)
        ours = RankerCV(pipeline, alphas=[0.01], cv=folds, scoring=scoring)
        assert grid.fit(X, y, qid=qid, groups=qid).best_score_ == pytest.approx(np.mean(by_hand))
        assert ours.fit(X, y, qid=qid).best_score_ == pytest.approx(np.mean(by_hand))
        assert ours.score(X, y, qid=qid) == pytest.approx(grid.score(X, y, qid=qid))
        nested = make_pipeline(StandardScaler(), RankerCV(PairwiseRanker(), alphas=[0.01], cv=2))
        outer = cross_val_score(nested, X, y, cv=folds, scoring=scoring, params={"qid": qid, "groups": qid})
        assert outer.mean() == pytest.approx(np.mean(by_hand), abs=0.02)


@pytest.mark.parametrize("scoring", [None, scorer(ndcg_at_k)], ids=str)
def test_a_search_that_loses_qid_fails_aloud(scoring):
    X, y, qid = searches()
    search = GridSearchCV(PairwiseRanker(), {"alpha": [1]}, scoring=scoring, error_score="raise")
    with pytest.raises(InputError, match="enable_metadata_routing"):
        search.fit(X, y, qid=qid)


def test_folds_never_split_a_query():
    X, y, qid = searches()
    held_out = []

    def record(ranker, X, y, qid):
        held_out.append(set(qid))
        return 0

    RankerCV(PairwiseRanker(), alphas=[1], scoring=record).fit(X, y, qid=qid)
    assert len(held_out) == 5
    assert sorted(query for fold in held_out for query in fold) == list(range(12))
    with pytest.raises(InputError, match="splits a query"):
        RankerCV(PairwiseRanker()).fit(X, y, qid=qid, groups=np.arange(200) % 10)
    with pytest.raises(InputError, match="splits a query"):
        RankerCV(PairwiseRanker(), cv=list(KFold(3).split(X))).fit(X, y, qid=qid)
    with pytest.raises(InputError, match="qid needs a PairwiseRanker"):
        RankerCV(RankSVM()).fit(X, y > 0, qid=qid)
