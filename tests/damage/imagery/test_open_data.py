import json
import re
import socket
from datetime import UTC, datetime
from itertools import count
from urllib.parse import parse_qs

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from rasterio import warp

from toprank import ToprankError
from toprank.damage.api.find import find_imagery
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.area import read_area
from toprank.damage.outputs.pictures import building_pictures

QUAKE = "2030-06-10T01:17:00Z"
NO_FILES = {"pre": None, "post": None, "buildings": None}


class World:
    """Every service, answering in its own format for an earthquake at the village."""

    def __init__(self, server, village):
        self.server, self.village = server, village
        self.area = warp.transform_bounds(
            village.crs, "EPSG:4326", *rasterio.transform.array_bounds(576, 768, village.transform)
        )
        self.buildings = village.buildings.to_crs("EPSG:4326")
        self.items = {"vantor": [], "maxar": [], "planet": [], "oam": []}
        for name in ("pre", "post"):
            village.write(server.folder / f"{name}.tif", getattr(village, name), driver="COG", blocksize=256)
        server.routes["oam/search"] = self._oam_page
        self._usgs()
        self._publish()

    def add(self, service, name, time, bounds=None, file=None, **properties):
        bounds, file = bounds or self.area, file or ("pre" if time < QUAKE else "post")
        role = {"vantor": "thumbnail", "oam": "data"}.get(service, "visual")
        self.items[service].append(
            {
                "type": "Feature",
                "stac_version": "1.0.0",
                "id": name,
                "bbox": bounds,
                "geometry": shapely.box(*bounds).__geo_interface__,
                "properties": {"datetime": time, "gsd": 0.5, "eo:cloud_cover": 0} | properties,
                "assets": {"visual": {"href": f"{self.server.url}/{file}.tif?{name}", "roles": [role]}},
                "links": [],
            }
        )
        self._publish()

    def _publish(self):
        for service in ("vantor", "maxar", "planet"):
            for item in self.items[service]:
                self.server.put(f"{service}/quake/{item['id']}.json", item)
            links = [("item", f"./{item['id']}.json") for item in self.items[service]]
            self.catalog(f"{service}/quake/collection.json", *links, box=[-180, -90, 180, 90], license="proprietary")
            self.catalog(f"{service}/flood/collection.json", ("item", "elsewhere.json"), box=[-60, -30, -59, -29])
            self.catalog(
                f"{service}/catalog.json", *(("child", f"{each}/collection.json") for each in ("quake", "flood"))
            )
        self.catalog("oam/catalog.json", ("search", f"{self.server.url}/oam/search"))

    def catalog(self, path, *links, box=None, **more):
        extent = {"type": "Collection", "extent": {"spatial": {"bbox": [box]}}} if box else {"type": "Catalog"}
        listed = [{"rel": rel, "href": href} for rel, href in links]
        self.server.put(path, {"stac_version": "1.0.0", "links": listed} | extent | more)

    def _oam_page(self, request):
        page = int(parse_qs(request.query).get("token", [0])[0])
        following = [{"rel": "next", "href": f"?token={page + 1}"}] * (page + 1 < len(self.items["oam"]))
        return {"type": "FeatureCollection", "features": self.items["oam"][page : page + 1], "links": following}

    def intensity(self, longitude, latitude):
        return 8 + 2 * (longitude - self.area[0]) + (latitude - self.area[1])

    def _usgs(self):
        west, south = self.area[:2]
        axes = {
            "x": {"start": west - 1, "stop": west + 1, "num": 5},
            "y": {"start": south - 1, "stop": south + 1, "num": 3},
        }
        values = self.intensity(west + np.linspace(-1, 1, 5), south + np.linspace(-1, 1, 3)[:, None])
        coverage = {
            "domain": {"axes": axes},
            "ranges": {"MMI": {"axisNames": ["y", "x"], "values": values.ravel().tolist()}},
        }
        lines = [
            {
                "properties": {"value": value},
                "geometry": {
                    "type": "MultiLineString",
                    "coordinates": [[[west + (value - 8 - y) / 2, south + y] for y in (-1, 1)]],
                },
            }
            for value in (7, 9)
        ]
        self.products = {
            "download/coverage_mmi_high_res.covjson": {"url": self.server.put("usgs/mmi.covjson", coverage)},
            "download/cont_mmi.json": {"url": self.server.put("usgs/cont.json", {"features": lines})},
        }
        facts = {"mag": 7.1, "time": datetime.fromisoformat(QUAKE).timestamp() * 1000, "title": "M 7.1 - Test"}
        self.server.routes["usgs/catalog.json"] = lambda request: {
            "properties": facts | {"products": {"shakemap": [{"contents": self.products}]}},
            "geometry": {"coordinates": [west, south - 0.2, 10]},
        }

    def overture(self, *releases):
        far = [shapely.box(10 + at / 1e4, 10, 10.00005 + at / 1e4, 10.0001) for at in range(3000)]
        total = len(far) + len(self.buildings)
        buildings = {
            "id": [f"far{at}" for at in range(len(far))] + list(self.buildings["id"]),
            "names": [None] * (total - 1) + [{"primary": "Okul"}],
            "class": [None] * (total - 1) + ["school"],
            "subtype": ["residential"] * total,
            "height": [9.5] * total,
        }
        tables = {
            "buildings/building": (buildings, far + list(self.buildings.geometry)),
            "addresses/address": (
                {"street": ["Çınar Sokak"], "number": ["4"]},
                [self.buildings.geometry.iloc[-1].centroid],
            ),
        }
        self.catalog("overture/catalog.json", *(("child", f"./{release}/catalog.json") for release in releases))
        for release in releases:
            self.catalog(
                f"overture/{release}/catalog.json",
                *(("child", f"./{theme}/catalog.json") for theme in ("addresses", "base", "buildings")),
            )
            for path, (columns, shapes) in tables.items():
                theme, kind = path.split("/")
                boxes = [dict(zip(("xmin", "ymin", "xmax", "ymax"), shape.bounds, strict=True)) for shape in shapes]
                key = f"bucket/{release}/type={kind}/part.parquet"
                (self.server.folder / key).parent.mkdir(parents=True, exist_ok=True)
                table = pa.table(columns | {"geometry": list(shapely.to_wkb(shapes)), "bbox": boxes})
                pq.write_table(table, self.server.folder / key, row_group_size=1000, compression="none")
                self.catalog(f"overture/{release}/{theme}/catalog.json", ("child", f"./{kind}/collection.json"))
                self.catalog(f"overture/{release}/{path}/collection.json", ("item", "0.json"), ("item", "1.json"))
                for name, bounds, href in (
                    ("0", shapely.total_bounds(shapes).tolist(), key),
                    ("1", [0, 0, 1, 1], "no"),
                ):
                    item = {"type": "Feature", "bbox": bounds, "assets": {"part": {"href": f"s3://{href}"}}}
                    self.server.put(f"overture/{release}/{path}/{name}.json", item)


@pytest.fixture
def world(server, village):
    return World(server, village)


def test_from_an_event_to_a_ranking_and_again_offline(world, village, server, tmp_path):
    world.add("maxar", "before", "2030-01-01T08:00:01Z")
    world.add("vantor", "after", "2030-06-11T08:00:01Z")
    world.overture("2030-05-20.0")
    options = NO_FILES | {"event": "https://earthquake.usgs.gov/earthquakes/eventpage/us1test/map", "area": world.area}
    table = village.rank(**options, out=tmp_path)
    # Brightness is measured on the served files' overviews, which the plain files lack.
    assert village.agreement(table) > 0.97
    assert "eventid=us1test" in server.requests[0].query
    assert not server.asked_for("elsewhere")
    for name in ("pre.tif", "post.tif"):
        assert np.bincount(np.concatenate([each.sent for each in server.asked_for(name)]).astype(int)).max() == 1
    assert table["intensity"].between(7.9, 8.1).all()
    assert table.attrs["settings"]["title"] == "M 7.1 - Test"
    assert [source["kind"] for source in table.attrs["sources"]] == ["event", "footprints", "imagery", "imagery"]
    server.fault = lambda request: 503
    asked = len(server.requests)
    assert len(building_pictures(BuildingFeatures.open(tmp_path), range(len(table)))) == len(table)
    assert len(server.requests) == asked
    again = village.rank(**options, out=tmp_path)
    pd.testing.assert_series_equal(again["score"], table["score"])
    assert "an earlier search" in " ".join(again.attrs["notes"])


def test_credits_and_intensity(world, load):
    world.add("maxar", "before", "2030-01-01T08:00:01Z")
    world.add("oam", "drone", "2030-06-11T08:00:01Z", license="CC-BY-SA-4.0", **{"oam:producer_name": "Kite Club"})
    inputs = load(pre=None, post=None, event="us1test").inputs
    assert [(each["provider"], each["licence"]) for each in inputs.credits] == [
        ("USGS", "public domain"),
        ("Maxar", "CC-BY-NC-4.0"),
        ("Kite Club, through OpenAerialMap", "CC-BY-SA-4.0"),
    ]
    expected = world.intensity(*shapely.get_coordinates(shapely.centroid(world.buildings.geometry.to_numpy())).T)
    np.testing.assert_allclose(inputs.intensity, expected, atol=1e-4)
    assert inputs.intensity_contours["intensity"].tolist() == [7, 9]
    del world.products["download/coverage_mmi_high_res.covjson"]
    np.testing.assert_allclose(load(event="us1test").inputs.intensity, expected, atol=1e-4)
    world.products.clear()
    assert "No ShakeMap" in load(event="us1test").notes


def chosen(load, world, **options):
    loaded = load(**{"pre": None, "post": None, "date": QUAKE, "area": world.area} | options)
    return [[each.date for each in side] for side in (loaded.pre, loaded.post)]


def test_after_the_event_the_newest_clear_sharp_image_is_enough(world, load, server):
    world.add("vantor", "older", "2030-06-11T08:00:01Z")
    world.add("vantor", "clear", "2030-06-12T08:00:01Z")
    world.add("vantor", "cloudy", "2030-06-13T08:00:01Z", **{"eo:cloud_cover": 60})
    world.add("planet", "coarse", "2030-06-14T08:00:01Z", gsd=3)
    world.add("oam", "cleared", "2030-10-01T08:00:01Z")
    world.add("oam", "rebuilt", "2033-01-01T08:00:01Z")
    world.add("vantor", "beside", "2030-06-15T08:00:01Z", bounds=[edge + 0.1 for edge in world.area])
    assert chosen(load, world) == [[], ["2030-06-12"]]
    assert {request.query for request in server.asked_for(".tif")} == {"clear"}
    # A day later, with some cloud, which the image before it may have to fill.
    world.add("vantor", "new", "2030-06-16T08:00:01Z", **{"eo:cloud_cover": 10})
    assert chosen(load, world)[1] == ["2030-06-16", "2030-06-12"]


@pytest.mark.parametrize(
    ("time", "worse"),
    [
        ("2029-06-20", {"view:azimuth": 280}),
        ("2029-06-20", {"gsd": 4.8}),
        ("2029-06-20", {"eo:cloud_cover": 70}),
        ("2029-12-10", {}),
        ("2019-06-11", {}),
    ],
)
def test_before_it_a_recent_sharp_image_of_like_angle_and_season(world, load, time, worse):
    view = {"view:off_nadir": 25, "view:azimuth": 100}
    world.add("vantor", "after", "2030-06-11T08:00:01Z", **view)
    world.add("maxar", "like", "2029-06-01T08:00:01Z", **view)
    world.add("maxar", "unlike", f"{time}T08:00:01Z", **view | worse)
    assert chosen(load, world)[0] == ["2029-06-01"]


def test_imagery_of_the_day_itself_needs_the_time(world, load):
    world.add("maxar", "same day", "2030-06-10T08:00:01Z")
    with pytest.raises(ToprankError, match=r"No imagery.*Vantor, Maxar, Planet, OpenAerialMap.*Give the time"):
        chosen(load, world, date="2030-06-10")
    assert chosen(load, world) == [[], ["2030-06-10"]]


def test_the_users_post_image_gets_an_open_pre_image(world, load, village):
    world.add("maxar", "before", "2030-01-01T08:00:01Z")
    world.add("vantor", "after", "2030-06-12T08:00:01Z")
    assert chosen(load, world, post=village.files.post, area=None) == [["2030-01-01"], ["2030-06-11"]]
    with pytest.raises(ToprankError, match="wrong side"):
        load(date="2031-01-01")
    world.items["maxar"].clear()
    world.add("maxar", "gone", "2030-01-02T08:00:01Z", file="gone")
    assert chosen(load, world) == [[], ["2030-06-12"]]


def test_find_prints_acquisitions_and_places(world, toprank):
    west, south, east, north = world.area
    facts = {"view:off_nadir": 21.5, "tile:clouds_percent": 4, "catalog_id": "10300100E18CB600"}
    world.add("maxar", "a", "2030-06-11T08:00:01Z", bounds=[west, south, (west + east) / 2, north], **facts)
    world.add("oam", "b", "2030-06-12T08:00:01Z", bounds=[west + 0.5, south, east + 0.5, north], gsd=4.5e-7)
    world.add("oam", "c", "2029-06-12T08:00:01Z")
    lines = toprank(
        "damage", "find", "--event", "us1test", "--area", ",".join(map(str, world.area))
    ).stdout.splitlines()
    assert re.sub(" +", " ", lines[2]) == "post 2030-06-11 08:00 0.5 21.5 4 50 CC-BY-NC-4.0 Maxar 10300100E18CB600"
    found = json.loads(toprank("damage", "find", "--event", "us1test", "--json").stdout)
    assert [(place["intensity"], place["pre"]) for place in found["places"]] == [(9, 0), (8, 1)]
    assert found["acquisitions"][0]["pixel_size_m"] == 0.05
    assert [each["id"] for each in find_imagery(event="us1test", area=found["places"][0]["area"]).acquisitions] == ["b"]


def test_no_repeated_option_is_dropped(world, toprank):
    east = [edge + shift for edge, shift in zip(world.area, (0.5, 0, 0.5, 0), strict=True)]
    world.add("maxar", "a", "2030-06-11T08:00:01Z")
    world.add("maxar", "b", "2030-06-12T08:00:01Z", bounds=east)
    areas = [word for area in (world.area, east) for word in ("--area", ",".join(map(str, area)))]
    found = json.loads(toprank("damage", "find", "--event", "us1test", *areas, "--json").stdout)
    assert [(each["id"], round(each["area_percent"])) for each in found["acquisitions"]] == [("b", 50), ("a", 50)]
    assert read_area([world.area, east]).equals(read_area(areas[1::2]))
    done = toprank("damage", "rank", "--facilities", "schools.csv", "--facilities", "clinics.csv", "--out", "run")
    assert done.returncode
    assert "--facilities was given 2 times" in done.stderr


def test_a_service_that_is_down_is_named_and_the_others_go_on(world, server):
    world.add("maxar", "a", "2030-06-11T08:00:01Z")
    for name in ("b", "c"):
        world.add("oam", name, f"2030-06-1{ord(name) - 96}T08:00:01Z")
    turns = count()

    def fault(request):
        if request.path.startswith("vantor") or "token" in request.query:
            return 500
        return {0: 429, 1: "cut"}.get(next(turns)) if request.path == "maxar/quake/a.json" else None

    server.fault = fault
    found = find_imagery(date=QUAKE, area=world.area)
    assert [each["status"] for each in found.searched] == ["failed", "ok", "ok", "partial"]
    assert [each["id"] for each in found.acquisitions] == ["b", "a"]
    assert re.match("Vantor could not.*OpenAerialMap was searched only in part", " ".join(found.notes))
    with pytest.raises(ToprankError, match="HTTP 500"):
        find_imagery(date=QUAKE, area=world.area, catalog=f"{server.url}/vantor/catalog.json")


def test_a_catalog_replaces_the_services(world, server):
    world.add("maxar", "a", "2030-06-11T08:00:01Z")
    world.add("vantor", "b", "2030-06-12T08:00:01Z")
    found = find_imagery(date=QUAKE, area=world.area, catalog=[server.folder / "maxar"])
    assert [(each["id"], each["licence"]) for each in found.acquisitions] == [("a", "not stated")]
    assert not server.requests


def test_overture(world, load, server):
    world.overture("2030-04-20.0", "2030-05-20.0", "2030-06-20.0")
    loaded = load(buildings=None, date=QUAKE)
    table = loaded.inputs.footprints.table
    assert table["id"].tolist() == world.buildings["id"].tolist()
    assert table[["name", "use", "height", "address"]].iloc[-1].tolist() == ["Okul", "school", 9.5, "Çınar Sokak 4"]
    assert "2030-05-20.0" in loaded.inputs.credits[0]["name"]
    size = (server.folder / "bucket/2030-05-20.0/type=building/part.parquet").stat().st_size
    assert sum(len(request.sent) for request in server.asked_for("type=building")) < size / 4
    server.fault = lambda request: 404 if "bucket/2030-05" in request.path else None
    assert "they are missing" in load(buildings=None, date=QUAKE).notes
    kept = world.buildings.geometry[0]
    ruins = [
        {"type": "way", "id": number, "tags": {"destroyed:building": "yes"}}
        | {"geometry": [{"lon": x, "lat": y} for x, y in shape.exterior.coords]}
        for number, shape in enumerate([kept, shapely.Point(world.area[:2]).buffer(5e-5)])
    ]
    server.routes["overpass/catalog.json"] = lambda request: {"elements": ruins}
    assert load(buildings=None, date=QUAKE).inputs.footprints.ids.tolist() == [*world.buildings["id"], "way/1"]
    assert 'way["building"]' not in parse_qs(server.asked_for("overpass")[-1].body.decode())["data"][0]


def test_overpass_and_its_partial_answers(world, load, server):
    def nodes(ring):
        return [{"lon": x, "lat": y} for x, y in ring]

    first, second, third = world.buildings.geometry[:3]
    outer, hole = list(third.exterior.coords), third.centroid.buffer(1e-5)
    members = [("outer", outer[:3]), ("outer", outer[2:]), ("inner", hole.exterior.coords)]
    tags = {
        "building": "yes",
        "amenity": "clinic",
        "name": "Ana",
        "height": "30 ft",
        "addr:street": "A",
        "addr:housenumber": "1",
    }
    elements = [
        {"type": "way", "id": 1, "geometry": nodes(first.exterior.coords), "tags": tags},
        {"type": "way", "id": 2, "geometry": nodes(second.exterior.coords), "tags": {"destroyed:building": "house"}},
        {"type": "way", "id": 3, "geometry": nodes(second.exterior.coords), "tags": {"building": "no"}},
        {
            "type": "relation",
            "id": 1,
            "members": [{"role": role, "geometry": nodes(ring)} for role, ring in members],
            "tags": {"building": "yes"},
        },
    ]
    remark = 'runtime error: Query timed out in "query" at line 4 after 2 seconds.'
    server.routes["overpass/catalog.json"] = lambda request: {"elements": elements[:1], "remark": remark}
    with pytest.raises(ToprankError, match=r"only a part.*timed out"):
        load(buildings="osm")
    server.routes["overpass/catalog.json"] = lambda request: {"elements": elements}
    table = load(buildings="osm").inputs.footprints.table.set_index("id")
    assert table.index.tolist() == ["way/1", "way/2", "relation/1"]
    assert table.loc["way/1", ["name", "use", "height", "address"]].tolist() == ["Ana", "clinic", 9.144, "A 1"]
    assert table.geometry["relation/1"].equals(third - hole)
    box = re.search(r"bbox:([^]]+)", parse_qs(server.requests[-1].body.decode())["data"][0])[1]
    np.testing.assert_allclose(np.array(box.split(","), float)[[1, 0, 3, 2]], world.area, atol=1e-6)


@pytest.mark.parametrize("buildings", ["own", "grid"])
def test_an_area_limits_a_run_on_own_files_and_opens_no_connection(village, load, tmp_path, monkeypatch, buildings):
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail("a connection was opened"))
    west = gpd.GeoSeries([shapely.box(*village.transform @ (0, 576), *village.transform @ (300, 0))], crs=village.crs)
    west.to_file(tmp_path / "area.gpkg")
    options = {"buildings": "grid"} if buildings == "grid" else {}
    shapes = load(area=tmp_path / "area.gpkg", **options).inputs.footprints.shapes.to_crs(village.crs)
    assert len(shapes) > 10
    assert shapes.distance(west[0]).max() < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"post": None}, "No post imagery"),
        ({"buildings": None}, "No footprints"),
        ({"buildings": ["grid", "osm"]}, "cannot be merged"),
        ({"catalog": "a.json"}, "around an event"),
        ({"event": "us1test", "date": QUAKE}, "either"),
        ({"event": "the big one"}, "USGS id"),
        (NO_FILES | {"event": "us1test"}, "Give `area`.*find --event us1test"),
        ({"area": "36.2,36.1,36.1"}, "WEST,SOUTH,EAST,NORTH"),
        ({"area": "36.2,36.1,36.1,36.2"}, "WEST,SOUTH,EAST,NORTH"),
        ({"area": "1,1,2,2"}, "does not overlap"),
    ],
)
def test_options_that_cannot_work(world, load, options, message):
    with pytest.raises(ToprankError, match=message):
        load(**options)


def test_an_area_across_the_antimeridian(world):
    assert read_area("179.9, -17, -179.9, -16").area == pytest.approx(0.2)
    world.add("oam", "a", "2030-06-11T08:00:01Z", bounds=[179.95, -17, -179.95, -16])
    found = find_imagery(date=datetime(2030, 6, 10, tzinfo=UTC).isoformat(), area=(179.9, -17, -179.9, -16))
    assert [each["area_percent"] for each in found.acquisitions] == [50]
