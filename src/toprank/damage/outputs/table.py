"""The ranked list: one row for every building of the input."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from toprank.damage.core import Status, Values
from toprank.damage.features import BuildingFeatures

BANDS = {"Top 2%": 0.02, "Top 10%": 0.1, "Top 25%": 0.25, "The rest": 1}
"""How maps colour the list."""
COLLAPSED, NOT_COLLAPSED = "collapsed", "not collapsed"


def band_ends(scored: int) -> list[int]:
    """The last rank of each band."""
    return [math.ceil(round(share * scored, 6)) for share in BANDS.values()]


def finding_columns(labels: Values, verdicts: Values | None, probabilities: Values | None) -> dict[str, ArrayLike]:
    """A column that nothing supports is left out, so that no reader takes its blanks for zeros."""
    columns = {"label": pd.array(labels, "Int8")}
    if verdicts is not None:
        words = pd.array([NOT_COLLAPSED, COLLAPSED], "str")
        columns["verdict"] = words.take(np.nan_to_num(verdicts, nan=-1).astype(int), allow_fill=True)
    if probabilities is not None:
        columns["probability"] = probabilities.round(6)
    return columns


def ranked_table(features: BuildingFeatures, scores: Values, further: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Sorted by rank with the unscored last, and indexed by the row of the input."""
    buildings = features.buildings
    names = [acquisition.name for acquisition in features.scene.acquisitions]
    scored = ~np.isnan(scores)
    table = pd.DataFrame(
        {
            "id": buildings["id"],
            "score": scores.round(6),
            "status": buildings["status"].astype("str").mask(scored & ~features.paired, Status.POST_ONLY.value),
            **buildings[["longitude", "latitude"]].replace([np.inf, -np.inf], np.nan).round(7),
            **{
                f"{role}_image": pd.Series(names, dtype="str").reindex(buildings[role]).array
                for role in ("pre", "post")
            },
            **further,
        }
    ).sort_values("score", ascending=False, kind="stable")
    ranks = pd.Series(np.arange(1, len(table) + 1), table.index, "Int64")
    table.insert(1, "rank", ranks.where(table["score"].notna()))
    return table
