"""What the words and codes in a label column mean."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import StrEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.vectors.text import as_text, listed
from toprank.errors import InputError
from toprank.io.tables import column_key, find_column, require_column


class Grade(StrEnum):
    """What a label says of a building. A blank is unanswered, and has no grade."""

    DESTROYED = "destroyed"
    DAMAGED = "damaged"
    POSSIBLY_DAMAGED = "possibly damaged"
    INTACT = "intact"
    NOT_A_BUILDING = "not a building"
    CANT_TELL = "can't tell"


def _key(value: str) -> str:
    """A value without the letter case, width, spacing and trailing zeros that files vary."""
    value = unicodedata.normalize("NFKC", value).strip()
    if number := re.fullmatch(r"\+?(-?\d+)(?:[.,]0*)?(?:[eE]\+?0+)?", value):
        return number[1]
    return re.sub("['`\u2018\u2019\u0301]", "", column_key(value))


def _vocabulary(words: dict[Grade | None, str]) -> dict[str, Grade | None]:
    return {_key(word): grade for grade, text in words.items() for word in text.split(";")}


# Copernicus EMS (the present scale and the earlier five grades), UNOSAT with its misspellings, and xBD.
_WORDS = _vocabulary(
    {
        Grade.DESTROYED: "destroyed; completely destroyed",
        Grade.INTACT: "intact; undamaged; not destroyed; no visible damage; not affected; no damage; minor damage",
        Grade.DAMAGED: """damaged; highly damaged; moderately damaged; damage; severe; severe damage; severe damaged;
            severely damaged; moderate; moderate damage; moderate damaged; modurate damage; modurate damaged;
            damaged building; damaged buildings; major damage""",
        Grade.POSSIBLY_DAMAGED: """possibly damaged; negligible to slight damage; possible damage; possible damaged;
            potentially damaged; possible damage from adjacent impact, debris""",
        Grade.NOT_A_BUILDING: """not a building; no building; impact crater (damage to road);
            impact crater (damage to field)""",
        Grade.CANT_TELL: """can't tell; cannot tell; couldn't tell; ?; unknown; unsure; not sure; unclear; uncertain;
            don't know; do not know; unclassified""",
        None: "; na; n/a; #n/a; nan; null; <null>; not analysed; not analyzed; not applicable",
    }
)
_ANSWERS = _vocabulary(
    {Grade.DESTROYED: "yes; y; true; si; sí; oui; evet", Grade.INTACT: "no; n; false; non; hayir", None: "none"}
)
_PLAIN_CODES = {"0": Grade.INTACT, "1": Grade.DESTROYED}
_YES_OR_NO_COLUMNS = ("destroyed", "destroyed_building", "destroyed:building")
LABEL_COLUMNS = (*_YES_OR_NO_COLUMNS, "damage_gra", "damage_grade", "grading", "subtype", "damage", "label")
# UNOSAT's, cut short in various ways, and numbered where a site was assessed on several dates.
_UNOSAT_COLUMN = re.compile(r"main(dmg|dam)")


def label_column(table: pd.DataFrame, field: str | None, source: str) -> str:
    """The column named by `field`, or else the only one that has a known name, or else holds known grades."""
    columns = [name for name in table.columns if table[name].dtype.name != "geometry"]
    if field is not None:
        return require_column(columns, field, source=source, option="`label_field`")
    if plain := find_column(columns, "destroyed"):
        return plain
    known_names = set(map(column_key, LABEL_COLUMNS))
    named = [name for name in columns if column_key(name) in known_names or _UNOSAT_COLUMN.match(column_key(name))]
    found = named or [name for name in columns if _holds_grades(table[name])]
    if len(found) == 1:
        return str(found[0])
    if found:
        raise InputError(f"{source} has several label columns: {listed(found, 30)}. Name one with `label_field`.")
    raise InputError(
        f"{source} has no column 'destroyed', nor one of damage grades. Its columns are {listed(columns, 30)}. "
        "Name one with `label_field`, or add a column 'destroyed' of 1, 0 or blank."
    )


def read_grades(
    column: pd.Series, positive: Sequence[str], negative: Sequence[str], source: str
) -> tuple[NDArray[np.object_], list[str]]:
    """A `Grade` for each cell or None for a blank, and notes. A value of unknown meaning is an error, never a guess."""
    cells, values = pd.factorize(as_text(column))
    keys = [_key(value) for value in values]
    positives, negatives = _named(positive, keys), _named(negative, keys)
    if both := sorted(positives & negatives):
        raise InputError(f"Both `positive` and `negative` name {listed(both)}. Give each value to one of them.")

    codes = {key for key in keys if re.fullmatch(r"-?[\d.,]+", key)}
    meanings = dict(_WORDS)
    if column_key(column.name) in map(column_key, _YES_OR_NO_COLUMNS):
        meanings |= _ANSWERS
    is_inverted = "0" in positives or "1" in negatives
    if column_key(column.name) == "destroyed" and codes <= set(_PLAIN_CODES) and not is_inverted:
        meanings |= _PLAIN_CODES
    meanings |= dict.fromkeys(positives, Grade.DESTROYED) | dict.fromkeys(negatives, Grade.INTACT)

    where = f"column {column.name!r} of {source}"
    notes = []
    if unknown := sorted(value for value, key in zip(values, keys, strict=True) if key not in meanings):
        # The rest of a scale lies in between, once the user has said where its ends are.
        only_codes_left = codes.issuperset(map(_key, unknown))
        if not (positives.intersection(keys) and (negatives or (only_codes_left and positives & codes))):
            raise InputError(
                f"The {where} holds values whose meaning is not known: {listed(unknown, 30)}. "
                + ("Agencies number their grades differently. " if codes else "")
                + "Name those that mean destroyed with `positive` and those that mean intact with `negative`. "
                "Any others then count as unknown."
            )
        notes.append(f"Neither --positive nor --negative names {listed(unknown, 30)}, so these count as unknown.")
    if absent := sorted((positives | negatives).difference(keys)):
        notes.append(f"The {where} never holds {listed(absent)}, named by --positive or --negative.")
    return np.array([meanings.get(key, Grade.POSSIBLY_DAMAGED) for key in keys], dtype=object)[cells], notes


def with_finer_grades(
    grades: NDArray[np.object_], table: pd.DataFrame, column: str
) -> tuple[NDArray[np.object_], list[str]]:
    """Fill the blanks of a column `destroyed` from a column `grade` beside it, as in toprank's own export."""
    beside = find_column(table.columns, "grade")
    if column_key(column) != "destroyed" or beside is None or not _holds_grades(table[beside]):
        return grades, []
    finer, _ = read_grades(table[beside], (), (), "")
    blank = pd.isna(grades)
    differing = np.count_nonzero(~blank & pd.notna(finer) & (grades != finer))
    notes = [f"Rows whose {beside!r} differs from {column!r}, which was used: {differing:,}."] if differing else []
    return np.where(blank, finer, grades), notes


def _named(options: Iterable[str], present: Sequence[str]) -> set[str]:
    """The keys that an option names. A comma separates values, unless it is part of one in the file."""
    options = [str(option) for option in ([options] if isinstance(options, str) else options)]
    parts = [part for option in options for part in ([option] if _key(option) in present else option.split(","))]
    return {_key(part) for part in parts} - {""}


def _holds_grades(column: pd.Series) -> bool:
    keys = {_key(value) for value in as_text(column).unique()[: len(_WORDS)]}
    return keys <= _WORDS.keys() and any(_WORDS[key] not in (None, Grade.CANT_TELL) for key in keys)
