"""The labelling page's server. It answers only requests that carry its link's token, and takes no path from one."""

import json
import secrets
import tempfile
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from enum import StrEnum
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from threadpoolctl import threadpool_limits

from toprank.damage.labelling import exchange, links, responses
from toprank.damage.labelling.queue import Card, LabelQueue, Refitter
from toprank.damage.labels.store import ChosenBy, Source
from toprank.damage.outputs.map_classes import is_quiet, legend
from toprank.damage.outputs.map_data import MapData
from toprank.damage.outputs.map_imagery import overview_patch
from toprank.damage.outputs.run_outputs import RUN_FILES
from toprank.damage.outputs.viewer import map_routes
from toprank.damage.vectors import Grade
from toprank.errors import InputError, ToprankError
from toprank.html import render
from toprank.html.serving import listen

_MAX_BYTES = 10_000
_POLICY = (
    "default-src 'none'; img-src 'self' data:; connect-src 'self'; style-src 'unsafe-inline'; "
    "script-src 'nonce-{}'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    # The token is in the address, and the report links to other sites.
    "Referrer-Policy": "same-origin",
}
_WRONG_LINK = "This link is incomplete, or belongs to another RUN. Open the one that `toprank damage label` printed."

Body = dict[str, Any]
Handler = Callable[[LabelQueue, Body], object]
T = TypeVar("T")
Word = TypeVar("Word", bound=StrEnum)


def serve(
    run: Path,
    host: str,
    port: int | None,
    labeller: str,
    update_outputs: Callable[[Path], None],
    on_ready: Callable[[str], object],
) -> None:
    """`on_ready` gets each link. With no `labeller`, the page asks for a name."""
    refitter, token = Refitter(run), links.token_for(run)
    # A refit on every core would hold up the browser.
    with listen(host, port, links.USUAL_PORT) as listener, threadpool_limits(1), refitter, suppress(KeyboardInterrupt):
        app = _Page(refitter, token, labeller, partial(update_outputs, run)).app()
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off", proxy_headers=False))
        for address in links.addresses(host):
            on_ready(f"http://{address}:{listener.getsockname()[1]}/{token}/")
        server.run([listener])


class _Page:
    def __init__(self, refitter: Refitter, token: str, labeller: str, update_outputs: Callable[[], None]) -> None:
        self._refitter, self._token, self._labeller, self._update_outputs = refitter, token, labeller, update_outputs
        self._nonce, self._updating = secrets.token_urlsafe(), threading.Lock()

    def app(self) -> Starlette:
        files: dict[str, Handler] = {
            "": self._index,
            "overview.jpg": lambda queue, _: Response(queue.session.features.overview.jpeg, media_type="image/jpeg"),
            **{f"labels{suffix}": partial(_export, f"labels{suffix}") for suffix in exchange.EXPORT_SUFFIXES},
            **{f"run/{name}": partial(_output, name) for name in RUN_FILES},
        }
        calls: dict[str, Handler] = {
            "state": self._state,
            "positions": lambda queue, _: Response(_map_data(queue).points().tobytes()),
            "classes": lambda queue, _: Response(responses.map_classes(queue)),
            "next": _next,
            "building": _building,
            "release": lambda queue, body: queue.release(_field(body, "tab", str)),
            "take-over": lambda queue, body: queue.take_over(_field(body, "tab", str)),
            "answer": self._answer,
            "undo": self._undo,
            "audit": lambda queue, body: queue.session.audit(_field(body, "size", int)).number,
            "update": self._update,
        }
        routes: list[BaseRoute] = [Mount("/{token}/map/{edition}", routes=map_routes(self._map_for))]
        routes += [Route(f"/{{token}}/{name}", self._endpoint(handler)) for name, handler in files.items()]
        routes += [
            Route(f"/{{token}}/api/{name}", self._endpoint(call), methods=["POST"]) for name, call in calls.items()
        ]
        return Starlette(routes=routes, exception_handlers={404: lambda *_: PlainTextResponse(_WRONG_LINK, 403)})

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
            response.headers.update(_HEADERS)
            return response

        return respond

    def _check_sender(self, request: Request) -> None:
        own = f"http://{request.headers.get('host', '').lower()}"
        has_token = secrets.compare_digest(request.path_params["token"].encode(), self._token.encode())
        if not has_token or request.headers.get("origin", own) != own:
            raise HTTPException(403, _WRONG_LINK)

    def _map_for(self, request: Request) -> MapData:
        self._check_sender(request)
        queue = self._refitter.queue
        _check_edition(request.path_params["edition"], queue)
        return _map_data(queue)

    def _index(self, queue: LabelQueue, _: Body) -> Response:
        summary = json.loads((queue.session.run / "summary.json").read_bytes())
        overview = overview_patch(queue.session.features)._replace(uri="overview.jpg")
        settings = {
            "edition": queue.edition,
            "map": _map_data(queue).settings(legend(is_quiet(summary["severity"])), [overview]),
            "zoomOut": responses.ZOOM_OUT,
            "labeller": self._labeller,
        }
        name = queue.session.options.get("title") or queue.session.run.resolve().name
        page = render(
            "toprank.damage.labelling",
            "label.html",
            settings=settings,
            name=name,
            sources=summary["sources"],
            nonce=self._nonce,
        )
        return HTMLResponse(page, headers={"Content-Security-Policy": _POLICY.format(self._nonce)})

    def _state(self, queue: LabelQueue, body: Body) -> object:
        lost = queue.renew(_field(body, "tab", str), [_card(queue, each) for each in _field(body, "cards", list)])
        return responses.state(queue, _field(body, "auditing", bool)) | {
            "problem": self._refitter.problem,
            "lost": lost,
        }

    def _answer(self, queue: LabelQueue, body: Body) -> object:
        card, chosen_by = _card(queue, body.get("card")), _word(body, "chosen_by", ChosenBy)
        if not (labeller := _field(body, "labeller", str).strip() or self._labeller):
            raise InputError("Give your name first.")
        if chosen_by == ChosenBy.FILE:
            raise InputError("A building in the page is chosen by model, audit or map.")
        grade, source = _word(body, "grade", Grade), _word(body, "source", Source)
        saved = queue.answer(
            _field(body, "tab", str), card, grade, source, chosen_by, labeller, _field(body, "token", str)
        )
        self._refitter.wake()
        # Only a label that joins others may fail to stand, and the first need not wait for the merge.
        stands = queue.session.labels().grades[card.row] if card.version and not card.blind else grade
        return {"saved": saved, "stands": stands}

    def _undo(self, queue: LabelQueue, body: Body) -> object:
        card = queue.undo(_field(body, "tab", str), _field(body, "token", str), _field(body, "blind", bool))
        self._refitter.wake()
        return responses.building(queue, card, _field(body, "auditing", bool))

    def _update(self, queue: LabelQueue, _: Body) -> None:
        with self._updating:
            self._update_outputs()


@lru_cache(maxsize=1)
def _map_data(queue: LabelQueue) -> MapData:
    return MapData(queue.session.features)


def _next(queue: LabelQueue, body: Body) -> object:
    auditing, holding = _field(body, "auditing", bool), [_row(queue, row) for row in _field(body, "holding", list)]
    card = queue.hand_out(_field(body, "tab", str), _field(body, "labeller", str).strip(), auditing, holding)
    return responses.building(queue, card, auditing)


def _building(queue: LabelQueue, body: Body) -> object:
    if "id" in body:
        body["row"] = responses.find(queue, _field(body, "id", str).strip())
    card = queue.take(_field(body, "tab", str), _row(queue, body.get("row")))
    return responses.building(queue, card, _field(body, "auditing", bool))


def _export(name: str, queue: LabelQueue, _: Body) -> Response:
    with tempfile.TemporaryDirectory() as scratch:
        exchange.write_answers(exchange.saved_answers(queue.session.store, queue.session.index), Path(scratch, name))
        return _download(Path(scratch, name))


def _output(name: str, queue: LabelQueue, _: Body) -> Response:
    path = queue.session.run / name
    if not path.is_file():
        raise InputError(f"The last ranking wrote no {name}.")
    return HTMLResponse(path.read_bytes()) if path.suffix == ".html" else _download(path)


def _download(path: Path) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{path.name}"'}
    return Response(path.read_bytes(), headers=headers, media_type="application/octet-stream")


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
    _check_edition(body.get("edition"), queue)
    return body


def _check_edition(edition: object, queue: LabelQueue) -> None:
    if edition != queue.edition:
        raise HTTPException(409, "The footprints have changed since this page was opened. Reload it.")


def _field(body: object, name: str, kind: type[T]) -> T:
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        raise InputError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def _word(body: Body, name: str, words: type[Word]) -> Word:
    if (word := _field(body, name, str)) not in list(words):
        raise InputError(f"{name!r} is one of {', '.join(words)}.")
    return words(word)


def _card(queue: LabelQueue, sent: object) -> Card:
    return Card(_row(queue, _field(sent, "row", int)), _field(sent, "version", int), _field(sent, "blind", bool))


def _row(queue: LabelQueue, row: object) -> int:
    if type(row) is not int or not 0 <= row < len(queue.session.index):
        raise InputError("There is no such building.")
    return row
