import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from toprank import RankSVM, TopPush, ZeroOptimumError
from toprank.errors import ToprankError


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e6])
@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_zero_optimum_is_an_error_that_says_what_to_do(blobs, alpha, kernel):
    with pytest.raises(ZeroOptimumError, match=r'k=1 .* w = 0.*k="auto"') as caught:
        TopPush(alpha, k=1, kernel=kernel, degree=1).fit(*blobs(400, shift=1))
    assert isinstance(caught.value, ToprankError)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("k", [1, "auto"])
@pytest.mark.parametrize("alpha", [1e-3, 1e3, 1e9])
def test_a_small_gain_at_a_large_alpha_is_not_zero(blobs, k, alpha):
    X, y = blobs(shift=5)
    model = TopPush(alpha, k=k).fit(X, y)
    assert model.k_ == 1
    assert roc_auc_score(y, model.decision_function(X)) > 0.99


@pytest.mark.parametrize("weight", [1, 1 / 500])
def test_auto_raises_k_and_ranks_as_well_as_ranksvm(blobs, oracle, weight):
    X, y = blobs(3000, shift=1.2)
    model = TopPush().fit(X[:500], y[:500], np.full(500, weight))
    assert 10 < model.k_ / weight < (~y[:500]).sum()
    reference = roc_auc_score(y[500:], RankSVM().fit(X[:500], y[:500]).decision_function(X[500:]))
    assert roc_auc_score(y[500:], model.decision_function(X[500:])) > reference - 0.02
    again = TopPush(k=model.k_).fit(X[:500], y[:500], np.full(500, weight))
    np.testing.assert_allclose(again.coef_, model.coef_, atol=0.02)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("place", range(5))
def test_auto_withstands_a_row_that_is_far_too_large(blobs, positive, place):
    X, y = blobs(3000, 8, shift=1.2)
    X[np.flatnonzero(y == positive)[place]] *= 10_000
    pushed, paired = (model.fit(X[:500], y[:500]).score(X[500:], y[500:]) for model in (TopPush(), RankSVM()))
    assert pushed > paired - 0.02


def test_auto_raises_k_for_an_approximate_kernel(blobs, oracle):
    X, y = blobs(5000, 6, share=0.05, shift=2.5)
    model = TopPush(kernel="rbf", kernel_memory=5).fit(X[:3000], y[:3000])
    assert model.approximate_
    assert model.k_ > 1
    at_one = TopPush(kernel="rbf", kernel_memory=5, k=1).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > at_one.score(X[3000:], y[3000:]) + 0.03
    tight = TopPush(kernel="rbf", kernel_memory=5, k=model.k_, tol=1e-6).fit(X[:3000], y[:3000])
    gram = rbf_kernel(X[:3000], gamma=model.gamma_)
    reached, best = (oracle.objective(fitted, X[:3000], y[:3000], gram) for fitted in (model, tight))
    assert reached == pytest.approx(best, rel=1e-3)


def test_k_of_one_is_the_highest_negative_at_any_scale_of_weights(blobs):
    X, y = blobs(shift=4)
    np.testing.assert_allclose(TopPush(k=1).fit(X, y, np.full(120, 0.01)).coef_, TopPush(k=1).fit(X, y).coef_)


@pytest.mark.parametrize("value", [0, 0.1])
def test_features_without_information_warn(value):
    with pytest.warns(UserWarning, match="same mean"):
        model = TopPush().fit(np.full((20, 3), value), np.arange(20) < 7)
    assert not model.coef_.any()
    assert not model.predict(np.ones((2, 3))).any()


def test_means_that_differ_only_by_rounding_count_as_equal():
    X, y = np.array([[0.1], [0.2], [0.6], [0.3], [0.3]]), np.arange(5) < 3
    with pytest.raises(ZeroOptimumError):
        TopPush(k=2).fit(X, y)
