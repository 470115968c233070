"""The RUN folder: results at the top, and in a subfolder whatever can be computed again."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from toprank.errors import InputError
from toprank.io.files import Manifest, check_replaceable, local_path, refuse_to_overwrite, staged

_MAX_WRITING_SECONDS = 120
_UNLISTED_LAYERS = {"buildings", "analysed_area", "grid", "districts", "layer_styles"}


class Workspace:
    def __init__(self, folder: str | Path) -> None:
        self.folder = local_path(folder)
        # A name of our own, since unused entries are deleted and RUN may be a folder that the user already had.
        self.cache = self.folder / "toprank-cache"
        self._used: set[Path] = set()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a killed one left half written.

        If the block succeeds, the cache entries that it had no use for are deleted.
        """
        self._require_folder()
        self.cache.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.cache / "lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another run is writing to {self.folder}. Wait for it, or use another `out`.") from error
        with lock:
            for leftover in [*self.folder.glob(".partial-*"), *self.cache.glob("*/.partial-*")]:
                if leftover.is_file():
                    leftover.unlink()
                shutil.rmtree(leftover, ignore_errors=True)
            yield
            for path in self.cache.iterdir():
                if path.is_dir() and path not in self._used:
                    shutil.rmtree(path, ignore_errors=True)

    def check_outputs(self, names: Collection[str], inputs: Iterable[object] = ()) -> None:
        """Refuse, before the long work, outputs that would replace an input, the user's own work or an open file."""
        self._require_folder()
        refuse_to_overwrite(inputs, self.folder, names)
        paths = [self.folder / name for name in names]
        check_replaceable(paths)
        Manifest(self.folder).check(paths, self._written_with_summary)

    @contextmanager
    def publishing(self, names: Collection[str]) -> Iterator[Path]:
        """Yield a scratch folder whose files replace the last run's. Of `names`, those not written are removed."""
        with staged(self.folder, remove=names) as scratch:
            yield scratch
            # A run is long enough for someone to edit its last results meanwhile.
            self.check_outputs(names)
            manifest = Manifest(self.folder)
            unlisted = [self.folder / name for name in names if not manifest.lists(self.folder / name)]
            manifest.add(filter(Path.is_file, [*unlisted, *(scratch / name for name in names)]))

    def _require_folder(self) -> None:
        if self.folder.is_file():
            raise InputError(f"{self.folder} is a file. Give `out` a folder.")

    def _written_with_summary(self, path: Path) -> bool:
        """Whether a file dates from the run that wrote summary.json, where that version kept no manifest."""
        summary = self.folder / "summary.json"
        try:
            facts = json.loads(summary.read_bytes())
            if "toprank" not in facts["versions"] or Manifest(self.folder).lists(summary):
                return False
            if path.suffix != ".gpkg":
                return abs(path.stat().st_mtime - summary.stat().st_mtime) < _MAX_WRITING_SECONDS
            # QGIS touches a GeoPackage that it only shows, but stamps each layer that it changes.
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
                layers = dict(database.execute("SELECT table_name, last_change FROM gpkg_contents"))
            written = datetime.fromisoformat(facts["created"])
            return layers.keys() <= _UNLISTED_LAYERS and all(
                abs((datetime.fromisoformat(changed) - written).total_seconds()) < _MAX_WRITING_SECONDS
                for changed in layers.values()
            )
        except (OSError, ValueError, KeyError, TypeError, sqlite3.Error):
            return False

    def entry(self, kind: str, *depends_on: str | bytes) -> Path:
        """A cache folder whose name changes with anything that its contents depend on."""
        digest = hashlib.sha256()
        for part in depends_on:
            digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
        path = self.cache / f"{kind}-{digest.hexdigest()[:20]}"
        path.mkdir(parents=True, exist_ok=True)
        self._used.add(path)
        return path
