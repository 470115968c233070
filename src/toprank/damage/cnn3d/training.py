"""Trains the network with PyTorch, on a CUDA GPU where there is one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from toprank.damage.cnn3d.chips import SIDE, Chips
from toprank.damage.cnn3d.network import (
    DENSE_LAYERS,
    KERNEL,
    PIXEL_MEAN,
    PIXEL_STD,
    POOL,
    POOLED,
    Floats,
    Form,
    Network,
    Weights,
    initial_weights,
    network_input,
)
from toprank.damage.core import Mask, Rows

STEPS = 500
DENSE_STEPS = 300
_STEPS_PER_BUILDING = 2
_BATCH = 32
_LEARNING_RATE = 1.5e-3
_WARM_UP_SHARE = 0.1
_WEIGHT_DECAY = 0.05
_DROPOUT = 0.2
_NEGATIVE_SLOPE = 0.1
"""Of the dense layers' leaky ReLU. With none, all ten units of the second can die early in training."""
_ORIENTATIONS = 8
_MAX_SHIFT = 3
_COLOUR_JITTER = 0.15

Parameters = dict[str, Tensor]
OnStep = Callable[[int, int], None]
"""Called with the steps done and the steps in all."""


def train_network(form: Form, chips: Chips, destroyed: Mask, on_step: OnStep) -> Network:
    random = np.random.default_rng(0)

    def batch(parameters: Parameters) -> tuple[Tensor, Mask]:
        members, pixels = balanced_batch(chips, destroyed, random)
        return convolutions(parameters, _tensor(network_input(form, pixels))), destroyed[members]

    return Network(form, _optimise(initial_weights(form, random), batch, steps_for(len(chips)), random, on_step))


def retrain_dense(network: Network, features: Floats, destroyed: Mask) -> Network:
    """The same convolutions under new dense layers, trained on the classes in their true proportions."""
    random = np.random.default_rng(0)
    fresh = {name: values for name, values in initial_weights(network.form, random).items() if "dense" in name}

    def batch(_: Parameters) -> tuple[Tensor, Mask]:
        members = random.integers(len(features), size=_BATCH)
        return _tensor(features[members]), destroyed[members]

    trained = _optimise(fresh, batch, DENSE_STEPS, random, lambda done, total: None)
    return Network(network.form, network.weights | trained)


def steps_for(buildings: int) -> int:
    return min(STEPS, _STEPS_PER_BUILDING * buildings)


def convolutions(parameters: Parameters, maps: Tensor) -> Tensor:
    """`Network.features`, with gradients."""
    for layer, pooled in enumerate(POOLED):
        kernel, bias = parameters[f"conv{layer}"], parameters[f"conv{layer}_bias"]
        maps = functional.conv3d(maps, kernel, bias, padding=(0, KERNEL // 2, KERNEL // 2))
        maps = (functional.max_pool3d(maps, POOL) if pooled else maps).relu()
    return maps.permute(0, 3, 4, 1, 2).flatten(1)


def dense_logits(network: Network, features: Floats) -> Floats:
    """The log-odds that each building is destroyed, by the network's own dense layers."""
    parameters = {name: torch.from_numpy(values) for name, values in network.weights.items()}
    return _dense(parameters, torch.from_numpy(features)).numpy()


def balanced_batch(chips: Chips, destroyed: Mask, random: np.random.Generator) -> tuple[Rows, Floats]:
    """As many intact buildings as destroyed ones, augmented by flips, rotations, shifts and colour jitter."""
    members = np.concatenate([random.choice(np.flatnonzero(kind), _BATCH // 2) for kind in (destroyed, ~destroyed)])
    padded = np.pad(chips[members], [(0, 0), (0, 0), *[(_MAX_SHIFT, _MAX_SHIFT)] * 2, (0, 0)], "reflect")
    pixels = np.empty((_BATCH, *chips.shape[1:]), np.float32)
    for index, (top, left) in enumerate(random.integers(2 * _MAX_SHIFT + 1, size=(_BATCH, 2))):
        shifted = padded[index, :, top : top + SIDE, left : left + SIDE]
        pixels[index] = oriented(shifted, int(random.integers(_ORIENTATIONS)))
    contrast, brightness = random.normal(0, _COLOUR_JITTER, (2, _BATCH, 2, 1, 1, 1)).astype(np.float32)
    pixels *= np.exp(contrast)
    pixels += PIXEL_MEAN * (1 - np.exp(contrast)) + PIXEL_STD * brightness
    return members, pixels


def oriented(chip: Chips, orientation: int) -> Chips:
    """One of the eight flips and rotations, numbered from 0."""
    chip = np.rot90(chip, orientation % 4, axes=(-3, -2))
    return np.flip(chip, axis=-2) if orientation >= 4 else chip


def best_device() -> str:
    # Not Apple's "mps", which lacks max_pool3d in the older versions of PyTorch that we allow.
    return "cuda" if torch.cuda.is_available() else "cpu"


def _optimise(
    weights: Weights,
    batch: Callable[[Parameters], tuple[Tensor, Mask]],
    steps: int,
    random: np.random.Generator,
    on_step: OnStep,
) -> Weights:
    """Minimise the cross-entropy on the features and labels from `batch`, with a linear warm-up and decay."""
    parameters = {name: _tensor(values).requires_grad_() for name, values in weights.items()}
    optimiser = torch.optim.AdamW(parameters.values(), weight_decay=_WEIGHT_DECAY)
    for step in range(1, steps + 1):
        share = step / steps
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(
            share / _WARM_UP_SHARE, (1 - share) / (1 - _WARM_UP_SHARE)
        )
        optimiser.zero_grad()
        features, destroyed = batch(parameters)
        # Networks train side by side, so PyTorch's global generator would make dropout unrepeatable.
        kept = _tensor(random.random(features.shape) >= _DROPOUT)
        logits = _dense(parameters, features * kept / (1 - _DROPOUT))
        functional.binary_cross_entropy_with_logits(logits, _tensor(destroyed)).backward()
        optimiser.step()
        on_step(step, steps)
    return {name: values.detach().cpu().numpy() for name, values in parameters.items()}


def _dense(parameters: Parameters, values: Tensor) -> Tensor:
    for layer in range(DENSE_LAYERS):
        values = functional.leaky_relu(values, _NEGATIVE_SLOPE) if layer else values
        values = functional.linear(values, parameters[f"dense{layer}"], parameters[f"dense{layer}_bias"])
    return values[:, 0]


def _tensor(values: NDArray[Any]) -> Tensor:
    return torch.from_numpy(values).to(best_device(), torch.float32)
