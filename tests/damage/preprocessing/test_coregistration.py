import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import rotate

from toprank.damage.imagery.grid import Box
from toprank.damage.preprocessing.coarse_offsets import _is_clear
from toprank.damage.preprocessing.coregistration import PATCH, ShiftWarp, smooth_field
from toprank.damage.preprocessing.offset_search import MATCH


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
    assert table.attrs["footprint_shift_m"] == pytest.approx({"east": -7, "north": 5}, abs=1.1)
    assert village.agreement(table) > 0.95
    assert table["geometry"][buildings["id"]].tolist() == buildings.geometry.tolist()
    assert village.clean.attrs["footprint_shift_m"] == {"east": 0, "north": 0}


def moved(village, east, north=0):
    return village.transform @ village.transform.translation(2 * east, -2 * north)


@pytest.mark.parametrize(("date", "east", "north"), [("pre", 50, 0), ("post", -90, 110), ("post", 0, 9)])
def test_a_grossly_misplaced_image_is_moved_back(village, tmp_path, date, east, north):
    image = village.write(tmp_path / "a.tif", getattr(village, date), transform=moved(village, east, north))
    table = village.rank(**{date: image})
    assert (table["status"] == "scored").all()
    assert village.agreement(table) > 0.9
    assert not table.attrs["alarms"]


def test_footprints_that_are_a_little_out_still_tell_which_image_is_right(village, tmp_path):
    buildings = village.buildings.set_geometry(village.buildings.translate(0, 7))
    pre = village.write(tmp_path / "a.tif", village.pre, transform=moved(village, 50))
    table = village.rank(buildings=buildings, pre=pre)
    [note] = [note for note in table.attrs["notes"] if "misplaced" in note]
    assert note.startswith("The pre image")
    assert table.attrs["footprint_shift_m"]["east"] == 0
    assert village.auc(table) > 0.99


@pytest.mark.parametrize(("peaks", "believed"), [([8], 1), ([8, 9, 4, 4], 2), ([8, *[4] * 9], 0), ([20, *[4] * 9], 1)])
def test_one_faint_match_among_many_blocks_is_chance(peaks, believed):
    matches = np.array([((0, block), (0, 1), (0, 20), peak) for block, peak in enumerate(peaks)], MATCH)
    assert _is_clear(matches).sum() == believed


def test_a_faint_match_moves_nothing_far():
    found = [((0, 0), (0, 1), (0, 4), 8), ((0, 0), (0, 2), (0, 176), 8), ((0, 0), (0, 3), (0, 176), 15)]
    assert _is_clear(np.array(found, MATCH)).tolist() == [True, False, True]


@pytest.mark.parametrize("has_pre", [True, False])
def test_grossly_misplaced_footprints_are_found(village, has_pre):
    buildings = village.buildings.set_geometry(village.buildings.translate(-120, 80))
    table = village.rank(buildings=buildings, pre=village.files.pre if has_pre else None)
    assert table.attrs["footprint_shift_m"] == pytest.approx({"east": 120, "north": -80}, abs=2.5)
    assert table["score"].notna().all()
    assert village.auc(table) > 0.98


@pytest.mark.parametrize("date", ["pre", "post"])
def test_one_misplaced_tile_is_moved_alone(village, tmp_path, date):
    pixels = getattr(village, date)
    village.write(tmp_path / "a.tif", pixels[:, :, :288], transform=moved(village, 0, -40))
    village.write(tmp_path / "b.tif", pixels[:, :, 288:], transform=moved(village, 144))
    table = village.rank(**{date: tmp_path})
    assert table["score"].notna().all()
    assert village.auc(table) > 0.99
    assert any(f"Part of the {date} image" in note for note in table.attrs["notes"])


def test_an_undated_hazy_tile_is_normalised_apart(village, tmp_path):
    village.write(tmp_path / "a.tif", (village.post[:, :, :256] * 0.5 + 100).astype("uint8"))
    village.write(tmp_path / "b.tif", village.post[:, :, 256:], transform=moved(village, 128))
    table = village.rank(post=tmp_path)
    assert len(table.attrs["imagery"]) == 3
    assert village.agreement(table) > 0.9


def test_bare_points_cannot_tell_which_image_is_misplaced_and_the_run_says_so(village, tmp_path):
    points = village.buildings.set_geometry(village.buildings.centroid)
    table = village.rank(
        buildings=points, post=village.write(tmp_path / "a.tif", village.post, transform=moved(village, 60))
    )
    assert village.auc(table) > 0.99
    assert "CHECK THE POSITIONS" in table.attrs["alarms"][0]


def test_a_pre_image_of_other_ground_is_set_aside(village, tmp_path):
    turned = rotate(village.pre, 35, axes=(1, 2), reshape=False, mode="mirror", order=1)
    table = village.rank(pre=village.write(tmp_path / "a.tif", turned))
    assert (table["status"] == "post image only").all()
    assert village.auc(table) > 0.98
    assert "DO NOT MATCH" in table.attrs["alarms"][0]


def test_the_field_follows_a_slope_and_ignores_false_matches():
    random = np.random.default_rng(0)
    centres = np.mgrid[:12, :12].reshape(2, -1).T * float(PATCH)
    true = centres @ [[0.01, -0.004], [0.003, 0.012]] - 20
    measured = true + random.normal(0, 1, true.shape)
    wrong = random.random(len(centres)) < 0.2
    measured[wrong] = random.uniform(-50, 50, (wrong.sum(), 2))
    field = smooth_field(centres, measured, np.where(wrong, 4.6, 7.0))
    assert np.abs(field - true).max() < 3
    assert not smooth_field(centres, measured, np.full(len(centres), 3.0)).any()


@given(st.integers(-300, 300), st.integers(-300, 300), st.integers(1, 200), st.integers(1, 200))
def test_a_chip_is_moved_exactly_as_the_window_around_it(top, left, height, width):
    field = np.array([[-200, -200, 9, -4], [100, 300, -6, 11], [400, 0, 2, 2]], float)

    def moved(box):
        move = ShiftWarp(field, box)
        rows, columns = np.mgrid[move.source.top : move.source.bottom, move.source.left : move.source.right]
        return move(rows * 10_000 + columns)

    chip, window = Box(top, left, top + height, left + width), Box(-320, -320, 512, 512)
    assert np.array_equal(moved(chip), moved(window)[chip.inside(window)])
