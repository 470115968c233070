"""`report.html` and `inspection.html`."""

from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.outputs import changes
from toprank.damage.outputs.briefing import Briefing, spoken_date
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.inspection import CONFIRMED, NOT_ASSESSED, TO_INSPECT
from toprank.damage.outputs.map_classes import TOP_QUARTER, band_ends, legend
from toprank.damage.outputs.map_data import MapData
from toprank.damage.outputs.map_imagery import overview_patch, within_bytes
from toprank.damage.outputs.report_map import embedded_buildings, overlays, sharp_patches
from toprank.damage.outputs.sheet_maps import sheet_frames
from toprank.damage.outputs.table import records
from toprank.html import json_text, render

_MAX_REPORT_BYTES = 19.5e6
_MAX_CARDS = {TO_INSPECT: 30, CONFIRMED: 12}
_MAX_AREAS, _MAX_DISTRICTS, _MAX_UNSEEN, _MAX_FACILITIES, _MAX_CHANGES = 10, 300, 200, 100, 10
_LISTED_CHANGES = (changes.CONFIRMED, changes.NEW_GROUND, changes.ROSE, changes.FELL)
_LOCATOR_METRES, _MIN_LOCATOR_PIXELS = 400, 120
_PATCHES = "<!-- patches -->"
"""Stands for the map's imagery, which gets whatever room the rest of the page leaves."""
_BYTES_PER_PATCH = 80


def write_report(contents: RunContents, path: Path) -> None:
    data, summary, ranking = MapData(contents.findings.features), contents.summary, contents.findings.ranking
    classes, buildings = legend(contents.findings.is_quiet), embedded_buildings(contents, data)
    districts = contents.rollups.get("districts")
    changed = {kind: contents.changes.of_kind(kind) for kind in _LISTED_CHANGES} if contents.changes else {}
    page = render(
        "toprank.damage.outputs",
        "report.html",
        **_shared(contents, data, _MAX_CARDS),
        inputs={name: _file_names(summary["inputs"].get(name)) for name in ("buildings", "labels")},
        buildings=buildings,
        overlays=overlays(contents, data),
        metres_per_pixel=contents.imagery.step * PIXEL_SIZE,
        sharp_visits=len(contents.pictures),
        curves=ranking.accuracy and ranking.accuracy.curves,
        grid=contents.rollups["grid"],
        areas=records(contents.rollups["grid"].layer.head(_MAX_AREAS)),
        districts=districts and records(districts.table[districts.table["buildings"] > 0].head(_MAX_DISTRICTS)),
        changed={kind: _rows(rows.head(_MAX_CHANGES)) for kind, rows in changed.items() if len(rows)},
    )
    overview, *patches = contents.imagery.patches + sharp_patches(contents)
    room = _MAX_REPORT_BYTES - len(page.encode()) - _BYTES_PER_PATCH * len(patches)
    # The page already holds the overview, for its locator maps.
    settings = data.settings(classes, [overview._replace(uri=""), *within_bytes(patches, room)])
    path.write_text(page.replace(_PATCHES, json_text(settings)), encoding="utf-8")


def write_printed_list(contents: RunContents, path: Path) -> None:
    data, (overview, *patches) = MapData(contents.findings.features), contents.imagery.patches
    shared = _shared(contents, data, dict.fromkeys(_MAX_CARDS, contents.summary["settings"]["top"]))
    visits = shared["to_inspect"] + shared["confirmed"]
    points = np.reshape([(visit["x"], visit["y"]) for visit in visits if visit["x"] is not None], (-1, 2))
    if (side := _locator_side(contents.imagery.step)) < _locator_side(overview.step):
        sharper = [{"uri": patch.uri, "box": data.box(patch.box)} for patch in patches if patch.role == "post"]
        shared |= {"sharper": sharper, "locator_side": side}
    page = render(
        "toprank.damage.outputs",
        "inspection.html",
        **shared,
        sheets=sheet_frames(points),
        unseen=_rows(contents.inspection.group(NOT_ASSESSED).head(_MAX_UNSEEN)),
    )
    path.write_text(page, encoding="utf-8")


def _locator_side(step: int) -> float:
    return max(_LOCATOR_METRES / PIXEL_SIZE, _MIN_LOCATOR_PIXELS * step)


def _shared(contents: RunContents, data: MapData, most: dict[str, int]) -> dict[str, Any]:
    summary, overview = contents.summary, overview_patch(contents.findings.features)
    cards = {}
    for group, count in most.items():
        visits = contents.inspection.group(group).head(min(count, summary["settings"]["top"]))
        x, y = data.points(visits.index.to_numpy(int)).round().T
        rows = _rows(visits.assign(x=x, y=y))
        cards[group] = [visit | {"pictures": contents.pictures.get(visit["row"])} for visit in rows]
    facilities = contents.facilities
    near_top = facilities["rank"].fillna(0) <= band_ends(summary["counts"]["scored"])[TOP_QUARTER]
    urgent = facilities[facilities["label"].eq(1).fillna(near_top).astype(bool)]
    return {
        "summary": summary,
        "title": summary["settings"]["title"] or "Building damage ranking",
        "units": f"{summary['unit']}s",
        "quiet": contents.findings.is_quiet,
        "briefing": Briefing(contents),
        "spoken_date": spoken_date,
        "to_inspect": cards[TO_INSPECT],
        "confirmed": cards[CONFIRMED],
        "facilities": {"rows": records(urgent.head(_MAX_FACILITIES)), "urgent": len(urgent), "all": len(facilities)},
        "overview": {"uri": overview.uri, "box": data.box(overview.box)},
        "sharper": [],
        "locator_side": _locator_side(overview.step),
        "pixel_size": PIXEL_SIZE,
    }


def _rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    return records(table.assign(row=table.index))


def _file_names(given: str | list[str] | None) -> str:
    """A forwarded report has no need of the analyst's folders."""
    return ", ".join(PurePath(name).name for name in ([given] if isinstance(given, str) else given or []))
