import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from toprank import OneVsRestRanker, RankSVM, TopPush, ZeroOptimumError
from toprank.errors import InputError


@pytest.fixture
def animals():
    random = np.random.default_rng(0)
    kinds = random.integers(5, size=200)
    return random.standard_normal((200, 8)) + 2 * np.eye(8)[kinds], np.array(["ant", "bee", "cat", "dog", "eel"])[kinds]


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (RankSVM(), pd.DataFrame),
        (RankSVM(loss="hinge"), sparse.csr_array),
        (TopPush(), np.asarray),
        (TopPush(kernel="rbf"), sparse.csr_array),
        (RankSVM(kernel="poly"), np.asarray),
        (RankSVM(kernel="precomputed"), lambda X: X @ X.T),
    ],
)
def test_equals_separate_fits(animals, model, form):
    X, y = form(animals[0]), animals[1]
    weights, steps = np.arange(200) % 3, []
    together = OneVsRestRanker(model).fit(X, y, weights, progress=lambda *step: steps.append(step[1:]))
    apart = np.array([clone(model).fit(X, y == kind, weights).decision_function(X) for kind in np.unique(y)]).T
    np.testing.assert_allclose(together.decision_function(X), apart, atol=1e-4)
    np.testing.assert_allclose(together.estimators_[2].decision_function(X), apart[:, 2], atol=1e-4)
    assert together.predict(X).tolist() == np.unique(y)[apart.argmax(axis=1)].tolist()
    assert steps == [(done, 5) for done in range(1, 6)]


def test_overlapping_classes_as_a_table(animals):
    X, y = animals
    table = np.column_stack([y == "ant", y < "cat"])
    model = OneVsRestRanker(RankSVM()).fit(X, table)
    np.testing.assert_allclose(model.coef_[1], RankSVM().fit(X, y < "cat").coef_)
    assert (model.predict(X) == table).mean() > 0.8


def test_errors(animals):
    X, y = animals
    with pytest.raises(ZeroOptimumError, match=r"Class [a-z]{3}: With k=1"):
        OneVsRestRanker(TopPush(k=1)).fit(X[:, 5:], y)
    with pytest.raises(InputError, match="continuous"):
        OneVsRestRanker(RankSVM()).fit(X, X[:, 0])


def test_a_sparse_table_of_classes(animals):
    X, y = animals
    table = sparse.csr_array(y[:, None] == np.unique(y))
    model = OneVsRestRanker(RankSVM())
    np.testing.assert_array_equal(clone(model).fit(X, table).coef_, model.fit(X, y).coef_)


@pytest.mark.parametrize("ranker", [RankSVM(), TopPush(pos_label="fraud")], ids=repr)
def test_two_classes_work_with_scorers_and_calibration(blobs, ranker):
    X, rare = blobs(shift=3)
    model, y = OneVsRestRanker(ranker), np.where(rare, "fraud", "ok")
    assert cross_val_score(model, X, y, scoring="roc_auc", cv=3).min() > 0.9
    assert roc_auc_score(rare, CalibratedClassifierCV(model, cv=3).fit(X, y).predict_proba(X)[:, 0]) > 0.9


def test_score_is_the_mean_auc(animals):
    X, y = animals
    model = OneVsRestRanker(RankSVM()).fit(X, y)
    assert model.score(X, y) == pytest.approx(roc_auc_score(y[:, None] == model.classes_, model.decision_function(X)))
