import shutil

import numpy as np
import pandas as pd
import pyogrio
import pytest
from shapely import Point, box

from toprank.damage.vectors import read_footprints, read_labels
from toprank.errors import InputError


def spelt(labels):
    """One character a building: 1, 0, ? where it was answered but is unknown, and . where it was not."""
    unknown = np.where(labels.answered, "?", ".")
    return "".join(np.select([labels.values == 1, labels.values == 0], ["1", "0"], unknown))


def test_a_table_by_id(footprints, saved):
    rows = "b5,Destroyed\n007,1\n7,0\nb2,\nb3,1\nb3,0\nb5,\nb4,Damaged\nzz,1\n,0\n"
    labels = read_labels(saved("id,destroyed\n" + rows), footprints)
    assert spelt(labels) == "10.??1"
    assert (labels.unmatched, labels.conflicting) == (["zz", "label 10"], ["b3"])
    assert labels.counts == {
        **{"rows": 10, "destroyed": 2, "intact": 1, "in_between": 1, "blank": 1, "cant_tell": 0},
        **{"not_a_building": 0, "conflicting": 1, "unmatched": 2, "blocks": 0},
    }
    assert "'zz'" in labels.notes[0]
    assert "'b3'" in labels.notes[1]


def test_records_keep_each_label_with_its_provenance(footprints, saved):
    text = """id,destroyed,grade,source,labeller,time,chosen_by
        007,1,destroyed,imagery,ana,2023-02-10T09:00:00+00:00,model
        007,0,intact,field,bo,2023-02-11T09:00:00+00:00,file
        7,,damaged,,,,
        b2,,can't tell,imagery,ana,,audit
        b3,,,imagery,ana,,audit
        b4,,not a building,,,,
        b5,1,intact,,,,"""
    labels = read_labels(saved(text), footprints)
    assert spelt(labels) == "0??.?1"
    assert labels.records.fillna("").to_numpy().tolist() == [
        [0, "destroyed", "imagery", "ana", "2023-02-10T09:00:00+00:00", "model"],
        [0, "intact", "field", "bo", "2023-02-11T09:00:00+00:00", "file"],
        [1, "damaged", "", "", "", ""],
        [2, "can't tell", "imagery", "ana", "", "audit"],
        [4, "not a building", "", "", "", ""],
        [5, "destroyed", "", "", "", ""],
    ]
    assert "'grade' differs from 'destroyed', which was used: 1." in labels.notes[0]


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("_submitted_by,_submission_time", "ana,2023-02-10 09:00:00", ["field", "ana", "2023-02-10T09:00:00"]),
        ("SubmitterName,SubmissionDate", "ana,2023-02-10T09:00:00.000Z", ["field", "ana", "2023-02-10T09:00:00.000Z"]),
        ("GlobalID,Creator,CreationDate", "a1,ana,2/10/2023 3:00:00 PM", ["field", "ana", "2023-02-10T15:00:00"]),
        ("SensorDate,source", "10.02.2023,Bing", ["imagery", "", "2023-02-10"]),
        ("date", "44970", ["", "", "2023-02-13"]),
        ("date", "10/02/2023", ["", "", ""]),
        ("time", "09:30", ["", "", ""]),
        ("date,time", "2023-02-10,09:30", ["", "", "2023-02-10"]),
    ],
)
def test_provenance_of_forms_and_agencies(columns, cells, expected, footprints, saved):
    records = read_labels(saved(f"id,destroyed,{columns}\nb2,1,{cells}\n"), footprints).records
    assert records[["source", "labeller", "time"]].fillna("").to_numpy().tolist() == [expected]


def test_tables_as_people_save_them(footprints, street, saved, tmp_path):
    table = pd.DataFrame({"ID": ["007", "b3"], "Destroyed": [1, 0]})
    table.to_excel(tmp_path / "labels.xlsx", index=False, startrow=2)
    table.to_parquet(tmp_path / "labels.parquet")
    pyogrio.write_dataframe(table, tmp_path / "labels.gpkg")
    typed = saved("Survey of 7 February\n\n ID ; Destroyed \n007; 1\n;\nB3;0\n", encoding="utf-16")
    for source in (table, table.set_index("ID"), typed, *tmp_path.glob("labels.[xpg]*")):
        assert spelt(read_labels(source, footprints)) == "1..0..", source


def test_ids_that_a_spreadsheet_rewrote_match_only_without_doubt(street, saved):
    footprints = read_footprints(street.assign(id=["001", "02", "002", "4", "10", "100"]))
    labels = read_labels(saved("id,destroyed\n1,1\n2,1\n4.0,0\n10.0,1\n"), footprints)
    assert (spelt(labels), labels.unmatched) == ("1..01.", ["2"])


@pytest.mark.parametrize("name", ["id", "FLOORS"])
def test_the_id_column_may_have_the_footprints_name(name, street, saved):
    assert spelt(read_labels(saved(f"{name},destroyed\n2,1\n"), read_footprints(street, id_field="floors"))) == ".1...."


def test_a_column_of_the_footprints(street):
    footprints = read_footprints(street.assign(Grade=["Destroyed", "Damaged", None, "no-damage", "", "Destroyed"]))
    assert spelt(read_labels(None, footprints, field="grade")) == "1?.0.1"
    assert spelt(read_labels(None, footprints)) == "......"
    with pytest.raises(InputError, match="`label_field`"):
        read_labels(None, footprints, field="damage")


def test_no_rows_is_no_labels(footprints, saved):
    labels = read_labels(saved("id,destroyed\n"), footprints)
    assert (spelt(labels), labels.notes) == ("......", ["There are no labels in labels.csv."])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,destroyed\nx1,1\n", r"No id .* 'x1'.*'007'.*`id_field`"),
        ("name,destroyed\nb2,1\n", "no column 'id' and no coordinates"),
        ("b2,1\n", "no column .destroyed."),
        ("lon,lat,destroyed\n-94.5,37.1,1\n", r"No label .* -94\.500000, 37\.100000"),
        ("id,lon,lat,destroyed\nb2,-94.5,37.1,1\n", "No label"),
        ("x,y,destroyed\n250005,4010005,1\n", "`crs`"),
    ],
)
def test_labels_that_match_nothing_are_an_error(text, message, footprints, saved):
    with pytest.raises(InputError, match=message):
        read_labels(saved(text), footprints)


def test_a_table_of_coordinates(footprints, street, saved):
    middle = street.geometry[3].centroid
    text = f"Lat;Long;destroyed\n{middle.y};{middle.x};1\n;;0\n".replace(".", ",")
    labels = read_labels(saved(text), footprints, crs="EPSG:32637")
    assert (spelt(labels), labels.unmatched) == ("...1..", ["label 2"])
    assert spelt(read_labels(saved("X,Y,destroyed\n250035,4010005,0\n"), footprints, crs="EPSG:32637")) == ".0...."
    assert spelt(read_labels(saved("id,X,Y,destroyed\nb4,250125,4010005,0\n"), footprints)) == "....0."


@pytest.mark.parametrize("crs", [4326, 3857, 2263])
def test_points_go_to_the_building_they_are_on_or_near(crs, layer, street):
    places = [(5, 5), (35, 18), (65, 21), (92, 2), (98, 8), (125, 5), (125, 18)]
    points = layer(map(Point, places), destroyed=[1, 0, 1, 1, 0, 1, 0])
    labels = read_labels(points, read_footprints(street.to_crs(crs)))
    assert spelt(labels) == "10.?1."
    assert [name.split(" at ")[0] for name in labels.unmatched] == ["label 3", "label 7"]


def test_a_point_midway_belongs_to_neither(layer):
    footprints = read_footprints(layer([box(0, 0, 10, 10), box(14, 0, 24, 10), box(20, 0, 40, 10)]))
    assert spelt(read_labels(layer([Point(12.2, 5), Point(21, 5)], destroyed=[1, 0]), footprints)) == ".0."


def test_outlines_go_to_the_building_they_overlap(layer, footprints):
    outlines = [box(3, 3, 13, 13), box(39, 0, 49, 10), box(62, 2, 64, 4), box(85, -5, 105, 15), box(86, 0, 93, 10)]
    labels = read_labels(layer([*outlines, box(90, 0, 100, 10)], destroyed=[1, 1, 0, 0, 0, 1]), footprints)
    assert spelt(labels) == "1.01.."
    assert labels.counts["unmatched"] == 3


def test_bare_points_take_points_and_outlines(layer):
    footprints = read_footprints(layer(Point(30 * n, 0) for n in range(5)))
    shapes = [Point(2, 3), box(25, -5, 35, 5), box(61, 1, 69, 9), box(85, -5, 125, 5)]
    labels = read_labels(layer(shapes, destroyed=[1, 0, 1, 1]), footprints)
    assert (spelt(labels), labels.counts["blocks"]) == ("101..", 1)


@pytest.mark.parametrize(
    ("block", "notation"),
    [(box(28, -2, 72, 12), ""), (box(25, -100, 55, 100), ""), (box(25, -5, 45, 15), "Building block")],
)
def test_a_block_is_not_a_buildings_label(block, notation, layer, footprints):
    graded = layer([block, box(0, 0, 10, 11)], damage_gra=["Destroyed"] * 2, notation=[notation] * 2)
    labels = read_labels(graded, footprints)
    assert (spelt(labels), labels.counts["blocks"], labels.counts["unmatched"]) == ("1.....", 1, 1)
    with pytest.raises(InputError, match="whole city blocks"):
        read_labels(graded[:1], footprints)


def test_a_surveys_own_numbers_are_not_taken_for_building_ids(layer, street):
    survey = layer([Point(5, 5), Point(35, 5), Point(65, 5)], id=[1, 2, 3], destroyed=[1, 0, 0])
    labels = read_labels(survey, read_footprints(street.drop(columns="id")))
    assert spelt(labels) == "100..."
    assert "places were used" in labels.notes[0]


def test_ids_that_the_places_bear_out_are_trusted(layer, footprints):
    places = [Point(5, 5), Point(35, 5), None, Point(95, 5), Point(125, 5)]
    labels = read_labels(layer(places, id=["007", "7", "b2", "gone", None], destroyed=[1, 0, 1, 1, 0]), footprints)
    assert (spelt(labels), labels.unmatched) == ("101.0.", ["gone"])


def test_positives_alone_leave_the_rest_unknown(layer, footprints):
    labels = read_labels(layer([box(31, 1, 41, 11)], destroyed_building=["yes"]), footprints)
    assert spelt(labels) == ".1...."
    assert "not as intact" in labels.notes[-1]


def test_a_copernicus_zip_needs_no_options(layer, footprints, tmp_path):
    (tmp_path / "product").mkdir()
    for name, grade in {"builtUpP": "Destroyed", "facilitiesA": "No visible damage"}.items():
        for suffix in ("shp", "json"):
            path = tmp_path / "product" / f"EMSR001_AOI01_GRA_{name}_r1_v1.{suffix}"
            layer([Point(5, 5)], damage_gra=[grade]).to_crs(4326).to_file(path)
    path = shutil.make_archive(tmp_path / "product", "zip", tmp_path / "product")
    assert spelt(read_labels(path, footprints)) == "1....."
    assert spelt(read_labels(path, footprints, layer="facilitiesA")) == "0....."


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("_id;_gps_latitude;_gps_longitude;destroyed", "{n};{y};{x};{answer}"),
        ("_id;site/_gps_latitude;site/_gps_longitude;site/destroyed", "{n};{y};{x};{answer}"),
        (
            "_uuid;_start-geopoint_latitude;_start-geopoint_longitude;_a_latitude;_a_longitude;destroyed",
            "u;1;1;{y};{x};{answer}",
        ),
        ("SubmissionDate;site-gps-Latitude;site-gps-Longitude;site-destroyed;KEY", "2023-02-10;{y};{x};{answer};{n}"),
        ("_uuid;gps;destroyed", "u;{y} {x} 90.0 5.0;{answer}"),
        ("ObjectID;GlobalID;CreationDate;destroyed;x;y", "{n};g;;{answer};{x};{y}"),
    ],
)
def test_form_exports_are_matched_by_place(header, row, street, saved):
    footprints = read_footprints(street.assign(OBJECTID=range(6)), id_field="OBJECTID")
    # Two of the three submissions have, by chance, their building's number.
    visits = [
        (0, street.geometry[0].centroid, "yes"),
        (1, street.geometry[1].centroid, "no"),
        (2, street.geometry[5].centroid, "yes"),
    ]
    rows = [row.format(n=n, x=point.x, y=point.y, answer=answer) for n, point, answer in visits]
    labels = read_labels(saved("\n".join([header, *rows])), footprints)
    assert spelt(labels) == "10...1"
    assert set(labels.records["source"]) == {"field"}


def test_a_submissions_number_is_never_an_id(street, saved):
    with pytest.raises(InputError, match="no column 'id' and no coordinates"):
        read_labels(saved("_id,destroyed\n1,yes\n"), read_footprints(street.drop(columns="id")))


@pytest.mark.parametrize("header", ["_gps_latitude,_gps_longitude", "office_latitude,office_longitude"])
def test_a_typed_building_code_outranks_where_the_surveyor_stood(header, street, footprints, saved):
    point = street.geometry[0].centroid
    assert spelt(read_labels(saved(f"id,destroyed,{header}\nb2,1,{point.y},{point.x}\n"), footprints)) == "..1..."


def test_a_poor_gps_fix_labels_no_building(street, footprints, saved):
    points = [shape.centroid for shape in street.geometry[:2]]
    rows = [f"{point.y},{point.x},{error},1" for point, error in zip(points, (4.5, 900), strict=True)]
    labels = read_labels(saved("\n".join(["_a_latitude,_a_longitude,_a_precision,destroyed", *rows])), footprints)
    assert spelt(labels) == "1....."
    assert "GPS was over 30 m out: 1." in " ".join(labels.notes)


def test_a_poor_fix_in_an_unsplit_geopoint_labels_no_building(street, footprints, saved):
    points = [shape.centroid for shape in street.geometry[:2]]
    rows = [f"u,{point.y} {point.x} 90.0 {error},1" for point, error in zip(points, (4.5, 900), strict=True)]
    labels = read_labels(saved("\n".join(["_uuid,gps,destroyed", *rows, "u,,0"])), footprints)
    assert spelt(labels) == "1....."
    assert "GPS was over 30 m out: 1." in " ".join(labels.notes)


def test_times_that_are_left_out_are_reported(footprints, saved):
    labels = read_labels(saved("id,destroyed,date\nb2,1,10/02/2023\nb3,0,2023-02-11\nb4,0,\n"), footprints)
    assert spelt(labels) == "..100."
    assert "without their time: 1 ('10/02/2023')" in labels.notes[0]


def test_ids_that_excel_rounded_label_no_other_building(street, saved, tmp_path):
    footprints = read_footprints(street.assign(id=[str(1363100012345600 + 4 * n) for n in range(6)]))
    table = pd.DataFrame({"id": [1363100012345600.0], "destroyed": [1]})
    table.to_excel(tmp_path / "labels.xlsx", index=False)
    for source in (tmp_path / "labels.xlsx", saved("id,destroyed\n1.3631E+15,1\n")):
        with pytest.raises(InputError, match="lost digits"):
            read_labels(source, footprints)
    point = street.geometry[1].centroid
    assert spelt(read_labels(table.assign(lon=point.x, lat=point.y), footprints)) == ".1...."
    assert spelt(read_labels(saved("id,destroyed\n1363100012345600,1\n1363100012345604,0\n"), footprints)) == "10...."


@pytest.mark.parametrize(
    ("longitude", "latitude"),
    [
        ("66°51'36.0\"W", "10°36'18.0\"N"),
        ("W 66º 51\u00b4 36\u00b4\u00b4", "N 10° 36\u2032 18\u2033"),
        ("-66 51 36", "10:36:18,0"),
        ("66°51.6'w", "10° 36.3' n"),
        ("66.86° W", "10,605N"),
    ],
)
def test_degrees_minutes_and_seconds(longitude, latitude, saved):
    found = read_footprints(saved(f"lon;lat\n{longitude};{latitude}\n"))
    assert found.shapes[0].coords[0] == pytest.approx((-66.86, 10.605))


@pytest.mark.parametrize("cell", ["36°61'E", "-36°1'W", "36.5°1'", "36°1'N", "250 000", "36°1'O", "1.234,5"])
def test_doubtful_coordinates_are_refused(cell, saved):
    with pytest.raises(InputError, match="Row 2"):
        read_footprints(saved(f"lon;lat\n{cell};36\n"))


@pytest.mark.parametrize("data", ['<ExtendedData><Data name="destroyed"><value>{}</value></Data></ExtendedData>', ""])
def test_every_folder_of_a_kml_file_is_read(data, street, footprints, saved):
    folders = ""
    for name, value, shape in [("Destroyed", 1, street.geometry[0]), ("Intact", 0, street.geometry[2])]:
        point = f"<Point><coordinates>{shape.centroid.x},{shape.centroid.y}</coordinates></Point>"
        folders += f"<Folder><name>{name}</name><Placemark>{data.format(value)}{point}</Placemark></Folder>"
    path = saved(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>', "pins.kml")
    assert spelt(read_labels(path, footprints)) == "1.0..."
    assert spelt(read_labels(path, footprints, layer="Intact")) == "..0..."


def test_turkish_capitals(footprints, saved):
    path = saved("İD,durum\nb2,YIKIK\nb3,İyi\nb4,Yıkık\nb5,İYİ\n")
    assert spelt(read_labels(path, footprints, field="DURUM", positive=["yıkık"], negative=["iyi"])) == "..1010"
