import io
import json
import shutil
import subprocess
import sys
import threading
import urllib.error
import urllib.request

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from PIL import Image
from skimage.feature import match_template

from tests.ranked_town import SCRIPT, ranked_town
from toprank.damage.api.view import view_damage
from toprank.errors import InputError

ZOOM, CENTRE = "map.leaflet.getZoom()", "map.leaflet.getCenter().lng"
AT_REST = "!map.leaflet._animatingZoom && !map.leaflet._panAnim?._inProgress"
LOADED = "!document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded)')"
VIEW = "import sys, toprank.cli.damage_view as view; view.app([sys.argv[1], '--no-browser'])"
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
SELF_CHECK = """<script>(async () => {
  const until = async (test) => { while (!test()) await new Promise((done) => setTimeout(done, 50)); };
  const shades = (selector) => Math.max(0, ...[...document.querySelectorAll(selector)].map(
    (canvas) => new Set(canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data).size));
  search.elements.query.value = "1";
  search.requestSubmit();
  map.swipe.buttons[1].click();
  const drawn = ["#card", ".leaflet-tile-pane", ".leaflet-before-pane", ".leaflet-buildings-pane"];
  await until(() => drawn.every((selector) => shades(`${selector} canvas`) > 50));
  const fits = document.documentElement.scrollWidth <= innerWidth;
  const found = [card.querySelector("[data-line=standing]").textContent, fits];
  dump(`\\nFOUND ${JSON.stringify(found)}\\n`);
})();</script>"""


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)


@pytest.fixture(scope="module")
def address(town):
    with subprocess.Popen([sys.executable, "-c", VIEW, town.run], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.fixture(params=["file", "served"])
def page(request, town, browser, open_report):
    if request.param == "file":
        page = open_report(town.run / "report.html")
    else:
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.goto(request.getfixturevalue("address"))
    page.wait_for_selector("#map[data-ready]")
    yield page
    page.close()


def search(page, text):
    page.fill("#search input", text)
    page.press("#search input", "Enter")


def correlation_with_file(picture, path, point, metres):
    """With the same ground in the image file, which may be a few metres out."""
    with rasterio.open(path) as file:
        ground = file.read(window=file.window(*point.buffer(metres / 2 + 6).bounds)).mean(axis=0)
    shown = Image.open(io.BytesIO(picture)).convert("L").resize((2 * metres, 2 * metres), Image.Resampling.BOX)
    return match_template(ground, np.asarray(shown, float)).max()


def test_search_clicks_and_the_swipe_show_the_right_building_and_ground(town, page):
    buildings = gpd.read_file(town.run / "buildings.gpkg", layer="buildings").to_crs(32637)
    inner = buildings.cx[400_100:400_380, 4_099_720:4_099_900].sort_values("rank")
    ruin, last = inner.iloc[0], inner.iloc[-1]
    search(page, str(int(last["rank"])))
    page.wait_for_selector(f"#card .name:text-is('{last['id']}')")
    search(page, "ONERROR")
    page.wait_for_function("(id) => card.querySelector('.name').textContent === id", arg=SCRIPT)
    search(page, "no such thing")
    page.wait_for_selector("#results li:text-is('Nothing matches.')")

    search(page, ruin["id"])
    page.wait_for_function("(id) => card.querySelector('.name').textContent === id", arg=ruin["id"])
    page.click("#card button")
    page.evaluate(f"void map.leaflet.setView(toLatLng(map.buildings.pointOf({ruin.name})), 1, {{animate: false}})")
    page.get_by_title("Hide the footprints").click()
    for overlay in ("Visits", "Worst areas"):
        page.get_by_label(overlay, exact=True).uncheck()
    box = page.locator(".map-canvas").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def shown_date():
        page.wait_for_function(LOADED)
        picture = page.screenshot(clip={"x": x - 56, "y": y - 56, "width": 112, "height": 112})
        found = {
            role: correlation_with_file(picture, getattr(town.files, role), ruin.geometry.centroid, 28)
            for role in ("pre", "post")
        }
        assert max(found.values()) > 0.85
        return max(found, key=found.get)

    assert shown_date() == "post"
    page.get_by_role("button", name="Swipe").click()
    for offset, role in ((200, "pre"), (-200, "post")):
        page.hover(".map-divider b")
        page.mouse.down()
        page.mouse.move(x + offset, y, steps=2)
        page.mouse.up()
        assert shown_date() == role

    page.mouse.click(x + 4, y - 4)
    page.wait_for_selector(f"#card:visible [data-line=standing]:has-text('Rank {int(ruin['rank'])} of')")
    page.wait_for_selector("#card figcaption:text-is('Before')")
    assert page.evaluate("window.attacked") is None


def test_the_map_answers_to_wheel_drag_buttons_and_keys_and_has_a_true_scale(town, open_report):
    page = open_report(town.run / "report.html")

    def grows(expression, action):
        start = page.evaluate(expression)
        action()
        page.wait_for_function(f"{expression} > {start} + 0.1 && {AT_REST}")

    def drag():
        page.mouse.down()
        page.mouse.move(700, 400, steps=3)
        page.mouse.up()

    page.mouse.move(900, 400)
    grows(ZOOM, lambda: page.mouse.wheel(0, -60))
    grows(CENTRE, drag)
    grows(CENTRE, lambda: page.press(".map-canvas", "ArrowRight"))
    grows(ZOOM, lambda: page.click(".leaflet-control-zoom-in"))
    bar = page.locator(".leaflet-control-scale-line")
    metres = float(bar.inner_text().split()[0])
    assert bar.bounding_box()["width"] == pytest.approx(metres / 0.5 * 2 ** page.evaluate(ZOOM), abs=2)


def test_on_a_phone_one_finger_scrolls_the_page_and_two_zoom_the_map(town, browser):
    page = browser.new_page(viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True)
    page.goto((town.run / "report.html").as_uri())
    page.evaluate("map.element.scrollIntoView()")
    touches = page.context.new_cdp_session(page)

    def gesture(fingers):
        for step in range(8):
            points = [{"x": x + step * across, "y": y + step * down} for x, y, across, down in fingers]
            touches.send(
                "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": points}
            )
            page.evaluate("new Promise(requestAnimationFrame)")
        touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    zoom, top = page.evaluate(ZOOM), page.evaluate("scrollY")
    gesture([(170, 400, -8, 0), (220, 400, 8, 0)])
    page.wait_for_function(f"{ZOOM} > {zoom} + 0.5 && {AT_REST}")
    north = page.evaluate("map.leaflet.getCenter().lat")
    gesture([(200, 500, 0, -25)])
    page.wait_for_function(f"scrollY > {top} + 50")
    assert page.evaluate("map.leaflet.getCenter().lat") == north
    page.close()


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed.")
def test_firefox_draws_every_layer_and_the_card(town, tmp_path):
    """Playwright drives only its own build of Firefox, so here the page checks itself."""
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    page = tmp_path / "report.html"
    page.write_bytes((town.run / "report.html").read_bytes() + SELF_CHECK.encode())
    command = [FIREFOX, "--headless", "--offline", "--no-remote", "--profile", tmp_path, page.as_uri()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as firefox:
        watchdog = threading.Timer(120, firefox.terminate)
        watchdog.start()
        found = next((line for line in firefox.stdout if line.startswith("FOUND")), "FOUND null")
        watchdog.cancel()
        firefox.terminate()
    assert json.loads(found[6:]) == [f"Rank 1 of {len(town.truth)} · Top 2% · visit 1", True]


def test_the_server_sends_sharp_tiles_and_nothing_without_its_token(town, address):
    def status(url):
        try:
            with urllib.request.urlopen(url) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            error.close()
            return error.code, b""

    edition = address + status(address)[1].split(b'data-served="')[1].split(b'"')[0].decode()
    sizes = {Image.open(io.BytesIO(body)).size for x in range(4) if (body := status(f"{edition}/tiles/pre/2/{x}/1")[1])}
    assert sizes == {(256, 256)}
    assert status(address.rsplit("/", 2)[0] + "/")[0] == 404
    assert status(f"{address}0/points")[0] == 409
    for path in ("tiles/pre/3/0/0", "tiles/post/1/x/0", f"outlines/{10**30}/0", "cards/99999"):
        assert status(f"{edition}/{path}")[0] == 404


def test_viewing_a_folder_with_no_ranking_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match="toprank damage rank"):
        view_damage(tmp_path)
