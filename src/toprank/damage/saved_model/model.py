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
from toprank.damage.features.pooling import PRE, STAGES, Block, FeatureLayout
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.imagery.scene import Role
from toprank.damage.ranking.heads import Head
from toprank.damage.ranking.scorer import Model
from toprank.damage.saved_model.container import Arrays, damaged, read_model_file, write_model_file
from toprank.encoder import ENCODER_VERSION, STAGE_CHANNELS
from toprank.errors import InputError

DEFAULT, CNN3D = "default", "cnn3d"

_DATES: dict[str, tuple[Role, ...]] = {"paired": ("post", "pre"), "post_only": ("post",)}
"""The heads of a model, with the dates that each reads."""
_PIXEL_SIZE_RATIO = 2
_MARGIN_DEGREES = 0.001
_FORMAT_1_SUMMARY_GAINS = np.array([4, 4, 5], np.float32)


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

    @property
    def stages(self) -> int:
        """Of the encoder, which its heads read."""
        wide = any(head and len(head.own) > PRE.stop for head in (self.heads.paired, self.heads.post_only))
        return len(STAGE_CHANNELS) if wide else STAGES

    def save(self, path: Path) -> None:
        # Every key is written out, since stored files outlive the names in this code.
        origin = self.origin
        facts = {
            "method": self.method,
            "toprank": __version__,
            "encoder": ENCODER_VERSION,
            "pixel_size": origin.pixel_size,
            "bands": origin.bands,
            "destroyed": origin.destroyed,
            "intact": origin.intact,
            "bounds": origin.bounds,
        }
        arrays: dict[str, Any] = {}
        for name, head in (("paired", self.heads.paired), ("post_only", self.heads.post_only)):
            if head:
                arrays |= {f"{name}.summaries": head.summaries, f"{name}.effective_n": head.effective_n}
                for block, columns in FeatureLayout().columns.items():
                    if block.date in _DATES[name]:
                        arrays[_key(name, "own", block)], arrays[_key(name, "context", block)] = (
                            head.own[columns],
                            head.context[columns],
                        )
        if self.cnn:
            svm = self.cnn.head
            facts |= {"kernel": svm.kernel.name.value, "gamma": svm.kernel.gamma}
            arrays |= {
                "svm.mean": svm.mean,
                "svm.spread": svm.spread,
                "svm.support": svm.support,
                "svm.coefficients": svm.coefficients,
                "svm.offset": svm.offset,
            }
            arrays |= {f"network.{name}": self.cnn.network.weights[name] for name in _convolution_shapes()}
        write_model_file(path, facts, arrays)

    @classmethod
    def load(cls, path: Path) -> "SavedModel":
        version, facts, arrays = read_model_file(path)
        try:
            if facts["encoder"] != ENCODER_VERSION:
                raise _other_features(path)
            arrays = _from_format_1(arrays) if version == 1 else arrays
            west, south, east, north = map(float, facts["bounds"])
            counts = int(facts["destroyed"]), int(facts["intact"])
            origin = Origin(float(facts["pixel_size"]), str(facts["bands"]), *counts, (west, south, east, north))
            heads = Model(_head(path, arrays, "paired"), _head(path, arrays, "post_only"))
            model = cls(origin, heads, None if facts["method"] == DEFAULT else _cnn(path, facts, arrays))
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise damaged(path, "a part of it is missing or wrong") from error
        counted = [head.effective_n for head in (heads.paired, heads.post_only) if head]
        finite = all(np.isfinite(values).all() for values in arrays.values())
        if not (finite and heads.post_only and all(0 < value < math.inf for value in (origin.pixel_size, *counted))):
            raise damaged(path, "a part of it is missing or wrong")
        return model


def _key(head: str, part: str, block: Block) -> str:
    return f"{head}.{part}.{block.date}.{block.pooling}.{block.stage}"


def _head(path: Path, arrays: Arrays, name: str) -> Head | None:
    """A block of features that the file has no weights for gets zeros."""
    if f"{name}.effective_n" not in arrays:
        return None
    layout = FeatureLayout(len(STAGE_CHANNELS))
    stored = {
        block: columns
        for block, columns in layout.columns.items()
        if _key(name, "own", block) in arrays and block.date in _DATES[name]
    }
    own, context = np.zeros((2, max(columns.stop for columns in stored.values())), np.float32)
    for block, columns in stored.items():
        weights = arrays[_key(name, "own", block)], arrays[_key(name, "context", block)]
        if any(each.shape != own[columns].shape for each in weights):
            raise _other_features(path)
        own[columns], context[columns] = weights
    return Head(
        own, context, _parts(path, arrays, name, {"summaries": (3,)})["summaries"], arrays[f"{name}.effective_n"].item()
    )


def _from_format_1(arrays: Arrays) -> Arrays:
    """Format 1 pooled three stages narrowly, and has each head's weights in one array: post, pre, then difference.

    The pooled difference is no longer a feature: it added nothing to the change, which has a weight of its own.
    """
    migrated = {key: values for key, values in arrays.items() if not key.startswith(tuple(_DATES))}
    for name, dates in _DATES.items():
        if f"{name}.evidence" not in arrays:
            continue
        ends = np.cumsum(STAGE_CHANNELS * len(dates))
        blocks = [Block(date, "narrow", stage) for date in dates for stage in range(len(STAGE_CHANNELS))]
        for part in ("own", "context"):
            weights = np.split(arrays[f"{name}.{part}"], ends)[:-1]
            migrated |= {_key(name, part, block): values for block, values in zip(blocks, weights, strict=True)}
        summaries = np.pad(arrays[f"{name}.summaries"], (0, 3 - len(arrays[f"{name}.summaries"])))
        migrated |= {
            f"{name}.summaries": summaries * _FORMAT_1_SUMMARY_GAINS,
            f"{name}.effective_n": arrays[f"{name}.evidence"],
        }
    return migrated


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
    return "grey" if features.observations["is_grey"][features.seen_parts].mean() > 0.5 else "RGB"
