"""`report.html` and `inspection.html` of a damage run."""

import json
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import shapely

from toprank.damage.analysis import Analysis
from toprank.damage.estimates.count import sentences
from toprank.damage.outputs.inspection import MOST_ON_PHONE
from toprank.damage.outputs.products import Products
from toprank.damage.outputs.rollups import Rollup
from toprank.damage.outputs.table import BANDS, band_ends
from toprank.damage.ranking.methods import Ranking
from toprank.damage.ranking.plausibility import ALARM
from toprank.damage.ranking.population import seeded_sample
from toprank.web.damage_pictures import many_pictures, map_frame
from toprank.web.pages import render

_PICTURED = 30
_MOST_MAPPED = 5000
"""Of each: the top of the list, the rest of it, and the buildings that were not seen."""
_MOST_CELLS_LISTED, _MOST_DISTRICTS_LISTED, _MOST_UNSEEN_LISTED = 10, 300, 200
_MOST_CELLS_DRAWN = 10_000


def damage_pages(analysis: Analysis, ranking: Ranking, products: Products, summary: dict[str, Any]) -> dict[str, str]:
    """Each page by its file name."""
    top = products.inspection.listed.head(summary["settings"]["top"])
    # A confirmed collapse may be one that no image shows.
    pictures = many_pictures(analysis, top.index[analysis.seen[top.index]].tolist())
    cards = list(zip(_records(top), map(pictures.get, top.index), strict=True))
    shared = {
        "summary": summary,
        "alarms": [note for note in summary["notes"] if note.startswith(ALARM)],
        "title": summary["settings"]["title"] or "Building damage ranking",
        "dates": {role: _dates(summary["imagery"], role) for role in ("pre", "post")},
    }
    grid, *districts = products.rollups
    report = render(
        "damage_report.html",
        **shared,
        inputs={name: _names(value) for name, value in summary["inputs"].items() if name in ("buildings", "labels")},
        top=cards[:_PICTURED],
        map=_map(analysis, products.table),
        curves=ranking.accuracy and ranking.accuracy.curves,
        count=summary["estimate"] and sentences(summary["estimate"]),
        grid=_grid_map(analysis, grid),
        cells=_records(grid.layer.head(_MOST_CELLS_LISTED)),
        districts=[_district_rows(rollup) for rollup in districts],
        most_on_phone=MOST_ON_PHONE,
    )
    unseen = _records(products.inspection.unseen.head(_MOST_UNSEEN_LISTED))
    printable = render("damage_inspection.html", **shared, top=cards, unseen=unseen)
    return {"report.html": report, "inspection.html": printable}


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain values, with None for every kind of gap."""
    return list(json.loads(pd.DataFrame(table.drop(columns="geometry", errors="ignore")).to_json(orient="records")))


def _district_rows(rollup: Rollup) -> dict[str, Any]:
    occupied = rollup.table[rollup.table["buildings"] > 0]
    return {"rows": _records(occupied.head(_MOST_DISTRICTS_LISTED)), "count": len(occupied)}


def _grid_map(analysis: Analysis, rollup: Rollup) -> list[dict[str, Any]]:
    """The cells, by their lower left corners in the metres of the map."""
    cells = rollup.layer.head(_MOST_CELLS_DRAWN)
    corners = shapely.bounds(cells.geometry.to_numpy())[:, :2] - analysis.scene.grid.bounds(analysis.overview.box)[:2]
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


def _map(analysis: Analysis, table: pd.DataFrame) -> dict[str, Any]:
    scored = int(table["rank"].notna().sum())
    in_frame = analysis.buildings["slot"].to_numpy()[table.index] >= 0
    positions = np.r_[
        np.arange(min(scored, _MOST_MAPPED)),
        seeded_sample(np.arange(_MOST_MAPPED, scored), _MOST_MAPPED),
        seeded_sample(np.flatnonzero(in_frame & table["rank"].isna().to_numpy()), _MOST_MAPPED),
    ]
    shown = table.iloc[positions]
    labels = shown["label"].to_numpy(float, na_value=np.nan)
    bands = np.where(np.isnan(labels), np.searchsorted(band_ends(scored), positions + 1), len(BANDS) + 1 + labels)
    names = [*BANDS, "Not assessed", "Labelled not destroyed", "Labelled destroyed"]
    return map_frame(analysis, shown.index.tolist()) | {
        "bands": names[: max(len(BANDS), int(bands.max())) + 1],
        "band": bands.astype(int).tolist(),
        "id": shown["id"].tolist(),
        "note": ("Rank " + shown["rank"].astype("str")).fillna(shown["status"]).tolist(),
        "place": [f"{north:.5f}, {east:.5f}" for north, east in shown[["latitude", "longitude"]].to_numpy()],
        "thinned": len(shown) < int(in_frame.sum()),
    }
