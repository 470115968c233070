import geopandas as gpd
import pandas as pd
import pytest
import shapely

from toprank.damage.demo import CRS
from toprank.errors import InputError

WEST, NORTH = 400_000, 4_100_000


def districts(**columns):
    spans = [(-10, 192), (-10, 96), (192, 288), (9000, 9100)]
    shapes = [shapely.box(WEST + start, NORTH - 500, WEST + end, NORTH + 10) for start, end in spans]
    return gpd.GeoDataFrame(columns, index=range(len(shapes)), geometry=shapes, crs=CRS)


def test_rollups_agree_with_a_spatial_join_and_add_up(town, tmp_path):
    districts(ADM1_EN="Province", ADM3_EN=["Outer", "Merkez", "Merkez", "Empty"]).to_file(tmp_path / "d.gpkg")
    result = town.rank(districts=tmp_path / "d.gpkg", labels=town.answers(town.truth.index), cell=200)
    points = town.footprints.set_index("id").to_crs(CRS).centroid
    names = pd.cut(points.x - WEST, [0, 96, 192, 288], labels=["Merkez", "Outer", "Merkez (2)"]).astype("str")
    assert result.buildings.set_index("id")["district"].dropna().to_dict() == names.dropna().to_dict()
    table = pd.read_csv(town.run / "rollup_districts.csv", index_col="district")
    names = names.fillna("(no district)")
    assert table["buildings"].to_dict() == names.value_counts().to_dict() | {"Empty": 0}
    assert table["expected_destroyed"].dropna().to_dict() == town.truth.groupby(names).sum().to_dict()
    assert table.loc["(no district)", "not_assessed"] == 2

    cells = gpd.read_file(town.run / "buildings.gpkg", layer="grid").to_crs(CRS)
    assert cells.area.round().eq(200**2).all()
    assert cells["buildings"].tolist() == [points.within(cell).sum() for cell in cells.geometry]
    assert cells.loc[cells["seen"] == 0, "expected_destroyed"].isna().tolist() == [True]
    assert result.grid[["buildings", "seen"]].sum().tolist() == [len(points), len(town.truth)]

    town.rank()
    assert not (town.run / "rollup_districts.csv").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"districts": "missing.gpkg"}, "does not exist"),
        ({"districts": districts().iloc[3:]}, "No building lies in a district"),
        ({"districts": districts().set_geometry(districts().centroid)}, "no polygons"),
        ({"districts": districts(name="a"), "district_field": "ward"}, "no column 'ward'"),
        ({"district_field": "ward"}, "Give `districts`"),
        ({"top": 0}, "`top`"),
        ({"cell": 1}, "`cell`"),
    ],
)
def test_bad_options_fail_before_any_work(town, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        town.rank(out=tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()
