"""Any vector source, handed to the reader for its format."""

import gzip
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyarrow as pa
from pyogrio.errors import DataLayerError, DataSourceError
from shapely.errors import GEOSException

from toprank.damage.sources.addresses import is_remote, without_secrets
from toprank.damage.vectors.archives import LayerChoice, choose_layers, gunzip, unzip
from toprank.damage.vectors.gathering import Gatherer
from toprank.damage.vectors.geojson import read_json
from toprank.damage.vectors.ogr import read_ogr
from toprank.damage.vectors.sheets import add_sheet, read_sheet
from toprank.errors import InputError
from toprank.io.files import local_path

_SHEETS = {".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".gz", ""}
_UNREADABLE = (
    *(DataLayerError, DataSourceError, pa.ArrowException, zipfile.BadZipFile, zlib.error, struct.error),
    *(GEOSException, OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError),
)


def read_vector(source: str | Path, *, crs: str | None = None, layer: str | None = None) -> gpd.GeoDataFrame:
    """Read a layer in its own CRS, with its geometry as stored. `crs` is for a source that states none."""
    into = Gatherer(name_of(source, "the layer"), crs)
    return require_geometry(read_rows(source, into, LayerChoice(layer), ["id"]), into.name).reset_index(drop=True)


def read_rows(
    source: str | Path | pd.DataFrame, into: Gatherer, choice: LayerChoice, names: Collection[str]
) -> pd.DataFrame:
    """The source's rows, indexed by their position in it. `names` are the columns that the caller looks for."""
    if isinstance(source, pd.DataFrame):
        _add_frame(source, into)
        return into.table()
    path = local_path(source).absolute()
    if not path.exists():
        if is_remote(str(source)):
            raise InputError(f"{without_secrets(str(source))} is not a local file. Download it, and give its path.")
        raise InputError(f"{source} does not exist. Check the path.")
    # pyogrio takes what follows a "!" for a path inside an archive.
    if "!" in str(path) and path.suffix.lower() not in {*_SHEETS, ".zip", ".parquet"}:
        raise InputError(f"Cannot read {path}, as its path has a '!' in it. Rename the file or folder.")
    try:
        with tempfile.TemporaryDirectory(prefix="toprank-") as scratch, warnings.catch_warnings():
            # GDAL warns of what is handled here or afterwards: open rings, repeated ids, options of other drivers.
            warnings.simplefilter("ignore")
            if path.suffix.lower() == ".zip":
                path = unzip(path, Path(scratch))
            layers, notes = choose_layers(path, choice, into.name)
            into.notes += notes
            for file, layer in ((file, each) for each in layers for file in each.files):
                into.next_part()
                into.report(file, 0)
                _read_file(file, layer.inner_name, into, names, Path(scratch))
                into.report(file, 1)
            return into.table()
    except InputError:
        raise
    except _UNREADABLE as error:
        cause = str(error).partition("; It might help")[0].rstrip(".")[:300]
        raise InputError(
            f"Cannot read {source}: {cause}. Check that the file is whole, or save it again as a GeoPackage "
            "(or a table as UTF-8 CSV)."
        ) from error


def require_geometry(table: pd.DataFrame, source: str) -> gpd.GeoDataFrame:
    if not isinstance(table, gpd.GeoDataFrame):
        raise InputError(
            f"{source} has no geometry, or several that could be it. A table needs a column of WKT or WKB named "
            "geometry, or columns named longitude and latitude."
        )
    return table


def name_of(source: str | Path | pd.DataFrame, in_memory: str) -> str:
    """Without its folders, since notes end up in a report that is forwarded."""
    return in_memory if isinstance(source, pd.DataFrame) else Path(source).absolute().name


def _add_frame(frame: pd.DataFrame, into: Gatherer) -> None:
    named_index = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = (frame.reset_index(named_index) if named_index else frame).reset_index(drop=True)
    if isinstance(table, gpd.GeoDataFrame) and table.active_geometry_name in table.columns:
        into.add(table, len(table))
    else:
        add_sheet(pd.DataFrame(table), into)


def _read_file(path: Path, layer: str | None, into: Gatherer, names: Collection[str], scratch: Path) -> None:
    if path.is_dir():
        read_ogr(path, layer, into, names, scratch)
        return
    suffix = path.suffix.lower()
    with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
        head = file.read(65_536)
    if not head:
        raise InputError(f"{into.name} is empty. Check that it was saved or downloaded whole.")
    is_json = head.lstrip(b"\xef\xbb\xbf\x1e \t\r\n").startswith(b"{")
    if suffix == ".gz" and (is_json or head.startswith((b"PAR1", b"PK\3\4", b"<"))):
        _read_file(gunzip(path, scratch), layer, into, names, scratch)
    elif is_json:
        read_json(path, head, into, scratch)
    elif head.startswith(b"PAR1"):
        from toprank.damage.vectors.parquet import read_parquet

        read_parquet(path, into)
    elif suffix in _SHEETS:
        read_sheet(path, head, into, names)
    else:
        read_ogr(path, layer, into, names, scratch)
