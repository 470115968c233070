"""The GeoPackage: the input's own geometry and attributes with the results, the ground covered, and the roll-ups."""

from collections.abc import Mapping
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely

from toprank.damage.outputs.columns import with_input_columns
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.styles import layer_styles
from toprank.damage.vectors import Footprints

_SYNCHRONOUS = "OGR_SQLITE_SYNCHRONOUS"
_POINT_RADIUS_METRES = 2


def building_layer(footprints: Footprints, table: pd.DataFrame) -> gpd.GeoDataFrame:
    """The results beside the input's columns and geometry, in the order of the input."""
    given, results = footprints.table, table.sort_index()
    columns = pd.DataFrame(given.drop(columns=given.geometry.name))
    if footprints.id_column is not None and footprints.id_column.casefold() == "id":
        ids = columns.pop(footprints.id_column)
        if pd.api.types.is_integer_dtype(ids):
            results["id"] = ids
    return gpd.GeoDataFrame(with_input_columns(results, columns), geometry=given.geometry.array, crs=given.crs)


def write_geopackage(contents: RunContents, path: Path) -> None:
    features, loaded = contents.findings.features, contents.findings.loaded
    grid_crs = features.scene.grid.crs
    buildings = _of_one_type(building_layer(loaded.footprints, contents.table), loaded.footprints.shapes, grid_crs)
    ground = {"analysed_area": features.analysed_area, "uncovered": features.uncovered}
    others = {name: gpd.GeoDataFrame(geometry=shapely.get_parts(area), crs=grid_crs) for name, area in ground.items()}
    others |= {name: rollup.layer for name, rollup in contents.rollups.items()}
    if loaded.intensity_contours is not None:
        others["intensity"] = loaded.intensity_contours
    layers = {"buildings": buildings}
    layers |= {name: layer.to_crs(buildings.crs) for name, layer in others.items() if not layer.is_empty.all()}
    write_layers(path, layers | {"layer_styles": layer_styles(layers, contents)})


def write_layers(path: Path, layers: Mapping[str, pd.DataFrame]) -> None:
    """Single and multiple parts in one layer all become multiple, since ArcGIS wants one geometry type a layer."""
    # GDAL would wait for the disk many times over, though the file is only put in place once it is whole.
    usual = pyogrio.get_gdal_config_option(_SYNCHRONOUS)
    pyogrio.set_gdal_config_options({_SYNCHRONOUS: False})
    try:
        for name, layer in layers.items():
            mixed = isinstance(layer, gpd.GeoDataFrame) and layer.geom_type.nunique() > 1
            # Older QGIS warns about later versions of the format.
            pyogrio.write_dataframe(layer, path, layer=name, driver="GPKG", promote_to_multi=mixed, VERSION="1.2")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise OSError(f"Cannot write {path.name}: {error}") from error
    finally:
        pyogrio.set_gdal_config_options({_SYNCHRONOUS: usual})


def _of_one_type(layer: gpd.GeoDataFrame, usable: gpd.GeoSeries, metric_crs: str) -> gpd.GeoDataFrame:
    """Where the input mixes points, lines and polygons, the odd rows become polygons and keep their own as text."""
    shapes = layer.geometry.to_numpy().copy()
    types = shapely.get_type_id(shapes)
    raised = shapely.has_z(shapes)
    flatten = shapely.has_m(shapes) | raised & (not raised[types >= 0].all())
    shapes[flatten] = shapely.force_2d(shapes[flatten])
    families = np.array(["point", "line", "line", "polygon", "point", "line", "polygon", "collection"])
    present = set(families[np.unique(types[types >= 0])])
    if len(present) > 1 or "collection" in present:
        odd = (types >= 0) & (families[types] != "polygon")
        given = pd.DataFrame({"geometry_as_given": layer.geometry[odd].to_wkt()})
        layer = with_input_columns(layer, given)
        points = odd & (shapely.get_dimensions(usable.to_numpy()) == 0)
        shapes[odd] = usable[odd].to_numpy()
        shapes[points] = usable[points].to_crs(metric_crs).buffer(_POINT_RADIUS_METRES, 2).to_crs(usable.crs).to_numpy()
        shapes = shapely.force_2d(shapes)
    return layer.set_geometry(gpd.array.GeometryArray(shapes, crs=layer.crs))
