"""Everything that a run works out for its readers once it has scores, and the data files that hold it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from toprank.damage.audit.count import Estimate
from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.labels.merging import LabelSet
from toprank.damage.outputs.districts import Districts
from toprank.damage.outputs.inspection import Inspection, write_phone_files
from toprank.damage.outputs.layers import write_geopackage
from toprank.damage.outputs.rollups import Rollup, cell_size, district_rollup, grid_rollup
from toprank.damage.outputs.table import finding_columns, ranked_table
from toprank.damage.ranking.verdict import verdicts
from toprank.io.files import write_csv

RUN_FILES = (
    *("buildings.csv", "buildings.gpkg", "summary.json", "report.html", "rollup_grid.csv", "rollup_districts.csv"),
    *(f"inspection.{suffix}" for suffix in ("csv", "geojson", "parquet", "kml", "html")),
)


@dataclass(frozen=True)
class RunOutputs:
    table: pd.DataFrame
    rollups: list[Rollup]
    """The grid, then the districts if there are any."""
    inspection: Inspection
    findings: dict[str, Any]
    """Their part of the summary."""

    @classmethod
    def of(
        cls,
        features: BuildingFeatures,
        scores: Values,
        known: LabelSet,
        estimate: Estimate,
        cut: float | None,
        districts: Districts | None,
        cell_metres: int | None,
    ) -> "RunOutputs":
        verdict = None if cut is None else verdicts(scores, known.values, cut)
        columns = finding_columns(known.values, verdict, estimate.probabilities)
        if districts:
            district_of = districts.containing(features.buildings["longitude"], features.buildings["latitude"])
            columns["district"] = districts.names.array.take(district_of, allow_fill=True)
        table = ranked_table(features, scores, columns)
        cell_metres = cell_metres or cell_size(features)
        rollups = [grid_rollup(features, table, cell_metres)]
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

    def write(self, folder: Path, layer: gpd.GeoDataFrame, features: BuildingFeatures, summary: dict[str, Any]) -> None:
        write_csv(self.table, folder / "buildings.csv")
        write_geopackage(folder / "buildings.gpkg", layer, features, self.rollups)
        for rollup in self.rollups:
            write_csv(rollup.plain, folder / f"rollup_{rollup.name}.csv")
        write_phone_files(self.inspection, folder, summary["settings"]["title"] or "Inspection list")
        (folder / "summary.json").write_text(json.dumps(summary, indent=2, allow_nan=False))
