"""The first pass over the imagery: light, position and the fit of the footprints, measured around the buildings."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.imagery.grid import CELL, Box, cells_near, enlarged, group_by_square
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Scene
from toprank.damage.preprocessing import coregistration
from toprank.damage.preprocessing.clouds import CellStats
from toprank.damage.preprocessing.coregistration import MAX_SHIFT, PATCH, STEP

PATCH_STATISTICS = np.dtype(
    [
        ("place", float, 2),
        ("acquisition", int),
        ("samples", float),
        ("mean", float, 3),
        ("spread", float, 3),
        ("texture", float),
        ("shift", float, 2),
        ("peak", float),
    ]
)
"""One acquisition in one patch. Its shift is from the patch's reference, which has an infinite peak."""

_SAMPLE_STEP = 2


@dataclass(frozen=True)
class PatchJob:
    scene: Scene
    centres: NDArray[np.float64]
    shapes: NDArray[np.object_]
    """Footprints in (column, row) pixels."""


def patch_statistics(job: PatchJob) -> dict[str, NDArray[Any]]:
    """The sightings, how well the outlines fit the pre and the post image at each shift, and the files that failed."""
    scene = job.scene
    order = [index for index in scene.preferred("pre") + scene.preferred("post") if scene.acquisitions[index].tiles]
    sightings = []
    fits = np.zeros((2, 2 * MAX_SHIFT + 1, 2 * MAX_SHIFT + 1), np.float32)
    with RasterReader(scene.grid, STEP) as reader:
        for patch, members in group_by_square(job.centres, PATCH):
            near = cells_near(job.centres[members], patch, reach=2)
            found = {index: seen for index in order if (seen := _sight(reader, scene, index, patch, near))}
            if not found:
                continue
            most = max(light[0] for light, _ in found.values())
            reference = next(index for index, (light, _) in found.items() if light[0] >= most / 2)
            outlines = _outline_spectrum(job.shapes[members], patch)
            for index, (light, edges) in found.items():
                match = (np.zeros(2), np.inf)
                if index != reference:
                    match = coregistration.best_shift(coregistration.cross_correlation(found[reference][1], edges))
                sightings.append((patch.corner + PATCH / 2, index, *light, *match))
                if outlines is not None:
                    fits[int(scene.acquisitions[index].role == "post")] += coregistration.cross_correlation(
                        outlines, edges
                    )
    return {"sightings": np.array(sightings, PATCH_STATISTICS), "fits": fits, "failures": reader.failures}


def _sight(
    reader: RasterReader, scene: Scene, index: int, patch: Box, near: NDArray[np.bool_]
) -> tuple[tuple[int, NDArray[np.float64], NDArray[np.float64], float], NDArray[np.complex64]] | None:
    """The light near the buildings (samples, mean, spread, texture) and the patch's edges, if any of it is seen."""
    values, ground = reader.mosaic(scene.acquisitions[index], patch.shrunk(STEP))
    if scene.grey:
        values[:] = values.mean(axis=0)
    seen = ground == PixelQuality.SEEN
    look = CellStats.of(values[1], seen, step=STEP)
    if not (cells := near & look.seen).any():
        return None
    spaced = values[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP].reshape(3, -1)
    samples = spaced.compress(enlarged(cells, CELL // STEP // _SAMPLE_STEP).ravel(), axis=1).astype(float)
    light = (samples.shape[1], samples.mean(axis=1), samples.std(axis=1), float(np.median(look.texture[cells])))
    return light, coregistration.edge_spectrum(values[1], seen)


def _outline_spectrum(shapes: NDArray[np.object_], patch: Box) -> NDArray[np.complex64] | None:
    polygons = shapes[shapely.area(shapes) > 0]
    if not len(polygons):
        return None
    lines = shapely.clip_by_rect(shapely.boundary(polygons), patch.left, patch.top, patch.right, patch.bottom)
    size = PATCH // STEP
    points = shapely.get_coordinates(shapely.segmentize(lines, STEP))[:, ::-1]
    blocks = ((points - patch.corner) // STEP).astype(int).clip(0, size - 1)
    drawn = np.zeros((size, size), np.float32)
    drawn[blocks[:, 0], blocks[:, 1]] = 1
    return coregistration.spectrum_of(drawn - drawn.mean())
