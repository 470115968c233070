"""A generated town before and after an earthquake, with the answer known.

The dates differ in light, sun, traffic, a few repainted roofs and a small position error, as real ones do.
"""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter
from shapely import affinity

from toprank.io.files import staged, write_csv

CRS = "EPSG:32637"
_TRANSFORM = Affine(0.5, 0, 400_000, 0, -0.5, 4_100_000)
_BLOCK, _LOTS, _ROAD = 192, 3, 18
_ROOFS = np.array([[172, 92, 70], [188, 118, 88], [205, 202, 194], [142, 146, 152], [150, 78, 66], [104, 124, 150]])
_DUST = np.array([168, 160, 148])

Colour = NDArray[np.float64]


@dataclass(frozen=True)
class Town:
    pre: Path
    post: Path
    buildings: Path
    truth: Path


@dataclass(frozen=True)
class _House:
    outline: shapely.Polygon
    roof: Colour
    height: float
    destroyed: bool


def write_town(folder: Path, blocks: tuple[int, int] = (9, 6), seed: int = 0) -> Town:
    """`blocks` is the number of 96 m street blocks from west to east and from north to south."""
    random = np.random.default_rng(seed)
    size = (blocks[0] * _BLOCK, blocks[1] * _BLOCK)
    houses = _plan_houses(blocks, random)
    ground = _draw_ground(size, random)
    footprints = gpd.GeoDataFrame(
        {
            "id": [f"b{number:04d}" for number in range(len(houses))],
            "truly_destroyed": [int(h.destroyed) for h in houses],
        },
        geometry=gpd.GeoSeries([house.outline for house in houses]).affine_transform(_TRANSFORM.to_shapely()),
        crs=CRS,
    )
    with staged(folder) as scratch:
        for name, date in (("pre", "2030-04-02"), ("post", "2030-06-11")):
            pixels = _photograph(ground.copy(), houses, random, after=name == "post")
            shape = {"width": size[0], "height": size[1], "count": 3, "dtype": "uint8"}
            layout = {"tiled": True, "compress": "deflate", "zlevel": 1}
            with rasterio.open(scratch / f"{name}.tif", "w", crs=CRS, transform=_TRANSFORM, **shape, **layout) as file:
                file.write(pixels.transpose(2, 0, 1))
                file.update_tags(ACQUISITION_DATE=date)
        footprints.to_crs("EPSG:4326").to_file(scratch / "buildings.geojson")
        truth = footprints[["id", "truly_destroyed"]].set_axis(["id", "destroyed"], axis=1)
        write_csv(truth, scratch / "truth.csv")
    return Town(*(folder / name for name in ("pre.tif", "post.tif", "buildings.geojson", "truth.csv")))


def _plan_houses(blocks: tuple[int, int], random: np.random.Generator) -> list[_House]:
    lot = (_BLOCK - _ROAD) / _LOTS
    worst = np.array(blocks) * _BLOCK * random.uniform(0.3, 0.7, 2)
    houses = []
    for column, row in np.ndindex(blocks[0] * _LOTS, blocks[1] * _LOTS):
        if random.random() < 0.12:
            continue
        block, within = np.divmod([column, row], _LOTS)
        centre = block * _BLOCK + _ROAD / 2 + (within + 0.5) * lot + random.uniform(-3, 3, 2)
        half = random.uniform(11, 22, 2)
        outline = affinity.rotate(shapely.box(*(centre - half), *(centre + half)), random.normal(0, 5))
        risk = 0.05 + 0.35 * np.exp(-(((centre - worst) / (1.6 * _BLOCK)) ** 2).sum())
        roof = random.choice(_ROOFS) + random.normal(0, 7, 3)
        houses.append(_House(outline, roof, random.uniform(3, 9), bool(random.random() < risk)))
    return houses


def _draw_ground(size: tuple[int, int], random: np.random.Generator) -> Image.Image:
    greenness = Image.fromarray(random.integers(0, 256, (size[1] // 40, size[0] // 40), np.uint8))
    soil, grass = (Image.new("RGB", size, colour) for colour in ((152, 138, 112), (88, 112, 72)))
    ground = Image.composite(grass, soil, greenness.resize(size, Image.Resampling.BICUBIC))
    pen = ImageDraw.Draw(ground)
    for x, y, radius in random.uniform([0, 0, 3], [*size, 8], (size[0] * size[1] // 1100, 3)):
        pen.circle((x, y), radius, fill=_ink(np.array([52, 80, 48]) * random.uniform(0.7, 1.3)))
    for at in range(0, max(size) + 1, _BLOCK):
        for line in ((at, 0, at, size[1]), (0, at, size[0], at)):
            pen.line(line, fill=(104, 104, 108), width=_ROAD - 4)
    return ground


def _photograph(
    picture: Image.Image, houses: list[_House], random: np.random.Generator, after: bool
) -> NDArray[np.uint8]:
    pen = ImageDraw.Draw(picture)
    for x, y in random.uniform(0, picture.size, (len(houses), 2)):
        y = round(y / _BLOCK) * _BLOCK + random.choice([-5, 2])
        pen.rectangle((x, y, x + 8, y + 3), fill=_ink(random.uniform(60, 230) + random.normal(0, 25, 3)))
    for house in houses:
        if after and house.destroyed:
            _draw_rubble(pen, house, random)
        else:
            roof = random.choice(_ROOFS) if after and random.random() < 0.03 else house.roof
            _draw_house(pen, house, roof, sun=np.array([-0.5, -0.9] if after else [-0.9, -0.6]))
    if after:
        picture = picture.transform(
            picture.size, Image.Transform.AFFINE, (1, 0, -3, 0, 1, 2), fillcolor=(104, 104, 108)
        )
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.6)), np.float32)
    pixels = pixels * np.array([0.84, 0.86, 0.9]) + 16 if after else pixels
    return np.asarray((pixels + random.normal(0, 3, (*pixels.shape[:2], 1))).clip(1, 255), np.uint8)


def _draw_house(pen: ImageDraw.ImageDraw, house: _House, roof: Colour, sun: NDArray[np.float64]) -> None:
    corners = shapely.get_coordinates(house.outline)[:4]
    shadow = shapely.MultiPoint(np.r_[corners, corners + sun * house.height]).convex_hull
    pen.polygon(shapely.get_coordinates(shadow).ravel().tolist(), fill=(46, 50, 58))
    pen.polygon(corners.ravel().tolist(), fill=_ink(roof))
    ridge = (corners[[1, 0]] + corners[[2, 3]]) / 2
    pen.polygon(np.r_[corners[:2], ridge].ravel().tolist(), fill=_ink(roof * 0.82))
    x, y = 0.7 * ridge[0] + 0.3 * corners[3]
    pen.rectangle((x, y, x + 3, y + 3), fill=(225, 225, 225))


def _draw_rubble(pen: ImageDraw.ImageDraw, house: _House, random: np.random.Generator) -> None:
    pen.polygon(shapely.get_coordinates(house.outline.buffer(3)).ravel().tolist(), fill=_ink(_DUST * 0.9))
    west, north, east, south = house.outline.buffer(2).bounds
    for centre in random.uniform([west, north], [east, south], (int(house.outline.area / 7), 2)):
        colour = (house.roof if random.random() < 0.2 else _DUST) * random.uniform(0.45, 1.3)
        pen.polygon((centre + random.normal(0, 2.2, (3, 2))).ravel().tolist(), fill=_ink(colour))


def _ink(colour: Colour) -> tuple[int, ...]:
    return tuple(colour.clip(0, 255).astype(int).tolist())
