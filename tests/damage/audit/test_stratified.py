import numpy as np
import pytest
from scipy.stats import hypergeom

from toprank.damage.audit.design import allocate, strata_by_rank
from toprank.damage.audit.stratified import Tally

COUNT = 3000
POSITION = np.arange(COUNT) / COUNT
TOWNS = {
    "good ranking": 0.9 * np.exp(-POSITION / 0.12),
    "useless ranking": np.full(COUNT, 0.1),
    "rare and missed": np.full(COUNT, 0.004),
    "one at the bottom": np.arange(COUNT) == COUNT - 1,
    "none": np.zeros(COUNT),
    "all": np.ones(COUNT),
}


@pytest.mark.parametrize("chances", TOWNS.values(), ids=TOWNS)
def test_the_estimate_is_unbiased_and_its_interval_covers(chances):
    random, strata = np.random.default_rng(0), strata_by_rank(COUNT)
    sizes, destroyed = np.bincount(strata), np.bincount(strata, random.random(COUNT) < chances).astype(int)
    drawn, truth = allocate(sizes, 200), destroyed.sum()
    samples = random.hypergeometric(destroyed, sizes - destroyed, drawn, (500, len(sizes)))
    values, lows, highs = np.array([Tally(sizes, drawn, hits).total() for hits in samples]).T
    assert np.mean((lows <= truth) & (truth <= highs)) >= 0.93
    assert abs(values.mean() - truth) <= 4 * values.std() / np.sqrt(len(values))
    assert (lows >= samples.sum(axis=1)).all()


@pytest.mark.parametrize("hits", [0, 1, 10, 60])
def test_one_stratum_is_close_to_the_exact_interval(hits):
    totals = np.arange(2001)
    exact = totals[
        (hypergeom.cdf(hits, 2000, totals, 100) > 0.025) & (hypergeom.sf(hits - 1, 2000, totals, 100) > 0.025)
    ]
    figure = Tally(*np.array([[2000], [100], [hits]])).total()
    assert [figure.low, figure.high] == pytest.approx(exact[[0, -1]], abs=12)


def test_a_census_is_exact_and_an_unsampled_stratum_is_unknown():
    assert Tally(*np.array([[5, 9], [5, 9], [2, 1]])).total() == (3, 3, 3)
    assert Tally(*np.array([[5, 9], [5, 0], [2, 0]])).total() == (2, 2, 11)
    assert Tally(*np.array([[5, 9], [5, 9], [3, 1]])).share_in_first(1) == (0.75, 0.75, 0.75)
