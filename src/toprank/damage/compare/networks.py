"""Trains a comparison's networks side by side. One is too small to keep several cores busy."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, wait
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from toprank.damage.cnn3d.chips import Chips, cut_chips
from toprank.damage.cnn3d.network import Form, Network
from toprank.damage.cnn3d.split import TrainValSplit
from toprank.damage.cnn3d.training import steps_for, train_network
from toprank.damage.execution.executors import open_workers
from toprank.damage.features import BuildingFeatures
from toprank.progress import Progress

_REPORT_SECONDS = 0.5


class ChipStore:
    """The chips of every fold, each cut once."""

    def __init__(self, features: BuildingFeatures, rows: NDArray[np.intp], progress: Progress) -> None:
        self._rows = np.unique(rows)
        self._chips = cut_chips(features, self._rows, progress)

    def __getitem__(self, rows: NDArray[np.intp]) -> Chips:
        return self._chips[np.searchsorted(self._rows, rows)]


@contextmanager
def train_in_background(
    splits: Sequence[TrainValSplit], chips: ChipStore, progress: Progress
) -> Iterator[Iterator[dict[Form, Network]]]:
    """Each split's networks, in order. Later ones go on training while the caller uses the first."""
    steps_done = dict.fromkeys(((number, form) for number in range(len(splits)) for form in reversed(Form)), 0)
    total = len(Form) * sum(steps_for(int((~split.validation).sum())) for split in splits)
    cancelled = threading.Event()

    def on_step(job: tuple[int, Form], done: int, _: int) -> None:
        steps_done[job] = done
        if cancelled.is_set():
            raise CancelledError

    def train(job: tuple[int, Form]) -> Network:
        torch.set_num_threads(1)
        split = splits[job[0]]
        train = ~split.validation
        return train_network(job[1], chips[split.rows[train]], split.destroyed[train], partial(on_step, job))

    def networks_of(number: int) -> dict[Form, Network]:
        waiting = {futures[number, form] for form in Form}
        while waiting:
            waiting = wait(waiting, _REPORT_SECONDS).not_done
            progress("Training the networks", sum(steps_done.values()), total)
        return {form: futures[number, form].result() for form in Form}

    usual_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with threadpool_limits(1, "blas"), open_workers() as workers:
        futures = {job: workers.executor.submit(train, job) for job in steps_done}
        try:
            yield map(networks_of, range(len(splits)))
        finally:
            cancelled.set()
            workers.executor.shutdown(cancel_futures=True)
            torch.set_num_threads(usual_threads)
