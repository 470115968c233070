"""Bootstrap intervals for rows that are not independent."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError


class Interval(NamedTuple):
    """The ends of a confidence interval."""

    low: float
    high: float


def check_confidence(confidence: float) -> None:
    """Refuse a level such as 95, given where 0.95 is meant."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, such as 0.95. Got {confidence}.")


def bootstrap_interval(
    statistic: Callable[[NDArray[np.intp]], float],
    groups: ArrayLike,
    *,
    confidence: float = 0.95,
    n_resamples: int = 1000,
    seed: int = 0,
) -> Interval:
    """The percentile interval of `statistic(row_indices)` over resamples of whole groups.

    A resample on which the statistic is undefined (it returns NaN or raises `InputError`, as the metrics do on one
    class) is left out. Both ends are NaN if there is only one group, or if most resamples are left out.

    Parameters
    ----------
    statistic : callable
        Takes the row indices of a resample, and returns a float.
    groups : array-like of shape (n_samples,)
        The group of each row.
    confidence : float, default=0.95
        The level of the interval, between 0 and 1.
    n_resamples : int, default=1000
        The number of bootstrap resamples.
    seed : int, default=0
        Seeds the resampling.

    Returns
    -------
    Interval
        The named tuple `(low, high)`.

    Examples
    --------
    >>> import numpy as np
    >>> from toprank.evaluation.intervals import bootstrap_interval
    >>> values = np.array([1.0, 1.0, 3.0, 3.0])
    >>> bootstrap_interval(lambda rows: values[rows].mean(), ["a", "a", "b", "b"])
    Interval(low=1.0, high=3.0)
    """
    check_confidence(confidence)
    _, group_of_row, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return Interval(math.nan, math.nan)
    rows_by_group = np.argsort(group_of_row, kind="stable")
    group_ends = np.cumsum(sizes)
    random = np.random.default_rng(seed)

    values = []
    for _ in range(n_resamples):
        drawn = random.integers(len(sizes), size=len(sizes))
        drawn_ends = np.cumsum(sizes[drawn])
        places = np.arange(drawn_ends[-1]) + np.repeat(group_ends[drawn] - drawn_ends, sizes[drawn])
        try:
            value = statistic(rows_by_group[places])
        except InputError:
            continue
        if not math.isnan(value):
            values.append(value)
    if 2 * len(values) <= n_resamples:
        return Interval(math.nan, math.nan)
    low, high = np.quantile(values, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Interval(float(low), float(high))
