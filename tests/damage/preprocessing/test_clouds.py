import geopandas as gpd
import numpy as np
import pytest
import shapely
from rasterio import features

from toprank import ToprankError

CENTRE, RADIUS = (250, 300), 130
DISTANCE = np.hypot(*(np.mgrid[:576, :768] - np.reshape(CENTRE, (2, 1, 1))))


def clouded(pixels, colour=235):
    cover = np.clip((RADIUS + 30 - DISTANCE) / 30, 0, 1)
    cloud = np.reshape(colour, (-1, 1, 1)) + np.random.default_rng(0).normal(0, 4, DISTANCE.shape)
    return (pixels * (1 - cover) + cloud * cover).clip(0, 255).astype("uint8")


def distances(village):
    return np.hypot(village.row - CENTRE[0], village.column - CENTRE[1])


@pytest.mark.parametrize(("date", "status"), [("post", "cloud"), ("pre", "post image only")])
def test_cloud_is_found_without_a_mask(village, tmp_path, date, status):
    table = village.rank(**{date: village.write(tmp_path / "a.tif", clouded(getattr(village, date)))})
    assert (table["status"][distances(village) < RADIUS] == status).all()
    assert (table["status"][distances(village) > RADIUS + 100] == "scored").all()
    assert village.auc(table) > 0.98


@pytest.mark.parametrize("colour", [(95, 92, 88), (150, 120, 80), (25, 25, 25)])
@pytest.mark.parametrize("has_pre", [True, False])
def test_smoke_and_dust_of_any_colour_hide_the_ground(village, tmp_path, colour, has_pre):
    post = village.write(tmp_path / "a.tif", clouded(village.post, colour))
    table = village.rank(post=post, pre=village.files.pre if has_pre else None)
    assert (table["status"][distances(village) < RADIUS] == "cloud").all()
    assert table["score"][distances(village) > RADIUS + 100].notna().all()


@pytest.mark.parametrize("columns", [slice(300, 360), slice(0, 200)], ids=["strip", "margin"])
def test_a_white_gap_is_no_data_unless_another_tile_shows_it(village, tmp_path, columns):
    post = village.post.copy()
    post[:, :, columns] = 255
    inside = village.column.between(columns.start + 6, columns.stop - 6)
    assert (village.rank(post=village.write(tmp_path / "a.tif", post))["status"][inside] == "no data").all()
    beyond = village.transform @ village.transform.translation(columns.start, 0)
    village.write(tmp_path / "b.tif", village.post[:, :, columns], transform=beyond)
    assert (village.rank(post=tmp_path)["status"] == "scored").all()


@pytest.mark.parametrize("white", [240, 255])
def test_a_new_white_roof_that_is_given_as_a_point_is_no_cloud(village, tmp_path, white):
    post = village.post.copy()
    post[:, 220:330, 220:340] = white
    hall = shapely.box(*village.transform @ (220, 330), *village.transform @ (340, 220))
    buildings = village.buildings[~village.buildings.intersects(hall)].reset_index(drop=True)
    buildings.loc[0, ["id", "geometry"]] = ["hall", hall.centroid]
    assert (village.rank(post=village.write(tmp_path / "b.tif", post), buildings=buildings)["status"] == "scored").all()


def test_a_mosaic_filled_with_the_old_image_gives_no_score_there(village, tmp_path):
    filled = np.where(np.arange(768) < 300, village.pre * 0.9 + 10, village.post).astype("uint8")
    village.write(
        tmp_path / "new.tif", filled, tags={"ACQUISITION_DATE": "2030-06-13"}, compress="jpeg", jpeg_quality=90
    )
    table = village.rank(post=tmp_path)
    assert (table["status"][village.column < 280] == "same as the pre image").all()
    assert (table["status"][village.column > 320] == "scored").all()
    assert "THE OLD ONE" in table.attrs["alarms"][0]
    village.write(tmp_path / "old.tif", village.post, tags={"ACQUISITION_DATE": "2030-06-11"})
    assert (village.rank(post=tmp_path)["post_image"][village.column < 280] == "2030-06-11 old.tif").all()


def test_the_newest_clear_post_image_is_used_although_an_older_one_is_sharper(village, tmp_path):
    village.write(tmp_path / "old.tif", village.post, tags={"ACQUISITION_DATE": "2030-06-11"})
    coarse = village.transform @ village.transform.scale(2)
    village.write(
        tmp_path / "new.tif", village.post[:, ::2, ::2], tags={"ACQUISITION_DATE": "2030-06-13"}, transform=coarse
    )
    assert (village.rank(post=tmp_path)["post_image"] == "2030-06-13 new.tif").all()


def test_a_clear_acquisition_stands_in_under_cloud(village, tmp_path):
    village.write(tmp_path / "new.tif", clouded(village.post), tags={"ACQUISITION_DATE": "2030-06-13"})
    village.write(tmp_path / "old.tif", village.post, tags={"ACQUISITION_DATE": "2030-06-11"})
    table = village.rank(post=tmp_path)
    assert (table["post_image"][distances(village) < RADIUS] == "2030-06-11 old.tif").all()
    assert (table["status"] == "scored").all()
    assert village.agreement(table) > 0.95


@pytest.mark.parametrize("kind", ["raster", "udm2", "maxar", "polygons", "beside the image"])
def test_given_masks(village, tmp_path, kind):
    cloud = (DISTANCE < RADIUS).astype("uint8")[None, ::4, ::4]
    coarse = {"transform": village.transform @ village.transform.scale(4)}
    udm2 = np.concatenate([1 - cloud, *[0 * cloud] * 4, cloud, 0 * cloud + 90, 0 * cloud])
    if kind == "polygons":
        area = shapely.Point(village.transform @ CENTRE[::-1]).buffer(RADIUS / 2)
        gpd.GeoSeries([area], crs=village.crs).to_crs("EPSG:4326").to_file(tmp_path / "cloud.geojson")
        options = {"cloud_mask": tmp_path / "cloud.geojson"}
    elif kind == "beside the image":
        village.write(tmp_path / "scene_visual.tif", village.post)
        village.write(tmp_path / "scene_udm2.tif", udm2, **coarse)
        options = {"post": tmp_path}
    else:
        pixels = {"raster": cloud * 255, "udm2": udm2, "maxar": cloud + 1}[kind]
        options = {"cloud_mask": village.write(tmp_path / "mask.tif", pixels, **coarse)}
    table = village.rank(**options, out=tmp_path / ".run")
    assert (table["status"][distances(village) < RADIUS - 6] == "cloud").all()
    assert (table["status"][distances(village) > RADIUS + 30] == "scored").all()
    analysed = gpd.read_file(tmp_path / ".run/buildings.gpkg", layer="analysed_area").union_all()
    assert (shapely.intersects_xy(analysed, table["longitude"], table["latitude"]) == table["score"].notna()).all()


@pytest.mark.parametrize("codes", [(0, 1, 2), (1, 1, 1), (4, 8, 9)])
def test_a_mask_of_unknown_codes_is_refused(village, tmp_path, codes):
    with pytest.raises(ToprankError, match="which values mean cloud"):
        village.rank(
            cloud_mask=village.write(tmp_path / "mask.tif", np.array(codes, "uint8")[DISTANCE[None].astype(int) % 3])
        )


def test_snow_between_the_buildings_hides_none_and_the_search_can_be_turned_off(village, tmp_path):
    buildings = village.buildings[::3]
    ground = features.geometry_mask(buildings.buffer(2), DISTANCE.shape, village.transform) & (DISTANCE < 300)
    snowy = village.write(tmp_path / "snow.tif", np.where(ground, 235, village.post).astype("uint8"))
    assert (village.rank(post=snowy, buildings=buildings)["status"] == "scored").mean() > 0.9
    cloudy = village.write(tmp_path / "cloud.tif", clouded(village.post))
    assert (village.rank(post=cloudy, cloud_mask="none")["status"] == "scored").all()


def test_a_wide_white_roof_that_fell_is_ranked_and_not_taken_for_cloud(village, tmp_path):
    pre, post = village.pre.copy(), village.post.copy()
    pre[:, 200:340, 200:380] = 240
    post[:, 200:340, 200:380] = np.random.default_rng(0).integers(70, 200, (35, 45)).repeat(4, 0).repeat(4, 1)
    hall = shapely.box(*village.transform @ (200, 340), *village.transform @ (380, 200))
    buildings = village.buildings[~village.buildings.intersects(hall)].reset_index(drop=True)
    buildings.loc[0, ["id", "geometry"]] = ["hall", hall]
    files = {"pre": village.write(tmp_path / "a.tif", pre), "post": village.write(tmp_path / "b.tif", post)}
    table = village.rank(**files, buildings=buildings)
    assert (table["status"] == "scored").all()
    assert table["rank"]["hall"] <= 20
