"""Pixels as the encoder and the analyst see them: on the grid, co-registered and normalised."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.imagery.grid import CELL, Box, enlarged
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Role, Scene
from toprank.damage.preprocessing.clouds import BuiltCells, CellStats, find_cloud, find_white_gaps
from toprank.damage.preprocessing.coregistration import ShiftWarp

TARGET_MEAN = np.array([124, 116, 104], np.uint8)
"""The colour around buildings after normalisation, and that of missing pixels: the encoder's own mean."""
SURROUNDINGS = 768
"""The pixels beyond a window whose tiles and shifts may bear on it."""
BLANK = (226, 229, 233)
_KNEE = 128


@dataclass(frozen=True)
class ImageWindow:
    rgb: NDArray[np.uint8]
    """(height, width, 3)."""
    quality: NDArray[np.uint8]
    """The `PixelQuality` of each pixel."""

    def __getitem__(self, part: tuple[slice, slice]) -> "ImageWindow":
        return ImageWindow(self.rgb[part], self.quality[part])


def read_window(reader: RasterReader, acquisition: Acquisition, box: Box, keep_highlights: bool = False) -> ImageWindow:
    """Sunlit rubble is clipped to white, which suits the encoder. For the eye, `keep_highlights` compresses it."""
    warp = ShiftWarp(acquisition.shifts, box)
    values, quality = reader.mosaic(acquisition, warp.source)
    if values.dtype == np.uint8:
        table = _normalised(np.tile(np.arange(256, dtype=np.float32), (3, 1)), acquisition, keep_highlights)
        picture = Image.merge("RGB", [Image.fromarray(band) for band in values]).point(table.ravel().tolist())
        rgb = np.array(picture)
    else:
        rgb = np.stack(list(_normalised(values, acquisition, keep_highlights)), axis=-1)
    if quality.any():
        rgb[quality > PixelQuality.CLOUD] = TARGET_MEAN
    return ImageWindow(warp(rgb), warp(quality))


def read_windows(reader: RasterReader, scene: Scene, box: Box, built: BuiltCells) -> dict[int, ImageWindow]:
    """Every acquisition that has tiles here, by its position in the scene, with what hides the ground marked."""
    windows = {index: read_window(reader, each, box) for index, each in enumerate(scene.acquisitions) if each.tiles}
    for window in windows.values():
        if (white := window.quality == PixelQuality.WHITE).any():
            window.quality[white] = PixelQuality.SEEN
            gaps = find_white_gaps(window.rgb[..., 1], white, window.quality >= PixelQuality.NO_DATA, built)
            window.quality[gaps] = PixelQuality.NO_DATA
    stats = {
        index: CellStats.of(window.rgb[..., 1], window.quality == PixelQuality.SEEN, scene.acquisitions[index].texture)
        for index, window in windows.items()
    }
    for index, window in windows.items():
        if scene.acquisitions[index].find_cloud:
            cloud = find_cloud(stats[index], [each for other, each in stats.items() if other != index], built)
            if cloud.any():
                window.quality[enlarged(cloud, CELL) & (window.quality == PixelQuality.SEEN)] = PixelQuality.CLOUD
    return windows


def read_mosaic(
    reader: RasterReader, scene: Scene, role: Role, box: Box, keep_highlights: bool = True
) -> NDArray[np.uint8]:
    """One date as a co-registered RGBA picture, for maps. `box` is in the reader's pixels."""
    picture = Image.new("RGBA", box.shape[::-1], (*BLANK, 0))
    for acquisition in (scene.acquisitions[index] for index in reversed(scene.preferred(role))):
        if not acquisition.tiles:
            continue
        scaled = replace(acquisition, shifts=acquisition.shifts * scene.grid.pixel_size / reader.grid.pixel_size)
        window = read_window(reader, scaled, box, keep_highlights)
        picture.paste(Image.fromarray(window.rgb), mask=Image.fromarray(window.quality <= PixelQuality.CLOUD))
    return np.array(picture)


def _normalised(values: NDArray[np.float32], acquisition: Acquisition, keep_highlights: bool) -> NDArray[np.uint8]:
    """Three bands in the first axis, which are overwritten."""
    for band, gain, offset in zip(values, acquisition.gain, acquisition.offset, strict=True):
        band *= np.float32(gain)
        band += np.float32(offset + 0.5)
    if keep_highlights:
        np.copyto(values, _KNEE + (255 - _KNEE) * np.tanh((values - _KNEE) / (255 - _KNEE)), where=values > _KNEE)
    return values.clip(0, 255, out=values).astype(np.uint8)
