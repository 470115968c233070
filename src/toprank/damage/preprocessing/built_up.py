"""Finds built-up ground: bright corners that are not green, which sea, forest and fields lack."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import geopandas as gpd
import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from toprank.damage.execution.checkpoints import checkpointed_map
from toprank.damage.execution.executors import open_workers
from toprank.damage.imagery.grid import PIXEL_SIZE, Box
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Role, Scene
from toprank.damage.preprocessing.image_windows import read_mosaic
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress

CELL_METRES = 20
DENSITY = "built_up"
"""The column of the cells that says how densely built their surroundings are."""
STEP = 4
"""The grid pixels in each pixel that is looked at."""
BUILT_UP, DENSELY_BUILT_UP = 5, 7
"""Of `corner_strength`."""

_SQUARE, _MARGIN = 2048, 64
_BLACK, _WHITE = 25, 215
_DARK_ROOF, _BRIGHT_ROOF = 60, 93
"""Of normalised imagery. Between the two lie slate and tiles in haze, but also tree crowns and their shadows."""
_CELL_PIXELS = round(CELL_METRES / PIXEL_SIZE / STEP)
_GREEN_PENALTY, _WATER = 1.5, 8
_SAMPLED_SQUARES = 12
_MIN_RANGE = 0.6
"""Of the brightest value. Without it, the faint texture of a scene that is all farmland would pass for roofs."""


def corner_strength(picture: NDArray[np.uint8], darkest: int = _BRIGHT_ROOF) -> NDArray[np.float32]:
    """From normalised RGBA at `STEP`: the weaker axis of the structure tensor, in grey levels, averaged over a cell."""
    red, green, blue = np.moveaxis(picture[..., :3], -1, 0).astype(np.float32)
    grey = (red + blue) / 2
    # Normalisation makes the ground around buildings a little warm, with green halfway between the other two.
    grey = np.maximum(grey - _GREEN_PENALTY * np.maximum(green - grey, 0), darkest)
    shown = picture[..., 3] > 0
    down, across = np.gradient(grey)
    inside = True if shown.all() else scipy.ndimage.minimum_filter(shown, 5)
    xx, yy, xy = (
        scipy.ndimage.uniform_filter(each * inside, 5) for each in (across * across, down * down, across * down)
    )
    weaker = np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0))
    # Sun glitter and surf have bright corners too, but water is short of red.
    cyan = scipy.ndimage.uniform_filter((np.minimum(green, blue) - red) * shown, 4 * _CELL_PIXELS)
    return np.asarray(scipy.ndimage.uniform_filter(weaker, _CELL_PIXELS) * (cyan < _WATER))


def built_up_cells(scene: Scene, workspace: Workspace, scheduler: str | None, progress: Progress) -> gpd.GeoDataFrame:
    """Square cells that stand in for footprints, each named for its south-west corner, with its `DENSITY`."""
    squares = squares_of(scene, "post")
    scene = replace(scene, acquisitions=tuple(_stretched(scene, each) for each in scene.acquisitions))
    with open_workers(scheduler) as workers:
        results = checkpointed_map(
            workspace.entry("built-up", scene.to_json()),
            "Finding built-up ground",
            _find_cells,
            lambda number: _CellJob(scene.within(squares[number].grown(_MARGIN)), squares[number]),
            [1] * len(squares),
            workers,
            progress,
        )
        found = [result for _, result in sorted(results)]
    corners, first = np.unique(np.concatenate([each["corners"] for each in found]), axis=0, return_index=True)
    east, north = corners.T
    if not len(east):
        raise InputError("No built-up ground was found in the imagery. Check it, or give `buildings` a file.")
    cells = shapely.box(east, north, east + CELL_METRES, north + CELL_METRES)
    ids = [f"E{x}N{y}" for x, y in zip(east, north, strict=True)]
    density = np.concatenate([each["density"] for each in found])[first].astype(float).round(1)
    return gpd.GeoDataFrame({"id": ids, DENSITY: density}, geometry=cells, crs=scene.grid.crs)


def squares_of(scene: Scene, role: Role) -> list[Box]:
    tiles = (tile for index in scene.preferred(role) for tile in scene.acquisitions[index].tiles)
    return sorted({square for tile in tiles for square in scene.grid.box(tile.bounds).squares(_SQUARE)})


@dataclass(frozen=True)
class _CellJob:
    scene: Scene
    square: Box


def _find_cells(job: _CellJob) -> dict[str, NDArray[Any]]:
    """The pre image decides, since a ruin may have lost its corners. The post image adds what was built since."""
    grid, box = job.scene.grid, job.square.grown(_MARGIN)
    west, south, east, north = np.ceil(np.array(grid.bounds(job.square)) / CELL_METRES).astype(int)
    corners = np.moveaxis(np.mgrid[west - 1 : east + 1, south - 1 : north + 1], 0, -1) * CELL_METRES
    middles = np.moveaxis((grid.to_pixels(corners + CELL_METRES / 2)[..., ::-1] - box.corner) // STEP, -1, 0).astype(
        int
    )
    middles = middles.clip(0, (box.bottom - box.top) // STEP - 1)
    with RasterReader(grid, STEP) as reader:
        pre, post = (
            read_mosaic(reader, job.scene, role, box.shrunk(STEP), keep_highlights=False) for role in get_args(Role)
        )
    # A cell too many only ranks low, but one too few is never looked at.
    before, after = (corner_strength(each, _DARK_ROOF)[*middles] for each in (pre, post))
    bright_before, bright_after = corner_strength(pre), corner_strength(post)
    density = np.where(
        pre[*middles, 3] > 0, _density(bright_before, pre)[*middles], _density(bright_after, post)[*middles]
    )
    is_new = scipy.ndimage.binary_opening(bright_after[*middles] > DENSELY_BUILT_UP, np.ones((3, 3)))
    built = np.where(pre[*middles, 3] > 0, (before > BUILT_UP) | is_new, after > BUILT_UP) & (post[*middles, 3] > 0)
    built[[0, -1]] = built[:, [0, -1]] = False
    return {"corners": corners[built], "density": density[built], "failures": reader.failures}


def _density(strength: NDArray[np.float32], picture: NDArray[np.uint8]) -> NDArray[np.float32]:
    """The mean `corner_strength` of a cell and its eight neighbours, as far as the picture shows them."""
    shown = (picture[..., 3] > 0).astype(np.float32)
    total, share = (scipy.ndimage.uniform_filter(each * shown, 3 * _CELL_PIXELS) for each in (strength, shown))
    return np.asarray(total / np.maximum(share, 0.1))


def _stretched(scene: Scene, acquisition: Acquisition) -> Acquisition:
    """Radiometric normalisation goes by the buildings, which are not known yet. This goes by the extremes."""
    squares = squares_of(replace(scene, acquisitions=(acquisition,)), acquisition.role)
    samples = [np.empty((3, 0))]
    with RasterReader(scene.grid, 2 * STEP) as reader:
        for square in squares[:: len(squares) // _SAMPLED_SQUARES + 1]:
            values, quality = reader.mosaic(acquisition, square.shrunk(2 * STEP))
            samples.append(values[:, quality == PixelQuality.SEEN])
    if not (pixels := np.hstack(samples)).size:
        return acquisition
    low, high = np.quantile(pixels, [0.01, 0.99], axis=1)
    gain = (_WHITE - _BLACK) / max((high - low).mean(), _MIN_RANGE * high.mean(), 1e-9)
    return replace(acquisition, gain=(gain,) * 3, offset=tuple(_BLACK - gain * low))
