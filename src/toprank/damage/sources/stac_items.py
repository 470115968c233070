"""What a STAC item offers: its best picture, its cloud mask, and the facts that choose between items."""

import warnings
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import shapely

from toprank.damage.sources.addresses import file_name, without_secrets
from toprank.damage.sources.geography import DEGREE_METRES, from_bbox
from toprank.damage.sources.source import CLOUD_MASK_NAME, RASTER_SUFFIXES, Source
from toprank.damage.sources.stac import NotStac, Record, resolve
from toprank.errors import InputError

if TYPE_CHECKING:
    import pystac

_ONE_BAND_ASSETS = {"coastal", "blue", "green", "yellow", "red", "rededge", "nir", "nir08", "nir09", "swir16", "swir22"}
_NOT_PICTURES = {"thumbnail", "overview", "metadata", "data-mask", "water-mask", "saturation", "dem", "dsm", "dtm"}
_NO_LICENCE = {None, "", "proprietary", "various", "other"}
_UNDATED = "0001-01-01T00:00:00Z"


@dataclass(frozen=True)
class ImageItem:
    id: str
    image: Source | None
    cloud_mask: Source | None
    assets: tuple[str, ...]
    """The address of every asset."""
    outline: shapely.Geometry | None
    period: tuple[datetime, datetime] | None
    """The earliest and the latest time at which it may have been taken."""
    phase: str | None
    """`pre` or `post`, where the publisher says."""
    strip: str | None
    pixel_size: float | None
    off_nadir: float | None
    azimuth: float | None
    cloud_percent: float | None
    licence: str | None
    producer: str | None
    url: str


def read_item(record: Record) -> ImageItem:
    import pystac

    try:
        return _read(record)
    except (pystac.STACError, pystac.STACTypeError, AttributeError, KeyError, TypeError, shapely.errors.ShapelyError):
        pass
    except ValueError as error:
        if isinstance(error, InputError):
            raise
    raise NotStac(f"{without_secrets(record.base)} holds an item that is not valid STAC. Name the image itself.")


def _read(record: Record) -> ImageItem:
    import pystac

    # Items that people write by hand often lack what pystac insists on.
    stated = {name: value for name, value in (record.item.get("properties") or {}).items() if value is not None}
    time = stated.get("datetime") or stated.get("start_datetime")
    fields = {"id": file_name(record.base), "stac_version": "1.0.0"} | record.item
    fields |= {"links": [], "properties": stated | {"datetime": time or _UNDATED}}
    with warnings.catch_warnings(action="ignore"):
        item = pystac.Item.from_dict(fields, migrate=False, preserve_dict=False)
    facts, common = item.properties, item.common_metadata
    period = None
    if time and item.datetime:
        start, end = (
            moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
            for moment in (common.start_datetime or item.datetime, common.end_datetime or item.datetime)
        )
        # People who upload to OpenAerialMap give a day, which is stored as their local midnight.
        is_day = "oam:platform_type" in facts and end.minute % 15 == end.second == 0
        period = start, max(end, start + timedelta(days=is_day))
    strip = facts.get("catalog_id") or facts.get("pl:strip_id")
    image, mask = _assets(item, record.base, time, strip)
    pixel_size = _number(facts, "pan_gsd", "gsd", "eo:gsd", "pl:pixel_resolution")
    licences = (facts.get("license"), record.item.get("license"), record.inherited.get("license"))
    providers = facts.get("providers") or record.inherited.get("providers") or []
    producers = (provider.get("name") for provider in providers if "producer" in (provider.get("roles") or []))
    outline = shapely.geometry.shape(item.geometry) if item.geometry else None
    if item.bbox and (outline is None or not outline.area or item.bbox[0] > item.bbox[len(item.bbox) // 2]):
        outline = from_bbox(item.bbox)
    return ImageItem(
        id=str(item.id),
        image=image,
        cloud_mask=mask,
        assets=tuple(asset.href for asset in item.assets.values()),
        outline=outline and shapely.make_valid(outline),
        period=period,
        phase=facts.get("phase"),
        strip=strip,
        # OpenAerialMap gives it in degrees for a file in degrees.
        pixel_size=pixel_size * DEGREE_METRES if pixel_size and pixel_size < 1e-3 else pixel_size,
        off_nadir=_number(facts, "view:off_nadir", "eo:off_nadir"),
        azimuth=_number(facts, "view:azimuth"),
        cloud_percent=_number(facts, "tile:clouds_percent", "eo:cloud_cover"),
        licence=next((str(licence) for licence in licences if licence not in _NO_LICENCE), None),
        producer=next(producers, facts.get("oam:producer_name")),
        url=without_secrets(record.base),
    )


def _number(facts: dict[str, Any], *names: str) -> float | None:
    values = (facts.get(name) for name in names)
    return next((float(value) for value in values if isinstance(value, int | float) and value >= 0), None)


def _assets(
    item: "pystac.Item", base: str, taken: str | None, strip: str | None
) -> tuple[Source | None, Source | None]:
    images: list[tuple[tuple[bool, ...], Source]] = []
    masks: list[tuple[tuple[bool, ...], Source]] = []
    for key, asset in item.assets.items():
        name, roles = file_name(asset.href).lower(), {key, *(asset.roles or [])}
        if not (name.endswith(RASTER_SUFFIXES) or "tiff" in (asset.media_type or "")):
            continue
        bands = asset.extra_fields.get("eo:bands") or asset.extra_fields.get("bands") or []
        names = tuple(band.get("common_name") or band.get("eo:common_name") or band.get("name", "") for band in bands)
        source = Source(resolve(asset.href, base), named=False, taken=taken, strip=strip, band_names=names)
        if "cloud" in roles or CLOUD_MASK_NAME.search(key):
            mask = replace(source, is_cloud_mask=True, one_is_clear=key == "cloud-mask-raster" or "BAND_CM" in names)
            masks.append((("udm2" in key + name,), mask))
        # Vantor gives its `visual` asset the role of a thumbnail.
        elif key == "visual" or not (
            roles & _NOT_PICTURES or key in _ONE_BAND_ASSETS or (len(names) == 1 and names[0] in _ONE_BAND_ASSETS)
        ):
            images.append(((key == "visual", "visual" in roles, "red" in names, "data" in roles), source))
    image, mask_found = (max(found, key=lambda each: each[0])[1] if found else None for found in (images, masks))
    return image, mask_found
