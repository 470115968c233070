"""Several tabs, servers and people on one RUN. Sharing is tried on the loopback interface alone."""

import time
from itertools import combinations

from playwright.sync_api import expect

from tests.damage.labelling.served import find, held, press, saved, settled, shown
from toprank.damage.api.labelling import draw_audit, export_labels
from toprank.damage.labelling.leases import LEASE_SECONDS
from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labels.store import ChosenBy, Source
from toprank.damage.vectors import Grade


def test_no_two_tabs_get_one_building(town, desktop, server):
    tabs = [desktop.open(server)]

    def open_another(at):
        tabs.append(desktop.open(at))
        assert not any(held(one) & held(other) for one, other in combinations(tabs, 2))
        assert len(held(tabs[-1])) == 2

    # Asleep, it can renew nothing: not for a new server, and not for a new ranking.
    held(tabs[0])
    tabs[0].route("**/api/state", lambda route: route.abort())
    asleep_since = time.monotonic()
    server.kill()
    server.start()
    open_another(server)
    town.rank(title="Again")
    open_another(desktop.serve(town.run))
    tabs[0].wait_for_timeout(1000 * max(0, asleep_since + 11 - time.monotonic()))
    open_another(server)
    assert len({press(tab, "n") for tab in tabs}) == len(saved(town.run)) == 4


def test_an_answer_for_a_building_that_was_lost_never_wins(town, desktop, server):
    sleeper, other = desktop.open(server), desktop.open(server)
    sleeper.route("**/api/state", lambda route: route.abort())
    find(other, building := shown(sleeper))
    press(other, "d")
    press(sleeper, "n")
    expect(sleeper.locator("#error")).to_contain_text("was not saved")
    assert saved(town.run) == {building: "destroyed"}

    find(sleeper, building := shown(other))
    expect(other.locator("#error")).to_contain_text("has moved on")
    assert shown(other) != building


def test_a_lease_ends_in_the_end(town, monkeypatch):
    queue = LabelQueue(town.run)
    card = queue.hand_out("crashed", "me", False, [])
    later = time.time() + LEASE_SECONDS + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert queue.hand_out("new", "me", False, []) == card
    assert not queue.answer("crashed", card, Grade.INTACT, Source.IMAGERY, ChosenBy.MODEL, "me", "token")


def test_a_second_tab_joins_an_audit_and_shares_its_end(town, desktop, server):
    waiting = desktop.open(server)
    waiting.click("#auditing")
    expect(waiting.locator("#empty")).to_contain_text("No audit is under way")
    sample = draw_audit(town.run, 10, seed=0)["id"]
    expect(waiting.locator("#building")).to_be_visible()
    assert len(held(waiting)) == 2
    working = desktop.open(server)
    for _ in range(8):
        press(working, "n")
    expect(working.locator("#empty")).to_contain_text("(2) is open in other tabs")
    working.click("#take-over")
    press(working, "n")
    waiting.goto("about:blank")
    expect(working.locator("#building")).to_be_visible()
    press(working, "n")
    assert sorted(export_labels(town.run)["id"]) == sorted(sample)


def test_a_duplicated_tab_cannot_undo_the_first_tabs_label(town, desktop, server):
    first = desktop.open(server)
    press(first, "d")
    # A window that a page opens inherits its session storage, just as a duplicated tab does.
    with first.context.expect_page() as opened:
        first.evaluate("window.open(location.href)")
    duplicate = settled(opened.value)
    press(duplicate, "u")
    assert len(saved(town.run)) == 1
    assert not held(first) & held(duplicate)


def test_five_people_share_a_page_and_see_how_often_they_agree(town, desktop):
    server, pages = desktop.serve(town.run, "--share", "--host", "127.0.0.1"), {}
    for name in ("Ana", "Ben", "Cem", "Dua", "Eli"):
        context = desktop.new_browser()
        # As on any plain HTTP address other than this machine's own.
        context.add_init_script("delete Crypto.prototype.randomUUID")
        pages[name] = desktop.open(server, context, name)
    given = []
    for _ in range(6):
        ids = [shown(page) for page in pages.values()]
        assert len(set(ids)) == 5
        for (name, page), building in zip(pages.items(), ids, strict=True):
            assert not page.text_content("#answer")
            is_second = any(building == earlier for earlier, _ in given)
            destroyed = bool(town.truth[building]) != (is_second and name == "Eli")
            page.keyboard.press("d" if destroyed else "n")
            given.append((building, name))
    ana = settled(pages["Ana"])
    expect(ana.locator("#agreement")).to_contain_text("two people: 5. They agree on destroyed or not for 4,")
    expect(ana.locator("#disputed button")).to_have_count(1)
    for page in pages.values():
        settled(page)
    assert sorted(export_labels(town.run)[["id", "labeller"]].itertuples(index=False, name=None)) == sorted(given)

    ana.reload()
    assert settled(ana).input_value("#labeller") == "Ana"
    ana.click("#disputed button")
    disputed = shown(ana)
    press(ana, "d" if town.truth[disputed] else "n")
    expect(ana.locator("#disputed button")).to_have_count(0)
    assert town.rank().buildings.set_index("id")["label"][disputed] == town.truth[disputed]
