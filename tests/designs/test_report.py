import re
import warnings
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pypdfium2
import pytest
from PIL import Image
from playwright.sync_api import expect

from toprank.designs.api import analyze_designs, score_designs
from toprank.designs.demo import write_logos
from toprank.designs.report import charts
from toprank.errors import InputError
from toprank.io.files import Manifest

MARKUP = "</script><img src=x onerror=alert(1)>"
ODD_CLASS = f"../$x_{{ 金融 {MARKUP}"
ARABIC = "الطاقة"
LONG = "Transport" * 30


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    table = pd.read_csv(write_logos(folder, per_class=45))
    table.assign(name=table["name"] + MARKUP).replace({"Finance": ODD_CLASS, "Transport": LONG}).to_csv(
        folder / "odd.csv"
    )
    figures = folder / "out" / "figures"
    figures.mkdir(parents=True)
    for name in ("gone-map.png", "edited-map.png", "my-map.png", "mine.png"):
        (figures / name).touch()
    Manifest(figures.parent).add([figures / "gone-map.png", figures / "edited-map.png"])
    (figures / "edited-map.png").write_text("edited")
    return analyze_designs(folder / "odd.csv", folder / "out", features="palette,hog")


def test_only_trends_are_described(result, open_report):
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


def test_every_trend_is_graded_and_shown(result, open_report):
    page = open_report(result.report)
    for row in result.classes[result.classes["trend"]].to_dict("records"):
        card = page.locator("section.trend", has=page.locator("h2", has_text=row["class"]))
        expect(card.locator("h2 .badge")).to_have_text(f"{row['strength'].capitalize()} trend")
        expect(card.locator(".style").first).to_contain_text(re.compile(r"\d+% here\s*\d+% elsewhere"))
        expect(card.locator(".style .heat").first).to_be_visible()
    expect(page.locator("#claim")).to_contain_text("holds beyond its training icons")
    expect(page.locator(".penalty h4")).to_have_text(["alpha = 0.1 Training fit", "alpha = 10 Training fit"])


@pytest.mark.parametrize("width", [380, 800, 1280])
def test_a_long_name_leaves_the_summary_and_its_examples_on_screen(result, open_report, width):
    page = open_report(result.report)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("#summary").evaluate("table => table.scrollWidth <= table.parentElement.clientWidth")
    assert page.locator("#summary tr", has_text=LONG).bounding_box()["height"] < 130
    expect(page.locator("#summary .trend img:visible")).to_have_count(10)
    expect(page.locator(".trait .examples img").first).to_be_visible()


def test_an_arabic_name_keeps_its_caption_in_order(logos, tmp_path, open_report):
    table = pd.read_csv(logos).replace("Energy", ARABIC)
    table.assign(image=[logos.parent / image for image in table["image"]]).to_csv(tmp_path / "arabic.csv")
    page = open_report(analyze_designs(tmp_path / "arabic.csv", tmp_path / "out", features="palette").report)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    name, share = page.locator("figcaption", has_text=f"Dark cells are {ARABIC}").evaluate("""caption => {
        const range = document.createRange();
        range.setStart(caption.lastChild, 2);
        range.setEnd(caption.lastChild, 3);
        return [caption.firstElementChild, range].map(each => each.getBoundingClientRect().toJSON());
    }""")
    assert share["left"] >= name["right"]


def test_charts_draw_no_empty_boxes(result, open_report, tmp_path):
    def drawn(name):
        with warnings.catch_warnings(action="error"):  # Matplotlib warns of each glyph that it lacks.
            charts.save_captioned_row(name, "", [(Image.new("RGB", (4, 4)), name)], tmp_path / "row.png")
        return np.asarray(Image.open(tmp_path / "row.png"))

    assert not np.array_equal(drawn("金融"), drawn("運輸"))
    assert not np.array_equal(drawn(ARABIC), drawn("\U00013000"))
    expect(open_report(result.report).locator("#summary")).to_contain_text("金融")


def test_a_printed_mosaic_is_one_picture(result, open_report):
    """Printed as an image for each icon, the mosaics of thousands never finish."""
    pages = pypdfium2.PdfDocument(open_report(result.report).pdf())
    sizes = [each.get_px_size() for page in pages for each in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])]
    assert sizes.count((900, 900)) == 2
    assert len(sizes) < 225


def test_a_new_logo_is_shown_beside_its_nearest(result, open_report, tmp_path):
    logo = tmp_path / "<b>.png"
    Image.open(result.report.parent.parent / "logos/finance-0.png").save(logo)
    [score] = score_designs(result.report.parent, logo, similar=3, out=tmp_path / "page.html")
    page = open_report(tmp_path / "page.html")
    page.set_viewport_size({"width": 380, "height": 800})
    expect(page.locator("h2")).to_have_text("<b>.png")
    expect(page.locator(".nearest li > span")).to_have_text([icon.name for icon in score.similar])
    expect(page.locator(".reason", has_text=ODD_CLASS)).to_contain_text("navy, like ")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    for out in (logo, result.report):
        with pytest.raises(InputError, match="`out`"):
            score_designs(result.report.parent, logo, out=out)
    score_designs(result.report.parent, logo, out=tmp_path / "page.html")
    (tmp_path / "index.html").write_text("The user's own")
    with pytest.raises(InputError, match="did not write it"):
        score_designs(result.report.parent, logo, out=tmp_path / "index.html")


def test_an_analysis_in_format_1_gets_a_page_too(logos, open_report, tmp_path):
    stored = Path(__file__).parents[1] / "stored/format-1/analysis"
    score_designs(stored, logos.parent / "logos/finance-0.png", out=tmp_path / "page.html")
    page = open_report(tmp_path / "page.html")
    expect(page.locator(".nearest img")).to_have_count(6)
    expect(page.locator(".notice").first).to_contain_text("Run it again")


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
    assert all((figures / name).exists() for name in ("mine.png", "my-map.png", "edited-map.png"))
    assert not (figures / "gone-map.png").exists()
