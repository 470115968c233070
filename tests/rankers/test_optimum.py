"""Both estimators end within 0.1% of the optimum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

from toprank import RankSVM, TopPush, ZeroOptimumError
from toprank.rankers import _feature_space

LOSSES = ["squared_hinge", "hinge"]
FAULTS = ["unscaled", "offset", "ties", "opposite duplicates", "zero rows", "one positive", "one negative", "collinear"]


@st.composite
def awkward_problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_rows, n_features = draw(st.integers(8, 50)), draw(st.sampled_from([1, 3, 8, 60]))
    faults = draw(st.sets(st.sampled_from(FAULTS), max_size=3))
    n_positives = 1 if "one positive" in faults else n_rows - 1 if "one negative" in faults else n_rows // 3
    y = np.arange(n_rows) < n_positives
    X = random.standard_normal((n_rows, n_features)) + y[:, None] * draw(st.sampled_from([0.3, 1, 3]))
    if "ties" in faults:
        X = X.round()
    if "collinear" in faults:
        X[:, -1] = X[:, 0]
    if "opposite duplicates" in faults:
        X[-1] = X[0]
    if "zero rows" in faults:
        X[1::4] = 0
    if "unscaled" in faults:
        X *= 10 ** random.uniform(-2, 4, n_features)
    if "offset" in faults:
        X += 1000
    return X, y, draw(st.sampled_from([1e-4, 1e-2, 1, 100])), draw(st.sampled_from([np.asarray, sparse.csr_array]))


@pytest.mark.parametrize("loss", LOSSES)
@given(awkward_problems())
def test_ranksvm_on_awkward_data(oracle, loss, problem):
    X, y, alpha, form = problem
    model = RankSVM(alpha, loss=loss).fit(form(X), y)
    assert oracle.objective(model, X, y) <= 1.001 * oracle.optimum(X - X.mean(axis=0), y, alpha, loss) + 1e-12


@pytest.mark.parametrize("share", [0, 0.5])
@given(awkward_problems())
def test_toppush_on_awkward_data(oracle, share, problem):
    X, y, alpha, form = problem
    k = max(1, int(share * (~y).sum()))
    best = oracle.optimum(X - X.mean(axis=0), y, alpha, k=k)
    try:
        reached = oracle.objective(TopPush(alpha, k=k).fit(form(X), y), X, y)
    except ZeroOptimumError:
        reached = 1 - 1e-8
    assert reached - best <= 1e-3 * max(min(best, 1 - best), 0) + 1e-12


@pytest.mark.parametrize("model", [RankSVM(), RankSVM(loss="hinge"), TopPush(k=1), TopPush(k=5)], ids=repr)
@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
def test_kernels(blobs, oracle, model, kernel):
    X, y = blobs(40, 3)
    gram = polynomial_kernel(X, gamma=0.5) if kernel == "poly" else rbf_kernel(X, gamma=0.5)
    given = gram if kernel == "precomputed" else X
    model = clone(model).set_params(kernel=kernel, gamma=0.5).fit(given, y)
    best = oracle.optimum(oracle.features_of(gram), y, 1e-3, getattr(model, "loss", None), getattr(model, "k", None))
    assert oracle.objective(model, given, y, gram) == pytest.approx(best, rel=1e-3)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES)
def test_ranksvm_on_many_rows(blobs, oracle, form, loss):
    """At this size the loss is summed on a grid, and the Hessian is sampled."""
    X, y = blobs(8000, 20, share=0.004)
    X *= np.geomspace(1, 30, 20)
    model = RankSVM(loss=loss).fit(form(X), y)

    def explicit(w):
        shortfalls = np.maximum(0, 1 - (X[y] @ w)[:, None] + X[~y] @ w)
        slopes = (shortfalls > 0 if loss == "hinge" else 2 * shortfalls) / shortfalls.size
        value = np.mean(shortfalls if loss == "hinge" else shortfalls**2)
        return 1e-3 / 2 * w @ w + value, 1e-3 * w + slopes.sum(axis=0) @ X[~y] - slopes.sum(axis=1) @ X[y]

    best = optimize.minimize(explicit, model.coef_, jac=True, method="BFGS", options={"maxiter": 40}).fun
    assert oracle.objective(model, X, y) <= 1.001 * best


@pytest.mark.parametrize("k", [1, 30])
def test_toppush_on_many_rows(blobs, oracle, k):
    """At this size it works on a copy of the highest negatives."""
    X, y = blobs(5000, 6, shift=4.5, share=0.02)
    best = oracle.optimum(X, y, 1e-3, k=k)
    assert oracle.objective(TopPush(k=k).fit(X, y), X, y) == pytest.approx(best, abs=1e-3 * min(best, 1 - best))


@pytest.mark.parametrize("alpha", [0.01, 100])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_toppush_dual_agrees_with_the_svm_reduction(blobs, oracle, alpha, kernel):
    X, y = blobs(400, 300)
    X[:10] = X[10:20]
    gram = X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=0.003)
    model = TopPush(alpha, k=1, kernel=kernel, gamma=0.003).fit(X + 50, y)
    svm = SVC(kernel="precomputed", C=1e9, tol=1e-10).fit(gram + np.diag(y * alpha * y.sum() / 2), y)
    # libsvm holds the kernel in float32, so its dual value is the accurate one.
    beta, rows = svm.dual_coef_[0] / 2, svm.support_
    shortfalls = beta[y[rows]] * alpha * y.sum() / 2
    best = np.sum(shortfalls * (2 - shortfalls)) / y.sum() - alpha / 2 * beta @ gram[np.ix_(rows, rows)] @ beta
    reached = oracle.objective(model, X + 50, y, None if kernel == "linear" else gram)
    assert reached == pytest.approx(best, abs=1e-3 * min(best, 1 - best))


@pytest.mark.parametrize("alpha", [1e-5, 1e-3, 1])
def test_toppush_on_a_kernel_in_float32(blobs, oracle, alpha):
    X, y = blobs(1600, 12)
    gram = rbf_kernel(X, gamma=0.1)
    best = oracle.objective(TopPush(alpha, k=1, kernel="precomputed", tol=1e-5).fit(gram, y), gram, y, gram)
    reached = oracle.objective(TopPush(alpha, k=1, kernel="rbf", gamma=0.1).fit(X, y), X, y, gram)
    assert reached == pytest.approx(best, abs=1e-3 * min(best, 1 - best))


def test_float32_with_a_large_offset(blobs, oracle):
    X, y = blobs(3000, 60, share=0.02)
    X = (X * np.geomspace(1, 1e4, 60) + 1e5).astype(np.float32)
    centred = X - X.mean(axis=0, dtype=np.float64)
    best = oracle.objective(RankSVM(tol=1e-8).fit(centred, y), centred, y)
    assert oracle.objective(RankSVM().fit(X, y), X, y) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e5, 1e9])
def test_a_working_copy_in_float32_loses_nothing(blobs, oracle, monkeypatch, form, offset):
    X, y = blobs(3000, 60, share=0.02)
    X[y, 0] += 1
    best = oracle.objective(RankSVM(tol=1e-8).fit(X, y), X, y)
    monkeypatch.setattr(_feature_space, "MIN_COPIED_COST", 0)
    X[:, 0] += offset
    assert oracle.objective(RankSVM().fit(form(X), y), X, y) == pytest.approx(best, rel=1e-3)


def test_separable_data_with_more_features_than_rows(blobs, oracle):
    X, y = blobs(30, 400)
    for loss in LOSSES:
        best = oracle.optimum(oracle.features_of(X @ X.T), y, 1e-3, loss)
        assert oracle.objective(RankSVM(loss=loss).fit(X, y), X, y) <= 1.001 * best


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("kernel", "form"), [("linear", np.asarray), ("linear", sparse.csr_array), ("rbf", np.asarray)]
)
def test_pegasos(blobs, oracle, loss, kernel, form):
    X, y = blobs(50, 4)
    gram = rbf_kernel(X, gamma=0.3) if kernel == "rbf" else None
    model = RankSVM(0.05, loss=loss, kernel=kernel, gamma=0.3, solver="pegasos").fit(form(X), y)
    best = oracle.optimum(X if gram is None else oracle.features_of(gram), y, 0.05, loss)
    assert oracle.objective(model, X, y, gram) == pytest.approx(best, rel=3e-3)
    np.testing.assert_array_equal(clone(model).fit(form(X), y).decision_function(X), model.decision_function(X))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("alpha", [1e-4, 1e-2])
def test_nearly_hard_margins(blobs, oracle, loss, alpha):
    """At this size the solver goes through the dual. The same problem as a kernel does not."""
    X, y = blobs(700, 600, shift=4)
    X[:20], y[:20] = X[20:40], y[20:40]
    weights = np.arange(700) % 7 > 0
    model = RankSVM(alpha, loss=loss).fit(X + 10, y, weights)
    X, y = X[weights], y[weights]
    primal = RankSVM(alpha, loss=loss, kernel="precomputed", tol=1e-4).fit(X @ X.T, y)
    assert oracle.objective(model, X, y) == pytest.approx(oracle.objective(primal, X @ X.T, y, X @ X.T), rel=1e-3)
    assert model.n_iter_ < primal.n_iter_


@pytest.mark.parametrize("model", [RankSVM(), RankSVM(loss="hinge"), TopPush(k=40)], ids=repr)
def test_a_column_of_timestamps(blobs, oracle, model):
    X, y = blobs(100)
    X[:, 0] *= 1e7
    best = oracle.optimum(X, y, 1e-3, getattr(model, "loss", None), getattr(model, "k", None))
    X[:, 0] += 1.7e9
    assert oracle.objective(clone(model).fit(X, y), X, y) <= 1.001 * best


def test_sparse_data_too_large_to_factor(oracle):
    """With over 5,000 active rows and features, only the Hessian's diagonal corrects for their scales."""
    random = np.random.default_rng(0)
    X = sparse.random_array((6000, 6000), density=1e-3, format="csr", rng=random) * np.geomspace(1, 1000, 6000)
    y = np.arange(6000) < 300
    X = sparse.vstack([X, X], format="csr")
    y = np.r_[y, np.roll(y, 150)]
    model = RankSVM(1, max_iter=400).fit(X, y)
    assert oracle.objective(model, X, y) <= 1.001 * oracle.objective(RankSVM(1, tol=1e-5).fit(X, y), X, y)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("unit", "alpha"), [(1e-4, 1e-3), (1e-12, 1e-3), (1, 1e5)])
@pytest.mark.parametrize("warm_start", [False, True])
def test_ranksvm_still_ranks_when_the_gain_is_small(blobs, loss, unit, alpha, warm_start):
    """Where the penalty dominates, the optimum points from the negatives' mean to the positives'."""
    X, y = blobs()
    coef = RankSVM(alpha, loss=loss, warm_start=warm_start).fit(X * unit, ~y).fit(X * unit, y).coef_
    between_means = X[y].mean(axis=0) - X[~y].mean(axis=0)
    assert coef @ between_means > 0.99 * np.linalg.norm(coef) * np.linalg.norm(between_means)


@pytest.mark.parametrize("loss", LOSSES)
def test_ranksvm_makes_no_ranking_of_rounding(blobs, loss):
    X, _ = blobs()
    assert not RankSVM(loss=loss).fit(np.vstack([X, X, X]), np.arange(360) < 120).coef_.any()
