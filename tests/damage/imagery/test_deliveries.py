import json
import logging
import shutil
import subprocess
import sys

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import shapely
from affine import Affine
from PIL import Image
from rasterio import warp
from rasterio.rpc import RPC

from toprank import ToprankError
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.stored_scene import open_scene, save_scene
from toprank.damage.sources.source import Source

CLOUD = np.zeros((1, 576, 768), "uint8")
CLOUD[:, :200, :300] = 1


def shows_the_post_image(loaded, village, cloud=0 * CLOUD):
    pixels, quality = loaded.read()
    assert len(loaded.post) == 1
    np.testing.assert_array_equal(pixels, village.post)
    np.testing.assert_array_equal(quality, cloud[0] * PixelQuality.CLOUD)


def test_undated_files_of_the_same_ground_are_separate_acquisitions(village, load, tmp_path):
    for day in "ab":
        for left in (0, 384):
            at = village.transform @ Affine.translation(left, 0)
            village.write(tmp_path / day / f"{left}.tif", village.post[:, :, left : left + 420], transform=at)
    folders = [{tile.path.split("/")[-2] for tile in each.tiles} for each in load(post=tmp_path).post]
    assert sorted(map(sorted, folders)) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("path", "day", "is_certain"),
    [
        ("ard/37/0311/2023-02-08/10300100E18CB600-visual.tif", "2023-02-08", True),
        ("20230208_081022_41_2459_3B_Visual.tif", "2023-02-08", True),
        ("23FEB08081022-S3DS-050012345678_01_P001.TIF", "2023-02-08", True),
        ("IMG_PHR1A_PMS_202302080810221_ORT_6543210101-2_R1C1.JP2", "2023-02-08", True),
        ("flight_2023_02_08.tif", "2023-02-08", False),
        ("tile_31500-5137.tif", None, False),
        ("20231345.tif", None, False),
        ("id_120230208.tif", None, False),
    ],
)
def test_days_in_names(path, day, is_certain):
    assert Source(f"/data/{path}").day_in_name() == (day, is_certain)


def test_days_from_folders_and_options(village, load, tmp_path):
    village.write(tmp_path / "drone 2030-06-12/ortho/a.tif", village.post)
    assert load(post=tmp_path).post[0].date == "2030-06-12"
    assert load(post=tmp_path, post_date="2030/6/13").post[0].date == "2030-06-13"
    assert load(post_date="2030-06-13").post[0].date == "2030-06-11"
    with pytest.raises(ToprankError, match="dated after"):
        load(pre=tmp_path, pre_date="2030-06-14")
    with pytest.raises(ToprankError, match="`post_date` takes year, month and day"):
        load(post_date="06/02/2030")


def test_a_downloaded_item_describes_the_files_beside_it(village, load, tmp_path, server):
    village.write(tmp_path / "a.b-visual.tif", village.post)
    village.write(tmp_path / "a.b-pan.tif", village.post[:1])
    assets = {name: {"href": f"{server.url}/x/a.b-{name}.tif"} for name in ("pan", "ms", "visual")}
    item = {"type": "Feature", "properties": {"datetime": "2030-06-14 08:00:00Z"}, "assets": assets}
    (tmp_path / "a.b.json").write_text(json.dumps(item))
    for post in (tmp_path, tmp_path / "a.b.json", tmp_path / "a.b-visual.tif", f"{tmp_path}/*.tif"):
        shows_the_post_image(loaded := load(post=post), village)
        assert loaded.post[0].date == "2030-06-14"
    assert not server.requests


def maxar(village, folder):
    name = "2030-06-14/10300100E18CB600"
    coarse = {"transform": village.transform @ Affine.scale(4)}
    village.write(folder / f"{name}-visual.tif", village.post)
    village.write(folder / f"{name}-ms.tif", village.post[[0, 1, 2] * 2 + [0, 1], ::4, ::4] * np.uint16(9), **coarse)
    village.write(folder / f"{name}-pan.tif", village.post[:1] * np.uint16(9))
    village.write(folder / f"{name}-clouds.tif", CLOUD + 1)
    for mask in ("water", "ms-saturation", "terrain-shadows"):
        village.write(folder / f"{name}-{mask}.tif", 1 - CLOUD)
    return ["-ms.tif", "-pan.tif", "-water.tif"]


def planet(village, folder, udm2=True):
    name = "20300614_081022_ssc2_u0001"
    village.write(folder / f"{name}_visual.tif", village.post)
    village.write(folder / f"{name}_analytic.tif", village.post[[2, 1, 0, 1]] * np.uint16(9))
    village.write(folder / f"{name}_udm.tif", (1 - CLOUD if udm2 else CLOUD) * 2)
    if udm2:
        village.write(folder / f"{name}_udm2.tif", np.concatenate([1 - CLOUD, *[0 * CLOUD] * 4, *[CLOUD] * 3]))
    return ["_analytic.tif", *["_udm.tif"] * udm2]


def airbus(village, folder):
    village.write(folder / "IMG_PNEO4_PMS-FS_ORT_NED_R1C1.TIF", village.post[::-1])
    village.write(folder / "IMG_PNEO4_PMS-FS_ORT_RGB_R1C1.TIF", village.post)
    village.write(
        folder / "PREVIEW_PNEO4.TIF", village.post[:, ::4, ::4], transform=village.transform @ Affine.scale(4)
    )
    (folder / "MASKS").mkdir()
    for name, right in (("CLD", 300), ("ROI", 768)):
        shape = shapely.box(*village.transform @ (0, 200), *village.transform @ (right, 0))
        gpd.GeoSeries([shape], crs=village.crs).to_file(folder / f"MASKS/{name}_PNEO4_ORT_MSK.GML", driver="GML")
    return ["NED", "PREVIEW"]


def satellogic(village, folder):
    name = "20300614_081022_SN20_L1D_MS"
    village.write(folder / f"{name}_VISUAL.tif", village.post)
    village.write(folder / f"{name}_TOA.tif", village.post[[2, 1, 0, 1]] * np.uint16(9))
    village.write(folder / f"{name}_CLOUD.tif", CLOUD * 254 + 1)
    rasterio.shutil.copy(folder / f"{name}_VISUAL.tif", folder / f"{name}_VISUAL.vrt", driver="VRT")
    return ["_TOA.tif", ".vrt"]


def drone(village, folder):
    wider = {"transform": village.transform @ Affine.translation(-40, -40)}
    padded = np.pad(village.post, ((0, 0), (40, 40), (40, 40)), "edge")
    village.write(folder / "odm_orthophoto/odm_orthophoto.tif", village.post)
    village.write(folder / "odm_orthophoto/odm_orthophoto.original.tif", padded, **wider)
    village.write(folder / "odm_dem/dsm.tif", padded[:1].astype("float32"), **wider)
    village.write(folder / "surface.tif", padded[:1].astype("float32"), **wider)
    village.write(folder / "odm_orthophoto/clouds.tif", CLOUD * 255)
    Image.new("RGB", (8, 8)).save(folder / "DJI_0001.JPG")
    return ["dsm.tif", "surface.tif", ".original.tif", "DJI_0001.JPG"]


def planet_with_the_old_mask(village, folder):
    return planet(village, folder, udm2=False)


@pytest.mark.parametrize("vendor", [maxar, planet, planet_with_the_old_mask, airbus, satellogic, drone])
def test_a_delivery_gives_its_picture_and_its_cloud_mask(village, load, tmp_path, vendor):
    passed_over = vendor(village, tmp_path)
    shows_the_post_image(loaded := load(post=tmp_path), village, CLOUD)
    assert all(name in loaded.notes for name in passed_over)


@pytest.mark.parametrize("name", ["saint_cloud", "preview", "thumb_ridge", "dem_rep", "ned", "town_udm"])
def test_no_file_is_dropped_for_its_name_alone(village, load, tmp_path, name):
    village.write(tmp_path / f"{name}.tif", village.post[:, :, :384])
    village.write(
        tmp_path / "z.tif", village.post[:, :, 384:], transform=village.transform @ Affine.translation(384, 0)
    )
    shows_the_post_image(load(post=tmp_path), village)


def test_a_clear_maxar_mask_is_never_all_cloud(village, load, tmp_path):
    post = village.write(tmp_path / "post.tif", village.post * (1 - CLOUD))
    clear = village.write(tmp_path / "10300100E18CB600-clouds.tif", 1 - CLOUD, nodata=0)
    assert PixelQuality.CLOUD not in load(post=post, cloud_mask=clear).read()[1]
    with pytest.raises(ToprankError, match="clear in Maxar's"):
        load(post=post, cloud_mask=clear.rename(tmp_path / "renamed.tif"))
    shows_the_post_image(load(cloud_mask=tmp_path / "renamed.tif"), village, 1 - CLOUD)


def test_a_mask_that_could_be_of_either_day_is_an_error(village, load, tmp_path):
    for name in ("a_2030-06-12", "b_2030-06-13"):
        village.write(tmp_path / f"{name}.tif", village.post)
    mask = village.write(tmp_path / "clouds.tif", CLOUD)
    with pytest.raises(ToprankError, match="which image the cloud mask"):
        load(post=tmp_path)
    mask.rename(tmp_path / "b_2030-06-13_clouds.tif")
    assert [len(each.cloud_tiles) for each in load(post=tmp_path).post] == [1, 0]


def test_one_panchromatic_tile_is_grey_alone(village, load, tmp_path):
    village.write(tmp_path / "a.tif", village.post[:, :, :384])
    village.write(
        tmp_path / "b.tif", village.post[:1, :, 384:], transform=village.transform @ Affine.translation(384, 0)
    )
    loaded = load(post=tmp_path)
    assert [each.grey for each in loaded.pre + loaded.post] == [False, False, True]
    assert "b.tif is panchromatic" in loaded.notes


def test_imagery_that_is_not_orthorectified_is_refused_for_that_reason(village, load, tmp_path):
    terms = {f"{axis}_{part}_coeff": [1.0] + [0.0] * 19 for axis in ("line", "samp") for part in ("num", "den")}
    sizes = {f"{axis}_{part}": 1 for axis in ("height", "lat", "long", "line", "samp") for part in ("off", "scale")}
    raw = village.write(tmp_path / "raw.tif", village.post, crs=None, transform=None, rpcs=RPC(**terms, **sizes))
    Image.new("RGB", (8, 8)).save(tmp_path / "browse.jpg")
    nitf = village.write(tmp_path / "raw.ntf", village.post, crs=None, transform=None, driver="NITF")
    for post in (raw, nitf, tmp_path):
        with pytest.raises(ToprankError, match="not orthorectified"):
            load(post=post)


def test_zips_and_tables_of_a_geopackage(village, load, tmp_path):
    maxar(village, tmp_path / "order")
    shutil.make_archive(tmp_path / "zips/order", "zip", tmp_path / "order")
    for post in (tmp_path / "zips/order.zip", tmp_path / "zips"):
        shows_the_post_image(load(post=post), village, CLOUD)
    (tmp_path / "cut.zip").write_bytes((tmp_path / "zips/order.zip").read_bytes()[:9999])
    with pytest.raises(ToprankError, match="Cannot unpack"):
        load(post=tmp_path / "cut.zip")

    both = tmp_path / "both.gpkg"
    for table, pixels in (("before", village.pre), ("after", village.post)):
        village.write(both, pixels, driver="GPKG", raster_table=table, tile_format="PNG", append_subdataset="YES")
    shows_the_post_image(load(pre=f"GPKG:{both}:before", post=f"GPKG:{both}:After"), village)
    with pytest.raises(ToprankError, match=r"several rasters.*both\.gpkg:after"):
        load(post=both)


def test_a_zip_inside_a_zip_is_read(village, load, tmp_path):
    village.write(tmp_path / "order/west.tif", village.post[:, :, :384])
    at = village.transform @ Affine.translation(384, 0)
    village.write(tmp_path / "east/east.tif", village.post[:, :, 384:], transform=at)
    shutil.make_archive(tmp_path / "order/east", "zip", tmp_path / "east")
    shows_the_post_image(load(post=shutil.make_archive(tmp_path / "order", "zip", tmp_path / "order")), village)

    shutil.make_archive(tmp_path / "dated/2023-02-08", "zip", tmp_path / "east")
    assert (
        load(pre=None, post=shutil.make_archive(tmp_path / "dated", "zip", tmp_path / "dated")).post[0].date
        == "2023-02-08"
    )

    shutil.make_archive(tmp_path / "outer/order", "zip", tmp_path / "order")
    loaded = load(post=shutil.make_archive(tmp_path / "outer", "zip", tmp_path / "outer"))
    assert loaded.scene.unopened == ("post",)
    assert "east.zip" in loaded.notes


@pytest.mark.parametrize("name", ["a.zip", "z.zip"])
def test_a_cut_zip_counts_as_imagery_that_did_not_open(village, load, tmp_path, name):
    village.write(tmp_path / "order/post.tif", village.post)
    shutil.make_archive(tmp_path / "zips/order", "zip", tmp_path / "order")
    (tmp_path / "zips" / name).write_bytes((tmp_path / "zips/order.zip").read_bytes()[:9999])
    loaded = load(post=tmp_path / "zips")
    shows_the_post_image(loaded, village)
    assert loaded.scene.unopened == ("post",)
    assert name in loaded.notes


def test_every_doubt_about_a_file_is_reported(village, load, tmp_path):
    terms = {f"{axis}_{part}_coeff": [1] * 20 for axis in ("line", "samp") for part in ("num", "den")}
    sizes = {f"{axis}_{part}": 1 for axis in ("height", "lat", "long", "line", "samp") for part in ("off", "scale")}
    village.write(tmp_path / "post_cir.tif", village.post, rpcs=RPC(**terms, **sizes), photometric="minisblack")
    notes = load(post=tmp_path).notes
    assert all(doubt in notes for doubt in ("carries RPCs", "does not name its three bands", "infrared product"))


def write_tiles(village, folder, zoom=18, tms=False):
    side, half = 40075016.68557849 / 2**zoom, 2 ** (zoom - 1)
    bounds = rasterio.transform.array_bounds(576, 768, village.transform)
    west, south, east, north = (np.array(warp.transform_bounds(village.crs, "EPSG:3857", *bounds)) // side).astype(int)
    source = np.r_[village.post, 0 * CLOUD + 255]
    for x in range(west, east + 1):
        for up in range(south, north + 1):
            tile, at = (
                np.zeros((4, 256, 256), "uint8"),
                Affine(side / 256, 0, x * side, 0, -side / 256, (up + 1) * side),
            )
            places = {"src_transform": village.transform, "src_crs": village.crs, "dst_transform": at}
            warp.reproject(source, tile, dst_crs="EPSG:3857", resampling=warp.Resampling.cubic, **places)
            path = folder / f"{zoom}/{half + x}/{half + up if tms else half - 1 - up}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(tile.transpose(1, 2, 0)).save(path, compress_level=1)
    if tms:
        (folder / "tilemapresource.xml").touch()


@pytest.mark.parametrize("form", ["folder", "tms", "template", "url", "coarser url"])
def test_web_tiles(village, load, server, form):
    folder = server.folder / "çekim & uçuş"
    write_tiles(village, folder, zoom=17)
    if form != "coarser url":
        write_tiles(village, folder, tms=form == "tms")
    post = {"folder": folder, "tms": folder, "template": f"{folder}/{{z}}/{{x}}/{{y}}.png"}.get(form)
    url = f"{server.url}/{folder.name}/{{z}}/{{x}}/{{y}}.png?token=secret"
    loaded = load(post=post or url)
    pixels, quality = loaded.read()
    assert not quality[8:-8, 8:-8].any()
    assert np.corrcoef(pixels[:, 8:-8, 8:-8].ravel(), village.post[:, 8:-8, 8:-8].ravel())[0, 1] > 0.95
    assert (loaded.post[0].pixel_size < 0.6) == (form != "coarser url")
    assert "secret" not in loaded.scene.to_json()
    if not post:
        server.fault = lambda request: 503
        np.testing.assert_array_equal(load(post=url).read()[0], pixels)


@pytest.mark.parametrize("crs", ["EPSG:32760", "EPSG:4326"])
def test_tiles_on_both_sides_of_the_antimeridian(village, load, tmp_path, crs):
    (x,), (y,) = warp.transform("EPSG:4326", crs, [180], [-16.8])
    size = 0.5 if crs == "EPSG:32760" else 4.6e-6
    for left in (0, 256, 512):
        at = Affine(size, 0, x + (left - 384) * size, 0, -size, y)
        village.write(tmp_path / f"{left}.tif", village.post[:, :, left : left + 256], crs=crs, transform=at)
    loaded = load(pre=None, post=tmp_path)
    extent, (post,) = loaded.inputs.catalogue.extent, loaded.post
    assert shapely.contains_xy(extent, [179.999, -179.999, 0], -16.801).tolist() == [True, True, False]
    with RasterReader(loaded.scene.grid) as reader:
        quality = reader.mosaic(post, loaded.scene.grid.box(shapely.total_bounds(shapely.box(*post.tile_bounds.T))))[1]
    assert (quality == PixelQuality.SEEN).mean() > 0.9


def test_a_run_that_moved_with_its_imagery_finds_it(village, load, tmp_path):
    (entry := tmp_path / "old/run/toprank-cache/entry").mkdir(parents=True)
    write_tiles(village, tmp_path / "old/tiles")
    loaded = load(pre=tmp_path / "old/tiles", post=village.write(tmp_path / "old/post.tif", village.post))
    save_scene(loaded.scene, entry, entry)
    (tmp_path / "old").rename(tmp_path / "new")
    pre, post = open_scene(tmp_path / "new/run/toprank-cache/entry").acquisitions
    np.testing.assert_array_equal(loaded.read(post)[0], village.post)
    assert (loaded.read(pre)[1] == PixelQuality.SEEN).mean() > 0.9


@pytest.mark.parametrize("driver", ["GTiff", "JPEG"])
def test_a_corrupt_jpeg_block_is_found_with_logging_off(village, load, tmp_path, driver):
    options = {"compress": "jpeg", "tiled": True} if driver == "GTiff" else {}
    post = village.write(tmp_path / "post.img", village.post, driver=driver, **options)
    content = post.read_bytes()
    post.write_bytes(content[:30_000] + b"\xff\xd9" * 200 + content[30_400:])
    logging.disable(logging.CRITICAL)
    try:
        assert PixelQuality.UNREADABLE in load(post=post).read()[1]
    finally:
        logging.disable(logging.NOTSET)


def test_a_quoted_glob_reaches_the_command_whole_on_windows(tmp_path):
    for name in ("a.tif", "b.tif"):
        (tmp_path / name).touch()
    script = """
import os, types, typer.core
from toprank.cli.main import main
typer.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
main()
"""
    arguments = [sys.executable, "-c", script, "damage", "find", "--date", "2030-06-10", "--area", "*.tif"]
    assert "Got *.tif" in subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True).stderr
