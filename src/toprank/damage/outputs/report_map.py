"""The map that `report.html` carries, within the size of a file that can be forwarded."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy
import shapely

from toprank.damage.core import Rows
from toprank.damage.outputs import changes
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.map_classes import LABELLED_DESTROYED, UNSCORED, legend
from toprank.damage.outputs.map_data import MapData, packed
from toprank.damage.outputs.map_imagery import Patch
from toprank.damage.outputs.pictures import MIN_SIDE
from toprank.damage.outputs.rollups import Rollup
from toprank.damage.outputs.table import numbers, records

_MAX_BUILDING_BYTES = 5e6
_BYTES_PER_BUILDING, _BYTES_PER_VERTEX = 80, 7
_MAX_AREAS, _MAX_LINKED = 2500, 500
_MAX_VERTICES = 50_000
"""Of each overlay."""


def sharp_patches(contents: RunContents) -> list[Patch]:
    """The first visits at full resolution, where the rest of the scene is coarser."""
    if contents.imagery.step == 1:
        return []
    sites = list(contents.pictures.values())[::-1]
    before = [Patch("pre", 1, site.box, site.pre) for site in sites if site.pre]
    return before + [Patch("post", 1, site.box, site.post) for site in sites if site.post]


def embedded_buildings(contents: RunContents, data: MapData) -> dict[str, Any]:
    rows = _rows_that_fit(contents, data)
    return {
        "rows": rows.tolist(),
        "points": packed(data.points(rows)),
        "classes": packed(contents.classes[rows]),
        "outlines": data.outlines(rows, np.arange(len(rows))),
        "table": as_columns(contents.cards.iloc[rows]),
    }


def as_columns(table: pd.DataFrame) -> dict[str, Any]:
    """A column of few values is sent as positions in a list of them."""
    columns: dict[str, Any] = {}
    for name, column in table.items():
        codes, values = pd.factorize(column)
        if 2 * len(values) < len(column):
            columns[name] = {"codes": codes.tolist(), "values": values.tolist()}
        else:
            columns[name] = {"values": column.to_numpy(object, na_value=None).tolist()}
    return columns


def _rows_that_fit(contents: RunContents, data: MapData) -> Rows:
    """All of a town. Of a city, the pictured sites and their neighbours, then the list from its top."""
    cards, points = contents.cards, data.points()
    cost = _BYTES_PER_BUILDING + _BYTES_PER_VERTEX * shapely.get_num_coordinates(data.features.footprints.shapes)
    for column in cards.columns.intersection(["id", "name", "address"]):
        text = cards[column].fillna("")
        # JSON spells a letter outside ASCII in six bytes.
        cost = cost + text.str.len().to_numpy(int) * np.where(text.str.isascii(), 1, 6)
    if cost.sum() <= _MAX_BUILDING_BYTES:
        return np.arange(len(cards))
    priority = np.nan_to_num(numbers(cards["rank"]), nan=len(cards) / 10)
    priority[contents.classes == LABELLED_DESTROYED] = 0
    pictured = scipy.spatial.cKDTree(points[list(contents.pictures)])
    priority[np.isfinite(pictured.query(np.nan_to_num(points, nan=-1e9), distance_upper_bound=MIN_SIDE / 2)[0])] = -1
    linked = contents.facilities["row"].head(_MAX_LINKED).tolist()
    if contents.changes:
        linked += contents.changes.table.groupby("change").head(_MAX_LINKED).index.tolist()
    priority[[row for row in linked if row >= 0]] = -1
    priority[contents.inspection.visit_of.index] = -2
    order = np.argsort(priority, kind="stable")
    return np.sort(order[np.cumsum(cost[order]) <= _MAX_BUILDING_BYTES])


def overlays(contents: RunContents, data: MapData) -> dict[str, Any]:
    findings, features = contents.findings, contents.findings.features
    unscored = contents.cards["rank"].isna().to_numpy()
    new = np.zeros(len(unscored), bool)
    if contents.changes:
        new[contents.changes.of_kind(changes.NEW_GROUND).index] = True
    contours = findings.loaded.intensity_contours
    return {
        "areas": {name: _areas(rollup, data, findings.is_quiet) for name, rollup in contents.rollups.items()},
        "notAssessed": _paths(data, [data.ground_around(unscored), features.uncovered]),
        "newGround": _paths(data, [data.ground_around(new)])[0],
        "intensity": [] if contours is None else _contours(contours, data),
        "grey": legend()[UNSCORED].colour,
        "minPictureSide": MIN_SIDE,
    }


def _paths(data: MapData, shapes: Any) -> list[list[list[list[int]]]]:
    """Simplified until they are light enough to carry and draw."""
    for tolerance in 4.0 ** np.arange(5):
        paths = [data.paths(shape, tolerance) for shape in shapes]
        if sum(len(ring) for rings in paths for ring in rings) <= _MAX_VERTICES:
            break
    return paths


def _areas(rollup: Rollup, data: MapData, quiet: bool) -> dict[str, Any]:
    layer, shading = rollup.layer.head(_MAX_AREAS), rollup.shading(quiet)
    paths = _paths(data, layer.geometry.to_crs(data.features.scene.grid.crs))
    values = records(layer[["area" if "cell" in layer.columns[:1] else "district", "seen", rollup.measure]])
    areas = [
        {
            "name": area.get("district") or f"Area {area['area']}",
            "paths": rings,
            "value": area[rollup.measure] if area["seen"] else None,
        }
        for area, rings in zip(values, paths, strict=True)
    ]
    return {"areas": areas, "shading": shading, "meaning": rollup.meaning}


def _contours(contours: gpd.GeoDataFrame, data: MapData) -> list[dict[str, Any]]:
    paths = _paths(data, contours.geometry.to_crs(data.features.scene.grid.crs))
    lines = zip(contours["intensity"], paths, strict=True)
    return [{"name": f"Intensity {intensity:g}", "paths": rings} for intensity, rings in lines if rings]
