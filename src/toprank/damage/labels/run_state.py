"""The ranking that the last run delivered and the labels behind it, from which labelling carries on."""

import io
import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.core import Mask, Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.labels.merging import FileLabels, LabelSet
from toprank.damage.workspace import Workspace
from toprank.errors import InputError

MIN_LABELS_ON_NEW_GROUND = 20
_CELLS_PER_DEGREE = 1000
_UNREADABLE = (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class RunState:
    scores: Values
    trained_on: Values
    from_files: FileLabels
    picked: Mask
    """The labels that were evidently picked from the top of a list."""
    arrival: NDArray[np.intp]
    """For each building: 0 if the first run ranked its ground, 1 if the next to add any ground did, and so on."""

    @staticmethod
    def path(run: str | Path) -> Path:
        """In the cache and not in the store, so that the next run replaces it."""
        return Workspace(run).cache / "run_state.npz"

    @classmethod
    def following(
        cls, run: Path, features: BuildingFeatures, scores: Values, labels: LabelSet, picked: Mask
    ) -> "RunState":
        """The state that follows the one now in `run`."""
        cells, ranked, earlier = _cells(features), ~np.isnan(scores), pd.Series([], dtype=int)
        with suppress(*_UNREADABLE), np.load(cls.path(run)) as saved:
            earlier = pd.Series(saved["cell_arrival"], saved["cells"])
        arrival = earlier.reindex(cells, fill_value=earlier.to_numpy().max(initial=-1) + 1).to_numpy()
        return cls(scores, labels.values, labels.from_files, picked, np.where(ranked, arrival, -1))

    def unlabelled_ground(self, labels: LabelSet) -> Mask:
        """The buildings on ground that a later run added, while it has few labels and other ground has some."""
        groups = self.arrival + 1
        buildings, answers = np.bincount(groups), np.bincount(groups, labels.done)
        lacking = (buildings > MIN_LABELS_ON_NEW_GROUND) & (answers < MIN_LABELS_ON_NEW_GROUND)
        return np.asarray((self.arrival > 0) & (lacking & (answers < answers.sum()))[groups])

    def notes(self, labels: LabelSet) -> list[str]:
        new = self.unlabelled_ground(labels)
        note = (
            f"New ground has {labels.done[new].sum()} of the {MIN_LABELS_ON_NEW_GROUND} labels that it needs. Until "
            "then, the labelling page and `toprank damage suggest` ask for labels there."
        )
        return [note] if new.any() else []

    def save(self, run: Path, features: BuildingFeatures) -> None:
        self.path(run).parent.mkdir(exist_ok=True)
        ranked = self.arrival >= 0
        cells, first = np.unique(_cells(features)[ranked], return_index=True)
        np.savez(
            self.path(run),
            allow_pickle=False,
            features=features.folder.name,
            scores=self.scores,
            trained_on=self.trained_on,
            from_files=np.frombuffer(self.from_files.records.to_parquet(), np.uint8),
            picked=self.picked,
            arrival=self.arrival,
            cells=cells,
            cell_arrival=self.arrival[ranked][first],
        )

    @classmethod
    def open(cls, run: str | Path, features: BuildingFeatures) -> "RunState":
        unfinished = InputError(f"The ranking in {run} is not whole. Run `toprank damage rank` into it again.")
        count = len(features.buildings)
        try:
            with np.load(cls.path(run)) as saved:
                if saved["features"] != features.folder.name or len(saved["scores"]) != count:
                    raise unfinished
                from_files = FileLabels.from_records(pd.read_parquet(io.BytesIO(saved["from_files"])), count)
                return cls(saved["scores"], saved["trained_on"], from_files, saved["picked"], saved["arrival"])
        except _UNREADABLE as error:
            raise unfinished from error

    @classmethod
    def last(cls, run: str | Path, features: BuildingFeatures) -> "RunState | None":
        """That of the last run, if it ranked these same features."""
        with suppress(InputError):
            return cls.open(run, features)
        return None


def last_options(run: str | Path) -> dict[str, Any]:
    """The `inputs` and `settings` of the last run's summary.json, or none before a first run."""
    try:
        summary = json.loads(Path(run, "summary.json").read_bytes())
        return {**summary["inputs"], **summary["settings"]}
    except (*_UNREADABLE, TypeError):
        return {}


def _cells(features: BuildingFeatures) -> NDArray[np.int64]:
    """Squares of about 100 m, which name the same ground whatever the footprints and the imagery."""
    degrees = np.nan_to_num(features.buildings[["longitude", "latitude"]].to_numpy(float), posinf=0, neginf=0)
    east, north = np.floor(degrees * _CELLS_PER_DEGREE).astype(np.int64).T
    return np.asarray(east * 2**32 + north)
