import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import geopandas as gpd
import pandas as pd
import pyogrio
import pytest
import shapely

from tests.ranked_town import FORMULA, SCRIPT, UNSEEN_IDS
from toprank.errors import InputError

KML = {"": "http://www.opengis.net/kml/2.2"}


def styles(run):
    with closing(sqlite3.connect(run / "buildings.gpkg")) as database:
        return dict(database.execute("SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"))


def test_without_labels_nothing_is_called_destroyed(town):
    table = pd.read_csv(town.run / "buildings.csv")
    assert list(table)[:6] == ["id", "rank", "score", "status", "longitude", "latitude"]
    assert table["label"].isna().all()
    assert f"'{FORMULA}" in set(table["id"])
    summary = json.loads((town.run / "summary.json").read_text())
    assert [summary[name] for name in ("estimate", "audit", "metrics", "verdict_threshold")] == [None] * 4
    names = ["buildings.csv", "rollup_grid.csv", "inspection.csv", "inspection.geojson", "inspection.kml"]
    for text in [*((town.run / name).read_text(encoding="utf-8") for name in names), *styles(town.run).values()]:
        assert not any(word in text for word in ("destroyed", "collapsed", "probability"))


def test_phone_files_agree_and_hold_each_building_once(town):
    last = pd.read_csv(town.run / "buildings.csv").dropna(subset="rank")["id"].iloc[-1]
    result = town.rank(labels=pd.DataFrame({"id": [last, SCRIPT, FORMULA], "destroyed": [1, 0, 1]}), trust_labels=True)
    buildings = result.buildings.set_index("id")
    listed = gpd.read_parquet(town.run / "inspection.parquet")
    assert listed["group"].unique().tolist() == ["to inspect", "confirmed destroyed", "not assessed"]
    assert listed["id"].tolist()[-4:] == [FORMULA, last, *UNSEEN_IDS]
    assert listed["visit"].tolist()[-4:] == ["C1", "C2", "N1", "N2"]
    assert listed["rank"][:-4].is_monotonic_increasing
    assert buildings.index[buildings["visit"].isna()].tolist() == [SCRIPT]
    assert buildings["visit"].value_counts().to_dict() == listed.set_index("visit")["footprints"].to_dict()
    for layer in (listed, gpd.read_file(town.run / "inspection.geojson")):
        assert layer["id"].tolist() == listed["id"].tolist()
        assert gpd.GeoSeries(buildings.geometry[layer["id"][:-1]].array).contains(layer.geometry[:-1]).all()

    kml = ElementTree.parse(town.run / "inspection.kml")
    folders = {each.findtext("name", namespaces=KML): each for each in kml.findall(".//Folder", KML)}
    pins = {name: {url.text for url in each.findall(".//styleUrl", KML)} for name, each in folders.items()}
    assert pins == {
        "To inspect": {"#placemark-orange"},
        "Confirmed destroyed": {"#placemark-red"},
        "Not assessed": {"#placemark-gray"},
    }
    assert {f"#{style.get('id')}" for style in kml.findall(".//Style", KML)} == set.union(*pins.values())
    ids = [pin.text for pin in folders["To inspect"].findall(".//Data/value", KML)]
    assert ids == listed["id"][:-4].str.replace("\x01", "\ufffd").tolist()
    place = gpd.read_file(town.run / "inspection.kml", layer="Confirmed destroyed").geometry[0]
    assert buildings.geometry[FORMULA].contains(place)


def test_places_that_teams_have_visited_leave_the_list_and_damaged_ones_stay(town):
    visited, confirmed, damaged = gpd.read_parquet(town.run / "inspection.parquet")["id"][:3]
    labels = pd.DataFrame(
        {
            "id": [visited, confirmed, damaged],
            "grade": ["destroyed", "destroyed", "damaged"],
            "source": ["field", "imagery", "imagery"],
        }
    )
    buildings = town.rank(labels=labels).buildings.set_index("id").loc[labels["id"]]
    assert buildings[["grade", "label_source"]].to_numpy().tolist() == labels[["grade", "source"]].to_numpy().tolist()
    groups = gpd.read_parquet(town.run / "inspection.parquet").set_index("visit")["group"]
    assert groups[buildings["visit"]].tolist() == ["visited", "confirmed destroyed", "to inspect"]


@pytest.mark.parametrize("mixed", [False, True])
def test_each_layer_has_one_geometry_type_and_no_row_is_lost(town, mixed):
    shapes = town.footprints.geometry.to_numpy().copy()
    shapes[0], shapes[1] = shapely.MultiPolygon([shapes[0]]), shapely.force_3d(shapes[1], 5)
    if mixed:
        shapes[2], shapes[3] = shapes[2].centroid, shapely.LineString(shapes[3].exterior)
    given = town.footprints.set_geometry(gpd.GeoSeries(shapes, crs=4326))
    halves = [shapely.box(30, 30, 40, 40), shapely.MultiPolygon([shapely.box(*shapes[0].bounds)])]
    town.rank(buildings=given, districts=gpd.GeoDataFrame(geometry=halves, crs=4326))
    path = town.run / "buildings.gpkg"
    for name, declared in pyogrio.list_layers(path)[:-1]:
        assert set(gpd.read_file(path, layer=name).geom_type.dropna()) == {declared}
    layer = gpd.read_file(path, layer="buildings")
    assert layer["id"].tolist() == given["id"].tolist()
    assert layer.intersects(given.geometry)[:-1].all()
    if mixed:
        assert layer["geometry_as_given"].dropna().str.split().str[0].tolist() == ["POINT", "LINESTRING"]


def test_every_style_rule_is_valid_and_each_building_meets_exactly_one(town):
    town.rank(labels=town.answers(town.truth.index[:60]))
    found = styles(town.run)
    assert set(found) - {"uncovered"} == {"buildings", "analysed_area", "grid"}
    with closing(sqlite3.connect(town.run / "buildings.gpkg")) as database:
        for layer, qml in found.items():
            met = " + ".join(f"coalesce({rule.get('filter')}, 0)" for rule in ElementTree.fromstring(qml).iter("rule"))
            assert database.execute(f"SELECT DISTINCT {met} FROM {layer}").fetchall() == [(1,)]


def test_an_input_is_never_overwritten(town):
    before = (town.run / "inspection.csv").read_bytes()
    with pytest.raises(InputError, match="replaces"):
        town.rank(labels=town.run / "inspection.csv")
    assert (town.run / "inspection.csv").read_bytes() == before
