"""Before-and-after pictures of buildings, and the map's data, for the damage pages."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE, Box
from toprank.damage.imagery.reader import PixelQuality
from toprank.damage.preprocessing.image_windows import ImageWindow
from toprank.html import data_uri

_SMALLEST_SIDE, _LARGEST_SIDE = 112, 400


@dataclass(frozen=True)
class Pictures:
    pre: str | None
    post: str | None
    """Data URIs, or None for a date that does not show the building."""
    side: int
    outline: str
    """An SVG path of the footprint, in the pictures' pixels."""

    @property
    def metres(self) -> float:
        return self.side * PIXEL_SIZE


def many_pictures(features: BuildingFeatures, rows: Sequence[int]) -> dict[int, Pictures]:
    """By row. Most of the time goes to GDAL, so the north and the south are read side by side."""
    halves = [
        half.tolist() for half in np.array_split(sorted(rows, key=lambda row: features.footprints.centres[row, 0]), 2)
    ]
    with ThreadPoolExecutor(2) as readers:
        north, south = readers.map(partial(building_pictures, features), halves)
    return dict(zip(halves[0] + halves[1], north + south, strict=True))


def building_pictures(features: BuildingFeatures, rows: Sequence[int], zoom_out: float = 1) -> list[Pictures]:
    footprints = features.footprints
    sides = [int(np.clip(2.5 * footprints.sizes[row], _SMALLEST_SIDE, _LARGEST_SIDE) * zoom_out) for row in rows]
    corners = [(footprints.centres[row] - side / 2).astype(int) for row, side in zip(rows, sides, strict=True)]
    boxes = [Box(*corner.tolist(), *(corner + side).tolist()) for corner, side in zip(corners, sides, strict=True)]
    pictures = {}
    for index, *views in features.views(rows, boxes, keep_highlights=True):
        pre, post = map(_encoded, views)
        pictures[index] = Pictures(pre, post, sides[index], _outline(footprints.shapes[rows[index]], boxes[index]))
    return [pictures[index] for index in range(len(rows))]


def _encoded(view: ImageWindow | None) -> str | None:
    """Imagery that has been moved away reads as plain grey, which must not pass for a picture."""
    if view is None or (view.ground > PixelQuality.CLOUD).all():
        return None
    return data_uri(Image.fromarray(view.rgb), quality=90)


def _outline(shape: shapely.Geometry, box: Box) -> str:
    rings = shapely.get_rings(shapely.get_parts(shape if shape.area else shape.buffer(4)))
    points = ((shapely.get_coordinates(ring) - box.corner[::-1]).round(1) for ring in rings)
    return " ".join("M" + " ".join(f"{x},{y}" for x, y in ring) + "Z" for ring in points)


def map_size(features: BuildingFeatures) -> dict[str, float]:
    """The overview's sides, in metres."""
    height, width = features.overview.box.shape
    return {"width": width * PIXEL_SIZE, "height": height * PIXEL_SIZE}


def map_places(features: BuildingFeatures, rows: list[int] | slice) -> NDArray[np.float64]:
    """Where these buildings lie, in metres east and north of the overview's lower left corner."""
    box, centres = features.overview.box, features.footprints.centres[rows]
    return np.column_stack([centres[:, 1] - box.left, box.bottom - centres[:, 0]]) * PIXEL_SIZE


def map_frame(features: BuildingFeatures, rows: Sequence[int]) -> dict[str, Any]:
    """The overview with these buildings' places, for a page that is one file."""
    x, y = map_places(features, list(rows)).round(1).T.tolist()
    image = "data:image/jpeg;base64," + base64.b64encode(features.overview.jpeg).decode()
    return map_size(features) | {"image": image, "x": x, "y": y}
