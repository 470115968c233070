import json
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from tests.ranked_town import FORMULA, MARKUP, SCRIPT, UNSEEN_IDS
from toprank.damage.outputs.inspection import MAX_ON_PHONE, Inspection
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


def test_the_lists_put_collapses_first_drop_the_intact_and_set_the_unseen_apart(town):
    last = pd.read_csv(town.run / "buildings.csv").dropna(subset="rank")["id"].iloc[-1]
    result = town.rank(labels=pd.DataFrame({"id": [last, SCRIPT, FORMULA], "destroyed": [1, 0, 1]}))
    buildings = result.buildings.set_index("id")
    assert buildings["score"].dropna().is_monotonic_decreasing
    assert buildings.loc[[last, SCRIPT], "verdict"].tolist() == ["collapsed", "not collapsed"]
    assert buildings.loc[UNSEEN_IDS, "verdict"].isna().all()

    unlabelled = buildings.index[buildings["label"].isna() & buildings["rank"].notna()].tolist()
    expected = [FORMULA, last, *unlabelled, *UNSEEN_IDS]
    groups = ["confirmed destroyed"] * 2 + ["to inspect"] * len(unlabelled) + ["not assessed"] * 2
    for layer in (gpd.read_file(town.run / "inspection.geojson"), gpd.read_parquet(town.run / "inspection.parquet")):
        assert (layer["id"].tolist(), layer["group"].tolist()) == (expected, groups)
        outlines = gpd.GeoSeries(buildings.geometry[expected[:-1]].array)
        assert outlines.contains(layer.geometry[:-1]).all()
    folders = ElementTree.parse(town.run / "inspection.kml").findall(".//Folder", KML)
    pins = {each.findtext("name", namespaces=KML): each.findall(".//Data/value", KML) for each in folders}
    assert list(pins) == ["Confirmed destroyed", "To inspect", "Not assessed"]
    assert [pin.text for pin in pins["To inspect"]] == [name.replace("\x01", "\ufffd") for name in unlabelled]
    assert MARKUP in unlabelled
    place = gpd.read_file(town.run / "inspection.kml", layer="Confirmed destroyed").geometry[0]
    assert buildings.geometry[FORMULA].contains(place)


def test_phone_files_stay_small_and_keep_room_for_each_group():
    label = pd.array([1] * 5000 + [None] * 10_000, "Int8")
    rank = pd.array([*range(1, 10_001), *[None] * 5000], "Int64")
    inspection = Inspection.of(pd.DataFrame({"id": np.arange(15_000), "rank": rank, "label": label}))
    assert inspection.listed["group"].value_counts().tolist() == [MAX_ON_PHONE // 2] * 2
    assert len(inspection.unseen) == MAX_ON_PHONE
    assert inspection.counts["not_assessed"] == 5000


def test_every_style_rule_is_valid_and_each_building_meets_exactly_one(town):
    town.rank(labels=town.answers(town.truth.index[:60]))
    found = styles(town.run)
    assert set(found) == {"buildings", "analysed_area", "grid"}
    with closing(sqlite3.connect(town.run / "buildings.gpkg")) as database:
        for layer, qml in found.items():
            met = " + ".join(f"coalesce({rule.get('filter')}, 0)" for rule in ElementTree.fromstring(qml).iter("rule"))
            assert database.execute(f"SELECT DISTINCT {met} FROM {layer}").fetchall() == [(1,)]


def test_an_input_is_never_overwritten(town):
    before = (town.run / "inspection.csv").read_bytes()
    with pytest.raises(InputError, match="replaces"):
        town.rank(labels=town.run / "inspection.csv")
    assert (town.run / "inspection.csv").read_bytes() == before
