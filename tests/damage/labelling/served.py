"""The labelling server as its command starts it, and tabs on its page."""

import subprocess
from contextlib import ExitStack

import httpx2
from playwright.sync_api import expect

from toprank.damage.api.labelling import export_labels

expect.set_options(timeout=30_000)


class Server:
    def __init__(self, command, run, *options, port=0):
        self.command, self.port = [command, "damage", "label", run, "--no-browser", *options], port
        self.start()

    def start(self):
        self.process = subprocess.Popen([*self.command, "--port", str(self.port)], stdout=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().split()[-1]
        self.port = httpx2.URL(self.link).port

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


class Desktop(ExitStack):
    """Starts servers and browsers, and stops them all. A script error or an outside request fails the test."""

    def __init__(self, command, browser):
        super().__init__()
        self._command, self._browser, self.problems = command, browser, []

    def serve(self, run, *options, port=0):
        server = Server(self._command, run, *options, port=port)
        self.callback(server.kill)
        return server

    def new_browser(self, **options):
        context = self.enter_context(self._browser.new_context(**options))
        context.on("weberror", lambda error: self.problems.append(str(error.error)))
        local = ("http://127.0.0.1:", "data:", "blob:")
        context.on("request", lambda each: each.url.startswith(local) or self.problems.append(each.url))
        return context

    def open(self, server, context=None, name=None):
        page = (context or self.new_browser()).new_page()
        page.goto(server.link)
        if name:
            page.fill("#name", name)
            page.keyboard.press("Enter")
        return settled(page)


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def shown(page):
    return page.text_content("#id") if settled(page).is_visible("#building") else None


def press(page, key):
    """Returns the id that was on show."""
    page.wait_for_function("() => performance.now() >= answersFrom")
    before = shown(page)
    page.keyboard.press(key)
    settled(page)
    return before


def held(page):
    """The building on show and the one that waits behind it."""
    return set(page.evaluate("async () => [current?.id, (await upcoming)?.id].filter(Boolean)"))


def find(page, building):
    page.fill("#find", building)
    page.keyboard.press("Enter")
    assert shown(page) == building


def saved(run):
    return export_labels(run).set_index("id")["grade"].to_dict()
