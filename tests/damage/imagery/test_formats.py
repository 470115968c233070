import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio import warp
from rasterio.control import GroundControlPoint

from toprank import ToprankError
from toprank.damage.imagery.reader import RasterReader


def warped(village, path, pixels, crs, left=0, **size):
    transform = village.transform @ Affine.translation(left, 0)
    bounds = rasterio.transform.array_bounds(*pixels.shape[1:], transform)
    target, width, height = warp.calculate_default_transform(village.crs, crs, *pixels.shape[:0:-1], *bounds, **size)
    result = np.zeros((3, height, width), np.uint8)
    places = {"src_transform": transform, "src_crs": village.crs, "dst_transform": target, "dst_crs": crs}
    warp.reproject(pixels, result, resampling=warp.Resampling.cubic, **places)
    return village.write(path, result, crs=crs, transform=target)


def halves(village, folder, east=None, tags=(None, None), overlap=64):
    at = village.transform @ Affine.translation(384, 0)
    village.write(folder / "a.tif", village.post[:, :, : 384 + overlap], tags=tags[0])
    village.write(folder / "b.tif", (village.post if east is None else east)[:, :, 384:], tags=tags[1], transform=at)
    return folder


def ground_points(village, path):
    corners = [(0, 0), (0, 768), (576, 0), (576, 768)]
    points = [GroundControlPoint(row, column, *village.transform @ (column, row)) for row, column in corners]
    return village.write(path, village.post, transform=None, gcps=points)


def south_up(village, path):
    flipped = village.transform @ Affine.translation(0, 576) @ Affine.scale(1, -1)
    return village.write(path, village.post[:, ::-1], transform=flipped)


def world_file(village, folder):
    post = village.write(folder / "post.jpg", village.post, crs=None, driver="JPEG", quality=97, worldfile=True)
    (folder / "post.jpg.aux.xml").unlink(missing_ok=True)
    return {"post": post, "crs": "EPSG:32637"}


def two_zones(village, folder):
    warped(village, folder / "a.tif", village.post[:, :, :450], "EPSG:32636", resolution=0.5)
    warped(village, folder / "b.tif", village.post[:, :, 384:], "EPSG:32637", left=384, resolution=0.5)
    return {"post": folder}


SAME_PIXELS = {
    "folder": lambda v, at: {"post": halves(v, at)},
    "glob": lambda v, at: {"post": f"{halves(v, at)}/*.tif"},
    "list": lambda v, at: {"post": sorted(halves(v, at, overlap=0).iterdir())},
    "two zones": two_zones,
    "geographic": lambda v, at: {"post": warped(v, at / "a.tif", v.post, "EPSG:4326")},
    "fine pixels": lambda v, at: {"post": warped(v, at / "a.tif", v.post, v.crs, resolution=0.2)},
    "control points": lambda v, at: {"post": ground_points(v, at / "a.tif")},
    "south up": lambda v, at: {"post": south_up(v, at / "a.tif")},
    "world file": world_file,
    "11 bits and float": lambda v, at: {
        "pre": v.write(at / "a.tif", (v.pre / 900).astype("float32"), nodata=np.nan),
        "post": v.write(at / "b.tif", v.post * np.uint16(7) + 200),
    },
    "jpeg 2000": lambda v, at: {"post": v.write(at / "a.jp2", v.post, driver="JP2OpenJPEG", quality=100)},
    "described bands": lambda v, at: {
        "post": v.write(at / "a.tif", v.post[[2, 1, 0, 1]], descriptions=("Blue", "Green", "Red", "NIR"))
    },
    "given bands": lambda v, at: {
        "post": v.write(at / "a.tif", v.post[[2, 1, 0, 1]].astype("uint16")),
        "post_bands": "B,G,R,NIR",
    },
    "infrared as alpha": lambda v, at: {"post": v.write(at / "a.tif", np.r_[v.post, v.post[:1] // 16 * 8 - 8])},
}


@pytest.mark.parametrize("form", SAME_PIXELS)
def test_the_same_pixels_give_the_same_ranking(village, tmp_path, form):
    table = village.rank(**SAME_PIXELS[form](village, tmp_path))
    assert (table["status"] == "scored").all()
    # Reprojection blurs the scene, which reorders the intact buildings a little.
    assert village.agreement(table) > (0.9 if form in ("two zones", "geographic") else 0.95)
    assert village.auc(table) > 0.99


@pytest.mark.parametrize("form", ["panchromatic", "1.5 m"])
def test_poorer_imagery_still_finds_what_fell(village, tmp_path, form):
    if form == "panchromatic":
        options = {
            "post": village.write(tmp_path / "post.tif", village.post.sum(axis=0, keepdims=True, dtype="uint16"))
        }
    else:
        options = {
            date: warped(village, tmp_path / f"{date}.tif", getattr(village, date), village.crs, resolution=1.5)
            for date in ("pre", "post")
        }
    assert village.auc(village.rank(**options)) > 0.95


def test_unnamed_bands_are_not_guessed(village, tmp_path):
    post = village.write(tmp_path / "post.tif", village.post[[2, 1, 0, 1]].astype("uint16"))
    with pytest.raises(ToprankError, match="`bands`"):
        village.rank(post=post)
    with pytest.raises(ToprankError, match="do not fit"):
        village.rank(post=post, post_bands="7,2,1")


@pytest.mark.parametrize("marked_by", ["alpha", "float alpha", "nodata", "nan", "huge", "nothing"])
def test_missing_pixels_are_not_damage(village, tmp_path, marked_by):
    fill = {"alpha": 77, "float alpha": 77, "nodata": 255, "nan": np.nan, "huge": 3.4e38, "nothing": 0}[marked_by]
    pixels = village.post.astype("float32" if marked_by in ("nan", "huge", "float alpha") else "uint8")
    pixels[:, :, 500:] = fill
    profile = {"nodata": {"nodata": 255}, "float alpha": {"photometric": "rgb", "alpha": "yes"}}.get(marked_by, {})
    if "alpha" in marked_by:
        pixels = np.r_[pixels, np.broadcast_to(np.where(np.arange(768) < 500, 255, 0), (1, 576, 768)).astype("uint8")]
    table = village.rank(post=village.write(tmp_path / "post.tif", pixels, **profile))
    assert (table["status"][village.column > 504] == "no data").all()
    assert (table["status"][village.column < 496] == "scored").all()
    assert village.auc(table) > 0.98


def test_an_older_hazy_acquisition_is_matched_and_used_only_where_it_must_be(village, tmp_path):
    hazy = (village.post * 0.4 + 130).astype("uint8")
    dates = [{"ACQUISITION_DATE": day} for day in ("2030-06-12", "2030-06-11")]
    table = village.rank(post=halves(village, tmp_path, east=hazy, tags=dates, overlap=128))
    assert village.agreement(table) > 0.95
    assert table["post_image"][village.column < 470].str.startswith("2030-06-12").all()
    assert table["post_image"][village.column > 512].str.startswith("2030-06-11").all()


def test_what_else_a_delivery_holds(village, tmp_path):
    village.write(tmp_path / "colour.tif", village.post[:, :, :500])
    village.write(tmp_path / "pan.tif", village.post[:1, :, :500])
    Image.new("RGB", (8, 8)).save(tmp_path / "logo.png")
    table = village.rank(post=tmp_path)
    assert set(table["status"]) == {"scored", "outside the imagery"}
    assert set(table["post_image"].dropna()) == {"colour.tif"}

    village.write(tmp_path / "pan.tif", village.post[:1], tags={"ACQUISITION_DATE": "2030-06-12"})
    assert set(village.rank(post=tmp_path)["status"]) == {"scored"}

    for band, name in enumerate(("red", "green", "blue")):
        village.write(tmp_path / "bands" / f"{name}.tif", village.post[[band]])
    with pytest.raises(ToprankError, match="each hold one band"):
        village.rank(post=tmp_path / "bands")


def test_without_a_pre_image_labels_rank_from_the_post_image(village, tmp_path):
    labels = village.truth[::2].rename("destroyed").reset_index()
    alone = village.rank(pre=None, labels=labels)
    assert (alone["status"] == "post image only").all()
    assert village.auc(alone.drop(labels["id"])) > 0.95

    west = village.write(tmp_path / "pre.tif", village.pre[:, :, :500])
    unlabelled, labelled = village.rank(pre=west), village.rank(pre=west, labels=labels)
    east = village.column > 504
    assert (unlabelled["status"][east] == "post image only").all()
    assert village.auc(unlabelled) > 0.95
    assert (labelled["status"][east] == "post image only").all()
    assert village.auc(labelled.drop(labels["id"])) > 0.95


def test_a_large_scene_is_reduced_by_averaging(village, load, tmp_path, monkeypatch):
    post = village.write(tmp_path / "post.tif", village.post, tiled=True, compress="jpeg", photometric="ycbcr")
    assert not load(post=post).post[0].tiles[0].in_large_scene
    monkeypatch.setattr("toprank.damage.imagery.catalogue._LARGE_SQUARE_KILOMETRES", 0.1)
    loaded = load(post=post)
    with RasterReader(loaded.scene.grid, 4) as reader:
        reduced, _ = reader.mosaic(loaded.post[0], reader.grid.box(loaded.post[0].tiles[0].bounds))
    means = loaded.read()[0].reshape(3, 144, 4, 192, 4).mean(axis=(2, 4))
    assert np.abs(reduced - means).max() <= 0.5
