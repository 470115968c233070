"""The fitted rankers, and all else that an analysis leaves in model.npz for scoring new logos."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from toprank.designs.duplicates import fingerprint_picture
from toprank.designs.features import Matrix, Pixels, Projection, extract_features, features_version
from toprank.designs.sources import MODEL_FILE
from toprank.designs.traits import Contrast
from toprank.errors import InputError
from toprank.progress import no_progress

_VERSION = 2
"""Format 1 has no thumbnails, traits, strengths, contrasts or priors, and its rows are not normalised."""
_SEPARATION = 0.5
"""How far a class's mean score lies above the others', in standard deviations: an AUC of 0.64."""


@dataclass(frozen=True)
class FoldRankers:
    """One linear ranker for each cross-validation fold and class."""

    weights: NDArray[np.floating]
    """(folds, classes, features). With `offsets`, in standard deviations above the other classes' training mean."""
    offsets: NDArray[np.float64]
    priors: NDArray[np.float64] | None
    """(folds, classes): each class's share, if the classes compete for an icon."""

    def scores(self, rows: Matrix, folds: Sequence[int]) -> NDArray[np.float64]:
        """(folds, rows, classes)."""
        chosen = list(folds)
        scores = np.asarray(rows @ self.weights[chosen].swapaxes(1, 2) + self.offsets[chosen, None])
        if self.priors is None:
            return scores
        # By Bayes's rule, an icon is less likely to be of one class when it is very typical of another.
        priors = self.priors[chosen, None]
        others = 1 - np.eye(priors.shape[-1])
        likelihoods = np.exp(_SEPARATION * scores.clip(-100, 100))
        rest = np.log((priors * likelihoods) @ others / (priors @ others)) / _SEPARATION
        return np.where(self.weights[chosen, None].any(axis=3), scores - rest, scores)


@dataclass(frozen=True)
class RankedClass:
    label: str
    trend: bool
    strength: str | None
    contrasts: list[Contrast]


@dataclass(frozen=True)
class Model:
    features: list[str]
    keep_photographs: bool
    classes: list[RankedClass]
    icons: list[tuple[str, str, str]]
    """The name, class and image of each known icon."""
    projection: Projection
    rankers: FoldRankers
    scores: NDArray[np.float64]
    members: NDArray[np.bool_]
    folds: NDArray[np.intp]
    embeddings: NDArray[np.float16]
    fingerprints: NDArray[np.uint8]
    traits: list[list[str]]
    thumbnails: list[NDArray[np.uint8]]
    """JPEG files."""

    def folds_for(self, known: int | None) -> list[int]:
        """A known design is scored only by the rankers that never saw it, and a new one by all."""
        return list(range(len(self.rankers.weights))) if known is None else [int(self.folds[known])]

    def score_pixels(self, icons: Pixels, folds: list[int]) -> NDArray[np.float64]:
        """(icons, classes), averaged over the folds."""
        rows, _ = self.projection.project(extract_features(icons, self.features, no_progress))
        return np.asarray(self.rankers.scores(rows, folds).mean(axis=0))

    def picture(self, icon: int) -> Image.Image:
        if not self.thumbnails:
            return fingerprint_picture(self.fingerprints[icon])
        try:
            return Image.open(io.BytesIO(self.thumbnails[icon].tobytes()), formats=["JPEG"]).convert("RGB")
        except (OSError, IndexError) as error:
            raise InputError(f"{MODEL_FILE} is damaged. Run the analysis again.") from error


def thumbnails_of(icons: Pixels) -> list[NDArray[np.uint8]]:
    files = [io.BytesIO() for _ in icons]
    for icon, file in zip(icons, files, strict=True):
        Image.fromarray(icon).save(file, "JPEG", quality=90, subsampling=0)
    return [np.frombuffer(file.getvalue(), np.uint8) for file in files]


def save_model(model: Model, path: Path) -> None:
    about = {
        "version": _VERSION,
        "features": model.features,
        "features_version": features_version(model.features),
        "keep_photographs": model.keep_photographs,
        "classes": [
            (each.label, each.trend, each.strength, [(c.trait, c.in_class, c.elsewhere) for c in each.contrasts])
            for each in model.classes
        ],
        "icons": model.icons,
        "traits": model.traits,
    }
    arrays: dict[str, Any] = {
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "weights": model.rankers.weights.astype(np.float32),
        "offsets": model.rankers.offsets,
        "priors": model.rankers.priors,
        "scores": model.scores,
        "members": model.members,
        "folds": model.folds,
        "short_rows": model.embeddings,
        "fingerprints": model.fingerprints,
        "thumbnails": np.concatenate(model.thumbnails),
        "thumbnail_ends": np.cumsum(list(map(len, model.thumbnails))),
        "mean": model.projection.mean,
        "scale": model.projection.scale,
        "axes": model.projection.axes,
        "compressed": model.projection.compressed,
        "unit_length": model.projection.unit_length,
    }
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})


def load_model(folder: Path) -> Model:
    path = folder / MODEL_FILE
    if not path.is_file():
        raise InputError(f"{folder} holds no analysis. Give the `out` folder of `toprank designs analyze`.")
    try:
        with np.load(path, allow_pickle=False) as saved:
            about = json.loads(saved["about"].tobytes())
            if about["version"] > _VERSION:
                raise InputError(f"{path} was made by a newer toprank. Upgrade, or run the analysis again.")
            if about["features_version"] != features_version(about["features"]):
                raise InputError(f"{path} was made with another version of the features. Run the analysis again.")
            if about["version"] == 1:
                about["classes"] = [(label, trend, None, []) for label, trend in about["classes"]]
                about |= {"keep_photographs": False, "traits": [[] for _ in about["icons"]]}
            thumbnails = np.split(saved["thumbnails"], saved["thumbnail_ends"][:-1]) if "thumbnails" in saved else []
            return Model(
                features=about["features"],
                keep_photographs=about["keep_photographs"],
                classes=[
                    RankedClass(label, trend, strength, [Contrast(*each) for each in contrasts])
                    for label, trend, strength, contrasts in about["classes"]
                ],
                icons=about["icons"],
                projection=Projection(
                    saved["mean"],
                    saved["scale"],
                    saved["axes"],
                    bool(saved["compressed"]),
                    bool(saved.get("unit_length")),
                ),
                rankers=FoldRankers(saved["weights"], saved["offsets"], saved.get("priors")),
                scores=saved["scores"],
                members=saved["members"],
                folds=saved["folds"],
                embeddings=saved["short_rows"],
                fingerprints=saved["fingerprints"],
                traits=about["traits"],
                thumbnails=thumbnails,
            )
    except InputError:
        raise
    except (ValueError, KeyError, IndexError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged. Run the analysis again.") from error
