"""Open Location Codes, for whole columns at once."""

import numpy as np
import pandas as pd
import pyarrow as pa

_DIGITS = np.array(list("23456789CFGHJMPQRVWX"), "S1")
_GRID = np.array([5, 4])
"""The rows and columns into which the eleventh digit divides a cell of 1/8000 of a degree."""


def plus_codes(places: pd.DataFrame) -> pd.Series:
    """The 11-digit code, good to about 3 m, of each row's `latitude` and `longitude`."""
    known = places[["latitude", "longitude"]].dropna()
    steps = np.floor(((known.to_numpy(float) + np.array([90, 180])) * 8000 * _GRID).round(6)).astype(np.int64)
    cells, within = np.divmod(steps % (np.array([360, 360]) * 8000 * _GRID), _GRID)
    codes = np.full((len(known), 12), b"+")
    for place, start in enumerate((9, 6, 4, 2, 0)):
        codes[:, start : start + 2] = _DIGITS[cells // 20**place % 20]
    codes[:, 11] = _DIGITS[within @ [_GRID[1], 1]]
    return pd.Series(pa.array(codes.view("S12").ravel()).cast(pa.string()), known.index, "str").reindex(places.index)
