"""CSV and xlsx tables of buildings or labels, a chunk at a time."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from toprank.damage.vectors.gathering import MAX_BUILDING_DEGREES, Gatherer
from toprank.damage.vectors.locations import LOCATION_COLUMNS, located, location_columns
from toprank.errors import InputError
from toprank.io.tables import read_chunks

MAX_ROWS_WITHOUT_GEOMETRY = 5_000_000
# Google Open Buildings publishes its smaller tiles without this header.
_GOOGLE_COLUMNS = ["latitude", "longitude", "area_in_meters", "confidence", "geometry", "full_plus_code"]
_GOOGLE_ROW = re.compile(rb'(-?[\d.]+,){4}("(MULTI)?POLYGON[^"]*",)?\w{8}\+\w+\s')


def read_sheet(path: Path, head: bytes, into: Gatherer, header_names: Collection[str]) -> None:
    """`head` is the start of the file, unpacked."""
    headless = _GOOGLE_ROW.match(head + b"\n")
    missing_header = [name for name in _GOOGLE_COLUMNS if headless and (name != "geometry" or headless[2])]
    names, columns = [*header_names, *LOCATION_COLUMNS], None
    into.may_assume_degrees = True
    for chunk in read_chunks(path, names, missing_header=missing_header, report=partial(into.report, path)):
        if columns is None:
            columns = location_columns(chunk)
        if not columns and into.rows > MAX_ROWS_WITHOUT_GEOMETRY:
            raise InputError(
                f"{into.name} has over {MAX_ROWS_WITHOUT_GEOMETRY:,} rows and no geometry. Check the file."
            )
        wanted = np.arange(len(chunk))
        if into.bounds is not None and list(chunk.columns) == _GOOGLE_COLUMNS:
            # Most of the time would go on parsing outlines that are then dropped.
            centres = chunk[["longitude", "latitude"]].astype("float64[pyarrow]").to_numpy(float)
            wanted = wanted[into.may_keep(np.tile(centres, 2) + np.repeat([-1, 1], 2) * MAX_BUILDING_DEGREES)]
        into.add(located(chunk.iloc[wanted], columns, into.name).set_axis(into.position + wanted), len(chunk))


def add_sheet(table: pd.DataFrame, into: Gatherer) -> None:
    into.may_assume_degrees = True
    into.add(located(table, location_columns(table), into.name).reset_index(drop=True), len(table))
