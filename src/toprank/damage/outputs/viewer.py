"""Serves a RUN's report with every building, and the imagery at full resolution."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route

from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.scene import Role
from toprank.damage.outputs.map_data import SERVED_STEPS, MapData
from toprank.damage.outputs.report_map import as_columns
from toprank.damage.outputs.run_outputs import CARDS
from toprank.damage.outputs.table import records
from toprank.errors import InputError
from toprank.html.serving import LOOPBACK, listen

_BYTES = "application/octet-stream"
_MAX_TILE_NUMBER = 10**5
_ROLES: dict[str, Role] = {"pre": "pre", "post": "post"}


def serve_report(run: Path, port: int | None, on_ready: Callable[[str], object]) -> None:
    """Every address holds a random token, so that no other user of this machine, and no web site, can read the RUN."""
    token, app = secrets.token_urlsafe(12), _Viewer(run)
    config = uvicorn.Config(
        Starlette(routes=[Mount(f"/{token}", routes=app.routes)]), log_level="warning", lifespan="off"
    )
    with listen(LOOPBACK, port) as listener, suppress(KeyboardInterrupt):
        on_ready(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/")
        uvicorn.Server(config).run([listener])


def map_routes(data_for: Callable[[Request], MapData]) -> list[Route]:
    """What `tileUrl` and `fetchOutlines` in map.js ask for. `data_for` may refuse a request."""

    def tile(request: Request) -> Response:
        role, step = _ROLES.get(request.path_params["role"]), request.path_params["step"]
        if role is None or step not in SERVED_STEPS:
            raise HTTPException(404)
        jpeg = data_for(request).tile(role, step, *_position(request))
        if jpeg is None:
            return Response(status_code=204)
        return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})

    def outlines(request: Request) -> Response:
        return JSONResponse(data_for(request).block_outlines(*_position(request)))

    return [Route("/tiles/{role}/{step:int}/{x}/{y}", tile), Route("/outlines/{x}/{y}", outlines)]


def _position(request: Request) -> tuple[int, int]:
    with suppress(ValueError):
        x, y = (int(request.path_params[axis]) for axis in "xy")
        if max(abs(x), abs(y)) <= _MAX_TILE_NUMBER:
            return x, y
    raise HTTPException(404)


class _Edition:
    """The results of one run."""

    def __init__(self, run: Path) -> None:
        self.data = MapData(BuildingFeatures.open(run))
        try:
            self.name = self.latest(run)
            self.cards, page = pd.read_feather(run / CARDS), (run / "report.html").read_bytes()
        except OSError as error:
            raise InputError(f"{run} holds no finished report. Run `toprank damage rank` into it again.") from error
        self.page = page.replace(b"<html ", f'<html data-served="{self.name}" '.encode(), 1)

    @staticmethod
    def latest(run: Path) -> str:
        return str((run / CARDS).stat().st_mtime_ns)

    @cached_property
    def searchable(self) -> bytes:
        return bytes(JSONResponse(as_columns(self.cards.filter(["id", "rank", "name", "address"]))).body)


class _Viewer:
    def __init__(self, run: Path) -> None:
        self._run, self._edition, self._lock = run, _Edition(run), threading.Lock()
        of_edition = [
            Route("/points", lambda request: _bytes(self._of(request).data.points())),
            Route("/classes", lambda request: _bytes(self._of(request).cards["map_class"].to_numpy())),
            Route("/search", lambda request: Response(self._of(request).searchable, media_type="application/json")),
            Route("/cards/{row:int}", self._card),
            *map_routes(lambda request: self._of(request).data),
        ]
        self.routes = [Route("/", self._page), Mount("/{edition}", routes=of_edition)]

    def _page(self, _: Request) -> Response:
        # While a run is replacing the files, the last results stay on show.
        with self._lock, suppress(OSError, InputError):
            if _Edition.latest(self._run) != self._edition.name:
                self._edition = _Edition(self._run)
        return HTMLResponse(self._edition.page, headers={"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})

    def _of(self, request: Request) -> _Edition:
        edition = self._edition
        if request.path_params["edition"] != edition.name:
            raise HTTPException(409, "The ranking has been run again. Reload this page.")
        return edition

    def _card(self, request: Request) -> Response:
        row = request.path_params["row"]
        found = records(self._of(request).cards[row : row + 1])
        if not found:
            raise HTTPException(404)
        return JSONResponse(found[0])


def _bytes(array: np.ndarray) -> Response:
    return Response(array.tobytes(), media_type=_BYTES)
