import json
import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import geopandas as gpd
import pytest
import shapely

from toprank import ToprankError
from toprank.damage.workspace import Workspace

NAMES = ("buildings.gpkg", "buildings.csv", "summary.json")
LAYER = gpd.GeoDataFrame({"id": ["a"]}, geometry=[shapely.Point(0, 0)], crs=4326)


def write_results(folder):
    LAYER.to_file(folder / "buildings.gpkg", layer="buildings")
    (folder / "buildings.csv").write_text("id\na\n")
    created = datetime.now(UTC).isoformat()
    (folder / "summary.json").write_text(json.dumps({"created": created, "versions": {"toprank": "0.2.0"}}))


def publish(folder):
    workspace = Workspace(folder)
    workspace.check_outputs(NAMES, [])
    with workspace.locked(), workspace.publishing(NAMES) as scratch:
        write_results(scratch)


def sql(folder, *statements):
    with closing(sqlite3.connect(folder / "buildings.gpkg", isolation_level=None)) as database:
        for statement in statements:
            database.execute(statement)


def edit_sheet(folder):
    (folder / "buildings.csv").write_text("id,visited\na,yes\n")
    os.utime(folder / "buildings.csv", (0, (folder / "summary.json").stat().st_mtime + 3600))


EDITS = {
    "layer": lambda folder: LAYER.to_file(folder / "buildings.gpkg", layer="mine"),
    "feature": lambda folder: sql(folder, "UPDATE gpkg_contents SET last_change = '2099-01-01T00:00:00.000Z'"),
    "sheet": edit_sheet,
}


@pytest.mark.parametrize("first_run", [publish, write_results])
def test_results_that_were_only_looked_at_are_replaced(tmp_path, first_run):
    first_run(tmp_path)
    before = (tmp_path / "summary.json").read_text()
    sql(tmp_path, "PRAGMA journal_mode = WAL", "SELECT * FROM gpkg_contents", "PRAGMA journal_mode = DELETE")
    publish(tmp_path)
    publish(tmp_path)
    assert (tmp_path / "summary.json").read_text() != before


@pytest.mark.parametrize("first_run", [publish, write_results])
@pytest.mark.parametrize("edit", EDITS)
def test_edited_results_are_kept(tmp_path, first_run, edit):
    first_run(tmp_path)
    EDITS[edit](tmp_path)
    before = [(tmp_path / name).read_bytes() for name in NAMES]
    with pytest.raises(ToprankError, match="would be replaced"):
        publish(tmp_path)
    assert [(tmp_path / name).read_bytes() for name in NAMES] == before


def test_a_file_of_the_user_is_kept_even_if_it_appears_during_the_run(tmp_path):
    def run():
        with Workspace(tmp_path).publishing(NAMES) as scratch:
            write_results(scratch)
            (tmp_path / "buildings.csv").write_text("mine")

    with pytest.raises(ToprankError, match="did not write it"):
        run()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
