import gzip
import json
import shutil
import struct
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely

from toprank.damage.vectors import archives, geojson, ogr, parquet, read_footprints, read_vector
from toprank.damage.vectors import footprints as footprints_module
from toprank.errors import InputError


def by_gdal(name, **options):
    def write(table, folder):
        table.to_file(folder / name, **options)
        return folder / name

    return write


def zipped_shapefile(table, folder):
    (folder / "export" / "data").mkdir(parents=True)
    table.to_file(folder / "export" / "data" / "town.shp")
    (folder / "export" / "data" / "._town.shp").write_bytes(b"\0\5\26\7")
    return shutil.make_archive(folder / "town", "zip", folder / "export")


def overture(table, folder):
    table = table.assign(sources=[[{"dataset": "OpenStreetMap"}]] * len(table))
    table.to_parquet(folder / "part.zstd.parquet", write_covering_bbox=True, row_group_size=25)
    return folder / "part.zstd.parquet"


def geoarrow(table, folder):
    table.to_parquet(folder / "town.parquet", geometry_encoding="geoarrow")
    return folder / "town.parquet"


def microsoft(table, folder):
    lines = "\n".join(map(json.dumps, table.iterfeatures(drop_id=True)))
    (folder / "part.csv.gz").write_bytes(gzip.compress(lines.encode()))
    return folder / "part.csv.gz"


def wkt_table(name, **options):
    def write(table, folder):
        table.to_wkt(rounding_precision=-1).to_csv(folder / name, index=False, **options)
        return folder / name

    return write


def parts(table, folder):
    for kind, rows in {"building": table, "building_part": table[:1]}.items():
        (folder / "theme" / f"type={kind}").mkdir(parents=True)
        for number, part in enumerate(np.array_split(np.arange(len(rows)), 3)):
            path = folder / "theme" / f"type={kind}" / f"part-0000{number}-5b97.zstd.parquet"
            rows.iloc[part].to_parquet(path, write_covering_bbox=True, index=False)
    return folder / "theme"


def zipped_parts(table, folder):
    (folder / "parts").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), 4)):
        path = microsoft(table.iloc[rows], folder)
        path.rename(folder / "parts" / f"part-0000{number}.c000.csv.gz")
    return shutil.make_archive(folder / "parts", "zip", folder / "parts")


WRITERS = {
    "gpkg": by_gdal("town.gpkg"),
    "geojson": by_gdal("town.geojson"),
    "shp": by_gdal("town.shp"),
    "fgb": by_gdal("town.fgb", SPATIAL_INDEX="NO"),
    "zip": zipped_shapefile,
    "overture": overture,
    "parts": parts,
    "zipped parts": zipped_parts,
    "geoarrow": geoarrow,
    "microsoft": microsoft,
    "csv": wkt_table("town.csv"),
    "semicolons": wkt_table("town.csv", sep=";"),
    "csv.gz": wkt_table("town.csv.gz"),
    "semicolons.gz": wkt_table("town.csv.gz", sep=";"),
}


def google(table, folder, header=True):
    x, y = shapely.get_coordinates(shapely.centroid(table.geometry.to_numpy())).T
    columns = {"latitude": y, "longitude": x, "area_in_meters": 100.0, "confidence": 0.8}
    columns |= {"geometry": table.geometry.to_wkt(rounding_precision=-1), "full_plus_code": "8G8R6522+2X4V"}
    pd.DataFrame(columns).to_csv(folder / "153_buildings.csv.gz", index=False, header=header)
    return folder / "153_buildings.csv.gz"


def same_shapes(found, expected):
    return shapely.equals_exact(found.normalize().to_numpy(), expected.normalize().to_numpy(), 1e-9).all()


@pytest.mark.parametrize("form", WRITERS)
def test_each_format_gives_the_same_buildings(form, street, tmp_path):
    found = read_footprints(WRITERS[form](street, tmp_path))
    assert list(found.ids) == list(street["id"])
    assert list(found.table["floors"].astype(int)) == list(street["floors"])
    assert same_shapes(found.shapes.to_crs(4326), street.geometry)


@pytest.mark.parametrize("header", [True, False])
def test_google_csv_is_in_degrees_whatever_crs_the_imagery_needs(header, street, tmp_path):
    found = read_footprints(google(street, tmp_path, header), crs="EPSG:32637")
    assert found.table.crs == "EPSG:4326"
    assert same_shapes(found.shapes, street.geometry)


@pytest.fixture
def city(layer, monkeypatch):
    """400 shuffled sheds in two districts 9 km apart, made to count as a large file of many batches."""
    monkeypatch.setattr(footprints_module, "KEEP_ALL_UP_TO", 50)
    for reader in (geojson, ogr, parquet):
        monkeypatch.setattr(reader, "BATCH_ROWS", 20)
    north, east = np.divmod(np.random.default_rng(0).permutation(400), 20)
    east[east > 14] += 225
    return layer(shapely.box(40 * east, 40 * north, 40 * east + 2, 40 * north + 2), number=range(400))


@pytest.fixture
def extent(layer):
    return layer([shapely.box(295, 295, 375, 335)])


@pytest.mark.parametrize("form", [*WRITERS, "google"])
def test_a_large_file_is_cut_to_the_imagery_and_keeps_its_ids(form, city, extent, tmp_path):
    path = WRITERS.get(form, google)(city.to_crs(4326), tmp_path)
    found = read_footprints(path, extent=extent.to_crs(4326).geometry[0])
    expected = city[city.distance(extent.geometry[0]) <= 100]
    assert list(found.ids) == list(expected.index.astype(str))
    assert same_shapes(found.shapes, expected.geometry.to_crs(4326))
    assert found.table.index.equals(pd.RangeIndex(len(expected)))
    assert f"400 rows, so only the {len(expected)} within 100 m" in " ".join(found.notes)


@pytest.mark.parametrize("name", ["town.gpkg", "town.fgb"])
def test_positions_survive_gaps_in_the_key_and_a_spatial_index(name, city, extent, tmp_path):
    city.assign(fid=3 * city["number"] + 5).to_crs(3857).to_file(tmp_path / name)
    whole, cut = (read_footprints(tmp_path / name, extent=area) for area in (None, extent.to_crs(4326).geometry[0]))
    assert 0 < len(cut.ids) < len(whole.ids) == 400
    assert list(cut.table["number"]) == list(whole.table["number"].set_axis(whole.ids)[cut.ids])


def test_only_large_files_are_cut(city, tmp_path):
    elsewhere = shapely.box(10, 10, 10.1, 10.1)
    assert len(read_footprints(WRITERS["gpkg"](city[:50], tmp_path), extent=elsewhere).ids) == 50
    assert len(read_footprints(city, extent=elsewhere).ids) == 400
    with pytest.raises(InputError, match=r"None of the 51 buildings .* overlaps the imagery"):
        read_footprints(WRITERS["shp"](city[:51], tmp_path), extent=elsewhere)


@pytest.mark.parametrize(
    ("encoding", "cpg", "mark", "column", "name"),
    [
        ("cp932", "CP932", 0, "名称", "熊本市役所"),
        ("cp932", "Shift_JIS", 0, "名称", "髙森町①"),
        ("cp932", None, 0x13, "名称", "熊本市役所"),
        ("cp932", None, 0x57, "名称", "益城町総合体育館"),
        ("cp932", None, 0, "名称", "熊本市役所"),
        ("cp1251", None, 0, "name", "улица Ленина"),
        ("cp1253", None, 0x57, "name", "Οδός Ερμού"),
        ("cp932", None, 0, "name", "普通建物"),
        ("utf-8", None, 0, "name", "Kahramanmaraş"),
        ("utf-8", None, 0x57, "name", "熊本"),
        ("cp1252", None, 0x57, "name", "École de Baradères"),
        ("cp1252", None, 0, "name", "Léogâne"),
        ("cp1254", None, 0, "name", "Adıyaman"),
    ],
)
def test_shapefile_text(encoding, cpg, mark, column, name, street, tmp_path):
    street.assign(**{column: name}, remarks="x" * 254).to_file(tmp_path / "town.shp", encoding=encoding)
    (tmp_path / "town.cpg").write_text(cpg) if cpg else (tmp_path / "town.cpg").unlink()
    with (tmp_path / "town.dbf").open("r+b") as dbf:
        dbf.seek(29)
        dbf.write(bytes([mark]))
    assert set(read_vector(tmp_path / "town.shp")[column]) == {name}


def test_two_fields_of_one_name(street, tmp_path):
    dbf = WRITERS["shp"](street.assign(floorz=9), tmp_path).with_suffix(".dbf")
    dbf.write_bytes(dbf.read_bytes().replace(b"floorz", b"floors"))
    assert list(read_vector(dbf.with_suffix(".shp")).loc[0, ["floors", "floors (2)"]]) == [1, 9]


def test_a_missing_crs_is_asked_for_and_a_stated_one_wins(street, tmp_path):
    path = WRITERS["shp"](street.to_crs(32637), tmp_path)
    assert read_vector(path, crs="EPSG:3857").crs == "EPSG:32637"
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match=r"states no CRS.*`crs`"):
        read_vector(path)
    with pytest.raises(InputError, match="not a known CRS"):
        read_vector(path, crs="UTM please")
    assert read_vector(path, crs="EPSG:32637").crs == "EPSG:32637"


def test_geojson_in_metres_is_not_taken_for_degrees(street, saved):
    features = list(street.to_crs(32637).iterfeatures(drop_id=True))
    path = saved(json.dumps({"type": "FeatureCollection", "features": features}), "town.geojson")
    with pytest.raises(InputError, match=r"longitude and latitude.*`crs`"):
        read_vector(path)
    assert same_shapes(read_vector(path, crs="EPSG:32637").geometry.to_crs(4326), street.geometry)


@pytest.mark.parametrize(("about", "stated"), [({}, True), ({"crs": None}, False)])
def test_geoparquet_tells_an_absent_crs_from_a_null_one(about, stated, street, tmp_path):
    geo = {"primary_column": "shape", "columns": {"shape": {"encoding": "WKB", **about}}}
    table = pa.table({"shape": list(street.geometry.to_wkb())}, metadata={"geo": json.dumps(geo)})
    pq.write_table(table, tmp_path / "town.parquet")
    assert read_vector(tmp_path / "town.parquet", crs="EPSG:4301").crs == ("EPSG:4326" if stated else "EPSG:4301")


def test_arcs_are_read_as_polygons(tmp_path):
    ring = struct.pack("<BII6d", 1, 8, 3, 0, 0, 10, 0, 0, 0)
    disc = np.array([struct.pack("<BII", 1, 10, 1) + ring], dtype=object)
    pyogrio.raw.write(str(tmp_path / "silo.gpkg"), disc, [], [], geometry_type="Unknown", crs="EPSG:32637")
    assert read_footprints(tmp_path / "silo.gpkg").shapes[0].area == pytest.approx(np.pi * 25, rel=0.01)


def test_layers_are_chosen_only_where_one_is_plainly_meant(street, tmp_path):
    path = tmp_path / "town.gpkg"
    street[:1].to_file(path, layer="roads")
    street.to_file(path, layer="buildings")
    assert len(read_footprints(path).ids) == 6
    street[:2].to_file(path, layer="old_buildings")
    with pytest.raises(InputError, match=r"'roads', 'buildings', 'old_buildings'.*`buildings_layer`"):
        read_footprints(path)
    assert [len(read_footprints(path, layer=name).ids) for name in ("buildings", "OLD")] == [6, 2]
    with pytest.raises(InputError, match="no one layer called 'rivers'"):
        read_vector(path, layer="rivers")


@pytest.mark.parametrize("form", [form for form in WRITERS if form not in {"csv", "semicolons", "parts"}])
def test_a_file_cut_short_is_an_error_and_not_fewer_buildings(form, city, tmp_path):
    path = tmp_path / WRITERS[form](city.to_crs(4326), tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="Cannot read"):
        read_footprints(path)


def test_geojson_lines_cut_short(street, saved):
    lines = "\n".join(map(json.dumps, street.iterfeatures(drop_id=True)))
    with pytest.raises(InputError, match="Cannot read"):
        read_footprints(saved(lines[:-40], "town.geojsonl"))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.geojson", "", "is empty"),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}', "no buildings"),
        ("a.geojson", '{"error": "quota"}', "Cannot read"),
        ("a.gpkg", "<html>Sign in</html>", "Cannot read"),
        ("a.zip", "not a zip", "Cannot read"),
        ("urgent!.geojson", "{}", "Rename the file"),
        ("a.csv.gz", "not packed", "Cannot read"),
        ("a.csv", "id,floors\n1,2\n", "has no geometry"),
        ("a.csv", "id,geometry\n", "no buildings"),
        ("a.csv", "id,lon,lat\n1,36.1,36.2\n2,36.1,36°12'E\n", "Row 3 .* decimal number"),
        ("a.csv", "geom\nSRID=4326;POINT(1 1)\nSRID=3857;POINT(1 1)\n", "mixes the CRSs"),
        ("a.csv", "roof,plot\nPOINT(1 1),POINT(1 1)\n", "several that could be it"),
        ("a.json", '{"features": [], "exceededTransferLimit": true}', "first page"),
        ("a.json", '{"features": {"lng_lat": 9}}', "Cannot read"),
        ("a.json", '{"osm3s": {}, "elements": []}', "Overpass"),
        ("a.csv", "id,x,y\n1,250000,4010000\n", "`crs`"),
    ],
)
def test_bad_files_name_their_cause(name, text, message, saved):
    with pytest.raises(InputError, match=message):
        read_footprints(saved(text, name))


def test_a_missing_file_or_part(street, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        read_vector(tmp_path / "town.shp")
    WRITERS["shp"](street, tmp_path).with_suffix(".dbf").unlink()
    with pytest.raises(InputError, match=r"no \.dbf"):
        read_vector(tmp_path / "town.shp")


def test_an_archive_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.geojson", " " * 2000)
    with pytest.raises(InputError, match="unpacks to over"):
        read_vector(tmp_path / "big.zip")


def test_a_geodataframe_is_left_as_it_was(street):
    naive = gpd.GeoDataFrame(geometry=street.geometry.to_numpy(), index=[9, 8, 7, 6, 5, 4])
    assert read_vector(naive, crs="EPSG:4326").crs == "EPSG:4326"
    assert naive.crs is None
    assert list(naive.index) == [9, 8, 7, 6, 5, 4]


def test_geojson_loses_no_feature_silently(street, saved):
    features = list(street.iterfeatures(drop_id=True))
    lines = "\n".join(json.dumps(feature, sort_keys=True) for feature in features)
    assert len(read_vector(saved(lines, "town.geojsonl"))) == 6
    features[0]["properties"]["geometry"] = "surveyed"
    table = read_vector(saved(json.dumps({"type": "FeatureCollection", "features": features}), "town.geojson"))
    assert (table["geometry"][0], table.geometry.count()) == ("surveyed", 6)
    features[1]["type"] = "Building"
    with pytest.raises(InputError, match="only 5 of its 6 features"):
        read_vector(saved(json.dumps({"type": "FeatureCollection", "features": features}), "town.geojson"))


def test_empty_rows_in_a_packed_table(tmp_path):
    (tmp_path / "town.csv.gz").write_bytes(gzip.compress(b"id,lon,lat\r\n,,\r\na,36.1,36.2\r\n\r\n,,\r\n"))
    assert list(read_footprints(tmp_path / "town.csv.gz").ids) == ["a"]
