"""The GeoPackage: the input's own geometry and attributes with the results, the analysed area and the roll-ups."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.rollups import Rollup
from toprank.damage.outputs.styles import layer_styles
from toprank.damage.vectors import Footprints

_WAITS = "OGR_SQLITE_SYNCHRONOUS"


def building_layer(footprints: Footprints, table: pd.DataFrame) -> gpd.GeoDataFrame:
    """The results beside the input's columns, which gain `input_` where a name is taken."""
    given = footprints.table
    layer = table.sort_index()
    taken = {name.casefold() for name in [*layer.columns, "fid", "geom", "geometry"]}
    for name in given.columns.drop(given.geometry.name):
        if name == footprints.id_column and name.casefold() == "id":
            if pd.api.types.is_integer_dtype(given[name]):
                layer["id"] = given[name]
            continue
        free = str(name)
        while free.casefold() in taken:
            free = f"input_{free}"
        taken.add(free.casefold())
        layer[free] = _flat(given[name])
    return gpd.GeoDataFrame(layer, geometry=given.geometry.array, crs=given.crs)


def write_geopackage(
    path: Path, buildings: gpd.GeoDataFrame, features: BuildingFeatures, rollups: Sequence[Rollup]
) -> None:
    area = gpd.GeoDataFrame(geometry=shapely.get_parts(features.analysed_area), crs=features.scene.grid.crs)
    others = {"analysed_area": area} | {rollup.name: rollup.layer for rollup in rollups}
    layers = {"buildings": buildings} | {name: layer.to_crs(buildings.crs) for name, layer in others.items()}
    write_layers(path, layers | {"layer_styles": layer_styles(layers)})


def write_layers(path: Path, layers: Mapping[str, pd.DataFrame]) -> None:
    # GDAL would wait for the disk many times over, though the file is only put in place once it is whole.
    usual = pyogrio.get_gdal_config_option(_WAITS)
    pyogrio.set_gdal_config_options({_WAITS: False})
    try:
        for name, layer in layers.items():
            # Older QGIS warns about later versions of the format.
            pyogrio.write_dataframe(layer, path, layer=name, driver="GPKG", promote_to_multi=False, VERSION="1.2")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"Cannot write {path.name}: {error}") from error
    finally:
        pyogrio.set_gdal_config_options({_WAITS: usual})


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
