"""Tables of companies and folders of folders: which images to analyse, and the class of each."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from toprank.errors import InputError
from toprank.io.tables import find_column, read_table, require_column

MAX_IMAGES = 200_000
_IMAGE_COLUMNS = ("image", "icon", "logo", "favicon", "file", "path", "filename", "image path")
_CLASS_COLUMNS = ("class", "sector", "industry", "category", "label")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
NAME_COLUMNS = ("name", "company", "company name", "brand", "security name")
TICKER_COLUMNS = ("ticker", "symbol", "ticker symbol", "stock symbol")
COLLECTED_TABLE = "icons.csv"
MODEL_FILE = "model.npz"


@dataclass(frozen=True)
class Entry:
    name: str
    label: str
    image: str
    """As the user wrote it."""
    path: Path
    row: int | None = None
    problem: str = ""


def list_entries(
    source: Path, out: Path, image_column: str | None, class_column: str | None, name_column: str | None
) -> list[Entry]:
    if (source / COLLECTED_TABLE).is_file():
        source = source / COLLECTED_TABLE
    if not source.is_dir():
        entries = _from_table(source, image_column, class_column, name_column)
    elif image_column or class_column or name_column:
        raise InputError(f"{source} is a folder, whose subfolders are the classes. Give a table to use columns.")
    else:
        entries = _from_folder(source, out)
    if len(entries) > MAX_IMAGES:
        raise InputError(f"{source} lists {len(entries):,} images, over the limit of {MAX_IMAGES:,}. Take a sample.")
    return _one_spelling(entries)


def _from_table(path: Path, image_column: str | None, class_column: str | None, name_column: str | None) -> list[Entry]:
    given = filter(None, [image_column, class_column, name_column])
    table = read_table(path, [*given, *_IMAGE_COLUMNS, *_CLASS_COLUMNS, *NAME_COLUMNS])

    def required(given: str | None, usual: tuple[str, ...], option: str) -> list[str]:
        column = choose_column(table, given, usual, source=path, option=option)
        if column is None:
            raise InputError(f"Name a column of {path} with {option}. It has: {', '.join(table.columns[:30])}.")
        return without_placeholders(table[column])

    images = required(image_column, _IMAGE_COLUMNS, "`image_column`")
    labels = required(class_column, _CLASS_COLUMNS, "`class_column`")
    usual_names = (*NAME_COLUMNS, *TICKER_COLUMNS, "website")
    named_by = choose_column(table, name_column, usual_names, source=path, option="`name_column`")
    names = table[named_by] if named_by else [""] * len(table)
    statuses = table["status"] if "icon_url" in table and "status" in table else [""] * len(table)
    entries = []
    for row, name, label, image, status in zip(table.index, names, labels, images, statuses, strict=True):
        file = path.parent / image.replace("\\", "/")
        problem = "" if label else "no class"
        if not image:
            problem = f"no image ({status})" if status else "no image"
        elif "://" in image:
            problem = "a web address, not a file"
        entries.append(
            Entry(unescaped(name) or (file.stem if image else ""), unescaped(label), image, file, row, problem)
        )
    return entries


def _from_folder(folder: Path, out: Path) -> list[Entry]:
    if out.resolve() == folder.resolve():
        raise InputError("The results would be mixed with the images. Choose another `out`.")
    if (folder / MODEL_FILE).exists():
        raise InputError(f"{folder} holds the results of an analysis. Give the table or folder of the images.")
    # The figures of this analysis, or of an earlier one, are not a class of icons.
    results = [model.parent.resolve() for model in folder.rglob(MODEL_FILE)]
    results += [out.resolve()] if out.resolve().is_relative_to(folder.resolve()) else []
    entries = []
    for child in sorted(folder.iterdir()):
        for file in sorted(child.rglob("*")) if child.is_dir() else [child]:
            relative = file.relative_to(folder)
            hidden = any(part.startswith(".") or part.casefold() in _SYSTEM_FILES for part in relative.parts)
            if not (hidden or file.is_dir() or any(file.resolve().is_relative_to(run) for run in results)):
                label, problem = (child.name, "") if child.is_dir() else ("", "not in a class's subfolder")
                entries.append(
                    Entry(
                        valid_text(file.stem), valid_text(label), valid_text(relative.as_posix()), file, None, problem
                    )
                )
    if all(entry.problem for entry in entries):
        raise InputError(f"{folder} has no subfolders with images. Make one for each class, or give a table.")
    return entries


def valid_text(file_name: str) -> str:
    """A file's name need not be valid Unicode, and the report's text must be."""
    return file_name.encode(errors="replace").decode()


def _one_spelling(entries: list[Entry]) -> list[Entry]:
    """Classes that differ only in letter case, spacing or a full stop are one, spelt as they most often are."""
    typed = (normalize("NFKC", entry.label).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'") for entry in entries)
    keys = [" ".join(label.casefold().split()).rstrip(".") or label for label in typed]
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for key, entry in zip(keys, entries, strict=True):
        spellings[key][entry.label] += 1
    usual = {key: counts.most_common(1)[0][0] for key, counts in spellings.items()}
    return [replace(entry, label=usual[key]) for key, entry in zip(keys, entries, strict=True)]


def choose_column(
    table: pd.DataFrame, given: str | None, usual: Sequence[str], *, source: object, option: str = ""
) -> str | None:
    """The column that the user named, which must exist, or else the first with a usual name."""
    if given is not None:
        return require_column(table.columns, given, source=source, option=option)
    return find_column(table.columns, *usual)


def unescaped(cell: str) -> str:
    """NASDAQ's exports hold HTML entities. Only whole ones count: html.unescape alone would change "Smith&notary"."""
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), cell)


def without_placeholders(cells: pd.Series) -> list[str]:
    """Blank where a cell says that it has no value. "NA" is a ticker and a region, so it stays."""
    return ["" if cell.casefold() in ("n/a", "#n/a", "-") else cell for cell in cells]
