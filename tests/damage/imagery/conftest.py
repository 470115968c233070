import hashlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

from toprank.damage.imagery.reader import RasterReader
from toprank.damage.inputs import Inputs
from toprank.damage.sources import web
from toprank.damage.workspace import Workspace
from toprank.encoder import prefetch
from toprank.progress import no_progress

SERVICES = ("USGS", "VANTOR", "MAXAR", "PLANET", "OAM", "OVERTURE", "OVERPASS")


@dataclass
class Request:
    path: str
    query: str
    headers: dict
    body: bytes
    time: float
    sent: range = range(0)


class Server(ThreadingHTTPServer):
    """Serves a folder on loopback, with ranges and ETags.

    `routes` answers a path from a function of the request. `fault` may return a status, (status, headers), "cut" or
    "slow" for any request.
    """

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.routes, self.fault = [], {}, lambda request: None
        self.takes_ranges = True

    def handle_error(self, *arguments):
        pass

    def put(self, path, document):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(json.dumps(document))
        return f"{self.url}/{path}"

    def asked_for(self, text):
        return [request for request in self.requests if text in request.path]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(unquote(address.path).lstrip("/"), address.query, dict(self.headers), body, time.monotonic())
        server.requests.append(request)
        fault = server.fault(request)
        if fault == "slow":
            time.sleep(1)
        elif fault not in (None, "cut"):
            return self.answer(*(fault if isinstance(fault, tuple) else (fault, {})))
        if request.path in server.routes:
            content = json.dumps(server.routes[request.path](request)).encode()
        elif (server.folder / request.path).is_file():
            content = (server.folder / request.path).read_bytes()
        else:
            return self.answer(404, {})
        status, headers, first = 200, {"ETag": f'"{hashlib.md5(content).hexdigest()}"'}, 0
        if self.headers.get("If-None-Match") == headers["ETag"]:
            return self.answer(304, headers)
        if "Range" in self.headers and server.takes_ranges:
            first, last = map(int, self.headers["Range"].split("=")[1].split("-"))
            part = content[first : last + 1]
            headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
            status, content = 206, part
        headers["Content-Length"] = len(content)
        if fault == "cut":
            content, self.close_connection = content[: len(content) // 2], True
        request.sent = range(first, first + len(content))
        return self.answer(status, headers, content)

    do_POST = do_HEAD = do_GET

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    """Every service's address points at it, and the user's cache is empty but for the encoder."""
    cache, encoder = tmp_path_factory.mktemp("cache"), prefetch()
    (cache / encoder.name).write_bytes(encoder.read_bytes())
    monkeypatch.setenv("TOPRANK_CACHE", str(cache))
    monkeypatch.setattr(web, "BACK_OFF_SECONDS", (0.01, 0.02, 0.04))
    with Server(tmp_path_factory.mktemp("served")) as running:
        for name in SERVICES:
            monkeypatch.setenv(f"TOPRANK_{name}_URL", f"{running.url}/{name.lower()}/catalog.json")
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        monkeypatch.setenv("AWS_S3_ENDPOINT", running.url)
        monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


class Loaded:
    """The inputs of a run as they stand before the long work, which is much quicker to get than a ranking."""

    def __init__(self, village, inputs):
        self.inputs, self.scene, self._village = inputs, inputs.catalogue.scene, village
        self.notes = " ".join(inputs.notes + inputs.catalogue.notes)
        self.pre, self.post = (
            [self.scene.acquisitions[index] for index in self.scene.preferred(role)] for role in ("pre", "post")
        )

    def read(self, acquisition=None):
        """The village's pixels in the best post image, and their quality."""
        west, north = self._village.transform.c, self._village.transform.f
        height, width = np.array(self._village.post.shape[1:]) / 2
        with RasterReader(self.scene.grid) as reader:
            box = self.scene.grid.box((west, north - height, west + width, north))
            return reader.mosaic(acquisition or self.post[0], box)


@pytest.fixture
def load(village, tmp_path_factory):
    def read(progress=no_progress, **options):
        inputs = Inputs(**village.inputs | options)
        return Loaded(village, inputs.read(Workspace(tmp_path_factory.mktemp("run")), progress))

    return read
