"""What has changed since the last run into the same folder."""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.outputs.map_classes import TOP_TENTH, classify
from toprank.damage.outputs.table import numbers
from toprank.io.files import FORMULA_GUARD

NEW_GROUND, ROSE, FELL = "new ground", "rose", "fell"
CONFIRMED, CLEARED, WITHDRAWN = "confirmed destroyed", "labelled not destroyed", "label withdrawn"
NO_LONGER_ASSESSED, REMOVED = "no longer assessed", "removed"
_KEPT_FILES = ("buildings.csv", "inspection.csv", "inspection.html", "summary.json")
_COLUMNS = {"id": "str", "rank": "Int64", "label": "Int8", "longitude": "float64", "latitude": "float64"}
_MIN_RATIO, _MIN_PLACES = 2, 10
"""A smaller move is the ordinary jitter of a refit."""
_NOMINAL_SIDE_METRES = 10


@dataclass(frozen=True)
class Changes:
    table: pd.DataFrame
    """One row for each change to a building, indexed by its row of the input, or -1."""
    since: str
    """When the last run was made."""
    run: Path

    @classmethod
    def since_last_run(cls, run: Path, table: pd.DataFrame, notes: list[str]) -> "Changes | None":
        if not (run / "summary.json").exists():
            return None
        try:
            since = str(json.loads((run / "summary.json").read_bytes())["created"])
            before = pd.read_csv(
                run / "buildings.csv", usecols=list(_COLUMNS), dtype={"id": "str"}, keep_default_na=False, na_values=""
            ).astype(_COLUMNS)
        except (OSError, ValueError, KeyError, TypeError):
            notes.append("The last run's buildings.csv is missing or was edited, so what has changed is not known.")
            return None
        guarded = before["id"].str.contains("'", regex=False)
        before.loc[guarded, "id"] = before["id"][guarded].str.replace(FORMULA_GUARD, "", regex=True)
        return cls(_compared(before, table), since, run)

    @property
    def folder(self) -> str:
        """Where in the RUN the last run's lists are kept."""
        return "earlier/" + re.sub(r"\W", "-", self.since[:19])

    @property
    def summary(self) -> dict[str, Any]:
        counts = self.table["change"].value_counts(sort=False).to_dict()
        return {"since": self.since, "earlier_list": self.folder, "counts": counts}

    def of_kind(self, change: str) -> pd.DataFrame:
        return self.table[self.table["change"] == change]

    def keep_earlier_list(self, folder: Path) -> None:
        (folder / self.folder).mkdir(parents=True)
        for name in _KEPT_FILES:
            if (self.run / name).exists():
                shutil.copyfile(self.run / name, folder / self.folder / name)


def _compared(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    # Buildings are recognised by id and place together, since new footprints may come with the old ids.
    found = BuildingIndex(now.assign(side=_NOMINAL_SIDE_METRES)).find(before.assign(side=_NOMINAL_SIDE_METRES))
    was = before[found >= 0].set_axis(now.index[found[found >= 0]])
    was = was[~was.index.duplicated()].reindex(now.index)
    rank, old_rank, label, old_label = (numbers(each[name]) for name in ("rank", "label") for each in (now, was))

    # Among the buildings that both runs ranked, so that new ground above a building is not taken for its fall.
    both = ~np.isnan(rank + old_rank)
    place, old_place = (pd.Series(np.where(both, each, np.nan)).rank().to_numpy() for each in (rank, old_rank))

    def moved_up(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.asarray((classify(end) <= TOP_TENTH) & (start >= _MIN_RATIO * end) & (start >= end + _MIN_PLACES))

    kinds = {
        CONFIRMED: (label == 1) & (old_label != 1),
        NEW_GROUND: (rank > 0) & np.isnan(old_rank),
        ROSE: moved_up(old_place, place) & (rank < old_rank),
        FELL: moved_up(place, old_place) & (rank > old_rank),
        CLEARED: (label == 0) & (old_label != 0),
        WITHDRAWN: np.isnan(label) & ~np.isnan(old_label),
        NO_LONGER_ASSESSED: np.isnan(rank) & (old_rank > 0),
    }
    earlier = {"rank": "previous_rank", "label": "previous_label"}
    rows = now.filter([*_COLUMNS, "status", "district"]).join(was[list(earlier)].rename(columns=earlier))
    removed = before[found < 0].rename(columns=earlier).assign(change=REMOVED)
    parts = [rows[mask].assign(change=kind) for kind, mask in kinds.items()]
    changes = pd.concat([*parts, removed.set_axis([-1] * len(removed))])
    first = ["id", "change", "rank", "previous_rank", "label", "previous_label"]
    return changes[[*first, *changes.columns.drop(first)]]
