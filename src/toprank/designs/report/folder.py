"""The `out` folder of an analysis, in which only the unchanged results of an earlier analysis are replaced."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toprank.designs.sources import MODEL_FILE
from toprank.errors import InputError
from toprank.io.files import Manifest, staged

FIGURES = "figures"


class ResultsFolder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._manifest = folder, Manifest(folder)

    def check(self, names: Iterable[str | Path]) -> None:
        """Refuse to replace files that are the user's, or were edited, or belong to a damage run."""
        summary, model = self._folder / "summary.json", self._folder / MODEL_FILE
        # The manifest does not say which command wrote a file, and both write report.html.
        if summary.exists() and self._manifest.lists(summary):
            raise InputError(f"{self._folder} holds the results of `toprank damage`. Choose another `out`.")
        # An analysis of format 1 listed none of its files.
        unlisted_analysis = not self._manifest.lists(model) and _is_model(model)
        self._manifest.check([self._folder / name for name in names], lambda _: unlisted_analysis)

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """Yield a scratch folder whose files replace the last analysis's, whose other figures are removed."""
        with staged(self._folder, remove=self._unchanged_figures()) as scratch:
            yield scratch
            written = [path for path in scratch.rglob("*") if path.is_file()]
            self.check(path.relative_to(scratch) for path in written)
            self._manifest.add(written)

    def _unchanged_figures(self) -> Iterator[str]:
        for figure in self._folder.glob(f"{FIGURES}/*.png"):
            with suppress(InputError):
                self._manifest.check([figure])
                yield f"{FIGURES}/{figure.name}"


def _is_model(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {"about.npy", "fingerprints.npy"} <= set(archive.namelist())
    return False
