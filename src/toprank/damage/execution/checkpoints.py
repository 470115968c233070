"""Runs a function on each window and keeps each result, so that an interrupted run resumes where it stopped."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from toprank.damage.execution.executors import Workers
from toprank.io.files import atomic
from toprank.progress import Progress

Job = TypeVar("Job")
Arrays = dict[str, NDArray[Any]]


def forget(folder: Path, number: int) -> None:
    (folder / f"{number}.npz").unlink(missing_ok=True)


def checkpointed_map(
    folder: Path,
    step: str,
    function: Callable[[Job], Arrays],
    job: Callable[[int], Job],
    sizes: list[int],
    workers: Workers,
    progress: Progress,
    before_recording: Callable[[int, Arrays], None] = lambda number, result: None,
) -> Iterator[tuple[int, Arrays]]:
    """The result of each numbered job, in no fixed order.

    A result with `failures` is not kept, since a file that could not be read may be readable next time.
    """
    missing = []
    for number in range(len(sizes)):
        try:
            with np.load(folder / f"{number}.npz") as kept:
                result = dict(kept)
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            missing.append(number)
        else:
            yield number, result
    if not missing:
        return
    total = sum(sizes)
    done = total - sum(sizes[number] for number in missing)
    progress(step, done, total)
    # Largest first, so that no worker is left alone with a large job at the end.
    missing.sort(key=lambda number: -sizes[number])
    for number, result in workers.map(function, ((number, job(number)) for number in missing)):
        before_recording(number, result)
        if not len(result["failures"]):
            with atomic(folder / f"{number}.npz") as scratch:
                np.savez(scratch, allow_pickle=False, **result)
        done += sizes[number]
        progress(step, done, total)
        yield number, result
