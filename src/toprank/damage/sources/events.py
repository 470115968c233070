"""When an earthquake struck and how hard it shook, from USGS or as the user types it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.sources import web
from toprank.damage.sources.addresses import without_secrets
from toprank.damage.sources.geography import box, continuous, widened, wrapped
from toprank.errors import InputError

Product = TypeVar("Product")

_QUERY = "https://earthquake.usgs.gov/fdsnws/event/1/query"
_GRIDS = [f"download/coverage_mmi_{detail}_res.covjson" for detail in ("high", "medium", "low")]
_CONTOURS = ["download/cont_mmi.json", "download/cont_mi.json"]
_DAMAGING_INTENSITY = 5
_MIN_SEARCH_METRES = 50_000
_PRODUCT_MAX_AGE = 24 * web.HOUR
"""Each version of a ShakeMap has an address of its own."""
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class IntensityGrid:
    """Modified Mercalli intensity."""

    longitudes: NDArray[np.float64]
    latitudes: NDArray[np.float64]
    """Both ascend."""
    values: NDArray[np.float64]
    """(latitudes, longitudes)"""

    def at(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Bilinear values at rows of longitude and latitude, and NaN off the map."""
        longitudes = (points[:, 0] - self.longitudes[0]) % 360 + self.longitudes[0]
        x = np.interp(longitudes, self.longitudes, np.arange(len(self.longitudes)), np.nan, np.nan)
        y = np.interp(points[:, 1], self.latitudes, np.arange(len(self.latitudes)), np.nan, np.nan)
        row, column = (
            np.nan_to_num(at).astype(int).clip(0, size - 2) for at, size in zip((y, x), self.values.shape, strict=True)
        )
        low, high = (
            self.values[at, column] * (column + 1 - x) + self.values[at, column + 1] * (x - column)
            for at in (row, row + 1)
        )
        return np.asarray(low * (row + 1 - y) + high * (y - row))


@dataclass(frozen=True)
class Event:
    title: str
    start: datetime
    end: datetime
    """Later than `start` where only the day is known."""
    id: str | None = None
    epicentre: shapely.Point | None = None
    magnitude: float | None = None
    intensity: IntensityGrid | None = None
    contours: list[tuple[float, shapely.Geometry]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def credits(self) -> list[dict[str, str]]:
        if self.id is None:
            return []
        name = f"{'ShakeMap of ' if self.intensity else ''}{self.title}"
        url = f"https://earthquake.usgs.gov/earthquakes/eventpage/{self.id}"
        return [{"kind": "event", "provider": "USGS", "name": name, "licence": "public domain", "url": url}]

    def shaken_area(self) -> shapely.Geometry:
        """A box around the ground where buildings may have fallen."""
        assert self.epicentre
        if self.intensity is None:
            # About the length of the rupture.
            return wrapped(widened(self.epicentre, _MIN_SEARCH_METRES + 10 ** (0.6 * (self.magnitude or 7) + 0.7)))
        rows, columns = np.nonzero(self.intensity.values >= _DAMAGING_INTENSITY)
        shaken = shapely.multipoints(np.c_[self.intensity.longitudes[columns], self.intensity.latitudes[rows]])
        near = continuous(widened(self.epicentre, _MIN_SEARCH_METRES), self.intensity.longitudes.mean())
        return box(*shapely.GeometryCollection([shaken, near]).bounds)


def event_from(event: str | None, date: object, area: shapely.Geometry | None) -> Event | None:
    if event is not None and date is not None:
        raise InputError("`event` has a time of its own. Give either it or `date`.")
    return fetch_event(event) if event is not None else None if date is None else _typed_event(str(date), area)


def parse_time(text: str, argument: str) -> datetime:
    """Year first, since 06/02 is February to some and June to others."""
    iso = re.sub(r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip())
    try:
        return datetime.fromisoformat(re.sub(r"\s*\(?UTC\)?$", "Z", iso.upper()))
    except ValueError:
        raise InputError(
            f"`{argument}` takes year, month and day, as 2023-02-06, or a time, as 2023-02-06T01:17Z. Got {text}."
        ) from None


def _typed_event(text: str, area: shapely.Geometry | None) -> Event:
    time = parse_time(text, "date")
    start = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    if len(text.strip()) > len("2023-02-06"):
        return Event(f"the event of {start:%Y-%m-%d %H:%M} UTC", start, start)
    # The day may be meant in UTC or in local time.
    local = start - timedelta(hours=0 if area is None else area.representative_point().x / 15)
    return Event(f"the event of {time:%Y-%m-%d}", min(start, local), max(start, local) + timedelta(days=1))


def fetch_event(event: str) -> Event:
    found = re.fullmatch(r"(\w+)|.*(?:/eventpage/|[?&]eventid=|/detail/)(\w+).*", event.strip(), re.IGNORECASE)
    if not found:
        raise InputError(
            f"`event` takes a USGS id, as us6000jllz, or its page's address. Got {without_secrets(event)}."
        )
    event_id = (found[1] or found[2]).lower()
    try:
        answer = web.fetch(f"{web.service_address('TOPRANK_USGS_URL', _QUERY)}?format=geojson&eventid={event_id}")
        facts = answer.content["properties"]
        time = datetime.fromtimestamp(facts["time"] / 1000, UTC)
        epicentre = shapely.Point(answer.content["geometry"]["coordinates"][:2])
    except web.FetchError as error:
        if error.status in (400, 404, 409):
            raise InputError(f"USGS knows no event {event_id}. Copy the id from the address of its page.") from None
        raise InputError(f"USGS did not answer. {error} Or give `date` and `area` in place of `event`.") from None
    except _MALFORMED:
        raise InputError(f"USGS's answer for {event_id} is not an event. Give `date` and `area` instead.") from None
    notes = ["USGS did not answer, so the event is as it was last fetched."] if answer.stale else []
    shakemaps = [each for each in facts.get("products", {}).get("shakemap", []) if each.get("status") != "DELETE"]
    preferred: Any = max(shakemaps, key=lambda each: each.get("preferredWeight", 0), default={})
    contents = preferred.get("contents", {})

    def product(names: list[str], read: Callable[[Any], Product]) -> Product | None:
        for name in (name for name in names if name in contents):
            try:
                return read(web.fetch(contents[name]["url"], max_age=_PRODUCT_MAX_AGE).content)
            except _MALFORMED as error:
                cause = error.cause if isinstance(error, web.FetchError) else "it is malformed"
                notes.append(f"ShakeMap's {name.removeprefix('download/')} could not be read: {cause}.")
                break
        return None

    contours = product(_CONTOURS, _read_contours) or []
    grid = product(_GRIDS, _read_coverage) or _between_contours(contours)
    if grid is None:
        notes.append("No ShakeMap is available for this event yet, so there is no intensity of shaking.")
    title = str(facts.get("title") or event_id)
    return Event(title, time, time, event_id, epicentre, facts.get("mag"), grid, contours, notes)


def _read_contours(collection: Any) -> list[tuple[float, shapely.Geometry]]:
    lines = [(float(each["properties"]["value"]), each["geometry"]) for each in collection["features"]]
    return [(value, shapely.geometry.shape(line)) for value, line in lines if line["coordinates"]]


def _read_coverage(coverage: Any) -> IntensityGrid:
    axes, (mmi,) = coverage["domain"]["axes"], coverage["ranges"].values()
    x, y = (np.linspace(axes[name]["start"], axes[name]["stop"], axes[name]["num"]) for name in "xy")
    values = np.array(mmi["values"], float)
    is_row_major = mmi.get("axisNames", ["y", "x"]) == ["y", "x"]
    values = values.reshape(len(y), len(x)) if is_row_major else values.reshape(len(x), len(y)).T
    if x[0] > x[-1]:
        x = np.linspace(x[0], x[-1] + 360, len(x))
    return IntensityGrid(x, np.sort(y), values[np.argsort(y)])


def _between_contours(contours: list[tuple[float, shapely.Geometry]]) -> IntensityGrid | None:
    """Older ShakeMaps publish no small grid."""
    if len(contours) < 2:
        return None
    from scipy.interpolate import griddata

    lines = shapely.get_parts(continuous(shapely.GeometryCollection([line for _, line in contours])))
    points, index = shapely.get_coordinates(lines, return_index=True)
    x, y = np.linspace(points.min(axis=0), points.max(axis=0), 300).T
    return IntensityGrid(x, y, griddata(points, np.array([value for value, _ in contours])[index], (x, y[:, None])))
