import io
import os
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from toprank.designs.api import collect_icons


class Site(ThreadingHTTPServer):
    """Routes map a path to a body, to (status, headers, body), or to a function that returns either."""

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), Handler)
        self.routes, self.seen = routes, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def paths(self):
        return [request.path for request in self.seen]

    def handle_error(self, *_):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.time = time.monotonic()
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        answer = self.server.routes.get(self.path, (404, {}, "<html>Not found</html>"))
        answer = answer(self) if callable(answer) else answer
        status, headers, body = answer if isinstance(answer, tuple) else (200, {}, answer)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if isinstance(body, str | bytes) else body:
            self.wfile.write(chunk.encode() if isinstance(chunk, str) else chunk)

    do_POST = do_GET

    def log_message(self, *_):
        """Quiet."""


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only names that resolve. With no proxy either, no connection can leave this machine."""
    known = {"127.0.0.1": ["127.0.0.1"]}

    def resolve(host, port, *_, **__):
        if host not in known:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port or 0)) for address in known[host]]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("no_proxy", "*")
    return known


@pytest.fixture
def serve():
    sites = []

    def start(routes):
        sites.append(Site(routes))
        threading.Thread(target=sites[-1].serve_forever, args=[0.01], daemon=True).start()
        return sites[-1]

    yield start
    for site in sites:
        site.shutdown()
        site.server_close()


@pytest.fixture
def png():
    def encode(colour="red", side=32):
        encoded = io.BytesIO()
        Image.new("RGBA", (side, side), colour).save(encoded, "PNG")
        return encoded.getvalue()

    return encode


@pytest.fixture
def collect(tmp_path):
    def run(*websites, **options):
        table = tmp_path / "sites.csv"
        lines = [f"Company {number},{website}\n" for number, website in enumerate(websites)]
        table.write_text("".join(["Name,Website\n", *lines]), encoding="utf-8")
        return list(collect_icons(table, tmp_path / "out", wikidata=False, **options).rows.itertuples())

    return run
