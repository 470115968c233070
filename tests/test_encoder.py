import os

import numpy as np
import torch
from torch.nn import functional

from toprank.encoder import STAGE_CHANNELS, STAGE_STRIDES, Encoder
from toprank.encoder.session import download_weights


def plain_resnet(images):
    weights = {name: torch.from_numpy(value) for name, value in download_weights().items()}

    def layer(values, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        values = functional.conv2d(values, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = (weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(values, *parts)

    values = torch.from_numpy((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float()
    values = functional.max_pool2d(layer(values.permute(0, 3, 1, 2), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for stage in (1, 2, 3):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            stride = 2 if f"{block}.downsample.0.weight" in weights else 1
            inner = layer(values, f"{block}.conv1", f"{block}.bn1", stride).relu()
            if stride == 2:
                values = layer(values, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            values = (values + layer(inner, f"{block}.conv2", f"{block}.bn2")).relu()
        yield values.permute(0, 2, 3, 1).numpy()


def test_integer_maps_follow_the_float_network(village):
    images = np.ascontiguousarray(village.post[:, :256, :192].transpose(1, 2, 0)[None])
    stages = zip(Encoder()(images), plain_resnet(images), STAGE_STRIDES, STAGE_CHANNELS, strict=True)
    for ours, expected, stride, channels in stages:
        assert ours.shape == (1, 256 // stride, 192 // stride, channels)
        assert np.corrcoef(ours.ravel(), expected.ravel())[0, 1] > 0.95


def test_no_cache_and_no_network_names_prefetch(toprank, village, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    arguments = [f"--{name}={path}" for name, path in village.inputs.items()]
    done = toprank("damage", "rank", *arguments, "--out", tmp_path / "run", env=offline | {"TOPRANK_CACHE": tmp_path})
    assert done.returncode == 1
    assert "toprank prefetch" in done.stderr
    assert toprank("prefetch", env=offline).returncode == 0
