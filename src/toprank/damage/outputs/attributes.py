"""Names, addresses and uses, from the columns that footprints and lists of facilities commonly have."""

import re

import numpy as np
import pandas as pd

from toprank.damage.vectors.text import as_text
from toprank.io.tables import column_key

# Each is matched against a whole column name, without its case, spaces and punctuation. The best comes first.
_NAMES = ("name", "(building|bldg|facility|site|school|hospital)name", "nameen|namesprimary|nombre|nom|adi?|isim")
_ADDRESSES = ("(full|street|site)?address|addr(full)?|adres(se)?|direcci[oó]n",)
_STREETS, _HOUSE_NUMBERS = ("(addr)?street(name)?|addrstree",), ("(addr)?house(number|no)|addrhouse[n]?",)
_USES = (
    "(building|bldg|facility|amenity)?(use|usage|type|class|function|category)|"
    "amenity|healthcare|building|subtype|fclass|occupancy|facility"
)
_FACILITY_WORDS = {
    "hospital": r"hospital|clinic|doctors|medical|health(care)?|hastane|h[oô]pital|cl[ií]nica",
    "school": r"school|kindergarten|college|university|education(al)?|okul|escuela|colegio|[eé]cole",
}
_MAX_CHARACTERS = 200


def names_and_addresses(table: pd.DataFrame) -> pd.DataFrame:
    """The columns `name` and `address`, each only if some row has one."""
    street = _first_filled(table, _STREETS)
    composed = (street + " " + _first_filled(table, _HOUSE_NUMBERS)).str.strip().where(street != "", "")
    address = _first_filled(table, _ADDRESSES)
    found = {"name": _first_filled(table, _NAMES), "address": address.mask(address == "", composed)}
    filled = {key: text.str[:_MAX_CHARACTERS].mask(text == "") for key, text in found.items() if (text != "").any()}
    return pd.DataFrame(filled, table.index)


def facility_kinds(table: pd.DataFrame) -> pd.Series:
    """For each row "hospital", "school" or a blank."""
    kinds = pd.Series(np.nan, table.index, "str")
    for column in _text_columns(table, _USES):
        codes, uses = pd.factorize(as_text(table[column]))
        for kind, words in _FACILITY_WORDS.items():
            pattern = re.compile(rf"(?<![^\W_])({words})s?(?![^\W_])", re.IGNORECASE)
            named = np.array([bool(pattern.search(use)) for use in uses], bool)
            kinds = kinds.mask(kinds.isna() & named[codes], kind)
    return kinds


def uses(table: pd.DataFrame) -> pd.Series:
    """In the table's own words, or ""."""
    return _first_filled(table, (_USES,))


def _text_columns(table: pd.DataFrame, pattern: str) -> list[str]:
    """Lists and records, such as Overture's `names`, are passed over."""
    named = [name for name in table.columns if re.fullmatch(pattern, re.sub(r"\W", "", column_key(name)))]
    return [name for name in named if all(map(pd.api.types.is_scalar, table[name].dropna().head(1)))]


def _first_filled(table: pd.DataFrame, patterns: tuple[str, ...]) -> pd.Series:
    text = pd.Series("", table.index, "str")
    for column in (column for pattern in patterns for column in _text_columns(table, pattern)):
        text = text.mask(text == "", as_text(table[column]))
    return text
