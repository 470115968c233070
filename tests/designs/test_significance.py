import numpy as np
import pytest

from toprank.designs import significance
from toprank.designs.ranking import RIDGE, whitened
from toprank.designs.significance import MAX_P_VALUE, auc_p_value, held_out_interval, permutation_p_values
from toprank.progress import no_progress


def test_the_statistic_is_a_ridge_fit():
    random = np.random.default_rng(0)
    rows, labels = random.standard_normal((40, 6)).astype(np.float32), random.integers(3, size=40)
    centred = rows - rows.mean(axis=0)
    hat = centred @ np.linalg.solve(centred.T @ centred + RIDGE * rows.var(axis=0).sum() * np.eye(6), centred.T)
    np.fill_diagonal(hat, 0)
    expected = [hat[np.ix_(labels == label, labels == label)].sum() for label in range(3)]
    np.testing.assert_allclose(
        significance._statistics(whitened(rows), labels, np.arange(3), random)[0], expected, atol=1e-4
    )


def test_p_values_are_uniform_without_a_trend(monkeypatch):
    monkeypatch.setattr(significance, "PERMUTATIONS", 199)
    random = np.random.default_rng(0)
    rows, labels = random.standard_t(3, (80, 10)).astype(np.float32), np.repeat(np.arange(4), [4, 10, 26, 40])
    runs = [
        permutation_p_values(rows, random.permutation(labels), np.arange(4), seed, no_progress) for seed in range(200)
    ]
    smallest = np.min(runs, axis=1)
    assert (smallest <= MAX_P_VALUE).sum() <= 10
    assert 0.4 < (smallest <= 0.5).mean() < 0.6


def test_plain_classes_get_no_trend_from_a_striking_one():
    rows, labels = np.random.default_rng(0).standard_normal((900, 5)).astype(np.float32), np.arange(900) % 3
    rows[labels == 1, 0] += 6
    assert list(permutation_p_values(rows, labels, np.arange(3), 0, no_progress) <= MAX_P_VALUE) == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("copies", [3, 20])
def test_copies_do_not_narrow_the_interval(copies):
    member = np.arange(200) < 60
    scores = np.random.default_rng(0).standard_normal(200) + member
    rows = np.repeat(np.arange(200), copies)
    once, repeated = (
        held_out_interval(member, scores, np.arange(200)),
        held_out_interval(member[rows], scores[rows], rows),
    )
    np.testing.assert_allclose(repeated, once, atol=0.003)


def test_the_p_value_of_an_auc_agrees_with_its_interval():
    member = np.arange(200) < 60
    scores = np.random.default_rng(0).standard_normal(200)
    intervals = [held_out_interval(member, scores + shift * member, np.arange(200)) for shift in np.linspace(0, 1, 21)]
    clear = [interval.low > 0.5 for interval in intervals]
    assert set(clear) == {True, False}
    assert [auc_p_value(interval) <= MAX_P_VALUE for interval in intervals] == clear
