"""CSV and xlsx tables as people save them: any separator, a title above the header, empty rows, padded cells."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import webencodings  # type: ignore[import-untyped]
from rs_chardet import detect_rs_enc_name  # type: ignore[import-untyped]

from toprank.errors import InputError
from toprank.io.files import FORMULA_GUARD

MAX_BYTES = 500_000_000
MAX_LINE_CHARACTERS = 16_000_000
MAX_EMPTY_ROWS = 1_100_000  # Beyond one for each filled row. A spreadsheet has 1,048,576 rows.
MAX_EMPTY_CELLS = 20_000_000  # Beyond `_EMPTY_PER_FILLED` for each filled cell.
MAX_INFLATION = 200  # Real tables shrink by 30 times at most.
_EMPTY_PER_FILLED = 20
_BLOCK_BYTES = 8_000_000
_CHUNK_CELLS = 200_000
_HEADER_SEARCH_ROWS = 1000
_HEADER_CANDIDATES = 50
_SEPARATORS = ",;\t|"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_MAX_CONTROL_CHARACTERS = 20  # In the first thousand. A binary file has a hundred or more.
_END = "\uffff"  # No text holds this code point, so it can mark the end of a file.

Rows = Iterator[list[str]]


def encoding_of(data: bytes) -> str:
    """Python's name for the encoding of these bytes, told as Firefox does."""
    return str(webencodings.decode(data, detect_rs_enc_name(data))[1].codec_info.name)


def read_table(path: Path, header_names: Collection[str]) -> pd.DataFrame:
    """Read every cell as stripped text, "" where empty, indexed by the row number that a spreadsheet shows.

    The header is the widest early row that holds the most of `header_names`, in any letter case.
    """
    chunks, size = [], 0
    for chunk in read_chunks(path, header_names):
        chunks.append(chunk)
        size += chunk.memory_usage().sum()
        if max(size / 4, path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB. Keep only the rows and columns that you need.")
    return pd.concat(chunks)


def read_chunks(
    path: Path,
    header_names: Collection[str],
    *,
    missing_header: Sequence[str] = (),
    report: Callable[[float], None] = lambda share_read: None,
) -> Iterator[pd.DataFrame]:
    """`read_table` in one or more chunks, for a file of any size. `missing_header` is that of a file with none."""
    wanted = {column_key(name) for name in header_names}
    try:
        with ExitStack() as opened:
            file = opened.enter_context(path.open("rb"))
            if file.peek(4).startswith(b"PK\3\4"):
                readings = _worksheets(path, file)
            else:
                readings = _separated(path, file, opened, report)
            if missing_header:
                header, number, rows = list(missing_header), 0, readings[0][1]
            else:
                header, number, rows = _find_header(path, readings, wanted)
            yield from _frames(path, _column_names(path, header, wanted), rows, number + 1)
    except UnicodeError as error:
        raise InputError(f"{path} is not a text table in one encoding. Save it as CSV (UTF-8) or xlsx.") from error
    except (csv.Error, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"Cannot read {path} as a table ({error}). Check that the file is whole.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def column_key(name: object) -> str:
    """A name without the letter case and spacing that people vary. Turkish has two i's, which capitals mix up."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold().replace("\u0131", "i").replace("i\u0307", "i")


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


def unique_names(names: Sequence[str]) -> list[str]:
    """Each repeat of a column's name with a number: "Other", "Other (2)"."""
    unique, seen, taken = [], Counter[str](), set(names)
    for name in names:
        seen[name] += 1
        while name and seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        unique.append(f"{name} ({seen[name]})" if name and seen[name] > 1 else name)
    return unique


def check_inflation(path: Path, packed: int, unpacked: int) -> None:
    """Refuse a compressed file that is nearly all repetition, before it has cost minutes."""
    if unpacked > max(_BLOCK_BYTES, MAX_INFLATION * packed):
        raise InputError(
            f"{path} unpacks to over {MAX_INFLATION} times its size, so it is nearly all blank or repeated. "
            "Check it, and give it unpacked or as CSV."
        )


def _separated(
    path: Path, file: io.BufferedReader, opened: ExitStack, report: Callable[[float], None]
) -> list[tuple[Rows, Rows]]:
    """For each separator, the first rows and all the rows. Only one reading can be followed to the end."""
    stream = opened.enter_context(gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(b"\x1f\x8b") else file
    encoding = encoding_of(stream.read(_BLOCK_BYTES) + stream.readline(MAX_LINE_CHARACTERS))
    stream.seek(0)
    text = opened.enter_context(io.TextIOWrapper(stream, encoding))
    size = max(path.stat().st_size, 1)

    if len(_CONTROL_CHARACTER.findall(text.read(1000))) > _MAX_CONTROL_CHARACTERS:
        raise UnicodeError
    text.seek(0)

    def next_block() -> str:
        block, last_line = text.read(_BLOCK_BYTES), text.readline(MAX_LINE_CHARACTERS)
        check_inflation(path, file.tell(), stream.tell())
        if len(last_line) == MAX_LINE_CHARACTERS:
            raise csv.Error(f"a line has over {MAX_LINE_CHARACTERS:,} characters")
        report(min(file.tell() / size, 0.99))
        return (block + last_line).replace("\0", "")  # Fixed-width exports pad text with it.

    def rows(blocks: Iterable[str], separator: str) -> Rows:
        lines = chain.from_iterable(map(io.StringIO, blocks))
        # A quote that is never closed swallows the rest of the file, and `_END` with it.
        yield from csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)

    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    first = next_block().removeprefix("\ufeff")
    return [(rows([first], each), rows(chain([first], iter(next_block, "")), each)) for each in _SEPARATORS]


def _worksheets(path: Path, file: IO[bytes]) -> list[tuple[Rows, Rows]]:
    import openpyxl

    def damaged(error: Exception) -> InputError:
        return InputError(f"Cannot read {path} as a table ({error}). Save it again as CSV or xlsx.")

    def rows(sheet: Any) -> Rows:
        # The stated size reaches to the last formatted cell, and every row would be padded to it.
        sheet.reset_dimensions()
        try:
            for row in sheet.iter_rows(values_only=True):
                yield ["" if cell is None else _cell_text(cell) for cell in row]
        except Exception as error:  # openpyxl has no error of its own for a damaged file.
            raise damaged(error) from error

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        if size > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES // 10**6} MB. Save the sheet that you need as CSV.")
        check_inflation(path, path.stat().st_size, size)
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    except InputError:
        raise
    except Exception as error:
        raise damaged(error) from error
    return [(rows(sheet), rows(sheet)) for sheet in sheets]


def _cell_text(cell: object) -> str:
    """A whole number as Excel shows it in full: with no exponent, and zeros for the digits that it did not keep."""
    if isinstance(cell, float) and cell.is_integer():
        return np.format_float_positional(cell, trim="-")
    return str(cell)


def _find_header(path: Path, readings: Sequence[tuple[Rows, Rows]], wanted: set[str]) -> tuple[list[str], int, Rows]:
    """The header, its row number and the rows below it."""
    fits = []
    for reading, (head, _) in enumerate(readings):
        numbered = enumerate(islice(head, _HEADER_SEARCH_ROWS), 1)
        filled = ((number, row) for number, row in numbered if "".join(row).strip() not in ("", _END))
        for number, row in islice(filled, _HEADER_CANDIDATES):
            named = wanted.intersection(map(column_key, set(row)))
            fits.append((len(named), sum(map(bool, row)), -reading, -number))
    if not fits:
        raise InputError(f"{path} is empty in its first {_HEADER_SEARCH_ROWS:,} rows. Give a table with a header row.")
    reading, number = (-value for value in max(fits)[2:])
    rows = readings[reading][1]
    header = next(islice(rows, number - 1, None))
    _check_closed(path, header, number)
    return header, number, rows


def _check_closed(path: Path, row: list[str], number: int) -> None:
    if row and row[-1].endswith(_END):
        raise InputError(f"Row {number} of {path} opens a quote that is never closed. Close or remove it.")


def _column_names(path: Path, header: list[str], wanted: set[str]) -> list[str]:
    """Forms repeat a question such as "Other", which matters only if the caller needs that column."""
    names = [FORMULA_GUARD.sub("", name.strip()) for name in header]
    for name, count in Counter(names).items():
        if name and count > 1 and column_key(name) in wanted:
            raise InputError(f"{path} has more than one column named {name!r}. Rename or remove all but one.")
    return unique_names(names)


def _frames(path: Path, names: list[str], rows: Rows, number: int) -> Iterator[pd.DataFrame]:
    empty_rows = empty_cells = 0
    for cells, widths in _chunks(rows, sum(map(bool, names))):
        if widths[-1:] == [1] and cells[-1] == _END:
            del cells[-1], widths[-1]
        _check_closed(path, cells, number + len(widths) - 1)
        table, filled = _frame(path, names, cells, widths, number)
        number += len(widths)
        empty_rows += len(widths) - 2 * len(table)
        empty_cells += max(len(cells), table.size) - _EMPTY_PER_FILLED * filled
        if empty_rows > MAX_EMPTY_ROWS or empty_cells > MAX_EMPTY_CELLS:
            raise InputError(f"{path} has millions of empty rows or cells. Copy the filled ones to a new table.")
        yield table


def _chunks(rows: Rows, header_width: int) -> Iterator[tuple[list[str], list[int]]]:
    """The cells of many rows in one list, which Arrow takes fastest, and the width of each row."""
    cells: list[str] = []
    widths, size = [], 0
    for row in rows:
        cells += row
        widths.append(width := len(row))
        size += (width if width > header_width else header_width) if width else 1
        if size >= _CHUNK_CELLS:
            yield cells, widths
            cells, widths, size = [], [], 0
    yield cells, widths


def _frame(
    path: Path, names: list[str], texts: list[str], widths: list[int], first_row: int
) -> tuple[pd.DataFrame, int]:
    """The rows that are neither empty nor a repeat of the header, and how many cells are filled."""
    cells = pc.utf8_trim_whitespace(pa.array([*texts, ""], pa.large_string()))
    if pc.any(guarded := pc.match_substring(cells, "'")).as_py():
        plain = [FORMULA_GUARD.sub("", cell) for cell in cells.filter(guarded).to_pylist()]
        cells = pc.replace_with_mask(cells, guarded, pa.array(plain, cells.type))
    starts = np.cumsum([0, *widths])
    filled = np.flatnonzero(pc.binary_length(cells).to_numpy())
    row_of = np.searchsorted(starts, filled, side="right") - 1
    if len(overlong := row_of[filled - starts[row_of] >= len(names)]):
        raise InputError(
            f"Row {first_row + overlong[0]} of {path} has more cells than the header. Quote text with a separator."
        )
    kept = np.flatnonzero(np.bincount(row_of))
    start, end, blank = starts[kept], starts[kept + 1], len(cells) - 1
    columns = {name: cells.take(np.where(start + n < end, start + n, blank)) for n, name in enumerate(names) if name}
    table = pa.table(columns).to_pandas().set_axis(first_row + kept)
    repeats_header = np.ones(len(table), bool)
    for name, column in columns.items():
        repeats_header &= pc.equal(column, name).to_numpy(zero_copy_only=False)
    return table[~repeats_header] if repeats_header.any() else table, len(filled)
