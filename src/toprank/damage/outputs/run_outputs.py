"""Every file of a run, and the function that writes it. A new output is a new line of `WRITERS`."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import DISAGREEMENTS_FILE
from toprank.damage.outputs import phone_files
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.layers import write_geopackage
from toprank.damage.outputs.report import write_printed_list, write_report
from toprank.io.files import write_csv

Writer = Callable[[RunContents, Path], None]
"""One that has nothing to write leaves no file, and the last run's is removed."""

CARDS = "toprank-cache/cards.arrow"
"""Every building's card, for `toprank damage view`."""


def _csv(table_of: Callable[[RunContents], pd.DataFrame | None]) -> Writer:
    def write(contents: RunContents, path: Path) -> None:
        if (table := table_of(contents)) is not None:
            write_csv(table, path)

    return write


def _held_out_scores(contents: RunContents) -> pd.DataFrame | None:
    findings = contents.findings
    if (scores := findings.ranking.held_out) is None:
        return None
    table = findings.features.buildings[["id"]].assign(destroyed=findings.labels.values, score=scores.round(6))
    return table.dropna().astype({"destroyed": int})


def _disagreements(contents: RunContents) -> pd.DataFrame | None:
    table = contents.findings.labels.disagreements(BuildingIndex.of(contents.findings.features))
    return table if len(table) else None


def _write_summary(contents: RunContents, path: Path) -> None:
    path.write_text(json.dumps(contents.summary, indent=2, allow_nan=False))


def _write_cards(contents: RunContents, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    contents.cards.assign(map_class=contents.classes).to_feather(path)


def _keep_earlier_list(contents: RunContents, path: Path) -> None:
    if contents.changes:
        contents.changes.keep_earlier_list(path.parent)


WRITERS: dict[str, Writer] = {
    "report.html": write_report,
    "buildings.csv": _csv(lambda run: run.table),
    "buildings.gpkg": write_geopackage,
    "inspection.html": write_printed_list,
    "inspection.csv": phone_files.write_list_csv,
    "inspection.geojson": phone_files.write_list_geojson,
    "inspection.kml": phone_files.write_list_kml,
    "inspection.parquet": phone_files.write_list_parquet,
    "rollup_grid.csv": _csv(lambda run: run.rollups["grid"].plain),
    "rollup_districts.csv": _csv(lambda run: run.rollups["districts"].plain if "districts" in run.rollups else None),
    "facilities.csv": _csv(lambda run: run.facilities.drop(columns="row") if len(run.facilities) else None),
    "changes.csv": _csv(lambda run: run.changes.table if run.changes else None),
    "held_out_scores.csv": _csv(_held_out_scores),
    DISAGREEMENTS_FILE: _csv(_disagreements),
    "summary.json": _write_summary,
    "earlier/": _keep_earlier_list,
    CARDS: _write_cards,
}
RUN_FILES = tuple(name for name in WRITERS if "/" not in name)
"""The files at the top of a RUN, which each run replaces."""
