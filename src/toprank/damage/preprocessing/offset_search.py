"""Matches every tile with the others and with the footprints, in a sample of blocks, for `coarse_offsets`."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.imagery.grid import Box, group_by_square
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.coregistration import (
    Spectrum,
    best_shift,
    cross_correlation,
    edge_spectrum,
    spectrum_of,
)

MAX_OFFSET = 328
"""Pixels, a little over 160 m."""
BLOCK = 1024
FOOTPRINTS = -1
"""The footprints' number among the layers. The tiles are numbered from 0, through all acquisitions."""

MATCH = np.dtype([("block", int, 2), ("layers", int, 2), ("offset", float, 2), ("peak", float)])
"""In one block, the second layer shows things this many (down, right) pixels further on than the first."""

SEARCH_STEP = 4
_FFT_SIDE = 360
_BLOCKS_A_TILE = 8
"""Its fullest blocks are searched."""
MIN_OUTLINES = 15


@dataclass(frozen=True)
class OffsetJob:
    scene: Scene
    """With no acquisitions: each tile is one of `tiles`."""
    tiles: dict[int, Acquisition]
    blocks: list[tuple[Box, NDArray[np.object_]]]
    """Each with its footprints, in (column, row) pixels."""


def tiles_of(scene: Scene) -> list[Acquisition]:
    return [replace(acquisition, tiles=(tile,)) for acquisition in scene.acquisitions for tile in acquisition.tiles]


def plan_search(
    scene: Scene, centres: NDArray[np.float64], shapes: NDArray[np.object_], window: int, doubtful: NDArray[np.float64]
) -> list[OffsetJob]:
    """A sample of each tile's blocks, and those around the `doubtful` points."""
    shapes = shapes if len(shapes) >= MIN_OUTLINES else np.full(len(shapes), None)
    tiles, blocks = tiles_of(scene), list(group_by_square(centres, BLOCK))
    counts = np.array([len(members) for _, members in blocks])
    in_block, in_tile = touching([box for box, _ in blocks], scene, tiles)
    chosen = {number for number, (box, _) in enumerate(blocks) if box.grown(BLOCK // 2).holds(doubtful).any()}
    for tile in np.unique(in_tile):
        own = in_block[in_tile == tile]
        chosen.update(own[np.argsort(-counts[own], kind="stable")[:_BLOCKS_A_TILE]].tolist())
    numbers = np.array(sorted(chosen), np.intp)
    corners = np.reshape([blocks[number][0].corner for number in numbers], (-1, 2))
    return [
        OffsetJob(
            replace(scene, acquisitions=()),
            {tile: tiles[tile] for tile in np.unique(in_tile[np.isin(in_block, numbers[together])]).tolist()},
            [(blocks[number][0], shapes[blocks[number][1]]) for number in numbers[together]],
        )
        for _, together in group_by_square(corners, window)
    ]


def search_window(job: OffsetJob) -> dict[str, NDArray[Any]]:
    """The matches in each block, and for each tile how well all the outlines fit it at each shift."""
    reach = MAX_OFFSET // SEARCH_STEP
    matches, fits = [], np.zeros((len(job.tiles), 2 * reach + 1, 2 * reach + 1), np.float32)
    with RasterReader(job.scene.grid, SEARCH_STEP) as reader:
        for block, shapes in job.blocks:
            outlines, edges = _outline_spectrum(shapes, block), {}
            for position, (number, tile) in enumerate(job.tiles.items()):
                if not (part := block.overlap(job.scene.grid.box(tile.tiles[0].bounds))):
                    continue
                values, quality = reader.mosaic(tile, block.shrunk(SEARCH_STEP))
                edges[number] = part, edge_spectrum(values[1], quality == PixelQuality.SEEN, _FFT_SIDE)
                fit = cross_correlation(outlines, edges[number][1], reach)
                fits[position] += fit
                matches.append((block.corner // BLOCK, (FOOTPRINTS, number), *best_shift(fit, SEARCH_STEP)))
            for (first, (part, one)), (second, (other_part, other)) in combinations(edges.items(), 2):
                if (shared := part.overlap(other_part)) and min(shared.shape) > 16 * SEARCH_STEP:
                    shift = best_shift(cross_correlation(one, other, reach), SEARCH_STEP)
                    matches.append((block.corner // BLOCK, (first, second), *shift))
    return {
        "matches": np.array(matches, MATCH),
        "tiles": np.array(list(job.tiles)),
        "fits": fits.astype(np.float16),
        "failures": reader.failures,
    }


def touching(boxes: list[Box], scene: Scene, tiles: list[Acquisition]) -> NDArray[np.intp]:
    """Two rows: the boxes and the tiles that overlap."""
    tree = shapely.STRtree(shapely.box(*np.transpose([tile.tiles[0].bounds for tile in tiles])))
    return np.asarray(tree.query(shapely.box(*np.transpose([scene.grid.bounds(box.grown(-1)) for box in boxes]))))


def _outline_spectrum(shapes: NDArray[np.object_], block: Box) -> Spectrum:
    """Bare points have no outline, and match nothing."""
    lines = shapely.clip_by_rect(
        shapely.boundary(shapes[shapely.area(shapes) > 0]), block.left, block.top, block.right, block.bottom
    )
    points = shapely.get_coordinates(shapely.segmentize(lines, SEARCH_STEP))[:, ::-1]
    drawn = np.zeros((BLOCK // SEARCH_STEP,) * 2, np.float32)
    drawn[*((points - block.corner) // SEARCH_STEP).astype(int).clip(0, len(drawn) - 1).T] = 1
    return spectrum_of(drawn - drawn.mean(), _FFT_SIDE)
