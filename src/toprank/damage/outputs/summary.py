"""`summary.json`: what went in, what was done to it, and what came out."""

import platform
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import pyproj
import rasterio

from toprank import __version__
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.imagery.scene import Acquisition
from toprank.damage.methods import Ranking
from toprank.encoder import ENCODER_VERSION

FORMAT_VERSION = 1


def summarise(
    inputs: dict[str, Any],
    settings: dict[str, Any],
    features: BuildingFeatures,
    ranking: Ranking,
    table: pd.DataFrame,
    findings: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    scored = int(table["score"].notna().sum())
    by_status = table["status"].value_counts().to_dict()
    libraries = {"toprank": __version__} | {name: version(name) for name in ("numpy", "onnxruntime")}
    east, north = features.footprint_shift
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": inputs,
        "settings": settings | {"pixel_size": PIXEL_SIZE, "grid_crs": pyproj.CRS(features.scene.grid.crs).name},
        "versions": libraries
        | {"python": platform.python_version(), "gdal": rasterio.__gdal_version__, "encoder": ENCODER_VERSION},
        "imagery": [
            _acquisition(acquisition, used=int((features.buildings[acquisition.role] == index).sum()))
            for index, acquisition in enumerate(features.scene.acquisitions)
        ],
        "footprint_shift_m": {"east": east, "north": north},
        "basis": ranking.basis,
        "counts": {
            "buildings": len(table),
            "scored": scored,
            "not_scored": len(table) - scored,
            "by_status": by_status,
        },
        "metrics": ranking.accuracy and ranking.accuracy.summary,
        "severity": ranking.severity,
        **findings,
        "notes": notes,
        "cache": features.folder.name,
    }


def _acquisition(acquisition: Acquisition, used: int) -> dict[str, Any]:
    shifts = (acquisition.shifts[:, 2:] if len(acquisition.shifts) else np.zeros((1, 2))) * PIXEL_SIZE
    south, east = np.median(shifts, axis=0)
    lengths = np.hypot(*shifts.T)
    found = {"east": east, "north": -south, "median": np.median(lengths), "largest": lengths.max()}
    return {
        "role": acquisition.role,
        "name": acquisition.name,
        "date": acquisition.date,
        "date_is_certain": acquisition.date_is_certain,
        "pixel_size": acquisition.pixel_size,
        "files": len(acquisition.tiles),
        "bands": acquisition.tiles[0].bands,
        "cloud_masks": len(acquisition.cloud_tiles) + len(acquisition.cloud_areas),
        "buildings": used,
        "misregistration_m": {name: round(float(value), 1) + 0.0 for name, value in found.items()},
    }
