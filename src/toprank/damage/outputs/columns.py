"""The user's own columns, carried into an output beside the results."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd


def with_input_columns(results: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """Joined by index. A column whose name is taken gains the prefix `input_`."""
    taken = {name.casefold() for name in [*results.columns, "fid", "geom", "geometry"]}
    columns = {}
    for name in given.columns:
        free = str(name)
        while free.casefold() in taken:
            free = f"input_{free}"
        taken.add(free.casefold())
        columns[free] = _flat(given[name])
    return results.join(pd.DataFrame(columns, given.index))


def _flat(column: pd.Series) -> pd.Series:
    """Lists, records and further geometries as text, which is all that a GeoPackage field can hold."""
    if isinstance(column.dtype, gpd.array.GeometryDtype):
        return gpd.GeoSeries(column).to_wkt()
    if column.dtype != object:
        return column

    def plain(value: object) -> object:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    def text(value: object) -> object:
        nested = isinstance(value, dict | list | tuple | np.ndarray)
        return json.dumps(value, default=plain, ensure_ascii=False) if nested else value

    return column.map(text, na_action="ignore")
