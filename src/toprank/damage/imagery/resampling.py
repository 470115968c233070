"""Pixels from their own grid onto another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from affine import Affine
from numpy.typing import NDArray
from PIL import Image
from rasterio import CRS, warp
from rasterio.enums import Resampling

_ANY_GRID, _ANY_CRS = Affine(2, 0, 2, 0, -2, 2), CRS.from_epsg(3857)
_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
"""GDAL's cubic: from the powers of the distance past a pixel to the weights of the four around."""


@dataclass(frozen=True)
class Regridding:
    """Arrays have the shape (bands, height, width)."""

    to_source: Affine
    """From the target's pixels to the source's. Over one window, a change of CRS is affine to within a pixel."""
    shape: tuple[int, int]

    def nearest(self, array: NDArray[Any], outside: int) -> NDArray[Any]:
        return self._transformed(array, Image.Resampling.NEAREST, outside)

    def linear(self, array: NDArray[Any]) -> NDArray[Any]:
        """Pixels beyond the source have no meaning."""
        return self._transformed(array, Image.Resampling.BILINEAR)

    def cubic(self, array: NDArray[Any]) -> NDArray[Any]:
        relative = self.to_source
        if max(abs(relative.b), abs(relative.d)) * max(self.shape) > 1e-3:
            return self._warped(array)
        # Rows and columns can be resampled apart, in a quarter of the time.
        rows, columns = (np.arange(length) + 0.5 for length in self.shape)
        middles = relative.f + relative.e * rows, relative.c + relative.a * columns
        down, across = map(_cubic_weights, middles, array.shape[1:])
        return np.stack([down @ band.astype(np.float32) @ across.T for band in array])

    def _warped(self, array: NDArray[Any]) -> NDArray[Any]:
        """Pillow's cubic is quicker, but it sharpens, which changes how rubble looks."""
        result = np.zeros((len(array), *self.shape), array.dtype)
        grids = {
            "src_transform": _ANY_GRID,
            "dst_transform": _ANY_GRID @ self.to_source,
            "src_crs": _ANY_CRS,
            "dst_crs": _ANY_CRS,
        }
        warp.reproject(array, result, resampling=Resampling.cubic, init_dest_nodata=False, XSCALE=1, YSCALE=1, **grids)
        return result

    def _transformed(self, array: NDArray[Any], resampling: Image.Resampling, outside: int = 0) -> NDArray[Any]:
        def transformed(picture: Image.Image) -> Image.Image:
            return picture.transform(
                self.shape[::-1], Image.Transform.AFFINE, self.to_source[:6], resampling, fillcolor=outside
            )

        bands = [Image.fromarray(band if band.dtype == np.uint8 else band.astype(np.float32)) for band in array]
        is_rgb = len(bands) == 3 and array.dtype == np.uint8
        results = transformed(Image.merge("RGB", bands)).split() if is_rgb else map(transformed, bands)
        return np.stack([np.asarray(band) for band in results])


def _cubic_weights(middles: NDArray[np.float64], length: int) -> "scipy.sparse.csr_array":
    before, past = np.divmod(middles - 0.5, 1)
    weights = (past[:, None] ** np.arange(4) @ _CATMULL_ROM).astype(np.float32)
    taps = (before.astype(int)[:, None] + np.arange(-1, 3)).clip(0, length - 1)
    return scipy.sparse.csr_array(
        (weights.ravel(), taps.ravel(), 4 * np.arange(len(middles) + 1)), (len(middles), length)
    )
