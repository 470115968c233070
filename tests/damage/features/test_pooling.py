import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toprank.damage.features.clusters import cluster
from toprank.damage.features.pooling import FeatureLayout, cosines, pool
from toprank.encoder import STAGE_CHANNELS, STAGE_STRIDES


def random_maps(random):
    return [
        random.integers(0, 120, (160 // stride, 192 // stride, size), np.uint8)
        for stride, size in zip(STAGE_STRIDES, STAGE_CHANNELS, strict=True)
    ]


def test_features_equal_plain_weighted_sums():
    random = np.random.default_rng(0)
    maps, centre = {"post": random_maps(random), "pre": random_maps(random)}, np.array([77.3, 101.8])
    features, _ = pool(maps, np.ones((160, 192), bool), centre[None], np.array([24.0]))
    for (date, pooling, stage), columns in FeatureLayout(3).columns.items():
        stride, values = STAGE_STRIDES[stage], maps[date][stage]
        offsets = np.moveaxis(np.mgrid[: values.shape[0], : values.shape[1]], 0, -1) * stride - centre
        variance = {"narrow": 7.2, "wide": 18}[pooling] ** 2 + (0.4 * stride) ** 2
        weights = np.exp(-((offsets + 0.5) ** 2).sum(axis=-1) / 2 / variance) * (np.abs(offsets) <= 40).all(axis=-1)
        assert np.allclose(
            features[0, columns], 16 * np.sqrt(np.tensordot(weights / weights.sum(), values, 2)), atol=0.51
        )


@pytest.mark.parametrize(("pixels", "is_same"), [((0, 0), True), ((16, -8), True), ((-8, 16), True), ((0, 24), False)])
def test_a_roof_that_parallax_has_moved_is_no_change(pixels, is_same):
    post = random_maps(np.random.default_rng(0))[:2]
    pre = [np.roll(each, np.array(pixels) // stride, (0, 1)) for each, stride in zip(post, STAGE_STRIDES, strict=False)]
    features, moments = pool(
        {"post": post, "pre": pre}, np.ones((160, 192), bool), np.array([[80.0, 90]]), np.array([40.0])
    )
    similarity = cosines(features.astype(np.float32), moments, np.full(features.shape[1], 59.5, np.float32))
    assert (similarity > 0.95).all() if is_same else (similarity < 0.2).all()


@given(st.integers(1, 400), st.integers(50, 4000), st.integers(0, 99))
def test_clusters_hold_every_building_once_and_never_cost_more_than_chips(count, extent, seed):
    centres = np.random.default_rng(seed).uniform(-extent, 0, (count, 2))
    clusters = cluster(centres, margin=48, largest_area=1000**2)
    assert sorted(np.concatenate([members for _, members in clusters])) == list(range(count))
    for box, members in clusters:
        assert (centres[members] - 48 >= (box.top, box.left)).all()
        assert (centres[members] + 48 <= (box.bottom, box.right)).all()
        assert box.area <= 1000**2
    assert sum(box.area for box, _ in clusters) <= count * (112**2 + 8000)
