"""Writing outputs whole or not at all, and safe to open in a spreadsheet."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from toprank.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# What a spreadsheet would run as a formula. A plain signed number is harmless.
_FORMULA_START = r"^(?=[=@\t\r]|[+-](?!\d+(?:\.\d+)?$))"


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files replace those in `folder`, only if the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as scratch:
        yield Path(scratch)
        moves = {
            path: folder / path.relative_to(scratch) for path in sorted(Path(scratch).rglob("*")) if path.is_file()
        }
        check_replaceable(moves.values())
        for path, target in moves.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            path.replace(target)


def check_replaceable(paths: Iterable[Path]) -> None:
    """Refuse files that another program has open, before any of a set is replaced."""
    for path in filter(Path.is_file, paths):
        # SQLite would replay the old file's log over the new one.
        if path.with_name(f"{path.name}-wal").exists():
            raise InputError(f"{path} is open in another program, such as QGIS. Close it there, and run this again.")
        # On Windows this fails while a spreadsheet holds the file.
        path.open("ab").close()


def local_path(name: str | Path) -> Path:
    """With `~` as the home folder. `Path.expanduser` would fail on a name such as Excel's `~$book.xlsx`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def refuse_to_overwrite(given: Iterable[object], folder: str | Path, names: Iterable[str]) -> None:
    """Refuse any path among `given` that is one of these outputs in `folder`."""
    outputs = [Path(folder, name) for name in names]
    for path in (local_path(each) for each in given if isinstance(each, str | Path)):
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


def csv_text(table: "pd.DataFrame") -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.copy()
    for name in table.select_dtypes(include=["object", "string", "category"]):
        text = table[name].astype("str")
        suspect = text.str.startswith(("=", "@", "+", "-", "\t", "\r"))
        safe[name] = text.mask(suspect, text[suspect].str.replace(_FORMULA_START, "'", regex=True))
    header = [re.sub(_FORMULA_START, "'", str(name)) for name in table.columns]
    return str(safe.to_csv(index=False, header=header, lineterminator="\n"))


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(csv_text(table), encoding="utf-8", newline="")
