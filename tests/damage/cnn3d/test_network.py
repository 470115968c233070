import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from toprank.damage.cnn3d import training
from toprank.damage.cnn3d.augmentation import balanced_batch, oriented
from toprank.damage.cnn3d.network import Form, Network, initial_weights, standardised, weight_shapes
from toprank.metrics import roc_auc

CHIPS = np.random.default_rng(0).integers(0, 256, (3, 2, 40, 40, 3), np.uint8)


def random_weights(form):
    random = np.random.default_rng(1)
    return {
        name: values + random.normal(0, 0.02, values.shape).astype(np.float32)
        for name, values in initial_weights(form, random).items()
    }


def by_conv3d(form, weights, chips):
    """The same network from PyTorch's own layers, in float64."""
    pre, post = torch.tensor(standardised(chips), dtype=torch.float64).permute(1, 0, 4, 2, 3)
    maps = {
        Form.POST: post[:, :, None],
        Form.DIFFERENCE: (post - pre)[:, :, None],
        Form.STACKED: torch.cat([pre, post], 1)[:, :, None],
        Form.TEMPORAL: torch.stack([pre, post, 0 * post], 2),
    }[form]
    for layer in range(5):
        maps = functional.conv3d(maps, weights[f"conv{layer}"], weights[f"conv{layer}_bias"], padding=(0, 2, 2)).relu()
        if layer in (1, 3, 4):
            maps = functional.max_pool3d(maps, (1, 2, 2))
    values = maps.permute(0, 3, 4, 1, 2).flatten(1)
    for layer in range(3):
        values = functional.linear(values, weights[f"dense{layer}"], weights[f"dense{layer}_bias"])
        values = functional.leaky_relu(values, 0.1) if layer < 2 else values
    return values[:, 0]


def test_the_layers_have_the_shapes_of_figure_3():
    shapes = weight_shapes(Form.TEMPORAL)
    filters = [(w, h, t, outputs) for outputs, _, t, h, w in (shapes[f"conv{layer}"] for layer in range(5))]
    assert filters == [(5, 5, 2, 5), (5, 5, 1, 10), (5, 5, 1, 20), (5, 5, 1, 20), (5, 5, 1, 20)]
    assert [shapes[f"dense{layer}"] for layer in range(3)] == [(256, 1000), (10, 256), (1, 10)]

    maps = Network(Form.TEMPORAL, random_weights(Form.TEMPORAL)).maps(CHIPS)
    outputs = [(w, h, t, channels) for h, w, channels, t, _ in (each.shape for each in maps)]
    assert outputs == [(40, 40, 2, 5), (20, 20, 2, 10), (20, 20, 2, 20), (10, 10, 2, 20), (5, 5, 2, 20)]


def test_the_four_networks_are_equally_deep_and_nearly_equally_large():
    assert len({tuple(weight_shapes(form)) for form in Form}) == 1
    counts = [sum(map(math.prod, weight_shapes(form).values())) for form in Form]
    assert max(counts) / min(counts) < 1.01


@pytest.mark.parametrize("form", Form)
def test_outputs_and_gradients_equal_those_of_conv3d(form):
    weights = random_weights(form)
    plain = {name: torch.tensor(values, dtype=torch.float64, requires_grad=True) for name, values in weights.items()}
    expected = by_conv3d(form, plain, CHIPS)
    expected.sum().backward()

    network = Network(form, weights)
    np.testing.assert_allclose(network.dense(network.describe(CHIPS)), expected.detach(), atol=1e-4)

    ours = {name: torch.tensor(values, requires_grad=True) for name, values in weights.items()}
    network = Network(form, ours, training.Torch("cpu"))
    network.dense(network.features(CHIPS)).sum().backward()
    for name in weights:
        assert (ours[name].grad - plain[name].grad).norm() < 1e-2 * plain[name].grad.norm(), name


def test_every_tensor_goes_to_the_chosen_device():
    """PyTorch's meta device refuses to mix with the CPU, as a GPU does."""
    backend = training.Torch("meta")
    weights = {name: backend.array(values).requires_grad_() for name, values in random_weights(Form.TEMPORAL).items()}
    network = Network(Form.TEMPORAL, weights, backend)
    network.dense(network.features(CHIPS)).sum().backward()
    assert {values.grad.device.type for values in weights.values()} == {"meta"}
    assert {matrix.device.type for matrix in vars(backend.fourier(40)).values()} == {"meta"}


def test_the_eight_orientations_differ_and_turn_both_dates_alike():
    chip = CHIPS[0, [0, 0]]
    turned = [oriented(chip, turn) for turn in range(8)]
    assert len({each.tobytes() for each in turned}) == 8
    assert all(np.array_equal(*each) for each in turned)


def test_batches_are_balanced_whatever_the_labels():
    destroyed = np.arange(60) < 2
    members, pixels = balanced_batch(np.zeros((60, 2, 40, 40, 3), np.uint8), destroyed, np.random.default_rng(0))
    assert destroyed[members].mean() == 0.5
    assert pixels.shape == (len(members), 2, 40, 40, 3)


def test_training_learns_a_rule_that_holds_on_other_chips(monkeypatch):
    monkeypatch.setattr(training, "STEPS", 25)
    random = np.random.default_rng(0)
    destroyed = np.arange(120) % 4 == 0
    chips = np.repeat(random.normal(120, 8, (120, 1, 40, 40, 1)), 2, axis=1).repeat(3, axis=4)
    chips[destroyed, 1, 10:30, 10:30] += random.normal(0, 30, (30, 20, 20, 1))
    chips = chips.clip(0, 255).astype(np.uint8)
    network = training.train_network(Form.TEMPORAL, chips[:60], destroyed[:60], lambda done, total: None)
    assert roc_auc(destroyed[60:], network.dense(network.describe(chips[60:]))) > 0.95
