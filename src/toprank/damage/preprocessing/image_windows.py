"""Pixels as the encoder and the analyst see them: on the grid, aligned, and evenly lit."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import CELL, Box, enlarged
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.clouds import BuiltCells, CellStats, find_cloud
from toprank.damage.preprocessing.coregistration import ShiftWarp

TARGET_MEAN = np.array([124, 116, 104], np.uint8)
"""The colour around buildings after calibration, and that of missing pixels: the encoder's own mean."""
SURROUNDINGS = 768
"""The pixels beyond a window whose tiles and shifts may bear on it."""
_KNEE = 128


@dataclass(frozen=True)
class ImageWindow:
    rgb: NDArray[np.uint8]
    """(height, width, 3)."""
    ground: NDArray[np.uint8]
    """The `Ground` of each pixel."""


def read_window(
    reader: RasterReader, acquisition: Acquisition, box: Box, grey: bool, keep_highlights: bool = False
) -> ImageWindow:
    """Sunlit rubble is clipped to white, which suits the encoder. For the eye, `keep_highlights` compresses it."""
    move = ShiftWarp(acquisition.shifts, box)
    values, ground = reader.mosaic(acquisition, move.source)
    if grey:
        values[:] = values.mean(axis=0)
    rgb = np.empty((*ground.shape, 3), np.uint8)
    missing = ground > PixelQuality.CLOUD
    for index, band in enumerate(values):
        band *= np.float32(acquisition.gain[index])
        band += np.float32(acquisition.offset[index] + 0.5)
        if keep_highlights:
            np.copyto(band, _KNEE + (255 - _KNEE) * np.tanh((band - _KNEE) / (255 - _KNEE)), where=band > _KNEE)
        band[missing] = TARGET_MEAN[index]
        rgb[..., index] = band.clip(0, 255, out=band)
    return ImageWindow(move(rgb), move(ground))


def read_windows(reader: RasterReader, scene: Scene, box: Box, built: BuiltCells) -> dict[int, ImageWindow]:
    """Every acquisition that has tiles here, by its position in the scene, with thick cloud marked."""
    views = {
        index: read_window(reader, acquisition, box, scene.grey)
        for index, acquisition in enumerate(scene.acquisitions)
        if acquisition.tiles
    }
    looks = {
        index: CellStats.of(view.rgb[..., 1], view.ground == PixelQuality.SEEN, scene.acquisitions[index].texture)
        for index, view in views.items()
    }
    for index, view in views.items():
        if not scene.acquisitions[index].find_cloud:
            continue
        cloud = find_cloud(looks[index], [look for other, look in looks.items() if other != index], built)
        if cloud.any():
            view.ground[enlarged(cloud, CELL) & (view.ground == PixelQuality.SEEN)] = PixelQuality.CLOUD
    return views
