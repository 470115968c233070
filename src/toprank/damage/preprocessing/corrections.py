"""From the patch statistics to each acquisition's shifts, its radiometric normalisation, and where it matches none."""

from dataclasses import replace
from itertools import compress

import numpy as np
import scipy
import shapely
from numpy.typing import NDArray

from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.coarse_offsets import Offsets
from toprank.damage.preprocessing.coregistration import CHANCE_PEAK, smooth_field
from toprank.damage.preprocessing.image_windows import TARGET_MEAN
from toprank.damage.preprocessing.offset_search import BLOCK

Statistics = NDArray[np.void]

_TARGET_SPREAD = 48
_ENOUGH_SHARED_PATCHES = 3
_SAME_LEVEL, _SAME_LOG_GAIN = 20, 0.25
_OTHER_LOG_CONTRAST = 0.35
"""Against the other date. Rubble lowers a tile's contrast by less, and haze by more."""
_JUDGED_TOGETHER, _MIN_JUDGED = 24, 3
"""Patches. One alone may fail to match because all of it lies in ruins."""
_MIN_AGREEING_SHARE = 0.2
_CLEAR_PEAK, _SAME_SHIFT = 6, 4
"""A fainter match counts only if its block or a neighbouring patch has the same shift, to within these pixels."""


def estimate_corrections(offsets: Offsets, statistics: Statistics) -> Scene:
    scene, statistics = _split_by_haze(offsets.scene, statistics[(statistics["spread"] > 0).all(axis=1)])
    acquisitions = normalise_radiometry(scene.acquisitions, statistics)
    for index, acquisition in enumerate(acquisitions):
        if len(patches := statistics[statistics["acquisition"] == index]):
            usual = np.median(patches["coarse_shift"], axis=0)
            further = smooth_field(
                patches["centre"], patches["coarse_shift"] + patches["shift"] - usual, patches["peak"]
            )
            acquisition = replace(acquisition, shifts=np.hstack([patches["centre"], usual + further]))
        acquisitions[index] = (
            acquisition if acquisition.shifts[:, 2:].any() else replace(acquisition, shifts=acquisition.shifts[:0])
        )
    unmatched = _unmatched(scene, statistics, offsets.matched_blocks)
    return replace(
        scene,
        acquisitions=tuple(
            replace(acquisition, unmatched=statistics["centre"][unmatched & (statistics["acquisition"] == index)])
            for index, acquisition in enumerate(acquisitions)
        ),
    )


def _split_by_haze(scene: Scene, statistics: Statistics) -> tuple[Scene, Statistics]:
    """Undated tiles may be from several passes. Those whose contrast stands apart become acquisitions of their own."""
    patch, tile = np.unique(statistics["centre"], axis=0, return_inverse=True)[1], _tile_numbers(scene, statistics)
    contrast = np.log(statistics["spread"]).mean(axis=1)
    others = np.bincount(patch)[patch] - 1
    relative = contrast - (np.bincount(patch, contrast)[patch] - contrast) / np.maximum(others, 1)
    acquisitions: list[Acquisition] = []
    of_tile: list[int] = []
    for acquisition in scene.acquisitions:
        numbers = len(of_tile) + np.arange(len(acquisition.tiles))
        measured = [relative[(tile == number) & (others > 0)] for number in numbers]
        usual = np.median(np.concatenate(measured)) if any(map(len, measured)) else 0
        apart = [np.median(each) - usual if len(each) >= _ENOUGH_SHARED_PATCHES else 0 for each in measured]
        kinds, kind = np.unique(np.trunc(np.array(apart) / _OTHER_LOG_CONTRAST).clip(-1, 1), return_inverse=True)
        of_tile += (len(acquisitions) + kind).tolist()
        acquisitions += [
            replace(acquisition, tiles=tuple(compress(acquisition.tiles, kind == each))) for each in range(len(kinds))
        ]
    statistics = statistics.copy()
    statistics["acquisition"] = np.array(of_tile)[tile]
    return replace(scene, acquisitions=tuple(acquisitions)), statistics


def _unmatched(scene: Scene, statistics: Statistics, matched_blocks: set[tuple[int, ...]]) -> NDArray[np.bool_]:
    """Which rows are of a pre image that shows other ground than the post image does."""
    patch = np.unique(statistics["centre"], axis=0, return_inverse=True)[1]
    is_reference = np.isinf(statistics["peak"])
    reference = np.zeros(len(statistics), np.intp)
    reference[patch[is_reference]] = np.flatnonzero(is_reference)
    tile = _tile_numbers(scene, statistics)
    pairs = np.column_stack([tile, tile[reference[patch]]])

    failed = np.zeros(len(statistics), bool)
    for pair in np.unique(pairs[~is_reference], axis=0):
        rows = np.flatnonzero((pairs == pair).all(axis=1) & ~is_reference)
        if len(rows) >= _MIN_JUDGED:
            centres = statistics["centre"][rows]
            nearest = scipy.spatial.cKDTree(centres).query(centres, min(_JUDGED_TOGETHER, len(rows)))[1]
            peaks, fine = statistics["peak"][rows], statistics["shift"][rows]
            shifts = fine + statistics["coarse_shift"][rows]
            differences = np.hstack([fine[:, None], shifts[nearest[:, 1:5]] - shifts[:, None]])
            agrees = (peaks > _CLEAR_PEAK) | (np.abs(differences).max(axis=-1) <= _SAME_SHIFT).any(axis=1)
            is_core = agrees[nearest].mean(axis=1) < _MIN_AGREEING_SHARE
            # The edge of such an area has neighbours that match, so it is taken in from the middle.
            near_core = np.isin(np.arange(len(rows)), nearest[is_core])
            is_local = is_core | (near_core & ~agrees)
            # Much may have fallen or been built, and a block still match as a whole.
            is_vouched_for = np.array(
                [tuple(block) in matched_blocks for block in (centres // BLOCK).astype(int).tolist()]
            )
            failed[rows] = (is_local & ~is_vouched_for) | (agrees.mean() < _MIN_AGREEING_SHARE)

    is_pre = np.array([acquisition.role == "pre" for acquisition in scene.acquisitions])[statistics["acquisition"]]
    has_post, has_match = (np.bincount(patch, ~is_pre & rows, len(statistics))[patch] > 0 for rows in (True, ~failed))
    return np.asarray(is_pre & (failed | (has_post & ~has_match)))


def _tile_numbers(scene: Scene, statistics: Statistics) -> NDArray[np.intp]:
    """For each row, a number for the tile of its acquisition that is nearest the middle of its patch."""
    numbers, first = np.zeros(len(statistics), np.intp), 0
    middles = shapely.points(scene.grid.to_metres((statistics["centre"] + statistics["coarse_shift"])[:, ::-1]))
    for index, acquisition in enumerate(scene.acquisitions):
        own = statistics["acquisition"] == index
        numbers[own] = first + shapely.STRtree(shapely.box(*acquisition.tile_bounds.T)).nearest(middles[own])
        first += len(acquisition.tiles)
    return numbers


def normalise_radiometry(acquisitions: tuple[Acquisition, ...], statistics: Statistics) -> list[Acquisition]:
    """Match each acquisition to one already done, on ground that both show.

    Matching to fixed values would even out real differences between districts, so only the first is set that way.
    """
    patch = np.unique(statistics["centre"], axis=0, return_inverse=True)[1]
    rows = [np.flatnonzero(statistics["acquisition"] == index) for index in range(len(acquisitions))]
    # Patches that match another image are free of cloud.
    clear = np.zeros(len(statistics), bool)
    clear[patch[np.isfinite(statistics["peak"]) & (statistics["peak"] > CHANCE_PEAK)]] = True
    weights = statistics["samples"] * np.where(clear[patch], 1, 0.05)
    mean, spread = statistics["mean"].copy(), statistics["spread"].copy()

    def shared(new: int, done: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        _, here, there = np.intersect1d(patch[rows[new]], patch[rows[done]], return_indices=True)
        here, there = rows[new][here], rows[done][there]
        alike = np.abs(np.log(statistics["samples"][here] / statistics["samples"][there])) < 0.2
        return here[alike], there[alike]

    result = list(acquisitions)
    waiting = {index for index, own in enumerate(rows) if len(own)}
    links: dict[tuple[int, int], tuple[bool, float]] = {}
    finished: list[int] = []
    while waiting:
        if links:
            index, done = max(links, key=links.__getitem__)
            own, other = shared(index, done)
            to_mean, to_spread = mean[other], spread[other]
        else:
            index = max(sorted(waiting), key=lambda index: weights[rows[index]].sum())
            own, to_mean, to_spread = rows[index], TARGET_MEAN.astype(float), np.full(3, _TARGET_SPREAD, float)
        gain = _median(to_spread / spread[own], weights[own])
        offset = _median(to_mean - gain * mean[own], weights[own])
        # The ground itself changes by this much between dates, so a smaller difference is no difference in light.
        level = _median(mean[rows[index]], weights[rows[index]])
        for peer in (result[done] for done in finished if result[done].role == result[index].role):
            same_level = np.abs(level * (gain - peer.gain) + offset - peer.offset).max() < _SAME_LEVEL
            if same_level and np.abs(np.log(gain / peer.gain)).max() < _SAME_LOG_GAIN:
                gain, offset = np.array(peer.gain), np.array(peer.offset)
                break
        finished.append(index)
        own = rows[index]
        mean[own], spread[own] = mean[own] * gain + offset, spread[own] * gain
        texture = float(_median(statistics["texture"][own], weights[own]) * gain[1])
        result[index] = replace(result[index], gain=tuple(gain), offset=tuple(offset), texture=texture)
        waiting.remove(index)
        links = {pair: strength for pair, strength in links.items() if pair[0] != index}
        for new in sorted(waiting):
            if len(common := shared(new, index)[0]):
                # Images of the same date show the same ground, so they make the better match.
                same_date = acquisitions[new].role == acquisitions[index].role
                links[new, index] = (same_date and len(common) >= _ENOUGH_SHARED_PATCHES, weights[common].sum())
    return result


def _median(values: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf"))
