"""Open Location Codes, for whole columns at once."""

import numpy as np
import pandas as pd

_DIGITS = np.array(list("23456789CFGHJMPQRVWX"))
_GRID = np.array([5, 4])
"""The rows and columns into which the eleventh digit divides a cell of 1/8000 of a degree."""


def plus_codes(places: pd.DataFrame) -> pd.Series:
    """The 11-digit code, good to about 3 m, of each row's `latitude` and `longitude`."""
    known = places[["latitude", "longitude"]].dropna()
    steps = np.floor(((known.to_numpy(float) + np.array([90, 180])) * 8000 * _GRID).round(6)).astype(np.int64)
    cells, within = np.divmod(steps % (np.array([360, 360]) * 8000 * _GRID), _GRID)
    pairs = cells[:, None, :] // 20 ** np.arange(4, -1, -1)[:, None] % 20
    digits = _DIGITS[np.c_[pairs.reshape(-1, 10), within @ [_GRID[1], 1]]]
    codes = np.ascontiguousarray(np.insert(digits, 8, "+", axis=1)).view("U12").ravel()
    return pd.Series(codes, known.index, "str").reindex(places.index)
