"""Finds the one layer that is meant, inside a zip, a folder or a file of several layers."""

import gzip
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pyogrio

from toprank.damage.vectors.text import listed
from toprank.errors import InputError
from toprank.io.tables import column_key

MAX_UNPACKED_BYTES = 10_000_000_000
# Best first: agencies ship one layer in several formats under one name.
_DATASETS = (".gpkg", ".gdb", ".shp", ".fgb", ".parquet", ".geoparquet", ".geojson", ".geojsonl", ".json", ".tab")
_DATASETS_OF_LAST_RESORT = (".gml", ".kml", ".kmz", ".mif", ".csv", ".gz", ".xlsx")
_LAYERED = {".gpkg", ".gdb", ".sqlite", ".gml", ".kml", ".kmz", ".ods", ".gpx", ".osm", ".pbf", ".vrt"}


@dataclass(frozen=True)
class LayerChoice:
    name: str | None = None
    likely: str | None = None
    """A pattern for the layer to take when none is named, if only one matches."""
    option: str | None = None


def unzip(path: Path, scratch: Path) -> Path:
    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        archive.extractall(scratch)
    return scratch


def gunzip(path: Path, scratch: Path) -> Path:
    # Microsoft names its GeoJSON lines .csv.gz, and GDAL would believe the suffix.
    target = scratch / "unpacked"
    with gzip.open(path) as packed, target.open("wb") as unpacked:
        while chunk := packed.read(1 << 22):
            unpacked.write(chunk)
            _check_size(path, unpacked.tell())
    return target


def choose_layer(path: Path, choice: LayerChoice, source: str) -> tuple[Path, str | None, list[str]]:
    """The file to open, the layer within it, and a note if the choice was not the user's."""
    is_folder = path.is_dir() and path.suffix.lower() != ".gdb"
    layers = [layer for file in (_datasets(path) if is_folder else [path]) for layer in _layers(file)]
    if not layers:
        raise InputError(f"{source} holds no vector layer. Give a GeoPackage, GeoJSON, Shapefile or similar.")
    if len(layers) == 1 and layers[0].inner_name is None:
        return layers[0].file, None, []
    notes = []
    if choice.name is not None:
        matches = [layer for layer in layers if choice.name in (layer.name, layer.full_name)]
        matches = matches or [layer for layer in layers if column_key(choice.name) in column_key(layer.name)]
    else:
        matches = layers = [layer for layer in layers if layer.has_geometry] or layers
        if len(layers) > 1 and choice.likely:
            matches = [layer for layer in layers if re.search(choice.likely, column_key(layer.name))]
            notes = [f"Of the {len(layers)} layers in {source}, {layer.name!r} was read." for layer in matches]
    if len(matches) != 1:
        cause = "has several layers" if choice.name is None else f"has no one layer called {choice.name!r}"
        remedy = f"Name one with {choice.option}." if choice.option else "Save the one that you mean on its own."
        names = [layer.name for layer in layers]
        if len(set(names)) < len(names):
            names = [layer.full_name for layer in layers]
        raise InputError(f"{source} {cause}. Its layers are {listed(names, 30)}. {remedy}")
    return matches[0].file, matches[0].inner_name, notes


@dataclass(frozen=True)
class _Layer:
    file: Path
    name: str
    inner_name: str | None = None
    has_geometry: bool = True

    @property
    def full_name(self) -> str:
        """Tells apart layers of one name in different folders or files."""
        return f"{self.file.name if self.inner_name else self.file.parent.name}/{self.name}"


def _layers(file: Path) -> list[_Layer]:
    if file.suffix.lower() not in _LAYERED:
        return [_Layer(file, file.stem)]
    return [_Layer(file, name, name, geometry is not None) for name, geometry in pyogrio.list_layers(file)]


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
