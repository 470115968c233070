"""Where each footprint lies on the grid."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray

from toprank.damage.imagery.grid import PIXEL_SIZE, Grid

POINT_BOX_METRES = 20
"""The side of the square that stands in for a building given as a bare point."""


@dataclass(frozen=True)
class PixelFootprints:
    shapes: NDArray[np.object_]
    """Footprints in (column, row) pixels, or None."""
    centres: NDArray[np.float64]
    """(row, column) pixels, or NaN."""
    sizes: NDArray[np.float64]
    """The side in pixels of a square of the same area."""

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(np.r_[self.centres, shapely.get_coordinates(self.shapes)].tobytes()).digest()

    def moved(self, offset: NDArray[np.float64]) -> "PixelFootprints":
        if not offset.any():
            return self
        return PixelFootprints(
            shapely.transform(self.shapes, lambda xy: xy + offset[::-1]), self.centres + offset, self.sizes
        )


def inner_points(shapes: NDArray[np.object_]) -> NDArray[np.float64]:
    """The (x, y) of each centroid, or of another point of the shape where that lies outside it."""
    points = shapely.centroid(shapes)
    outside = ~shapely.intersects(shapes, points)
    points[outside] = shapely.point_on_surface(shapes[outside])
    return np.column_stack([shapely.get_x(points), shapely.get_y(points)])


def locate(shapes: gpd.GeoSeries, grid: Grid) -> tuple[PixelFootprints, NDArray[np.float64]]:
    """The footprints on the grid, and the longitude and latitude of a point within each."""
    given = shapes.to_numpy()
    xy = inner_points(given)

    def converted(coordinates: NDArray[np.float64], crs: str) -> NDArray[np.float64]:
        return np.column_stack(pyproj.Transformer.from_crs(shapes.crs, crs, always_xy=True).transform(*coordinates.T))

    # Rounding away what reprojection adds keeps a building in the same window whatever its file's CRS.
    on_grid = shapely.transform(given, lambda coordinates: grid.to_pixels(converted(coordinates, grid.crs)).round(2))
    centres = grid.to_pixels(converted(xy, grid.crs))[:, ::-1].round(2)
    with np.errstate(invalid="ignore"):
        areas = shapely.area(on_grid)
    sizes = np.where(areas > 0, np.sqrt(areas), POINT_BOX_METRES / PIXEL_SIZE)
    return PixelFootprints(on_grid, centres, sizes), converted(xy, "EPSG:4326")
