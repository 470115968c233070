"""Layers that GDAL reads: GeoPackage, Shapefile, FlatGeobuf and the rest."""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
from numpy.typing import NDArray

from toprank.damage.vectors.archives import KML_SUFFIXES, OSM_LAYER, OSM_SUFFIXES
from toprank.damage.vectors.gathering import BATCH_ROWS, Gatherer, attributes_of, with_shapes
from toprank.damage.vectors.shapes import from_wkb
from toprank.errors import InputError
from toprank.io.tables import column_key, encoding_of

# Formats that can find an area quickly, and whose feature numbers rise through the file.
_SEARCHABLE = {".gpkg", ".fgb", ".shp", ".gdb"}
# Records, the size of the header, the size of a record and the language mark.
_DBF_HEADER = struct.Struct("<4xIHH17xB2x")
# The marks that name no code page: none, and "the writer's own", which Japanese programs use too.
_UNSTATED_CODE_PAGES = {0x00, 0x57}


def read_ogr(path: Path, layer: str | None, into: Gatherer, key_names: Collection[str], scratch: Path) -> None:
    """Read a layer. Its primary key becomes a column if it has one of `key_names`."""
    options: dict[str, Any] = {"layer": layer}
    if path.suffix.lower() in {".shp", ".dbf"}:
        _check_whole(path)
        options["encoding"] = _text_encoding(path)
    elif path.suffix.lower() in OSM_SUFFIXES:
        options = {"layer": layer or OSM_LAYER, **_osm_options(scratch)}

    def read(**filters: Any) -> Any:
        return pyogrio.open_arrow(path, use_pyarrow=True, batch_size=BATCH_ROWS, return_fids=True, **options, **filters)

    def table_of(batch: pa.RecordBatch, positions: NDArray[np.int64]) -> pd.DataFrame:
        key = meta["fid_column"]
        is_column = key not in meta["fields"] and column_key(key) in map(column_key, key_names)
        table = layer_rows(batch if is_column else batch.remove_column(0), meta, positions)
        # In Google Earth, people sort their pins into a folder for each answer.
        return table.assign(folder=layer) if path.suffix.lower() in KML_SUFFIXES and "folder" not in table else table

    with read() as (meta, batches):
        for batch in or_empty(batches):
            into.add(table_of(batch, np.arange(into.position, into.position + batch.num_rows)), batch.num_rows)
            if into.bounds is not None and path.suffix.lower() in _SEARCHABLE:
                break
        else:
            return
    with read(columns=[], read_geometry=False) as (_, batches):
        numbers = np.sort(batches.read_all().column(0).to_numpy())
    with read(bbox=into.bounds) as (_, batches):
        found = batches.read_all()
    positions = np.searchsorted(numbers, found.column(0).to_numpy())
    order = np.argsort(positions)
    unread = order[positions[order] >= into.position]
    into.add(table_of(found.take(unread), positions[unread]), len(numbers) - into.position)


def or_empty(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch | pa.Table]:
    """At least one batch, so that an empty layer still has its columns."""
    yield next(batches, batches.schema.empty_table())
    yield from batches


def layer_rows(batch: pa.RecordBatch, meta: dict[str, Any], positions: NDArray[np.int64]) -> pd.DataFrame:
    if meta["geometry_type"] is None:
        return attributes_of(batch, positions)
    column = batch.schema.get_all_field_indices(meta["geometry_name"] or "wkb_geometry")[-1]
    shapes = from_wkb(batch.column(column).to_numpy(zero_copy_only=False))
    return with_shapes(attributes_of(batch.remove_column(column), positions), shapes, meta["crs"])


def _osm_options(scratch: Path) -> dict[str, str]:
    # Mappers retag a collapsed building, and GDAL would then take its outline for a line.
    setting = "\nclosed_ways_are_polygons="
    usual = Path(pyogrio.get_gdal_data_path(), "osmconf.ini").read_text(encoding="utf-8")
    ours = usual.replace(setting, f"{setting}destroyed:building,damaged:building,")
    (scratch / "osmconf.ini").write_text(ours, encoding="utf-8")
    # GDAL's faster index loses every node that is out of order, as in files from JOSM and Overpass.
    return {"CONFIG_FILE": str(scratch / "osmconf.ini"), "USE_CUSTOM_INDEXING": "NO"}


def _check_whole(path: Path) -> None:
    """GDAL reads what is missing from a Shapefile that was cut short as rows without geometry."""
    parts = _parts(path)
    for suffix in (".dbf", ".shx") if ".shp" in parts else ():
        if suffix not in parts:
            raise InputError(f"{path.name} has no {suffix} file beside it. Keep the files of a Shapefile together.")
    with parts[".dbf"].open("rb") as file:
        records, header_size, record_size, _ = _DBF_HEADER.unpack(file.read(_DBF_HEADER.size))
    sizes = {".dbf": header_size + records * record_size}
    if ".shp" in parts:
        # The index ends with the last shape's offset and length, in 16-bit words.
        index = parts[".shx"].read_bytes()
        offset, length = struct.unpack(">II", index[-8:]) if len(index) > 100 else (0, 0)
        sizes[".shp"] = 2 * (offset + length)
    for suffix, size in sizes.items():
        if parts[suffix].stat().st_size < size:
            raise ValueError(f"its {suffix} file is cut short")


def _text_encoding(path: Path) -> str | None:
    """The encoding of a Shapefile's attributes, or None where GDAL gets it right unaided."""
    parts = _parts(path)
    if ".cpg" in parts:
        # Files that say Shift-JIS are written in Windows' superset of it, which has more of the characters in names.
        stated = column_key(parts[".cpg"].read_text(encoding="utf-8-sig"))
        return "cp932" if stated in {"sjis", "shiftjis"} else None
    with parts[".dbf"].open("rb") as file:
        _, header_size, _, code_page = _DBF_HEADER.unpack(file.read(_DBF_HEADER.size))
        if code_page not in _UNSTATED_CODE_PAGES:
            return None
        fields = file.read(max(header_size - _DBF_HEADER.size, 0))
        names = [fields[start : start + 11].split(b"\0")[0] for start in range(0, len(fields) - 31, 32)]
        return encoding_of(b" ".join([*names, file.read()]))


def _parts(path: Path) -> dict[str, Path]:
    return {part.suffix.lower(): part for part in path.parent.iterdir() if part.stem == path.stem}
