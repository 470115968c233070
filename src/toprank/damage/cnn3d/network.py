"""The network of the paper's Fig. 3, and its three 2D rivals from Table 1. It runs on NumPy unless told otherwise."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from toprank.damage.cnn3d.chips import SIDE, Chips
from toprank.damage.cnn3d.spectral import KERNEL, Array, Fourier, fourier

Floats = NDArray[np.float32]
Weights = dict[str, Array]

FILTERS = (5, 10, 20, 20, 20)
POOLED = (False, True, False, True, True)
DENSE_LAYERS = 3
MID_GREY, CONTRAST = 115, 55
LEAK = 0.1
"""The slope below zero in the dense layers. With none, all ten units of the second can die early in training."""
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


def standardised(pixels: Array) -> Array:
    return (pixels - float(MID_GREY)) / CONTRAST


def keep_freed_memory() -> None:
    """After freeing a block this large, glibc reuses smaller ones. Mapping them afresh costs a fifth of each step."""
    np.empty(31 * 2**20, np.uint8)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class Backend:
    """The few operations in which NumPy and PyTorch differ."""

    library: Any = np

    def array(self, values: NDArray[Any]) -> Array:
        return np.ascontiguousarray(values, np.float32)

    def fourier(self, side: int) -> Fourier:
        return fourier(side)

    def activate(self, values: Array, bias: Array) -> Array:
        values += bias
        return np.maximum(values, 0, out=values)

    def pool(self, maps: Array) -> Array:
        rows = np.maximum(maps[::2], maps[1::2])
        return np.maximum(rows[:, ::2], rows[:, 1::2])


class Network:
    def __init__(self, form: Form, weights: Weights, backend: Backend | None = None) -> None:
        self.form = form
        self.weights = weights
        self.backend = backend or Backend()

    def maps(self, chips: Chips | Floats) -> Iterator[Array]:
        """The output of each convolution, after its pooling if it has any: (height, width, channels, time, batch)."""
        maps = self._input(chips)
        for layer, (transform, factors) in enumerate(self._convolutions):
            # After the first layer no kernel spans time, so the two steps are just more of the batch.
            maps = transform.convolve(maps, factors)
            maps = maps.reshape(*maps.shape[:2], FILTERS[layer], -1)
            # Pooling first gives the same result, and leaves a quarter of the values to activate.
            maps = self.backend.pool(maps) if POOLED[layer] else maps
            maps = self.backend.activate(maps, self.weights[f"conv{layer}_bias"][:, None])
            yield maps.reshape(*maps.shape[:3], -1, len(chips))

    def features(self, chips: Chips | Floats) -> Array:
        """What the dense layers or an SVM take in: (batch, features)."""
        *_, last = self.maps(chips)
        return last.reshape(-1, len(chips)).T

    def dense(self, features: Array) -> Array:
        """The log-odds that each building is destroyed."""
        for layer in range(DENSE_LAYERS):
            features = self.backend.library.maximum(features, LEAK * features) if layer else features
            features = features @ self.weights[f"dense{layer}"].T + self.weights[f"dense{layer}_bias"]
        return features[:, 0]

    def describe(self, chips: Chips) -> Floats:
        """The features of any number of chips, in batches that fit the processor's cache."""
        keep_freed_memory()
        batches = [chips[start : start + _BATCH] for start in range(0, len(chips), _BATCH)]
        # The products are too small for BLAS to share out, so its threads take a batch each instead.
        threads = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(self.features, batches)))

    def _input(self, chips: Chips | Floats) -> Array:
        pixels = standardised(self.backend.array(chips.transpose(2, 3, 1, 4, 0)))
        if self.form is Form.POST:
            return pixels[:, :, 1]
        if self.form is Form.DIFFERENCE:
            return pixels[:, :, 1] - pixels[:, :, 0]
        return pixels.reshape(SIDE, SIDE, -1, len(chips))

    @cached_property
    def _convolutions(self) -> list[tuple[Fourier, Array]]:
        library = self.backend.library
        convolutions = []
        for layer in range(len(FILTERS)):
            kernel = self.weights[f"conv{layer}"]
            if kernel.shape[2] == 2:
                # Time is padded at its end: the first step sees (pre, post), and the second (post, nothing).
                early, late = kernel[:, :, 0], kernel[:, :, 1]
                steps = [library.concatenate(pair, axis=1) for pair in ((early, late), (0 * early, early))]
                kernel = library.stack(steps, axis=1).reshape(2 * len(kernel), -1, KERNEL, KERNEL)
            transform = self.backend.fourier(SIDE >> sum(POOLED[:layer]))
            convolutions.append((transform, transform.factors(kernel, library)))
        return convolutions
