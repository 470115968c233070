"""The imagery under a map, as rectangular patches that the page paints from coarse to sharp."""

import base64
import io
import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import Box, enlarged
from toprank.damage.imagery.reader import RasterReader
from toprank.damage.imagery.scene import Role
from toprank.damage.outputs.pictures import MIN_SIDE
from toprank.damage.preprocessing.image_windows import SURROUNDINGS, read_mosaic
from toprank.damage.workspace import Workspace
from toprank.html import data_uri
from toprank.io.files import write_bytes

_PATCH = 512
_MAX_FULL_PIXELS, _MAX_REDUCED_PIXELS = 20e6, 6e6
"""Of each date: a town of 5 square kilometres in full, or any larger scene at the step that brings it within this."""
_CELL = 16
_QUALITY, _LOWER_QUALITIES = 80, (60, 40, 25, 10)


class Patch(NamedTuple):
    role: Role
    step: int
    """Pixels of the grid across each of its own."""
    box: Box
    uri: str


@dataclass(frozen=True)
class MapImagery:
    patches: list[Patch]
    step: int
    """The finest that is there around every building."""
    unread: bool = False


def picture_cache(workspace: Workspace, features: BuildingFeatures) -> Path:
    return workspace.entry("pictures", features.folder.name, features.footprints.digest, features.overview.jpeg)


def overview_patch(features: BuildingFeatures) -> Patch:
    overview = features.overview
    step = round(overview.box.shape[1] / Image.open(io.BytesIO(overview.jpeg)).width)
    return Patch("post", step, overview.box, "data:image/jpeg;base64," + base64.b64encode(overview.jpeg).decode())


def map_imagery(features: BuildingFeatures, cache: Path) -> MapImagery:
    """Both dates wherever there are buildings, as sharp as one file can hold."""
    kept, overview = cache / "map.json", overview_patch(features)
    step, squares = _plan(features, overview.step)
    coarsest = step if features.scene.preferred("pre") else min(step, overview.step)
    if kept.exists():
        patches = [Patch(role, each, Box(*box), uri) for role, each, box, uri in json.loads(kept.read_bytes())]
        return MapImagery([overview, *patches], coarsest)
    roles: list[Role] = ["pre", "post"] if step < overview.step else ["pre"]
    jobs = [(role, square) for role in roles if features.scene.preferred(role) for square in squares]
    with ThreadPoolExecutor(2) as readers:
        halves = list(readers.map(partial(_read_patches, features, step), (jobs[::2], jobs[1::2])))
    patches, unread = [patch for half, _ in halves for patch in half], any(failed for _, failed in halves)
    if not unread:
        write_bytes(kept, json.dumps(patches).encode())
    return MapImagery([overview, *patches], coarsest, unread)


def _plan(features: BuildingFeatures, overview_step: int) -> tuple[int, list[Box]]:
    """The step, and the boxes to read in pixels of that step."""
    centres = features.footprints.centres[features.seen]
    blocks = _distinct(centres // MIN_SIDE) * MIN_SIDE
    corners = np.concatenate([blocks + MIN_SIDE * np.array([y, x]) for y in (-0.5, 1.5) for x in (-0.5, 1.5)])
    step = 1
    while True:
        frame = features.overview.box.shrunk(step)
        squares = (Box.square(row, column, _PATCH) for row, column in _distinct(corners // (_PATCH * step)))
        boxes = [box for square in squares if (box := square.overlap(frame))]
        if sum(box.area for box in boxes) <= (_MAX_FULL_PIXELS if step == 1 else _MAX_REDUCED_PIXELS):
            return step, boxes
        step *= 2
        # Reading the whole post image again is not worth a map that is only twice as sharp.
        if 2 * step == overview_step:
            step = overview_step


def _distinct(points: NDArray[np.float64]) -> NDArray[np.float64]:
    unique = np.unique(points[:, 0] + 1j * points[:, 1])
    return np.column_stack([unique.real, unique.imag])


def _read_patches(features: BuildingFeatures, step: int, jobs: list[tuple[Role, Box]]) -> tuple[list[Patch], bool]:
    with RasterReader(features.scene.grid, step) as reader:
        pictures = ((role, box, read_tile(reader, features, role, step, box)) for role, box in jobs)
        patches = [
            Patch(role, step, _grid_box(box, step), data_uri(picture, quality=_QUALITY))
            for role, box, picture in pictures
            if picture
        ]
        return patches, len(reader.failures) > 0


def _grid_box(box: Box, step: int) -> Box:
    return Box(*(edge * step for edge in box))


def read_tile(reader: RasterReader, features: BuildingFeatures, role: Role, step: int, box: Box) -> Image.Image | None:
    """None where there is no image. Where there are several, each building is shown in the one that scored it."""
    whole = _grid_box(box, step)
    scene = features.scene.within(whole.grown(SURROUNDINGS))
    picture = read_mosaic(reader, scene, role, box)
    here = [index for index in scene.preferred(role) if scene.acquisitions[index].tiles]
    if len(here) > 1:
        nearest = _nearest_acquisition(features, role, whole, step)
        for index in np.intersect1d(nearest, here[1:]):
            own = read_mosaic(reader, replace(scene, acquisitions=(scene.acquisitions[index],)), role, box)
            shown = enlarged(nearest == index, _CELL)[: box.shape[0], : box.shape[1]] & (own[..., 3] > 0)
            picture[shown] = own[shown]
    return Image.fromarray(picture).convert("RGB") if picture[..., 3].any() else None


def _nearest_acquisition(features: BuildingFeatures, role: Role, box: Box, step: int) -> NDArray[np.int64]:
    """For each cell of the box, the acquisition used for the nearest building, or -1."""
    centres, used, around = features.footprints.centres, features.buildings[role].to_numpy(), box.grown(MIN_SIDE)
    near = ((centres >= around[:2]) & (centres < around[2:])).all(axis=1) & (used >= 0)
    shape = [math.ceil(side / step / _CELL) for side in box.shape]
    cells = box.corner + (np.indices(shape).transpose(1, 2, 0) + 0.5) * _CELL * step
    return np.asarray(np.r_[used[near], -1][scipy.spatial.cKDTree(centres[near]).query(cells)[1]])


def within_bytes(patches: list[Patch], most: float) -> list[Patch]:
    """The same pixels, compressed harder if they would not fit."""
    fitted = patches
    for quality in _LOWER_QUALITIES:
        if sum(len(patch.uri) for patch in fitted) > most:
            fitted = [patch._replace(uri=data_uri(_decoded(patch.uri), quality=quality)) for patch in patches]
    return fitted


def _decoded(uri: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
