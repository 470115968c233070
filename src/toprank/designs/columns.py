"""The columns that tables of companies usually have."""

import html
import re
from collections.abc import Sequence

import pandas as pd

from toprank.io.tables import find_column, require_column

NAME_COLUMNS = ("name", "company", "company name", "brand", "security name")
TICKER_COLUMNS = ("ticker", "symbol", "ticker symbol", "stock symbol")
COLLECTED_TABLE = "icons.csv"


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
