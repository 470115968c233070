"""`comparison.html`."""

from typing import Any

import numpy as np

from toprank.damage.compare import entries
from toprank.damage.compare.measures import FALSE_ALARMS, mean_roc
from toprank.damage.compare.result import Comparison
from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.pictures import map_frame
from toprank.damage.ranking.cross_validation import Folds
from toprank.damage.ranking.feature_matrix import seeded_sample
from toprank.html import render

_MAX_MAPPED = 10_000


def compare_report(
    features: BuildingFeatures,
    comparison: Comparison,
    folds: Folds,
    title: str | None,
    split: str,
    resolution: float | None,
) -> str:
    table, held_out = comparison.table, comparison.held_out
    methods = table["method"].unique().tolist()
    tables = {name: rows.to_dict("records") for name, rows in table.groupby("table")}
    return render(
        "toprank.damage.compare",
        "comparison.html",
        title=title or "Which method suits this scene?",
        comparison=comparison,
        split=split,
        resolution=resolution,
        tables=tables,
        best=table.loc[table["auc"].idxmax()],
        default=table[table["method"] == entries.DEFAULT.name].iloc[0],
        cnn3d=table[table["method"] == entries.CNN3D.name].iloc[0],
        methods=methods,
        curves={
            "falseAlarms": FALSE_ALARMS.round(3).tolist(),
            "recall": {name: mean_roc(folds, held_out[name].to_numpy()).round(3).tolist() for name in methods},
            "charts": {name: [row["method"] for row in tables[name]] for name in ("inputs", "toprank")},
        },
        map=_map(features, comparison, methods),
    )


def _map(features: BuildingFeatures, comparison: Comparison, methods: list[str]) -> dict[str, Any]:
    shown = comparison.held_out.iloc[seeded_sample(np.arange(len(comparison.held_out)), _MAX_MAPPED)]
    return map_frame(features, shown.index.tolist()) | {
        "id": shown["id"].astype("str").tolist(),
        "destroyed": shown["destroyed"].tolist(),
        "called": {name: (shown[name] > 0).astype(int).tolist() for name in methods},
        "thinned": len(shown) < len(comparison.held_out),
    }
