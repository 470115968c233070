"""Expands what the user named (files, folders, globs, zips, URLs, tiles, STAC) into single files."""

import glob
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import shapely

from toprank.damage.sources import stac, web
from toprank.damage.sources.addresses import as_http, file_name, gdal_has_login, is_remote, without_secrets
from toprank.damage.sources.remote_file import RemoteFile, current_version
from toprank.damage.sources.source import CLOUD_MASK_NAME, RASTER_SUFFIXES, Source
from toprank.damage.sources.stac_items import ImageItem, read_item
from toprank.damage.sources.web_tiles import TileLayer, is_template, tile_layers
from toprank.errors import InputError
from toprank.io.files import local_path, staged
from toprank.progress import Progress, no_progress

SUBDATASET = re.compile(r'([A-Z][A-Z0-9_]+:"?)(.+?\.\w+)("?:[^:]+)')
"""One raster of a file that holds several, as GDAL names it: GPKG:both.gpkg:after."""
_MAX_ITEM_BYTES = 1_000_000
_MAX_ZIP_DEPTH = 2  # An order's zip may hold a zip for each scene.
_STAC_SUFFIXES = (".json", ".geojson")
_MASK_VECTOR_SUFFIXES = (".gml", ".gpkg", ".geojson", ".shp")


@dataclass
class Expander:
    folder_for: Callable[[str, str], Path]
    """Gives a folder to unpack into, from a kind and what its contents depend on."""
    area: shapely.Geometry | None = None
    """STAC items elsewhere are skipped."""
    progress: Progress = no_progress
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    """The name of each file that was left out, and why."""
    unopened: list[InputError] = field(default_factory=list)
    """Why each zip that may hold imagery could not be unpacked."""

    def expand(self, specs: Iterable[str | Path | Source]) -> list[Source]:
        sources: dict[str, Source] = {}
        for spec in specs:
            for source in [spec] if isinstance(spec, Source) else self._expand(str(spec)):
                sources.setdefault(source.path, source)
        items_beside = cache(_items_by_asset)
        for path, source in sources.items():
            if not (source.taken or is_remote(path)) and (item := items_beside(Path(path).parent).get(Path(path).name)):
                bands = item.band_names if file_name(item.path) == Path(path).name else ()
                sources[path] = replace(source, taken=item.taken, strip=item.strip, band_names=bands)
        return list(sources.values())

    def _expand(self, spec: str) -> list[Source]:
        if is_remote(spec):
            return self._named_stac(spec) if _is_stac(spec) else [Source(spec)]
        path = _absolute(spec)
        if not path.exists() and (parts := SUBDATASET.fullmatch(spec)):
            return [Source(f"{parts[1]}{_absolute(parts[2])}{parts[3]}")]
        if path.is_file() and path.suffix.lower() != ".zip":
            return self._named_stac(str(path)) if path.suffix.lower() in _STAC_SUFFIXES else [Source(str(path))]
        pattern = re.sub(r"\{(-?y|[xz])\}", "*", str(path)) if is_template(spec) else str(path)
        matches = [path] if path.exists() else list(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"Nothing is at {spec}. Check the path.")
        top = path if path.exists() else Path(os.path.commonpath([match.parent for match in matches]))
        earlier = len(self.unopened)
        found = self._among(_files_in(matches), top, rows_run_north="{-y}" in spec)
        if not found and self.unopened[earlier:]:
            raise self.unopened[earlier]
        if not found:
            raise InputError(f"{spec} holds no raster ({', '.join(RASTER_SUFFIXES)}) or tiles. Name the image itself.")
        return found

    def _among(self, files: list[Path], top: Path, rows_run_north: bool = False, depth: int = 0) -> list[Source]:
        """The imagery in a delivery, which also holds masks, previews and metadata. `depth` counts zips."""
        layers, files = tile_layers(files)
        rasters = [file for file in files if file.suffix.lower() in RASTER_SUFFIXES]
        described, offered = self._described(files, rasters)
        paths = [Path(replace(each, rows_run_north=each.rows_run_north or rows_run_north).path) for each in layers]
        paths += [file for file in rasters if str(file) not in offered]
        paths += [
            file for file in files if file.suffix.lower() in _MASK_VECTOR_SUFFIXES and CLOUD_MASK_NAME.search(file.stem)
        ]
        found = described + [
            Source(str(path), named=False, folders=(top.name, *path.parts[len(top.parts) : -1])) for path in paths
        ]
        for archive in (file for file in files if file.suffix.lower() == ".zip"):
            try:
                if not self._holds_rasters(archive, {file.name for file in files} - {archive.name}):
                    continue
                if depth == _MAX_ZIP_DEPTH:
                    raise InputError(f"{archive.name} lies {depth} zips deep. Unpack the outer one yourself.")
            except InputError as error:
                self.unopened.append(error)
                continue
            folder = self._unzipped(archive)
            inside = self._among(_files_in([folder]), folder, depth=depth + 1)
            for source in inside:
                folders = (name for name in source.folders if name != folder.name)
                found.append(replace(source, folders=(archive.stem, *folders)))
        return found

    def _described(self, files: list[Path], rasters: list[Path]) -> tuple[list[Source], set[str]]:
        """The files that the STAC items among these describe, and every file that those items offer."""
        by_name = defaultdict(list)
        for raster in rasters:
            by_name[raster.name].append(raster)

        def downloaded(href: str, base: Path) -> str | None:
            """An item keeps its absolute links when it is downloaded with its assets."""
            linked, near = Path(stac.resolve(href, str(base))), by_name.get(unquote(file_name(href)), [])
            copies = [file for file in near if file == linked] or [file for file in near if base.parent in file.parents]
            return str(min(copies, key=lambda file: len(file.parts))) if copies else None

        described, offered = [], set()
        for file in (file for file in files if file.suffix.lower() in _STAC_SUFFIXES):
            with suppress(stac.NotStac):
                for raw in stac.items_in(stac.read_local(str(file))):
                    if rasters:
                        paths = {key: downloaded(str(asset.get("href")), file) for key, asset in raw["assets"].items()}
                        assets = {key: raw["assets"][key] | {"href": path} for key, path in paths.items() if path}
                        raw = raw | {"assets": assets}
                    item = read_item(stac.Record(raw, str(file)))
                    described += _sources(item)
                    # An item offers the same ground in several products, of which one is enough.
                    offered |= set(item.assets) if item.image else set()
        unused = offered - {source.path for source in described}
        self.passed_over += [
            (file_name(path), "its STAC item has a better asset") for path in sorted(unused) if rasters
        ]
        return described, offered

    def _named_stac(self, address: str) -> list[Source]:
        listing = stac.Query(self.area).run(address, self.progress)
        if listing.failures:
            raise listing.failures[0]
        sources = []
        for record in listing.records:
            found = _sources(read_item(record))
            if found and is_remote(found[0].path) and not is_remote(record.base):
                copies = [Path(record.base).with_name(unquote(file_name(source.path))) for source in found]
                if copies[0].is_file():
                    found = [
                        replace(one, path=str(copy)) for one, copy in zip(found, copies, strict=True) if copy.is_file()
                    ]
            sources += found
        if not sources:
            where = "" if self.area is None else " in `area`"
            raise InputError(
                f"{without_secrets(address)} has no STAC item{where} with an image asset that holds all its bands. "
                "Name an item, or the image."
            )
        return sources

    def _holds_rasters(self, archive: Path, unpacked: set[str]) -> bool:
        """Whether a zip has rasters, or further zips, that are not already unpacked beside it."""
        with _open_zip(archive) as opened:
            names = {Path(name).name for name in opened.namelist() if "__MACOSX" not in name}
        return any(name.lower().endswith((*RASTER_SUFFIXES, ".webp", ".zip")) for name in names - unpacked)

    def _unzipped(self, archive: Path) -> Path:
        """GDAL can read inside a zip, but would inflate a file from its start for every window."""
        with _open_zip(archive) as opened:
            members = opened.infolist()
        # Zips that were just unpacked from one zip can share a name, a size and a time.
        contents = [(member.filename, member.file_size, member.CRC) for member in members]
        folder = self.folder_for("unzipped", f"{archive.name} {contents}")
        if not (folder / ".complete").exists():
            with _open_zip(archive) as opened, staged(folder) as scratch:
                if (size := sum(member.file_size for member in members)) > shutil.disk_usage(folder).free:
                    raise InputError(f"{archive} unpacks to {size / 1e9:,.1f} GB, and the disk of `out` has less free.")
                for done, member in enumerate(members, 1):
                    opened.extract(member, scratch)
                    self.progress(f"Unpacking {archive.name}", done, len(members))
            (folder / ".complete").touch()
        return folder


@contextmanager
def _open_zip(archive: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(archive) as opened:
            yield opened
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"Cannot unpack {archive.name} ({error}). Download it again, or unpack it yourself."
        ) from error


def _items_by_asset(folder: Path) -> dict[str, Source]:
    """For each file name that a STAC item in this folder offers, the item's picture, which carries its date."""
    found: dict[str, Source] = {}
    for file in folder.glob("*.json"):
        with suppress(InputError, OSError):
            for raw in stac.items_in(stac.read_local(str(file))) if file.stat().st_size < _MAX_ITEM_BYTES else []:
                if (item := read_item(stac.Record(raw, str(file)))).image:
                    linked = [href for href in item.assets if is_remote(href) or (folder / href).parent == folder]
                    found |= dict.fromkeys((unquote(file_name(href)) for href in linked), item.image)
    return found


def _sources(item: ImageItem) -> list[Source]:
    return [source for source in (item.image, item.cloud_mask) if source and item.image]


def _absolute(spec: str) -> Path:
    return Path(os.path.normpath(local_path(spec).absolute()))


def _files_in(matches: list[Path]) -> list[Path]:
    """Without hidden files, or the cache of a RUN that lies among the imagery."""
    return sorted(
        file
        for match in matches
        for file in (match.rglob("*") if match.is_dir() else [match])
        if not file.name.startswith(".") and "toprank-cache" not in file.parts[len(match.parts) :]
    )


def _is_stac(address: str) -> bool:
    name = file_name(address).lower()
    if as_http(address) is None or name.endswith(RASTER_SUFFIXES):
        return False
    if name.endswith(_STAC_SUFFIXES) or web.has_copy(address):
        return True
    # An API's addresses, and some download links, do not say what they hold.
    try:
        return RemoteFile.open(address, current_version(address)).head.lstrip().startswith(b"{")
    except web.FetchError as error:
        if error.status in (401, 403):
            return False
        raise


def file_version(path: str) -> str:
    """Text that changes when the file does. Where that cannot be known it is random, so nothing stale is reused."""
    if as_http(path) and not gdal_has_login():
        with suppress(web.FetchError):
            return current_version(path)
    if layer := TileLayer.at(path):
        return " ".join(f"{file.parent.name}/{file.name} {file_version(str(file))}" for file in layer.files())
    if not Path(path).is_file():
        return uuid.uuid4().hex
    status = Path(path).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
