"""Footprints from OpenStreetMap, through the Overpass API."""

import math
import re
from itertools import product
from typing import Any
from urllib.parse import urlencode

import shapely

from toprank.damage.sources import web
from toprank.damage.sources.events import Event
from toprank.damage.sources.fetched import FetchedFootprints, footprint_table
from toprank.damage.sources.geography import Bounds, parts_bounds
from toprank.errors import InputError
from toprank.progress import Progress

_INTERPRETER = "https://overpass-api.de/api/interpreter"
_KEYS = ("building", "destroyed:building", "damaged:building", "collapsed:building", "ruins:building")
"""After a disaster, mappers move the tag of a building that fell to one of the later keys."""
_PART_DEGREES = 0.05
_SERVER_SECONDS = 120
_MAX_AGE = 12 * web.HOUR
_FOOT_METRES = 0.3048


def osm_footprints(area: shapely.Geometry, event: Event | None, progress: Progress) -> FetchedFootprints:
    return _fetch(area, _KEYS, _PART_DEGREES, progress)


def osm_ruins(area: shapely.Geometry, progress: Progress) -> FetchedFootprints:
    """Only the buildings that mappers have retagged, which are few enough to ask for in large parts."""
    return _fetch(area, _KEYS[1:], 10 * _PART_DEGREES, progress)


def _fetch(area: shapely.Geometry, keys: tuple[str, ...], degrees: float, progress: Progress) -> FetchedFootprints:
    address = web.service_address("TOPRANK_OVERPASS_URL", _INTERPRETER)
    parts = _parts(area, degrees)
    elements: dict[str, Any] = {}
    notes = []
    # One request at a time, as the public server asks.
    for done, (west, south, east, north) in enumerate(parts):
        progress("Fetching OpenStreetMap's buildings", done, len(parts))
        filters = "".join(f'way["{key}"];relation["{key}"]["type"="multipolygon"];' for key in keys)
        settings = f"[out:json][timeout:{_SERVER_SECONDS}][bbox:{south:.7f},{west:.7f},{north:.7f},{east:.7f}]"
        try:
            answer = web.fetch(
                address,
                _whole_answer,
                body=urlencode({"data": f"{settings};({filters});out geom;"}).encode(),
                headers={"Content-Type": "application/x-www-form-urlencoded"},
                max_age=_MAX_AGE,
                timeout=_SERVER_SECONDS + web.TIMEOUT_SECONDS,
            )
        except web.FetchError as error:
            raise InputError(
                f"OpenStreetMap's footprints could not be fetched. {error} Or set `buildings` to overture, grid or "
                "a file."
            ) from None
        elements |= {f"{each['type']}/{each['id']}": each for each in answer.content}
        if answer.stale:
            notes = ["Overpass did not answer in full, so OpenStreetMap's buildings are as they were last fetched."]
    progress("Fetching OpenStreetMap's buildings", len(parts), len(parts))
    uses = {name: _use(each.get("tags", {})) for name, each in elements.items()}
    ids = [name for name, use in uses.items() if use]
    tags = [elements[name]["tags"] for name in ids]
    table = footprint_table(
        ids,
        (_shape(elements[name]) for name in ids),
        (each.get("name") for each in tags),
        (None if uses[name] == "yes" else uses[name] for name in ids),
        (_metres(each.get("height", "")) for each in tags),
        map(_address, tags),
    )
    credit = {
        "kind": "footprints",
        "provider": "© OpenStreetMap contributors",
        "name": "OpenStreetMap buildings",
        "licence": "ODbL-1.0",
        "url": "https://www.openstreetmap.org/copyright",
    }
    return FetchedFootprints(table[table.intersects(area)].reset_index(drop=True), credit, notes)


def _parts(area: shapely.Geometry, degrees: float) -> list[Bounds]:
    """Small enough for the server's time limit, and for an interrupted run to lose little."""
    parts = []
    for west, south, east, north in parts_bounds(area):
        columns, rows = (math.ceil(span / degrees) for span in (east - west, north - south))
        width, height = (east - west) / columns, (north - south) / rows
        for x, y in product(range(columns), range(rows)):
            parts.append((west + x * width, south + y * height, west + (x + 1) * width, south + (y + 1) * height))
    return [part for part in parts if area.intersects(shapely.box(*part))]


def _whole_answer(content: bytes) -> list[dict[str, Any]]:
    """Overpass reports a timeout inside an HTTP 200, after the part that it had time for."""
    answer = web.parse_json(content)
    if not isinstance(answer, dict) or not isinstance(answer.get("elements"), list):
        raise web.Retry("the answer is not from Overpass")
    if "error" in (remark := str(answer.get("remark", ""))).lower():
        raise web.Retry(f"it sent only a part ({remark[:200]})")
    return list(answer["elements"])


def _use(tags: dict[str, str]) -> str | None:
    """None for what is no building above the ground."""
    kind = next((tags[key] for key in _KEYS if tags.get(key, "no") != "no"), None)
    return None if tags.get("location") == "underground" else kind and tags.get("amenity", kind)


def _shape(element: dict[str, Any]) -> shapely.Geometry:
    ways = [way for way in element.get("members", [element]) if way.get("role") in (None, "", "outer", "inner")]
    lines = [[(node["lon"], node["lat"]) for node in way.get("geometry", []) if node] for way in ways]
    if len(lines) == 1 and len(lines[0]) > 3:
        return shapely.Polygon(lines[0])
    edges = shapely.MultiLineString([line for line in lines if len(line) > 1])
    # An outline that does not close is still a building.
    return area if (area := shapely.build_area(shapely.node(edges))).area else edges.convex_hull


def _metres(height: str) -> float | None:
    found = re.match(r"\s*(\d+(?:[.,]\d+)?)\s*('|ft)?", height)
    return float(found[1].replace(",", ".")) * (_FOOT_METRES if found[2] else 1) if found else None


def _address(tags: dict[str, str]) -> str | None:
    street = " ".join(filter(None, (tags.get("addr:street") or tags.get("addr:place"), tags.get("addr:housenumber"))))
    return tags.get("addr:full") or ", ".join(filter(None, (street, tags.get("addr:city")))) or None
