"""Opens the files of one date, and tells the pictures from the masks, copies and height models beside them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
import shapely
from rasterio.io import DatasetReader

from toprank.damage.imagery.bands import UnknownBands, sample
from toprank.damage.imagery.cloud_masks import NO_DETECTION, OLD_UDM_NAME, as_cloud_mask, check_some_is_clear, is_vector
from toprank.damage.imagery.gdal import GDAL_SETTINGS, READ_ERRORS, as_gdal_spells_it, open_raster
from toprank.damage.imagery.raster_files import NotImagery, RasterFile, as_image, inspect_raster
from toprank.damage.imagery.remote import pinned, strict_fetching
from toprank.damage.imagery.scene import Role
from toprank.damage.sources.addresses import file_name, is_remote
from toprank.damage.sources.files import Expander
from toprank.damage.sources.source import CLOUD_MASK_NAME, Source
from toprank.damage.sources.web import CONNECTIONS, FetchError, in_parallel
from toprank.damage.sources.web_tiles import TileLayer
from toprank.errors import InputError

SAME_SHARPNESS = 1.5
"""Pixel sizes within this ratio count as alike."""

# A name alone excludes no file: its values, or a better picture of the same ground, must confirm it.
_HEIGHT_NAME = re.compile(r"(?<![a-z])(n?dsm|dtm|dem|chm|heights?|elevation)(?![a-z])", re.IGNORECASE)
_INFRARED_NAME = re.compile(r"(?<![a-z])(ned|cir|nir|irg|nrg|infrared|false.?colou?r|ndvi)(?![a-z])", re.IGNORECASE)
_PREVIEW_NAME = re.compile(r"browse|thumb|preview|quick.?look|^icon_", re.IGNORECASE)
_ODM_COPY_NAME = re.compile(r"\.original$|^(odm_)?orthophoto_(tiles|cut|feathered|render)$")
_MAYBE_INFRARED = (
    "is named like an infrared product, and was read as red, green and blue. Use the colour one if you can."
)
_KINDS = [
    None,
    "a copy",
    "multispectral",
    "panchromatic",
    "of unnamed bands",
    "infrared",
    "a preview",
    "a height model",
]
"""Best first. Only those before `panchromatic` are colour pictures."""
_MAX_MASK_CODES = 16
_MAX_LISTED = 6


@dataclass(frozen=True)
class Delivery:
    """What the user gave, or a search found, for one date."""

    role: Role
    images: Sequence[str | Path | Source]
    bands: str | None = None
    cloud_masks: Sequence[str | Path] = ()
    day: str | None = None
    """Of the files that state none."""


@dataclass
class DeliveredFiles:
    images: list[RasterFile] = field(default_factory=list)
    masks: list[RasterFile] = field(default_factory=list)
    vector_masks: list[Source] = field(default_factory=list)
    complete: bool = True
    """Whether every image opened."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Opened:
    source: Source
    file: RasterFile | None = None
    is_mask: bool = False
    problem: InputError | None = None


def open_delivery(delivery: Delivery, expander: Expander, crs: str | None) -> DeliveredFiles:
    expander = replace(expander, passed_over=[], unopened=[])
    given = [mask for mask in delivery.cloud_masks if mask != NO_DETECTION]
    by_path = {source.path: source for source in expander.expand(delivery.images)}
    masks = expander.expand(Source(str(mask)) if is_vector(mask) else mask for mask in given)
    by_path |= {mask.path: replace(mask, is_cloud_mask=True, named=True) for mask in masks}
    polygons = [each for each in by_path.values() if is_vector(each.path) and (each.is_cloud_mask or not each.named)]
    rasters = [source for source in by_path.values() if source not in polygons]

    opened = []
    threads = CONNECTIONS if any(is_remote(source.path) for source in rasters) else 1
    for each in in_parallel(partial(_open, delivery, crs), rasters, threads):
        opened.append(each)
        if len(rasters) > 1:
            expander.progress(f"Opening the {delivery.role} imagery", len(opened), len(rasters))

    found = DeliveredFiles(complete=not expander.unopened)
    found.notes += [f"A file was left out. {problem}" for problem in expander.unopened]
    found.images = _best_pictures([each for each in opened if each.file and not each.is_mask], expander.passed_over)
    problems = [(each.source, each.problem) for each in opened if each.problem and not each.file]
    for source, problem in problems:
        if isinstance(problem, NotImagery):
            expander.passed_over.append((file_name(source.path), problem.reason))
        else:
            found.notes.append(f"A file was left out. {problem}")
            found.complete &= source.is_cloud_mask
    if not found.images and not (delivery.role == "pre" and all(each.priority is not None for each in rasters)):
        # A preview with no place on the map is the least likely to be what the user meant.
        causes = [*expander.unopened, *(problem for _, problem in problems)]
        causes.sort(key=lambda each: "not georeferenced" in str(each))
        raise causes[0] if causes else InputError(f"`{delivery.role}` holds only cloud masks. Name the imagery.")

    found.masks = _newest_masks([each.file for each in opened if each.file and each.is_mask], expander.passed_over)
    raster_stems = {mask.source.stem for mask in found.masks}
    found.vector_masks = [source for source in polygons if source.named or source.stem not in raster_stems]
    for mask in found.masks:
        check_some_is_clear(mask, found.images)
    if expander.passed_over:
        found.notes.append(f"Passed over in the {delivery.role} imagery: {_by_reason(expander.passed_over)}.")
    found.notes += [f"The {delivery.role} imagery {doubt}" for file in found.images for doubt in file.doubts]
    return found


def _open(delivery: Delivery, crs: str | None, source: Source) -> _Opened:
    """Raises for a bad mask, or a picture that needs correcting. Any other problem only leaves the file out."""
    is_searched = source.priority is not None
    try:
        with rasterio.Env(**GDAL_SETTINGS), ExitStack() as stack, strict_fetching():
            path = pinned(source.path) if is_remote(source.path) else as_gdal_spells_it(source.path)
            dataset = open_raster(path, stack)
            try:
                return _classify(inspect_raster(dataset, source, path, crs, delivery.day), dataset, delivery.bands)
            except InputError as error:
                error.args = (str(error).replace(dataset.name, source.name),)
                raise
    except READ_ERRORS as error:
        unreadable = InputError(f"Cannot read {source.name} as a raster ({error}). Check or replace the file.")
        problem = error if isinstance(error, FetchError) else unreadable
        if not is_searched and (source.is_cloud_mask or CLOUD_MASK_NAME.search(source.stem)):
            raise problem from None
        return _Opened(source, problem=problem)
    except InputError as error:
        is_spare = isinstance(error, NotImagery) or _PREVIEW_NAME.search(source.stem)
        if is_searched or (is_spare and not (source.named or source.is_cloud_mask)):
            return _Opened(source, problem=error)
        raise


def _classify(file: RasterFile, dataset: DatasetReader, band_order: str | None) -> _Opened:
    source = file.source
    if source.is_cloud_mask:
        return _Opened(source, as_cloud_mask(file, dataset), is_mask=True)
    if not source.named and file.band_count != 3:
        if CLOUD_MASK_NAME.search(source.stem) and (file.band_count == 1 or _holds_codes(dataset)):
            return _Opened(source, as_cloud_mask(file, dataset), is_mask=True)
        if file.band_count == 1 and _HEIGHT_NAME.search(source.stem) and not file.dtype.startswith("u"):
            raise NotImagery(source.name, "a height model", "Name the orthophoto.")
        if _holds_codes(dataset):
            raise NotImagery(source.name, "a mask of something other than cloud, or blank", "Name the picture.")
    try:
        return _Opened(source, as_image(file, dataset, band_order))
    except UnknownBands as error:
        if source.named or source.priority is not None:
            raise
        return _Opened(source, file, problem=UnknownBands(str(error).replace(dataset.name, source.name)))


def _holds_codes(dataset: DatasetReader) -> bool:
    """Whether the first band has only a few values, as a mask has."""
    return (
        len(np.unique(sample(dataset, 1))) <= _MAX_MASK_CODES
        and len(np.unique(dataset.read(1, out_shape=(512, 512)))) <= _MAX_MASK_CODES
    )


def _best_pictures(opened: list[_Opened], passed_over: list[tuple[str, str]]) -> list[RasterFile]:
    """Without the files that a better picture of the same day and ground makes needless."""
    files = [each.file for each in opened if each.file]
    unknown_bands = {each.source.path: each.problem for each in opened if each.problem}
    by_path = {file.source.path: file for file in files}
    # A VRT that joins bands stands for its files. One that joins pictures may mix days, so they stand for it.
    joined = {
        part for file in files if not file.is_grey for part in file.parts if part in by_path and by_path[part].is_grey
    }
    kinds = [_lesser_kind(file, file.source.path in unknown_bands) for file in files]
    tree = shapely.STRtree([file.outline for file in files])
    kept = []
    for file, kind in zip(files, kinds, strict=True):
        if file.source.path in joined and not file.source.named:
            passed_over.append((file_name(file.source.path), "joined by a VRT"))
            continue
        better = [
            files[other]
            for other in (tree.query(file.outline, "intersects") if kind else [])
            if _KINDS.index(kinds[other]) < min(_KINDS.index(kind), _KINDS.index("panchromatic"))
        ]
        if kind and _is_needless(file, kind, better):
            passed_over.append((file_name(file.source.path), f"{kind}, where a better picture shows the same ground"))
        elif problem := unknown_bands.get(file.source.path):
            raise problem
        else:
            kept.append(replace(file, doubts=(*file.doubts, _MAYBE_INFRARED)) if kind == "infrared" else file)
    grey = [file for file in kept if file.is_grey]
    if max(Counter((file.strip, file.outline) for file in grey).values(), default=0) > 2:
        raise InputError(
            f"{grey[0].source.name} seems to be one of several files that each hold one band. Join them first, as "
            f"with `gdalbuildvrt -separate rgb.vrt red.tif green.tif blue.tif`."
        )
    return kept


def _lesser_kind(file: RasterFile, has_unknown_bands: bool) -> str | None:
    source, name, layer = file.source, file.source.stem, TileLayer.at(file.source.path)
    if source.named or source.priority is not None:
        return "panchromatic" if file.is_grey else None
    candidates = {
        "a height model": (_HEIGHT_NAME.search(name) and (file.is_grey or layer))
        or (file.is_grey and file.dtype.startswith("float")),
        "panchromatic": file.is_grey,
        "of unnamed bands": has_unknown_bands,
        "infrared": _INFRARED_NAME.search(name),
        "a preview": _PREVIEW_NAME.search(name),
        "multispectral": file.band_count > 3,
        "a copy": file.parts or _ODM_COPY_NAME.search(name),
    }
    return next((kind for kind, applies in candidates.items() if applies), None)


def _is_needless(file: RasterFile, kind: str, better: list[RasterFile]) -> bool:
    if kind == "a height model":
        return bool(better)
    if kind == "a preview":
        return any(other.pixel_size * SAME_SHARPNESS < file.pixel_size for other in better)
    # ODM's tiles and working copies are wider than the orthophoto that it crops from them.
    is_wider = bool(_ODM_COPY_NAME.search(file.source.stem))
    same = [
        other.outline
        for other in better
        if file.strip in (other.strip, None) and other.pixel_size < file.pixel_size * SAME_SHARPNESS
    ]
    return bool(same) and (file.outline - shapely.union_all(same)).area < file.outline.area * (
        0.7 if is_wider else 0.01
    )


def _newest_masks(masks: list[RasterFile], passed_over: list[tuple[str, str]]) -> list[RasterFile]:
    """Planet delivers its old UDM beside the UDM2 that replaced it."""
    udm2 = {(mask.strip, mask.outline.envelope.wkt) for mask in masks if len(mask.tile.bands) > 1}
    kept = []
    for mask in masks:
        source = mask.source
        if not source.named and OLD_UDM_NAME.search(source.stem) and (mask.strip, mask.outline.envelope.wkt) in udm2:
            passed_over.append((file_name(source.path), "an old UDM beside a UDM2"))
        else:
            kept.append(mask)
    return kept


def _by_reason(passed_over: list[tuple[str, str]]) -> str:
    names = defaultdict(list)
    for name, reason in passed_over:
        names[reason].append(name)
    return "; ".join(
        ", ".join(files[:_MAX_LISTED])
        + (f" and {len(files) - _MAX_LISTED:,} more" if len(files) > _MAX_LISTED else "")
        + f" ({reason})"
        for reason, files in names.items()
    )
