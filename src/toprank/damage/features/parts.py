"""The parts of footprints that are judged apart: each piece of a MultiPolygon, and each stretch of a large building."""

from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Rows
from toprank.damage.features.encoding import WINDOW
from toprank.damage.features.pixel_footprints import PixelFootprints, inner_points
from toprank.damage.features.pooling import REACH

_MAX_SIDE = 2.5 * REACH
"""Pixels. Beyond this, pooling around the centre misses the ends."""
_MAX_CUTS = 40
"""Across one footprint, which at this many is 2 km long."""
_MIN_AREA, _MIN_SHARE_OF_PIECE = 40, 0.15
"""Smaller parts are slivers: square pixels, and a share of the rectangle that a large building is cut into."""


@dataclass(frozen=True)
class Parts:
    building: Rows
    centres: NDArray[np.float64]
    sizes: NDArray[np.float64]

    @classmethod
    def of(cls, footprints: PixelFootprints) -> "Parts":
        """Most buildings are one part. Those with no geometry have none."""
        shapes, placed = footprints.shapes, np.isfinite(footprints.centres).all(axis=1)
        bounds = shapely.bounds(shapes)
        with np.errstate(invalid="ignore"):
            divisible = ((bounds[:, 2:] - bounds[:, :2]).max(axis=1) > _MAX_SIDE) | (
                shapely.get_num_geometries(shapes) > 1
            )
            rows = np.flatnonzero(divisible & np.isfinite(bounds).all(axis=1) & (shapely.area(shapes) > 0))
        pieces, owner = _pieces(shapes[rows])
        whole = np.setdiff1d(np.flatnonzero(placed), rows[owner])
        return cls(
            np.r_[whole, rows[owner]],
            np.r_[footprints.centres[whole], inner_points(pieces)[:, ::-1].round(2)],
            np.r_[footprints.sizes[whole], np.sqrt(shapely.area(pieces)).round(2)],
        )

    def in_windows(self) -> "Parts":
        """Sorted by window, in an order that does not depend on the order of the file."""
        return self[np.lexsort((self.sizes, *self.centres.T, *(self.centres // WINDOW).T[::-1]))]

    def __len__(self) -> int:
        return len(self.building)

    def __getitem__(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "Parts":
        return Parts(self.building[which], self.centres[which], self.sizes[which])


def _pieces(shapes: NDArray[np.object_]) -> tuple[NDArray[np.object_], NDArray[np.intp]]:
    """The polygons of these shapes, cut into equal rectangles where they are large, and the shape that each is of."""
    polygons, owner = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    bounds = shapely.bounds(polygons).reshape(-1, 4)
    cuts = np.ceil((bounds[:, 2:] - bounds[:, :2]) / _MAX_SIDE).clip(1, _MAX_CUTS).astype(np.intp)
    polygon = np.repeat(np.arange(len(polygons)), cuts.prod(axis=1))
    position = np.divmod(np.arange(len(polygon)) - np.searchsorted(polygon, polygon), cuts[polygon, 1])
    sides = ((bounds[:, 2:] - bounds[:, :2]) / cuts)[polygon]
    corners = bounds[polygon, :2] + np.column_stack(position) * sides
    pieces = shapely.intersection(polygons[polygon], shapely.box(*corners.T, *(corners + sides).T))
    is_cut = cuts[polygon].prod(axis=1) > 1
    kept = shapely.area(pieces) >= np.maximum(_MIN_AREA, is_cut * _MIN_SHARE_OF_PIECE * sides.prod(axis=1) / 2)
    return pieces[kept], owner[polygon[kept]]
