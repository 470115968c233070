"""One window at a time: choose each building's images, encode them, and pool."""

from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.clusters import cluster
from toprank.damage.features.pooling import (
    REACH,
    STAGES,
    FeatureLayout,
    Floats,
    Maps,
    around,
    correlations,
    gaussian_weights,
    pool,
)
from toprank.damage.imagery.grid import CELL, Box, cells_near, outline
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Role, Scene
from toprank.damage.preprocessing.clouds import CLOUD_MARGIN, BuiltCells
from toprank.damage.preprocessing.copies import is_copy
from toprank.damage.preprocessing.coregistration import PATCH, shifts_at
from toprank.damage.preprocessing.image_windows import TARGET_MEAN, ImageWindow, read_windows
from toprank.encoder import Encoder

WINDOW = 2048
LARGE_ROOF = 3 * CELL
NONE = -1
"""In place of an acquisition, where none shows the building."""

OBSERVATION = np.dtype(
    [
        ("pre", np.int16),
        ("post", np.int16),
        ("quality", np.uint8),
        ("is_old_image", bool),
        ("is_unmatched", bool),
        ("is_grey", bool),
        ("moments", np.float32, (STAGES, 3)),
    ]
)
"""Of one part of a building: the acquisitions used, what the post imagery shows there, and how the dates compare."""

# Larger pictures fall out of the processor's cache, which costs more than their thinner margins save.
_LARGEST_ENCODED = 1280**2
_MAX_CLOUD = 0.2
_MIN_SEEN, _ENOUGH_SEEN = 0.05, 0.97
_QUALITY_STEP = 8
_SUSPICIOUSLY_ALIKE = 0.65
"""A correlation of features that few buildings reach between two real acquisitions."""


@dataclass(frozen=True)
class WindowJob:
    scene: Scene
    layout: FeatureLayout
    window: Box
    centres: NDArray[np.float64]
    sizes: NDArray[np.float64]
    footprint_offset: NDArray[np.float64]
    """By which the centres have been moved onto the roofs."""
    large_roofs: NDArray[np.object_]


def encode_window(job: WindowJob) -> dict[str, NDArray[Any]]:
    """Each part's observation and features, the analysed ground as WKB in metres, and the files that failed."""
    observations = np.zeros(len(job.centres), OBSERVATION)
    features = np.zeros((len(job.centres), job.layout.width), np.uint8)
    analysed = np.zeros((WINDOW // CELL, WINDOW // CELL), bool)
    with RasterReader(job.scene.grid) as reader:
        for box, members in cluster(job.centres, CLOUD_MARGIN):
            built = BuiltCells(box, job.centres[members], job.large_roofs)
            windows = read_windows(reader, job.scene, box, built)
            observations[members], features[members] = _observe(job, windows, box, members)
            if part := box.overlap(job.window):
                analysed[part.inside(job.window, CELL)] |= _seen_cells(windows, job.scene, box)[part.inside(box, CELL)]
    is_seen = observations["post"] != NONE
    analysed &= ~cells_near(job.centres[observations["is_old_image"] & ~is_seen], job.window, reach=3)
    cells = ((job.centres - job.window.corner) // CELL).astype(int)
    analysed[*cells.T] = False
    analysed[*cells[is_seen].T] = True
    return {
        "observations": observations,
        "features": features,
        "analysed": outline(analysed, job.scene.grid, job.window),
        "failures": reader.failures,
    }


def _observe(
    job: WindowJob, windows: dict[int, ImageWindow], box: Box, members: NDArray[np.intp]
) -> tuple[NDArray[np.void], NDArray[np.uint8]]:
    scene, centres, sizes = job.scene, job.centres[members] - box.corner, job.sizes[members]
    found, features = np.zeros(len(members), OBSERVATION), np.zeros((len(members), job.layout.width), np.uint8)
    found["quality"] = PixelQuality.OUTSIDE
    shown: dict[Role, dict[int, NDArray[np.float64]]] = {"pre": {}, "post": {}}
    for role, shares in shown.items():
        for index in filter(windows.__contains__, scene.preferred(role)):
            acquisition = scene.acquisitions[index]
            shifts = shifts_at(acquisition.shifts, job.centres[members]) + job.footprint_offset
            shares[index], quality = _visible_share(windows[index].quality, centres, sizes, shifts)
            if role == "post":
                found["quality"] = np.minimum(found["quality"], quality)
            elif len(acquisition.unmatched):
                unmatched = (
                    (job.centres[members, None] // PATCH == acquisition.unmatched // PATCH).all(axis=2).any(axis=1)
                )
                found["is_unmatched"] |= unmatched & (shares[index] > 0)
                shares[index][unmatched] = 0

    found["pre"], waiting = _clearest(shown["pre"], len(members)), np.ones(len(members), bool)
    while waiting.any():
        found["post"][waiting] = _clearest(shown["post"], len(members))[waiting]
        copied = np.zeros(len(members), bool)
        pairs = np.column_stack([found["pre"], found["post"]])
        for pre, post in np.unique(pairs[waiting & (found["post"] != NONE)], axis=0).tolist():
            alike = waiting & (pairs == (pre, post)).all(axis=1)
            used: dict[Role, int] = {"post": post} if pre == NONE else {"post": post, "pre": pre}
            found["is_grey"][alike] = is_grey = any(scene.acquisitions[index].grey for index in used.values())
            dates = {role: windows[index] for role, index in used.items()}
            features[alike], found["moments"][alike] = _encode(dates, is_grey, job.layout, centres[alike], sizes[alike])
            if "pre" in dates:
                suspects = correlations(found["moments"][alike]).mean(axis=1) > _SUSPICIOUSLY_ALIKE
                copied[alike] = is_copy(
                    dates["pre"].rgb, dates["post"].rgb, centres[alike], suspects, scene.acquisitions[post].pixel_size
                )
        # Where the post image turns out to be a copy of the old one, the next best is tried.
        waiting = copied
        found["is_old_image"] |= waiting
        for index, shares_seen in shown["post"].items():
            shares_seen[waiting & (found["post"] == index)] = 0
    return found, features


def _visible_share(
    quality: NDArray[np.uint8], centres: NDArray[np.float64], sizes: NDArray[np.float64], shifts: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """How much of each building shows, or 0 where it cannot be judged, and the quality at its centre."""
    at_centre, as_delivered = (quality[*at.astype(int).T] for at in (centres, centres - shifts.clip(-REACH, REACH)))
    cells = quality[::_QUALITY_STEP, ::_QUALITY_STEP]
    if not cells.any():
        return np.where(at_centre == PixelQuality.SEEN, _ENOUGH_SEEN, 0), at_centre
    weights, nearby = (
        gaussian_weights(centres, sizes, np.ones(1, bool), _QUALITY_STEP),
        around(cells, centres, _QUALITY_STEP),
    )
    seen, cloud = ((weights * (nearby == kind)).sum(axis=(1, 2)) for kind in (PixelQuality.SEEN, PixelQuality.CLOUD))
    # A small correction must not cost a building at the image's edge its score.
    at_centre[(at_centre >= PixelQuality.NO_DATA) & (as_delivered == PixelQuality.SEEN) & (seen > _MIN_SEEN)] = (
        PixelQuality.SEEN
    )
    at_centre[(at_centre == PixelQuality.SEEN) & (cloud > _MAX_CLOUD)] = PixelQuality.CLOUD
    return np.where(at_centre == PixelQuality.SEEN, np.clip(seen, 1e-3, _ENOUGH_SEEN, dtype=float), 0), at_centre


def _clearest(shares: dict[int, NDArray[np.float64]], count: int) -> NDArray[np.intp]:
    """For each building, the first acquisition that shows it whole, or else the one that shows most of it."""
    return np.asarray(np.array([NONE, *shares])[np.argmax([np.zeros(count), *shares.values()], axis=0)])


def _encode(
    dates: dict[Role, ImageWindow],
    is_grey: bool,
    layout: FeatureLayout,
    centres: NDArray[np.float64],
    sizes: NDArray[np.float64],
) -> tuple[NDArray[np.uint8], Floats]:
    whole = Box(0, 0, *dates["post"].quality.shape)
    features = np.empty((len(centres), layout.width), np.uint8)
    moments = np.empty((len(centres), STAGES, 3), np.float32)
    for box, members in cluster(centres, REACH, _LARGEST_ENCODED):
        parts = {role: window[box.inside(whole)] for role, window in dates.items()}
        visible = reduce(np.maximum, (part.quality for part in parts.values())) == PixelQuality.SEEN
        maps: dict[Role, Maps] = {}
        for role, part in parts.items():
            pixels = in_grey(part.rgb) if is_grey else part.rgb
            if not visible.all():
                # What one date does not show is hidden in both, so that it is no change.
                pixels = pixels.copy()
                pixels[np.divmod(np.flatnonzero(~visible), visible.shape[1])] = TARGET_MEAN
            maps[role] = [stage[0] for stage in shared_encoder(layout.stages)(pixels[None])]
        features[members], moments[members] = pool(maps, visible, centres[members] - box.corner, sizes[members])
    return features, moments


def in_grey(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(rgb.sum(axis=-1, keepdims=True, dtype=np.uint16) // 3, np.uint8).repeat(3, axis=-1)


def _seen_cells(windows: dict[int, ImageWindow], scene: Scene, box: Box) -> NDArray[np.bool_]:
    seen = np.zeros(np.array(box.shape) // CELL, bool)
    for index in windows.keys() & scene.preferred("post"):
        seen |= windows[index].quality[CELL // 2 :: CELL, CELL // 2 :: CELL] == PixelQuality.SEEN
    return seen


@cache
def shared_encoder(stages: int) -> Encoder:
    return Encoder(stages=stages)
