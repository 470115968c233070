import numpy as np
import pytest

from toprank.designs import features
from toprank.designs.features import fit_projection
from toprank.progress import no_progress

SIZES = {"bitmap": 3072, "histogram": 1000, "hog": 144, "hog-rgb": 432, "mean-colour": 3}


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_sizes_are_the_papers(icons, name, size):
    assert features.extract_features(icons.pixels[:3], [name], no_progress)[0].shape == (3, size)


def test_bitmaps_reach_the_ranker_unstandardised(icons):
    blocks = features.extract_features(icons.pixels, ["bitmap"], no_progress)
    expected = icons.pixels.reshape(-1, 32, 2, 32, 2, 3).mean(axis=(2, 4)).reshape(-1, 3072) / 255
    rows, _ = fit_projection(["bitmap"], blocks).project(blocks)
    np.testing.assert_allclose(rows - rows[0], expected - expected[0], atol=2 / 255)


def test_histogram_agrees_with_numpy(icons):
    colours = features.bitmap(icons.pixels[:1]).reshape(-1, 3) * 255
    expected = np.histogramdd(colours.round(), 10, [(0, 256)] * 3)[0].ravel() / 1024
    np.testing.assert_allclose(features.histogram(icons.pixels[:1])[0], expected)


def test_the_cache_is_used_for_the_same_pixels_only(icons, tmp_path):
    def describe(pixels):
        steps = []
        return features.extract_features(pixels, ["encoder"], lambda *step: steps.append(step), tmp_path)[0], bool(
            steps
        )

    (first, worked), (again, reworked) = describe(icons.pixels[:2]), describe(icons.pixels[:2])
    assert (worked, reworked) == (True, False)
    assert np.array_equal(first, again)
    assert describe(icons.pixels[2:4])[1]
