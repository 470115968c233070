import math

import numpy as np
import pytest
import torch
from scipy.signal import correlate

from toprank.damage.cnn3d import training
from toprank.damage.cnn3d.network import Form, Network, initial_weights, network_input, weight_shapes
from toprank.damage.cnn3d.training import balanced_batch, dense_logits, oriented
from toprank.metrics import roc_auc

CHIPS = np.random.default_rng(0).integers(0, 256, (3, 2, 40, 40, 3), np.uint8)


def random_weights(form):
    random = np.random.default_rng(1)
    return {
        name: values + random.normal(0, 0.02, values.shape).astype(np.float32)
        for name, values in initial_weights(form, random).items()
    }


def by_scipy(form, weights, chip):
    """One chip's features. Saved models rely on the pixel scale, the padding and the order of the features here."""
    pre, post = (chip.transpose(0, 3, 1, 2) - 115.0) / 55
    maps = {
        Form.POST: post[:, None],
        Form.DIFFERENCE: (post - pre)[:, None],
        Form.STACKED: np.concatenate([pre, post])[:, None],
        Form.TEMPORAL: np.stack([pre, post, 0 * post], 1),
    }[form]
    for layer in range(5):
        padded = np.pad(maps, [(0, 0), (0, 0), (2, 2), (2, 2)])
        maps = np.concatenate([correlate(padded, kernel, "valid") for kernel in weights[f"conv{layer}"]])
        maps = np.maximum(maps + weights[f"conv{layer}_bias"][:, None, None, None], 0)
        if layer in (1, 3, 4):
            maps = maps.reshape(*maps.shape[:2], -1, 2, maps.shape[3] // 2, 2).max(axis=(3, 5))
    return maps.transpose(2, 3, 0, 1).ravel()


def test_the_layers_have_the_shapes_of_figure_3():
    shapes = weight_shapes(Form.TEMPORAL)
    filters = [(w, h, t, outputs) for outputs, _, t, h, w in (shapes[f"conv{layer}"] for layer in range(5))]
    assert filters == [(5, 5, 2, 5), (5, 5, 1, 10), (5, 5, 1, 20), (5, 5, 1, 20), (5, 5, 1, 20)]
    assert [shapes[f"dense{layer}"] for layer in range(3)] == [(256, 1000), (10, 256), (1, 10)]


def test_the_four_networks_are_equally_deep_and_nearly_equally_large():
    assert len({tuple(weight_shapes(form)) for form in Form}) == 1
    counts = [sum(map(math.prod, weight_shapes(form).values())) for form in Form]
    assert max(counts) / min(counts) < 1.01


@pytest.mark.parametrize("form", Form)
def test_scoring_and_training_compute_the_features_that_scipy_does(form):
    weights = random_weights(form)
    expected = [by_scipy(form, weights, chip) for chip in CHIPS]
    np.testing.assert_allclose(Network(form, weights).features(CHIPS), expected, atol=1e-4)

    parameters = {name: torch.tensor(values) for name, values in weights.items()}
    in_training = training.convolutions(parameters, torch.tensor(network_input(form, CHIPS)))
    np.testing.assert_allclose(in_training, expected, atol=1e-4)


def test_every_tensor_goes_to_the_chosen_device(monkeypatch):
    """PyTorch's meta device refuses to mix with the CPU, as a GPU does. It holds no values to copy back."""
    monkeypatch.setattr(training, "best_device", lambda: "meta")
    monkeypatch.setattr(training, "STEPS", 1)
    steps = []
    with pytest.raises(NotImplementedError, match="meta tensor"):
        training.train_network(Form.TEMPORAL, CHIPS, np.arange(3) == 0, lambda done, total: steps.append(done))
    assert steps == [1]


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
    assert roc_auc(destroyed[60:], dense_logits(network, network.features(chips[60:]))) > 0.95
