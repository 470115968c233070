"""The metric pixel grid onto which every image and footprint is brought."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import shapes

PIXEL_SIZE = 0.5
CELL = 16
"""Pixels between the outputs of the encoder's last stage. Windows start on multiples of it."""

Bounds = tuple[float, float, float, float]


class Box(NamedTuple):
    """A rectangle of grid pixels. Rows run south, and the far edges are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def square(cls, row: int, column: int, size: int) -> "Box":
        """The square at this position in a lattice of squares."""
        return cls(int(row * size), int(column * size), int((row + 1) * size), int((column + 1) * size))

    @classmethod
    def around(cls, points: NDArray[np.float64], margin: float) -> "Box":
        """The whole cells that hold these (row, column) points and a margin."""
        low = np.floor((points.min(axis=0) - margin) / CELL).astype(int) * CELL
        high = np.ceil((points.max(axis=0) + margin) / CELL).astype(int) * CELL
        return cls(*low.tolist(), *high.tolist())

    @property
    def corner(self) -> NDArray[np.int64]:
        return np.array([self.top, self.left])

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return math.prod(self.shape)

    def holds(self, points: NDArray[np.float64]) -> NDArray[np.bool_]:
        rows, columns = points.T
        return np.asarray((rows >= self.top) & (rows < self.bottom) & (columns >= self.left) & (columns < self.right))

    def moved(self, down: int, right: int) -> "Box":
        return Box(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def grown(self, margin: int) -> "Box":
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def shrunk(self, step: int) -> "Box":
        """The same box where each pixel is `step` times as wide."""
        return Box(*(edge // step for edge in self))

    def overlap(self, other: "Box") -> "Box | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, bottom, right) if top < bottom and left < right else None

    def inside(self, outer: "Box", step: int = 1) -> tuple[slice, slice]:
        """Where this box lies in an array that covers `outer` with one element every `step` pixels."""
        return (
            slice((self.top - outer.top) // step, (self.bottom - outer.top) // step),
            slice((self.left - outer.left) // step, (self.right - outer.left) // step),
        )

    def squares(self, size: int) -> Iterator["Box"]:
        """The squares of the lattice that touch this box."""
        for row in range(self.top // size, math.ceil(self.bottom / size)):
            for column in range(self.left // size, math.ceil(self.right / size)):
                yield Box.square(row, column, size)


@dataclass(frozen=True)
class Grid:
    """A UTM zone, and the position in it of pixel (0, 0)."""

    crs: str
    east: float
    north: float
    pixel_size: float = PIXEL_SIZE

    def transform(self, box: Box) -> Affine:
        size = self.pixel_size
        return Affine(size, 0, self.east + box.left * size, 0, -size, self.north - box.top * size)

    def to_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """(easting, northing) to (column, row)."""
        return np.asarray((xy - (self.east, self.north)) / (self.pixel_size, -self.pixel_size))

    def to_metres(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """(column, row) to (easting, northing)."""
        return np.asarray(xy * (self.pixel_size, -self.pixel_size) + (self.east, self.north))

    def box(self, bounds: Bounds) -> Box:
        (left, bottom), (right, top) = self.to_pixels(np.reshape(bounds, (2, 2))).round(3)
        return Box(math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right))

    def bounds(self, box: Box) -> Bounds:
        west, south, east, north = self.to_metres(np.array([[box.left, box.bottom], [box.right, box.top]])).ravel()
        return float(west), float(south), float(east), float(north)


def group_by_square(points: NDArray[np.float64], size: int) -> Iterator[tuple[Box, NDArray[np.intp]]]:
    """Each lattice square that holds any of these (row, column) points, with their indices in order."""
    if not len(points):
        return
    squares = (points // size).astype(np.int64)
    order = np.lexsort(squares.T[::-1])
    starts = np.flatnonzero(np.diff(squares[order], axis=0).any(axis=1)) + 1
    for members in np.split(order, starts):
        row, column = squares[members[0]]
        yield Box.square(row, column, size), members


def cells_near(points: NDArray[np.float64], box: Box, reach: int) -> NDArray[np.bool_]:
    """Which cells of the box lie within `reach` cells of a point."""
    near = np.zeros(np.array(box.shape) // CELL, bool)
    rows, columns = ((points - box.corner) // CELL).astype(int).T
    steps = np.arange(-reach, reach + 1)
    near[
        (rows[:, None, None] + steps[:, None]).clip(0, near.shape[0] - 1),
        (columns[:, None, None] + steps).clip(0, near.shape[1] - 1),
    ] = True
    return near


def outline(cells: NDArray[np.bool_], grid: Grid, box: Box) -> NDArray[np.uint8]:
    """These cells of the box as WKB, in the metres of the grid."""
    traced = shapes(cells.view(np.uint8), cells, transform=grid.transform(box) @ Affine.scale(CELL))
    return np.frombuffer(shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in traced]).wkb, np.uint8)


def block_mean(values: NDArray[Any], size: int) -> NDArray[np.float32]:
    """The mean of each square block of a 2D array."""
    rows = values[::size].astype(np.float32)
    for start in range(1, size):
        rows += values[start::size]
    return np.asarray(sum(rows[:, start::size] for start in range(size)) / np.float32(size * size))


def enlarged(values: NDArray[Any], size: int) -> NDArray[Any]:
    return values.repeat(size, axis=0).repeat(size, axis=1)
