"""Measures each acquisition's brightness and position in the patches that hold buildings."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import CELL, Box, cells_near, enlarged, group_by_square
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.clouds import CellStats
from toprank.damage.preprocessing.coregistration import (
    MAX_SHIFT,
    PATCH,
    STEP,
    Spectrum,
    best_shift,
    cross_correlation,
    edge_spectrum,
)
from toprank.damage.preprocessing.offset_search import BLOCK

PATCH_STATISTICS = np.dtype(
    [
        ("centre", float, 2),
        ("acquisition", int),
        ("samples", float),
        ("mean", float, 3),
        ("spread", float, 3),
        ("texture", float),
        ("coarse_shift", float, 2),
        ("shift", float, 2),
        ("peak", float),
    ]
)
"""One acquisition in one patch. Its further shift is from the patch's reference, which has an infinite peak."""

_SAMPLE_STEP = 2

Pixels = tuple[NDArray[Any], NDArray[np.uint8]]
PatchReader = Callable[[int, Box, list[int]], Pixels]
Brightness = tuple[int, NDArray[np.float64], NDArray[np.float64], float]


@dataclass(frozen=True)
class PatchJob:
    scene: Scene
    centres: NDArray[np.float64]


def patch_statistics(job: PatchJob) -> dict[str, NDArray[Any]]:
    """The statistics, and the files that failed."""
    scene = job.scene
    order = [index for index in scene.preferred("pre") + scene.preferred("post") if scene.acquisitions[index].tiles]
    rows = [np.empty(0, PATCH_STATISTICS)]
    with RasterReader(scene.grid, STEP) as reader:
        for _, in_block in group_by_square(job.centres, BLOCK) if order else ():
            centres = job.centres[in_block]
            patches = list(group_by_square(centres, PATCH))
            read = _patch_reader(reader, scene, [patch for patch, _ in patches])
            for patch, members in patches:
                near = cells_near(centres[members], patch, reach=2)
                trials = [
                    _measure(read, dict(zip(order, shifts, strict=True)), patch, near)
                    for shifts in _coarse_shifts([scene.acquisitions[index] for index in order], patch)
                ]
                rows.append(max(trials, key=lambda trial: trial["peak"][np.isfinite(trial["peak"])].sum()))
    return {"statistics": np.concatenate(rows), "failures": reader.failures}


def _coarse_shifts(acquisitions: list[Acquisition], patch: Box) -> NDArray[np.float64]:
    """(trials, acquisitions, 2): that of the patch's block, and those of neighbouring blocks that lie otherwise."""
    distances = np.abs(acquisitions[0].shifts[:, :2] - patch.corner - PATCH / 2).max(axis=1)
    blocks = np.argsort(distances, kind="stable")[: np.count_nonzero(distances < BLOCK)]
    shifts = np.stack([acquisition.shifts[blocks, 2:] for acquisition in acquisitions], axis=1)
    return (
        shifts[np.sort(np.unique(shifts, axis=0, return_index=True)[1])] if np.ptp(shifts, axis=0).any() else shifts[:1]
    )


def _patch_reader(reader: RasterReader, scene: Scene, patches: list[Box]) -> PatchReader:
    """Where these patches fill most of their bounds, it reads them all at once."""
    bounds = Box(*np.min(patches, axis=0)[:2].tolist(), *np.max(patches, axis=0)[2:].tolist())

    @cache
    def mosaic(index: int, box: Box) -> Pixels:
        return reader.mosaic(scene.acquisitions[index], box.shrunk(STEP))

    def read(index: int, patch: Box, shift: list[int]) -> Pixels:
        whole = bounds if 2 * len(patches) * PATCH**2 > bounds.area else patch
        values, quality = mosaic(index, whole.moved(*shift))
        return values[:, *patch.inside(whole, STEP)], quality[patch.inside(whole, STEP)]

    return read


def _measure(
    read: PatchReader, shifts: dict[int, NDArray[np.float64]], patch: Box, near: NDArray[np.bool_]
) -> NDArray[np.void]:
    described = {
        index: _describe(*read(index, patch, shift.astype(int).tolist()), near) for index, shift in shifts.items()
    }
    found = {index: each for index, each in described.items() if each}
    most = max((brightness[0] for brightness, _ in found.values()), default=0)
    reference = next((edges for brightness, edges in found.values() if brightness[0] >= most / 2), None)
    rows = []
    for index, (brightness, edges) in found.items():
        match = np.zeros(2), np.inf
        if reference is not None and edges is not reference:
            match = best_shift(cross_correlation(reference, edges, MAX_SHIFT // STEP), STEP)
        rows.append((patch.corner + PATCH / 2, index, *brightness, shifts[index], *match))
    return np.array(rows, PATCH_STATISTICS)


def _describe(
    values: NDArray[Any], quality: NDArray[np.uint8], near: NDArray[np.bool_]
) -> tuple[Brightness, Spectrum] | None:
    """The brightness near the buildings (samples, mean, spread, texture) and the patch's edges, if any is seen."""
    seen = quality == PixelQuality.SEEN
    stats = CellStats.of(values[1], seen, step=STEP)
    if not (cells := near & stats.seen).any():
        return None
    spaced = values[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP].reshape(3, -1)
    samples = spaced.compress(enlarged(cells, CELL // STEP // _SAMPLE_STEP).ravel(), axis=1).astype(float)
    brightness = (samples.shape[1], samples.mean(axis=1), samples.std(axis=1), float(np.median(stats.texture[cells])))
    return brightness, edge_spectrum(values[1], seen, PATCH // STEP)
