"""What `compare_damage` returns, and its two tables."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from toprank.damage.cnn3d.network import Form, weight_shapes
from toprank.damage.compare.entries import REFERENCE, TABLES, Entry, HeldOut, with_input
from toprank.damage.compare.measures import measure
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.cross_validation import Folds
from toprank.progress import Progress

TABLE_FILE, HELD_OUT_FILE, REPORT_FILE = "comparison.csv", "held_out.csv", "comparison.html"


@dataclass(frozen=True)
class Comparison:
    out: Path
    table: pd.DataFrame
    """What `comparison.csv` holds."""
    held_out: pd.DataFrame
    """What `held_out.csv` holds."""
    measured_on: str
    notes: list[str]

    @property
    def report(self) -> Path:
        return self.out / REPORT_FILE


def comparison_table(folds: Folds, results: dict[Entry, HeldOut], progress: Progress) -> pd.DataFrame:
    parameters = {with_input(form): sum(map(math.prod, weight_shapes(form).values())) for form in Form}
    figures = {}
    for done, (entry, result) in enumerate(results.items(), 1):
        figures[entry] = measure(folds, result.margins, results[REFERENCE].margins)
        progress("Measuring", done, len(results))
    rows = [
        {
            "table": table,
            "method": entry.name,
            "features": entry.features,
            "classifier": entry.classifier,
            "training": entry.training,
            "parameters": parameters.get(entry),
            "kernel": _kernel_counts(results[entry].kernels),
            **figures[entry],
        }
        for table, members in TABLES.items()
        for entry in members
    ]
    return pd.DataFrame(rows).astype({"parameters": "Int64"})


def held_out_table(features: BuildingFeatures, folds: Folds, results: dict[Entry, HeldOut]) -> pd.DataFrame:
    """One row a tested building, indexed by the row of the input, and one column of margins a method."""
    buildings = features.buildings[["id", "longitude", "latitude"]].iloc[folds.rows].round(7)
    margins = {entry.name: results[entry].margins for members in TABLES.values() for entry in members}
    return buildings.assign(fold=folds.fold + 1, destroyed=folds.destroyed.astype(int), **margins)


def _kernel_counts(kernels: list[str]) -> str:
    counts = Counter(filter(None, kernels)).most_common()
    return ", ".join(name if len(counts) == 1 else f"{name} in {count}" for name, count in counts)
