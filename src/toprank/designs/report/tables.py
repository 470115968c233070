"""An analysis as tables."""

import numpy as np
import pandas as pd

from toprank.designs.analysis import MIN_DESIGNS, Analysis
from toprank.designs.iconset import IconSet


def class_table(analysis: Analysis) -> pd.DataFrame:
    icons = analysis.icons
    results = {
        finding.label: {
            "auc": round(finding.interval.auc, 4),
            "auc_low": round(finding.interval.low, 4),
            "auc_high": round(finding.interval.high, 4),
            "atp": round(finding.atp, 4),
            "p_value": float(f"{finding.p_value:.4g}"),
            "trend": finding.trend,
            "top_ten_variance": round(finding.variance, 4),
            "note": finding.note,
            "strength": finding.strength or "",
        }
        for finding in analysis.strongest_first
    }
    too_small = {
        "p_value": 1.0,
        "trend": False,
        "note": f"not ranked: fewer than {MIN_DESIGNS} different designs",
        "strength": "",
    }
    rows = []
    for name in dict.fromkeys([*results, *icons.classes]):
        groups = icons.groups[icons.labels == icons.classes.index(name)]
        counts = {"class": name, "count": len(groups), "designs": len(np.unique(groups))}
        rows.append(counts | results.get(name, too_small))
    return pd.DataFrame(rows)


def ranking_table(analysis: Analysis) -> pd.DataFrame:
    """Every icon once for each class, most typical first."""
    icons = analysis.icons
    facts = pd.DataFrame(
        {
            "name": [entry.name for entry in icons.entries],
            "image": [entry.image for entry in icons.entries],
            "own_class": [entry.label for entry in icons.entries],
            "duplicate_group": icons.groups,
            "fold": analysis.model.folds,
        }
    )
    lists = [
        facts.assign(**{"class": finding.label}, score=finding.scores.round(4), in_class=finding.member)
        .iloc[finding.order]
        .assign(rank=np.arange(1, len(facts) + 1))
        for finding in analysis.strongest_first
    ]
    columns = ["class", "rank", "score", "name", "image", "own_class", "in_class", "duplicate_group", "fold"]
    return pd.concat(lists, ignore_index=True)[columns]


def skipped_table(icons: IconSet) -> pd.DataFrame:
    rows = [(entry.row, entry.name, entry.image, entry.label, entry.problem) for entry in icons.skipped]
    return pd.DataFrame(rows, columns=["row", "name", "image", "class", "reason"])


def with_plain_booleans(table: pd.DataFrame) -> pd.DataFrame:
    """For CSV: true and false, not Python's True and False."""
    return table.assign(**{name: np.where(table[name], "true", "false") for name in table.select_dtypes(bool)})
