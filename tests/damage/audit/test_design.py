import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toprank.damage.audit.design import draw, strata_by_rank


@given(st.integers(1, 3000), st.integers(10, 400))
def test_a_sample_has_its_size_and_reaches_every_stratum(count, size):
    strata, size = strata_by_rank(count), min(size, count)
    sample = draw(strata, size, np.random.default_rng(0))
    assert len(set(sample)) == len(sample) == size
    assert set(strata[sample]) == set(strata)


def test_the_order_gives_no_rank_away():
    sample = draw(strata_by_rank(5000), 1000, np.random.default_rng(0))
    assert abs(np.corrcoef(sample, np.arange(1000))[0, 1]) < 0.1
