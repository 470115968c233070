"""Pixels from their own grid onto another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from affine import Affine
from numpy.typing import NDArray
from rasterio import warp
from rasterio.enums import Resampling

_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
"""GDAL's cubic: from the powers of the distance past a pixel to the weights of the four around."""


@dataclass(frozen=True)
class Regridding:
    """Arrays have the shape (bands, height, width)."""

    source: Affine
    source_crs: str
    target: Affine
    target_crs: str
    shape: tuple[int, int]

    def nearest(self, array: NDArray[Any], outside: int) -> NDArray[Any]:
        if not self._is_parallel:
            return self._warped(array, outside, Resampling.nearest)
        padded = np.pad(array, [(0, 0), (1, 1), (1, 1)], constant_values=outside)
        for axis, places in enumerate(self._places, 1):
            padded = padded.take(np.floor(places).astype(int) + 1, axis, mode="clip")
        return padded

    def cubic(self, array: NDArray[Any]) -> NDArray[Any]:
        """Pixels beyond the source have no meaning."""
        if not self._is_parallel:
            return self._warped(array, 0, Resampling.cubic)
        down, across = map(_cubic_weights, self._places, array.shape[1:])
        return np.stack([down @ band.astype(np.float32) @ across.T for band in array])

    @property
    def _is_parallel(self) -> bool:
        """Rows and columns can then be resampled apart, in a quarter of GDAL's time."""
        return self.source_crs == self.target_crs and self.source.b == self.source.d == 0

    @property
    def _places(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The middles of the target's rows and of its columns, in the source's pixels."""
        relative = ~self.source @ self.target
        rows, columns = (np.arange(length) + 0.5 for length in self.shape)
        return relative.f + relative.e * rows, relative.c + relative.a * columns

    def _warped(self, array: NDArray[Any], outside: int, resampling: Resampling) -> NDArray[Any]:
        result = np.full((len(array), *self.shape), outside, array.dtype)
        warp.reproject(
            array,
            result,
            src_transform=self.source,
            src_crs=self.source_crs,
            dst_transform=self.target,
            dst_crs=self.target_crs,
            resampling=resampling,
            init_dest_nodata=False,
            XSCALE=1,
            YSCALE=1,
        )
        return result


def _cubic_weights(places: NDArray[np.float64], length: int) -> "scipy.sparse.csr_array":
    before, past = np.divmod(places - 0.5, 1)
    weights = (past[:, None] ** np.arange(4) @ _CATMULL_ROM).astype(np.float32)
    taps = (before.astype(int)[:, None] + np.arange(-1, 3)).clip(0, length - 1)
    return scipy.sparse.csr_array(
        (weights.ravel(), taps.ravel(), 4 * np.arange(len(places) + 1)), (len(places), length)
    )
