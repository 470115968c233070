"""Trains the network with PyTorch, on a GPU where there is one."""

from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from toprank.damage.cnn3d.augmentation import BATCH, balanced_batch
from toprank.damage.cnn3d.chips import Chips
from toprank.damage.cnn3d.network import Backend, Floats, Form, Network, Weights, initial_weights, keep_freed_memory
from toprank.damage.cnn3d.spectral import Array, Fourier, fourier

STEPS = 500
DENSE_STEPS = 300
_LEARNING_RATE = 1.5e-3
_WEIGHT_DECAY = 0.05
_STEPS_A_BUILDING = 2
_DROPOUT = 0.2
_WARM_UP_SHARE = 0.1

Tick = Callable[[int, int], None]
"""Called with the steps done and the steps in all."""


class Torch(Backend):
    library = torch

    def __init__(self, device: str | None = None) -> None:
        self.device = torch.device(device or best_device())
        self._transforms: dict[int, Fourier] = {}

    def array(self, values: NDArray[Any]) -> Array:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device).float()

    def fourier(self, side: int) -> Fourier:
        if side not in self._transforms:
            self._transforms[side] = Fourier(*map(self.array, astuple(fourier(side))))
        return self._transforms[side]

    def activate(self, values: Array, bias: Array) -> Array:
        return (values + bias).relu_()

    def pool(self, maps: Array) -> Array:
        # Seen as one picture with very many channels, the maps are already in the layout that pools fastest.
        pooled = functional.max_pool2d(maps.reshape(1, *maps.shape[:2], -1).permute(0, 3, 1, 2), 2)
        return pooled.permute(0, 2, 3, 1).reshape(*pooled.shape[2:], *maps.shape[2:])


def best_device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


def steps_for(buildings: int) -> int:
    return min(STEPS, _STEPS_A_BUILDING * buildings)


def train_network(form: Form, chips: Chips, destroyed: NDArray[np.bool_], tick: Tick, seed: int = 0) -> Network:
    backend, random = Torch(), np.random.default_rng(seed)
    weights = _trainable(initial_weights(form, random), backend)

    def batch() -> tuple[Array, NDArray[np.bool_]]:
        members, pixels = balanced_batch(chips, destroyed, random)
        network = Network(form, weights, backend)
        return network.dense(dropout(network.features(pixels), backend, random)), destroyed[members]

    descend(list(weights.values()), batch, steps_for(len(chips)), tick)
    return Network(form, _fixed(weights))


def retrain_dense(network: Network, features: Floats, destroyed: NDArray[np.bool_]) -> Network:
    """The same convolutions under new dense layers, which meet the classes in their true proportions."""
    backend, random = Torch(), np.random.default_rng(0)
    fresh = {name: values for name, values in initial_weights(network.form, random).items() if "dense" in name}
    layers = Network(network.form, _trainable(fresh, backend), backend)

    def batch() -> tuple[Array, NDArray[np.bool_]]:
        members = random.integers(len(features), size=BATCH)
        return layers.dense(dropout(backend.array(features[members]), backend, random)), destroyed[members]

    descend(list(layers.weights.values()), batch, DENSE_STEPS, lambda done, total: None)
    return Network(network.form, network.weights | _fixed(layers.weights))


def descend(
    parameters: list[Array], batch: Callable[[], tuple[Array, NDArray[np.bool_]]], steps: int, tick: Tick
) -> None:
    """Minimise the cross-entropy of the log-odds that `batch` gives, at a rate that rises briefly and then falls."""
    keep_freed_memory()
    optimiser = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
    for step in range(steps):
        share = (step + 1) / steps
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(
            share / _WARM_UP_SHARE, (1 - share) / (1 - _WARM_UP_SHARE)
        )
        optimiser.zero_grad()
        log_odds, destroyed = batch()
        functional.binary_cross_entropy_with_logits(log_odds, log_odds.new_tensor(destroyed)).backward()
        optimiser.step()
        tick(step + 1, steps)


def dropout(features: Array, backend: Torch, random: np.random.Generator) -> Array:
    """Drawn from the run's own generator, so that PyTorch's global one is neither used nor disturbed."""
    return features * backend.array(random.random(features.shape) >= _DROPOUT) / (1 - _DROPOUT)


def _trainable(weights: Weights, backend: Torch) -> Weights:
    return {name: backend.array(values).requires_grad_() for name, values in weights.items()}


def _fixed(weights: Weights) -> Weights:
    return {name: values.detach().cpu().numpy() for name, values in weights.items()}
