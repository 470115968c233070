"""Two things that GDAL does not tell of a Shapefile: whether it is whole, and how unmarked text is encoded."""

import struct
from itertools import chain
from pathlib import Path

from toprank.errors import InputError
from toprank.io.tables import column_key, encoding_of

# Records, the size of the header, the size of a record and the language mark.
_DBF_HEADER = struct.Struct("<4xIHH17xB2x")
# The marks that name no code page: none, and "the writer's own", which Japanese programs use too.
_UNSTATED_CODE_PAGES = {0x00, 0x57}


def check_whole(path: Path) -> None:
    """GDAL reads what is missing from a file that was cut short as rows without geometry."""
    parts = _parts(path)
    for suffix in (".dbf", ".shx") if ".shp" in parts else ():
        if suffix not in parts:
            raise InputError(f"{path.name} has no {suffix} file beside it. Keep the files of a Shapefile together.")
    with parts[".dbf"].open("rb") as file:
        records, header_size, record_size, _ = _DBF_HEADER.unpack(file.read(_DBF_HEADER.size))
    sizes = {".dbf": header_size + records * record_size}
    if ".shp" in parts:
        # The index ends with the last shape's offset and length, in 16-bit words.
        index = parts[".shx"].read_bytes()
        offset, length = struct.unpack(">II", index[-8:]) if len(index) > 100 else (0, 0)
        sizes[".shp"] = 2 * (offset + length)
    for suffix, size in sizes.items():
        if parts[suffix].stat().st_size < size:
            raise ValueError(f"its {suffix} file is cut short")


def text_encoding(path: Path) -> str | None:
    """The encoding of the attributes, or None where GDAL gets it right unaided."""
    parts = _parts(path)
    if ".cpg" in parts:
        # Files that say Shift-JIS are written in Windows' superset of it, which has more of the characters in names.
        stated = column_key(parts[".cpg"].read_text(encoding="utf-8-sig"))
        return "cp932" if stated in {"sjis", "shiftjis"} else None
    with parts[".dbf"].open("rb") as file:
        _, header_size, record_size, code_page = _DBF_HEADER.unpack(file.read(_DBF_HEADER.size))
        if code_page not in _UNSTATED_CODE_PAGES:
            return None
        fields = file.read(header_size - _DBF_HEADER.size)
        names = [fields[start : start + 11].split(b"\0")[0] for start in range(0, len(fields) - 31, 32)]
        return encoding_of(chain(names, iter(lambda: file.read(record_size), b"")))


def _parts(path: Path) -> dict[str, Path]:
    return {part.suffix.lower(): part for part in path.parent.iterdir() if part.stem == path.stem}
