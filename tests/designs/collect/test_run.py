import asyncio
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

from toprank.designs.api import analyze_designs, collect_icons
from toprank.errors import InputError


def test_every_row_gets_a_status(serve, collect, png):
    site = serve({"/favicon.ico": png()})
    rows = collect(site.url, "", "n/a", "ftp://files.test", "nowhere.test", site.url)
    assert [row.status for row in rows] == ["ok", "no_website", "no_website", "bad_url", "unreachable", "ok"]
    assert site.paths.count("/favicon.ico") == 1


def test_a_second_run_repeats_only_what_may_change(serve, collect, png, tmp_path):
    done, deleted = serve({"/favicon.ico": png("blue")}), serve({"/favicon.ico": png("green")})
    down = serve({"/robots.txt": (500, {}, ""), "/favicon.ico": png()})
    first = collect(done.url, deleted.url, down.url)
    (tmp_path / "out" / first[1].image).unlink()
    del down.routes["/robots.txt"]
    done.seen.clear()
    second = collect(done.url, deleted.url, down.url)
    assert all((tmp_path / "out" / row.image).is_file() for row in second)
    assert done.paths == []


def test_a_table_that_the_user_has_edited_is_not_replaced(serve, collect, png, tmp_path):
    site, table = serve({"/favicon.ico": png()}), tmp_path / "out" / "icons.csv"
    collect(site.url)
    table.write_text(edited := table.read_text().replace("Name,", "Company,"))
    with pytest.raises(InputError, match="changed since"):
        collect(site.url)
    assert table.read_text() == edited


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_resumes_after_an_interruption(serve, collect, png, tmp_path, command, interruption):
    reached, release = threading.Event(), threading.Event()
    quick = serve({"/favicon.ico": png()})
    stuck = serve({"/": lambda _: (reached.set(), release.wait(30), "")[-1], "/favicon.ico": png()})
    (tmp_path / "two.csv").write_text(f"website\n{quick.url}\n{stuck.url}\n")
    arguments = ["designs", "collect", "two.csv", "--out", "out", "--concurrency", "1", "--no-wikidata"]
    with subprocess.Popen([command, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert reached.wait(60)
        process.send_signal(interruption)
        assert "Traceback" not in process.communicate(timeout=10)[1]
    release.set()
    quick.seen.clear()
    assert [row.status for row in collect(quick.url, stuck.url)] == ["ok", "ok"]
    assert quick.paths == []


def test_analyze_takes_the_result_as_it_is(serve, png, tmp_path):
    colours = ["red", "orange", "pink", "blue", "navy", "teal"]
    lines = [
        f"=A{n};{'Warm' if n < 3 else 'Cool'};x;{serve({'/favicon.ico': png(c)}).url}" for n, c in enumerate(colours)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["Name;Sector;Image;Homepage;=B1", *lines, "Gone;Warm;x;"]))
    collected = collect_icons(tmp_path / "list.csv", tmp_path / "icons", wikidata=False)
    assert collected.counts == {"ok": 6, "no_website": 1}
    assert ",'=B1," in collected.table.read_text()
    assert "\n'=A0," in collected.table.read_text()
    result = analyze_designs(tmp_path / "icons", tmp_path / "out", features="mean-colour")
    assert list(result.classes["count"]) == [3, 3]
    assert "=A0" in set(result.ranking["name"])
    assert list(result.skipped["reason"]) == ["no image (no_website)"]


def test_works_inside_a_running_loop(serve, collect, png):
    async def notebook():
        return collect(serve({"/favicon.ico": png()}).url)

    assert asyncio.run(notebook())[0].status == "ok"


@pytest.mark.parametrize("code", [401, 403, 408, 451])
@pytest.mark.parametrize("path", ["/", "/icon.png"])
def test_a_refusal_is_tried_again(serve, collect, png, code, path):
    routes = {"/": "<link rel=icon href=/icon.png>", "/icon.png": png()}
    site = serve(routes | {path: (code, {}, "")})
    [row] = collect(site.url)
    assert (row.status, row.detail[-3:]) == ("unreachable", str(code))
    site.routes = routes
    assert collect(site.url)[0].status == "ok"


def test_refusals_that_format_1_saved_are_tried_again(serve, collect, png, tmp_path):
    sites = {code: serve({"/favicon.ico": png()}).url for code in (403, 404, 408, 410)}
    collect("")
    with closing(sqlite3.connect(tmp_path / "out" / "collected.sqlite", isolation_level=None)) as database:
        database.execute("PRAGMA user_version = 1")
        for code, url in sites.items():
            value = f'["no_icon", "{url}/ answers HTTP {code}", "", ""]'
            database.execute("INSERT INTO finished VALUES ('site', ?, ?)", [url, value])
    assert [row.status for row in collect(*sites.values())] == ["ok", "no_icon", "ok", "no_icon"]


def test_a_newer_collection_is_refused(collect, tmp_path):
    collect("")
    with closing(sqlite3.connect(tmp_path / "out" / "collected.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer toprank"):
        collect("")


def test_bad_tables_say_what_to_do(tmp_path):
    (tmp_path / "icons.csv").write_text("name,town\nA,B\n")
    with pytest.raises(InputError, match="`website_column`"):
        collect_icons(tmp_path / "icons.csv", tmp_path / "out", wikidata=False)
    with pytest.raises(InputError, match="replaces"):
        collect_icons(tmp_path / "icons.csv", tmp_path, wikidata=False)
