"""One file of a delivery, with what its STAC item or its name says about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from toprank.damage.sources.addresses import file_name, without_secrets

SHOWS_RUBBLE_METRES = 1.5
"""Coarser post imagery, however new, is used only where there is no other."""
COARSEST_PIXEL_METRES = 5
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".j2k", ".jpg", ".jpeg", ".png", ".vrt", ".img", ".ntf", ".nitf")
CLOUD_MASK_NAME = re.compile(r"udm2|[-_]udm(_clip)?(_tif)?$|(^|[-_])clouds?([-_]?mask)?(-raster)?$|^cld_.*_msk$", re.I)

_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_DAY = r"(?<![0-9A-Za-z])(20[0-4]\d)([-_.]?)([01]\d)\2([0-3]\d)"
_TIME = r"[T_-]?[0-2]\d[0-5]\d[0-5]\d"
_MAXAR_DAY = re.compile(rf"(?<!\d)(\d\d)({'|'.join(_MONTHS)})(\d\d)\d{{6}}-")
_MAXAR_STRIP = re.compile(r"(?<![0-9A-Za-z])[1B][0-9A-F]{15}(?![0-9A-Za-z])")


@dataclass(frozen=True)
class Source:
    path: str
    """With any secrets. Messages use `name`."""
    named: bool = True
    """Whether the user named this very file, and not a folder, pattern or catalog that holds it."""
    is_cloud_mask: bool = False
    """Whether the user or a STAC item says so."""
    one_is_clear: bool = False
    """Whether it is known to be a cloud mask with Maxar's codes."""
    taken: str | None = None
    strip: str | None = None
    """The id of the satellite's pass."""
    band_names: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    """The folders of the delivery that hold it, outermost first."""
    priority: int | None = None
    """Set where a search of open data chose it. Lowest is best."""

    @cached_property
    def parts(self) -> list[str]:
        """Its folders, then its own name."""
        return [*re.split(r"[/\\]", self.name)[:-1], file_name(self.path)]

    @property
    def name(self) -> str:
        return without_secrets(self.path)

    @property
    def stem(self) -> str:
        return file_name(self.path).rsplit(".", 1)[0]

    @property
    def strip_in_name(self) -> str | None:
        found = _MAXAR_STRIP.search(self.stem)
        return found[0] if found and not found[0].isdigit() else None

    def day_in_name(self) -> tuple[str | None, bool]:
        """The day that the file's or a folder's name holds, and whether it is written as vendors write theirs."""
        parent = re.split(r"[/\\]", f"/{self.name}")[-2]
        is_ard_folder = bool(re.fullmatch(r"20\d\d-\d\d-\d\d", parent))
        for text in (self.stem, *[parent] * is_ard_folder, *reversed(self.folders)):
            if maxar := _MAXAR_DAY.search(text):
                day = valid_day(f"20{maxar[1]}", _MONTHS.index(maxar[2]) + 1, maxar[3])
                return day, day is not None
            for found in re.finditer(rf"{_DAY}(?:({_TIME})|(?!\d))", text):
                if day := valid_day(found[1], found[3], found[4]):
                    return day, bool(found[5] or (text == parent and is_ard_folder and self.strip_in_name))
        return None, False


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    """How many letters, or folders, two names start with in common."""
    return next(
        (at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), min(len(one), len(other))
    )


def valid_day(*year_month_day: str | int) -> str | None:
    try:
        return date(*map(int, year_month_day)).isoformat()
    except ValueError:
        return None
