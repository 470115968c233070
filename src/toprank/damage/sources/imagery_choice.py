"""Chooses the acquisitions that are worth their bytes, and the order in which each building tries them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.sources.events import Event
from toprank.damage.sources.geography import widened
from toprank.damage.sources.imagery_search import Offer, Search
from toprank.damage.sources.source import SHOWS_RUBBLE_METRES, Source

_SHARP_ENOUGH_METRES = 0.6
_CLEAR_PERCENT = 15
_RUBBLE_CLEARED_DAYS = 30
_UNSTATED_CLOUD_PERCENT = 10
_ACCEPTED_RISK = {"post": 0.02, "pre": 0.1}
"""Another image is fetched for a building while the chance that cloud hides it in all so far is above this."""
_MAX_IMAGES_A_BUILDING = 3
_SURROUNDINGS_METRES = 40

Chosen = list[tuple[Offer, list[Source]]]


def choose(found: Search, event: Event, places: NDArray[np.float64], want_post: bool) -> tuple[Chosen, Chosen]:
    """The pre and the post files for these rows of longitude and latitude."""
    post: Chosen = []
    if want_post:
        newest_first = sorted(found.of("post"), key=lambda offer: _post_tier(offer, event))
        post, shown = _cover(newest_first, [_post_tier(offer, event) for offer in newest_first], places, "post")
        places = places[shown]
    main = max((offer for offer, _ in post), key=lambda offer: _count(offer, places), default=None)
    best_first = sorted(found.of("pre"), key=lambda offer: _pre_cost(offer, main, event))
    return _cover(best_first, range(len(best_first)), places, "pre")[0], post


def _count(offer: Offer, places: NDArray[np.float64]) -> int:
    return int(shapely.intersects_xy(offer.outline, *places.T).sum())


def _post_tier(offer: Offer, event: Event) -> int:
    """Sharp enough to show rubble matters most, then that the rubble is still there, then a clear sky."""
    is_coarse = (offer.mean("pixel_size") or 0) > SHOWS_RUBBLE_METRES
    is_late = (offer.time - event.end).days > _RUBBLE_CLEARED_DAYS
    cloud = offer.mean("cloud_percent") or 0
    return 6 * is_coarse + 3 * is_late + (cloud > _CLEAR_PERCENT) + (cloud > 50)


def _pre_cost(offer: Offer, post: Offer | None, event: Event) -> float:
    """One unit is three years of age, 15 degrees between the views, the opposite season or 30% of cloud.

    Pixels twice as wide are two.
    """
    blur = max(math.log2((offer.mean("pixel_size") or 1) / _SHARP_ENOUGH_METRES), 0)
    years = (event.start - offer.time).days / 365.25
    apart = ((post.time if post else event.start) - offer.time).days / 365.25
    season = 2 * abs(apart - round(apart))
    return 2 * blur + years / 3 + _view_difference(offer, post) / 15 + season + (offer.mean("cloud_percent") or 0) / 30


def _view_difference(offer: Offer, post: Offer | None) -> float:
    """In degrees. Buildings lean alike only if seen from the same side."""
    tilt, other_tilt = (each.mean("off_nadir") if each else None for each in (offer, post))
    if tilt is None or other_tilt is None:
        return tilt or other_tilt or 0
    azimuths = [each.items[0].azimuth for each in (offer, post) if each]
    turn = math.radians(azimuths[0] - azimuths[1]) if azimuths[0] is not None and azimuths[1] is not None else 0
    return math.hypot(tilt - other_tilt * math.cos(turn), other_tilt * math.sin(turn))


def _cover(
    offers: list[Offer], priorities: Sequence[int], places: NDArray[np.float64], side: str
) -> tuple[Chosen, NDArray[np.bool_]]:
    """Take each offer's items in turn while they lie over places that may still be hidden. Also which are covered."""
    tree = shapely.STRtree(shapely.points(places))
    risk, images = np.ones(len(places)), np.zeros(len(places), int)
    chosen = []
    for offer, priority in zip(offers, priorities, strict=True):
        wanting = (risk > _ACCEPTED_RISK[side]) & (images < _MAX_IMAGES_A_BUILDING)
        hidden, sources = np.full(len(places), np.nan), []
        for item in offer.items:
            assert item.outline is not None
            if wanting[tree.query(widened(item.outline, _SURROUNDINGS_METRES), "intersects")].any():
                under = tree.query(item.outline, "intersects")
                cloud = _UNSTATED_CLOUD_PERCENT if item.cloud_percent is None else item.cloud_percent
                hidden[under] = np.fmin(hidden[under], cloud / 100)
                sources += [replace(file, priority=priority) for file in (item.image, item.cloud_mask) if file]
        covered = ~np.isnan(hidden)
        if (covered & wanting).any():
            risk[covered] *= hidden[covered]
            images += covered
            chosen.append((offer, sources))
    return chosen, images > 0
