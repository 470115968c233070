"""One person at the page."""

import json
import shutil
import signal

import pandas as pd
from playwright.sync_api import expect

from tests.damage.labelling.served import find, press, saved, settled, shown
from tests.ranked_town import SCRIPT
from toprank.damage.api.labelling import export_labels, import_labels, suggest_labels

GRADES = {
    "d": "destroyed",
    "g": "damaged",
    "p": "possibly damaged",
    "N": "intact",
    "x": "not a building",
    "c": "can't tell",
}


def test_grades_undo_and_a_name_that_outlasts_a_reload(town, desktop, server):
    first, page = suggest_labels(town.run, 1)["id"][0], desktop.open(server)
    assert (shown(page), page.text_content("h1")) == (first, town.run.name)
    page.fill("#labeller", "Ayşe")
    page.keyboard.press("Enter")
    given = {press(page, key): grade for key, grade in GRADES.items()}
    mistake = press(page, "d")
    page.reload()
    assert settled(page).input_value("#labeller") == "Ayşe"
    press(page, "u")
    assert shown(page) == mistake
    expect(page.locator("#turnover")).to_contain_text("new since the report")
    expect(page.locator("#progress")).to_contain_text("1 destroyed 2 damaged 2 intact 1 can't tell")
    with page.expect_download() as download:
        page.click("text=CSV")
    exported = pd.read_csv(download.value.path())
    assert exported.set_index("id")["grade"].to_dict() == given
    assert exported[["labeller", "chosen_by", "source"]].drop_duplicates().to_numpy().tolist() == [
        ["Ayşe", "model", "imagery"]
    ]


def test_a_double_click_or_tap_labels_one_building(town, desktop, server):
    page = desktop.open(server, desktop.new_browser(has_touch=True))
    button = page.locator("[data-key=n]").bounding_box()
    for count, point in enumerate((page.mouse.click, page.touchscreen.tap), 1):
        page.wait_for_function("() => performance.now() >= clicksFrom")
        # The page's clock moves only as told, so the gap is the same on a busy machine.
        page.evaluate("() => { const now = performance.now(); window.gap = 0; performance.now = () => now + gap; }")
        for gap in (0, 300):
            page.evaluate(f"gap = {gap}")
            point(button["x"] + 5, button["y"] + 5)
            settled(page)
        page.evaluate("delete performance.now")
        assert len(saved(town.run)) == count


def test_an_answer_or_undo_without_a_reply_is_confirmed_later(town, desktop, server):
    page = desktop.open(server)

    def kill_after_the_commit(route):
        route.fetch()
        server.kill()
        route.abort()

    page.route("**/api/answer", kill_after_the_commit, times=1)
    first = press(page, "d")
    expect(page.locator("#error")).to_contain_text("That label is not confirmed yet")
    assert shown(page) == first
    server.start()
    expect(page.locator("#saved")).to_have_text(f"Saved {first}: destroyed")
    expect(page.locator("#error")).to_be_hidden()
    assert len(export_labels(town.run)) == 1

    server.process.send_signal(signal.SIGSTOP)
    settled(page).keyboard.press("u")
    expect(page.locator("#error")).to_contain_text("Waiting for the server")
    expect(page.locator("#error")).to_contain_text("The undo is not confirmed yet")
    server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#saved")).to_have_text(f"Undone {first}")
    assert not saved(town.run)


def test_a_tab_does_not_save_into_another_run_on_its_port(town, desktop, server, tmp_path):
    page, other = desktop.open(server), shutil.copytree(town.run, tmp_path / "other")
    server.kill()
    desktop.serve(other, port=server.port)
    press(page, "d")
    expect(page.locator("#error")).to_contain_text("another RUN")
    assert not saved(other)


def test_a_correction_stands_and_the_button_updates_the_report(town, desktop, tmp_path):
    from_file, from_field = town.truth.index[town.truth == 0][:2]
    town.answers([from_file]).to_csv(tmp_path / "labels.csv", index=False)
    town.rank(labels=tmp_path / "labels.csv", title="Old town")
    import_labels(town.run, town.answers([from_field]), source="field")
    page = desktop.open(desktop.serve(town.run))
    assert page.text_content("h1") == "Old town"
    find(page, from_file)
    assert page.text_content("#answer") == "Labelled: intact (labels.csv)"
    press(page, "d")
    find(page, from_field)
    press(page, "d")
    expect(page.locator("#error")).to_contain_text("a field report outranks it: intact")

    with page.context.expect_page() as report:
        page.click("#update")
    report.value.wait_for_url("**/run/report.html", timeout=120_000)
    assert "Old town" in report.value.title()
    labels = pd.read_csv(town.run / "buildings.csv", index_col="id")["label"].dropna()
    assert labels.to_dict() == {from_file: 1, from_field: 0}
    assert json.loads((town.run / "summary.json").read_bytes())["inputs"]["labels"].endswith("labels.csv")

    (tmp_path / "labels.csv").unlink()
    page.click("#update")
    expect(page.locator("#error")).to_contain_text("The outputs were not updated")


def test_the_map_and_an_audit(town, desktop, server):
    page = desktop.open(server)
    find(page, SCRIPT)
    view = page.get_attribute("#post svg", "viewBox")
    for key in "+fm":
        press(page, key)
    assert page.get_attribute("#post svg", "viewBox") != view
    assert page.locator("#pre").bounding_box() == page.locator("#post").bounding_box()
    press(page, "d")
    page.get_by_label("Labelled destroyed").wait_for()
    for entry in page.locator(".map-legend label:visible").all():
        entry.locator("input").set_checked(entry.text_content() == "Labelled destroyed")
    point = "toLatLng(map.buildings.pointOf(map.buildings.classes.indexOf(6)))"
    page.evaluate(f"() => void map.leaflet.setView({point}, 1, {{animate: false}})")
    page.wait_for_function("() => map.buildings.rings.size")
    with page.expect_response(lambda response: "/tiles/pre/1/" in response.url and response.status == 200):
        page.get_by_role("button", name="Before").click()
    page.click(".map-canvas")
    assert shown(page) == SCRIPT
    assert page.text_content("#answer") == "Labelled: destroyed (tester)"
    assert page.evaluate("window.attacked") is None

    page.click("#auditing")
    settled(page).fill("#size", "10")
    assert not page.evaluate("() => map.buildings.classes.length")
    page.click("#start")
    for _ in range(10):
        assert "rank" not in settled(page).inner_text("main").lower()
        press(page, "d" if town.truth[shown(page)] else "n")
    expect(page.locator("#result")).to_contain_text("95% interval")
    assert export_labels(town.run)["chosen_by"].value_counts()[["audit", "map"]].tolist() == [10, 1]
    assert town.rank().summary["audit"]["size"] == 10
