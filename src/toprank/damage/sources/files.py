"""Expands what the user named (files, folders, globs, URLs, STAC items) into single files."""

import glob
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from toprank.errors import InputError
from toprank.io.files import local_path

_RASTER_SUFFIXES = {".tif", ".tiff", ".jp2", ".jpg", ".jpeg", ".png", ".vrt", ".img", ".ntf"}
_CLOUD_MASK_NAME = re.compile(r"udm2|(^|[-_])clouds?([-_]?mask)?(-raster)?$", re.IGNORECASE)
_NOT_IMAGERY_NAME = re.compile(r"[-_]udm(_clip)?$|browse|thumb|preview|^icon_", re.IGNORECASE)
_ONE_BAND_ASSETS = {"coastal", "blue", "green", "yellow", "red", "rededge", "nir", "nir08", "nir09", "swir16", "swir22"}
_MAX_STAC_BYTES = 100_000_000
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Source:
    """One file, with what a STAC item says about it."""

    path: str
    named: bool = True
    """Whether the user named this very file, and not a folder or pattern that holds it."""
    is_cloud_mask: bool = False
    taken: str | None = None
    strip: str | None = None
    band_names: tuple[str, ...] = ()


def expand(specs: Iterable[str | Path]) -> list[Source]:
    sources: dict[str, Source] = {}
    for spec in map(str, specs):
        for source in _expand(spec):
            sources.setdefault(source.path, source)
    return list(sources.values())


def file_version(path: str) -> str:
    """Text that changes when the file does. Where that cannot be known it is random, so nothing stale is reused."""
    if _is_web(path := path.removeprefix("/vsicurl/")):
        import httpx2

        try:
            headers = httpx2.head(path, follow_redirects=True, timeout=_TIMEOUT_SECONDS).raise_for_status().headers
        except httpx2.HTTPError:
            return uuid.uuid4().hex
        marks = [headers.get("etag"), headers.get("last-modified")]
        return f"{marks} {headers.get('content-length')}" if any(marks) else uuid.uuid4().hex
    if not Path(path).is_file():
        return uuid.uuid4().hex
    status = Path(path).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def without_secrets(text: str) -> str:
    """Web addresses without their passwords and signatures, since a RUN gets forwarded."""
    return re.sub(r"(https?://)(?:[^/@\s]*@)?([^?\s]*)(?:\?\S*)?", r"\1\2", text)


def _is_web(spec: str) -> bool:
    return spec.startswith(("http://", "https://"))


def _expand(spec: str) -> list[Source]:
    path = local_path(spec)
    if "://" in spec or spec.startswith("/vsi"):
        is_stac = _is_web(spec) and re.search(r"\.(geo)?json$|/items/[^/.]+$", urlsplit(spec).path)
        return _named_stac(spec) if is_stac else [Source(spec)]
    if path.is_file():
        where = os.path.normpath(path.absolute())
        return _named_stac(where) if path.suffix.lower() in (".json", ".geojson") else [Source(where)]
    matches = [path] if path.is_dir() else [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not matches:
        raise InputError(f"Nothing is at {spec}. Check the path.")
    files = sorted(
        Path(os.path.normpath(file.absolute()))
        for match in matches
        for file in (match.rglob("*") if match.is_dir() else [match])
    )
    found = _among([file for file in files if not file.name.startswith(".")])
    if not found:
        raise InputError(f"{spec} holds no raster ({', '.join(sorted(_RASTER_SUFFIXES))}). Name the image itself.")
    return found


def _among(files: list[Path]) -> list[Source]:
    """The imagery in a delivery, which also holds masks, previews and metadata."""
    items = [(item, str(file)) for file in files if file.suffix.lower() == ".json" for item in _stac_items(str(file))]
    present = set(map(str, files))
    described = [source for item, base in items for source in _stac_sources(item, base)]
    rasters = [file for file in files if file.suffix.lower() in _RASTER_SUFFIXES]
    if rasters:
        described = [source for source in described if source.path in present]
    # An item offers the same ground in several products, of which one is enough.
    offered = {_href(asset, base) for item, base in items for asset in item["assets"].values()} if described else set()
    return described + [
        Source(str(file), named=False, is_cloud_mask=bool(_CLOUD_MASK_NAME.search(file.stem)))
        for file in rasters
        if str(file) not in offered and not _NOT_IMAGERY_NAME.search(file.stem)
    ]


def _named_stac(where: str) -> list[Source]:
    try:
        sources = [source for item in _stac_items(where) for source in _stac_sources(item, where)]
    except (AttributeError, TypeError):
        sources = []
    if all(source.is_cloud_mask for source in sources):
        raise InputError(
            f"{where} is not a STAC item with an image asset that holds all its bands. Name an item, or the image."
        )
    return sources


def _stac_items(where: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(_read(where))
        items = document.get("features", [document])
        return [item for item in items if item.get("type") == "Feature" and isinstance(item.get("assets"), dict)]
    except InputError:
        raise
    except (ValueError, AttributeError, TypeError, RecursionError):
        return []


def _read(where: str) -> bytes:
    if _is_web(where):
        import httpx2

        content = bytearray()
        try:
            with httpx2.stream("GET", where, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response:
                for chunk in response.raise_for_status().iter_bytes():
                    content += chunk
                    if len(content) > _MAX_STAC_BYTES:
                        break
        except httpx2.HTTPError as error:
            raise InputError(f"Cannot fetch {where}: {error}. Check the address, or download it.") from error
    else:
        with Path(where).open("rb") as file:
            content = bytearray(file.read(_MAX_STAC_BYTES + 1))
    if len(content) > _MAX_STAC_BYTES:
        raise InputError(f"{where} is over {_MAX_STAC_BYTES // 10**6} MB. Name the items or images that you need.")
    return bytes(content)


def _href(asset: dict[str, Any], base: str) -> str:
    href = str(asset.get("href", ""))
    if _is_web(base):
        target = urljoin(base, href)
        if not target.startswith(("http://", "https://", "s3://", "gs://")):
            raise InputError(f"{base} points at {href}, which is not a web address. Download the item to use it.")
        return target
    return href if "://" in href else os.path.normpath(Path(base).parent / href)


def _stac_sources(item: dict[str, Any], base: str) -> Iterator[Source]:
    properties = item.get("properties") or {}
    taken = properties.get("datetime") or properties.get("start_datetime")
    strip = properties.get("catalog_id") or properties.get("pl:strip_id")
    images = []
    for key, asset in item["assets"].items():
        href, roles = _href(asset, base), {key, *(asset.get("roles") or [])}
        is_raster = Path(urlsplit(href).path).suffix.lower() in _RASTER_SUFFIXES or "tiff" in (asset.get("type") or "")
        bands = asset.get("eo:bands") or asset.get("bands") or []
        names = tuple(band.get("common_name") or band.get("eo:common_name") or band.get("name", "") for band in bands)
        one_colour = key in _ONE_BAND_ASSETS or (len(names) == 1 and names[0] in _ONE_BAND_ASSETS)
        if is_raster and ("cloud" in roles or _CLOUD_MASK_NAME.search(key)):
            yield Source(href, named=False, is_cloud_mask=True, taken=taken, strip=strip)
        elif is_raster and not one_colour and not roles & {"thumbnail", "overview", "metadata", "data-mask"}:
            preference = ("visual" in roles, "red" in names, "data" in roles)
            images.append((preference, Source(href, named=False, taken=taken, strip=strip, band_names=names)))
    if images:
        yield max(images, key=lambda image: image[0])[1]
