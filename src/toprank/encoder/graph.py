"""Builds the encoder's ONNX graph from ResNet-18's weights.

The graph is written twice from one description: in float32 to measure each activation's range on generated
pictures, then in integers. No user's picture takes part, so every machine gets the same encoder.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from toprank.encoder.runtime import open_session

Weights = Mapping[str, NDArray[np.float32]]

_PIXEL_MEAN = np.array([0.485, 0.456, 0.406]) * 255
_PIXEL_SPREAD = np.array([0.229, 0.224, 0.225]) * 255
_PIXEL_ZERO = 116
# Without VNNI, x86 sums two byte products in 16 bits, which full 8-bit weights would overflow.
_WEIGHT_LIMIT = 63
_CLIPPED_SHARE = 1e-5


def build_model(weights: Weights) -> onnx.ModelProto:
    measuring = _Graph(weights, ranges=None)
    _resnet(measuring)
    model = measuring.model(measuring.activations, TensorProto.FLOAT)
    session = open_session(model.SerializeToString())
    values = session.run(None, {"images": dead_leaves(count=12, size=128)})
    ranges = {
        name: _rounded(np.quantile(value, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE]))
        for name, value in zip(measuring.activations, values, strict=True)
    }
    graph = _Graph(weights, ranges)
    stages = [graph.node("Transpose", [stage], f"{stage}.nhwc", perm=[0, 2, 3, 1]) for stage in _resnet(graph)]
    return graph.model(stages, TensorProto.UINT8)


def for_inference(path: Path, stages: int) -> onnx.ModelProto:
    """The model's first stages, with an input of 2 x 2 pixels as 12 channels.

    The maps are the same, but ONNX Runtime has a direct convolution only for channels in fours.
    """
    whole = onnx.load(path)
    outputs = [output.name for output in whole.graph.output[:stages]]
    model = onnx.utils.Extractor(whole).extract_model(["images"], outputs)
    stem = next(node for node in model.graph.node if node.op_type == "QLinearConv")
    weights = next(each for each in model.graph.initializer if each.name == stem.input[3])
    kernel = np.pad(numpy_helper.to_array(weights), [(0, 0), (0, 0), (1, 0), (1, 0)])
    kernel = kernel.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
    weights.CopyFrom(numpy_helper.from_array(kernel, weights.name))
    del stem.attribute[:]
    stem.attribute.append(helper.make_attribute("pads", [2, 2, 1, 1]))
    model.graph.input[0].type.tensor_type.shape.dim[3].dim_value = 12
    return model


def dead_leaves(count: int, size: int) -> NDArray[np.uint8]:
    """Overlapping rectangles of power-law sizes, which have the edges and scales of photographs."""
    # Of NumPy's generators, only this one promises the same numbers in every version.
    random = np.random.RandomState(0)
    rows, columns = np.mgrid[:size, :size]
    pictures = np.full((count, size, size, 3), 128.0)
    for picture in pictures:
        saturation = random.uniform(5, 45)
        for radius in np.sort(np.minimum(2 / random.uniform(size=250) ** 0.8, size / 2))[::-1]:
            row, column, angle = random.uniform(0, [size, size, np.pi])
            along = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
            across = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
            leaf = (np.abs(along) < radius) & (np.abs(across) < radius * random.uniform(0.2, 1))
            picture[leaf] = random.uniform(10, 245) + random.normal(0, saturation, 3)
        picture += random.normal(0, 3, picture.shape)
    return pictures.clip(0, 255).astype(np.uint8)


def _rounded(bounds: NDArray[np.float64]) -> tuple[float, float]:
    """Two digits, so that the last bits of one processor's arithmetic do not make another encoder."""
    low, high = (float(f"{bound:.2g}") for bound in bounds)
    return min(low, 0.0), high


def _resnet(graph: "_Graph") -> list[str]:
    top = graph.max_pool(graph.stem())
    stages = []
    for stage in (1, 2, 3):
        for block in (0, 1):
            name = f"layer{stage}.{block}"
            stride = 2 if stage > 1 and block == 0 else 1
            branch = graph.convolution(top, f"{name}.conv1", f"{name}.bn1", stride, relu=True)
            branch = graph.convolution(branch, f"{name}.conv2", f"{name}.bn2", 1, relu=False)
            if stride == 2:
                top = graph.convolution(top, f"{name}.downsample.0", f"{name}.downsample.1", 2, relu=False)
            top = graph.add(top, branch, name)
        stages.append(top)
    return stages


class _Graph:
    """Emits float operators, or integer ones when given the range of each activation."""

    def __init__(self, weights: Weights, ranges: Mapping[str, tuple[float, float]] | None) -> None:
        self.weights = weights
        self.ranges = ranges
        self.activations: list[str] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.units: dict[str, tuple[float, int]] = {}

    def model(self, outputs: list[str], output_type: int) -> onnx.ModelProto:
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("images", TensorProto.UINT8, ["batch", "height", "width", 3])],
            [helper.make_tensor_value_info(name, output_type, [None] * 4) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def node(self, operator: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def stem(self) -> str:
        """The first convolution on raw bytes, with the pixel normalisation folded in."""
        kernel, bias = self._folded("conv1", "bn1")
        kernel = kernel / _PIXEL_SPREAD[:, None, None]
        bias = bias + np.einsum("oihw,i->o", kernel, _PIXEL_ZERO - _PIXEL_MEAN)
        pixels = self.node("Transpose", ["images"], "pixels", perm=[0, 3, 1, 2])
        self.units[pixels] = (1.0, _PIXEL_ZERO)
        if self.ranges is None:
            pixels = self.node("DequantizeLinear", self._with_unit(pixels), "centred")
        return self._convolve(pixels, kernel, bias, "conv1", stride=2, relu=True)

    def convolution(self, source: str, name: str, norm: str, stride: int, relu: bool) -> str:
        return self._convolve(source, *self._folded(name, norm), name, stride, relu)

    def max_pool(self, source: str) -> str:
        if self.ranges is not None:
            self.units["pooled"] = self.units[source]
        return self.node("MaxPool", [source], "pooled", kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)

    def add(self, left: str, right: str, name: str) -> str:
        if self.ranges is None:
            return self._float_activation("Add", [left, right], name, relu=True)
        inputs = [*self._with_unit(left), *self._with_unit(right), *self._new_unit(name)]
        return self.node("QLinearAdd", inputs, name, domain="com.microsoft")

    def _convolve(
        self, source: str, kernel: NDArray[np.float64], bias: NDArray[np.float64], name: str, stride: int, relu: bool
    ) -> str:
        geometry = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        if self.ranges is None:
            inputs = [source, self.constant(kernel.astype(np.float32)), self.constant(bias.astype(np.float32))]
            return self._float_activation("Conv", inputs, name, relu, **geometry)
        source_step = self.units[source][0]
        # The floor keeps the bias of a dead filter within 32 bits.
        step = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)) / _WEIGHT_LIMIT, np.abs(bias) / source_step / 2**24)
        step = np.maximum(step, 1e-12)
        inputs = [
            *self._with_unit(source),
            self.constant(np.rint(kernel / step[:, None, None, None]).astype(np.int8)),
            self.constant(step.astype(np.float32)),
            self.constant(np.zeros(len(step), np.int8)),
            *self._new_unit(name),
            self.constant(np.rint(bias / step / source_step).astype(np.int32)),
        ]
        # A range that starts at zero makes saturation the ReLU.
        return self.node("QLinearConv", inputs, name, **geometry)

    def _float_activation(self, operator: str, inputs: list[str], name: str, relu: bool, **attributes: Any) -> str:
        self.activations.append(name)
        output = self.node(operator, inputs, f"{name}.linear" if relu else name, **attributes)
        return self.node("Relu", [output], name) if relu else output

    def _folded(self, name: str, norm: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        scale, shift, mean, variance = (
            self.weights[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = scale / np.sqrt(variance + 1e-5)
        return self.weights[f"{name}.weight"] * gain[:, None, None, None], shift - mean * gain

    def _with_unit(self, name: str) -> list[str]:
        step, zero = self.units[name]
        return [name, self.constant(np.float32(step)), self.constant(np.uint8(zero))]

    def _new_unit(self, name: str) -> list[str]:
        assert self.ranges is not None
        low, high = self.ranges[name]
        step = (high - low) / 255
        self.units[name] = (step, round(-low / step))
        return self._with_unit(name)[1:]
