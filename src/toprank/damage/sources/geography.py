"""Areas in longitude and latitude, which may lie across the antimeridian."""

import math
from collections.abc import Sequence

import numpy as np
import shapely
import shapely.affinity
from numpy.typing import NDArray

Bounds = tuple[float, float, float, float]

DEGREE_METRES = 111_200


def box(west: float, south: float, east: float, north: float) -> shapely.Geometry:
    """As in GeoJSON, a west beyond the east means across the antimeridian."""
    return wrapped(shapely.box(west, south, east + 360 * (west > east), north))


def from_bbox(bbox: Sequence[float]) -> shapely.Geometry:
    """The box of a GeoJSON or STAC `bbox`, which may have a height after each corner."""
    return box(*bbox[:2], *bbox[len(bbox) // 2 :][:2])


def wrapped(shape: shapely.Geometry) -> shapely.Geometry:
    """Cut at the antimeridian, with every longitude within 180 degrees."""
    west, _, east, _ = shape.bounds
    if not (west < -180 or east > 180):
        return shape
    moved = (shapely.affinity.translate(shape, turn) for turn in (-360, 0, 360))
    return shapely.union_all([part & shapely.box(-180, -90, 180, 90) for part in moved])


def continuous(shape: shapely.Geometry, near: float | None = None) -> shapely.Geometry:
    """With no jump at the antimeridian: every longitude is within 180 degrees of `near`, or of the first."""
    centre = shapely.get_coordinates(shape)[0, 0] if near is None else near
    return shapely.transform(shape, lambda xy: xy - np.outer(np.round((xy[:, 0] - centre) / 360), (360, 0)))


def parts_bounds(area: shapely.Geometry) -> list[Bounds]:
    """One box, or one on each side of the antimeridian."""
    west, _, east, _ = area.bounds
    halves = [area & shapely.box(edge, -90, edge + 180, 90) for edge in (-180, 0)] if east - west > 180 else [area]
    return [half.bounds for half in halves if not half.is_empty]


def widened(area: shapely.Geometry, metres: float) -> shapely.Geometry:
    """By at least this much on every side."""
    latitude = min(max(map(abs, area.bounds[1::2])), 85)
    return area.buffer(metres / DEGREE_METRES / math.cos(math.radians(latitude)), join_style="mitre")


def square_kilometres(area: shapely.Geometry) -> float:
    return float(area.area * math.cos(math.radians(area.centroid.y)) * (DEGREE_METRES / 1000) ** 2)


def squares_over(area: shapely.Geometry) -> NDArray[np.object_]:
    """Small squares that cover an area, to stand in for buildings that are not yet known."""
    side = max(0.001, math.sqrt(area.area / 20_000))
    corners = [np.mgrid[w:e:side, s:n:side].reshape(2, -1) for w, s, e, n in parts_bounds(area)]
    x, y = np.concatenate(corners, axis=1)
    squares = shapely.box(x, y, x + side, y + side)
    return np.asarray(shapely.intersection(squares[shapely.intersects(area, squares)], area.envelope))


def place(shape: shapely.Geometry) -> str:
    centre = continuous(shape).centroid
    return f"latitude {centre.y:.3f}, longitude {(centre.x + 180) % 360 - 180:.3f}"
