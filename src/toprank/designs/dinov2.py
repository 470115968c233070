"""DINOv2-small, a self-supervised vision transformer, in 8-bit integers: fetched once and run by ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.encoder.runtime import open_session
from toprank.encoder.session import download_weights
from toprank.io.files import atomic, user_cache

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
VERSION = f"dinov2-small-{REVISION[:8]}-int8-1"
"""Changes whenever the embeddings do. Cached features and saved analyses are keyed by it."""
_GRID, _PATCH, _TRAINED_GRID = 8, 14, 37
_LAYERS, _HEADS = 12, 6
INPUT_SIDE = _GRID * _PATCH
_PIXEL_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_PIXEL_SPREAD = np.array([0.229, 0.224, 0.225], np.float32) * 255
# Without VNNI, x86 sums two byte products in 16 bits, which full 8-bit weights would overflow.
_MAX_WEIGHT = 63
_CONTRIB = "com.microsoft"


class Dinov2:
    """Turns pictures into embeddings. One instance may be called from several threads."""

    def __init__(self) -> None:
        self._session = open_session(prefetch())

    def __call__(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """RGB (batch, INPUT_SIDE, INPUT_SIDE, 3) to (batch, 384): the class token."""
        pixels = ((images - _PIXEL_MEAN) / _PIXEL_SPREAD).reshape(-1, _GRID, _PATCH, _GRID, _PATCH, 3)
        patches = pixels.transpose(0, 1, 3, 5, 2, 4).reshape(len(images), 1, _GRID**2, -1)
        # One at a time: activations are quantised over a whole input, so a batch's pictures would affect each other.
        return np.stack([self._session.run(None, {"patches": one})[0][0, 0] for one in patches])


def prefetch() -> Path:
    """Download and convert the weights unless they are cached, and return the model's path."""
    path = user_cache() / f"{VERSION}.onnx"
    if not path.exists():
        model = _build_model(download_weights(REPOSITORY, REVISION))
        with atomic(path) as scratch:
            scratch.write_bytes(model)
    return path


def _build_model(weights: Mapping[str, NDArray[np.float32]]) -> bytes:
    from onnx import NodeProto, TensorProto, helper, numpy_helper

    nodes: list[NodeProto] = []
    constants: list[TensorProto] = []

    def node(operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                constants.append(numpy_helper.from_array(value, f"constant{len(constants)}"))
            names.append(value if isinstance(value, str) else constants[-1].name)
        nodes.append(helper.make_node(operator, names, [f"value{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def norm(source: str, name: str) -> str:
        return node("LayerNormalization", source, weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon=1e-6)

    def linear(source: str, name: str, gain: NDArray[np.float32] | float = 1.0) -> str:
        matrix, bias = weights[f"{name}.weight"].T * gain, weights[f"{name}.bias"] * gain
        if ".layer.0." in name:  # A few huge activations here would leave the others no precision in 8 bits.
            return node("Add", node("MatMul", source, matrix), bias)
        step = np.abs(matrix).max(axis=0) / _MAX_WEIGHT + 1e-12
        integers = np.rint(matrix / step).astype(np.int8)
        return node("DynamicQuantizeMatMul", source, integers, step, "", bias, domain=_CONTRIB)

    stem, positions = "embeddings.patch_embeddings.projection", weights["embeddings.position_embeddings"]
    width = positions.shape[-1]
    trained = positions[0, 1:].T.reshape(1, width, _TRAINED_GRID, _TRAINED_GRID)
    grid = node("Resize", trained, "", "", np.array([1, width, _GRID, _GRID], np.int64), mode="cubic")
    offsets = node("Transpose", node("Reshape", grid, np.array([1, width, -1], np.int64)), perm=[0, 2, 1])
    tokens = node("MatMul", "patches", weights[f"{stem}.weight"].reshape(width, -1).T)
    tokens = node("Add", tokens, node("Add", offsets, weights[f"{stem}.bias"]))
    tokens = node("Concat", weights["embeddings.cls_token"] + positions[:, :1], tokens, axis=1)
    for depth in range(_LAYERS):
        layer = f"encoder.layer.{depth}"
        first_gain, second_gain = (weights[f"{layer}.layer_scale{number}.lambda1"] for number in (1, 2))
        sources = dict.fromkeys(("query", "key", "value"), norm(tokens, f"{layer}.norm1"))
        if depth == _LAYERS - 1:  # Only the class token is used.
            first = np.array([0], np.int64)
            tokens, sources["query"] = (node("Gather", each, first, axis=1) for each in (tokens, sources["query"]))
        parts = [linear(source, f"{layer}.attention.attention.{part}") for part, source in sources.items()]
        attended = node("MultiHeadAttention", *parts, num_heads=_HEADS, domain=_CONTRIB)
        tokens = node("Add", tokens, linear(attended, f"{layer}.attention.output.dense", first_gain))
        hidden = node("Gelu", linear(norm(tokens, f"{layer}.norm2"), f"{layer}.mlp.fc1"), domain=_CONTRIB)
        tokens = node("Add", tokens, linear(hidden, f"{layer}.mlp.fc2", second_gain))
    output = helper.make_tensor_value_info(norm(tokens, "layernorm"), TensorProto.FLOAT, None)
    patches = helper.make_tensor_value_info("patches", TensorProto.FLOAT, [1, _GRID**2, 3 * _PATCH**2])
    graph = helper.make_graph(nodes, "dinov2", [patches], [output], constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString())
