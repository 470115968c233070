import json
import re
import shutil
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

from tests.ranked_town import SCRIPT, UNSEEN_IDS
from toprank.damage.api.labelling import draw_audit
from toprank.damage.outputs import map_imagery, report, report_map

PICTURES_SHOWN = "[...document.querySelectorAll('#top img')].filter((image) => image.naturalWidth > 50).length"
FITS = "document.documentElement.scrollWidth <= innerWidth"
PHONE = {"width": 390, "height": 800}


def test_without_labels_the_report_gives_an_order_and_no_figures(town, open_report):
    page = open_report(town.run / "report.html")
    assert page.evaluate(PICTURES_SHOWN) == 60
    briefing = page.inner_text("#briefing")
    assert all(date in briefing for date in ("2 April 2030", "11 June 2030"))
    assert "2 buildings could not be assessed" in briefing
    assert page.locator("#trust").bounding_box()["y"] < 700
    assert not any(word in page.inner_text("main").lower() for word in ("destroyed", "auc", "precision"))

    worst = pd.read_csv(town.run / "rollup_grid.csv").iloc[0]
    assert f"{worst['in_top_tenth']} of its {worst['buildings']} buildings" in page.inner_text("#briefing li")
    assert [page.inner_text(each) for each in ("#briefing li a", "#grid td", ".area-name span")] == ["Area 1"] * 3
    first = pd.read_csv(town.run / "inspection.csv").iloc[0]
    links = page.locator("#visit-1 .place a")
    assert links.first.inner_text() == first["plus_code"]
    assert links.last.get_attribute("href").startswith(f"geo:{first['latitude']:.6f},{first['longitude']:.6f}")
    assert page.evaluate("window.attacked") is None


def test_with_an_audit_and_labels_the_pages_give_counts_and_districts(town, open_report):
    sample = draw_audit(town.run, 30, seed=0)["id"]
    labels = town.answers(town.truth.index[:125].union(sample))
    labels.loc[len(labels)] = ["no shape", 1]
    area = gpd.GeoDataFrame({"name": [SCRIPT]}, geometry=[shapely.box(*town.footprints.total_bounds)], crs=4326)
    result = town.rank(labels=labels, districts=area, title=SCRIPT + "</style>", top=5)
    page, count = open_report(result.report), result.summary["estimate"]["destroyed"]
    assert page.inner_text("h1") == SCRIPT + "</style>"
    assert f"{count['low']} to {count['high']}" in page.inner_text("#estimate")
    assert "of the top" in page.inner_text("#trust")
    assert "AUC" not in page.inner_text("#briefing")
    assert page.locator("#audited tr").count() == 4
    assert page.locator("#roc polyline").count() == 2
    assert page.locator("#districts td").first.text_content() == page.text_content(".district-name") == SCRIPT
    assert "Expected destroyed" in page.inner_text("#grid")
    assert (result.grid["expected_destroyed"].fillna(0) >= result.grid["labelled_destroyed"]).all()
    assert page.evaluate("window.attacked") is None

    page = open_report(result.inspection_list)
    unchecked, confirmed = (page.locator(f"#{group} .id").all_text_contents() for group in ("top", "confirmed"))
    assert len(unchecked) == len(confirmed) == 5
    assert not set(unchecked) & set(labels["id"])
    assert set(confirmed) <= set(labels["id"][labels["destroyed"] == 1])
    assert page.locator("#unseen td:first-child").all_text_contents() == UNSEEN_IDS[:1]
    assert page.evaluate("window.attacked") is None


@pytest.mark.parametrize("every", [1, 2])
def test_the_briefing_gives_the_held_out_share_of_the_top_in_words(town, open_report, every):
    result = town.rank(labels=town.answers(town.truth.index[::every]))
    tenths, top = re.search(
        r"(\d|all)( in 10)? of the top (\d+)", open_report(result.report).inner_text("#trust")
    ).group(1, 3)
    best = pd.read_csv(town.run / "held_out_scores.csv").nlargest(int(top), "score")
    assert round(10 * best["destroyed"].mean()) == int(tenths.replace("all", "10"))


def test_labels_that_are_all_intact_are_not_called_none(town, open_report):
    result = town.rank(labels=town.answers(town.truth.index).assign(destroyed=0), trust_labels=True)
    for path in (result.report, result.inspection_list):
        text = open_report(path).inner_text("main")
        assert "Nothing is left to check" in text
        assert "No collapse was found" in text
        assert not any(words in text for words in ("first 0", "no labels"))


def test_long_ids_and_names_fit_a_phone_and_print_legibly(town, open_report):
    named = town.footprints.assign(id=town.footprints["id"] + "0f" * 60, name="N" * 90, address=SCRIPT, use="school")
    result = town.rank(buildings=named)
    for path in (result.report, result.inspection_list):
        page = open_report(path)
        assert SCRIPT in page.inner_text("#visit-1")
        for size in (PHONE, {"width": 1280, "height": 900}):
            page.set_viewport_size(size)
            assert page.evaluate(FITS)
            assert page.evaluate("(table => table.scrollWidth <= table.parentElement.clientWidth)(facilities)")
        page.emulate_media(media="print")
        assert page.evaluate("getComputedStyle(document.querySelector('#top figcaption')).color") == "rgb(0, 0, 0)"
        margins = page.evaluate("[...document.styleSheets].flatMap(s => [...s.cssRules]).map(r => r.cssText).join()")
        assert all(words in margins for words in ("counter(page)", "Building damage ranking"))
        assert page.evaluate("window.attacked") is None


def test_a_quiet_town_of_cells_from_open_data_says_so_everywhere(town, before_writing, open_report):
    credit = {
        "kind": "imagery",
        "provider": "Sky & Co",
        "name": "Event",
        "licence": "CC BY-NC 4.0",
        "url": "javascript:1",
    }
    west, south, east, north = town.footprints[:-2].total_bounds
    contours = gpd.GeoDataFrame({"intensity": [7.5]}, geometry=[shapely.LineString([(west, south), (east, north)])])

    def quiet(findings):
        loaded = replace(
            findings.loaded,
            inputs=replace(findings.loaded.inputs, buildings="grid"),
            credits=[credit],
            intensity=np.full(len(town.footprints), 7.5),
            intensity_contours=contours.set_crs(4326),
        )
        features = replace(findings.features, uncovered=shapely.box(400_000, 4_099_800, 400_100, 4_099_950))
        ranking = replace(findings.ranking, severity={"level": "little", "sentence": "Little collapse shows."})
        return replace(findings, loaded=loaded, features=features, ranking=ranking, alarms=["The dates look swapped."])

    before_writing(quiet)
    result = town.rank()
    assert (result.summary["unit"], result.summary["sources"]) == ("cell", [credit])
    assert result.buildings["intensity"].eq(7.5).all()
    assert {"uncovered", "intensity"} <= set(pyogrio.list_layers(town.run / "buildings.gpkg")[:, 0])
    assert b"Top 2% (cells)" in (town.run / "buildings.gpkg").read_bytes()
    kml = (town.run / "inspection.kml").read_text(encoding="utf-8")
    assert all(words in kml for words in ("1. Cell ", "placemark-blue", "CC BY-NC 4.0"))
    for path in (result.inspection_list, result.report):
        page = open_report(path)
        assert page.inner_text("h1 + p") == "The dates look swapped."
        text = page.inner_text("main")
        assert all(words in text for words in ("Little collapse shows.", "not buildings", "Sky & Co", "CC BY-NC 4.0"))
        assert not page.locator("footer a").count()
    assert all(words in text for words in ("No area stands out", "1.5 hectares", "Shaking", "Ground not assessed"))
    red, _, blue = bytes.fromhex(page.evaluate("settings.classes[0].colour")[1:])
    assert blue > 2 * red


def test_a_picture_that_cannot_be_fetched_late_is_named_and_fetched_next_time(
    town, tmp_path, before_writing, open_report
):
    post = shutil.copy2(town.files.post, tmp_path / "post.tif")

    def lose_the_image(findings):
        post.rename(tmp_path / "away.tif")
        return findings

    before_writing(lose_the_image)
    result = town.rank(post=post, top=4)
    page = open_report(result.inspection_list)
    assert "visits 1, 2, 3, 4" in page.inner_text(".alarm")
    assert page.locator("#top .unread").count() == page.locator("#top article").count() == 4
    assert any("could not be read" in note for note in result.summary["notes"])

    (tmp_path / "away.tif").rename(post)
    before_writing(lambda findings: findings)
    page = open_report(town.rank(post=post, top=4).inspection_list)
    assert (page.evaluate(PICTURES_SHOWN), page.locator(".alarm").count()) == (8, 0)


def test_a_scene_too_large_for_the_file_keeps_its_first_visits_sharp(town, tmp_path, monkeypatch, open_report):
    monkeypatch.setattr(map_imagery, "_MAX_FULL_PIXELS", 1)
    monkeypatch.setattr(map_imagery, "_MAX_REDUCED_PIXELS", 100_000)
    monkeypatch.setattr(report_map, "_MAX_BUILDING_BYTES", 12_000)
    monkeypatch.setattr(report, "_MAX_REPORT_BYTES", 1.5e6)
    result = town.rank(out=tmp_path / "run", top=5)
    assert result.report.stat().st_size <= 1.5e6
    page = open_report(result.report)
    assert "toprank damage view" in page.inner_text("#carried")
    patches = pd.DataFrame(json.loads(page.text_content("#map-settings"))["patches"])
    assert len(patches.query("role == 'pre' and step == 1")) == len(pd.read_csv(result.out / "inspection.csv")) - 2
    page.click("#visit-5 a[data-row]")
    page.wait_for_selector("#card figcaption:text-is('Before')")
    assert page.text_content("#card .name") == page.text_content("#visit-5 .id")
    assert page.is_hidden("#card .note")
