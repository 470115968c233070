"""Fetches the blocks of remote imagery that hold buildings in one go, so that their size is known beforehand."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import pyproj
import rasterio
from numpy.typing import NDArray
from rasterio.io import DatasetReader

from toprank.damage.imagery.gdal import GDAL_SETTINGS, open_raster
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.imagery.remote import cached_file, strict_fetching
from toprank.damage.imagery.scene import Scene
from toprank.damage.imagery.tile import Tile
from toprank.damage.sources import web
from toprank.damage.sources.remote_file import Range, RemoteFile, download
from toprank.progress import Progress

_MARGIN_METRES = 16
_PADDING_BYTES = (8, 256)
"""A Cloud Optimized GeoTIFF has a block's length before it, and its mask after it."""


def has_remote_files(scene: Scene) -> bool:
    return any(cached_file(tile.path) for acquisition in scene.acquisitions for tile in acquisition.tiles)


def download_near(scene: Scene, boxes: NDArray[np.float64], progress: Progress) -> None:
    """`boxes` are the buildings' bounds in the metres of the grid. Whatever else is read later is fetched then."""
    boxes = boxes[np.isfinite(boxes).all(axis=1)] + np.array([-1, -1, 1, 1]) * _MARGIN_METRES
    tiles = [
        (tile, file, acquisition.pixel_size)
        for acquisition in scene.acquisitions
        for tile in acquisition.tiles
        if (file := cached_file(tile.path))
    ]
    download(web.in_parallel(partial(_blocks, scene.grid.crs, boxes), tiles, web.CONNECTIONS), "imagery", progress)


def _blocks(
    crs: str, boxes: NDArray[np.float64], job: tuple[Tile, RemoteFile, float]
) -> tuple[RemoteFile, list[Range]]:
    tile, file, pixel_size = job
    boxes = boxes[(boxes[:, :2] < tile.bounds[2:]).all(axis=1) & (boxes[:, 2:] > tile.bounds[:2]).all(axis=1)]
    with rasterio.Env(**GDAL_SETTINGS), ExitStack() as stack, strict_fetching():
        dataset = open_raster(tile.path, stack)
        if not len(boxes) or not isinstance(dataset, DatasetReader) or dataset.driver != "GTiff":
            return file, []
        # The level that GDAL reads for the ranking's pixels.
        factors = [1, *(factor for factor in dataset.overviews(1) if factor * pixel_size <= PIXEL_SIZE * 1.01)]
        level = len(factors) - 2 if len(factors) > 1 else None
        to_file = pyproj.Transformer.from_crs(crs, tile.crs, always_xy=True)
        pixels = np.array(~dataset.transform @ to_file.transform(boxes[:, [0, 0, 2, 2]], boxes[:, [1, 3, 1, 3]]))
        pixels = pixels.clip(0, np.reshape([dataset.width - 1, dataset.height - 1], (2, 1, 1)))
        corners = (pixels // (np.reshape(dataset.block_shapes[0][::-1], (2, 1, 1)) * factors[-1])).astype(int)
        spans = np.unique(np.r_[corners.min(axis=2), corners.max(axis=2)].T, axis=0).tolist()
        blocks = {
            (x, y) for left, top, right, bottom in spans for x in range(left, right + 1) for y in range(top, bottom + 1)
        }
        ranges = []
        for band in tile.bands if dataset.profile.get("interleave") == "band" else (1,):
            for x, y in blocks:
                offset, size = (
                    dataset.get_tag_item(f"BLOCK_{fact}_{x}_{y}", "TIFF", band, level) for fact in ("OFFSET", "SIZE")
                )
                if offset and size:
                    ranges.append((int(offset) - _PADDING_BYTES[0], int(offset) + int(size) + _PADDING_BYTES[1]))
        return file, ranges
