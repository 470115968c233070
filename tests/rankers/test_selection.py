import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from toprank import RankerCV, RankSVM, TopPush, ZeroOptimumError
from toprank.errors import InputError
from toprank.metrics import average_precision, scorer


@pytest.mark.parametrize("ranker", [RankSVM, TopPush])
def test_agrees_with_a_grid_search(blobs, ranker):
    X, y = blobs(150, 3)
    model, folds, scoring = ranker(kernel="rbf", tol=1e-6), StratifiedKFold(3), scorer(average_precision)
    ours = RankerCV(model, alphas=[1e-3, 0.1], gammas=[0.1, 3], cv=folds, scoring=scoring).fit(X, y)
    grid = GridSearchCV(model, {"alpha": [0.1, 1e-3], "gamma": [0.1, 3]}, cv=folds, scoring=scoring).fit(X, y)
    np.testing.assert_allclose(ours.cv_scores_.mean(axis=2).T.ravel(), grid.cv_results_["mean_test_score"], atol=5e-3)
    assert {"alpha": ours.alpha_, "gamma": ours.gamma_} == grid.best_params_
    np.testing.assert_allclose(ours.decision_function(X), grid.decision_function(X))
    np.testing.assert_array_equal(ours.predict(X), grid.predict(X))


def test_groups_keep_copies_out_of_the_test_folds(blobs):
    X, y = (np.repeat(part, 3, axis=0) for part in blobs(80, 100, shift=0))
    search = RankerCV(RankSVM(), alphas=[1])
    assert search.fit(X, y).cv_scores_.mean() > 0.95
    assert search.fit(X, y, groups=np.arange(240) // 3).cv_scores_.mean() < 0.7


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_must_keep_groups_whole(blobs):
    groups = np.arange(120) % 12
    assert RankerCV(RankSVM(), cv=GroupKFold(3)).fit(*blobs(), groups=groups).cv_scores_.shape == (1, 6, 3)
    with pytest.raises(InputError, match="splits a group"):
        RankerCV(RankSVM(), cv=StratifiedKFold(3)).fit(*blobs(), groups=groups)


def test_precomputed_kernel_and_weights(blobs):
    X, y = blobs()
    weights = np.arange(120) % 3
    linear = RankerCV(RankSVM(tol=1e-8)).fit(X, y, weights)
    precomputed = RankerCV(RankSVM(tol=1e-8, kernel="precomputed")).fit(X @ X.T, y, weights)
    np.testing.assert_allclose(linear.cv_scores_, precomputed.cv_scores_)
    assert linear.gamma_ is None
    assert linear.coef_.shape == (5,)


def test_errors(blobs):
    with pytest.raises(InputError, match="more rows"):
        RankerCV(RankSVM()).fit(*blobs(share=0.01))
    with pytest.raises(InputError, match="alphas must be"):
        RankerCV(RankSVM(), alphas=[0]).fit(*blobs())
    with pytest.raises(ZeroOptimumError, match="auto"):
        RankerCV(TopPush(k=1)).fit(*blobs(shift=0.2))


def test_a_pipeline_agrees_with_a_grid_search(blobs):
    X, y = blobs(150, 30)
    table = pd.DataFrame(X).add_prefix("x").assign(town=np.tile(["a", "b", "c"], 50))
    columns = make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler())
    pipeline, folds = make_pipeline(columns, SelectKBest(k=8), RankSVM(tol=1e-8)), StratifiedKFold(3)
    ours = RankerCV(pipeline, alphas=[1e-3, 10], cv=folds).fit(table, y)
    grid = GridSearchCV(pipeline, {"ranksvm__alpha": [10, 1e-3]}, cv=folds).fit(table, y)
    assert (ours.best_params_, ours.best_index_) == (grid.best_params_, grid.best_index_)
    assert ours.best_score_ == pytest.approx(grid.best_score_)
    results = pd.DataFrame(ours.cv_results_)
    pd.testing.assert_frame_equal(results, pd.DataFrame(grid.cv_results_)[results.columns])
    np.testing.assert_allclose(ours.decision_function(table), grid.decision_function(table))
    assert ours.score(table, y) == grid.score(table, y)


@pytest.mark.parametrize("scoring", [None, "roc_auc", scorer(average_precision)], ids=str)
def test_the_search_follows_pos_label(blobs, scoring):
    X, rare = blobs()
    words = RankerCV(RankSVM(pos_label="fraud"), scoring=scoring, cv=GroupKFold(3))
    words.fit(X, np.where(rare, "fraud", "ok"), groups=np.arange(120))
    flags = RankerCV(RankSVM(), scoring=scoring, cv=GroupKFold(3)).fit(X, rare, groups=np.arange(120))
    np.testing.assert_allclose(words.cv_scores_, flags.cv_scores_)
    with pytest.raises(InputError, match="pos_label"):
        RankerCV(RankSVM(), scoring=scoring).fit(X, np.where(rare, "fraud", "ok"))


def test_scikit_learns_scorers_get_the_weights(blobs):
    weights = 1 + np.arange(120) % 5
    ours, theirs = (RankerCV(RankSVM(), scoring=name) for name in (scorer(average_precision), "average_precision"))
    np.testing.assert_allclose(ours.fit(*blobs(), weights).cv_scores_, theirs.fit(*blobs(), weights).cv_scores_)
