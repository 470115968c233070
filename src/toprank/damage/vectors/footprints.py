"""Buildings with stable ids and usable shapes."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.archives import LayerChoice
from toprank.damage.vectors.gathering import Gatherer, outline_in, with_shapes
from toprank.damage.vectors.shapes import usable_shapes
from toprank.damage.vectors.sources import name_of, read_rows, require_geometry
from toprank.damage.vectors.text import as_text, listed
from toprank.errors import InputError
from toprank.io.tables import find_column, require_column
from toprank.progress import Progress, no_progress

KEEP_ALL_UP_TO = 100_000
MARGIN_METRES = 100
_SAME_BUILDING_IOU = 0.5
_POSSIBLY_SAME_IOU = 0.1
_BY_POSITION = "row"
_BUILDING_LAYER = r"building(?!part)|bldg|builtup|roof|(?<!image)footprint"
_OSM_ID_COLUMNS = ("osm_id", "osm_way_id", "@id")
_OSM_BUILDING_TAG = re.compile(r"(?:(?:destroyed|damaged|ruins|collapsed)[:_])?building")
_SHORTEST_DEGREE_METRES = 110_574

Source: TypeAlias = str | Path | gpd.GeoDataFrame


@dataclass(frozen=True)
class Footprints:
    """The buildings, in the order of the input."""

    table: gpd.GeoDataFrame
    """The input's geometry and attributes, untouched."""
    ids: pd.Index
    id_column: str | None
    """The column of `table` that holds the ids, or None where they are positions in the file, from 0."""
    shapes: gpd.GeoSeries
    """Valid 2D polygons or points in the CRS of `table`, or None where the geometry is unusable."""
    notes: list[str]


def read_footprints(
    source: Source | Sequence[Source],
    *,
    id_field: str | None = None,
    crs: str | None = None,
    layer: str | None = None,
    extent: shapely.Geometry | None = None,
    area: shapely.Geometry | None = None,
    progress: Progress = no_progress,
) -> Footprints:
    """Read building footprints, give each an id and repair its geometry.

    Parameters
    ----------
    source : str, Path, GeoDataFrame or a list of these
        A vector file, a table, a zip or a folder. Several are merged in the CRS of the first, and a building that
        an earlier one already has is left out.
    id_field : str, optional
        The column of ids, or ``"row"`` to number the buildings from 0. By default ``id``, if there is one.
    crs : str, optional
        The CRS of a source that states none, such as ``"EPSG:32637"``.
    layer : str, optional
        The layer of a source that has several. By default, the one that is named for buildings.
    extent : shapely.Geometry, optional
        The imagery's outline, in EPSG:4326. Of a file with over 100,000 rows, only the buildings within 100 m of it
        are read. By default, all are.
    area : shapely.Geometry, optional
        In EPSG:4326. Only the buildings that intersect it are kept, however few rows the source has.
    progress : callable, optional
        Called with a stage's name, the work done and the total while a large file is read.

    Returns
    -------
    Footprints
        The input's ``table``, the ``ids``, valid 2D ``shapes`` and ``notes`` on what was assumed or left out.

    Raises
    ------
    InputError
        If a source cannot be read, has no CRS or no buildings, or its ids are not unique.

    Examples
    --------
    >>> import geopandas, shapely
    >>> town = geopandas.GeoDataFrame({"id": ["a"]}, geometry=[shapely.box(0, 0, 9, 9)], crs="EPSG:32637")
    >>> list(read_footprints(town).ids)
    ['a']
    """
    sources = [source] if isinstance(source, str | Path | pd.DataFrame) else list(source)
    if not sources:
        raise InputError("The list of buildings is empty. Give at least one file or table.")
    wanted = area if extent is None else _widened(extent) if area is None else _widened(extent).intersection(area)
    if wanted is not None and wanted.is_empty:
        raise InputError("`area` does not overlap the imagery. Check that it is in longitude and latitude.")
    choice = LayerChoice(layer, _BUILDING_LAYER, "`buildings_layer`")
    notes: list[str] = []
    parts, names, rows = [], [], 0
    for each in sources:
        cut_to = None if isinstance(each, pd.DataFrame) else wanted
        into = Gatherer(name_of(each, "the table of buildings"), crs, cut_to, KEEP_ALL_UP_TO, progress)
        table = _buildings(each, into, choice, id_field, area)
        rows, notes = rows + into.rows, notes + into.notes
        if len(table):
            parts.append(_footprints(table, id_field, into.name))
            names.append(into.name)
    if not parts:
        raise InputError(
            f"None of the {rows:,} buildings in {into.name if len(sources) == 1 else 'the files'} overlaps "
            f"{'the imagery' if area is None else '`area`'}. "
            "Check that they cover the same place, and that each has the right CRS."
        )
    whole = parts[0] if len(sources) == 1 else _merged(parts, names)
    return replace(whole, notes=notes + whole.notes)


def _buildings(
    source: Source, into: Gatherer, choice: LayerChoice, id_field: str | None, area: shapely.Geometry | None
) -> gpd.GeoDataFrame:
    """The rows that are wanted, indexed by their position in the source."""
    table = require_geometry(read_rows(source, into, choice, [id_field or "id"]), into.name)
    if not into.rows:
        raise InputError(f"{into.name} holds no buildings. Check the file, or the filter that it was exported with.")
    cut = len(table) < into.rows and into.bounds is not None
    if (others := _other_osm_features(table)).any():
        if others.all():
            raise InputError(f"Nothing in {into.name} is tagged as a building. Export the buildings of OpenStreetMap.")
        into.notes.append(f"Features of {into.name} left out as they are not tagged as buildings: {others.sum():,}.")
        table = table[~others]
    if area is not None:
        table = table[shapely.intersects(outline_in(area, table.crs, into.name), table.geometry.to_numpy())]
        if len(table) < into.rows:
            into.notes.append(f"Of the {into.rows:,} rows of {into.name}, the {len(table):,} in --area were read.")
    elif cut:
        into.notes.append(
            f"{into.name} has {into.rows:,} rows, so only the {len(table):,} within {MARGIN_METRES} m "
            "of the imagery were read."
        )
    return table


def _other_osm_features(table: gpd.GeoDataFrame) -> NDArray[np.bool_]:
    """The parks, land use and so on that share a layer with OpenStreetMap's buildings, standing or ruined."""
    osm_ids = [name for name in table.columns if name in _OSM_ID_COLUMNS]
    if not osm_ids or "building" not in table.columns:
        return np.zeros(len(table), bool)
    others = np.any([as_text(table[name]) != "" for name in osm_ids], axis=0)
    for name in table.columns:
        if _OSM_BUILDING_TAG.fullmatch(str(name)):
            others &= as_text(table[name]).str.lower().isin(["", "no"]).to_numpy()
    if "other_tags" in table.columns:
        others &= ~as_text(table["other_tags"]).str.contains(f'"{_OSM_BUILDING_TAG.pattern}"=>').to_numpy()
    return np.asarray(others)


def _footprints(table: gpd.GeoDataFrame, id_field: str | None, name: str) -> Footprints:
    notes = []
    id_column = _id_column(table, id_field, name)
    if id_column is None:
        ids = pd.Index(table.index.astype("str"), name=None)
        notes.append(f"Each building's id is its position in {name}, counted from 0.")
    else:
        ids = _checked_ids(table, id_column, name)
    table = table.reset_index(drop=True)

    shapes, repaired = usable_shapes(table.geometry)
    unusable = ids[shapes.isna()]
    if len(unusable) == len(ids):
        raise InputError(f"{name} holds no polygons or points. Give building outlines, or a point for each.")
    if repaired:
        notes.append(f"Footprints repaired for the analysis, and left as they were in the output: {repaired:,}.")
    if len(unusable):
        notes.append(f"Footprints with no usable polygon or point: {len(unusable):,} (ids {listed(unusable)}).")
    return Footprints(table, ids, id_column, shapes, notes)


def _merged(parts: Sequence[Footprints], names: Sequence[str]) -> Footprints:
    """Several sources as one, with each building once. A position becomes an id as `file name:position`."""
    first = parts[0]
    prefixes = names if len(set(names)) == len(names) else [str(number + 1) for number in range(len(names))]
    id_column = first.id_column if all(part.id_column for part in parts) else None
    notes = [note for part in parts for note in part.notes]
    tables, ids, shapes = [], first.ids[:0], first.shapes[:0]
    for part, name, prefix in zip(parts, names, prefixes, strict=True):
        own_shapes, _ = usable_shapes(part.shapes.to_crs(first.table.crs))
        iou = _best_iou(own_shapes, shapes)
        new = iou < _SAME_BUILDING_IOU
        if not new.all():
            notes.append(f"Buildings of {name} left out because an earlier file has them: {(~new).sum():,}.")
        if doubtful := np.count_nonzero(new & (iou >= _POSSIBLY_SAME_IOU)):
            notes.append(f"Buildings of {name} that overlap an earlier file's, and may be ranked twice: {doubtful:,}.")
        own_ids = part.ids[new] if part.id_column else f"{prefix}:" + part.ids[new]
        if len(shared := own_ids.intersection(ids)):
            raise InputError(
                f"{name} and an earlier file give the same ids to different buildings: {listed(shared)}. Name a column "
                f"that is unique across the files with `id_field`, or set `id_field` to {_BY_POSITION}."
            )
        table = part.table[new].to_crs(first.table.crs)
        if id_column:
            table = table.rename(columns={part.id_column: id_column})
        # A column that only some files have gets gaps, which would round a long integer.
        table = table.astype(dict.fromkeys(table.select_dtypes("signedinteger"), "Int64"))
        geometry = table.geometry
        tables.append(with_shapes(pd.DataFrame(table.drop(columns=geometry.name)), geometry.to_numpy(), geometry.crs))
        ids, shapes = ids.append(own_ids), pd.concat([shapes, own_shapes[new]], ignore_index=True)
    return Footprints(pd.concat(tables, ignore_index=True), ids, id_column, shapes, notes)


def _best_iou(later: gpd.GeoSeries, earlier: gpd.GeoSeries) -> NDArray[np.float64]:
    """Each later shape's greatest intersection over union with an earlier one. A point fits whatever it lies on."""
    rows, others = shapely.STRtree(earlier.to_numpy()).query(later.to_numpy(), predicate="intersects")
    own, other = later.to_numpy()[rows], earlier.to_numpy()[others]
    shared, areas = shapely.area(shapely.intersection(own, other)), shapely.area([own, other])
    iou = np.divide(shared, areas.sum(axis=0) - shared, out=np.ones(len(rows)), where=areas.all(axis=0))
    best = np.zeros(len(later))
    np.maximum.at(best, rows, iou)
    return best


def _widened(extent: shapely.Geometry) -> shapely.Geometry:
    _, south, _, north = extent.bounds
    squeeze = (math.cos(math.radians(max(abs(south), abs(north)))), 1)
    widened = shapely.transform(extent, lambda xy: xy * squeeze).buffer(MARGIN_METRES / _SHORTEST_DEGREE_METRES)
    return shapely.transform(widened, lambda xy: xy / squeeze)


def _id_column(table: gpd.GeoDataFrame, id_field: str | None, source: str) -> str | None:
    columns = table.columns.drop(table.active_geometry_name)
    if id_field is None:
        column = find_column(columns, "id")
        # QGIS gives each new Shapefile an id column, which often stays empty.
        return column if column is not None and (as_text(table[column]) != "").any() else None
    if id_field == _BY_POSITION:
        return find_column(columns, id_field)
    return require_column(columns, id_field, source=source, option="`id_field`")


def _checked_ids(table: gpd.GeoDataFrame, column: str, source: str) -> pd.Index:
    ids = as_text(table[column])
    if (blank := ids == "").any():
        fault = f"is blank in {blank.sum():,} of its rows, first at position {blank.idxmax():,} (from 0)"
    elif not ids.is_unique:
        fault = f"has duplicate ids: {listed(ids[ids.duplicated()].unique())}"
    else:
        return pd.Index(ids).rename(None)
    plain = table.select_dtypes(["integer", "str"])
    unique = [name for name in plain if name != column and plain[name].notna().all() and plain[name].is_unique]
    others = f" (such as {listed(unique)})" if unique else ""
    raise InputError(
        f"The column {column!r} of {source} {fault}. Correct it, name a unique column with `id_field`{others}, "
        f"or set `id_field` to {_BY_POSITION} to number the buildings by position."
    )
