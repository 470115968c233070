"""Progress on the terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from toprank.progress import Progress

_LOG_INTERVAL_SECONDS = 10


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Bars on a terminal, and an occasional line where stderr goes to a log."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return

    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    with Bars(console=Console(stderr=True)) as bars:
        tasks: dict[str, TaskID] = {}

        def show(step: str, done: int, total: int) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step)
            bars.update(tasks[step], completed=done, total=total)

        yield show


def _log_lines() -> Progress:
    printed: dict[str, float] = {}

    def show(step: str, done: int, total: int) -> None:
        now = time.monotonic()
        if step not in printed or now - printed[step] > _LOG_INTERVAL_SECONDS:
            print(f"{step}: {done:,} of {total:,}" if step in printed else step, file=sys.stderr, flush=True)
            printed[step] = now

    return show
