"""CSV and xlsx tables as people save them: any separator, a title above the header, empty rows, padded cells."""

import csv
import io
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

import chardet
import pandas as pd

from toprank.errors import InputError

MAX_BYTES = 500_000_000
_HEADER_SEARCH_ROWS = 50
_SEPARATORS = ",;\t|"
_END = "\uffff"
# Undoes the apostrophe that `files.csv_text` puts before formula-like text.
_GUARDED_FORMULA = re.compile(r"^'(?=[=@+-])")
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][\x40-\xff]*")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1254", "cp932")


def read_table(path: Path, header_names: Collection[str]) -> pd.DataFrame:
    """Read every cell as stripped text, "" where empty, indexed by the row number that a spreadsheet shows.

    The header is the widest early row that holds the most of `header_names`, in any letter case.
    """
    wanted = {column_key(name) for name in header_names}
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep only the rows and columns that you need.")
        readings = _sheets(path) if zipfile.is_zipfile(path) else _separated(path)
        candidates = [(list(islice(rows, _HEADER_SEARCH_ROWS)), rows) for rows in readings]
        fits = [
            (len(wanted.intersection(map(column_key, row))), sum(map(bool, row)), -reading, -position)
            for reading, (head, _) in enumerate(candidates)
            for position, row in enumerate(head)
            if any(cell.strip() for cell in row)
        ]
        if not fits:
            raise InputError(f"{path} is empty. Give a table with a header row.")
        _, _, reading, position = max(fits)
        head, rest = candidates[-reading]
        header, *rows = [*head[-position:], *rest]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or xlsx.") from error
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"Cannot read {path} as a table ({error}). Save it as CSV or xlsx.") from error
    return _frame(path, header, rows, first_row=2 - position)


def column_key(name: object) -> str:
    """A column name without the letter case and spacing that people vary."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The column that spells the first of `names` found, preferring an exact match."""
    columns = list(columns)
    for name in names:
        if name in columns:
            return name
        matches = [column for column in columns if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise InputError(f"The columns {matches} all read as {name!r}. Rename or remove all but one.")
        if matches:
            return matches[0]
    return None


def require_column(columns: Iterable[str], name: str, *, source: object, option: str) -> str:
    columns = list(columns)
    found = find_column(columns, name)
    if found is None:
        listed = ", ".join(map(str, columns[:30])) or "none"
        raise InputError(f"{source} has no column {name!r}. Its columns are: {listed}. Name one with {option}.")
    return found


def encoding_of(rows: Iterable[bytes]) -> str:
    """Judged on the different words that are not ASCII, which the rest of a table would drown out."""
    words = _FOREIGN_WORD.findall(b" ".join(islice((row for row in rows if not row.isascii()), 5000)), endpos=10**6)
    return chardet.detect(b" ".join([*dict.fromkeys(words), b""]), include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _separated(path: Path) -> list[Iterator[list[str]]]:
    data = path.read_bytes()
    text = data.decode(encoding_of(io.BytesIO(data)))
    return [_rows(f"{text}\n{_END}", separator) for separator in _SEPARATORS]


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    """A quote that is never closed swallows the rest of the file, and `_END` with it."""
    for row in csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True):
        if row != [_END]:
            yield row


def _sheets(path: Path) -> list[Iterator[list[str]]]:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES // 10**6} MB. Save the sheet that you need as CSV.")
    workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    return [
        (["" if cell is None else str(cell) for cell in row] for row in sheet.iter_rows(values_only=True))
        for sheet in workbook.worksheets
    ]


def _frame(path: Path, header: list[str], rows: list[list[str]], first_row: int) -> pd.DataFrame:
    names = [_GUARDED_FORMULA.sub("", name.strip()) for name in header]
    repeated = sorted({name for name in names if name and names.count(name) > 1})
    if repeated:
        raise InputError(f"{path} has more than one column named {repeated[0]!r}. Rename or remove all but one.")
    kept = {}
    for number, row in enumerate([header, *rows], first_row - 1):
        if row and row[-1].endswith(_END):
            raise InputError(f"Row {number} of {path} opens a quote that is never closed. Close or remove it.")
        cells = [_GUARDED_FORMULA.sub("", cell.strip()) for cell in row]
        if any(cells[len(names) :]):
            raise InputError(f"Row {number} of {path} has more cells than the header. Quote text with a separator.")
        cells = cells[: len(names)] + [""] * (len(names) - len(cells))
        if any(cells) and cells != names:
            kept[number] = cells
    table = pd.DataFrame(list(kept.values()), index=list(kept), columns=names, dtype="str")
    return table.loc[:, [bool(name) for name in names]]
