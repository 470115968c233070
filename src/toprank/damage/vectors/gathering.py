"""Joins the batches that a reader yields: settles their CRS, and of a large layer keeps only the area wanted."""

from dataclasses import dataclass, field
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import shapely
from numpy.typing import NDArray
from pyproj import CRS
from pyproj.exceptions import CRSError

from toprank.damage.vectors.shapes import without_measures
from toprank.errors import InputError
from toprank.io.tables import unique_names
from toprank.progress import Progress, no_progress

BATCH_ROWS = 32_768
WGS84 = "EPSG:4326"
MAX_BUILDING_DEGREES = 0.02
_SLOW_MEGABYTES = 10
_STRAIGHT_DEGREES = 0.01  # An edge this short stays straight, to well under a metre, in any projection.


class MissingCrsError(InputError):
    """The rows were read, and are in `table`, but nothing says where their coordinates lie."""

    table: gpd.GeoDataFrame


@dataclass
class Gatherer:
    """Readers `add` batches indexed by position in the file, and may skip rows outside `bounds` once it is set."""

    name: str
    given_crs: str | None = None
    area: shapely.Geometry | None = None
    """In EPSG:4326. It applies once more than `keep_all_up_to` rows have been read."""
    keep_all_up_to: int = 0
    progress: Progress = no_progress
    may_assume_degrees: bool = False
    """Set for plain tables, which have nowhere to state a CRS."""
    rows: int = 0
    bounds: tuple[float, float, float, float] | None = None
    notes: list[str] = field(default_factory=list)
    _batches: list[pd.DataFrame] = field(default_factory=list)
    _crs: CRS | None = None
    _own_area: shapely.Geometry | None = None
    _stated_crs: CRS | None = None
    _earlier_rows: int = 0

    @property
    def position(self) -> int:
        """The rows read so far of the present file or layer."""
        return self.rows - self._earlier_rows

    def next_part(self) -> None:
        """The rows that follow are those of a further file or layer of the same source."""
        self._earlier_rows = self.rows

    def add(self, batch: pd.DataFrame, rows_read: int) -> None:
        self.rows += rows_read
        if self._earlier_rows:
            batch = batch.set_axis(batch.index + self._earlier_rows)
        if isinstance(batch, gpd.GeoDataFrame) and batch.crs is not None:
            self._stated_crs = self._stated_crs or batch.crs
            if batch.crs != self._stated_crs:
                raise InputError(f"{self.name} mixes the CRSs {self._stated_crs.name} and {batch.crs.name}. Use one.")
        if self.bounds is not None:
            if len(inside := self._inside(batch)):
                self._batches.append(inside)
            return
        self._batches.append(batch)
        if self.area is not None and self.rows > self.keep_all_up_to and isinstance(batch, gpd.GeoDataFrame):
            so_far = self.table()
            self._own_area = outline_in(self.area, so_far.crs, self.name)
            self.bounds = self._own_area.bounds
            self._batches = [self._inside(so_far)]

    def table(self) -> pd.DataFrame:
        """All rows kept so far: a GeoDataFrame with a CRS, or a DataFrame where the source has no geometry."""
        if self._crs is not None:
            self._batches = [batch.set_crs(self._crs, allow_override=True) for batch in self._batches]
        table = pd.concat(self._batches) if len(self._batches) > 1 else self._batches[0]
        if self._crs is None and isinstance(table, gpd.GeoDataFrame):
            self._crs = self._settled_crs(table)
            table = table.set_crs(self._crs, allow_override=True)
        if isinstance(table, gpd.GeoDataFrame) and shapely.has_m(table.geometry.to_numpy()).any():
            table = table.set_geometry(without_measures(table.geometry))
        return table

    def report(self, path: Path, share_read: float) -> None:
        megabytes = path.stat().st_size // 10**6
        if megabytes >= _SLOW_MEGABYTES:
            self.progress(f"Reading {self.name} (MB)", int(share_read * megabytes), megabytes)

    def may_keep(self, boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Which rows of west, south, east, north are worth parsing. A box with gaps in it is."""
        west, south, east, north = self.bounds or (-np.inf, -np.inf, np.inf, np.inf)
        return np.asarray(~((boxes[:, :2] > (east, north)) | (boxes[:, 2:] < (west, south))).any(axis=1))

    def _inside(self, batch: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        return batch[shapely.intersects(self._own_area, batch.geometry.to_numpy())]

    def _settled_crs(self, table: gpd.GeoDataFrame) -> CRS:
        corners = shapely.bounds(table.geometry.to_numpy()[:: len(table) // 1000 + 1])[:, :2]
        corners = corners[np.isfinite(corners).all(axis=1)]
        x, y = np.median(corners, axis=0) if len(corners) else (0, 0)
        could_be_degrees = abs(x) <= 360 and abs(y) <= 90

        def fits(crs: CRS | None) -> bool:
            return crs is not None and (crs.is_projected or (crs.is_geographic and could_be_degrees))

        # A GeoJSON with no CRS is read as degrees even when it holds metres, so a stated CRS must fit too.
        if fits(table.crs):
            return CRS.from_user_input(table.crs)
        given = self._parsed_given_crs()
        # A projected --crs is then meant for another input, such as a JPEG.
        if self.may_assume_degrees and could_be_degrees and not (given and given.is_geographic):
            self.notes.append(f"The coordinates in {self.name} were read as longitude and latitude on WGS 84.")
            return CRS(WGS84)
        if given is not None and fits(given):
            return given
        cause = "states no CRS" if table.crs is None else "states no CRS that fits its coordinates"
        units = "" if could_be_degrees else ", which is not a longitude and latitude"
        error = MissingCrsError(
            f"{self.name} {cause}. A typical point is ({x:.8g}, {y:.8g}){units}. "
            "Give its CRS with `crs`, for example EPSG:32637."
        )
        error.table = table
        raise error

    def _parsed_given_crs(self) -> CRS | None:
        try:
            return None if self.given_crs is None else CRS.from_user_input(self.given_crs)
        except CRSError as error:
            raise InputError(f"`crs` {self.given_crs} is not a known CRS. Give a code such as EPSG:32637.") from error


def outline_in(area: shapely.Geometry, crs: CRS, source: str) -> shapely.Geometry:
    """An area in EPSG:4326, projected to the CRS of a source and prepared for many tests."""
    outline = gpd.GeoSeries([shapely.segmentize(area, _STRAIGHT_DEGREES)], crs=WGS84).to_crs(crs).iloc[0]
    if not np.isfinite(outline.bounds).all():
        raise InputError(f"The CRS of {source} does not reach the area to rank. Check that it is the right file.")
    shapely.prepare(outline)
    return outline


def attributes_of(batch: pa.Table | pa.RecordBatch, positions: NDArray[np.int64]) -> pd.DataFrame:
    """Arrow columns as pandas ones. Integers and booleans with gaps keep their type, so long ids stay exact."""
    batch.validate(full=True)
    # A Shapefile cuts names to ten letters, which can leave two the same.
    batch = batch.rename_columns(unique_names([name or "unnamed" for name in batch.schema.names]))
    table = batch.to_pandas(ignore_metadata=True, date_as_object=False)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
            table[name] = pd.arrays.ArrowExtensionArray(column).astype(
                "boolean" if pa.types.is_boolean(column.type) else "Int64"
            )
    return table.set_axis(positions) if batch.num_columns else pd.DataFrame(index=positions)


def with_shapes(attributes: pd.DataFrame, shapes: NDArray[np.object_], crs: object = None) -> gpd.GeoDataFrame:
    name = "geometry" if "geometry" not in attributes else "geometry_"
    column = gpd.GeoSeries(gpd.array.GeometryArray(shapes, crs=crs), index=attributes.index)
    return gpd.GeoDataFrame(attributes.assign(**{name: column}), geometry=name)
