from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from toprank.designs.api import analyze_designs
from toprank.designs.demo import write_logos

MARKUP = "</script><img src=x onerror=alert(1)>"
ODD_CLASS = f"../$x_{{ 金融 {MARKUP}"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    table = pd.read_csv(write_logos(folder, per_class=45))
    table.assign(name=table["name"] + MARKUP).replace("Finance", ODD_CLASS).to_csv(folder / "odd.csv")
    figures = folder / "out" / "figures"
    figures.mkdir(parents=True)
    for earlier in (figures.parent / "model.npz", figures / "gone-map.png", figures / "mine.png"):
        earlier.touch()
    return analyze_designs(folder / "odd.csv", folder / "out", features="palette,hog")


def test_only_trends_get_a_story(result, open_report):
    page = open_report(result.report)
    expect(page.locator("h1")).to_contain_text("2 of 5 classes")
    trait_rows = page.locator("section.trend", has_text=ODD_CLASS)
    expect(trait_rows.locator(".top li")).to_have_count(10)
    expect(trait_rows.locator(".top li").first).to_contain_text(MARKUP)
    expect(trait_rows.locator(".traits").first).to_contain_text("More often: navy")
    plain = page.locator("section.no-trend", has_text="Retail")
    expect(plain).to_contain_text("no evidence")
    expect(plain.locator(".traits")).to_have_count(0)
    expect(plain.locator(".top")).to_be_hidden()
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_mosaic_is_in_rank_order(result, open_report):
    page = open_report(result.report)
    figure = page.locator(".mosaic[data-label=Energy]")
    canvas = figure.locator("canvas")
    cell = canvas.bounding_box()["width"] / 15
    canvas.hover(position={"x": 2.5 * cell, "y": 1.5 * cell})
    expected = result.ranking[result.ranking["class"] == "Energy"].iloc[17]
    expect(page.locator("#tip b")).to_have_text(expected["name"])

    ink = """c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data
        .filter((value, index) => index % 4 == 3 && value > 200).length"""
    page.wait_for_function("c => c.width == 15 * 64", arg=canvas.element_handle())
    everything = canvas.evaluate(ink)
    figure.get_by_role("checkbox").check()
    assert canvas.evaluate(ink) == everything / 5


def test_the_page_fits_a_phone_and_its_links_lead_to_files(result, open_report):
    page = open_report(result.report)
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    verdict = page.locator("#summary .badge").last.bounding_box()
    assert verdict["x"] + verdict["width"] <= 380
    links = page.eval_on_selector_all("a:not([href^='#'])", "links => links.map(link => link.getAttribute('href'))")
    assert len(links) > 25
    assert all((result.report.parent / unquote(link)).is_file() for link in links)


def test_a_tap_names_an_icon(result, browser):
    with browser.new_context(offline=True, has_touch=True, viewport={"width": 380, "height": 800}) as phone:
        page = phone.new_page()
        page.goto(result.report.as_uri())
        page.locator(".mosaic[data-label=Energy] canvas").tap(position={"x": 8, "y": 8})
        expect(page.locator("#tip")).to_be_visible()
        expect(page.locator("#tip small")).to_contain_text(", rank 1")


def test_the_saved_map_is_the_ranking_and_only_stale_figures_go(result):
    figures = result.report.parent / "figures"
    with Image.open(figures / "energy-map.png") as picture:
        dark = np.asarray(picture.convert("L").resize((15, 15), Image.Resampling.NEAREST)).ravel() < 128
    assert list(dark) == list(result.ranking.loc[result.ranking["class"] == "Energy", "in_class"])
    assert (figures / "mine.png").exists()
    assert not (figures / "gone-map.png").exists()
