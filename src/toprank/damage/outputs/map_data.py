"""What the map in `html/static/map.js` is given. Positions are pixels east and south of the map's origin."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Mask, Rows
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE, Box, group_by_square
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.imagery.scene import Role
from toprank.damage.outputs.map_classes import MapClass
from toprank.damage.outputs.map_imagery import Patch, read_tile

_TILE, _BLOCK = 256, 1024
"""The sides of a served tile in its own pixels, and of a block of outlines."""
SERVED_STEPS = (1, 2, 4, 8)
"""A coarser tile would take too long to read from a file with no overviews."""
_OUTLINE_UNITS = 2
"""To a pixel."""
_MAX_PLAIN_VERTICES = 12
_MAX_PIXELS = 10**7
_MAX_HATCHED_SQUARES = 20_000


@dataclass(frozen=True)
class MapData:
    features: BuildingFeatures

    @cached_property
    def origin(self) -> NDArray[np.int64]:
        """(column, row) on the grid."""
        return self.features.overview.box.corner[::-1] // _BLOCK * _BLOCK

    def settings(self, classes: Sequence[MapClass], patches: Sequence[Patch]) -> dict[str, Any]:
        ordered = sorted(patches, key=lambda patch: -patch.step)
        return {
            "frame": self.box(self.features.overview.box),
            "metresPerPixel": PIXEL_SIZE,
            "classes": [each._asdict() for each in classes],
            "patches": [patch._asdict() | {"box": self.box(patch.box)} for patch in ordered],
            "hasBefore": bool(self.features.scene.preferred("pre")),
            "tile": _TILE,
            "block": _BLOCK,
            "outlineUnits": _OUTLINE_UNITS,
            "maxServedStep": SERVED_STEPS[-1],
        }

    def box(self, box: Box) -> list[int]:
        """Left, top, right and bottom."""
        return list((np.array([[box.left, box.top], [box.right, box.bottom]]) - self.origin).ravel().tolist())

    def points(self, rows: Rows | slice = slice(None)) -> NDArray[np.float32]:
        """x and y of each building, or NaN."""
        points = self.features.footprints.centres[rows, ::-1] - self.origin
        return np.where(np.abs(points) < _MAX_PIXELS, points, np.nan).astype("<f4", order="C")

    def outlines(self, rows: Rows, names: Rows | None = None) -> dict[str, list[int]]:
        """Outer rings, each with its building's position in the page's arrays, and vertices relative to that."""
        footprints = self.features.footprints
        shapes = footprints.shapes[rows]
        shapes[np.isnan(self.points(rows)).any(axis=1)] = None
        detailed = shapely.get_num_coordinates(shapes) > _MAX_PLAIN_VERTICES
        shapes[detailed] = shapely.simplify(shapes[detailed], 1 / _OUTLINE_UNITS)
        parts, owner = shapely.get_parts(shapes, return_index=True)
        xy, ring = shapely.get_coordinates(shapely.get_exterior_ring(parts), return_index=True)
        is_open = np.diff(ring, append=-1) == 0
        offsets = (xy - footprints.centres[rows[owner[ring]], ::-1])[is_open] * _OUTLINE_UNITS
        rings, lengths = np.unique(ring[is_open], return_counts=True)
        return {
            "buildings": (rows if names is None else names)[owner[rings]].tolist(),
            "lengths": lengths.tolist(),
            "xy": offsets.round().astype(int).ravel().tolist(),
        }

    def block_outlines(self, x: int, y: int) -> dict[str, list[int]]:
        return self.outlines(self._blocks.get(Box.square(y, x, _BLOCK), np.empty(0, np.intp)))

    def tile(self, role: Role, step: int, x: int, y: int) -> bytes | None:
        """A JPEG, or None where that date has no image."""
        left, top = (self.origin // step + np.array([x, y]) * _TILE).tolist()
        with RasterReader(self.features.scene.grid, step) as reader:
            picture = read_tile(reader, self.features, role, step, Box(top, left, top + _TILE, left + _TILE))
        if picture is None:
            return None
        picture.save(encoded := io.BytesIO(), "JPEG", quality=90)
        return encoded.getvalue()

    def paths(self, shape: shapely.Geometry, tolerance: float = 1) -> list[list[list[int]]]:
        """The rings and lines, near the frame, of a shape in the metres of the grid."""
        frame = self.features.overview.box
        left, top, right, bottom = self.box(frame.grown(max(frame.shape)))
        on_map = shapely.transform(shape, lambda xy: self.features.scene.grid.to_pixels(xy) - self.origin)
        parts = shapely.get_parts(shapely.clip_by_rect(on_map, left, top, right, bottom).simplify(tolerance))
        lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
        return [shapely.get_coordinates(line).round().astype(int).tolist() for line in lines]

    def ground_around(self, chosen: Mask) -> shapely.Geometry:
        """The squares that hold any of the `chosen` buildings and no others, in the metres of the grid."""
        centres = self.features.scene.grid.to_metres(self.features.footprints.centres[:, ::-1])
        placed, side = np.isfinite(self.points()).all(axis=1), 25
        while True:
            keys = np.floor(centres[placed] / side) @ [1, 1j]
            squares = np.unique(keys[chosen[placed]])
            if len(squares) <= _MAX_HATCHED_SQUARES:
                break
            side *= 2
        if len(squares):
            around = np.unique(squares[:, None] + [x + 1j * y for x in (-1, 0, 1) for y in (-1, 0, 1)])
            squares = np.setdiff1d(around, keys[~chosen[placed]])
        x, y = squares.real * side, squares.imag * side
        return shapely.coverage_union_all(shapely.box(x, y, x + side, y + side))

    @cached_property
    def _blocks(self) -> dict[Box, Rows]:
        points = self.points()
        rows = np.flatnonzero(np.isfinite(points).all(axis=1))
        return {box: rows[members] for box, members in group_by_square(points[rows, ::-1].astype(float), _BLOCK)}


def packed(array: NDArray[Any]) -> str:
    """For `unpack` in map.js."""
    return base64.b64encode(array.tobytes()).decode()
