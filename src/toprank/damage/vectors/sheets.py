"""Tables whose geometry, if any, is a column of WKT or a pair of coordinates."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.gathering import WIDEST_BUILDING_DEGREES, Gatherer, attributes_of, with_shapes
from toprank.damage.vectors.text import as_text
from toprank.errors import InputError
from toprank.io.tables import find_column, read_table

_SHAPE_COLUMNS = ("geometry", "wkt", "geom", "the_geom", "geometry_wkt", "wkt_geom")
_DEGREE_COLUMNS = (("longitude", "lon", "lng", "long"), ("latitude", "lat"))
_COORDINATE_COLUMNS = (_DEGREE_COLUMNS, (("x", "easting", "point_x", "xcoord"), ("y", "northing", "point_y", "ycoord")))
_PLACE_COLUMNS = (*_SHAPE_COLUMNS, *(name for pair in _COORDINATE_COLUMNS for axis in pair for name in axis))
# Google Open Buildings publishes its smaller tiles without this header.
_GOOGLE_COLUMNS = ["latitude", "longitude", "area_in_meters", "confidence", "geometry", "full_plus_code"]
_GOOGLE_ROW = re.compile(r'(-?[\d.]+,){4}("(MULTI)?POLYGON.*",)?\w{8}\+\w+\s*')
_STREAM_FROM_BYTES = 10_000_000


def read_sheet(path: Path, into: Gatherer, header_names: Collection[str]) -> None:
    add_sheet(read_table(path, [*header_names, *_PLACE_COLUMNS]), into)


def add_sheet(table: pd.DataFrame, into: Gatherer) -> None:
    into.may_assume_degrees = True
    into.add(_placed(table, into.name).reset_index(drop=True), len(table))


def stream_csv(path: Path, head: bytes, into: Gatherer) -> bool:
    """Read a large or packed CSV of places, as programs write them, in bounded memory. False for any other file."""
    first_line = head.decode("utf-8-sig", errors="replace").partition("\n")[0].partition("\r")[0]
    names = next(csv.reader([first_line]), [])
    headless = _GOOGLE_ROW.fullmatch(first_line)
    packed = path.suffix.lower() == ".gz"
    if headless:
        names = [name for name in _GOOGLE_COLUMNS if name != "geometry" or headless[2]]
    elif not packed and path.stat().st_size < _STREAM_FROM_BYTES:
        return False
    if not (find_column(names, *_SHAPE_COLUMNS) or _coordinate_columns(names)):
        return False

    from pyarrow import csv as arrow_csv

    into.may_assume_degrees = True
    centre = [find_column(names, *axis) for axis in _DEGREE_COLUMNS]
    with (
        pa.OSFile(str(path)) as file,
        arrow_csv.open_csv(
            pa.input_stream(file, compression="gzip" if packed else None),
            arrow_csv.ReadOptions(column_names=names, skip_rows=0 if headless else 1, block_size=4_000_000),
            arrow_csv.ParseOptions(newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ) as batches,
    ):
        for block in batches:
            # A spreadsheet saves its empty rows as bare commas.
            batch = block.filter(sum(pc.binary_length(column).to_numpy() for column in block.columns) > 0)
            into.report(path, min(file.tell() / file.size(), 0.99))
            table = attributes_of(batch, np.arange(into.rows, into.rows + batch.num_rows))
            if into.bounds is not None and names == _GOOGLE_COLUMNS:
                # Most of the time would go on parsing outlines that are then dropped.
                points = np.column_stack([batch[name].cast(pa.float64()) for name in centre])
                table = table[into.may_keep(np.tile(points, 2) + np.repeat([-1, 1], 2) * WIDEST_BUILDING_DEGREES)]
            first_row = 1 if headless else 2
            into.add(_placed(table.set_axis(table.index + first_row), into.name).set_axis(table.index), batch.num_rows)
    return into.rows > 0


def _placed(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """A GeoDataFrame without a CRS where the table has geometry, or else the table itself."""
    if column := find_column(table.columns, *_SHAPE_COLUMNS):
        cells = table[column].to_numpy(dtype=object, na_value=None)
        if shapely.is_valid_input(cells).all():
            shapes = cells
        elif pd.api.types.infer_dtype(cells) == "bytes":
            shapes = shapely.from_wkb(cells, on_invalid="fix")
        else:
            shapes = shapely.from_wkt(as_text(table[column]).to_numpy(dtype=object), on_invalid="fix")
        if not shapely.is_missing(shapes).all() or not _coordinate_columns(table.columns):
            return with_shapes(table.drop(columns=column), shapes)
    if pair := _coordinate_columns(table.columns):
        x, y = (_numbers(table[name], source) for name in pair)
        return with_shapes(table, np.where(np.isfinite(x + y), shapely.points(x, y), np.array(None)))
    return table


def _coordinate_columns(columns: Collection[str]) -> tuple[str, str] | None:
    for x_names, y_names in _COORDINATE_COLUMNS:
        x, y = find_column(columns, *x_names), find_column(columns, *y_names)
        if x and y:
            return x, y
    return None


def _numbers(column: pd.Series, source: str) -> NDArray[np.float64]:
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    text = as_text(column)
    plain = text.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    plain = plain.str.replace(r"^(-?\d+),(\d+)$", r"\1.\2", regex=True)
    numbers = pd.to_numeric(plain.str.removesuffix("°"), errors="coerce")
    unread = text[numbers.isna() & ~text.str.lower().isin(["", "na", "n/a", "#n/a", "nan", "null", "none", "-"])]
    if len(unread):
        raise InputError(
            f"Row {unread.index[0]} of {source} has {unread.iloc[0]!r} under {column.name!r}. "
            "Write coordinates as plain decimal numbers, such as 36.2021."
        )
    return np.asarray(numbers.to_numpy(dtype=float, na_value=np.nan))
