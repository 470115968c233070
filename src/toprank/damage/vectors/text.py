"""Cells as text, and lists as the words of a message."""

from collections.abc import Iterable

import numpy as np
import pandas as pd


def as_text(column: pd.Series) -> pd.Series:
    """Stripped text, "" where missing. A whole number has no decimals, however it was stored."""
    if pd.api.types.is_integer_dtype(column) or isinstance(column.dtype, pd.StringDtype):
        text = column.astype("str")
    else:
        text = pd.Series([_cell_text(cell) for cell in column], index=column.index, dtype="str")
    return text.mask(column.isna(), "").str.strip()


def listed(items: Iterable[object], limit: int = 5) -> str:
    names = [str(item) for item in items]
    shown = ", ".join(repr(name if len(name) <= 80 else f"{name[:77]}...") for name in names[:limit]) or "none"
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def _cell_text(cell: object) -> str:
    return f"{cell:.0f}" if isinstance(cell, float | np.floating) and float(cell).is_integer() else str(cell)
