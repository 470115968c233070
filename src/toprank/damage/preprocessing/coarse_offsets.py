"""Finds images, single tiles and footprints that are grossly misplaced, before the fine co-registration.

Every tile, and the footprints, is a layer. Layers are matched in pairs, and the strongest matches settle where each
lies. The frame is that of the majority, so the one that disagrees is the one that moves.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.grid import PIXEL_SIZE, group_by_square
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.coregistration import (
    MAX_SHIFT,
    best_shift,
)
from toprank.damage.preprocessing.offset_search import (
    BLOCK,
    FOOTPRINTS,
    MATCH,
    MAX_OFFSET,
    MIN_OUTLINES,
    SEARCH_STEP,
    tiles_of,
    touching,
)

_CLEAR_PEAK = 7
_OUTLINE_SEARCHES = ((MAX_OFFSET, 8, 1.4), (MAX_SHIFT, 5.5, 1.15))
"""How far, the peak that chance does not reach there, and by what factor it must beat the fit in place."""
_NOTABLE = 7
"""Pixels. Leaning buildings alone put roofs this far from their footprints."""
_FINE_REACH = 24
"""Smaller differences within an acquisition are left to the fine co-registration."""
_VOTES = {"pre": 1.02, "post": 1.01}
"""Against 1 for the footprints, for each building. They break ties."""

Offset = NDArray[np.float64]


class _Link(NamedTuple):
    first: int
    second: int
    offset: Offset
    strength: float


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
    is_clear, tiles = _is_clear(between), tiles_of(scene)
    buildings, votes = _buildings_and_votes(scene, tiles, centres)

    # A handful of outlines fits somewhere by chance.
    outlined = (tile for tile in sorted(fits) if buildings[tile] >= MIN_OUTLINES)
    by_outlines = [_Link(FOOTPRINTS, tile, *fit) for tile in outlined if (fit := _outline_offset(fits[tile]))]
    # Images match each other more surely than outlines match an image, so they are linked first.
    position, group = _positions(len(tiles), _image_links(between[is_clear]), by_outlines)
    position = _from_majority(position, group, votes)

    footprints = -position[FOOTPRINTS] * move_footprints
    blocks = np.unique((centres + footprints) // BLOCK, axis=0).astype(int)
    local = _local_offsets(between[is_clear], matches, position)
    acquisitions, moved = _shifted(scene, blocks, position, local, votes, is_linked=np.bincount(group)[group] > 1)
    is_anchored = bool((group[:-1] == group[FOOTPRINTS])[position[:-1].any(axis=1)].all())
    # Even a faint peak is no chance if it lies where the other blocks put it.
    errors = np.hypot(*(between["offset"] - np.diff(position[between["layers"]], axis=1)[:, 0]).T)
    is_match = (is_clear | (errors < _FINE_REACH)) & np.diff(_is_post(tiles)[between["layers"]])[:, 0]
    matched = set(map(tuple, between["block"][is_match].tolist()))
    return Offsets(replace(scene, acquisitions=tuple(acquisitions)), footprints, moved, is_anchored, matched)


def _image_links(clear: NDArray[np.void]) -> list[_Link]:
    links = []
    for first, second in np.unique(clear["layers"], axis=0).tolist():
        own = clear[(clear["layers"] == (first, second)).all(axis=1)]
        links.append(_Link(first, second, _commonest(own["offset"], own["peak"]), own["peak"].sum()))
    return links


def _buildings_and_votes(
    scene: Scene, tiles: list[Acquisition], centres: NDArray[np.float64]
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The buildings near each tile, and each layer's votes. Tiles of one date share a building's vote."""
    squares = list(group_by_square(centres, BLOCK // 4))
    in_square, in_tile = touching([box for box, _ in squares], scene, tiles)
    counts = np.array([len(members) for _, members in squares])
    square_and_date = in_square * 2 + _is_post(tiles)[in_tile]
    shared = np.bincount(in_tile, counts[in_square] / np.bincount(square_and_date)[square_and_date], len(tiles))
    votes = np.r_[shared * [_VOTES[tile.role] for tile in tiles], counts[np.unique(in_square)].sum()]
    return np.bincount(in_tile, counts[in_square], len(tiles)), votes


def _from_majority(position: Offset, group: NDArray[np.intp], votes: NDArray[np.float64]) -> Offset:
    """Each layer's position from where most of its group lies."""
    position = position.copy()
    for members in (group == each for each in np.unique(group)):
        # Roughly first, so that layers a few metres apart still outvote one that is far from both.
        rough = _commonest(position[members], votes[members] + 1e-9)
        near = members & (np.hypot(*(position - rough).T) <= _FINE_REACH)
        position[members] -= _commonest(position[near], votes[near] + 1e-9, _NOTABLE)
    position[np.hypot(*position.T) <= _NOTABLE] = 0
    return position


def _shifted(
    scene: Scene,
    blocks: NDArray[np.intp],
    position: Offset,
    local: dict[tuple[int, ...], Offset],
    votes: NDArray[np.float64],
    is_linked: NDArray[np.bool_],
) -> tuple[list[Acquisition], list[tuple[str, float]]]:
    """The acquisitions with a shift for each block, split where their tiles disagree, and what was moved far."""
    tiles = [tile for acquisition in scene.acquisitions for tile in acquisition.tiles]
    acquisitions, moved, first = [], [], 0
    for acquisition in scene.acquisitions:
        numbers = np.arange(first, first := first + len(acquisition.tiles))
        for offset, own in _placed_alike(numbers, position, votes, is_linked):
            shifts = [
                next((local[*block, each] for each in own if (*block, each) in local), offset)
                for block in blocks.tolist()
            ]
            field = np.hstack([(blocks + 0.5) * BLOCK, shifts])
            acquisitions.append(replace(acquisition, tiles=tuple(tiles[each] for each in own), shifts=field))
            if (length := np.hypot(*field[:, 2:].T).max()) > _FINE_REACH:
                which = "The" if len(own) == len(numbers) and offset.any() else "Part of the"
                moved.append((f"{which} {acquisition.role} image {acquisition.name}", length * PIXEL_SIZE))
    return acquisitions, moved


def _is_clear(matches: NDArray[np.void]) -> NDArray[np.bool_]:
    """Chance reaches the threshold in a few of many blocks, and mostly at far shifts, so those need a higher peak."""
    pair = np.unique(matches["layers"], axis=0, return_inverse=True)[1]
    share = np.bincount(pair, matches["peak"] > _CLEAR_PEAK) / np.bincount(pair)
    is_far = np.hypot(*matches["offset"].T) > MAX_SHIFT
    return np.asarray(matches["peak"] > _CLEAR_PEAK * np.select([share[pair] < 1 / 3, is_far], [2, 1.5], 1))


def _is_post(tiles: list[Acquisition]) -> NDArray[np.bool_]:
    return np.array([tile.role == "post" for tile in tiles])


def _outline_offset(fit: NDArray[np.float32]) -> tuple[Offset, float] | None:
    """Where the outlines fit, unless that is in doubt. Streets repeat, so a far fit must beat the one in place."""

    def within(pixels: int) -> NDArray[np.float32]:
        near = slice(len(fit) // 2 - pixels // SEARCH_STEP, len(fit) // 2 + pixels // SEARCH_STEP + 1)
        return fit[near, near]

    for pixels, clear_peak, lead in _OUTLINE_SEARCHES:
        best = within(pixels).max()
        if (peak := float((best - fit.mean()) / (fit.std() + 1e-12))) > clear_peak:
            if best > lead * within(SEARCH_STEP).max():
                return best_shift(within(pixels), SEARCH_STEP)[0], peak
            if pixels == MAX_SHIFT:
                return np.zeros(2), peak
    return None


def _commonest(offsets: Offset, weights: NDArray[np.float64], tolerance: float = _FINE_REACH) -> Offset:
    """The offset that has the most weight near it, and of several the one that most agree with exactly."""
    distinct, which = np.unique(offsets, axis=0, return_inverse=True)
    totals, distances = np.bincount(which, weights), np.linalg.norm(distinct[:, None] - distinct, axis=-1)
    return np.asarray(distinct[((distances <= tolerance) @ totals + 1e-3 * totals).argmax()])


def _positions(tiles: int, *kinds: list[_Link]) -> tuple[Offset, NDArray[np.intp]]:
    """Each layer's position within its group of linked layers. The footprints are last.

    Earlier kinds of link are believed first, and of one kind the stronger.
    """
    position, group = np.zeros((tiles + 1, 2)), np.arange(tiles + 1)
    for first, second, offset, _ in (link for kind in kinds for link in sorted(kind, key=lambda link: -link.strength)):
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
        if np.hypot(*(offset - position[second] + position[first])) > MAX_SHIFT - 2 * SEARCH_STEP:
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
