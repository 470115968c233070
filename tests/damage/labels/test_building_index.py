import numpy as np
import pandas as pd
import pytest

from toprank.damage.labels.building_index import BuildingIndex

DEGREE = 111_195


def street(ids, metres, side=7.0):
    return pd.DataFrame({"id": ids, "longitude": np.array(metres, float) / DEGREE, "latitude": 0.0, "side": side})


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        pytest.param(street(["0", "1", "2"], [0, 5, 10]), [0, 1, 2], id="unchanged"),
        pytest.param(street(["2", "0", "1"], [10, 0, 5]), [1, 2, 0], id="reordered"),
        pytest.param(street(["0", "1"], [5, 10]), [-1, 0, 1], id="first deleted, so positions shift"),
        pytest.param(street(["1", "0", "2"], [0, 5, 10]), [0, 1, 2], id="ids swapped"),
        pytest.param(street(["0", "1", "2"], [1.4, 6.4, 11.4]), [0, 1, 2], id="redrawn under the same ids"),
        pytest.param(street(["a", "b", "c"], [1.4, 6.4, 11.4]), [-1, -1, -1], id="renamed and moved"),
        pytest.param(street(["0", "1", "2"], [500, 505, 510]), [-1, -1, -1], id="another town"),
        pytest.param(street(["1"], [5], side=12.0), [-1, -1, -1], id="merged into a block"),
        pytest.param(street(["a", "b"], [4.5, 5.5]), [-1, -1, -1], id="two equally near"),
    ],
)
def test_a_record_finds_its_own_building_or_none(now, expected):
    assert BuildingIndex(now).find(street(["0", "1", "2"], [0, 5, 10])).tolist() == expected


def test_twins_and_shapeless_buildings_are_told_apart_by_id():
    table = street(["a", "b", "c", "d"], [0, 0, np.nan, np.nan])
    assert BuildingIndex(table).find(table[::-1]).tolist() == [3, 2, 1, 0]
    assert BuildingIndex(table).find(street(["e"], [np.nan])).tolist() == [-1]
