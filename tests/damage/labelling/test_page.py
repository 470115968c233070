import io
import re
import socket
import subprocess

import httpx2
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from tests.ranked_town import SCRIPT, ranked_town
from toprank.damage.api.labelling import export_labels, suggest_labels


class Server:
    def __init__(self, command, run):
        self.command, self.port = [command, "damage", "label", run, "--no-browser", "--labeller", "tester"], 0
        self.start()

    def start(self):
        self.process = subprocess.Popen([*self.command, "--port", str(self.port)], stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[-1]
        self.port = httpx2.URL(self.address).port

    def kill(self):
        self.process.kill()
        self.process.communicate()


@pytest.fixture
def town(tmp_path_factory):
    return ranked_town(tmp_path_factory)


@pytest.fixture
def server(command, town):
    started = Server(command, town.run)
    yield started
    started.kill()


@pytest.fixture
def open_tab(browser, server):
    context, problems = browser.new_context(), []

    def visit():
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda each: each.url.startswith((server.address, "data:")) or problems.append(each.url))
        page.goto(server.address)
        return settled(page)

    yield visit
    context.close()
    assert not problems


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def press(page, key):
    """Returns the id that was on show."""
    shown = page.text_content("#id")
    page.keyboard.press(key)
    settled(page)
    return shown


def saved(town):
    return export_labels(town.run).set_index("id")["destroyed"].fillna(-1).to_dict()


def test_labels_survive_undo_a_kill_and_a_restart(town, server, open_tab):
    first = suggest_labels(town.run, 1)["id"][0]
    page = open_tab()
    assert page.text_content("#id") == first
    given = {press(page, key): value for key, value in (("d", 1), ("n", 0), ("c", -1), ("N", 0))}
    mistake = press(page, "d")
    press(page, "u")
    assert page.text_content("#id") == mistake
    expect(page.locator("#turnover")).to_contain_text("new since the report", timeout=20_000)
    given[press(page, "n")] = 0
    server.kill()
    assert saved(town) == given

    unconfirmed = press(page, "d")
    expect(page.locator("#error")).to_contain_text("not saved")
    assert page.text_content("#id") == unconfirmed
    server.start()
    given[press(page, "d")] = 1
    page.reload()
    expect(page.locator("#progress")).to_contain_text("2 destroyed 3 not 1 can't tell", timeout=20_000)
    with page.expect_download() as download:
        page.click("text=CSV")
    exported = pd.read_csv(download.value.path())
    assert len(exported) == len(given) == 6
    assert set(zip(exported["labeller"], exported["chosen_by"], strict=True)) == {("tester", "model")}
    labelled = town.rank().buildings.set_index("id")["label"].dropna().to_dict()
    assert labelled == {name: value for name, value in given.items() if value >= 0}
    assert saved(town) == given


def test_two_tabs_the_map_and_an_audit(town, open_tab):
    page, other = open_tab(), open_tab()
    given = {press(tab, "n"): 0 for _ in range(3) for tab in (page, other)}
    assert len(given) == 6
    assert saved(town) == given
    other.close()

    page.fill("#find", SCRIPT)
    page.keyboard.press("Enter")
    assert settled(page).text_content("#id") == SCRIPT
    view = page.get_attribute("#post svg", "viewBox")
    for key in "+fm":
        press(page, key)
    assert page.get_attribute("#post svg", "viewBox") != view
    assert page.locator("#pre").bounding_box() == page.locator("#post").bounding_box()
    press(page, "d")
    expect(page.locator("#destroyed")).to_have_text("1")
    page.wait_for_function("() => map.rowsByKind[6].length === 1")
    for box in page.locator("#filters label").all():
        box.locator("input").set_checked(box.text_content() == "Destroyed")
    x, y = page.evaluate("() => map.pixelsOf(map.rowsByKind[6][0])")
    page.click("#map canvas", position={"x": x, "y": y})
    assert settled(page).text_content("#id") == SCRIPT
    assert page.text_content("#answer") == "Labelled: destroyed"
    assert page.evaluate("window.attacked") is None

    page.click("#auditing")
    settled(page).fill("#size", "10")
    page.click("#start")
    for _ in range(10):
        assert "rank" not in settled(page).inner_text("main").lower().replace("the ranking that it judges", "")
        press(page, "d" if town.truth[page.text_content("#id")] else "n")
    expect(page.locator("#result")).to_contain_text("95% interval")
    assert export_labels(town.run)["chosen_by"].value_counts()[["audit", "map"]].tolist() == [10, 1]
    assert town.rank().summary["audit"]["size"] == 10


def test_the_server_answers_only_its_own_page_about_these_footprints(town, server):
    with httpx2.Client(base_url=server.address, trust_env=False, timeout=30) as client:
        call = {"edition": re.search(r'"edition": "(\w+)"', client.get("/").text)[1], "tab": "t", "auditing": False}
        label = call | {"row": 0, "answer": "destroyed", "chosen_by": "map", "labeller": "", "token": "one"}

        def status(body=label, path="/api/answer", **headers):
            return client.post(path, json=body, headers=headers).status_code

        assert [
            each.laddr.ip for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"
        ] == ["127.0.0.1"]
        assert client.get("/labels.csv", headers={"Host": f"elsewhere.invalid:{server.port}"}).status_code == 403
        assert [status(Origin=origin) for origin in ("http://elsewhere.invalid", "null", "http://localhost")] == [
            403
        ] * 3
        assert status(**{"Content-Type": "text/plain"}) == 415
        assert status(label | {"labeller": "x" * 20_000}) == 413
        assert status(label | {"edition": "other footprints"}) == 409
        for fault in ({"row": -1}, {"row": 10**6}, {"row": True}, {"answer": "2"}, {"chosen_by": "file"}):
            assert status(label | fault) == 400
        for path in ("/labels.sqlite", "/summary.json", "/%2e%2e/run/summary.json"):
            assert client.get(path).status_code == 404
        assert pd.read_csv(io.StringIO(client.get("/labels.csv").text)).empty
        assert status(Origin=server.address.rstrip("/")) == 200
        assert client.get("/labels.gpkg").content.startswith(b"SQLite")

        assert status(call | {"size": 20}, "/api/audit") == 200
        member = client.post("/api/next", json=call | {"auditing": True, "holding": []}).json()
        assert client.post("/api/building", json=call | {"row": member["row"]}).json()["rank"] is None

        # Whether or not the server has noticed the new footprints yet, an old tab's row is its old building.
        town.rank(buildings=town.footprints[::-1])
        accepted = status(label | {"row": 1, "token": "two"}) == 200
        assert list(saved(town)) == town.footprints["id"][: 1 + accepted].tolist()


def test_the_page_takes_the_runs_title(town, server, open_tab):
    assert open_tab().text_content("h1") == town.run.name
    town.rank(title="Old town")
    server.kill()
    server.start()
    assert open_tab().text_content("h1") == "Old town"


def test_a_taken_port_is_named(town, toprank):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = toprank("damage", "label", town.run, "--no-browser", "--port", taken.getsockname()[1], timeout=120)
    assert done.returncode
    assert "Give another --port" in done.stderr
