"""Finds images, single tiles and footprints that are grossly misplaced, before the fine co-registration.

Every tile, and the footprints, is a layer. Layers are matched in pairs, and the strongest matches settle where each
lies. The frame is that of the majority, so the one that disagrees is the one that moves.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.imagery.grid import PIXEL_SIZE, Box, group_by_square
from toprank.damage.imagery.reader import PixelQuality, RasterReader
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.coregistration import (
    MAX_SHIFT,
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

_STEP = 4
_FFT_SIDE = 360
_BLOCKS_A_TILE = 8
"""Its fullest blocks are searched."""
_CLEAR_PEAK = 7
_MIN_OUTLINES = 15
_OUTLINE_SEARCHES = ((MAX_OFFSET, 8, 1.4), (MAX_SHIFT, 5.5, 1.15))
"""How far, the peak that chance does not reach there, and by what factor it must beat the fit in place."""
_NOTABLE = 7
"""Pixels. Leaning buildings alone put roofs this far from their footprints."""
_FINE_REACH = 24
"""Smaller differences within an acquisition are left to the fine co-registration."""
_VOTES = {"pre": 1.02, "post": 1.01}
"""Against 1 for the footprints, for each building. They break ties."""

Offset = NDArray[np.float64]


@dataclass(frozen=True)
class OffsetJob:
    scene: Scene
    """With no acquisitions: each tile is one of `tiles`."""
    tiles: dict[int, Acquisition]
    blocks: list[tuple[Box, NDArray[np.object_]]]
    """Each with its footprints, in (column, row) pixels."""


@dataclass(frozen=True)
class Offsets:
    scene: Scene
    """Its acquisitions have a rough shift for each block, and misplaced tiles are acquisitions of their own."""
    footprints: Offset
    moved: list[tuple[str, float]]
    """What was grossly misplaced, and by how many metres."""
    is_anchored: bool
    """Whether the footprints told which of two images that disagree is right."""
    matched_blocks: set[tuple[int, ...]]
    """Where the two dates clearly show the same ground."""


def tiles_of(scene: Scene) -> list[Acquisition]:
    return [replace(acquisition, tiles=(tile,)) for acquisition in scene.acquisitions for tile in acquisition.tiles]


def plan_search(
    scene: Scene, centres: NDArray[np.float64], shapes: NDArray[np.object_], window: int, doubtful: NDArray[np.float64]
) -> list[OffsetJob]:
    """A sample of each tile's blocks, and those around the `doubtful` points."""
    shapes = shapes if len(shapes) >= _MIN_OUTLINES else np.full(len(shapes), None)
    tiles, blocks = tiles_of(scene), list(group_by_square(centres, BLOCK))
    counts = np.array([len(members) for _, members in blocks])
    in_block, in_tile = _touching([box for box, _ in blocks], scene, tiles)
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
    reach = MAX_OFFSET // _STEP
    matches, fits = [], np.zeros((len(job.tiles), 2 * reach + 1, 2 * reach + 1), np.float32)
    with RasterReader(job.scene.grid, _STEP) as reader:
        for block, shapes in job.blocks:
            outlines, edges = _outline_spectrum(shapes, block), {}
            for position, (number, tile) in enumerate(job.tiles.items()):
                if not (part := block.overlap(job.scene.grid.box(tile.tiles[0].bounds))):
                    continue
                values, quality = reader.mosaic(tile, block.shrunk(_STEP))
                edges[number] = part, edge_spectrum(values[1], quality == PixelQuality.SEEN, _FFT_SIDE)
                fit = cross_correlation(outlines, edges[number][1], reach)
                fits[position] += fit
                matches.append((block.corner // BLOCK, (FOOTPRINTS, number), *best_shift(fit, _STEP)))
            for (first, (part, one)), (second, (other_part, other)) in combinations(edges.items(), 2):
                if (shared := part.overlap(other_part)) and min(shared.shape) > 16 * _STEP:
                    shift = best_shift(cross_correlation(one, other, reach), _STEP)
                    matches.append((block.corner // BLOCK, (first, second), *shift))
    return {
        "matches": np.array(matches, MATCH),
        "tiles": np.array(list(job.tiles)),
        "fits": fits.astype(np.float16),
        "failures": reader.failures,
    }


def solve_offsets(
    scene: Scene, results: Iterable[dict[str, NDArray[Any]]], centres: NDArray[np.float64], move_footprints: bool
) -> Offsets:
    found, fits = [np.empty(0, MATCH)], defaultdict[int, Any](float)
    for result in results:
        found.append(result["matches"])
        for tile, fit in zip(result["tiles"].tolist(), result["fits"], strict=True):
            fits[tile] += fit.astype(np.float32)
    matches = np.sort(np.concatenate(found), order=["layers", "block"])
    between = matches[matches["layers"][:, 0] != FOOTPRINTS]
    clear = between[_is_clear(between)]

    links: list[tuple[Any, ...]] = []
    for layers in np.unique(clear["layers"], axis=0):
        own = clear[(clear["layers"] == layers).all(axis=1)]
        links.append((*layers.tolist(), _commonest(own["offset"], own["peak"]), own["peak"].sum()))
    # Images match each other more surely than outlines match an image, so they are linked first.
    links.sort(key=lambda link: -link[3])

    tiles = tiles_of(scene)
    squares = list(group_by_square(centres, BLOCK // 4))
    in_square, in_tile = _touching([box for box, _ in squares], scene, tiles)
    counts = np.array([len(members) for _, members in squares])[in_square]
    # A handful of outlines fits somewhere by chance.
    outlined = [tile for tile in sorted(fits) if counts[in_tile == tile].sum() >= _MIN_OUTLINES]
    by_outlines = [(FOOTPRINTS, tile, *fit) for tile in outlined if (fit := _outline_offset(fits[tile]))]
    position, group = _positions(len(tiles), links + sorted(by_outlines, key=lambda link: -link[3]))

    votes = np.bincount(
        in_tile,
        counts / np.bincount(in_square * 2 + _is_post(tiles)[in_tile])[in_square * 2 + _is_post(tiles)[in_tile]],
        len(tiles),
    )
    votes = np.r_[
        votes * [_VOTES[tile.role] for tile in tiles], counts[np.unique(in_square, return_index=True)[1]].sum()
    ]
    for members in (group == each for each in np.unique(group)):
        # Roughly first, so that layers a few metres apart still outvote one that is far from both.
        rough = _commonest(position[members], votes[members] + 1e-9)
        near = members & (np.hypot(*(position - rough).T) <= _FINE_REACH)
        position[members] -= _commonest(position[near], votes[near] + 1e-9, _NOTABLE)
    position[np.hypot(*position.T) <= _NOTABLE] = 0
    is_linked = np.bincount(group)[group] > 1

    footprints = -position[FOOTPRINTS] * move_footprints
    blocks = np.unique((centres + footprints) // BLOCK, axis=0).astype(int)
    local = _local_offsets(clear, matches, position)
    acquisitions, moved, first = [], [], 0
    for acquisition in scene.acquisitions:
        numbers = np.arange(first, first := first + len(acquisition.tiles))
        for offset, own in _placed_alike(numbers, position, votes, is_linked):
            shifts = [
                next((local[*block, each] for each in own if (*block, each) in local), offset)
                for block in blocks.tolist()
            ]
            field = np.hstack([(blocks + 0.5) * BLOCK, shifts])
            part = replace(acquisition, tiles=tuple(tiles[each].tiles[0] for each in own), shifts=field)
            acquisitions.append(part)
            if (length := np.hypot(*field[:, 2:].T).max()) > _FINE_REACH:
                is_whole = len(own) == len(numbers) and offset.any()
                moved.append(
                    (f"{'The' if is_whole else 'Part of the'} {part.role} image {part.name}", length * PIXEL_SIZE)
                )
    is_anchored = bool((group[:-1] == group[FOOTPRINTS])[position[:-1].any(axis=1)].all())
    # Even a faint peak is no chance if it lies where the other blocks put it.
    errors = np.hypot(*(between["offset"] - np.diff(position[between["layers"]], axis=1)[:, 0]).T)
    is_match = (_is_clear(between) | (errors < _FINE_REACH)) & np.diff(_is_post(tiles)[between["layers"]])[:, 0]
    matched = set(map(tuple, between["block"][is_match].tolist()))
    return Offsets(replace(scene, acquisitions=tuple(acquisitions)), footprints, moved, is_anchored, matched)


def _is_clear(matches: NDArray[np.void]) -> NDArray[np.bool_]:
    """Chance reaches the threshold in a few of many blocks, and mostly at far shifts, so those need a higher peak."""
    pair = np.unique(matches["layers"], axis=0, return_inverse=True)[1]
    share = np.bincount(pair, matches["peak"] > _CLEAR_PEAK) / np.bincount(pair)
    is_far = np.hypot(*matches["offset"].T) > MAX_SHIFT
    return np.asarray(matches["peak"] > _CLEAR_PEAK * np.select([share[pair] < 1 / 3, is_far], [2, 1.5], 1))


def _is_post(tiles: list[Acquisition]) -> NDArray[np.bool_]:
    return np.array([tile.role == "post" for tile in tiles])


def _touching(boxes: list[Box], scene: Scene, tiles: list[Acquisition]) -> NDArray[np.intp]:
    """Two rows: the boxes and the tiles that overlap."""
    tree = shapely.STRtree(shapely.box(*np.transpose([tile.tiles[0].bounds for tile in tiles])))
    return np.asarray(tree.query(shapely.box(*np.transpose([scene.grid.bounds(box.grown(-1)) for box in boxes]))))


def _outline_spectrum(shapes: NDArray[np.object_], block: Box) -> Spectrum:
    """Bare points have no outline, and match nothing."""
    lines = shapely.clip_by_rect(
        shapely.boundary(shapes[shapely.area(shapes) > 0]), block.left, block.top, block.right, block.bottom
    )
    points = shapely.get_coordinates(shapely.segmentize(lines, _STEP))[:, ::-1]
    drawn = np.zeros((BLOCK // _STEP,) * 2, np.float32)
    drawn[*((points - block.corner) // _STEP).astype(int).clip(0, len(drawn) - 1).T] = 1
    return spectrum_of(drawn - drawn.mean(), _FFT_SIDE)


def _outline_offset(fit: NDArray[np.float32]) -> tuple[Offset, float] | None:
    """Where the outlines fit, unless that is in doubt. Streets repeat, so a far fit must beat the one in place."""

    def within(pixels: int) -> NDArray[np.float32]:
        near = slice(len(fit) // 2 - pixels // _STEP, len(fit) // 2 + pixels // _STEP + 1)
        return fit[near, near]

    for pixels, clear_peak, lead in _OUTLINE_SEARCHES:
        best = within(pixels).max()
        if (peak := float((best - fit.mean()) / (fit.std() + 1e-12))) > clear_peak:
            if best > lead * within(_STEP).max():
                return best_shift(within(pixels), _STEP)[0], peak
            if pixels == MAX_SHIFT:
                return np.zeros(2), peak
    return None


def _commonest(offsets: Offset, weights: NDArray[np.float64], tolerance: float = _FINE_REACH) -> Offset:
    """The offset that has the most weight near it, and of several the one that most agree with exactly."""
    distinct, which = np.unique(offsets, axis=0, return_inverse=True)
    totals, distances = np.bincount(which, weights), np.linalg.norm(distinct[:, None] - distinct, axis=-1)
    return np.asarray(distinct[((distances <= tolerance) @ totals + 1e-3 * totals).argmax()])


def _positions(tiles: int, links: list[tuple[Any, ...]]) -> tuple[Offset, NDArray[np.intp]]:
    """Each layer's position within its group of linked layers, believing the earlier links. The footprints are last."""
    position, group = np.zeros((tiles + 1, 2)), np.arange(tiles + 1)
    for first, second, offset, _ in links:
        if group[first] != group[second]:
            joining = group == group[second]
            position[joining] += position[first] + offset - position[second]
            group[joining] = group[first]
    return position, group


def _local_offsets(
    clear: NDArray[np.void], matches: NDArray[np.void], position: Offset
) -> dict[tuple[int, ...], Offset]:
    """By block and tile, where part of a tile lies apart from the rest, as in a mosaic that is one file."""
    fits = matches[(matches["layers"][:, 0] == FOOTPRINTS) & (matches["peak"] > _CLEAR_PEAK)]
    errors = np.hypot(*(fits["offset"] - position[fits["layers"][:, 1]] + position[FOOTPRINTS]).T)
    in_place = {(*fit["block"].tolist(), int(fit["layers"][1])) for fit in fits[errors < _FINE_REACH]}
    local = {}
    for block, (first, second), offset in zip(
        *(clear[name].tolist() for name in ("block", "layers", "offset")), strict=True
    ):
        if np.hypot(*(offset - position[second] + position[first])) > MAX_SHIFT - 2 * _STEP:
            if (*block, second) in in_place and (*block, first) not in in_place:
                local[*block, first] = position[second] - offset
            else:
                local[*block, second] = position[first] + offset
    return local


def _placed_alike(
    numbers: NDArray[np.intp], position: Offset, votes: NDArray[np.float64], is_linked: NDArray[np.bool_]
) -> Iterable[tuple[Offset, list[int]]]:
    """The tiles of one acquisition, in groups that share an offset. Those that matched nothing go with the largest."""
    while len(numbers):
        offset = _commonest(position[numbers], votes[numbers] * is_linked[numbers] + 1e-9)
        alike = (np.hypot(*(position[numbers] - offset).T) <= _FINE_REACH) | ~is_linked[numbers]
        yield offset, numbers[alike].tolist()
        numbers = numbers[~alike]
