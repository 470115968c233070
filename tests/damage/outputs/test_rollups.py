import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine

from toprank.damage.demo import CRS
from toprank.errors import InputError

WEST, NORTH = 400_000, 4_100_000


def districts(**columns):
    spans = [(-10, 192), (-10, 96), (192, 288), (9000, 9100)]
    shapes = [shapely.box(WEST + start, NORTH - 500, WEST + end, NORTH + 10) for start, end in spans]
    return gpd.GeoDataFrame(columns, index=range(len(shapes)), geometry=shapes, crs=CRS)


def test_rollups_agree_with_a_spatial_join_and_add_up(town, tmp_path):
    districts(
        ADM1_EN="Province", ADM3_EN=["Outer", "Merkez", "Merkez", "Empty"], seen=["01", "02", "03", "04"]
    ).to_file(tmp_path / "d.gpkg")
    result = town.rank(districts=tmp_path / "d.gpkg", labels=town.answers(town.truth.index), cell=200)
    points = town.footprints.set_index("id").to_crs(CRS).centroid
    names = pd.cut(points.x - WEST, [0, 96, 192, 288], labels=["Merkez", "Outer", "Merkez (2)"]).astype("str")
    assert result.buildings.set_index("id")["district"].dropna().to_dict() == names.dropna().to_dict()
    table = pd.read_csv(town.run / "rollup_districts.csv", index_col="district")
    names = names.fillna("(no district)")
    assert table["buildings"].to_dict() == names.value_counts().to_dict() | {"Empty": 0}
    assert table["expected_destroyed"].dropna().to_dict() == town.truth.groupby(names).sum().to_dict()
    assert table.loc["(no district)", "not_assessed"] == 2
    assert result.districts.set_index("district").loc["Merkez (2)", ["ADM1_EN", "input_seen"]].tolist() == [
        "Province",
        "03",
    ]

    cells = gpd.read_file(town.run / "buildings.gpkg", layer="grid").to_crs(CRS)
    assert cells.area.round().eq(200**2).all()
    assert cells["buildings"].tolist() == [points.within(cell).sum() for cell in cells.geometry]
    assert cells.loc[cells["seen"] == 0, "expected_destroyed"].isna().tolist() == [True]
    assert result.grid[["buildings", "seen"]].sum().tolist() == [len(points), len(town.truth)]

    town.rank()
    assert not (town.run / "rollup_districts.csv").exists()


def test_people_are_shared_by_area_and_facilities_are_listed_without_changing_a_score(town, tmp_path):
    before = pd.read_csv(town.run / "buildings.csv")
    people = np.random.default_rng(0).uniform(0, 90, (1, 9, 9)).astype("float32")
    people[0, 2, 2] = -99999
    transform = Affine(70, 0, WEST - 45, 0, -70, NORTH + 45)
    with rasterio.open(tmp_path / "p.tif", "w", "GTiff", 9, 9, 1, CRS, transform, "float32") as file:
        file.write(people)
    footprints = town.footprints.set_index("id").to_crs(CRS)
    ids = before["id"][before["id"].str.startswith("b")].tolist()
    footprints.loc[[ids[5], ids[-1], ids[6]], "Amenity"] = ["primary_school", "Hospital", "hospitality"]
    footprints["Amenity"] = footprints["Amenity"].astype("category")
    stray = gpd.GeoDataFrame({"id": ["stray"]}, geometry=[shapely.Point(129, 0)], crs=4326)
    campus = shapely.MultiPolygon(footprints.geometry[[ids[9], ids[2]]].buffer(1).tolist())
    shapes = [footprints.geometry[ids[0]].centroid, campus, shapely.Point(WEST + 800, NORTH)]
    listed = gpd.GeoDataFrame({"NAME": ["Depot", "Campus", "Tent"], "type": ["", "college", "clinic"]}, geometry=shapes)
    result = town.rank(
        buildings=pd.concat([footprints.to_crs(4326).reset_index(), stray], ignore_index=True),
        population=tmp_path / "p.tif",
        facilities=listed.set_crs(CRS),
        districts=districts(name=list("abcd")),
    )
    assert result.buildings["score"].dropna().tolist() == pytest.approx(before["score"].dropna().tolist(), abs=1e-3)

    pixels = [shapely.box(*transform @ (x, y + 1), *transform @ (x + 1, y)) for y in range(9) for x in range(9)]
    areas = pd.concat([result.grid.query("seen > 0"), result.districts.query("district == 'c'").to_crs(CRS)])
    exact = [
        shapely.area(shapely.intersection(pixels, area)) @ people.ravel().clip(0) / 70**2 for area in areas.geometry
    ]
    assert areas["people"].tolist() == pytest.approx(exact, rel=0.01, abs=1)
    assert result.grid.query("seen == 0")["people"].isna().all()
    assert 0 < result.grid["people_in_flagged"].sum() < result.grid["people"].sum() / 4

    table = pd.read_csv(town.run / "facilities.csv", keep_default_na=False)
    assert table[["kind", "name", "id"]].to_numpy().tolist() == [
        ["facility", "Depot", ids[0]],
        ["school", "Campus", ids[2]],
        ["school", "", ids[5]],
        ["hospital", "", ids[-1]],
        ["hospital", "Tent", ""],
    ]
    assert result.inspection_list.read_text(encoding="utf-8").count("4 of 5.") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"districts": "missing.gpkg"}, "does not exist"),
        ({"districts": districts().iloc[3:]}, "No building lies in a district"),
        ({"districts": districts().set_geometry(districts().centroid)}, "no polygons"),
        ({"districts": districts(name="a"), "district_field": "ward"}, "no column 'ward'"),
        ({"district_field": "ward"}, "Give `districts`"),
        ({"population": "missing.tif"}, "does not exist"),
        ({"population": __file__}, "Cannot read"),
        ({"facilities": districts().iloc[3:]}, "No facility"),
        ({"top": 0}, "`top`"),
        ({"cell": 1}, "`cell`"),
    ],
)
def test_bad_options_fail_before_any_work(town, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        town.rank(out=tmp_path / "new", **options)
    assert not (tmp_path / "new").exists()
