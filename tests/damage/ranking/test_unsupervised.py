import numpy as np
import pandas as pd
import pytest
import shapely
from rasterio import features


def test_the_post_image_alone_gives_a_ranking(village):
    table = village.rank(pre=None)
    assert (table["status"] == "post image only").all()
    assert village.auc(table) > 0.98
    assert "post image alone" in table.attrs["basis"]


def test_buildings_that_were_built_since_the_pre_image_do_not_pass_for_ruins(village, tmp_path):
    new = village.buildings[village.truth.to_numpy() == 0][::3]
    plots = features.geometry_mask(new.buffer(5), village.pre.shape[1:], village.transform, invert=True)
    soil = np.reshape([150, 135, 115], (3, 1, 1)) + np.random.default_rng(0).normal(0, 6, plots.shape)
    assert (
        village.auc(
            village.rank(pre=village.write(tmp_path / "a.tif", np.where(plots, soil, village.pre).astype("uint8")))
        )
        > 0.98
    )


@pytest.mark.parametrize(
    "join", [shapely.MultiPolygon, lambda parts: shapely.MultiPolygon(parts).convex_hull], ids=["apart", "one large"]
)
def test_a_building_is_judged_on_all_of_its_parts(village, join):
    shapes = village.buildings.set_index("id").geometry
    ruins = shapes[village.truth == 1]
    gap = shapes[village.truth == 0].apply(lambda shape: ruins.distance(shape).min())
    house = shapes[(gap - 70).abs().idxmin()]
    # The intact part is the larger, and holds the middle.
    joined = join([house.buffer(6), ruins[ruins.distance(house).idxmin()]])
    buildings = pd.concat(
        [village.buildings, village.buildings[:1].assign(id="joined", geometry=[joined])], ignore_index=True
    )
    assert village.rank(buildings=buildings)["rank"]["joined"] <= len(ruins) + 1


def test_one_panchromatic_tile_leaves_the_rest_in_colour(village, tmp_path):
    village.write(tmp_path / "colour.tif", village.post[:, :, :576])
    east = village.transform @ village.transform.translation(576, 0)
    village.write(
        tmp_path / "pan.tif", village.post[:, :, 576:].mean(axis=0, keepdims=True).astype("uint8"), transform=east
    )
    table = village.rank(post=tmp_path)
    assert village.auc(table) > 0.99
    assert village.agreement(table[village.column[table.index] < 540]) > 0.9


def test_labels_from_one_image_leave_the_ground_of_another_its_ranks(village, tmp_path):
    village.write(tmp_path / "a.tif", village.post[:, :, :384], tags={"ACQUISITION_DATE": "2030-06-11"})
    east = village.transform @ village.transform.translation(384, 0)
    village.write(tmp_path / "b.tif", village.post[:, :, 384:], tags={"ACQUISITION_DATE": "2030-06-12"}, transform=east)
    before = village.rank(post=tmp_path)
    is_new = before["post_image"].str.contains("b.tif")
    after = village.rank(post=tmp_path, labels=village.truth[is_new.index[~is_new]].rename("destroyed").reset_index())
    assert not after["score"].equals(before["score"])
    assert sorted(after["rank"][is_new.index[is_new]]) == sorted(before["rank"][is_new])
