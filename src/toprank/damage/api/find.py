"""`toprank damage find` as a function."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from toprank.damage.imagery.area import read_area
from toprank.damage.sources import web
from toprank.damage.sources.events import Event, event_from
from toprank.damage.sources.geography import DEGREE_METRES, continuous, square_kilometres
from toprank.damage.sources.imagery_search import Offer, Search, search, services_for
from toprank.errors import InputError
from toprank.progress import Progress, no_progress

if TYPE_CHECKING:
    import geopandas as gpd

_PLACE_DEGREES = 0.1
_MIN_PLACE_SQUARE_KILOMETRES = 0.001
_COMPASS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]


@dataclass(frozen=True)
class FoundImagery:
    """Plain values, as `toprank damage find --json` prints them. What a catalog does not state is None."""

    event: dict[str, Any]
    """`id`, `title`, `time`, `longitude` and `latitude`."""
    acquisitions: list[dict[str, Any]]
    """Newest first: `id`, `side`, `time`, `provider`, `pixel_size_m`, `off_nadir_degrees`, `cloud_percent`, `licence`,
    `area_percent`, and the `files`. `side` is pre, post, unsure (around the event) or late (over a year after)."""
    places: list[dict[str, Any]]
    """Where no area was given, the places with post imagery, hardest shaken first: `area`, `intensity`, `where`,
    `square_kilometres`, and how many `pre` and `post` acquisitions touch it."""
    searched: list[dict[str, str]]
    """Each service's `name`, `url` and `status`: ok, partial, offline or failed."""
    notes: list[str]


def find_imagery(
    *,
    event: str | None = None,
    date: str | None = None,
    area: "str | Path | gpd.GeoDataFrame | Sequence[Any] | None" = None,
    catalog: str | Path | Sequence[str | Path] | None = None,
    progress: Progress = no_progress,
) -> FoundImagery:
    """List the open imagery from before and after an earthquake. No image is downloaded.

    Parameters
    ----------
    event : str, optional
        A USGS event id or page address.
    date : str, optional
        The time of the event in ISO 8601, in UTC unless it says otherwise. With `area`, in place of `event`.
    area : (west, south, east, north) in degrees, path, GeoDataFrame or list of them, optional
        By default, all the ground that shook hard, which is then divided into `places`.
    catalog : path, URL or list of them, optional
        STAC catalogs, collections or APIs. By default, Vantor's, Maxar's and Planet's open data, and OpenAerialMap.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    FoundImagery
        The `event`, its `acquisitions` and `places`, the services `searched`, and `notes`.

    Raises
    ------
    ToprankError
        If the event is unknown, or no service answers. Finding no imagery is not an error.

    Examples
    --------
    >>> from toprank import find_imagery
    >>> found = find_imagery(event="us6000jllz")  # doctest: +SKIP
    >>> rank_damage(event="us6000jllz", area=found.places[0]["area"], out="run")  # doctest: +SKIP
    """
    if event is None and (date is None or area is None):
        raise InputError("Give `event`, a USGS id such as us6000jllz, or else both `date` and `area`.")
    services = services_for([catalog] if isinstance(catalog, str | Path) else catalog or [])
    given = read_area(area)
    web.forget_failures()
    quake = event_from(event, date, given)
    assert quake
    region = quake.shaken_area() if given is None else given
    found = search(services, quake, region, progress)
    longitude, latitude = quake.epicentre.coords[0] if quake.epicentre else (None, None)
    time = quake.start.isoformat(timespec="seconds")
    return FoundImagery(
        {"id": quake.id, "title": quake.title, "time": time, "longitude": longitude, "latitude": latitude},
        [_acquisition(offer, region) for offer in found.offers],
        _places(found, quake) if given is None else [],
        found.searched,
        quake.notes + found.notes + ([] if found.of("post") else [found.nothing_after(quake)]),
    )


def _acquisition(offer: Offer, region: shapely.Geometry) -> dict[str, Any]:
    def rounded(value: float | None, digits: int) -> float | None:
        return None if value is None else round(value, digits)

    return {
        "id": offer.id,
        "side": offer.side,
        "time": offer.time.isoformat(timespec="seconds"),
        "provider": offer.provider,
        "pixel_size_m": rounded(offer.mean("pixel_size"), 2),
        "off_nadir_degrees": rounded(offer.mean("off_nadir"), 1),
        "cloud_percent": rounded(offer.mean("cloud_percent"), 1),
        "licence": offer.licence,
        "area_percent": round(100 * offer.outline.area / region.area, 2),
        "files": [item.image.name for item in offer.items if item.image],
    }


def _places(found: Search, event: Event) -> list[dict[str, Any]]:
    """The covered ground, in pieces about the size of a town."""
    pieces = []
    for patch in shapely.get_parts(shapely.union_all([offer.outline for offer in found.of("post")])):
        west, south, east, north = patch.bounds
        x, y = (
            np.linspace(low, high, max(round((high - low) / _PLACE_DEGREES), 1) + 1)
            for low, high in ((west, east), (south, north))
        )
        cells = [shapely.box(w, s, e, n) for (w, e), (s, n) in product(pairwise(x), pairwise(y))]
        pieces += [piece for piece in shapely.intersection(cells, patch) if piece.area]
    pre, post = (shapely.STRtree([offer.outline for offer in found.of(side)]) for side in ("pre", "post"))
    places = []
    for piece in (piece for piece in pieces if square_kilometres(piece) >= _MIN_PLACE_SQUARE_KILOMETRES):
        centre = piece.representative_point()
        intensity = event.intensity.at(np.array(centre.coords))[0] if event.intensity else math.nan
        kilometres, direction = _from_epicentre(centre, event)
        place = {
            "area": ",".join(f"{edge:.4f}" for edge in piece.bounds),
            "intensity": None if math.isnan(intensity) else round(float(intensity), 1),
            "where": f"{kilometres:.0f} km {direction} of the epicentre",
            "square_kilometres": round(square_kilometres(piece), 2),
            "pre": len(pre.query(piece, "intersects")),
            "post": len(post.query(piece, "intersects")),
        }
        places.append((-np.nan_to_num(intensity), kilometres, place))
    return [place for *_, place in sorted(places, key=lambda each: each[:2])]


def _from_epicentre(point: shapely.Point, event: Event) -> tuple[float, str]:
    assert event.epicentre
    east = (continuous(point, event.epicentre.x).x - event.epicentre.x) * math.cos(math.radians(point.y))
    north = point.y - event.epicentre.y
    return math.hypot(east, north) * DEGREE_METRES / 1000, _COMPASS[round(math.atan2(east, north) / math.pi * 4) % 8]
