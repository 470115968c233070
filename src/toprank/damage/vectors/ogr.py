"""Layers that GDAL reads: GeoPackage, Shapefile, FlatGeobuf and the rest."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.gathering import BATCH_ROWS, Gatherer, attributes_of, with_shapes
from toprank.damage.vectors.shapefiles import check_whole, text_encoding
from toprank.io.tables import column_key

# Formats that can find an area quickly, and whose feature numbers rise through the file.
_SEARCHABLE = {".gpkg", ".fgb", ".shp", ".gdb"}


def read_ogr(path: Path, layer: str | None, into: Gatherer, key_names: Collection[str]) -> None:
    """Read a layer. Its primary key becomes a column if it has one of `key_names`."""
    options: dict[str, Any] = {"layer": layer}
    if path.suffix.lower() in {".shp", ".dbf"}:
        check_whole(path)
        options["encoding"] = text_encoding(path)

    def read(**filters: Any) -> Any:
        return pyogrio.open_arrow(path, use_pyarrow=True, batch_size=BATCH_ROWS, return_fids=True, **options, **filters)

    def table_of(batch: pa.RecordBatch, positions: NDArray[np.int64]) -> pd.DataFrame:
        key = meta["fid_column"]
        is_column = key not in meta["fields"] and column_key(key) in map(column_key, key_names)
        columns = batch if is_column else batch.remove_column(0)
        try:
            return layer_rows(columns, meta, positions)
        except NotImplementedError:
            # Shapely has no arcs. GDAL turns them into short lines, but not on its Arrow path.
            _, _, straightened, _ = pyogrio.raw.read(path, columns=[], fids=batch.column(0).to_numpy(), **options)
            return layer_rows(columns, meta, positions, straightened)

    with read() as (meta, batches):
        for batch in or_empty(batches):
            into.add(table_of(batch, np.arange(into.rows, into.rows + batch.num_rows)), batch.num_rows)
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
    unread = order[positions[order] >= into.rows]
    into.add(table_of(found.take(unread), positions[unread]), len(numbers) - into.rows)


def or_empty(batches: pa.RecordBatchReader) -> Iterator[pa.RecordBatch | pa.Table]:
    """At least one batch, so that an empty layer still has its columns."""
    yield next(batches, batches.schema.empty_table())
    yield from batches


def layer_rows(
    batch: pa.RecordBatch, meta: dict[str, Any], positions: NDArray[np.int64], wkb: NDArray[np.object_] | None = None
) -> pd.DataFrame:
    if meta["geometry_type"] is None:
        return attributes_of(batch, positions)
    column = batch.schema.get_all_field_indices(meta["geometry_name"] or "wkb_geometry")[-1]
    if wkb is None:
        wkb = batch.column(column).to_numpy(zero_copy_only=False)
    shapes = shapely.from_wkb(wkb, on_invalid="fix")
    return with_shapes(attributes_of(batch.remove_column(column), positions), shapes, meta["crs"])
