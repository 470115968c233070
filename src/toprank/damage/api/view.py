"""`view_damage`."""

from collections.abc import Callable
from pathlib import Path

from toprank.damage.outputs.viewer import serve_report
from toprank.io.files import local_path


def view_damage(run: str | Path, *, port: int | None = None, on_ready: Callable[[str], object] = print) -> None:
    """Serve a run's report on this machine, with every building and the imagery at full resolution.

    It reads the imagery where the run found it, changes nothing, and returns when it is interrupted.

    Parameters
    ----------
    run : str or Path
        The ``out`` folder of `rank_damage`.
    port : int, optional
        The port on 127.0.0.1. By default, any that is free.
    on_ready : callable, default print
        Called with the page's address once the server listens.

    Examples
    --------
    >>> import webbrowser
    >>> view_damage("run", on_ready=webbrowser.open)  # doctest: +SKIP
    """
    serve_report(local_path(run), port, on_ready)
