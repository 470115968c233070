"""What an analysis leaves behind for scoring new logos."""

import json
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from toprank.designs import features
from toprank.designs.duplicates import fingerprints, known_copies
from toprank.designs.features import Projection
from toprank.designs.sources import MODEL_FILE
from toprank.errors import InputError
from toprank.progress import Progress

if TYPE_CHECKING:
    from toprank.designs.analysis import Analysis

_VERSION = 1


@dataclass(frozen=True)
class ClassScore:
    """Where a logo falls in one class's held-out ranking."""

    label: str
    percentile: float | None
    """Among all the known icons: 100 is the most typical of the class. None if the class's optimum is zero."""
    among_members: float | None
    trend: bool


@dataclass(frozen=True)
class Neighbour:
    similarity: float
    """A cosine: 1 for the same picture."""
    name: str
    label: str
    image: str


@dataclass(frozen=True)
class LogoScore:
    image: Path
    classes: list[ClassScore]
    similar: list[Neighbour]
    copy_of: str | None
    """The name of the known icon with the same design."""


@dataclass(frozen=True)
class Model:
    about: dict[str, Any]
    projection: Projection
    weights: NDArray[np.float32]
    offsets: NDArray[np.float64]
    scores: NDArray[np.float64]
    members: NDArray[np.bool_]
    folds: NDArray[np.intp]
    embeddings: NDArray[np.float16]
    fingerprints: NDArray[np.uint8]

    def score(self, paths: list[Path], pixels: NDArray[np.uint8], similar: int, progress: Progress) -> list[LogoScore]:
        rows, embeddings = self.projection.project(features.extract_features(pixels, self.about["features"], progress))
        known = _unit(self.embeddings.astype(np.float32))
        results = []
        copies = known_copies(self.fingerprints, fingerprints(pixels))
        for path, row, embedding, found in zip(paths, rows, _unit(embeddings), copies, strict=True):
            cosines = (known @ embedding).clip(-1, 1)
            near = np.flatnonzero(cosines >= np.quantile(cosines, max(1 - similar / len(known), 0), method="lower"))
            closest = near[np.argsort(-cosines[near], kind="stable")]
            # A known design is scored only by the rankers that never saw it, as it was in the report.
            folds = slice(None) if found is None else self.folds[[found]]
            neighbours = [Neighbour(round(float(cosines[i]), 3), *self.about["icons"][i]) for i in closest[:similar]]
            copy_of = None if found is None else self.about["icons"][found][0]
            results.append(LogoScore(path, self._class_scores(row, folds), neighbours, copy_of))
        return results

    @cached_property
    def _sorted(self) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
        """For each class, the scores of all the icons and of its own."""
        return [
            (np.sort(scores), np.sort(scores[own])) for scores, own in zip(self.scores.T, self.members.T, strict=True)
        ]

    def _class_scores(self, row: NDArray[np.float32], folds: slice | NDArray[np.intp]) -> list[ClassScore]:
        by_fold = self.weights[folds] @ row + self.offsets[folds]
        class_scores = []
        for column, (label, trend) in enumerate(self.about["classes"]):
            shares = (np.searchsorted(scores, by_fold[:, column]) / len(scores) for scores in self._sorted[column])
            ranked = self.weights[folds, column].any()
            overall, own = (round(100 * float(share.mean()), 1) if ranked else None for share in shares)
            class_scores.append(ClassScore(label, overall, own, trend))
        return sorted(class_scores, key=lambda class_score: -(class_score.percentile or 0))


_ARRAYS = ("weights", "offsets", "scores", "members", "folds", "short_rows", "fingerprints")
"""The stored keys, in the order of the fields of `Model`."""


def save_model(analysis: "Analysis", path: Path) -> None:
    about = {
        "version": _VERSION,
        "features": analysis.settings.features,
        "features_version": features.VERSION,
        "classes": [(finding.label, finding.trend) for finding in analysis.findings],
        "icons": [(entry.name, entry.label, entry.image) for entry in analysis.icons.entries],
    }
    held_out = analysis.held_out
    np.savez(
        path,
        about=np.frombuffer(json.dumps(about).encode(), np.uint8),
        weights=held_out.weights.astype(np.float32),
        offsets=held_out.offsets,
        scores=held_out.scores,
        members=np.column_stack([finding.member for finding in analysis.findings]),
        folds=held_out.folds,
        short_rows=analysis.embeddings.astype(np.float16),
        fingerprints=analysis.icons.fingerprints,
        mean=analysis.projection.mean,
        scale=analysis.projection.scale,
        axes=analysis.projection.axes,
        compressed=analysis.projection.compressed,
    )


def load_model(folder: Path) -> Model:
    path = folder / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{folder} holds no analysis. Give the `out` folder of `toprank designs analyze`.")
    try:
        with np.load(path, allow_pickle=False) as saved:
            about = json.loads(saved["about"].tobytes())
            if about["version"] > _VERSION:
                raise InputError(f"{path} was made by a newer toprank. Upgrade, or run the analysis again.")
            if about["features_version"] != features.VERSION:
                raise InputError(f"{path} was made with another version of the features. Run the analysis again.")
            projection = Projection(saved["mean"], saved["scale"], saved["axes"], bool(saved["compressed"]))
            return Model(about, projection, *(saved[name] for name in _ARRAYS))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged. Run the analysis again.") from error


def _unit(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))
