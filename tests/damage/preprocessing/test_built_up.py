from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from toprank import ToprankError
from toprank.damage.features import BuildingFeatures
from toprank.damage.ranking.scorer import Scorer


def landscape(colour, contrast, blur, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(576, 768)), blur)
    return (np.reshape(colour, (3, 1, 1)) * (1 + contrast * noise / noise.std())).clip(1, 255).astype("uint8")


NOT_BUILT = {
    "forest": landscape((50, 75, 45), 0.35, 4),
    "sea": landscape((25, 60, 80), 0.3, 2),
    "fields": landscape((150, 135, 110), 0.06, 12),
}


@pytest.mark.parametrize("kind", NOT_BUILT)
def test_cells_cover_the_town_alone_and_its_ruins_come_first(village, tmp_path, kind):
    images = {
        date: village.write(tmp_path / f"{date}.tif", np.concatenate([getattr(village, date), NOT_BUILT[kind]], axis=2))
        for date in ("pre", "post")
    }
    table = village.rank(**images, buildings="grid")
    cells = gpd.GeoSeries(table["geometry"], crs=village.crs)
    assert table.attrs["unit"] == "cell"
    assert np.allclose(cells.area, 400)
    assert cells.bounds["minx"].max() < village.transform.c + 384 + 20
    assert (village.buildings.distance(cells.union_all()) < 5).mean() > 0.9
    ruins = village.buildings[village.truth.to_numpy() == 1].union_all()
    assert (cells.head(10).distance(ruins) < 5).all()


def test_a_cell_on_open_ground_ranks_below_the_same_cell_in_a_town(village, tmp_path):
    table = village.rank(pre=None, buildings="grid", out=tmp_path)
    features = BuildingFeatures.open(tmp_path)
    best = features.buildings["id"] == table.index[0]

    def cells_above(density):
        buildings = features.buildings.assign(built_up=features.buildings["built_up"].mask(best, density))
        scores = Scorer(replace(features, buildings=buildings)).unsupervised
        return (scores > scores[best]).sum()

    assert cells_above(table["built_up"].max()) == 0
    assert cells_above(0) > 10


def test_dark_roofs_are_built_up_ground(village, tmp_path):
    dark = np.concatenate([village.post, village.post // 10 * 7], axis=2)
    table = village.rank(pre=None, post=village.write(tmp_path / "post.tif", dark), buildings="grid")
    assert (village.buildings.translate(384).distance(gpd.GeoSeries(table["geometry"]).union_all()) < 5).mean() > 0.8


def test_a_scene_with_no_town_is_refused(village, tmp_path):
    with pytest.raises(ToprankError, match="No built-up ground"):
        village.rank(pre=None, post=village.write(tmp_path / "a.tif", NOT_BUILT["fields"]), buildings="grid")


def test_built_up_ground_with_no_footprints_is_reported(village):
    table = village.rank(buildings=village.buildings[village.column.to_numpy() < 250])
    assert table.attrs["uncovered_m2"] > 10_000
    assert any("has no footprints" in note for note in table.attrs["notes"])
    assert village.clean.attrs["uncovered_m2"] == 0
