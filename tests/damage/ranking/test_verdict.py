import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toprank.damage.ranking.verdict import threshold, verdicts


@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), min_size=1, max_size=25))
def test_no_cut_gets_fewer_labels_wrong(pairs):
    scores, labels = np.array(pairs, float).T
    cut = threshold(scores, labels)
    if len(set(labels)) == 1:
        assert cut is None
    else:
        assert ((scores >= cut) != labels).sum() == min(((scores >= other) != labels).sum() for other in range(-4, 6))


def test_a_label_overrules_the_score_and_an_unseen_building_has_no_verdict():
    scores, labels = np.array([[2, 2, 0, 0, np.nan, np.nan], [0, np.nan, 1, np.nan, 1, np.nan]])
    np.testing.assert_array_equal(verdicts(scores, labels, 1), [0, 1, 1, 0, 1, np.nan])
