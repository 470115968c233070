"""The second pass, one window at a time: choose each building's images, encode them, and pool."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio import features as raster_features

from toprank.damage.features.clusters import cluster
from toprank.damage.features.pooling import FEATURES, STAGES, gaussian_weights, pool
from toprank.damage.imagery.grid import CELL, Box, cells_near
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.preprocessing.clouds import CLOUD_MARGIN, BuiltCells
from toprank.damage.preprocessing.coregistration import shifts_at
from toprank.damage.preprocessing.image_windows import TARGET_MEAN, ImageWindow, read_windows
from toprank.encoder import STAGE_STRIDES, Encoder

WINDOW = 2048
LARGE_ROOF = 3 * CELL
NONE = -1
"""In place of an acquisition, where none shows the building."""

OBSERVATION = np.dtype(
    [
        ("pre", np.int16),
        ("post", np.int16),
        ("pre_ground", np.uint8),
        ("post_ground", np.uint8),
        ("moments", np.float32, (len(STAGES), 3)),
    ]
)

_CONTEXT = 2 * CELL
# Larger pictures fall out of the processor's cache, which costs more than their thinner margins save.
_LARGEST_ENCODED = 1280**2
_MAX_CLOUD = 0.2
_MIN_SEEN, _ENOUGH_SEEN = 0.05, 0.97


@dataclass(frozen=True)
class WindowJob:
    scene: Scene
    window: Box
    centres: NDArray[np.float64]
    sizes: NDArray[np.float64]
    large_roofs: NDArray[np.object_]
    """The footprints, in (column, row) pixels, that are wide enough to be taken for cloud."""


def encode_window(job: WindowJob) -> dict[str, NDArray[Any]]:
    """Each building's finding and features, the analysed ground as WKB in metres, and the files that failed."""
    scene = job.scene
    findings = np.zeros(len(job.centres), OBSERVATION)
    features = np.zeros((len(job.centres), FEATURES), np.uint8)
    analysed = np.zeros((WINDOW // CELL, WINDOW // CELL), bool)
    with RasterReader(scene.grid) as reader:
        for box, members in cluster(job.centres, CLOUD_MARGIN):
            built = BuiltCells(cells_near(job.centres[members], box, reach=0), _roof_cells(job.large_roofs, box))
            views = read_windows(reader, scene, box, built)
            centres, sizes = job.centres[members] - box.corner, job.sizes[members]
            for role in ("pre", "post"):
                offered = {
                    index: (views[index], shifts_at(scene.acquisitions[index].shifts, job.centres[members]))
                    for index in scene.preferred(role)
                    if index in views
                }
                findings[role][members], findings[f"{role}_ground"][members] = _choose(offered, centres, sizes)
            pairs = np.c_[findings["pre"], findings["post"]][members]
            for pre, post in np.unique(pairs[pairs[:, 1] != NONE], axis=0):
                alike = (pairs == (pre, post)).all(axis=1)
                encoded = _encode(views[post], views.get(pre), centres[alike], sizes[alike])
                features[members[alike]], findings["moments"][members[alike]] = encoded
            if part := box.overlap(job.window):
                seen = _seen_cells(views, scene, box)
                analysed[part.inside(job.window, CELL)] |= seen[part.inside(box, CELL)]
    cells = ((job.centres - job.window.corner) // CELL).astype(int)
    analysed[cells[:, 0], cells[:, 1]] = False
    analysed[*cells[findings["post"] != NONE].T] = True
    return {
        "findings": findings,
        "features": features,
        "analysed": _outline(analysed, job),
        "failures": reader.failures,
    }


def _roof_cells(shapes: NDArray[np.object_], box: Box) -> NDArray[np.bool_]:
    rows, columns = np.mgrid[box.top : box.bottom : CELL, box.left : box.right : CELL] + CELL / 2
    roofs = np.zeros(rows.shape, bool)
    for shape, (left, top, right, bottom) in zip(shapes, shapely.bounds(shapes), strict=True):
        if part := Box.around(np.array([[top, left], [bottom, right]]), 0).overlap(box):
            cells = part.inside(box, CELL)
            roofs[cells] |= shapely.intersects_xy(shape, columns[cells], rows[cells])
    return roofs


def _choose(
    views: dict[int, tuple[ImageWindow, NDArray[np.float64]]], centres: NDArray[np.float64], sizes: NDArray[np.float64]
) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """For each building, the first view that shows it whole or else the one that shows most, and why if none does."""
    chosen = np.full(len(centres), NONE, np.int16)
    reason = np.full(len(centres), PixelQuality.OUTSIDE, np.uint8)
    best = np.full(len(centres), -1.0)
    stride = STAGE_STRIDES[0]
    for index, (view, shifts) in views.items():
        ground, as_delivered = (view.ground[*at.astype(int).T] for at in (centres, centres - shifts.clip(-80, 80)))
        cells = view.ground[::stride, ::stride]
        weights = gaussian_weights(centres, sizes, cells.shape, stride)
        seen, cloud = (
            weights @ (cells == kind).ravel().astype(np.float32) for kind in (PixelQuality.SEEN, PixelQuality.CLOUD)
        )
        # A small correction must not cost a building at the image's edge its score.
        ground[(ground >= PixelQuality.NO_DATA) & (as_delivered == PixelQuality.SEEN) & (seen > _MIN_SEEN)] = (
            PixelQuality.SEEN
        )
        ground[(ground == PixelQuality.SEEN) & (cloud > _MAX_CLOUD)] = PixelQuality.CLOUD
        seen = np.minimum(seen, _ENOUGH_SEEN)
        better = (ground == PixelQuality.SEEN) & (seen > best)
        chosen[better], best[better] = index, seen[better]
        np.minimum(reason, ground, out=reason)
    return chosen, reason


def _encode(
    post: ImageWindow, pre: ImageWindow | None, centres: NDArray[np.float64], sizes: NDArray[np.float64]
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    whole = Box(0, 0, *post.ground.shape)
    views = [post] if pre is None else [post, pre]
    features = np.empty((len(centres), FEATURES), np.uint8)
    moments = np.empty((len(centres), len(STAGES), 3), np.float32)
    for box, members in cluster(centres, _CONTEXT, _LARGEST_ENCODED):
        seen = np.all([view.ground[box.inside(whole)] == PixelQuality.SEEN for view in views], axis=0)
        hidden = np.divmod(np.flatnonzero(~seen), seen.shape[1])
        maps = []
        for view in views:
            pixels = view.rgb[box.inside(whole)].copy()
            # What one date does not show is hidden in both, so that it is no change.
            pixels[hidden] = TARGET_MEAN
            maps.append(shared_encoder()(pixels[None]))
        features[members], moments[members] = pool(
            maps[0], maps[1] if pre else None, seen, centres[members] - box.corner, sizes[members]
        )
    return features, moments


def _seen_cells(views: dict[int, ImageWindow], scene: Scene, box: Box) -> NDArray[np.bool_]:
    seen = np.zeros(np.array(box.shape) // CELL, bool)
    for index in views.keys() & scene.preferred("post"):
        seen |= views[index].ground[CELL // 2 :: CELL, CELL // 2 :: CELL] == PixelQuality.SEEN
    return seen


def _outline(cells: NDArray[np.bool_], job: WindowJob) -> NDArray[np.uint8]:
    transform = job.scene.grid.transform(job.window)
    traced = raster_features.shapes(cells.view(np.uint8), cells, transform=transform @ transform.scale(CELL))
    return np.frombuffer(shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in traced]).wkb, np.uint8)


@cache
def shared_encoder() -> Encoder:
    return Encoder()
