import numpy as np
import torch
from torch.nn import functional

from toprank.designs import dinov2
from toprank.designs.images import resized


@torch.no_grad()
def in_float32(images):
    """The same network on PyTorch's own transformer layer."""
    weights = {
        name: torch.tensor(value) for name, value in dinov2.download_weights(dinov2.REPOSITORY, dinov2.REVISION).items()
    }
    pixels = (torch.tensor(images) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    stem = [weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias")]
    patches = functional.conv2d(pixels.permute(0, 3, 1, 2), *stem, stride=14)
    positions = weights["embeddings.position_embeddings"]
    patches += functional.interpolate(positions[0, 1:].T.reshape(1, -1, 37, 37), patches.shape[2:], mode="bicubic")
    first = (weights["embeddings.cls_token"] + positions[:, :1]).expand(len(images), -1, -1)
    tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], 1)
    layer = torch.nn.TransformerEncoderLayer(384, 6, 1536, 0, "gelu", 1e-6, batch_first=True, norm_first=True)
    for depth in range(12):
        own = {name.removeprefix(f"encoder.layer.{depth}."): value for name, value in weights.items()}
        state = {}
        for part in ("weight", "bias"):
            projections = [own[f"attention.attention.{name}.{part}"] for name in ("query", "key", "value")]
            state |= {
                f"self_attn.in_proj_{part}": torch.cat(projections),
                f"self_attn.out_proj.{part}": (
                    own[f"attention.output.dense.{part}"].t() * own["layer_scale1.lambda1"]
                ).t(),
                f"linear1.{part}": own[f"mlp.fc1.{part}"],
                f"linear2.{part}": (own[f"mlp.fc2.{part}"].t() * own["layer_scale2.lambda1"]).t(),
            } | {f"{name}.{part}": own[f"{name}.{part}"] for name in ("norm1", "norm2")}
        layer.load_state_dict(state)
        tokens = layer(tokens)
    return functional.layer_norm(tokens[:, 0], [384], weights["layernorm.weight"], weights["layernorm.bias"]).numpy()


def test_integers_agree_with_floats_whatever_the_batch(icons):
    images, network = resized(icons.pixels[::12], dinov2.INPUT_SIDE), dinov2.Dinov2()
    found, expected = network(images), in_float32(images)
    assert np.linalg.norm(found - expected) < 0.25 * np.linalg.norm(expected - expected.mean(axis=0))
    assert np.array_equal(found[3:4], network(images[3:4]))
