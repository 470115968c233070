"""Features on disk: one row of bytes for each part of a building, in the order of the windows."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_ROWS_PER_MAPPING = 2000


@dataclass(frozen=True)
class FeatureStore:
    path: Path
    width: int

    def has(self, rows: int) -> bool:
        return self.path.exists() and self.path.stat().st_size >= rows * self.width

    def write(self, start: int, features: NDArray[np.uint8]) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            file.seek(start * self.width)
            file.write(features.tobytes())
            file.flush()
            # The window is recorded as done next, which must not reach the disk first.
            os.fsync(file.fileno())

    def read(self, positions: NDArray[np.intp]) -> NDArray[np.uint8]:
        rows = np.empty((len(positions), self.width), np.uint8)
        # Mapping afresh lets go of the pages, which would otherwise count as memory in use.
        for start in range(0, len(positions), _ROWS_PER_MAPPING):
            part = slice(start, start + _ROWS_PER_MAPPING)
            rows[part] = np.memmap(self.path, np.uint8, "r").reshape(-1, self.width)[positions[part]]
        return rows
