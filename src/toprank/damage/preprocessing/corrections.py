"""Turns the survey into each acquisition's gain, offset and shifts, and the footprints' offset from the roofs."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.preprocessing.coregistration import CHANCE_PEAK, MAX_SHIFT, best_shift, shifts_at, smooth_field
from toprank.damage.preprocessing.image_windows import TARGET_MEAN

Sightings = NDArray[np.void]

_TARGET_SPREAD = 48
_NOTABLE_SHIFT = 6
"""Pixels. Leaning buildings alone put roofs this far from their footprints."""
_ENOUGH_SHARED_PATCHES = 3
_SAME_LEVEL, _SAME_LOG_GAIN = 20, 0.25


def estimate_corrections(
    scene: Scene, sightings: Sightings, fits: NDArray[np.float32]
) -> tuple[Scene, NDArray[np.float64]]:
    """The scene with its corrections, and the (down, right) pixels from the footprints to their roofs."""
    sightings = sightings[(sightings["spread"] > 0).all(axis=1)]
    by_acquisition = [sightings[sightings["acquisition"] == index] for index in range(len(scene.acquisitions))]
    lit = normalise_radiometry(scene.acquisitions, sightings)
    fields = [smooth_field(own["place"], own["shift"], own["peak"]) for own in by_acquisition]
    fields = [field if field[:, 2:].any() else field[:0] for field in fields]
    fit = fits[0] if fits[0].any() else fits[1]
    post_field = np.concatenate([fields[index] for index in scene.preferred("post")])
    is_far = len(post_field) and np.quantile(np.hypot(*post_field[:, 2:].T), 0.75) > _NOTABLE_SHIFT
    if is_far and _fit_in_place(fits[1]) > 1.5 * _fit_in_place(fits[0]):
        # The footprints follow the post image, so it is the pre image that has to move.
        fit = fits[1]
        fields = [
            np.hstack([own["place"], shifts_at(field, own["place"]) - shifts_at(post_field, own["place"])])
            if acquisition.role == "pre"
            else field[:0]
            for acquisition, field, own in zip(scene.acquisitions, fields, by_acquisition, strict=True)
        ]
    offset, peak = best_shift(fit)
    is_clear = peak > CHANCE_PEAK and fit.max() > 2 * _fit_in_place(fit) and np.hypot(*offset) > _NOTABLE_SHIFT
    acquisitions = (replace(acquisition, shifts=field) for acquisition, field in zip(lit, fields, strict=True))
    return replace(scene, acquisitions=tuple(acquisitions)), offset * is_clear


def _fit_in_place(fit: NDArray[np.float32]) -> float:
    return max(float(fit[MAX_SHIFT - 2 : MAX_SHIFT + 3, MAX_SHIFT - 2 : MAX_SHIFT + 3].max()), 0)


def normalise_radiometry(acquisitions: tuple[Acquisition, ...], sightings: Sightings) -> list[Acquisition]:
    """Match each acquisition to one already done, on ground that both show.

    Matching to fixed values would even out real differences between districts, so only the first is set that way.
    """
    patch = np.unique(sightings["place"], axis=0, return_inverse=True)[1]
    rows = [np.flatnonzero(sightings["acquisition"] == index) for index in range(len(acquisitions))]
    # Patches that match another image are free of cloud.
    clear = np.zeros(len(sightings), bool)
    clear[patch[np.isfinite(sightings["peak"]) & (sightings["peak"] > CHANCE_PEAK)]] = True
    weights = sightings["samples"] * np.where(clear[patch], 1, 0.05)
    mean, spread = sightings["mean"].copy(), sightings["spread"].copy()

    def shared(new: int, done: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        _, here, there = np.intersect1d(patch[rows[new]], patch[rows[done]], return_indices=True)
        here, there = rows[new][here], rows[done][there]
        alike = np.abs(np.log(sightings["samples"][here] / sightings["samples"][there])) < 0.2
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
        texture = float(_median(sightings["texture"][own], weights[own]) * gain[1])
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
