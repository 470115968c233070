"""Writing outputs whole or not at all, never over the user's own files, and safe to open in a spreadsheet."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from toprank.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run as a formula. A plain signed number is harmless. Where Excel splits on semicolons or
# tabs, it ignores our quotes, so a cell can also start in the middle of a text.
_FORMULA_START = r"^(?=[=@\t\r]|[+-](?!\d+(?:\.\d+)?$))|(?<=[;\t\r\n])(?=[ \"]*[=@+-])"
FORMULA_GUARD = re.compile(r"^'(?=[=@+\t\r-])|(?<=[;\t\r\n])'(?=[ \"]*[=@+-])")
"""The apostrophes that `csv_text` adds, for a reader to remove."""
_SQLITE_HEADER_BYTES = 100
_MAX_FINGERPRINTS = 8
_CSV_CHUNK_ROWS = 50_000


@contextmanager
def staged(folder: Path, remove: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files replace those in `folder`: all of them if the block succeeds, or none.

    The files named in `remove` go too, unless the block wrote them.
    """
    # Not `mkdtemp`: on Windows, files made in its folder stay readable by their maker alone.
    scratch = folder / f".partial-{uuid.uuid4().hex[:8]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
        written = [path for path in sorted(scratch.rglob("*")) if path.is_file()]
        changes: dict[Path, Path | None] = {folder / name: None for name in remove if (folder / name).is_file()}
        changes |= {folder / path.relative_to(scratch): path for path in written}
        check_replaceable(changes)
        _replace_all(changes, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _replace_all(changes: dict[Path, Path | None], scratch: Path) -> None:
    backups: dict[Path, Path] = {}
    try:
        for target, new in changes.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            backup = scratch / f".old-{len(backups)}"
            if len(changes) > 1 and target.is_file():
                try:
                    backup.hardlink_to(target)
                except OSError:
                    shutil.copy2(target, backup)
            if new:
                new.replace(target)
            else:
                target.unlink()
            backups[target] = backup
    except BaseException as error:
        for replaced, backup in backups.items():
            if backup.exists():
                backup.replace(replaced)
            else:
                replaced.unlink(missing_ok=True)
        if isinstance(error, PermissionError):
            raise _in_use(target) from error
        raise


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse files that another program has open, before any of a set is replaced."""
    for path in filter(Path.is_file, paths):
        # SQLite would replay the old file's log over the new one.
        if path.with_name(f"{path.name}-wal").exists():
            raise _in_use(path)
        try:
            # On Windows this fails while a spreadsheet holds the file.
            path.open("ab").close()
        except PermissionError as error:
            raise _in_use(path) from error


def _in_use(path: Path) -> InputError:
    return InputError(
        f"{path} is open in another program, such as QGIS or Excel, or is read-only. Close it, and run this again."
    )


class Manifest:
    """The fingerprints of the files that toprank wrote, kept in a folder, so that it replaces no others."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder) / ".toprank-files.json"

    def check(self, paths: Iterable[Path], is_ours: Callable[[Path], bool] = lambda path: False) -> None:
        """Refuse files that toprank did not write, or that changed since. `is_ours` vouches for unlisted ones."""
        known = self._read()
        for path in filter(Path.exists, paths):
            listed = known.get(path.name)
            if not (path.is_file() and (_fingerprint(path) in listed if listed else is_ours(path))):
                raise InputError(
                    f"{path} would be replaced, but toprank did not write it, or it was changed since. Rename, move "
                    "or delete it, or write somewhere else."
                )

    def lists(self, path: Path) -> bool:
        return path.name in self._read()

    def add(self, paths: Iterable[Path]) -> None:
        """Call before the files move into place. Earlier fingerprints stay, so an interruption disowns nothing."""
        known = self._read()
        for path in paths:
            new = _fingerprint(path)
            known[path.name] = [new, *(old for old in known.get(path.name, []) if old != new)][:_MAX_FINGERPRINTS]
        write_bytes(self.path, json.dumps({"format_version": 1, "sha256": known}).encode())

    def _read(self) -> dict[str, list[str]]:
        try:
            return dict(json.loads(self.path.read_bytes())["sha256"])
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return {}


def _fingerprint(path: Path) -> str:
    with path.open("rb") as file:
        # QGIS rewrites a GeoPackage's header when it only looks at the file.
        file.seek(_SQLITE_HEADER_BYTES if file.read(16) == b"SQLite format 3\0" else 0)
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic_export(path: Path, run: str | Path) -> Iterator[Path]:
    """As `atomic`, but refuse to replace any file other than an unchanged earlier export from the folder `run`."""
    manifest = Manifest(run)
    manifest.check([path])
    with atomic(path) as scratch:
        yield scratch
        # A RUN on a read-only disk can still be exported from.
        with suppress(OSError):
            manifest.add([scratch])


def write_bytes(path: Path, content: bytes) -> None:
    """Write a small file whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}")
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def local_path(name: str | Path) -> Path:
    """With `~` as the home folder. `Path.expanduser` would fail on a name such as Excel's `~$book.xlsx`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def refuse_to_overwrite(given: Iterable[object], folder: str | Path, names: Iterable[str]) -> None:
    """Refuse any path among `given` that is one of these outputs in `folder`."""
    outputs = [Path(folder, name) for name in names]
    flat = (one for each in given for one in (each if isinstance(each, list | tuple) else [each]))
    for path in (local_path(each) for each in flat if isinstance(each, str | Path)):
        # Another letter case, or a link, can name the same file.
        twins = path.exists() and any(output.exists() and output.samefile(path) for output in outputs)
        if twins or path.resolve() in map(Path.resolve, outputs):
            raise InputError(f"{path} is a file that each run into {folder} replaces. Use another name or folder.")


def user_cache() -> Path:
    return Path(os.environ.get("TOPRANK_CACHE") or platformdirs.user_cache_dir("toprank"))


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path`, only if the block succeeds."""
    with staged(path.parent) as scratch:
        yield scratch / path.name


def csv_text(table: "pd.DataFrame", header: bool = True) -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run."""
    table = table.reset_index(drop=True)
    safe = table.copy()
    for name in table.select_dtypes(include=["object", "string", "category"]):
        text = table[name].astype("str")
        suspect = text.str.contains(r"^[=@+-]|[;\t\r\n]")
        safe[name] = text.mask(suspect, text[suspect].map(_guarded))
    names = [_guarded(str(name)) for name in table.columns]
    return str(safe.to_csv(index=False, header=header and names, lineterminator="\n"))


def _guarded(text: str) -> str:
    return re.sub(_FORMULA_START, "'", text)


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, max(len(table), 1), _CSV_CHUNK_ROWS):
            file.write(csv_text(table.iloc[start : start + _CSV_CHUNK_ROWS], header=not start))
