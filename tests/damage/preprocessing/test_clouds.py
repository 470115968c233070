import geopandas as gpd
import numpy as np
import pytest
import shapely
from rasterio import features

from toprank import ToprankError

CENTRE, RADIUS = (250, 300), 130
DISTANCE = np.hypot(*(np.mgrid[:576, :768] - np.reshape(CENTRE, (2, 1, 1))))


def clouded(pixels):
    cover = np.clip((RADIUS + 30 - DISTANCE) / 30, 0, 1)
    cloud = 235 + np.random.default_rng(0).normal(0, 4, DISTANCE.shape)
    return (pixels * (1 - cover) + cloud * cover).clip(0, 255).astype("uint8")


def distances(village):
    return np.hypot(village.row - CENTRE[0], village.column - CENTRE[1])


@pytest.mark.parametrize(("date", "status"), [("post", "cloud"), ("pre", "cloud in the pre image")])
def test_cloud_is_found_without_a_mask(village, tmp_path, date, status):
    table = village.rank(**{date: village.write(tmp_path / "a.tif", clouded(getattr(village, date)))})
    assert (table["status"][distances(village) < RADIUS] == status).all()
    assert (table["status"][distances(village) > RADIUS + 100] == "scored").all()
    assert village.auc(table) > 0.98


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
