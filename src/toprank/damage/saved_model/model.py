"""What one town's labels taught, in a form that another town's run can check and use."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank import __version__
from toprank.damage.cnn3d.kernels import Kernel, KernelHead, KernelName
from toprank.damage.cnn3d.model import Cnn3d
from toprank.damage.cnn3d.network import Form, Network, weight_shapes
from toprank.damage.core import Values
from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pooling import FEATURES, POST, PRE
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.ranking.heads import Head
from toprank.damage.ranking.scorer import Model
from toprank.damage.saved_model.container import Arrays, damaged, read_model_file, write_model_file
from toprank.encoder import ENCODER_VERSION
from toprank.errors import InputError

DEFAULT, CNN3D = "default", "cnn3d"

_HEAD_SHAPES = {
    "paired": {"own": (FEATURES,), "context": (PRE.stop,), "summaries": (3,)},
    "post_only": {"own": (POST.stop,), "context": (POST.stop,), "summaries": (1,)},
}
_PIXEL_SIZE_RATIO = 2
_MARGIN_DEGREES = 0.001


@dataclass(frozen=True)
class Origin:
    """The imagery and the labels that a model came from."""

    pixel_size: float
    bands: str
    destroyed: int
    intact: int
    bounds: tuple[float, ...]
    """West, south, east and north of the labelled buildings, in degrees."""

    @classmethod
    def of(cls, features: BuildingFeatures, labels: Values) -> "Origin":
        places = _places(features)[~np.isnan(labels)]
        bounds = np.r_[places.min(axis=0) - _MARGIN_DEGREES, places.max(axis=0) + _MARGIN_DEGREES].round(5)
        counts = int((labels == 1).sum()), int((labels == 0).sum())
        return cls(_pixel_size(features), _bands(features), *counts, tuple(bounds.tolist()))

    def covers(self, features: BuildingFeatures) -> NDArray[np.bool_]:
        """The buildings that the model may have been trained on."""
        places = _places(features)
        return np.asarray(((places >= self.bounds[:2]) & (places <= self.bounds[2:])).all(axis=1))

    def require_like(self, features: BuildingFeatures) -> None:
        pixel_size, bands = _pixel_size(features), _bands(features)
        if bands != self.bands or max(pixel_size / self.pixel_size, self.pixel_size / pixel_size) > _PIXEL_SIZE_RATIO:
            raise InputError(
                f"The model expects {self.bands} imagery at about {self.pixel_size:g} m a pixel, and this is {bands} "
                f"at {pixel_size:g} m. Rank without `model`, or use one that was saved on imagery like this."
            )


@dataclass(frozen=True)
class SavedModel:
    origin: Origin
    heads: Model
    """A 3D CNN has only the post-only head here, for buildings with no pre image."""
    cnn: Cnn3d | None = None

    @property
    def method(self) -> str:
        return CNN3D if self.cnn else DEFAULT

    def save(self, path: Path) -> None:
        facts = {"method": self.method, "toprank": __version__, "encoder": ENCODER_VERSION} | vars(self.origin)
        arrays: Arrays = {}
        for name, shapes in _HEAD_SHAPES.items():
            if head := getattr(self.heads, name):
                arrays |= {f"{name}.{part}": getattr(head, part) for part in (*shapes, "evidence")}
        if self.cnn:
            parts = dict(vars(self.cnn.head))
            kernel = parts.pop("kernel")
            facts |= {"kernel": kernel.name.value, "gamma": kernel.gamma}
            arrays |= {f"svm.{name}": values for name, values in parts.items()}
            arrays |= {f"network.{name}": self.cnn.network.weights[name] for name in _convolution_shapes()}
        write_model_file(path, facts, arrays)

    @classmethod
    def load(cls, path: Path) -> "SavedModel":
        facts, arrays = read_model_file(path)
        try:
            if facts["encoder"] != ENCODER_VERSION:
                raise _other_features(path)
            west, south, east, north = map(float, facts["bounds"])
            counts = int(facts["destroyed"]), int(facts["intact"])
            origin = Origin(float(facts["pixel_size"]), str(facts["bands"]), *counts, (west, south, east, north))
            heads = Model(**{name: _head(path, arrays, name) for name in _HEAD_SHAPES})
            model = cls(origin, heads, None if facts["method"] == DEFAULT else _cnn(path, facts, arrays))
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise damaged(path, "a part of it is missing or wrong") from error
        evidence = [head.evidence for head in (heads.paired, heads.post_only) if head]
        finite = all(np.isfinite(values).all() for values in arrays.values())
        if not (finite and heads.post_only and all(0 < value < math.inf for value in (origin.pixel_size, *evidence))):
            raise damaged(path, "a part of it is missing or wrong")
        return model


def _head(path: Path, arrays: Arrays, name: str) -> Head | None:
    if f"{name}.evidence" not in arrays:
        return None
    parts = _parts(path, arrays, name, _HEAD_SHAPES[name])
    return Head(parts["own"], parts["context"], parts["summaries"], arrays[f"{name}.evidence"].item())


def _cnn(path: Path, facts: dict[str, Any], arrays: Arrays) -> Cnn3d:
    network = Network(Form.TEMPORAL, _parts(path, arrays, "network", _convolution_shapes()))
    count, width = arrays["svm.coefficients"].size, weight_shapes(Form.TEMPORAL)["dense0"][1]
    shapes = {"mean": (width,), "spread": (width,), "support": (count, width), "coefficients": (count,)}
    kernel = Kernel(KernelName(facts["kernel"]), float(facts["gamma"]))
    return Cnn3d(network, KernelHead(kernel, **_parts(path, arrays, "svm", shapes), offset=arrays["svm.offset"].item()))


def _parts(path: Path, arrays: Arrays, group: str, shapes: dict[str, Any]) -> Arrays:
    parts = {name: arrays[f"{group}.{name}"].astype(np.float32) for name in shapes}
    if any(parts[name].shape != shape for name, shape in shapes.items()):
        raise _other_features(path)
    return parts


def _convolution_shapes() -> dict[str, tuple[int, ...]]:
    return {name: shape for name, shape in weight_shapes(Form.TEMPORAL).items() if name.startswith("conv")}


def _other_features(path: Path) -> InputError:
    return InputError(
        f"{path} was saved by a version of toprank that describes buildings differently. Use that version, or "
        "make the model again from its labels with `save_model`."
    )


def _places(features: BuildingFeatures) -> NDArray[np.float64]:
    return np.asarray(features.buildings[["longitude", "latitude"]], np.float64)


def _pixel_size(features: BuildingFeatures) -> float:
    """Of the post image over the typical building. Anything finer than the grid is read at the grid's size."""
    sizes = np.array([acquisition.pixel_size for acquisition in features.scene.acquisitions])
    return max(float(np.median(sizes[features.buildings["post"].to_numpy()[features.seen]])), PIXEL_SIZE)


def _bands(features: BuildingFeatures) -> str:
    return "grey" if features.scene.grey else "RGB"
