"""The last run's arguments, kept in the cache so that the page can bring the outputs up to date."""

import io
import json
import zipfile
from dataclasses import fields
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa

from toprank.damage.sources.addresses import without_secrets
from toprank.damage.workspace import Workspace
from toprank.errors import InputError

_NAME, _INDEX = "arguments.zip", "arguments.json"
_NOT_REPEATED = ("save_model", "scheduler")


def save_arguments(run: Path, *records: Any) -> None:
    """Save the fields of these records of options. The archive has no index if any of them cannot be kept."""
    arguments = {each.name: getattr(record, each.name) for record in records for each in fields(record)}
    Workspace(run).cache.mkdir(exist_ok=True)
    with zipfile.ZipFile(Workspace(run).cache / _NAME, "w") as archive:

        def plain(value: object) -> object:
            if isinstance(value, list | tuple):
                return list(map(plain, value))
            if isinstance(value, pd.DataFrame):
                name, content = f"{len(archive.namelist())}.parquet", io.BytesIO()
                value.to_parquet(content)
                archive.writestr(name, content.getvalue())
                return {"table": name, "has_geometry": isinstance(value, gpd.GeoDataFrame)}
            if isinstance(value, str | Path) and without_secrets(str(value)) != str(value):
                raise ValueError("A RUN gets forwarded, so it holds no password or signature.")
            return str(value) if isinstance(value, Path) else value

        try:
            kept = {name: plain(value) for name, value in arguments.items() if name not in _NOT_REPEATED}
            archive.writestr(_INDEX, json.dumps({"folder": str(Path.cwd()), "arguments": kept}))
        except (ValueError, TypeError, pa.ArrowException):
            return


def load_arguments(run: Path) -> tuple[Path, dict[str, Any]]:
    """The folder that the last run was started in, and its arguments."""
    try:
        with zipfile.ZipFile(Workspace(run).cache / _NAME) as archive:

            def table(entry: dict[str, Any]) -> Any:
                if "table" not in entry:
                    return entry
                read = gpd.read_parquet if entry["has_geometry"] else pd.read_parquet
                return read(io.BytesIO(archive.read(entry["table"])))

            saved = json.loads(archive.read(_INDEX), object_hook=table)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            "The last run's inputs were not kept, as happens with a signed address. Run `toprank damage rank` again."
        ) from error
    return Path(saved["folder"]), {
        name: value for name, value in saved["arguments"].items() if name not in _NOT_REPEATED
    }
