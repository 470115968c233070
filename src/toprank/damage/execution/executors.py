"""Where the per-window functions run: this machine's threads, or Dask's workers."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from typing import TypeVar

import pyarrow as pa
from threadpoolctl import threadpool_limits

from toprank.errors import InputError, SetupError

Job = TypeVar("Job")
Result = TypeVar("Result")

# Each thread holds a window's feature maps, about 400 MB.
_MAX_THREADS = 4
_CONNECT_SECONDS = 15
_PATIENCE_SECONDS = 120
_JOBS_BETWEEN_RELEASES = 50


def release_memory() -> None:
    """Hand freed memory back to the system. The allocators would keep it, and it would count towards the peak."""
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


@dataclass(frozen=True)
class Workers:
    executor: Executor
    count: Callable[[], int]

    def map(self, function: Callable[[Job], Result], jobs: Iterable[tuple[int, Job]]) -> Iterator[tuple[int, Result]]:
        """Results by job number as they finish. Only a few jobs are out at a time, which bounds memory."""
        jobs, finished = iter(jobs), 0
        running: dict[Future[Result], int] = {}
        try:
            while True:
                for number, job in islice(jobs, max(2 * self.count() - len(running), int(not running))):
                    running[self.executor.submit(function, job)] = number
                if not running:
                    return
                done = wait(running, _PATIENCE_SECONDS, FIRST_COMPLETED).done
                if not done and not self.count():
                    raise SetupError("Every worker has gone. Start them again, and run this again to resume.")
                for future in done:
                    yield running.pop(future), future.result()
                    if not (finished := finished + 1) % _JOBS_BETWEEN_RELEASES:
                        release_memory()
        finally:
            for future in running:
                future.cancel()


@contextmanager
def open_workers(scheduler: str | None = None) -> Iterator[Workers]:
    if scheduler is None:
        from joblib import cpu_count

        threads = min(cpu_count(), _MAX_THREADS)
        # Every core has a window already, and BLAS's own threads would only spin.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as executor:
            yield Workers(executor, lambda: threads)
        return

    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise SetupError('`scheduler` needs Dask. In a clone of toprank, run: pip install ".[cluster]"') from error
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=4 * _CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler with a worker answers at {scheduler} ({error}). Start `dask scheduler`, then "
            f"`dask worker {scheduler}`."
        ) from error
    with client:
        if set(client.run(version, "toprank", on_error="return").values()) != {version("toprank")}:
            raise SetupError(f"Not every worker has toprank {version('toprank')}. Install that version on each.")
        try:
            yield Workers(client.get_executor(pure=False), lambda: sum(client.nthreads().values()))
        except KilledWorker as error:
            raise SetupError("Workers keep dying on one window. Give each thread 1 GB, and run this again.") from error
