"""The labelling page's server. It answers this machine's own page alone, and takes no path from a request."""

import json
import secrets
import socket
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from threadpoolctl import threadpool_limits

from toprank.damage.labelling import exchange
from toprank.damage.labelling import responses as views
from toprank.damage.labelling.queue import LabelQueue, Refitter
from toprank.damage.labels.store import ChosenBy
from toprank.damage.outputs.pictures import map_size
from toprank.damage.outputs.table import BANDS
from toprank.errors import InputError, ToprankError
from toprank.html import render

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8765
_MAX_BYTES = 10_000
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{}'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)

Body = dict[str, Any]
Handler = Callable[[LabelQueue, Body], object]
T = TypeVar("T")


def serve(run: Path, port: int | None, labeller: str, on_ready: Callable[[str], object]) -> None:
    refitter = Refitter(run)
    # A refit on every core would hold up the browser.
    with _listen(port) as listener, threadpool_limits(1), refitter, suppress(KeyboardInterrupt):
        port = int(listener.getsockname()[1])
        app = _Page(refitter, port, labeller).app()
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", proxy_headers=False))
        on_ready(f"http://{_LOOPBACK}:{port}/")
        server.run([listener])


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_LOOPBACK, _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise InputError(f"Cannot listen on port {port}: it is taken or not allowed. Give another `port`.") from error
    # Without this, each reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Page:
    def __init__(self, refitter: Refitter, port: int, labeller: str) -> None:
        self._refitter, self._labeller = refitter, labeller
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (_LOOPBACK, "localhost")}
        self._nonce = secrets.token_urlsafe()

    def app(self) -> Starlette:
        files: dict[str, Handler] = {
            "/": self._index,
            "/overview.jpg": lambda queue, _: Response(queue.session.features.overview.jpeg, media_type="image/jpeg"),
            "/labels.csv": lambda queue, _: _download(queue, "labels.csv"),
            "/labels.gpkg": lambda queue, _: _download(queue, "labels.gpkg"),
        }
        calls: dict[str, Handler] = {
            "/api/state": self._state,
            "/api/places": lambda queue, _: Response(views.building_index(queue)),
            "/api/kinds": lambda queue, _: Response(views.kinds(queue)),
            "/api/next": _next,
            "/api/building": _building,
            "/api/answer": self._answer,
            "/api/undo": self._undo,
            "/api/audit": _audit,
        }
        routes = [Route(path, self._endpoint(handler)) for path, handler in files.items()]
        routes += [Route(path, self._endpoint(handler), methods=["POST"]) for path, handler in calls.items()]
        return Starlette(routes=routes)

    def _endpoint(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def respond(request: Request) -> Response:
            self._check_sender(request)
            queue = self._refitter.queue
            body = await _body(request, queue) if request.method == "POST" else {}
            try:
                result = await run_in_threadpool(handler, queue, body)
            except (ToprankError, OSError) as error:
                result = PlainTextResponse(str(error), 400)
            response = result if isinstance(result, Response) else JSONResponse(result)
            response.headers["Content-Security-Policy"] = _POLICY.format(self._nonce)
            response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
            response.headers["X-Content-Type-Options"] = "nosniff"
            response.headers["Cache-Control"] = "no-store"
            return response

        return respond

    def _check_sender(self, request: Request) -> None:
        """Host stops a site whose name has been pointed at this machine, and Origin one that calls it outright."""
        host = request.headers.get("host", "").lower()
        if host not in self._hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            raise HTTPException(403, "This server answers only its own page. Open the address that it printed.")

    def _index(self, queue: LabelQueue, _: Body) -> Response:
        settings = {
            "edition": queue.edition,
            "size": map_size(queue.session.features),
            "zoomOut": views.ZOOM_OUT,
            "kinds": [*BANDS, "Not assessed", "Not destroyed", "Destroyed", "Can't tell"],
        }
        name = queue.session.options.get("title") or queue.session.run.resolve().name
        page = render(
            "toprank.damage.labelling",
            "label.html",
            settings=settings,
            name=name,
            labeller=self._labeller,
            nonce=self._nonce,
        )
        return HTMLResponse(page)

    def _state(self, queue: LabelQueue, body: Body) -> object:
        queue.renew(_field(body, "tab", str))
        return views.state(queue, _field(body, "auditing", bool)) | {"problem": self._refitter.problem}

    def _answer(self, queue: LabelQueue, body: Body) -> object:
        row, answer, how = _row(queue, body.get("row")), _field(body, "answer", str), _field(body, "chosen_by", str)
        if answer not in views.ANSWERS or how not in (ChosenBy.MODEL, ChosenBy.AUDIT, ChosenBy.MAP):
            raise InputError(f"An answer is one of {list(views.ANSWERS)}, and is chosen by model, audit or map.")
        labeller = _field(body, "labeller", str).strip() or self._labeller
        queue.answer(row, views.ANSWERS[answer], ChosenBy(how), labeller, _field(body, "token", str))
        self._refitter.wake()
        return {}

    def _undo(self, queue: LabelQueue, body: Body) -> object:
        rows = queue.session.building_index.find(queue.session.store.undo(_field(body, "token", str)))
        self._refitter.wake()
        return views.card(queue, int(rows[0]), _field(body, "auditing", bool)) if (rows >= 0).any() else None


def _next(queue: LabelQueue, body: Body) -> object:
    auditing, holding = _field(body, "auditing", bool), [_row(queue, row) for row in _field(body, "holding", list)]
    row = queue.hand_out(_field(body, "tab", str), auditing, holding)
    return None if row is None else views.card(queue, row, auditing)


def _building(queue: LabelQueue, body: Body) -> object:
    if "id" in body:
        body["row"] = int(queue.session.building_index.ids.get_indexer([_field(body, "id", str).strip()])[0])
        if body["row"] < 0:
            raise InputError(f"No building has the id {body['id']!r}.")
    return views.card(queue, _row(queue, body.get("row")), auditing=False)


def _audit(queue: LabelQueue, body: Body) -> object:
    queue.session.audit(queue.session.known(), _field(body, "size", int))
    return {}


def _download(queue: LabelQueue, name: str) -> Response:
    with tempfile.TemporaryDirectory() as scratch:
        exchange.write_answers(
            exchange.saved_answers(queue.session.store, queue.session.building_index), Path(scratch, name)
        )
        headers = {"Content-Disposition": f'attachment; filename="{name}"'}
        return Response(Path(scratch, name).read_bytes(), headers=headers, media_type="application/octet-stream")


async def _body(request: Request, queue: LabelQueue) -> Body:
    # No other site can send JSON without asking first, and that question is never answered.
    if request.headers.get("content-type") != "application/json":
        raise HTTPException(415, "Send JSON.")
    if int(request.headers.get("content-length", _MAX_BYTES + 1)) > _MAX_BYTES:
        raise HTTPException(413, f"Send at most {_MAX_BYTES:,} bytes, and state their length.")
    try:
        body = dict(json.loads(await request.body()))
    except (ValueError, TypeError, RecursionError) as error:
        raise HTTPException(400, "Send a JSON object.") from error
    if body.get("edition") != queue.edition:
        raise HTTPException(409, "The footprints have changed since this page was opened. Reload it.")
    return body


def _field(body: Body, name: str, kind: type[T]) -> T:
    value = body.get(name)
    if not isinstance(value, kind):
        raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def _row(queue: LabelQueue, row: object) -> int:
    if type(row) is not int or not 0 <= row < len(queue.session.building_index):
        raise InputError("There is no such building.")
    return row
