import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from toprank.designs.ranking import Settings, fit_weights, rank_held_out
from toprank.progress import no_progress
from toprank.rankers import TopPush


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("ranker", ["pooled", "ranksvm", "toppush"])
def test_a_folds_own_labels_never_reach_its_scores(ranker, monkeypatch):
    rows, members, settings = noise(60, 8), np.arange(60)[:, None] % 3 == np.arange(3), Settings(ranker=ranker)
    first = rank_held_out(rows, members, np.arange(60), settings, no_progress)
    monkeypatch.setattr("toprank.designs.ranking.grouped_folds", lambda *_: first.folds)
    held = first.folds == 0
    members[held] = np.roll(members[held], 1, axis=1)
    second = rank_held_out(rows, members, np.arange(60), settings, no_progress)
    assert np.array_equal(first.scores[held], second.scores[held])
    assert not np.allclose(first.scores[~held], second.scores[~held])


def test_copies_cannot_be_recognised():
    groups = np.repeat(np.arange(100), 3)
    members = groups[:, None] % 2 == np.arange(2)
    held_out = rank_held_out(noise(100, 200)[groups], members, groups, Settings(), no_progress)
    assert roc_auc_score(members[:, 0], held_out.scores[:, 0]) < 0.7


def test_a_zero_optimum_spares_the_other_classes():
    rows, members = noise(90, 2), np.arange(90)[:, None] % 3 == np.arange(3)
    rows[members[:, 0]] += 9
    weights = fit_weights(rows, members, Settings(ranker="toppush", k=1, alpha=10))
    np.testing.assert_allclose(weights[0], TopPush(10, k=1).fit(rows, members[:, 0]).coef_, rtol=0.02)
    assert not weights[1:].any()


def test_a_small_class_gains_from_a_large_one_like_it():
    labels = np.tile(np.repeat([0, 1, 2], [10, 200, 400]), 2)
    rows, members = noise(len(labels), 100), labels[:, None] == np.arange(3)
    rows[labels < 2, :4] += 0.6
    train, test = slice(610), slice(610, None)
    plain, pooled = (
        fit_weights(rows[train], members[train], Settings(ranker=name))[0] for name in ("ranksvm", "pooled")
    )
    alike = members[test, 1]
    assert roc_auc_score(alike, rows[test] @ pooled) > roc_auc_score(alike, rows[test] @ plain) + 0.05
