import itertools
import threading
import time

import pytest


def test_robots_rules_are_obeyed_and_the_agent_is_named(serve, collect, png):
    closed = serve({"/robots.txt": "User-agent: toprank\nDisallow: /", "/favicon.ico": png()})
    home = "<link rel=icon href=/a.png><link rel=icon href=/hop><link rel=icon href=/b.ico>"
    routes = {"/": home, "/hop": (302, {"Location": "/a.png"}, ""), "/a.png": png(), "/b.ico": png()}
    partly = serve({"/robots.txt": "User-agent: *\nDisallow: /*.png$"} | routes)
    failing = serve({"/robots.txt": (500, {}, ""), "/favicon.ico": png()})
    rows = collect(closed.url, partly.url, failing.url, contact="me@example.org")
    assert [row.status for row in rows] == ["robots", "ok", "unreachable"]
    assert closed.paths == failing.paths == ["/robots.txt"]
    assert "/a.png" not in partly.paths
    agent = closed.seen[0].headers["User-Agent"]
    assert agent.startswith("toprank/")
    assert "me@example.org" in agent


def test_waits_as_asked(serve, collect, png):
    answers = iter([(429, {"Retry-After": "1"}, ""), png()])
    busy = serve({"/": "", "/favicon.ico": lambda _: next(answers)})
    slow = serve({"/robots.txt": "User-agent: *\nCrawl-delay: 0.4", "/": "", "/favicon.ico": png()})
    assert [row.status for row in collect(busy.url, slow.url)] == ["ok", "ok"]
    assert busy.seen[-1].time - busy.seen[-2].time >= 1
    assert slow.seen[2].time - slow.seen[0].time >= 0.8


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_wait_is_left_for_another_run(serve, collect, wait):
    site = serve({"/": (503, {"Retry-After": wait}, "")})
    assert collect(site.url)[0].status == "busy"
    assert site.paths == ["/robots.txt", "/"]


def test_limit_per_host(serve, collect, png):
    slots, crowded = threading.Semaphore(2), []

    def page(_):
        if slots.acquire(blocking=False):
            time.sleep(0.03)
            slots.release()
        else:
            crowded.append(True)
        return ""

    site = serve({f"/{number}": page for number in range(8)} | {"/favicon.ico": png()})
    assert {row.status for row in collect(*(f"{site.url}/{number}" for number in range(8)))} == {"ok"}
    assert not crowded
    assert site.paths.count("/robots.txt") == 1


def test_sites_are_visited_at_once(serve, collect, png):
    everyone = threading.Barrier(5, timeout=10)
    sites = [serve({"/": lambda _: str(everyone.wait()), "/favicon.ico": png((60 * n, 0, 0))}) for n in range(5)]
    assert {row.status for row in collect(*(site.url for site in sites))} == {"ok"}
    assert not everyone.broken


def test_caps_on_size_and_redirects(serve, collect, png):
    endless = itertools.repeat(b"x" * 100_000)
    long_page = serve({"/": (200, {}, itertools.chain(["<link rel=icon href=/i>"], endless)), "/i": png()})
    long_icon = serve({"/": "<link rel=icon href=/i>", "/i": (200, {}, itertools.chain([png()], endless))})
    loop = serve({"/": (302, {"Location": "/"}, "")})
    rows = collect(long_page.url, long_icon.url, loop.url)
    assert [row.status for row in rows] == ["ok", "no_icon", "no_icon"]
    assert "over 5 MB" in rows[1].detail
    assert "redirects" in rows[2].detail


def test_cap_on_time(serve, collect):
    def drip():
        while True:
            time.sleep(0.02)
            yield b" "

    [row] = collect(serve({"/": (200, {}, drip())}).url, timeout=0.3)
    assert row.status == "unreachable"
    assert "timed out" in row.detail


def test_a_configured_proxy_is_used(serve, collect, png, monkeypatch):
    proxy = serve({"http://shop.test/": "", "http://shop.test/favicon.ico": png()})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert collect("http://shop.test")[0].icon_url == "http://shop.test/favicon.ico"
