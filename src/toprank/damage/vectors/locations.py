"""Where the rows of a plain table lie: from a column of geometry as text, or from a pair of coordinates."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.gathering import with_shapes
from toprank.damage.vectors.shapes import Shapes, from_wkb, from_wkt
from toprank.damage.vectors.text import as_text, listed
from toprank.errors import InputError
from toprank.io.tables import find_column

_SHAPE_COLUMNS = ("geometry", "wkt", "geom", "the_geom", "geometry_wkt", "wkt_geom", "wkb_geometry", "shape", ".geo")
_COORDINATE_COLUMNS = (
    (("longitude", "lon", "lng", "long"), ("latitude", "lat")),
    (("x", "easting", "point_x", "xcoord"), ("y", "northing", "point_y", "ycoord")),
)
LOCATION_COLUMNS = (*_SHAPE_COLUMNS, *(name for pair in _COORDINATE_COLUMNS for axis in pair for name in axis))

_WKT = r"(?i)(?:SRID=\d+;\s*)?[A-Z]*(?:POINT|STRING|POLYGON|COLLECTION|CURVE|SURFACE|TIN|TRIANGLE)[ZM ]*(?:\(|EMPTY)"
_HEX_WKB = r"(?:\\x|0x)?(?:01[0-9A-Fa-f]{4}00[02468ACEace]0|00[02468ACEace]000[0-9A-Fa-f]{4})(?:[0-9A-Fa-f]{2}){16,}$"
_GEOJSON = r'(?s)\{.*"(?:coordinates|geometries)"'
# ODK's geopoint is latitude, longitude, altitude and accuracy. Its geoshape is several, with semicolons between.
_ODK = r"(?:-?\d{1,2}\.\d+ -?\d{1,3}\.\d+ -?[\d.]+ \d+(?:\.\d*)?(?:; ?|$))+$"
_GEOPOINT_PRECISION = "_geopoint_precision"
_GEOMETRY_TEXT = [re.compile(form) for form in (_WKT, _HEX_WKB, _GEOJSON, _ODK)]
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_DEGREE, _MINUTE, _SECOND = r"[°\u030aD:\s]", r"['\u2019\u2032:\s]", r"[\"'\u201d\u2019\u2032\s]"
_SEXAGESIMAL = re.compile(
    rf"([NSEW+-]?)\s*{_NUMBER}(?:{_DEGREE}+(?:{_NUMBER}(?:{_MINUTE}+(?:{_NUMBER}{_SECOND}*)?)?)?)?([NSEW]?)",
    re.IGNORECASE,
)
_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "<null>", "none", "-"]


def location_columns(table: pd.DataFrame) -> tuple[str, ...]:
    """The column of geometry, or the columns of x and y. Empty where there are none, or several that could be it."""
    named = [column for name in _SHAPE_COLUMNS if (column := find_column(table.columns, name))]
    if found := [column for column in named if _holds_geometry(table[column])]:
        return (found[0],)
    if pair := _coordinate_columns(table.columns) or _gps_columns(table.columns):
        return pair
    found = [column for column in table.columns if _holds_geometry(table[column])]
    return tuple(found if len(found) == 1 else [column for column in named[:1] if column.lower() != "shape"])


def located(table: pd.DataFrame, columns: tuple[str, ...], source: str) -> pd.DataFrame:
    """A GeoDataFrame, with a CRS only if its cells state one; or the table itself, if `columns` is empty."""
    if not columns:
        return table
    if len(columns) == 2:
        x, y = (_coordinates(table[name], signs, source) for name, signs in zip(columns, ("EW", "NS"), strict=True))
        return with_shapes(table, np.where(np.isfinite(x + y), shapely.points(x, y), np.array(None)))
    shapes, precision = _shapes(table[columns[0]])
    if not np.isnan(precision).all():
        table = table.assign(**{_GEOPOINT_PRECISION: precision})
    srids = [f"EPSG:{srid}" for srid in np.unique(shapely.get_srid(shapes)) if srid > 0]
    if len(srids) > 1:
        raise InputError(f"{source} mixes the CRSs {listed(srids)}. Transform its geometry to one.")
    return with_shapes(table.drop(columns=columns[0]), shapes, srids[0] if srids else None)


def accuracy_metres(table: pd.DataFrame) -> NDArray[np.float64]:
    """What a form's GPS gave as the accuracy of each point, or NaN."""
    if _GEOPOINT_PRECISION in table:
        return _numbers(table[_GEOPOINT_PRECISION])
    pair = _gps_columns(table.columns)
    stem = pair[1][: -len("latitude")] if pair else None
    column = stem and find_column(table.columns, f"{stem}precision", f"{stem}accuracy")
    if not column or _coordinate_columns(table.columns):
        return np.full(len(table), np.nan)
    return _numbers(table[column])


def _numbers(column: pd.Series) -> NDArray[np.float64]:
    return np.asarray(pd.to_numeric(as_text(column).str.replace(",", "."), errors="coerce"), float)


def _holds_geometry(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.StringDtype):
        column = column[column != ""]
    for cell in column.dropna().iloc[:20]:
        if isinstance(cell, bytes):
            cell = from_wkb(np.array([cell], object))[0]
        if isinstance(cell, shapely.Geometry):
            return True
        if isinstance(cell, str) and any(
            form.match(cell.replace("\N{NO-BREAK SPACE}", " ").strip()) for form in _GEOMETRY_TEXT
        ):
            return True
    return False


def _shapes(column: pd.Series) -> tuple[Shapes, NDArray[np.float64]]:
    """Each cell's shape, and the accuracy in metres of those that are ODK geopoints."""
    precision = np.full(len(column), np.nan)
    if not isinstance(column.dtype, pd.StringDtype):
        cells = column.to_numpy(dtype=object, na_value=None)
        if shapely.is_valid_input(cells).all():
            return np.asarray(cells), precision
        if pd.api.types.infer_dtype(cells) == "bytes":
            return from_wkb(cells), precision
    text = as_text(column).str.replace("\N{NO-BREAK SPACE}", " ")
    extended = text.str.match("(?i)SRID=").to_numpy()
    shapes = from_wkt(text.str.replace(r"^(?i:SRID)=\d+;", "", regex=True) if extended.any() else text)
    srids = text[extended].str.extract(r"=(\d{1,9});")[0].fillna("0").astype("int32")
    shapes[extended] = shapely.set_srid(shapes[extended], srids.to_numpy())
    rest = np.flatnonzero(shapely.is_missing(shapes))
    hexed, geojson, odk = (rest[text.iloc[rest].str.match(form).to_numpy()] for form in (_HEX_WKB, _GEOJSON, _ODK))
    wkb = [bytes.fromhex(cell.rpartition("x")[2]) for cell in text.iloc[hexed]]
    shapes[hexed] = from_wkb(np.array(wkb, object))
    shapes[geojson] = shapely.from_geojson(text.iloc[geojson].to_numpy(dtype=object), on_invalid="ignore")
    for row in odk:
        points = [point.split() for point in text.iloc[row].rstrip("; ").split(";")]
        corners = np.array([point[1::-1] for point in points], float)
        shapes[row] = shapely.Polygon(corners) if len(corners) > 3 else shapely.MultiPoint(corners).centroid
        if len(points) == 1:
            precision[row] = float(points[0][3])
    return shapes, precision


def _coordinate_columns(columns: Collection[str]) -> tuple[str, str] | None:
    for x_names, y_names in _COORDINATE_COLUMNS:
        x, y = find_column(columns, *x_names), find_column(columns, *y_names)
        if x and y:
            return x, y
    return None


def _gps_columns(columns: Collection[str]) -> tuple[str, str] | None:
    """A GPS answer is split into `_place_latitude` and so on by KoboToolbox, and into `place-Latitude` by ODK."""
    names = {str(name).lower(): name for name in columns}
    stems = [name.removesuffix("latitude") for name in names if name.endswith("latitude")]
    stems = [stem for stem in stems if f"{stem}longitude" in names and re.fullmatch("(.*/)?_.+_|.+[-:]", stem)]
    # start-geopoint is where the form was opened, which need not be at the building.
    stems = [stem for stem in stems if not re.search("start.geopoint", stem)] or stems
    return (names[f"{stems[0]}longitude"], names[f"{stems[0]}latitude"]) if len(stems) == 1 else None


def _coordinates(column: pd.Series, hemispheres: str, source: str) -> NDArray[np.float64]:
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))
    text = as_text(column)
    numbers = np.array(pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan))
    rows = np.flatnonzero(np.isnan(numbers) & ~text.str.lower().isin(_MISSING))
    plain = (
        text.iloc[rows]
        .str.replace("\u00b4", "'")
        .str.replace("\u00ba", "°")
        .str.normalize("NFKC")
        .str.replace("\N{MINUS SIGN}", "-")
    )
    for row, cell in zip(rows, plain, strict=True):
        numbers[row] = _degrees(cell, hemispheres)
        if np.isnan(numbers[row]):
            raise InputError(
                f"Row {text.index[row]} of {source} has {text.iloc[row][:80]!r} under {column.name!r}. "
                f"Write it as a decimal number, such as 36.2021, or as 36°12'07.6\"{hemispheres[0]}."
            )
    return numbers


def _degrees(text: str, hemispheres: str) -> float:
    """A number with a decimal comma, or degrees with any of minutes, seconds and a hemisphere. Otherwise NaN."""
    found = _SEXAGESIMAL.fullmatch(text) if len(text) < 80 else None
    if found is None:
        return np.nan
    sign = (found[1] + found[5]).upper()
    parts = [float(part.replace(",", ".")) for part in found.group(2, 3, 4) if part]
    if sign not in ("", "+", "-", *hemispheres) or not all(part.is_integer() for part in parts[:-1]):
        return np.nan
    # Rounding can leave 60.00 seconds. Metres with a space between thousands are no angle.
    if len(parts) > 1 and (parts[0] > 180 or max(parts[1:]) > 60 or re.search(r"\s\d{3}", text)):
        return np.nan
    return (-1 if sign in ("-", hemispheres[1]) else 1) * sum(part / 60**n for n, part in enumerate(parts))
