"""GeoJSON, as one collection or as one feature a line, and the JSON of Esri and xBD."""

import json
import mmap
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.gathering import BATCH_ROWS, MAX_BUILDING_DEGREES, WGS84, Gatherer, with_shapes
from toprank.damage.vectors.ogr import layer_rows, or_empty
from toprank.damage.vectors.shapes import from_wkt
from toprank.damage.vectors.text import as_text
from toprank.errors import InputError
from toprank.io.tables import column_key

_FIRST_CORNER = re.compile(rb'"coordinates":[ \[]+(-?\d{1,3}\.\d+), ?(-?\d{1,2}\.\d+)[ ,\]]')
_XBD = re.compile(rb'"features"\s*:\s*\{\s*"(lng_lat|xy)"')
_PARTIAL_ANSWER = re.compile(rb'"exceededTransferLimit"\s*:\s*true')
_OVERPASS = re.compile(rb'"osm3s"\s*:')


def read_json(path: Path, head: bytes, into: Gatherer, scratch: Path) -> None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1000, 0))
        if _PARTIAL_ANSWER.search(head + file.read()):
            raise InputError(
                f"{into.name} is only the first page of an ArcGIS service's answer. Export the whole layer."
            )
    if _OVERPASS.search(head):
        raise InputError(f"{into.name} is Overpass's own JSON. Export the query as GeoJSON or as OSM XML.")
    if _XBD.search(head):
        _read_xbd(path, into)
    else:
        _read_geojson(path, into, scratch)


def _read_xbd(path: Path, into: Gatherer) -> None:
    """One tile's buildings. Their `uid` is the same before and after, so it serves as the id."""
    features = json.loads(path.read_bytes())["features"]["lng_lat"]
    table = pd.DataFrame([feature["properties"] for feature in features]).rename(columns={"uid": "id"})
    shapes = from_wkt(pd.Series([feature["wkt"] for feature in features], dtype="str"))
    into.add(with_shapes(table, shapes, WGS84), len(table))


def _read_geojson(path: Path, into: Gatherer, scratch: Path) -> None:
    """Read the features, with their own ids as the column `id` unless a property has that name."""
    lines = _count_lines(path)
    positions = None
    if lines and into.area is not None and into.rows + lines > max(into.keep_all_up_to, 1):
        near = scratch / "near.geojsonl"
        positions = _copy_lines_near(into.area, path, near, lines)
        path, into.rows = near, into.rows + lines - len(positions)
    read = 0
    # Left to guess, GDAL takes lines that do not start with "type" for a single feature.
    dataset = f"GeoJSONSeq:{path}" if lines > 1 else path
    with pyogrio.open_arrow(dataset, use_pyarrow=True, batch_size=BATCH_ROWS, DATE_AS_STRING="YES") as (meta, batches):
        ids = None if "id" in map(column_key, meta["fields"]) else _feature_ids(path)
        for batch in or_empty(batches):
            table = layer_rows(batch, meta, np.arange(read, read + batch.num_rows))
            read += len(table)
            # After one negative id, GDAL makes a 32-bit column of them all, and clips the long ones.
            if ids is None and "id" in table and table["id"].dtype == np.int32 and table["id"].max() == 2**31 - 1:
                ids = _feature_ids(path)
            if ids is not None:
                table = table.drop(columns="id", errors="ignore")
                table.insert(0, "id", ids.reindex(table.index))
            into.add(table if positions is None else table.set_axis(positions[table.index]), len(table))
    # GDAL passes over a damaged line, or a feature of the wrong "type", without a word.
    if into.position < (written := lines or _count_features(path, into.position)):
        raise ValueError(f"only {into.position:,} of its {written:,} features are valid GeoJSON")


def _count_features(path: Path, expected: int) -> int:
    """The length of a collection. It is parsed only if it may be longer than expected."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if len(re.findall(rb'"geometry"', content)) <= expected:
            return expected
    features = json.loads(path.read_bytes(), object_hook=lambda member: member.get("features"), strict=False)
    return len(features) if isinstance(features, list) else expected


def _count_lines(path: Path) -> int:
    """The lines of a file that has one feature a line, and 0 for any other."""
    with path.open(encoding="latin-1") as file:
        first = file.readline(1 << 20).strip()
        if not first.endswith("}") or '"Feature"' not in first or '"FeatureCollection"' in first:
            return 0
        return 1 + sum(not line.isspace() for line in file)


def _copy_lines_near(area: shapely.Geometry, path: Path, target: Path, lines: int) -> NDArray[np.int64]:
    """Leave out buildings that are plainly far away, which GDAL would parse twice. Gives the others' positions."""
    west, south, east, north = area.buffer(MAX_BUILDING_DEGREES).bounds
    positions = []
    with path.open("rb") as file, target.open("wb") as near:
        for position, line in enumerate(line for line in file if not line.isspace()):
            corner = _FIRST_CORNER.search(line)
            far = corner and not (west <= float(corner[1]) <= east and south <= float(corner[2]) <= north)
            # The first line shows the format, and the last whether the file is whole.
            if not far or position in (0, lines - 1):
                near.write(line)
                positions.append(position)
    return np.array(positions)


def _feature_ids(path: Path) -> pd.Series | None:
    """GDAL takes whole-number ids as its own feature numbers, and silently renumbers repeats, gaps and words."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content.find(b'"id"') < 0:
            return None
    ids = []

    def keep_id(member: dict[str, Any]) -> None:
        if member.get("type") == "Feature":
            ids.append(member.get("id"))

    text = path.read_text(encoding="utf-8-sig")
    decoder = json.JSONDecoder(object_hook=keep_id, strict=False)
    start = text.find("{")
    while start >= 0:
        start = text.find("{", decoder.raw_decode(text, start)[1])
    column = pd.Series(ids, dtype=object)
    if column.isna().all():
        return None
    return column.infer_objects() if pd.api.types.infer_dtype(column, skipna=False) == "integer" else as_text(column)
