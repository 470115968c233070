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
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.imagery.scene import Acquisition
from toprank.damage.outputs.findings import Findings
from toprank.damage.ranking.verdict import Thresholds
from toprank.damage.sources.addresses import without_secrets
from toprank.encoder import ENCODER_VERSION

FORMAT_VERSION = 1


def summarise(
    findings: Findings,
    table: pd.DataFrame,
    inputs: dict[str, Any],
    settings: dict[str, Any],
    entries: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    """`inputs`, `settings`, `entries` and `notes` are the outputs' own, and join those of the earlier steps."""
    features, ranking, cut = findings.features, findings.ranking, findings.thresholds
    scored = int(table["score"].notna().sum())
    libraries = {"toprank": __version__} | {name: version(name) for name in ("numpy", "onnxruntime")}
    grid = {"pixel_size": PIXEL_SIZE, "grid_crs": pyproj.CRS(features.scene.grid.crs).name}
    east, north = features.footprint_shift
    return {
        "format_version": FORMAT_VERSION,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "inputs": findings.inputs | inputs,
        "sources": findings.loaded.credits,
        "settings": settings | ranking.settings | grid,
        "versions": libraries
        | {"python": platform.python_version(), "gdal": rasterio.__gdal_version__, "encoder": ENCODER_VERSION},
        "imagery": [
            _acquisition(acquisition, used=int((features.buildings[acquisition.role] == index).sum()))
            for index, acquisition in enumerate(features.scene.acquisitions)
        ],
        "footprint_shift_m": {"east": east, "north": north},
        "unit": findings.unit,
        "basis": ranking.basis,
        "counts": {
            "buildings": len(table),
            "scored": scored,
            "not_scored": len(table) - scored,
            "by_status": table["status"].value_counts().to_dict(),
        },
        "uncovered_m2": round(features.uncovered.area),
        "metrics": ranking.accuracy and ranking.accuracy.summary,
        "severity": ranking.severity,
        "known": findings.labels.counts,
        "estimate": findings.estimate.count,
        "audit": findings.estimate.audit,
        **(cut or Thresholds()).summary,
        **entries,
        "labels": findings.given_labels,
        "alarms": list(map(without_secrets, findings.alarms)),
        "notes": list(map(without_secrets, findings.alarms + findings.notes + notes)),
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
