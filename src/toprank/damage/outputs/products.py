"""Everything that a run works out for its readers once it has scores, and the data files that hold it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from toprank.damage.analysis import Analysis
from toprank.damage.estimates.count import Estimate
from toprank.damage.estimates.verdict import threshold, verdicts
from toprank.damage.labelling.known import Known
from toprank.damage.outputs.districts import Districts
from toprank.damage.outputs.inspection import Inspection, write_phone_files
from toprank.damage.outputs.layers import write_geopackage
from toprank.damage.outputs.rollups import Rollup, cell_size, district_rollup, grid_rollup
from toprank.damage.outputs.table import finding_columns, ranked_table
from toprank.damage.ranking.scorer import Values
from toprank.files import write_csv

DISTRICTS_FILE = "rollup_districts.csv"
RUN_FILES = (
    *("buildings.csv", "buildings.gpkg", "summary.json", "report.html", "rollup_grid.csv", DISTRICTS_FILE),
    *(f"inspection.{suffix}" for suffix in ("csv", "geojson", "parquet", "kml", "html")),
)


@dataclass(frozen=True)
class Products:
    table: pd.DataFrame
    rollups: list[Rollup]
    """The grid, then the districts if there are any."""
    inspection: Inspection
    findings: dict[str, Any]
    """Their part of the summary."""

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        scores: Values,
        known: Known,
        estimate: Estimate,
        districts: Districts | None,
        cell_metres: int | None,
    ) -> "Products":
        cut = threshold(scores, known.values)
        verdict = None if cut is None else verdicts(scores, known.values, cut)
        columns = finding_columns(known.values, verdict, estimate.probabilities)
        if districts:
            district_of = districts.containing(analysis.buildings["longitude"], analysis.buildings["latitude"])
            columns["district"] = districts.names.array.take(district_of, allow_fill=True)
        table = ranked_table(analysis, scores, columns)
        cell_metres = cell_metres or cell_size(analysis)
        rollups = [grid_rollup(analysis, table, cell_metres)]
        if districts:
            rollups.append(district_rollup(districts, district_of, table))
        inspection = Inspection.of(table)
        findings = {
            "known": known.counts,
            "estimate": estimate.count,
            "audit": estimate.audit,
            "verdict_threshold": cut and round(cut, 6),
            "inspection": inspection.counts,
            "cell_metres": cell_metres,
        }
        return cls(table, rollups, inspection, findings)

    def write(self, folder: Path, layer: gpd.GeoDataFrame, analysis: Analysis, summary: dict[str, Any]) -> None:
        write_csv(self.table, folder / "buildings.csv")
        write_geopackage(folder / "buildings.gpkg", layer, analysis, self.rollups)
        for rollup in self.rollups:
            write_csv(rollup.plain, folder / f"rollup_{rollup.name}.csv")
        write_phone_files(self.inspection, folder, summary["settings"]["title"] or "Inspection list")
        (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False))
