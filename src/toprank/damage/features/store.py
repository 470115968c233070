"""Features on disk: one row of bytes a building, in the order of the windows."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.damage.features.pooling import FEATURES

_CHUNK_ROWS = 512
_ROWS_PER_MAPPING = 2000


@dataclass(frozen=True)
class FeatureStore:
    path: Path

    def has(self, rows: int) -> bool:
        return self.path.exists() and self.path.stat().st_size >= rows * FEATURES

    def write(self, start: int, features: NDArray[np.uint8]) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            file.seek(start * FEATURES)
            file.write(features.tobytes())
            file.flush()
            # The window is recorded as done next, which must not reach the disk first.
            os.fsync(file.fileno())

    def read(self, slots: NDArray[np.intp]) -> NDArray[np.uint8]:
        rows = np.empty((len(slots), FEATURES), np.uint8)
        # Mapping afresh lets go of the pages, which would otherwise count as memory in use.
        for start in range(0, len(slots), _ROWS_PER_MAPPING):
            part = slice(start, start + _ROWS_PER_MAPPING)
            rows[part] = np.memmap(self.path, np.uint8, "r").reshape(-1, FEATURES)[slots[part]]
        return rows

    def chunks(self, slots: NDArray[np.intp]) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """The rows at these slots, in pieces small enough to stay in the processor's cache as floats."""
        for start in range(0, len(slots), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            yield part, self.read(slots[part])
