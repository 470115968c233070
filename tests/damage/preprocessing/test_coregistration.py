import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toprank.damage.imagery.grid import Box
from toprank.damage.preprocessing.coregistration import PATCH, ShiftWarp, smooth_field


@pytest.mark.parametrize("date", ["pre", "post"])
def test_either_date_may_be_twenty_metres_out(village, tmp_path, date):
    moved = village.transform @ village.transform.translation(32, -24)
    table = village.rank(**{date: village.write(tmp_path / "moved.tif", getattr(village, date), transform=moved)})
    found = next(image["misregistration_m"] for image in table.attrs["imagery"] if image["role"] == date)
    assert (found["east"], found["north"]) == pytest.approx((16, 12), abs=2.5)
    assert village.agreement(table) > 0.9
    assert village.auc(table) > 0.99


@pytest.mark.parametrize("shift", ["auto", "-7,5"])
def test_footprints_off_the_roofs_are_corrected_but_not_moved(village, shift):
    buildings = village.buildings.set_geometry(village.buildings.translate(7, -5))
    table = village.rank(buildings=buildings, footprint_shift=shift)
    assert table.attrs["footprint_shift_m"] == pytest.approx({"east": -7, "north": 5}, abs=1)
    assert village.agreement(table) > 0.95
    assert table["geometry"][buildings["id"]].tolist() == buildings.geometry.tolist()
    assert village.clean.attrs["footprint_shift_m"] == {"east": 0, "north": 0}


def test_the_field_follows_a_slope_and_ignores_false_matches():
    random = np.random.default_rng(0)
    places = np.mgrid[:12, :12].reshape(2, -1).T * float(PATCH)
    true = places @ [[0.01, -0.004], [0.003, 0.012]] - 20
    measured = true + random.normal(0, 1, true.shape)
    wrong = random.random(len(places)) < 0.2
    measured[wrong] = random.uniform(-50, 50, (wrong.sum(), 2))
    field = smooth_field(places, measured, np.where(wrong, 4.6, 7.0))
    assert np.abs(field[:, 2:] - true).max() < 3
    assert not len(smooth_field(places, measured, np.full(len(places), 3.0)))


@given(st.integers(-300, 300), st.integers(-300, 300), st.integers(1, 200), st.integers(1, 200))
def test_a_chip_is_moved_exactly_as_the_window_around_it(top, left, height, width):
    field = np.array([[-200, -200, 9, -4], [100, 300, -6, 11], [400, 0, 2, 2]], float)

    def moved(box):
        move = ShiftWarp(field, box)
        rows, columns = np.mgrid[move.source.top : move.source.bottom, move.source.left : move.source.right]
        return move(rows * 10_000 + columns)

    chip, window = Box(top, left, top + height, left + width), Box(-320, -320, 512, 512)
    assert np.array_equal(moved(chip), moved(window)[chip.inside(window)])
