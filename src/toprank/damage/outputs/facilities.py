"""Hospitals, schools and other facilities, each with the worst of its buildings."""

from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.inputs import LoadedInputs
from toprank.damage.outputs.attributes import facility_kinds, names_and_addresses, uses
from toprank.damage.outputs.districts import footprint_points, read_shapes
from toprank.damage.outputs.plus_codes import plus_codes
from toprank.damage.outputs.table import numbers
from toprank.damage.vectors.archives import LayerChoice
from toprank.damage.vectors.gathering import WGS84
from toprank.errors import InputError

NO_FOOTPRINT = "no footprint there"
_MAX_METRES_AWAY = 30
"""A facility's point is often at its gate or on the street."""
_MARGIN_METRES = 500


@dataclass(frozen=True)
class Facilities:
    table: gpd.GeoDataFrame
    """The `kind`, `name` and `address` of those near the footprints, in the CRS of the grid."""
    notes: list[str]


def read_facilities(source: str | Path | gpd.GeoDataFrame, loaded: LoadedInputs) -> Facilities:
    choice = LayerChoice(None, "facilit|hospital|school|health|education")
    given, shapes, into = read_shapes(source, "facilities", ["name", "latitude"], loaded.inputs.crs, choice)
    crs = loaded.catalogue.scene.grid.crs
    shapes = shapes.to_crs(crs)
    buildings = footprint_points(loaded.footprints, crs, most=100_000)
    west, south, east, north = buildings.total_bounds + _MARGIN_METRES * np.array([-1, -1, 1, 1])
    low_x, low_y, high_x, high_y = shapely.bounds(shapes.to_numpy()).T
    near = (low_x <= east) & (high_x >= west) & (low_y <= north) & (high_y >= south)
    if not near.any():
        raise InputError(f"No facility of {into.name} lies near the buildings. Check the file, and its CRS.")
    notes = list(into.notes)
    if missing := int(shapes.isna().sum()):
        notes.append(f"Facilities in {into.name} that have no point or polygon, and are not listed: {missing:,}.")
    given = given[near]
    kinds = facility_kinds(given).fillna(uses(given).replace("", "facility"))
    return Facilities(gpd.GeoDataFrame(names_and_addresses(given).assign(kind=kinds), geometry=shapes[near]), notes)


def facility_table(
    table: pd.DataFrame, footprints: pd.DataFrame, features: BuildingFeatures, listed: Facilities | None
) -> pd.DataFrame:
    """Worst first, with the `row` of each facility's building, or -1. `table` has the buildings' names."""
    kinds = facility_kinds(footprints).dropna()
    found = table.filter(["name", "address"]).loc[kinds.index].assign(kind=kinds, row=kinds.index)
    results = table.filter(["id", "rank", "label", "status", "longitude", "latitude", "district", "visit"])
    if listed is not None:
        matched = _matched(listed.table, table, features)
        found = pd.concat([matched, found[~found["row"].isin(matched["row"])]])
    found = found.reindex(columns=["kind", "name", "address", "row", "longitude", "latitude"]).reset_index(drop=True)
    theirs = results.reindex(found["row"]).reset_index(drop=True)
    place = theirs[["longitude", "latitude"]].fillna(found[["longitude", "latitude"]])
    joined = found[["kind", "name", "address", "row"]].join(theirs.assign(**place)).fillna({"status": NO_FOOTPRINT})
    return joined.assign(plus_code=plus_codes(joined)).loc[_worst_first(joined)]


def _worst_first(table: pd.DataFrame) -> pd.Index:
    """Confirmed collapses, the unlabelled by rank, the unassessed, and last those labelled not destroyed."""
    return table.index[np.lexsort([numbers(table["rank"]), -np.nan_to_num(numbers(table["label"]), nan=0.5)])]


def _matched(facilities: gpd.GeoDataFrame, table: pd.DataFrame, features: BuildingFeatures) -> pd.DataFrame:
    """A polygon stands for every building in it, and anything else for the nearest."""
    grid, footprints = features.scene.grid, features.footprints
    shapes = shapely.transform(facilities.geometry.to_numpy(), lambda xy: grid.to_pixels(xy + features.footprint_shift))
    tree = shapely.STRtree(footprints.shapes)
    facility, row = tree.query(shapes, "intersects")
    inside = shapely.contains_xy(shapes[facility], *footprints.centres[row].T[::-1])
    nearest = tree.query_nearest(shapes, _MAX_METRES_AWAY / PIXEL_SIZE)
    facility, row = np.c_[[facility[inside], row[inside]], nearest[:, ~np.isin(nearest[0], facility[inside])]]
    pairs = table.loc[row, ["label", "rank"]].reset_index(drop=True).assign(facility=facility, row=row)
    worst = pairs.loc[_worst_first(pairs)].drop_duplicates("facility").set_index("facility")["row"]
    points = facilities.representative_point().to_crs(WGS84)
    return pd.DataFrame(facilities.drop(columns="geometry")).assign(
        row=worst.reindex(range(len(shapes)), fill_value=-1).to_numpy(),
        longitude=points.x.round(7),
        latitude=points.y.round(7),
    )
