"""A 5 x 5 convolution as five matrix products, on NumPy arrays and PyTorch tensors alike.

Convolution libraries pad channels to the width of a vector register, which wastes much of their work on layers of
5 to 20 channels. Here the batch is the innermost axis, so every product is dense, and in the Fourier domain the
kernel's 25 taps become one complex factor. At these sizes a Fourier matrix is faster than an FFT.

Maps have the shape (height, width, channels, batch).
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy array or a PyTorch tensor."""

KERNEL = 5
_FOLD_FROM = 40


@dataclass(frozen=True)
class Fourier:
    """The transforms of square maps of one size, as real matrices."""

    down: Array
    across: Array
    across_back: Array
    down_back: Array
    placement: Array
    """Where the taps of a kernel's row go among the blocks of a factor."""
    kernel_across: Array
    kernel_down: Array

    def convolve(self, maps: Array, factors: Array) -> Array:
        """Cross-correlate, with zeros beyond the edges."""
        side, batch, rows = len(maps), maps.shape[-1], len(self.down) // 2
        spectrum = self.across[None] @ (self.down @ maps.reshape(side, -1)).reshape(rows, len(self.across_back), -1)
        spectrum = factors @ spectrum.reshape(len(factors), -1, batch)
        spectrum = self.across_back[None] @ spectrum.reshape(rows, len(self.across), -1)
        return (self.down_back @ spectrum.reshape(2 * rows, -1)).reshape(side, side, -1, batch)

    def factors(self, kernel: Array, library: Any) -> Array:
        """A kernel of shape (outputs, inputs, 5, 5) as one real matrix a frequency."""
        blocks = library.einsum("tabx,oiyx->ytaobi", self.placement, kernel.reshape(*kernel.shape[:2], KERNEL, KERNEL))
        rows = self.kernel_across[None] @ blocks.reshape(*blocks.shape[:2], -1)
        factors = self.kernel_down @ rows.reshape(2 * KERNEL, -1)
        return factors.reshape(-1, blocks.shape[2] * blocks.shape[3], blocks.shape[4] * blocks.shape[5])


@cache
def fourier(side: int) -> Fourier:
    # Wide maps have few channels. Taking each two columns as one of twice the channels halves the dearest transform.
    fold = 2 if side >= _FOLD_FROM else 1
    reach = KERNEL // 2
    rows, row_shifts = _waves(side, reach)
    columns, column_shifts = _waves(side // fold, reach // fold)
    # A real map needs only half of the rows of its spectrum. Each of these stands for its mirror image too.
    half = np.arange(len(rows) // 2 + 1)
    copies = np.where((half == 0) | (2 * half == len(rows)), 1, 2).repeat(2)
    down = _interleaved(rows[half].real, rows[half].imag)
    across = _interleaved(np.hstack([columns.real, -columns.imag]), np.hstack([columns.imag, columns.real]))

    shift, output, source, tap = np.ogrid[-(reach // fold) : reach // fold + 1, :fold, :fold, -reach : reach + 1]
    one_and_i = np.array([[[1, 0], [0, 1]], [[0, -1], [1, 0]]])
    placement = np.einsum("zab,xosw->zxaobsw", one_and_i, fold * shift + source - output == tap)
    matrices = (
        down,
        across,
        across.T / len(columns),
        down.T * copies / len(rows),
        placement.reshape(-1, 2 * fold, 2 * fold, KERNEL),
        np.block([[column_shifts.real, column_shifts.imag], [-column_shifts.imag, column_shifts.real]]),
        _interleaved(row_shifts[half].real.T, row_shifts[half].imag.T).T,
    )
    return Fourier(*(np.ascontiguousarray(matrix, np.float32) for matrix in matrices))


def _waves(length: int, reach: int) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """The Fourier matrix of a padded line, and what each shift of up to `reach` does to each frequency."""
    # The two ends can share their zeros, since the transform wraps around.
    turns = 2j * np.pi * np.arange(length + reach)[:, None] / (length + reach)
    return np.exp(-turns * np.arange(length)), np.exp(turns * np.arange(-reach, reach + 1))


def _interleaved(even: NDArray[Any], odd: NDArray[Any]) -> NDArray[Any]:
    return np.stack([even, odd], axis=1).reshape(-1, even.shape[1])
