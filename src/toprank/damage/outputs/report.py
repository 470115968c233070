"""`report.html` and `inspection.html` of a damage run."""

import json
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import shapely

from toprank.damage.audit.count import sentences
from toprank.damage.features import BuildingFeatures
from toprank.damage.methods import Ranking
from toprank.damage.outputs.inspection import MAX_ON_PHONE
from toprank.damage.outputs.pictures import many_pictures, map_frame
from toprank.damage.outputs.rollups import Rollup
from toprank.damage.outputs.run_outputs import RunOutputs
from toprank.damage.outputs.table import BANDS, band_ends
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.html import render

_PICTURED = 30
_MAX_MAPPED = 5000
"""Of each: the top of the list, the rest of it, and the buildings that were not seen."""
_MAX_CELLS_LISTED, _MAX_DISTRICTS_LISTED, _MAX_UNSEEN_LISTED = 10, 300, 200
_MAX_CELLS_DRAWN = 10_000


def damage_pages(
    features: BuildingFeatures, ranking: Ranking, outputs: RunOutputs, summary: dict[str, Any]
) -> dict[str, str]:
    """Each page by its file name."""
    top = outputs.inspection.listed.head(summary["settings"]["top"])
    # A confirmed collapse may be one that no image shows.
    pictures = many_pictures(features, top.index[features.seen[top.index]].tolist())
    cards = list(zip(_records(top), map(pictures.get, top.index), strict=True))
    shared = {
        "summary": summary,
        "alarms": summary["alarms"],
        "title": summary["settings"]["title"] or "Building damage ranking",
        "dates": {role: _dates(summary["imagery"], role) for role in ("pre", "post")},
    }
    grid, *districts = outputs.rollups
    report = render(
        "toprank.damage.outputs",
        "report.html",
        **shared,
        inputs={name: _names(value) for name, value in summary["inputs"].items() if name in ("buildings", "labels")},
        top=cards[:_PICTURED],
        map=_map(features, outputs.table),
        curves=ranking.accuracy and ranking.accuracy.curves,
        count=summary["estimate"] and sentences(summary["estimate"]),
        grid=_grid_map(features, grid),
        cells=_records(grid.layer.head(_MAX_CELLS_LISTED)),
        districts=[_district_rows(rollup) for rollup in districts],
        most_on_phone=MAX_ON_PHONE,
    )
    unseen = _records(outputs.inspection.unseen.head(_MAX_UNSEEN_LISTED))
    printable = render("toprank.damage.outputs", "inspection.html", **shared, top=cards, unseen=unseen)
    return {"report.html": report, "inspection.html": printable}


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain values, with None for every kind of gap."""
    return list(json.loads(pd.DataFrame(table.drop(columns="geometry", errors="ignore")).to_json(orient="records")))


def _district_rows(rollup: Rollup) -> dict[str, Any]:
    occupied = rollup.table[rollup.table["buildings"] > 0]
    return {"rows": _records(occupied.head(_MAX_DISTRICTS_LISTED)), "count": len(occupied)}


def _grid_map(features: BuildingFeatures, rollup: Rollup) -> list[dict[str, Any]]:
    """The cells, by their lower left corners in the metres of the map."""
    cells = rollup.layer.head(_MAX_CELLS_DRAWN)
    corners = shapely.bounds(cells.geometry.to_numpy())[:, :2] - features.scene.grid.bounds(features.overview.box)[:2]
    return _records(cells.assign(x=corners[:, 0], y=corners[:, 1]).drop(columns=["longitude", "latitude"]))


def _names(value: str) -> str:
    """A forwarded report has no need of the analyst's folders."""
    return PurePath(value).name


def _dates(imagery: list[dict[str, Any]], role: str) -> str:
    used = [image for image in imagery if image["role"] == role and image["buildings"]]
    if not used:
        return "No image"
    dates = sorted({image["date"] for image in used if image["date"]})
    if not dates:
        return "Date unknown"
    text = dates[0] if len(dates) == 1 else f"{dates[0]} to {dates[-1]}"
    if not all(image["date"] for image in used):
        return f"{text}, partly unknown"
    return text if all(image["date_is_certain"] for image in used) else f"{text} (file date)"


def _map(features: BuildingFeatures, table: pd.DataFrame) -> dict[str, Any]:
    scored = int(table["rank"].notna().sum())
    in_frame = features.buildings["slot"].to_numpy()[table.index] >= 0
    positions = np.r_[
        np.arange(min(scored, _MAX_MAPPED)),
        seeded_sample(np.arange(_MAX_MAPPED, scored), _MAX_MAPPED),
        seeded_sample(np.flatnonzero(in_frame & table["rank"].isna().to_numpy()), _MAX_MAPPED),
    ]
    shown = table.iloc[positions]
    labels = shown["label"].to_numpy(float, na_value=np.nan)
    bands = np.where(np.isnan(labels), np.searchsorted(band_ends(scored), positions + 1), len(BANDS) + 1 + labels)
    names = [*BANDS, "Not assessed", "Labelled not destroyed", "Labelled destroyed"]
    return map_frame(features, shown.index.tolist()) | {
        "bands": names[: max(len(BANDS), int(bands.max())) + 1],
        "band": bands.astype(int).tolist(),
        "id": shown["id"].tolist(),
        "note": ("Rank " + shown["rank"].astype("str")).fillna(shown["status"]).tolist(),
        "place": [f"{north:.5f}, {east:.5f}" for north, east in shown[["latitude", "longitude"]].to_numpy()],
        "thinned": len(shown) < int(in_frame.sum()),
    }
