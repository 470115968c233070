"""The network of the paper's Fig. 3 and the 2D baselines of its Table 1, with inference on ONNX Runtime."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.cnn3d.chips import SIDE, Chips
from toprank.encoder.runtime import open_session

Floats = NDArray[np.float32]
Weights = dict[str, Floats]

KERNEL = 5
FILTERS = (5, 10, 20, 20, 20)
POOLED = (False, True, False, True, True)
POOL = (1, 2, 2)
DENSE_LAYERS = 3
PIXEL_MEAN, PIXEL_STD = 115, 55
_BATCH = 16


class Form(StrEnum):
    """How the two dates enter the network: cases 0 to 3 of the paper."""

    POST = "post only"
    DIFFERENCE = "difference"
    STACKED = "six channels"
    TEMPORAL = "3D"


def weight_shapes(form: Form) -> dict[str, tuple[int, ...]]:
    """Kernels are (outputs, inputs, time, height, width), as in PyTorch's Conv3d."""
    steps = 2 if form is Form.TEMPORAL else 1
    inputs = (6 if form is Form.STACKED else 3, *FILTERS)
    shapes: dict[str, tuple[int, ...]] = {
        f"conv{layer}": (outputs, inputs[layer], 1 if layer else steps, KERNEL, KERNEL)
        for layer, outputs in enumerate(FILTERS)
    }
    # The 2D networks have half the features, so twice the hidden units give them as many parameters.
    widths = (steps * FILTERS[-1] * (SIDE >> sum(POOLED)) ** 2, 512 // steps, 10, 1)
    shapes |= {f"dense{layer}": (widths[layer + 1], widths[layer]) for layer in range(DENSE_LAYERS)}
    return shapes | {f"{name}_bias": shape[:1] for name, shape in shapes.items()}


def initial_weights(form: Form, random: np.random.Generator) -> Weights:
    """He's initialisation, with zero biases."""
    weights = {
        name: (random.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape) * (len(shape) > 1)).astype(np.float32)
        for name, shape in weight_shapes(form).items()
    }
    if form is Form.TEMPORAL:
        # Both time steps then start as the same filters on one date each, which learns faster than a random blend.
        weights["conv0"] *= np.array([math.sqrt(2), 0], np.float32)[:, None, None]
    return weights


def network_input(form: Form, chips: Chips | Floats) -> Floats:
    """Standardised pixels, as (batch, channels, time, height, width)."""
    pixels = np.asarray((chips.astype(np.float32) - PIXEL_MEAN) / PIXEL_STD, np.float32)
    pre, post = pixels[:, :1], pixels[:, 1:]
    match form:
        case Form.POST:
            frames = post
        case Form.DIFFERENCE:
            frames = post - pre
        case Form.STACKED:
            frames = np.concatenate([pre, post], axis=-1)
        case Form.TEMPORAL:
            # Time is padded at its end: the first step sees (pre, post), and the second (post, zeros).
            frames = np.concatenate([pre, post, np.zeros_like(post)], axis=1)
    # The channels stay last in memory, where PyTorch trains a third faster.
    return np.moveaxis(frames, -1, 1)


@dataclass(frozen=True)
class Network:
    """Trained weights. A saved model has only those of the convolutions."""

    form: Form
    weights: Weights

    def features(self, chips: Chips) -> Floats:
        """The last feature maps, flattened in the order (height, width, channels, time)."""
        batches = (network_input(self.form, chips[start : start + _BATCH]) for start in range(0, len(chips), _BATCH))
        maps = np.concatenate([self._session.run(None, {"pixels": batch})[0] for batch in batches])
        return maps.transpose(0, 3, 4, 1, 2).reshape(len(chips), -1)

    @cached_property
    def _session(self) -> Any:
        # Slow to import, and every ranking imports this module.
        from onnx import TensorProto, helper, numpy_helper

        nodes, maps = [], "pixels"
        for layer, pooled in enumerate(POOLED):
            inputs = [maps, f"conv{layer}", f"conv{layer}_bias"]
            nodes.append(helper.make_node("Conv", inputs, [f"linear{layer}"], pads=[0, KERNEL // 2, KERNEL // 2] * 2))
            nodes.append(helper.make_node("Relu", [f"linear{layer}"], [maps := f"relu{layer}"]))
            if pooled:
                nodes.append(
                    helper.make_node("MaxPool", [maps], [maps := f"pool{layer}"], kernel_shape=POOL, strides=POOL)
                )
        graph = helper.make_graph(
            nodes,
            "cnn3d",
            [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, [None] * 5)],
            [helper.make_tensor_value_info(maps, TensorProto.FLOAT, [None] * 5)],
            [numpy_helper.from_array(values, name) for name, values in self.weights.items() if "conv" in name],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return open_session(model.SerializeToString())
