"""The RUN folder: results at the top, and in a subfolder whatever can be computed again."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from toprank.errors import InputError
from toprank.io.files import check_replaceable, refuse_to_overwrite, staged


class Workspace:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        # A name of our own, since unused entries are deleted and RUN may be a folder that the user already had.
        self.cache = self.folder / "toprank-cache"
        self._used: set[Path] = set()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a killed one left half written.

        If the block succeeds, the cache entries that it had no use for are deleted.
        """
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give `out` a folder.")
        check_replaceable([self.folder / "buildings.gpkg"])
        self.cache.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.cache / "lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another run is writing to {self.folder}. Wait for it, or use another `out`.") from error
        with lock:
            for leftover in [*self.folder.glob(".partial-*"), *self.cache.glob("*/.partial-*")]:
                shutil.rmtree(leftover, ignore_errors=True)
            yield
            for path in self.cache.iterdir():
                if path.is_dir() and path not in self._used:
                    shutil.rmtree(path, ignore_errors=True)

    def check_outputs(self, names: Iterable[str], inputs: Iterable[object]) -> None:
        """Refuse, before the long work, a run whose outputs would replace one of its inputs."""
        refuse_to_overwrite(inputs, self.folder, names)

    @contextmanager
    def publishing(self, names: Iterable[str]) -> Iterator[Path]:
        """Yield a scratch folder whose files replace the last run's. Of `names`, those not written are removed."""
        with staged(self.folder) as scratch:
            yield scratch
            stale = [self.folder / name for name in names if not (scratch / name).exists()]
        for path in stale:
            path.unlink(missing_ok=True)

    def entry(self, kind: str, *depends_on: str | bytes) -> Path:
        """A cache folder whose name changes with anything that its contents depend on."""
        digest = hashlib.sha256()
        for part in depends_on:
            digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        path = self.cache / f"{kind}-{digest.hexdigest()[:20]}"
        path.mkdir(parents=True, exist_ok=True)
        self._used.add(path)
        return path
