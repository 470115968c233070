import geopandas as gpd
import pytest
import rasterio

from toprank import rank_damage
from toprank.damage.demo import write_town


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return write_town(tmp_path_factory.mktemp("town"), blocks=(10, 8), seed=2)


def test_a_ruined_town_is_told_from_its_quiet_part(town, tmp_path):
    images = {"pre": town.pre, "post": town.post}
    whole = rank_damage(**images, buildings=town.buildings, out=tmp_path / "whole")
    assert whole.summary["severity"]["level"] == "widespread"
    assert not whole.summary["alarms"]
    intact = whole.buildings.query("truly_destroyed == 0")[["id", "geometry"]]
    assert rank_damage(**images, buildings=intact, out=tmp_path / "intact").summary["severity"]["level"] == "little"


@pytest.mark.parametrize("standing", [8, 30])
def test_a_district_that_is_mostly_rubble_is_never_called_quiet(town, tmp_path, standing):
    buildings = gpd.read_file(town.buildings).sort_values("truly_destroyed", ascending=False)
    ruins = buildings.head(buildings["truly_destroyed"].sum() + standing)
    assert len(ruins) > 50
    severity = rank_damage(pre=town.pre, post=town.post, buildings=ruins, out=tmp_path).summary["severity"]
    assert severity is None or severity["level"] == "widespread"


def test_undated_images_that_were_swapped_raise_an_alarm(town, tmp_path):
    for source, name in ((town.pre, "post"), (town.post, "pre")):
        with rasterio.open(source) as dated, rasterio.open(tmp_path / f"{name}.tif", "w", **dated.profile) as undated:
            undated.write(dated.read())
    swapped = rank_damage(
        pre=tmp_path / "pre.tif", post=tmp_path / "post.tif", buildings=town.buildings, out=tmp_path / "run"
    )
    assert "SWAPPED" in swapped.summary["alarms"][0]
    assert "SWAPPED" in swapped.report.read_text(encoding="utf-8")
