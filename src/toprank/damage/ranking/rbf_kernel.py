"""An RBF kernel between the buildings of one scene, on the principal components of their features."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.pooling import Floats

_COMPONENTS = 128
"""These rank as well as all the features, and are far quicker."""
_GAMMA = 2
"""In units of the mean squared distance between two buildings."""
_BLOCK_VALUES = 1 << 19


class RbfKernel:
    def __init__(self, sample: Floats, project: Callable[[Floats], Floats]) -> None:
        """`project` multiplies the features of all the members, of which `sample` has some rows, by a matrix."""
        self._points = project(_principal_axes(sample - sample.mean(axis=0)))
        self._points -= self._points.mean(axis=0, dtype=np.float64)
        squares = np.einsum("ij,ij->i", self._points, self._points)
        # Scaled so that the exponent is minus half of the squared distance.
        scale = _GAMMA / max(float(squares.mean()), 1e-9)
        self._points *= np.sqrt(scale)
        self._half_squares = squares * np.float32(scale / 2)

    def among(self, members: NDArray[np.intp]) -> Floats:
        return self._between(members, self._points[members], self._half_squares[members])

    def times(self, members: NDArray[np.intp], coefficients: Floats) -> Floats:
        """The kernel between all members and these, times a matrix with a row for each of them."""
        columns, step = (self._points[members], self._half_squares[members]), _BLOCK_VALUES // len(members) + 1
        starts = range(0, len(self._points), step)
        return np.concatenate([self._between(slice(start, start + step), *columns) @ coefficients for start in starts])

    def _between(self, rows: NDArray[np.intp] | slice, points: Floats, half_squares: Floats) -> Floats:
        return rbf_in_place(self._points[rows] @ points.T, self._half_squares[rows], half_squares)


def rbf_in_place(products: Floats, row_half_squares: Floats, column_half_squares: Floats) -> Floats:
    """Overwrite the dot products x.z with exp(-|x - z|^2 / 2), given half of each squared norm."""
    products -= column_half_squares
    products -= row_half_squares[:, None]
    # Smaller values would be subnormal numbers, which are slow.
    return np.asarray(np.exp(products.clip(-60, 0, out=products), out=products))


def _principal_axes(centred: Floats) -> Floats:
    """An orthonormal basis near the principal axes, by Halko's randomised method. Distances need no more."""
    probes = np.random.default_rng(0).standard_normal((len(centred), _COMPONENTS), np.float32)
    spanning = (centred.T @ (centred @ (centred.T @ probes))).astype(np.float64)
    # Unlike a QR factorisation, this lets the directions that a small scene lacks come out as zero.
    eigenvalues, eigenvectors = np.linalg.eigh(spanning.T @ spanning)
    norms = np.sqrt(np.abs(eigenvalues) + 1e-11 * eigenvalues[-1] + 1e-30)
    return np.asarray(spanning @ (eigenvectors / norms), np.float32)
