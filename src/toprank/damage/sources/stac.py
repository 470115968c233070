"""Walks STAC catalogs, collections, item collections and APIs, on disk or on the web, down to their items."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

import shapely

from toprank.damage.sources import web
from toprank.damage.sources.addresses import is_remote, without_secrets
from toprank.damage.sources.geography import from_bbox, parts_bounds
from toprank.errors import InputError
from toprank.progress import Progress, no_progress

Json = dict[str, Any]

_ITEM_MAX_AGE = 12 * web.HOUR
"""Catalogs are asked for every time, since they list what is new. The items themselves seldom change."""
_PAGE_MAX_AGE = 600
_PAGE_SIZE = 200
_MAX_DOCUMENTS = 100_000
_MAX_FAILURES = 30


class NotStac(InputError):
    pass


@dataclass(frozen=True)
class Record:
    """An item as it was published."""

    item: Json
    base: str
    """The address that its links are relative to."""
    inherited: Json = field(default_factory=dict)
    """The `license` and `providers` of the nearest collection above it."""


@dataclass
class Listing:
    records: list[Record] = field(default_factory=list)
    failures: list[InputError] = field(default_factory=list)
    """Parts that could not be read, so that items may be missing."""
    stale: bool = False
    """Whether copies from an earlier search stood in for a server that did not answer."""


@dataclass(frozen=True)
class _Link:
    address: str
    max_age: float = 0
    inherited: Json = field(default_factory=dict)
    body: Json | None = None
    headers: Json | None = None


def resolve(href: str, base: str) -> str:
    """The address that a link means. A document from the web may not name a local file."""
    if is_remote(base):
        # `urljoin` knows nothing of s3://.
        scheme = urlsplit(base).scheme
        target = href if "://" in href else scheme + urljoin(f"http{base[len(scheme) :]}", href).removeprefix("http")
        if not target.startswith(("http://", "https://", "s3://", "gs://")) or href.startswith("/vsi"):
            raise InputError(
                f"{without_secrets(base)} points at {without_secrets(href)}, which is not a web address. Download "
                "the item to use it."
            )
        return target
    if href.startswith("file://"):
        return url2pathname(urlsplit(href).path)
    path = Path(base).parent / href
    return href if is_remote(href) else os.path.normpath(path if path.exists() else Path(base).parent / unquote(href))


def items_in(document: object) -> list[Json]:
    features = document.get("features", [document]) if isinstance(document, dict) else []
    return [
        item
        for item in (features if isinstance(features, list) else [])
        if isinstance(item, dict) and item.get("type") == "Feature" and isinstance(item.get("assets"), dict)
    ]


def links(document: Json, *relations: str) -> list[Json]:
    return [link for link in document.get("links") or [] if link.get("rel") in relations and link.get("href")]


def read_local(path: str) -> Any:
    if Path(path).stat().st_size > web.MAX_DOCUMENT_BYTES:
        raise NotStac(f"{path} is over {web.MAX_DOCUMENT_BYTES // 10**6} MB. Name the items or images that you need.")
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise NotStac(f"{path} is not JSON ({error}). Check that it was saved whole.") from error


@dataclass(frozen=True)
class Query:
    """What to look for. An API filters by itself; a static catalog is pruned by its collections' extents."""

    area: shapely.Geometry | None = None
    collections: Sequence[str] = ()
    follow: Callable[[str], bool] = lambda address: True
    """Whether to open a child catalog."""

    def run(self, address: str, progress: Progress = no_progress, step: str = "Reading the catalog") -> Listing:
        """Raises if the first document cannot be read."""
        listing, seen, done = Listing(), {(address, "null")}, 0
        level = [_Link(address)]
        while level:
            following = []
            for found in web.in_parallel(self._visit, level):
                done += 1
                if isinstance(found, InputError):
                    listing.failures.append(found)
                    if done == 1 or len(listing.failures) > _MAX_FAILURES:
                        raise found
                    continue
                records, further, stale = found
                listing.records += records
                listing.stale |= stale
                for link in further:
                    if (key := (link.address, json.dumps(link.body))) not in seen:
                        seen.add(key)
                        following.append(link)
                if len(seen) > _MAX_DOCUMENTS:
                    raise InputError(
                        f"{without_secrets(address)} has over {_MAX_DOCUMENTS:,} parts. Name one of its collections, "
                        "or a smaller `area`."
                    )
                if len(seen) > 1:
                    progress(step, done, len(seen))
            level = following
        return listing

    def _visit(self, link: _Link) -> tuple[list[Record], list[_Link], bool] | InputError:
        name = without_secrets(link.address)
        try:
            if is_remote(link.address):
                body = None if link.body is None else json.dumps(link.body).encode()
                headers = ({"Content-Type": "application/json"} if body else {}) | (link.headers or {})
                document = web.fetch(link.address, max_age=link.max_age, body=body, headers=headers)
                if link.address.startswith("s3://"):
                    document = replace(document, url=link.address)
            else:
                document = web.Document(read_local(link.address), link.address)
            content = document.content
            if not (items_in(content) or "stac_version" in content or {"features", "links"} <= content.keys()):
                raise TypeError
            inherited = link.inherited | {key: content[key] for key in ("license", "providers") if content.get(key)}
            records = [
                Record(item, document.url, inherited) for item in items_in(content) if self._touches([item.get("bbox")])
            ]
            return records, list(self._further(link, document, inherited)), document.stale
        except InputError as error:
            return error
        except OSError as error:
            return InputError(f"Cannot read {name}: {error.strerror}. Check the path.")
        except (AttributeError, TypeError, KeyError, ValueError):
            return NotStac(f"{name} is not a STAC catalog, collection, item or API. Check the address.")

    def _further(self, link: _Link, document: web.Document, inherited: Json) -> Iterator[_Link]:
        content, base = document.content, document.url
        if content.get("type") == "Feature":
            return
        for page in links(content, "next"):
            is_post = page.get("method") == "POST"
            body = ((link.body or {}) if page.get("merge") else {}) | (page.get("body") or {}) if is_post else None
            max_age = 0 if document.changed else _PAGE_MAX_AGE
            yield _Link(resolve(page["href"], base), max_age, inherited, body, page.get("headers"))
        extent = (content.get("extent") or {}).get("spatial")
        if "features" in content or not self._touches(extent.get("bbox") if isinstance(extent, dict) else [extent]):
            return
        if is_remote(base) and (endpoints := links(content, "items") or links(content, "search")):
            endpoint = min(endpoints, key=lambda endpoint: endpoint.get("method") == "POST")
            yield from self._searches(resolve(endpoint["href"], base), endpoint, inherited)
            return
        for child in links(content, "child"):
            if self.follow(address := resolve(child["href"], base)):
                yield _Link(address, 0, inherited)
        for item in links(content, "item"):
            yield _Link(resolve(item["href"], base), _ITEM_MAX_AGE, inherited)

    def _searches(self, address: str, endpoint: Json, inherited: Json) -> Iterator[_Link]:
        from pystac_client import ItemSearch

        for bounds in [None] if self.area is None else parts_bounds(self.area):
            search = ItemSearch(
                address,
                method="GET",
                bbox=bounds,
                collections=list(self.collections) if self.collections and endpoint["rel"] == "search" else None,
                limit=_PAGE_SIZE,
            )
            if endpoint.get("method") == "POST":
                yield _Link(address, 0, inherited, search.get_parameters())
            else:
                yield _Link(search.url_with_parameters(), 0, inherited)

    def _touches(self, boxes: Any) -> bool:
        """Whether any of the boxes touches the area. One that is missing or malformed is taken to."""
        try:
            shapes = list(map(from_bbox, boxes))
        except (TypeError, ValueError):
            return True
        return self.area is None or not shapes or bool(shapely.intersects(shapes, self.area).any())
