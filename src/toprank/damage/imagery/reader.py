"""Reads tiles onto the grid, a window at a time."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from enum import IntEnum
from functools import cache
from typing import Any, Self

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import features
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from toprank.damage.imagery.gdal import GDAL_SETTINGS, READ_ERRORS, open_raster, strict_decoding
from toprank.damage.imagery.grid import Box, Grid
from toprank.damage.imagery.resampling import Regridding
from toprank.damage.imagery.scene import Acquisition
from toprank.damage.imagery.tile import Tile

_USUAL_FILL, _HIGH_FILL = np.int16(-9999), 1e15
"""Signed and float files often mark missing pixels with values beyond these, and do not declare it."""
_SMALLEST_RETRY = 128
_SMALLEST_GAP = 9
_WHITE_SHARE = 0.98
"""Of the largest value of the data type. JPEG leaves pure white a little uneven."""


class PixelQuality(IntEnum):
    """What a pixel shows. Where several tiles cover it, the lowest value wins."""

    SEEN = 0
    WHITE = 1
    """A saturated roof, or an undeclared gap. Another tile that shows the ground is believed first."""
    CLOUD = 2
    UNREADABLE = 3
    NO_DATA = 4
    OUTSIDE = 5


class RasterReader:
    """Keeps files open between windows. Use one in each thread, as a context manager."""

    def __init__(self, grid: Grid, step: int = 1) -> None:
        """With a `step`, each pixel stands for that many of the grid's across, and is read quickly rather than well."""
        self.grid = replace(grid, pixel_size=grid.pixel_size * step)
        self._is_reduced = step > 1
        self._interpolate = Regridding.cubic if step == 1 else Regridding.linear
        self._failed: set[str] = set()
        self._stack = ExitStack()
        self._datasets: dict[str, tuple[DatasetReader, bool] | None] = {}

    def __enter__(self) -> Self:
        self._stack.enter_context(rasterio.Env(**GDAL_SETTINGS))
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def failures(self) -> NDArray[np.str_]:
        """The files that could not be read in full."""
        return np.array(sorted(self._failed), str)

    def mosaic(self, acquisition: Acquisition, box: Box) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        """The raw (3, height, width) values, as bytes or float32, and the quality of each pixel."""
        values = np.zeros((3, *box.shape), np.uint8 if self._has_bytes(acquisition, box) else np.float32)
        quality = np.full(box.shape, PixelQuality.OUTSIDE, np.uint8)
        for tile in acquisition.tiles:
            if (part := box.overlap(self.grid.box(tile.bounds))) and quality[part.inside(box)].any():
                self._paste(tile, part, values[:, *part.inside(box)], quality[part.inside(box)])
        for tile in acquisition.cloud_tiles:
            if part := box.overlap(self.grid.box(tile.bounds)):
                flags = np.zeros((len(tile.bands), *part.shape), np.float32)
                known = np.full(part.shape, PixelQuality.OUTSIDE, np.uint8)
                self._paste(tile, part, flags, known, is_mask=True)
                cloud = (flags >= tile.cloud_from).any(axis=0) & (known == PixelQuality.SEEN)
                here = quality[part.inside(box)]
                here[(here < PixelQuality.CLOUD) & cloud] = PixelQuality.CLOUD
                here[(here < PixelQuality.CLOUD) & (known == PixelQuality.UNREADABLE)] = PixelQuality.UNREADABLE
        if acquisition.cloud_areas:
            areas = shapely.clip_by_rect(shapely.from_wkt(acquisition.cloud_areas), *self.grid.bounds(box))
            if len(areas := areas[~shapely.is_empty(areas)]):
                cloud = features.geometry_mask(areas, box.shape, self.grid.transform(box), invert=True)
                quality[(quality < PixelQuality.CLOUD) & cloud] = PixelQuality.CLOUD
        return values, quality

    def _paste(
        self, tile: Tile, box: Box, values: NDArray[Any], quality: NDArray[np.uint8], is_mask: bool = False
    ) -> None:
        try:
            with strict_decoding():
                pixels, found = self._read(tile, box, is_mask)
        except READ_ERRORS:
            self._failed.add(tile.path)
            if opened := self._datasets[tile.path]:
                # Closing drops the spoiled block, which a second read would get from the cache without complaint.
                opened[0].close()
                del self._datasets[tile.path]
            if not opened or max(box.shape) <= _SMALLEST_RETRY:
                np.minimum(quality, np.uint8(PixelQuality.UNREADABLE), out=quality)
                return
            # One bad block spoils a whole read, so find out which parts are sound.
            for square in box.squares(max(max(box.shape) // 4, _SMALLEST_RETRY)):
                if part := square.overlap(box):
                    self._paste(tile, part, values[:, *part.inside(box)], quality[part.inside(box)], is_mask)
            return
        wanted = found < np.minimum(quality, np.uint8(PixelQuality.CLOUD))
        if values.dtype == np.uint8 != pixels.dtype:
            pixels = (pixels + np.float32(0.5)).clip(0, 255)
        np.copyto(values, pixels, where=True if wanted.all() else wanted, casting="unsafe")
        np.minimum(quality, found, out=quality)

    def _has_bytes(self, acquisition: Acquisition, box: Box) -> bool:
        """The tiles of an acquisition share their data type."""
        for tile in acquisition.tiles:
            if box.overlap(self.grid.box(tile.bounds)):
                with suppress(*READ_ERRORS):
                    return bool(self._open(tile)[0].dtypes[tile.bands[0] - 1] == "uint8")
        return False

    def _open(self, tile: Tile) -> tuple[DatasetReader, bool]:
        """The dataset, and whether it shares the grid's CRS."""
        if tile.path not in self._datasets:
            self._datasets[tile.path] = None
            self._datasets[tile.path] = open_raster(tile.path, self._stack), _is_same_crs(tile.crs, self.grid.crs)
        if (opened := self._datasets[tile.path]) is None:
            raise RasterioError(tile.path)
        return opened

    def _read(self, tile: Tile, box: Box, is_mask: bool) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        dataset, same_crs = self._open(tile)
        target = self.grid.transform(box)
        relative = ~dataset.transform @ target
        column, row, step = round(relative.c), round(relative.f), round(relative.a)
        window = Window(column, row, box.shape[1] * abs(step), box.shape[0] * abs(step))
        whole = Box(0, 0, dataset.height, dataset.width)
        lined_up = relative.almost_equals(Affine.translation(column, row) @ Affine.scale(step), precision=1e-6)
        needed = Box(row, column, row + window.height, column + window.width)
        if same_crs and lined_up and needed.overlap(whole) == needed:
            return self._read_window(dataset, tile, window, box.shape, is_mask)

        west, south, east, north = self.grid.bounds(box)
        corners = [west, west, east, east], [south, north, south, north]
        corners = corners if same_crs else _transformer(self.grid.crs, tile.crs).transform(*corners)
        columns, rows = ~dataset.transform @ tuple(np.array(corners))
        # Shrink by whole source pixels first: interpolation alone would skip some.
        step = max(1, int(math.hypot(columns[0] - columns[1], rows[0] - rows[1]) / box.shape[0] + 1e-6))
        wanted = Box(int(rows.min()), int(columns.min()), int(rows.max()), int(columns.max())).grown(3 * step)
        snapped = Box(*(edge // step * step for edge in wanted)).overlap(whole)
        if snapped is None:
            return np.zeros((1, *box.shape), np.uint8), np.full(box.shape, PixelQuality.OUTSIDE, np.uint8)
        height, width = snapped.shape
        shape = (math.ceil(height / step), math.ceil(width / step))
        pixels, quality = self._read_window(
            dataset, tile, Window(snapped.left, snapped.top, width, height), shape, is_mask
        )
        source = (
            dataset.transform
            @ Affine.translation(snapped.left, snapped.top)
            @ Affine.scale(width / shape[1], height / shape[0])
        )
        height, width = box.shape
        # The corners are south-west, north-west, south-east and north-east.
        x, y = ~source @ (dataset.transform @ (columns, rows))
        across, down = np.array([[-1, -1, 1, 1], [1, -1, 1, -1]]) / 2
        turn = Affine(x @ across / width, x @ down / height, 0, y @ across / width, y @ down / height, 0)
        regridding = Regridding(
            Affine.translation(x.mean(), y.mean()) @ turn @ Affine.translation(-width / 2, -height / 2), box.shape
        )
        if not is_mask and quality.any():
            # Interpolation would blend missing pixels into their neighbours.
            quality = _spread(quality, np.maximum, 3)
        pixels = regridding.nearest(pixels, 0) if is_mask else self._interpolate(regridding, pixels)
        return pixels, regridding.nearest(quality[None], PixelQuality.OUTSIDE)[0]

    def _read_window(
        self, dataset: DatasetReader, tile: Tile, window: Window, shape: tuple[int, int], is_mask: bool
    ) -> tuple[NDArray[Any], NDArray[np.uint8]]:
        bands = list(tile.bands)
        is_palette = not is_mask and dataset.colorinterp[bands[0] - 1] == ColorInterp.palette
        # Only with nearest does GDAL decode a JPEG at a fraction of its size.
        is_sampled = is_mask or is_palette or (self._is_reduced and not tile.in_large_scene)
        resampling = Resampling.nearest if is_sampled else Resampling.average
        pixels = dataset.read(bands, window=window, out_shape=(len(bands), *shape), resampling=resampling)
        missing = np.zeros(shape, bool)
        if tile.masked:
            missing = dataset.read_masks(bands[0], window=window, out_shape=shape) == 0
            if dataset.nodata is not None and missing.any():
                missing &= ~dataset.read_masks(bands, window=window, out_shape=(len(bands), *shape)).any(axis=0)
        if tile.alpha:
            missing |= dataset.read(tile.alpha, window=window, out_shape=shape) == 0
        if is_palette:
            colours = dataset.colormap(bands[0])
            pixels = np.array([colours[index][:3] for index in range(len(colours))], np.uint8).T[:, pixels[0]]
        if pixels.dtype.kind != "u":
            missing |= ~((pixels > _USUAL_FILL) & (pixels < _HIGH_FILL)).all(axis=0)
            pixels[:, missing] = 0
        quality = np.zeros(shape, np.uint8)
        if not is_mask:
            # The collar of a scene is seldom declared, and would look like total change.
            missing |= _solid(pixels, lambda values: values == 0)
            if pixels.dtype.kind == "u":
                white = int(_WHITE_SHARE * np.iinfo(pixels.dtype).max)
                quality = _solid(pixels, lambda values: values >= white).view(np.uint8)
        return pixels, np.maximum(quality, missing.view(np.uint8) * np.uint8(PixelQuality.NO_DATA))


@cache
def _is_same_crs(one: str, other: str) -> bool:
    return bool(rasterio.CRS.from_user_input(one) == rasterio.CRS.from_user_input(other))


@cache
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def _solid(pixels: NDArray[Any], is_fill: Callable[[NDArray[Any]], NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Where every band holds a fill value, over at least the width of a gap."""
    solid, step = np.zeros(pixels.shape[1:], bool), _SMALLEST_GAP // 2
    # Any gap holds a square of four of these samples, and most windows have none.
    sampled = np.asarray(is_fill(pixels[:, ::step, ::step]).all(axis=0))
    found = np.argwhere(sampled[1:, 1:] & sampled[:-1, 1:] & sampled[1:, :-1] & sampled[:-1, :-1]) * step
    if len(found):
        part = tuple(
            map(slice, np.maximum(found.min(axis=0) - 2 * _SMALLEST_GAP, 0), found.max(axis=0) + 3 * _SMALLEST_GAP)
        )
        filled = np.asarray(is_fill(pixels[:, *part]).all(axis=0))
        solid[part] = _spread(_spread(filled, np.minimum, _SMALLEST_GAP), np.maximum, _SMALLEST_GAP)
    return solid


def _spread(values: NDArray[Any], extreme: np.ufunc, size: int) -> NDArray[Any]:
    """A square minimum or maximum filter. On bytes, this is many times faster than SciPy's."""
    result = values.copy()
    for lines in (result, result.T):
        for _ in range(size // 2):
            extreme(lines[1:], lines[:-1], out=lines[1:])
            extreme(lines[:-1], lines[1:], out=lines[:-1])
    return result
