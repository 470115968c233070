"""The ranked list: one row for every building of the input."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toprank.damage.core import Values, ranks_of
from toprank.damage.features import BuildingFeatures
from toprank.damage.outputs.findings import Findings
from toprank.damage.ranking.verdict import verdicts

COLLAPSED, NOT_COLLAPSED = "collapsed", "not collapsed"


def numbers(column: pd.Series) -> Values:
    """With NaN for a blank."""
    return np.asarray(column.to_numpy(float, na_value=np.nan))


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain values, with None for every kind of gap."""
    return list(json.loads(pd.DataFrame(table.drop(columns="geometry", errors="ignore")).to_json(orient="records")))


def finding_columns(findings: Findings) -> dict[str, ArrayLike]:
    """A column that nothing supports is left out, so that no reader takes its blanks for zeros."""
    labels = findings.labels
    columns = {"label": pd.array(labels.values, "Int8")}
    if findings.thresholds is not None:
        called = verdicts(findings.ranking.scores, labels.destroyed, findings.thresholds)
        words = pd.array([NOT_COLLAPSED, COLLAPSED], "str")
        columns["verdict"] = words.take(np.nan_to_num(called, nan=-1).astype(int), allow_fill=True)
    if findings.estimate.probabilities is not None:
        columns["probability"] = findings.estimate.probabilities.round(6)
    if labels.answered.any():
        columns |= {"grade": pd.array(labels.grades, "str"), "label_source": pd.array(labels.sources, "str")}
    if findings.loaded.intensity is not None:
        columns["intensity"] = findings.loaded.intensity.round(1)
    return columns


def ranked_table(features: BuildingFeatures, scores: Values, further: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Sorted by rank with the unscored last, and indexed by the row of the input."""
    buildings = features.buildings
    names = [acquisition.name for acquisition in features.scene.acquisitions]
    ranks, order = ranks_of(scores)
    table = pd.DataFrame(
        {
            "id": buildings["id"],
            "rank": pd.Series(ranks, buildings.index, "Int64").where(ranks > 0),
            "score": scores.round(6),
            "status": buildings["status"].astype("str"),
            **buildings[["longitude", "latitude"]].replace([np.inf, -np.inf], np.nan).round(7),
            **{
                f"{role}_image": pd.Series(names, dtype="str").reindex(buildings[role]).array
                for role in ("pre", "post")
            },
            **further,
        }
    )
    return table.iloc[np.r_[order, np.flatnonzero(ranks == 0)]].copy()
