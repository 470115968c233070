import json

import geopandas as gpd
import pandas as pd
import pytest
import shapely

from toprank.damage.vectors import read_footprints
from toprank.errors import InputError

POINT = {"type": "Point", "coordinates": [36.1, 36.2]}


@pytest.fixture(params=["collection", "lines"])
def geojson(request, saved):
    def save(*members):
        features = [{"type": "Feature", "properties": {}, "geometry": POINT, **member} for member in members]
        if request.param == "lines":
            return saved("\n".join(map(json.dumps, features)), "town.geojsonl")
        return saved(json.dumps({"type": "FeatureCollection", "features": features}), "town.geojson")

    return save


@pytest.mark.parametrize("ids", [[7, 3], [0, 1], ["007", "7"], [7, "way/3"], [2**60 + 1, -4], ["2023-02-06", "12:30"]])
@pytest.mark.parametrize("level", ["feature", "property"])
def test_geojson_ids_come_back_as_written(ids, level, geojson):
    found = read_footprints(geojson(*({"id": n} if level == "feature" else {"properties": {"id": n}} for n in ids)))
    assert list(found.ids) == [str(n) for n in ids]
    assert found.id_column == "id"


def test_a_property_outranks_the_feature_id(geojson):
    found = read_footprints(geojson({"id": 1, "properties": {"ID": "a"}}, {"id": 2, "properties": {"ID": "b"}}))
    assert (list(found.ids), list(found.table.columns)) == (["a", "b"], ["ID", "geometry"])


@pytest.mark.parametrize(("second", "message"), [({"id": 0}, "duplicate ids: '0'"), ({}, "blank in 1 ")])
def test_faulty_feature_ids_are_not_renumbered(second, message, geojson):
    with pytest.raises(InputError, match=message):
        read_footprints(geojson({"id": 0}, second))


def test_a_primary_key_is_the_id_only_under_that_name(street, tmp_path):
    keys = ["2", "4", "6", "8", "10", "12"]
    street.assign(id=2 * street["floors"]).to_file(tmp_path / "id.gpkg", FID="id")
    assert list(read_footprints(tmp_path / "id.gpkg").ids) == keys
    street.drop(columns="id").assign(fid=2 * street["floors"]).to_file(tmp_path / "fid.gpkg")
    by_position = read_footprints(tmp_path / "fid.gpkg")
    assert (list(by_position.ids), by_position.id_column) == (list("012345"), None)
    assert list(read_footprints(tmp_path / "fid.gpkg", id_field="FID").ids) == keys


@pytest.mark.parametrize("dtype", ["int64", "float64", "Int64", "object", "category"])
def test_whole_numbers_have_no_decimals(dtype, street):
    assert list(read_footprints(street.assign(id=street["floors"].astype(dtype))).ids) == list("123456")


def test_choosing_the_id(street):
    assert read_footprints(street, id_field="Floors").id_column == "floors"
    assert list(read_footprints(street.set_index("id")).ids) == list(street["id"])
    assert list(read_footprints(street.assign(id=None)[3:]).ids) == list("012")
    assert list(read_footprints(street.assign(id=0), id_field="row").ids) == list("012345")
    with pytest.raises(InputError, match=r"no column 'osm_id'.*`id_field`"):
        read_footprints(street, id_field="osm_id")
    with pytest.raises(InputError, match=r"duplicate ids: '0'.*`id_field` \(such as 'floors'\)"):
        read_footprints(street.assign(id=0))


def test_attributes_with_gaps_stay_exact(street, tmp_path):
    street["osm_id"] = pd.array([2**60 + 1, None, 3, 4, 5, 6], dtype="Int64")
    street["listed"] = pd.array([True, None, False, False, False, False], dtype="boolean")
    street.to_file(tmp_path / "town.gpkg")
    pd.testing.assert_frame_equal(read_footprints(tmp_path / "town.gpkg").table[street.columns], street)


@pytest.mark.parametrize(
    ("wkt", "kind", "area"),
    [
        ("POLYGON ((0 0, 10 10, 10 0, 0 10, 0 0))", "MultiPolygon", 50),
        ("MULTIPOLYGON (((0 0, 4 0, 4 4, 0 4, 0 0)), ((2 0, 6 0, 6 4, 2 4, 2 0)))", "Polygon", 24),
        ("POLYGON Z ((0 0 9, 4 0 9, 4 4 9, 0 4 9, 0 0 9))", "Polygon", 16),
        ("GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 0)), LINESTRING (9 9, 8 8), POINT (1 1))", "Polygon", 8),
        ("LINESTRING (0 0, 4 0, 4 4, 0 0)", "Polygon", 8),
        ("MULTIPOINT ((3 3))", "Point", 0),
        ("LINESTRING (0 0, 4 0)", None, None),
        ("POLYGON ((0 0, 4 0, 8 0, 0 0))", None, None),
        ("POLYGON EMPTY", None, None),
        ("POINT (inf 1)", None, None),
        (None, None, None),
    ],
)
def test_shapes_are_repaired_and_the_table_is_not(wkt, kind, area):
    given = gpd.GeoDataFrame(geometry=shapely.from_wkt([wkt, "POINT (0 0)"]), crs=32637)
    found = read_footprints(given)
    shape = found.shapes[0]
    assert list(found.table.geometry.to_wkb()) == list(given.geometry.to_wkb())
    if kind is None:
        assert shape is None
        assert "no usable polygon or point: 1 (ids '0')" in found.notes[-1]
    else:
        assert (shape.geom_type, shape.area, shape.is_valid, shape.has_z) == (kind, area, True, False)


def test_an_open_ring_or_a_missing_geometry_does_not_lose_a_row(geojson):
    open_ring = {"type": "Polygon", "coordinates": [[[36, 36], [36.001, 36], [36.001, 36.001]]]}
    found = read_footprints(geojson({"geometry": open_ring}, {"geometry": None}, {}))
    assert [shape and shape.geom_type for shape in found.shapes] == ["Polygon", None, "Point"]


def test_a_layer_of_roads_is_refused(layer):
    with pytest.raises(InputError, match="no polygons or points"):
        read_footprints(layer([shapely.LineString([(0, 0), (5, 5)])]))


def test_only_buildings_that_intersect_the_area_are_kept(street, layer, tmp_path):
    area = layer([shapely.box(35, 2, 95, 4)]).to_crs(4326).geometry[0]
    street.drop(columns="id").to_crs(3857).to_file(tmp_path / "town.gpkg")
    assert list(read_footprints(street, area=area).ids) == ["7", "b2", "b3"]
    assert list(read_footprints(tmp_path / "town.gpkg", area=area).ids) == ["1", "2", "3"]
    with pytest.raises(InputError, match=r"None of the 6 buildings .* `area`"):
        read_footprints(street, area=shapely.box(0, 0, 1, 1))


def test_several_sources_are_merged_with_each_building_once(street, tmp_path):
    street[:4].to_file(tmp_path / "west.gpkg")
    street[3:].rename(columns={"id": "ID"}).assign(osm_id=2**60 + 1).to_crs(3857).to_file(tmp_path / "east.gpkg")
    both = [tmp_path / "west.gpkg", tmp_path / "east.gpkg"]
    found = read_footprints(both)
    assert list(found.ids) == list(found.table["id"]) == list(street["id"])
    assert found.shapes.geom_equals_exact(street.geometry, 1e-9).all()
    assert found.table["osm_id"][5] == 2**60 + 1
    assert found.notes == ["Buildings of east.gpkg left out because an earlier file has them: 1."]
    assert list(read_footprints(both, id_field="row").ids[3:]) == ["west.gpkg:3", "east.gpkg:1", "east.gpkg:2"]


def test_sources_that_give_one_id_to_two_buildings_are_refused(street):
    with pytest.raises(InputError, match=r"same ids to different buildings: '7'.*`id_field`"):
        read_footprints([street[:2], street[2:3].assign(id="7")])


def test_a_building_is_not_lost_for_a_shed_inside_it(layer):
    earlier = layer([shapely.box(1, 1, 3, 3), shapely.Point(35, 5)], id=["shed", "pin"])
    later = layer([shapely.box(0, 0, 20, 20), shapely.box(30, 0, 40, 10)], id=["tower", "house"])
    assert list(read_footprints([earlier, later]).ids) == ["shed", "pin", "tower"]
