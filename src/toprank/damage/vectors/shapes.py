"""Geometry in any stored form, made into valid flat polygons and points."""

import io
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import shapely
from numpy.typing import NDArray
from shapely import GeometryType

Shapes = NDArray[np.object_]

_ARCS_OR_SURFACES = r"CURVE|CIRCULAR|SURFACE|TIN|TRIANGLE"
_HAS_SRID = 0x20000000
_USABLE = [GeometryType.POINT, GeometryType.POLYGON, GeometryType.MULTIPOLYGON]


def usable_shapes(geometry: gpd.GeoSeries) -> tuple[gpd.GeoSeries, int]:
    """Valid 2D polygons or points, None where there is neither; and how many of them needed repair."""
    shapes = geometry.to_numpy().copy()
    raised = shapely.has_z(shapes) | shapely.has_m(shapes)
    shapes[raised] = shapely.force_2d(shapes[raised])
    reach = (360, 90, 360, 90) if geometry.crs.is_geographic else 1e9
    shapes[~(np.abs(shapely.bounds(shapes)) <= reach).all(axis=1)] = None
    # The walls and roofs of a 3D building overlap when seen from above, and are merged as any invalid polygon is.
    sound = np.isin(shapely.get_type_id(shapes), _USABLE) & shapely.is_valid(shapes)
    broken = np.flatnonzero(~sound & ~shapely.is_missing(shapes))
    for row in broken:
        shapes[row] = _repaired(shapes[row])
    repaired = int(np.count_nonzero(~shapely.is_missing(shapes[broken])))
    return gpd.GeoSeries(gpd.array.GeometryArray(shapes, crs=geometry.crs), index=geometry.index), repaired


def _repaired(shape: shapely.Geometry) -> shapely.Geometry | None:
    if not np.isfinite(shapely.get_coordinates(shape)).all():
        return None
    parts = shapely.get_parts(shape)
    while (shapely.get_type_id(parts) >= GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    # CAD and some national maps draw a building as a closed line.
    outlines = [shapely.Polygon(part.coords) for part in parts if part.is_closed and len(part.coords) > 3]
    polygons = [*parts[shapely.get_dimensions(parts) == 2], *outlines]
    if polygons:
        whole = shapely.union_all(shapely.make_valid(polygons, method="structure", keep_collapsed=False))
        return None if whole.is_empty else whole
    return parts[0] if len(parts) == 1 and isinstance(parts[0], shapely.Point) else None


def without_measures(geometry: gpd.GeoSeries) -> gpd.GeoSeries:
    """The geometry without ArcGIS's M values, which GeoPandas cannot write. Heights are kept."""
    shapes = geometry.to_numpy().copy()
    measured, raised = shapely.has_m(shapes), shapely.has_z(shapes)
    shapes[measured & ~raised] = shapely.force_2d(shapes[measured & ~raised])
    shapes[measured & raised] = shapely.from_wkb(shapely.to_wkb(shapes[measured & raised], output_dimension=3))
    return gpd.GeoSeries(gpd.array.GeometryArray(shapes, crs=geometry.crs), index=geometry.index, name=geometry.name)


def from_wkb(cells: Shapes) -> Shapes:
    """Shapes from WKB or PostGIS's EWKB, with None where a cell holds none. Arcs and 3D surfaces become polygons."""
    shapes = _parsed(shapely.from_wkb, cells)
    unread = np.flatnonzero(shapely.is_missing(shapes) & pd.notna(cells))
    headers = {row: header for row in unread if (header := _without_srid(cells[row]))}
    if headers:
        wkb, srids = zip(*headers.values(), strict=True)
        file = io.BytesIO()
        pyogrio.raw.write(file, np.array(wkb, object), [], [], layer="a", driver="GPKG", geometry_type="Unknown")
        wkt = pyogrio.raw.read(file.getvalue(), sql="SELECT OGR_GEOM_WKT FROM a", sql_dialect="OGRSQL")[3][0]
        shapes[list(headers)] = shapely.set_srid(from_wkt(pd.Series(wkt, dtype="str").fillna("")), srids)
    return shapes


def from_wkt(cells: pd.Series) -> Shapes:
    """As `from_wkb`, from text."""
    shapes = _parsed(shapely.from_wkt, cells.to_numpy(dtype=object))
    unread = np.flatnonzero(shapely.is_missing(shapes))
    unread = unread[cells.iloc[unread].str.contains(_ARCS_OR_SURFACES, case=False).to_numpy()]
    if len(unread):
        # A surface is written as a multipolygon is, and GDAL turns arcs into short lines as it reads.
        text = cells.iloc[unread].str.upper().str.replace("TIN|POLYHEDRALSURFACE", "MULTIPOLYGON", regex=True)
        table = pd.DataFrame({"row": unread, "WKT": text.str.replace("TRIANGLE", "POLYGON")})
        with tempfile.TemporaryDirectory(prefix="toprank-") as scratch:
            table.to_csv(Path(scratch, "shapes.csv"), index=False)
            wkb = pyogrio.raw.read(Path(scratch, "shapes.csv"), columns=[], MAX_LINE_SIZE=-1)[2]
        shapes[unread] = _parsed(shapely.from_wkb, wkb)
    return shapes


def _parsed(parse: Callable[..., Shapes], cells: Shapes) -> Shapes:
    """None for what Shapely has no type for. A single arc makes it refuse a whole array."""
    try:
        shapes = parse(cells, on_invalid="fix")
        shapely.get_parts(shapes[shapely.get_type_id(shapes) == GeometryType.GEOMETRYCOLLECTION])
    except NotImplementedError:
        return np.array([None] if len(cells) == 1 else [_parsed(parse, cell)[0] for cell in cells[:, None]], object)
    return shapes


def _without_srid(wkb: bytes) -> tuple[bytes, int] | None:
    """WKB of an arc, a surface or a collection as GDAL takes it, and its SRID. None for anything else."""
    if len(wkb) < 9 or wkb[0] > 1:
        return None
    order = "><"[wkb[0]]
    kind, srid = struct.unpack(f"{order}Ii", wkb[1:9])
    if not 7 <= (kind & 0xFFFF) % 1000 <= 17:
        return None
    if not kind & _HAS_SRID:
        return wkb, 0
    return wkb[:1] + struct.pack(f"{order}I", kind ^ _HAS_SRID) + wkb[9:], srid
