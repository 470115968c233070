import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from toprank.damage.features.clusters import cluster
from toprank.damage.features.pooling import DIFFERENCE, POST, PRE, STAGES, cosines, pool
from toprank.encoder import STAGE_CHANNELS, STAGE_STRIDES


def test_features_and_cosines_equal_plain_weighted_sums():
    random = np.random.default_rng(0)
    shapes = [
        (1, 160 // stride, 192 // stride, size) for stride, size in zip(STAGE_STRIDES, STAGE_CHANNELS, strict=True)
    ]
    post = [random.integers(0, 120, shape, np.uint8) for shape in shapes]
    pre = [each // 2 + random.integers(0, 60, each.shape, np.uint8) for each in post]
    centre, size = np.array([77.3, 101.8]), 24.0
    features, moments = pool(post, pre, np.ones((160, 192), bool), centre[None], np.array([size]))
    scene_mean = np.full(PRE.stop, 50, np.float32)
    for stage, (stride, columns) in enumerate(zip(STAGE_STRIDES, STAGES, strict=True)):
        after, before = post[stage][0].astype(float), pre[stage][0].astype(float)
        rows, across = np.mgrid[: after.shape[0], : after.shape[1]] * stride + 0.5
        bell = np.exp(-((rows - centre[0]) ** 2 + (across - centre[1]) ** 2) / 2 / (7.2**2 + (0.4 * stride) ** 2))
        bell = (bell / bell.sum())[..., None]
        for part, values in ((POST, after), (PRE, before), (DIFFERENCE, abs(after - before))):
            assert np.allclose(features[0, part][columns], 16 * np.sqrt((bell * values).sum(axis=(0, 1))), atol=0.51)
        after, before = after - 50, before - 50
        expected = (bell * after * before).sum() / np.sqrt((bell * after**2).sum() * (bell * before**2).sum())
        assert abs(cosines(features, moments, scene_mean)[0, stage] - expected) < 0.005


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
