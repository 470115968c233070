"""A copy of the imagery with larger pixels, so that every method sees what a coarser satellite would."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray

from toprank.damage.features.pixel_footprints import locate
from toprank.damage.imagery.grid import PIXEL_SIZE, Box, Grid, block_mean
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition
from toprank.damage.imagery.tile import Tile
from toprank.damage.inputs import LoadedInputs
from toprank.damage.sources.source import COARSEST_PIXEL_METRES
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.io.files import atomic
from toprank.progress import Progress

_TILE = 256
_OVERLAP = 4
"""Pixels that neighbouring tiles share, so that interpolation leaves no seam."""
_BUFFER_METRES = 150


def check_resolution(metres: float) -> None:
    if not PIXEL_SIZE <= metres <= COARSEST_PIXEL_METRES:
        raise InputError(
            f"`resolution` takes metres a pixel, from {PIXEL_SIZE} to {COARSEST_PIXEL_METRES}. Got {metres:g}."
        )


def coarsened(loaded: LoadedInputs, metres: float, workspace: Workspace, progress: Progress) -> LoadedInputs:
    """Each new pixel is the mean of the ground that it covers. Imagery that is already as coarse stays as it is."""
    scene = loaded.catalogue.scene
    folder = workspace.entry("coarse", scene.to_json(), str(metres))
    grid = replace(scene.grid, pixel_size=metres)
    centres = locate(loaded.footprints.shapes, scene.grid)[0].centres * PIXEL_SIZE / metres
    squares = _squares_near(centres[np.isfinite(centres).all(axis=1)], _BUFFER_METRES / metres)
    acquisitions = list(scene.acquisitions)
    for index, acquisition in enumerate(acquisitions):
        if acquisition.pixel_size >= metres:
            continue
        boxes = [box for box in squares if any(box.overlap(grid.box(tile.bounds)) for tile in acquisition.tiles)]
        tiles = []
        for done, box in enumerate(boxes, 1):
            path = folder / f"{index}_{box.top}_{box.left}.tif"
            if not path.exists():
                _write(path, acquisition, grid, box)
            tiles.append(Tile(str(path.resolve()), grid.crs, grid.bounds(box), (1, 2, 3), folder.name))
            progress(f"Coarsening the {acquisition.role} imagery", done, len(boxes))
        if tiles:
            acquisitions[index] = replace(acquisition, tiles=tuple(tiles), pixel_size=metres)
    return replace(loaded, catalogue=replace(loaded.catalogue, scene=replace(scene, acquisitions=tuple(acquisitions))))


def _squares_near(centres: NDArray[np.float64], buffer: float) -> list[Box]:
    steps = buffer * (np.indices((3, 3)).reshape(2, -1).T - 1)
    squares = np.unique(np.concatenate([np.unique((centres + step) // _TILE, axis=0) for step in steps]), axis=0)
    return [Box.square(row, column, _TILE).grown(_OVERLAP) for row, column in squares]


def _write(path: Path, acquisition: Acquisition, grid: Grid, box: Box) -> None:
    parts = math.ceil(grid.pixel_size / PIXEL_SIZE)
    with RasterReader(replace(grid, pixel_size=grid.pixel_size / parts)) as reader:
        values, quality = reader.mosaic(acquisition, Box(*(edge * parts for edge in box)))
    values = np.where(quality > PixelQuality.CLOUD, np.float32(np.nan), values)
    shape = {"height": box.shape[0], "width": box.shape[1], "count": 3, "dtype": "float32"}
    with (
        atomic(path) as scratch,
        rasterio.open(scratch, "w", "GTiff", crs=grid.crs, transform=grid.transform(box), **shape) as file,
    ):
        file.write(np.stack([block_mean(band, parts) for band in values]))
