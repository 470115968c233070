"""The estimators as scikit-learn users meet them."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, balanced_accuracy_score, make_scorer, roc_auc_score, roc_curve
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from toprank.errors import InputError
from toprank.metrics import precision_at_k, roc_auc, scorer
from toprank.rankers import OneVsRestRanker, PairwiseRanker, RankerCV, RankSVM, TopPush, ranksvm_coef

MODELS = [RankSVM(), RankSVM(loss="hinge"), RankSVM(kernel="rbf"), TopPush(), TopPush(k=60), TopPush(kernel="rbf")]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)
both_rankers = pytest.mark.parametrize("ranker", [RankSVM, TopPush])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "model",
    [
        *[RankSVM(), RankSVM(kernel="rbf"), TopPush(), PairwiseRanker(), OneVsRestRanker(RankSVM())],
        *[RankerCV(ranker, alphas=[1, 0.01]) for ranker in (RankSVM(), PairwiseRanker())],
    ],
    ids=repr,
)
def test_scikit_learn_checks(model):
    results = check_estimator(model, on_fail=None)
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


@both_rankers
def test_pipeline_search_and_calibration(blobs, ranker):
    X, y = blobs(200, shift=3)
    search = GridSearchCV(make_pipeline(StandardScaler(), ranker()), {f"{ranker.__name__.lower()}__alpha": [0.01, 1]})
    assert search.set_params(scoring="roc_auc", cv=3).fit(X, y).best_score_ > 0.9
    assert roc_auc_score(y, CalibratedClassifierCV(ranker(), cv=3).fit(X, y).predict_proba(X)[:, 1]) > 0.9
    assert cross_val_score(ranker(kernel="precomputed"), X @ X.T, y, scoring="roc_auc", cv=3).mean() > 0.9


@each_model
def test_a_weight_equals_repeated_rows(blobs, model):
    X, y = blobs()
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    weighted = clone(model).fit(X, y, sample_weight=weights)
    repeated = clone(model).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-5)
    for name in ("k_", "gamma_"):
        assert getattr(weighted, name, 0) == pytest.approx(getattr(repeated, name, 0))


@each_model
@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, sparse.csc_matrix, sparse.coo_array, pd.DataFrame])
def test_every_form_of_input_gives_one_model(blobs, model, form):
    X, y = blobs()
    fitted = clone(model).fit(form(X), y)
    expected = clone(model).fit(X, y).decision_function(X)
    np.testing.assert_allclose(fitted.decision_function(form(X)), expected, atol=1e-3)
    np.testing.assert_allclose(fitted.decision_function(X), expected, atol=1e-3)


@both_rankers
@pytest.mark.parametrize("labels", [("fine", "wrecked"), (-1, 1), (2.0, 7.0), (False, True)])
def test_predict_is_the_sign_at_the_best_balanced_accuracy(blobs, ranker, labels):
    X, y = blobs()
    model = ranker().fit(X, pd.Series(np.array(labels)[y.astype(int)]))
    scores = model.decision_function(X)
    assert model.predict(X).tolist() == [labels[int(score > 0)] for score in scores]
    false_rate, true_rate, _ = roc_curve(y, scores)
    assert balanced_accuracy_score(y, scores > 0) == pytest.approx((1 + max(true_rate - false_rate)) / 2)


@both_rankers
def test_sparse_input_stays_sparse(ranker):
    X = sparse.random_array((1000, 100_000), density=2e-4, format="csr", rng=0)
    y = np.arange(1000) < 100
    tracemalloc.start()
    model = ranker().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert roc_auc_score(y, model.decision_function(X)) == 1


@pytest.mark.parametrize("model", MODELS[:3] + [TopPush(k=60)], ids=repr)  # noqa: RUF005
def test_warm_starts_reach_the_same_optimum_sooner(blobs, model):
    X, y = blobs(300)
    warm, iterations = clone(model).set_params(warm_start=True), np.zeros(2)
    for alpha in np.geomspace(0.1, 0.01, 6):
        cold = clone(model).set_params(alpha=alpha).fit(X, y)
        warm.set_params(alpha=alpha).fit(X, y)
        assert np.corrcoef(warm.decision_function(X), cold.decision_function(X))[0, 1] > 0.995
        iterations += warm.n_iter_, cold.n_iter_
    assert iterations[0] < iterations[1]
    assert warm.fit(X[:200, :3], y[:200]).decision_function(X[:, :3]).shape == (300,)


@both_rankers
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_low_rank_kernel_ranks_like_the_exact_one(ranker, kernel):
    X = np.random.default_rng(0).standard_normal((2600, 3))
    y = np.linalg.norm(X, axis=1) < 0.9
    exact, low = (ranker(kernel=kernel, kernel_memory=memory).fit(X[:1600], y[:1600]) for memory in (1000, 1))
    assert (exact.approximate_, low.approximate_) == (False, True)
    assert len(low.support_) <= 1e6 / (4 * 1600)
    for model in (exact, low):
        assert roc_auc_score(y[1600:], model.decision_function(X[1600:])) > 0.99
    assert np.corrcoef(exact.decision_function(X), low.decision_function(X))[0, 1] > 0.99


def test_default_gamma_is_scikit_learns(blobs):
    X, y = blobs()
    assert RankSVM(kernel="rbf").fit(X + 3, y).gamma_ == pytest.approx(1 / (5 * X.var()))


@pytest.mark.parametrize("model", [*MODELS, RankSVM(solver="pegasos")], ids=repr)
def test_running_out_of_iterations_warns(blobs, model):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        clone(model).set_params(max_iter=1).fit(*blobs(shift=3))


@each_model
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_missing_values_are_refused_even_at_weight_zero(blobs, model, bad, form):
    X, y = blobs()
    X[3, 1] = bad
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        clone(model).fit(form(X), y, sample_weight=np.arange(len(y)) != 3)


@both_rankers
def test_bad_labels_and_weights(blobs, ranker):
    X, y = blobs()
    for labels, weights, message in [
        (np.ones(120), None, "only one class"),
        (y, y, "only one class"),
        (np.where(y, "yes", None), None, "none missing"),
        (np.arange(120) % 3, None, "OneVsRestRanker"),
        (y, -np.ones(120), "not negative"),
        (y, np.ones(3), "one value for each"),
    ]:
        with pytest.raises(InputError, match=message):
            ranker().fit(X, labels, weights)


@pytest.mark.parametrize(
    ("ranker", "name", "value"),
    [
        *[(RankSVM, name, "x") for name in ("alpha", "loss", "kernel", "solver", "gamma")],
        *[(TopPush, name, -1) for name in ("alpha", "k", "tol", "max_iter", "gamma", "degree", "coef0")],
        (TopPush, "k", 500),
    ],
)
def test_bad_settings_are_named(blobs, ranker, name, value):
    with pytest.raises(InputError, match=f"^{name} must be .* Got {value!r}"):
        ranker(**{name: value}).fit(*blobs())


def test_bad_precomputed_kernels(blobs):
    X, y = blobs()
    for matrix, message in [
        (X, "square"),
        (np.where(np.eye(120, k=7), np.nan, X @ X.T), "NaN"),
        (rbf_kernel(X, X[::-1]), "symmetric"),
        (euclidean_distances(X), "distances"),
    ]:
        with pytest.raises(InputError, match=message):
            RankSVM(kernel="precomputed").fit(matrix, y)


def test_the_plain_function_matches_the_estimator(blobs):
    X, y = blobs(600, 300)
    X, weights = X.astype(np.float32), np.linspace(1, 2, 600)
    np.testing.assert_array_equal(ranksvm_coef(X, y, 0.1, sample_weight=weights), RankSVM(0.1).fit(X, y, weights).coef_)
    gram = X @ X.T
    by_rows = X.T @ ranksvm_coef(gram, y, 0.1, tol=1e-8, precomputed=True)
    np.testing.assert_allclose(by_rows, ranksvm_coef(X, y, 0.1, tol=1e-8), atol=1e-3)
    with pytest.raises(InputError, match="True and False"):
        ranksvm_coef(X, 2 * y - 1)


def test_imports_stay_light():
    script = """
import sys, toprank
assert "numpy" not in sys.modules
import numpy as np, toprank.metrics, toprank.evaluation.folds
from toprank.rankers import ranksvm_coef
X = np.random.default_rng(0).random((2000, 500), dtype=np.float32)
ranksvm_coef(X, X[:, 0] > 0.8, 0.1)
assert not {"sklearn", "scipy", "numba"} & set(sys.modules)
toprank.RankSVM().fit(X, X[:, 0] > 0.8)
assert not {"numba", "rasterio", "geopandas", "onnxruntime"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_warm_start_of_the_dual_survives_new_labels(blobs):
    X, y = blobs(350, 300)
    warm = TopPush(1, warm_start=True).fit(X, y)
    for alpha, labels in [(0.5, y), (0.5, y[::-1])]:
        cold = TopPush(alpha).fit(X, labels)
        np.testing.assert_allclose(warm.set_params(alpha=alpha).fit(X, labels).coef_, cold.coef_, atol=1e-3)


@both_rankers
@pytest.mark.parametrize("words", [("intact", "destroyed"), ("ok", "fraud"), ("no", "Yes")])
def test_the_alphabet_never_puts_the_common_class_on_top(blobs, ranker, words):
    X, rare = blobs(shift=3)
    y = pd.Series(np.take(words, rare))
    with pytest.raises(InputError, match=f"pos_label='{words[1]}'"):
        ranker().fit(X, y)
    model = make_pipeline(StandardScaler(with_std=False), ranker(pos_label=words[1])).fit(X, y)
    scores = ranker().fit(X, rare).decision_function(X)
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-3)
    assert model.predict(X).tolist() == np.take(words, scores > 0).tolist()
    assert scorer(precision_at_k, k=40)(model, X, y) == precision_at_k(rare, scores, 40) < 0.7
    assert scorer(roc_auc)(model, X, y) == model.score(X, y) == pytest.approx(roc_auc_score(rare, scores))
    assert ranker(pos_label=words[0]).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("labels", [("ok", "fraud"), (1, 0)])
def test_tools_that_would_invert_the_ranking_are_refused(blobs, labels):
    X, rare = blobs(shift=3)
    y, model = np.take(labels, rare), make_pipeline(StandardScaler(), RankSVM(pos_label=labels[1]))
    for scoring in ("roc_auc", ["accuracy", "roc_auc"]):
        with pytest.raises(InputError, match="as positive"):
            GridSearchCV(model, {}, scoring=scoring, refit=False, error_score="raise").fit(X, y)
    for method in ("sigmoid", "isotonic", "temperature"):
        with pytest.raises(InputError, match="pos_label"):
            CalibratedClassifierCV(model, method=method).fit(X, y)
    told = make_scorer(average_precision_score, response_method="decision_function", pos_label=labels[1])
    expected = cross_val_score(RankSVM(), X, rare, scoring="average_precision")
    np.testing.assert_allclose(cross_val_score(RankSVM(pos_label=labels[1]), X, y, scoring=told), expected)


@both_rankers
def test_pos_label_must_be_a_label(blobs, ranker):
    with pytest.raises(InputError, match="pos_label must be one of"):
        ranker(pos_label="yes").fit(*blobs())


def test_a_default_grid_search_tunes_for_auc(blobs):
    searches = [GridSearchCV(RankSVM(), {"alpha": [0.01, 10]}, scoring=scoring) for scoring in (None, "roc_auc")]
    np.testing.assert_allclose(*(search.fit(*blobs()).cv_results_["mean_test_score"] for search in searches))


def test_weights_reach_several_scorers(blobs):
    X, y = blobs()
    scoring = {"ours": scorer(roc_auc), "theirs": "roc_auc"}
    search = GridSearchCV(RankSVM(), {"alpha": [1]}, scoring=scoring, refit="ours")
    results = search.fit(X, y, sample_weight=1 + np.arange(120) % 5).cv_results_
    assert results["mean_test_ours"] == pytest.approx(results["mean_test_theirs"])
