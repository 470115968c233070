"""The table that goes into a collection, and the one that comes out."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from toprank.designs.collect.journal import Outcome
from toprank.designs.sources import NAME_COLUMNS, TICKER_COLUMNS, choose_column, unescaped, without_placeholders
from toprank.errors import InputError
from toprank.io.tables import column_key, read_table

_WEBSITE_COLUMNS = (
    "website",
    "url",
    "homepage",
    "site",
    "domain",
    "web",
    "website url",
    "web address",
    "company website",
)
_ADDED_COLUMNS = ("image", "status", "detail", "icon_url")
_COMMON_WORDS = re.compile(
    r"\b(the|and|of|inc|incorporated|corp|corporation|co|company|ltd|limited|plc|group|holdings?|common|stock|class"
    r"|shares|international|technologies|therapeutics|pharmaceuticals|financial|bancorp|energy|capital|trust)\b"
)


@dataclass(frozen=True)
class Company:
    name: str
    website: str
    ticker: str
    exchange: str


@dataclass(frozen=True)
class CompanyTable:
    table: pd.DataFrame
    website_column: str
    companies: list[Company]

    def with_outcomes(self, websites: list[str], outcomes: list[Outcome]) -> pd.DataFrame:
        """The user's rows and columns, with what was found."""
        added = {column_key(name) for name in _ADDED_COLUMNS}
        table = self.table.assign(**{self.website_column: websites})
        table = table.rename(columns=lambda name: f"{name} (input)" if column_key(name) in added else name)
        return table.assign(**{name: [str(getattr(outcome, name)) for outcome in outcomes] for name in _ADDED_COLUMNS})


def distinctive_words(name: str) -> list[str]:
    return re.findall(r"\w+", _COMMON_WORDS.sub("", name.casefold()))


def read_companies(path: Path, website_column: str | None, ticker_column: str | None) -> CompanyTable:
    given = filter(None, [website_column, ticker_column])
    table = read_table(path, [*given, *_WEBSITE_COLUMNS, *TICKER_COLUMNS, *NAME_COLUMNS])
    table = table.map(unescaped)
    website = choose_column(table, website_column, _WEBSITE_COLUMNS, source=path, option="`website_column`")
    ticker = choose_column(table, ticker_column, TICKER_COLUMNS, source=path, option="`ticker_column`")
    if website is None and ticker is None:
        raise InputError(
            f"{path} has no column of websites or tickers. Its columns are: {', '.join(table.columns[:30])}. "
            "Name one with `website_column` or `ticker_column`."
        )
    if table.empty:
        raise InputError(f"{path} has a header and no rows. Add the companies to collect.")
    name = choose_column(table, None, NAME_COLUMNS, source=path)
    exchange = choose_column(table, None, ["exchange"], source=path)
    cells = [without_placeholders(table[c]) if c else [""] * len(table) for c in (name, website, ticker, exchange)]
    return CompanyTable(table, website or "website", [Company(*row) for row in zip(*cells, strict=True)])
