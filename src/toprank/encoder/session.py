"""The first three stages of ResNet-18 in 8-bit integers, fetched once and run by ONNX Runtime."""

import logging
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.encoder.runtime import open_session
from toprank.errors import SetupError
from toprank.io.files import atomic, user_cache

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
ENCODER_VERSION = f"resnet18-{REVISION[:8]}-int8-1"
"""Changes whenever the maps do. Cached features and saved models are keyed by it."""
STAGE_CHANNELS = (64, 128, 256)
STAGE_STRIDES = (4, 8, 16)


class Encoder:
    """Turns pictures into the feature maps of the first `stages`. One instance may be called from several threads."""

    def __init__(self, threads: int = 1, stages: int = len(STAGE_STRIDES)) -> None:
        path = prefetch().with_suffix(f".{stages}-stages.onnx")
        if not path.exists():
            from toprank.encoder.graph import for_inference

            with atomic(path) as scratch:
                scratch.write_bytes(for_inference(prefetch(), stages).SerializeToString())
        self._session = open_session(path, threads)

    def __call__(self, images: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
        """RGB (batch, height, width, 3) to one map a stage: (batch, height / stride, width / stride, channels).

        Height and width must be even. Each stage has its own arbitrary unit, with 0 for no response.
        Cell (i, j) is centred on pixel (i * stride, j * stride).
        """
        batch, height, width, _ = images.shape
        # Seen as one item, two neighbouring pixels are moved several times faster than their six bytes.
        pairs = images if images.strides[2:] == (3, 1) else images.copy()
        pairs = pairs.reshape(batch, height // 2, 2, width // 2, 6).view("V6")
        squares = np.ascontiguousarray(pairs.swapaxes(2, 3)).view(np.uint8).reshape(batch, height // 2, width // 2, 12)
        maps: list[NDArray[np.uint8]] = self._session.run(None, {"images": squares})
        return maps


def prefetch() -> Path:
    """Download and convert the weights unless they are cached, and return the model's path."""
    path = user_cache() / f"{ENCODER_VERSION}.onnx"
    if not path.exists():
        from toprank.encoder.graph import build_model

        with atomic(path) as scratch:
            scratch.write_bytes(build_model(download_weights()).SerializeToString())
    return path


def download_weights(repository: str = REPOSITORY, revision: str = REVISION) -> dict[str, NDArray[np.float32]]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return load_file(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:
        raise SetupError(
            f"The encoder's weights ({repository}) are not cached and could not be downloaded "
            f"({type(error).__name__}). Connect to the internet and run `toprank prefetch` once."
        ) from error
