"""GeoParquet, a row group at a time, since Overture's files hold millions of buildings."""

import json
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from toprank.damage.vectors.gathering import BATCH_ROWS, WGS84, Gatherer, attributes_of, with_shapes
from toprank.damage.vectors.shapes import from_wkb
from toprank.damage.vectors.sheets import add_sheet

_SIDES = ("xmin", "ymin", "xmax", "ymax")


def read_parquet(path: Path, into: Gatherer) -> None:
    with pq.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        geo = json.loads((file.metadata.metadata or {}).get(b"geo", b"{}")) or _native_geometry(file)
        if not geo:
            add_sheet(attributes_of(file.read(names), np.arange(file.metadata.num_rows)), into)
            return
        geometry = geo["primary_column"]
        about = geo["columns"][geometry]
        if about["encoding"] != "WKB" or not file.metadata.num_rows:
            table = gpd.read_parquet(path)
            into.add(table.reset_index(drop=table.index.name is None), len(table))
            return
        # In GeoParquet, no "crs" means longitude and latitude, and a null one means unknown.
        crs = about.get("crs", WGS84)
        # The bounding boxes are the file's spatial index, and not an attribute.
        covering = about.get("covering", {}).get("bbox")
        names = [name for name in names if covering is None or name != covering["xmin"][0]]
        for group in range(file.num_row_groups):
            into.report(path, group / file.num_row_groups)
            wanted = _wanted_rows(file, group, covering, into)
            if not wanted.any():
                into.rows += len(wanted)
                continue
            start = into.rows
            for batch in file.iter_batches(BATCH_ROWS, row_groups=[group], columns=names):
                rows = np.flatnonzero(wanted[into.rows - start :][: batch.num_rows])
                kept = batch.take(rows)
                shapes = from_wkb(kept[geometry].to_numpy(zero_copy_only=False))
                attributes = attributes_of(kept.drop_columns(geometry), into.position + rows)
                into.add(with_shapes(attributes, shapes, crs), batch.num_rows)


def _native_geometry(file: pq.ParquetFile) -> dict[str, Any]:
    """The `geo` metadata that stands for a column of Parquet's own geometry type, or {} if there is none."""
    columns = {}
    for column in file.schema:
        about = json.loads(column.logical_type.to_json())
        if about["Type"] in ("Geometry", "Geography") and column.path == column.name:
            crs = about.get("crs") or WGS84
            if isinstance(crs, str) and crs.startswith("projjson:"):
                crs = file.metadata.metadata[crs.removeprefix("projjson:").encode()].decode()
            if isinstance(crs, str) and crs.startswith("srid:"):
                crs = None if crs == "srid:0" else crs.replace("srid:", "EPSG:")
            columns[column.name] = {"encoding": "WKB", "crs": crs}
    if not columns:
        return {}
    return {"primary_column": "geometry" if "geometry" in columns else next(iter(columns)), "columns": columns}


def _wanted_rows(file: pq.ParquetFile, group: int, covering: dict[str, Any] | None, into: Gatherer) -> np.ndarray:
    """The rows of a group that its column of bounding boxes, where there is one, does not rule out."""
    if into.bounds is None or covering is None:
        return np.ones(file.metadata.row_group(group).num_rows, dtype=bool)
    boxes = file.read_row_group(group, columns=[covering["xmin"][0]]).column(0)
    return into.may_keep(np.column_stack([pc.struct_field(boxes, covering[side][1]).to_numpy() for side in _SIDES]))
