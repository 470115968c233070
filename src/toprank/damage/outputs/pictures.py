"""Before-and-after pictures of single buildings and sites."""

import json
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import shapely
from PIL import Image

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE, Box
from toprank.damage.imagery.reader import PixelQuality
from toprank.damage.preprocessing.image_windows import ImageWindow
from toprank.html import data_uri
from toprank.io.files import write_bytes

MIN_SIDE, _MAX_SIDE, _SIDE_PER_SIZE = 112, 400, 2.5
"""A picture's side in pixels, and as a multiple of the footprint's."""
_MARGIN, _QUALITY = 8, 85


@dataclass(frozen=True)
class Chip:
    """Each date from the image that scored the building."""

    pre: str | None
    post: str | None
    """Data URIs, or None for a date that does not show the building."""
    unread: bool
    """Whether imagery that the run did use could not be read again, in whole or in part."""


@dataclass(frozen=True)
class Pictures(Chip):
    box: Box
    side: int
    outline: str
    """An SVG path of the footprints, in the pictures' pixels."""

    @property
    def metres(self) -> float:
        return self.side * PIXEL_SIZE


def building_pictures(features: BuildingFeatures, rows: Sequence[int], zoom_out: float = 1) -> list[Pictures]:
    boxes = {row: _box(features, [row], zoom_out) for row in rows}
    chips = _read(features, boxes)
    return [_outlined(features, [row], boxes[row], chips[row]) for row in rows]


def site_pictures(features: BuildingFeatures, sites: Mapping[int, list[int]], cache: Path) -> dict[int, Pictures]:
    """By the row of each site's first building, where the post image shows it. Whole pictures are kept in `cache`."""
    boxes = {row: _box(features, members) for row, members in sites.items() if features.seen[row]}
    paths = {row: cache / f"chip_{row}_{box.top}_{box.left}_{box.right}.json" for row, box in boxes.items()}
    chips = {row: Chip(**json.loads(path.read_bytes())) for row, path in paths.items() if path.exists()}
    # A poor connection may well work at the second try.
    for _ in range(2):
        wanted = sorted((row for row in boxes if row not in chips or chips[row].unread), key=boxes.__getitem__)
        halves = [{row: boxes[row] for row in half.tolist()} for half in np.array_split(wanted, 2) if len(half)]
        with ThreadPoolExecutor(2) as readers:
            for half in readers.map(_read, [features] * 2, halves):
                chips |= half
        for row in wanted:
            if not chips[row].unread:
                write_bytes(paths[row], json.dumps(asdict(chips[row])).encode())
    return {row: _outlined(features, sites[row], box, chips[row]) for row, box in boxes.items()}


def _box(features: BuildingFeatures, rows: list[int], zoom_out: float = 1) -> Box:
    """A square that shows the first building with its surroundings, and the others too."""
    footprints = features.footprints
    centre, side = footprints.centres[rows[0]], max(_SIDE_PER_SIZE * footprints.sizes[rows[0]], MIN_SIDE)
    if len(rows) > 1:
        corners = shapely.bounds(footprints.shapes[rows]).reshape(-1, 2)[:, ::-1]
        corners = np.r_[corners - _MARGIN, corners + _MARGIN, [centre - MIN_SIDE / 2, centre + MIN_SIDE / 2]]
        centre, side = (corners.min(axis=0) + corners.max(axis=0)) / 2, np.ptp(corners, axis=0).max()
    side = int(min(side, _MAX_SIDE) * zoom_out)
    corner = np.floor(centre - side / 2).astype(int)
    return Box(*corner.tolist(), *(corner + side).tolist())


def _read(features: BuildingFeatures, boxes: Mapping[int, Box]) -> dict[int, Chip]:
    rows, chips = list(boxes), {}
    for index, *views in features.views(rows, list(boxes.values()), keep_highlights=True):
        uris = list(map(_encoded, views))
        unread = any(
            view is not None and (uri is None or (view.quality == PixelQuality.UNREADABLE).any())
            for view, uri in zip(views, uris, strict=True)
        )
        chips[rows[index]] = Chip(uris[0], uris[1], unread)
    return chips


def _encoded(view: ImageWindow | None) -> str | None:
    """Imagery that has been moved away reads as plain grey, which must not pass for a picture."""
    if view is None or (view.quality > PixelQuality.CLOUD).all():
        return None
    return data_uri(Image.fromarray(view.rgb), quality=_QUALITY)


def _outlined(features: BuildingFeatures, rows: list[int], box: Box, chip: Chip) -> Pictures:
    shapes = [shape if shape.area else shape.buffer(4, 3) for shape in features.footprints.shapes[rows]]
    rings = shapely.get_rings(shapely.get_parts(shapes))
    points = ((shapely.get_coordinates(ring) - box.corner[::-1]).round(1).tolist() for ring in rings)
    outline = " ".join("M" + " ".join(f"{x},{y}" for x, y in ring) + "Z" for ring in points)
    return Pictures(chip.pre, chip.post, chip.unread, box, box.shape[0], outline)
