"""`comparison.html`."""

from typing import Any

import numpy as np
import pandas as pd

from toprank.damage.compare import entries
from toprank.damage.compare.measures import FALSE_ALARMS, mean_roc
from toprank.damage.compare.result import Comparison
from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.map_classes import THE_REST, legend
from toprank.damage.outputs.map_data import MapData, packed
from toprank.damage.outputs.map_imagery import overview_patch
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
            chart: [_roc(row["method"], folds, held_out) for row in tables[chart]] for chart in ("inputs", "toprank")
        },
        map=_map(features, comparison, methods),
    )


def _roc(method: str, folds: Folds, held_out: pd.DataFrame) -> tuple[str, list[float], list[float]]:
    return method, [0, *FALSE_ALARMS], [0, *mean_roc(folds, held_out[method].to_numpy())]


def _map(features: BuildingFeatures, comparison: Comparison, methods: list[str]) -> dict[str, Any]:
    shown = comparison.held_out.iloc[seeded_sample(np.arange(len(comparison.held_out)), _MAX_MAPPED)]
    data, rows, bands = MapData(features), shown.index.to_numpy(), legend()
    classes = [bands[THE_REST]._replace(name="Intact"), bands[0]._replace(name="Destroyed")]
    return {
        "settings": data.settings(classes, [overview_patch(features)]) | {"hasBefore": False},
        "points": packed(data.points(rows)),
        "outlines": data.outlines(rows, np.arange(len(rows))),
        "id": shown["id"].astype("str").tolist(),
        "destroyed": packed(shown["destroyed"].to_numpy(np.uint8)),
        "called": {name: packed((shown[name] > 0).to_numpy(np.uint8)) for name in methods},
        "thinned": len(shown) < len(comparison.held_out),
    }
