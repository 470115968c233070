"""The last run's scores and the labels behind them, from which labelling carries on."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.labels.merging import FileLabels
from toprank.damage.workspace import Workspace
from toprank.errors import InputError


@dataclass(frozen=True)
class RunState:
    scores: Values
    trained_on: Values
    supplied: FileLabels

    @staticmethod
    def path(run: str | Path) -> Path:
        """In the cache and not in the store, so that the next run replaces it."""
        return Workspace(run).cache / "published.npz"

    def save(self, run: Path, features: BuildingFeatures) -> None:
        self.path(run).parent.mkdir(exist_ok=True)
        arrays = {"scores": self.scores, "trained_on": self.trained_on, **vars(self.supplied)}
        np.savez(self.path(run), allow_pickle=False, features=features.folder.name, **arrays)

    @classmethod
    def open(cls, run: str | Path, features: BuildingFeatures) -> "RunState":
        unfinished = InputError(f"The ranking in {run} is not whole. Run `toprank damage rank` into it again.")
        try:
            with np.load(cls.path(run)) as saved:
                if saved["features"] != features.folder.name or len(saved["scores"]) != len(features.buildings):
                    raise unfinished
                supplied = FileLabels(saved["values"], saved["listed"], saved["model_selected"])
                return cls(saved["scores"], saved["trained_on"], supplied)
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise unfinished from error
