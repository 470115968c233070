"""Geometry as GDAL, ArcGIS, PostGIS, OpenStreetMap and xBD write it."""

import json
import struct

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from toprank.damage.vectors import read_footprints, read_labels

SQUARE = shapely.box(36.1, 36.2, 36.101, 36.201)
UTM_SQUARE = shapely.set_srid(shapely.box(250_000, 4_010_000, 250_010, 4_010_010), 32637)
ROOF = "((0 0 5,4 0 5,4 4 5,0 0 5)),((0 0 5,4 4 5,0 4 5,0 0 5))"
WALL = "((0 0 0,4 0 0,4 0 5,0 0 0))"


@pytest.mark.parametrize(
    ("column", "cell", "expected", "crs"),
    [
        ("geom", f"SRID=32637;{UTM_SQUARE.wkt}", UTM_SQUARE, 32637),
        ("geom", shapely.to_wkb(UTM_SQUARE, hex=True, include_srid=True), UTM_SQUARE, 32637),
        ("st_asbinary", "\\x" + SQUARE.wkb_hex.lower(), SQUARE, 4326),
        ("Shape", "0x" + shapely.to_wkb(SQUARE, hex=True, byte_order=0), SQUARE, 4326),
        ("outline", shapely.to_wkb(shapely.force_3d(SQUARE), hex=True, flavor="iso"), SQUARE, 4326),
        ("st_astext", SQUARE.wkt.lower(), SQUARE, 4326),
        ("wkt", SQUARE.wkt.replace(" ", "\N{NO-BREAK SPACE}"), SQUARE, 4326),
        (".geo", shapely.to_geojson(SQUARE), SQUARE, 4326),
        ("geoshape", "; ".join(f"{y} {x} 0.0 5.0" for x, y in SQUARE.exterior.coords), SQUARE, 4326),
        pytest.param("WKT", SQUARE.segmentize(4e-7).wkt, SQUARE, 4326, id="a long cell"),
    ],
)
def test_geometry_in_a_cell(column, cell, expected, crs, tmp_path):
    pd.DataFrame({"id": ["a", "b"], column: ["", cell]}).to_csv(tmp_path / "town.csv", index=False)
    found = read_footprints(tmp_path / "town.csv")
    assert found.shapes[0] is None
    assert found.shapes[1].equals(expected)
    assert found.table.crs == crs


@pytest.mark.parametrize(
    ("wkt", "area"),
    [
        (f"TIN Z ({ROOF},{WALL})", 16),
        (f"POLYHEDRALSURFACE Z ({ROOF},{WALL})", 16),
        (f"MULTIPOLYGON Z ({ROOF},{WALL})", 16),
        (f"GEOMETRYCOLLECTION Z (TIN Z ({ROOF}))", 16),
        ("TRIANGLE ((0 0,4 0,4 4,0 0))", 8),
        ("POLYGON ZM ((0 0 5 1,4 0 5 1,4 4 5 1,0 0 5 1))", 8),
        ("POLYGON M ((0 0 1,4 0 1,4 4 1,0 0 1))", 8),
        ("MULTISURFACE (CURVEPOLYGON (CIRCULARSTRING (0 0,10 0,0 0)))", 25 * np.pi),
    ],
)
@pytest.mark.parametrize("form", ["wkt", "ewkb", "gpkg"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_surfaces_arcs_and_measures_are_read_and_can_be_written(wkt, area, form, saved, tmp_path):
    path = saved(f'id,WKT\na,"{wkt}"\nb,POINT (9 9)\n', "town.csv")
    by_gdal = pyogrio.read_arrow(path, columns=["id"])[1].rename_columns(["id", "geom"])
    if form == "ewkb":
        kinds = [(struct.unpack("<I", wkb[1:5])[0], wkb[5:]) for wkb in by_gdal["geom"].to_pylist()]
        flags = [0, 0x80000000, 0x40000000, 0xC0000000]
        heads = [struct.pack("<BII", 1, kind % 1000 | flags[kind // 1000] | 0x20000000, 32637) for kind, _ in kinds]
        path = saved("geom\n" + "\n".join((head + rest).hex() for head, (_, rest) in zip(heads, kinds, strict=True)))
    elif form == "gpkg":
        path = tmp_path / "town.gpkg"
        pyogrio.write_arrow(by_gdal, path, geometry_name="geom", geometry_type="Unknown", crs="EPSG:32637")
    found = read_footprints(path)
    assert found.table.crs == ("EPSG:4326" if form == "wkt" else "EPSG:32637")
    assert list(shapely.area(found.shapes.to_numpy())) == pytest.approx([area, 0], rel=0.01)
    found.table.to_file(tmp_path / "out.gpkg")
    assert gpd.read_file(tmp_path / "out.gpkg").has_z[0] == ("Z" in wkt)


def test_parquets_own_geometry_type(street, tmp_path):
    class Wkb(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return json.dumps({"crs": metres.crs.to_json_dict()}).encode()

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls(storage, "geoarrow.wkb")

    metres = street.to_crs(32637)
    shapes = Wkb(pa.binary(), "geoarrow.wkb").wrap_array(pa.array(metres.geometry.to_wkb(), pa.binary()))
    pq.write_table(pa.table({"outline": shapes}), tmp_path / "town.parquet", store_schema=False)
    found = read_footprints(tmp_path / "town.parquet")
    assert found.table.crs == "EPSG:32637"
    assert found.shapes.geom_equals(metres.geometry).all()


def test_esri_json(saved):
    feature = {"attributes": {"id": "a"}, "geometry": {"rings": [list(UTM_SQUARE.exterior.coords)[::-1]]}}
    about = {"geometryType": "esriGeometryPolygon", "spatialReference": {"wkid": 32637}}
    fields = [{"name": "id", "type": "esriFieldTypeString"}]
    found = read_footprints(saved(json.dumps({**about, "fields": fields, "features": [feature]}), "town.json"))
    assert (list(found.ids), found.table.crs, found.shapes[0].area) == (["a"], "EPSG:32637", 100)


def test_xbd_gives_footprints_and_labels(street, saved):
    grades = ["destroyed", "no-damage"] * 3
    features = [
        {"properties": {"feature_type": "building", "subtype": grade, "uid": name}, "wkt": shape.wkt}
        for name, shape, grade in zip(street["id"], street.geometry, grades, strict=True)
    ]
    path = saved(json.dumps({"features": {"lng_lat": features, "xy": []}, "metadata": {}}), "a_post_disaster.json")
    found = read_footprints(path)
    assert list(found.ids) == list(street["id"])
    assert list(read_labels(path, found).values) == [1, 0] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_buildings_of_an_osm_extract_are_read(order, street, saved):
    tags = [
        "building=yes",
        "leisure=park",
        "destroyed:building=yes",
        "landuse=residential",
        "building=no",
        "building=a",
    ]
    nodes, ways = [], []
    for number, (shape, tag) in enumerate(zip(street.geometry, tags, strict=True), 1):
        corners = shape.exterior.coords[:4]
        nodes += [f'<node id="{number * 10 + n}" lon="{x}" lat="{y}"/>' for n, (x, y) in enumerate(corners)]
        refs = "".join(f'<nd ref="{number * 10 + n % 4}"/>' for n in range(5))
        ways.append('<way id="{}">{}<tag k="{}" v="{}"/></way>'.format(number, refs, *tag.split("=")))
    text = f'<?xml version="1.0"?>\n<osm version="0.6">{"".join(nodes[::order] + ways)}</osm>'
    found = read_footprints(saved(text, "map.osm"))
    assert list(found.table["osm_way_id"]) == ["1", "3", "6"]
    assert "not tagged as buildings: 3." in found.notes[0]
