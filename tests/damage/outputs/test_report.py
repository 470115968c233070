import geopandas as gpd
import pytest
import shapely

from tests.ranked_town import HOSTILE_IDS, SCRIPT, UNSEEN_IDS, ranked_town
from toprank.damage.api.labelling import draw_audit

PICTURES_SHOWN = "[...document.querySelectorAll('#top img')].filter((image) => image.naturalWidth > 50).length"


@pytest.fixture
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)


def test_without_labels_the_report_gives_an_order_and_no_figures(town, open_report):
    page = open_report(town.run / "report.html")
    assert set(HOSTILE_IDS) <= set(page.locator("#top .id").all_text_contents())
    assert page.evaluate(PICTURES_SHOWN) == 60
    assert page.locator("#map .scatterlayer .point").count() >= len(town.truth)
    assert page.locator("#grid .js-fill").count()
    text = page.inner_text("main")
    assert all(date in text for date in ("2030-04-02", "2030-06-11"))
    assert not any(word in text.lower() for word in ("destroyed", "auc", "precision", "rank 1"))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#cells td").first.bounding_box()["height"] < 40

    page.evaluate(
        """(id) => {
          const map = document.querySelector("#map"), row = mapData.id.indexOf(id);
          const curveNumber = map.data.findIndex((trace) => trace.customdata.includes(row));
          Plotly.Fx.hover(map, [{ curveNumber, pointNumber: map.data[curveNumber].customdata.indexOf(row) }]);
        }""",
        SCRIPT,
    )
    assert SCRIPT in page.locator("#map .hovertext").text_content()
    assert page.evaluate("window.attacked") is None


def test_with_an_audit_and_labels_the_pages_give_counts_and_districts(town, open_report):
    sample = draw_audit(town.run, 30, seed=0)["id"]
    labels = town.answers(town.truth.index[:125].union(sample))
    labels.loc[len(labels)] = ["no shape", 1]
    area = gpd.GeoDataFrame({"name": [SCRIPT]}, geometry=[shapely.box(*town.footprints.total_bounds)], crs=4326)
    result = town.rank(labels=labels, districts=area, title=SCRIPT, top=45)
    page, count = open_report(result.report), result.summary["estimate"]["destroyed"]
    assert page.inner_text("h1") == SCRIPT
    assert f"{count['low']} to {count['high']}" in page.inner_text("#estimate")
    assert page.locator("#audited tr").count() == 4
    assert page.locator("#roc .scatterlayer .js-line").count() == 2
    assert page.locator("#districts td").first.text_content() == SCRIPT
    assert "Expected destroyed" in page.inner_text("#cells")
    assert page.evaluate("window.attacked") is None

    page = open_report(result.inspection_list)
    listed, given = page.locator("#top .id").all_text_contents(), labels.set_index("id")["destroyed"]
    assert len(listed) == 45
    assert set(listed[: given.sum()]) == set(given.index[given == 1])
    assert not set(listed) & set(given.index[given == 0])
    assert page.locator("#unseen td:first-child").all_text_contents() == UNSEEN_IDS[:1]
    assert page.evaluate("window.attacked") is None
