import numpy as np
import pytest
from PIL import Image, ImageDraw

from toprank.designs.api import analyze_designs
from toprank.designs.explanation import find_styles, occlusion_maps
from toprank.designs.model import load_model
from toprank.designs.significance import grade
from toprank.designs.traits import TRAITS
from toprank.metrics import AucInterval


def test_styles_are_the_planted_clusters():
    cluster = np.repeat([0, 1, 2, 3, 4], [25, 25, 25, 25, 300])
    embeddings = (np.eye(5)[cluster] + np.random.default_rng(0).normal(0, 0.02, (400, 5))).astype(np.float32)
    member = np.isin(np.arange(400), [*range(20), *range(25, 40), 50, *range(386, 400)])
    styles = find_styles(embeddings, cluster[:, None] == np.arange(len(TRAITS)), member, np.arange(400), 0)
    assert [(style.traits, style.in_class, style.elsewhere) for style in styles] == [
        (["red"], 20 / 50, 5 / 350),
        (["orange"], 15 / 50, 10 / 350),
    ]
    assert set(styles[0].examples) <= set(range(20))


def test_the_map_marks_the_part_that_earns_the_score(logos, tmp_path):
    analyze_designs(logos, tmp_path, features="palette")
    model = load_model(tmp_path)
    logo = Image.new("RGB", (64, 64), "white")
    ImageDraw.Draw(logo).circle((12, 12), 9, "#142a66")
    ImageDraw.Draw(logo).circle((52, 52), 9, "orange")
    maps = dict(zip((each.label for each in model.classes), occlusion_maps(np.asarray(logo), model, None), strict=True))
    assert max(np.unravel_index(maps["Finance"].argmax(), (64, 64))) < 24
    assert min(np.unravel_index(maps["Energy"].argmax(), (64, 64))) > 40


@pytest.mark.parametrize(("low", "word"), [(0.52, "weak"), (0.65, "moderate"), (0.72, "strong")])
def test_one_auc_is_graded_by_how_sure_it_is(low, word):
    assert grade(AucInterval(0.75, low, 0.8)) == word
