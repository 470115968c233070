"""Finds the layer that is meant, inside a zip, a folder or a file of several layers."""

import gzip
import re
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pyogrio

from toprank.damage.vectors.text import listed
from toprank.errors import InputError
from toprank.io.tables import check_inflation, column_key

MAX_UNPACKED_BYTES = 10_000_000_000
# Best first: agencies ship one layer in several formats under one name.
_DATASETS = (".gpkg", ".gdb", ".shp", ".fgb", ".parquet", ".geoparquet", ".geojson", ".geojsonl", ".json", ".tab")
_DATASETS_OF_LAST_RESORT = (".gml", ".kml", ".kmz", ".mif", ".csv", ".gz", ".xlsx", ".osm", ".pbf")
KML_SUFFIXES = {".kml", ".kmz"}
OSM_SUFFIXES = {".osm", ".pbf"}
OSM_LAYER = "multipolygons"
_LAYERED = {".gpkg", ".gdb", ".sqlite", ".gml", ".ods", ".gpx", ".vrt", *KML_SUFFIXES, *OSM_SUFFIXES}
# How Overture, Microsoft, Spark and DuckDB name the files of one table.
_PART = re.compile(r"(part|data)[-_.]\d")


@dataclass(frozen=True)
class LayerChoice:
    name: str | None = None
    likely: str | None = None
    """A pattern for the layer to take when none is named, if only one matches."""
    option: str | None = None
    all_folders: bool = False
    """Whether to read each folder of a KML file, even where some match `likely`."""


@dataclass(frozen=True)
class Layer:
    files: tuple[Path, ...]
    """One file, or the parts of one table."""
    name: str
    inner_name: str | None = None
    has_geometry: bool = True

    @property
    def full_name(self) -> str:
        """Tells apart layers of one name in different folders or files."""
        return f"{self.files[0].name if self.inner_name else self.files[0].parent.name}/{self.name}"


def unzip(path: Path, scratch: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        archive.extractall(scratch)
    return scratch


def gunzip(path: Path, scratch: Path) -> Path:
    # Microsoft names its GeoJSON lines .csv.gz, and GDAL would believe the suffix.
    target = scratch / ("unpacked.osm" if path.name.lower().endswith(".osm.gz") else "unpacked")
    with gzip.open(path) as packed, target.open("wb") as unpacked:
        while chunk := packed.read(1 << 22):
            unpacked.write(chunk)
            _check_size(path, unpacked.tell())
            check_inflation(path, path.stat().st_size, unpacked.tell())
    return target


def choose_layers(path: Path, choice: LayerChoice, source: str) -> tuple[list[Layer], list[str]]:
    """The one layer to read, or the folders of a KML file; and a note if the choice was not the user's."""
    is_folder = path.is_dir() and path.suffix.lower() != ".gdb"
    layers = [layer for file in (_datasets(path) if is_folder else [path]) for layer in _layers(file)]
    if not layers:
        raise InputError(f"{source} holds no vector layer. Give a GeoPackage, GeoJSON, Shapefile or similar.")
    if len(layers) == 1 and layers[0].inner_name is None:
        return layers, []
    notes = []
    if choice.name is not None:
        whole = _with_parts_joined(layers)
        matches = [layer for layer in dict.fromkeys(whole + layers) if choice.name in (layer.name, layer.full_name)]
        for candidates in (whole, layers):
            matches = matches or [layer for layer in candidates if column_key(choice.name) in column_key(layer.name)]
    else:
        matches = layers = _with_parts_joined([layer for layer in layers if layer.has_geometry] or layers)
        suffix = layers[0].files[0].suffix.lower() if len({layer.files for layer in layers}) == 1 else None
        if suffix in OSM_SUFFIXES:
            return [layer for layer in layers if layer.name == OSM_LAYER], []
        if len(layers) > 1 and choice.likely:
            matches = [layer for layer in layers if re.search(choice.likely, column_key(layer.name))]
            notes = [f"Of the {len(layers)} layers in {source}, {layer.name!r} was read." for layer in matches]
        if suffix in KML_SUFFIXES and len(layers) > 1:
            matches = layers if choice.all_folders or not matches else matches
            return matches, [f"The folders of {source} that were read: {listed(layer.name for layer in matches)}."]
    if len(matches) != 1:
        cause = "has several layers" if choice.name is None else f"has no one layer called {choice.name!r}"
        remedy = f"Name one with {choice.option}." if choice.option else "Save the one that you mean on its own."
        names = [layer.name for layer in layers]
        if len(set(names)) < len(names):
            names = [layer.full_name for layer in layers]
        raise InputError(f"{source} {cause}. Its layers are {listed(names, 30)}. {remedy}")
    return matches, notes


def _with_parts_joined(layers: list[Layer]) -> list[Layer]:
    """The parts in each folder as one layer, named for the folder."""
    whole, parts = [], defaultdict[Path, list[Path]](list)
    for layer in layers:
        if layer.inner_name is None and _PART.match(layer.name):
            parts[layer.files[0].parent] += layer.files
        else:
            whole.append(layer)
    return whole + [Layer(tuple(files), folder.name) for folder, files in parts.items()]


def _layers(file: Path) -> list[Layer]:
    if file.suffix.lower() not in _LAYERED:
        return [Layer((file,), file.stem)]
    return [Layer((file,), name, name, geometry is not None) for name, geometry in pyogrio.list_layers(file)]


def _datasets(folder: Path) -> list[Path]:
    # macOS adds a hidden twin of each file to a zip.
    files = sorted(file for file in folder.rglob("*") if not file.name.startswith("."))
    for suffixes in (_DATASETS, _DATASETS_OF_LAST_RESORT):
        best: dict[Path, Path] = {}
        for suffix in suffixes:
            for file in files:
                if file.suffix.lower() == suffix:
                    best.setdefault(file.with_suffix(""), file)
        if best:
            return sorted(best.values())
    return []


def _check_size(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB. Unpack it, and give the file.")
