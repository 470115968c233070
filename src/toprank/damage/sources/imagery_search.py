"""Searches the open-data catalogs, and sorts what they offer into acquisitions before and after an event."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import numpy as np
import shapely

from toprank.damage.sources import stac, web
from toprank.damage.sources.addresses import file_name, is_remote, without_secrets
from toprank.damage.sources.events import Event
from toprank.damage.sources.source import COARSEST_PIXEL_METRES
from toprank.damage.sources.stac_items import ImageItem, read_item
from toprank.errors import InputError
from toprank.io.files import local_path
from toprank.progress import Progress

_MAX_DAYS_AFTER = 365
"""Later imagery shows cleared plots and new buildings, not rubble."""

Side = Literal["pre", "post", "unsure", "late"]


@dataclass(frozen=True)
class Service:
    """A STAC catalog, collection or API of imagery."""

    name: str
    address: str
    licence: str | None = None
    """Of the items that state none."""
    collections: tuple[str, ...] = ()


def open_services() -> list[Service]:
    vantor = "https://vantor-opendata.s3.amazonaws.com/events/catalog.json"
    maxar = "https://maxar-opendata.s3.amazonaws.com/events/catalog.json"
    planet = "https://data.source.coop/planet/disasterdata/catalog.json"
    oam = "https://api.imagery.hotosm.org/stac"
    return [
        Service("Vantor", web.service_address("TOPRANK_VANTOR_URL", vantor), "CC-BY-NC-4.0"),
        Service("Maxar", web.service_address("TOPRANK_MAXAR_URL", maxar), "CC-BY-NC-4.0"),
        Service("Planet", web.service_address("TOPRANK_PLANET_URL", planet), "CC-BY-NC-4.0"),
        # Its other collections are copies of the catalogs above, and elevation models.
        Service("OpenAerialMap", web.service_address("TOPRANK_OAM_URL", oam), "CC-BY-4.0", ("openaerialmap",)),
    ]


def services_for(catalogs: Sequence[str | Path]) -> list[Service]:
    def service(address: str) -> Service:
        if is_remote(address):
            return Service(urlsplit(without_secrets(address)).netloc, address)
        path = local_path(address).absolute()
        if path.is_dir():
            path = next((file for name in ("catalog", "collection") if (file := path / f"{name}.json").exists()), path)
        if not path.is_file():
            raise InputError(
                f"`catalog` {address} is not a STAC file, or a folder with a catalog.json. Check the path."
            )
        return Service(path.parent.name if path.stem in ("catalog", "collection") else file_name(address), str(path))

    return [service(str(catalog)) for catalog in catalogs] or open_services()


@dataclass(frozen=True)
class Offer:
    """One acquisition in a catalog: the items of one pass that touch the area."""

    service: Service
    id: str
    side: Side
    items: list[ImageItem]
    parts: list[shapely.Geometry]
    """Each item's outline within the area."""

    @cached_property
    def outline(self) -> shapely.Geometry:
        return shapely.union_all(self.parts)

    @cached_property
    def time(self) -> datetime:
        return min(item.period[0] for item in self.items if item.period)

    @property
    def provider(self) -> str:
        producer = self.items[0].producer
        if not producer or self.service.name.lower() in producer.lower():
            return producer or self.service.name
        return f"{producer}, through {self.service.name}"

    @property
    def licence(self) -> str:
        return self.items[0].licence or self.service.licence or "not stated"

    def mean(self, fact: Literal["pixel_size", "off_nadir", "cloud_percent"]) -> float | None:
        """Over the area."""
        known = [
            (value, part.area)
            for item, part in zip(self.items, self.parts, strict=True)
            if (value := getattr(item, fact)) is not None
        ]
        values, weights = np.reshape(known, (-1, 2)).T
        return float(np.average(values, weights=weights)) if known else None

    @property
    def credit(self) -> dict[str, str]:
        name = f"{self.id} of {self.time:%Y-%m-%d}"
        return {
            "kind": "imagery",
            "provider": self.provider,
            "name": name,
            "licence": self.licence,
            "url": self.items[0].url,
        }


@dataclass
class Search:
    offers: list[Offer] = field(default_factory=list)
    """Newest first."""
    searched: list[dict[str, str]] = field(default_factory=list)
    """Each service's `name`, `url` and `status`: ok, partial, offline or failed."""
    notes: list[str] = field(default_factory=list)

    def of(self, side: Side) -> list[Offer]:
        return [offer for offer in self.offers if offer.side == side]

    def nothing_after(self, event: Event) -> str:
        answered = [each["name"] for each in self.searched if each["status"] != "failed"]
        return (
            f"No imagery of this area from after {event.title} was found in {', '.join(answered)}. Open imagery often "
            "comes one to four days after an earthquake, so run this again later."
        )


def search(services: Sequence[Service], event: Event, area: shapely.Geometry, progress: Progress) -> Search:
    """Raises only if no service answers."""
    counts: dict[Service, tuple[int, int]] = {}

    def ask(service: Service) -> stac.Listing | InputError:
        def report(step: str, done: int, total: int) -> None:
            counts[service] = done, total
            progress(step, *np.sum(list(counts.values()), axis=0).tolist())

        try:
            return stac.Query(area, collections=service.collections).run(
                service.address, report, "Searching for imagery"
            )
        except InputError as error:
            return error

    found, seen = Search(), set[str]()
    for service, listing in zip(services, web.in_parallel(ask, services), strict=True):
        if isinstance(listing, InputError):
            status = "failed"
            found.notes.append(f"{service.name} could not be searched. {listing}")
        else:
            found.offers += _offers(service, listing, event, area, seen)
            status = "partial" if listing.failures else "offline" if listing.stale else "ok"
            if listing.failures:
                found.notes.append(
                    f"{service.name} was searched only in part, so imagery may be missing: {len(listing.failures)} of "
                    f"its documents failed. {listing.failures[0]}"
                )
            if listing.stale:
                found.notes.append(f"{service.name} did not answer, so an earlier search of it was used.")
        found.searched.append({"name": service.name, "url": without_secrets(service.address), "status": status})
    if all(each["status"] == "failed" for each in found.searched):
        raise InputError(" ".join(found.notes))
    found.offers.sort(key=lambda offer: (offer.time, offer.id), reverse=True)
    if unsure := found.of("unsure"):
        advice = " Give the time of the event with --date, as 2023-02-06T01:17Z." if event.end > event.start else ""
        found.notes.append(
            f"Not used, since they may be from before the event or after it: "
            f"{', '.join(offer.id for offer in unsure[:5])}{' and more' if len(unsure) > 5 else ''}.{advice}"
        )
    return found


def _offers(
    service: Service, listing: stac.Listing, event: Event, area: shapely.Geometry, seen: set[str]
) -> list[Offer]:
    offers: dict[tuple[str, Side], tuple[list[ImageItem], list[shapely.Geometry]]] = defaultdict(lambda: ([], []))
    for record in listing.records:
        try:
            item = read_item(record)
        except InputError as error:
            listing.failures.append(error)
            continue
        if not (item.image and item.outline and item.period) or item.image.path in seen:
            continue
        if (item.pixel_size or 0) <= COARSEST_PIXEL_METRES and (part := item.outline & area).area:
            seen.add(item.image.path)
            # Items that were taken in the same second are tiles of one pass.
            items, parts = offers[item.strip or item.period[0].isoformat(), _side(item, event)]
            items.append(item)
            parts.append(part)
    return [
        Offer(service, items[0].strip or items[0].id, side, items, parts)
        for (_, side), (items, parts) in offers.items()
    ]


def _side(item: ImageItem, event: Event) -> Side:
    """By its time. A publisher's `phase` may be about another event, so it only settles a doubt."""
    assert item.period
    first, last = item.period
    if last < event.start:
        return "pre"
    if first > event.end:
        return "post" if first < event.end + timedelta(days=_MAX_DAYS_AFTER) else "late"
    return "pre" if item.phase == "pre" else "post" if item.phase == "post" else "unsure"
