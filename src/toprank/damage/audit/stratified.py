"""Totals from a stratified sample, with intervals that hold when hits are rare or absent.

The point is the Horvitz-Thompson total. For the upper end, each stratum's unsampled buildings follow a
beta-binomial from its own sample, with a pseudo-count of 0.75 hits in the stratum where that matters most. Their sum
is taken as a scaled beta with the same mean and variance. The lower end is the same with misses. With one stratum
this lies between the mid-p and the exact interval; a normal interval would have no width when nothing is found.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

_TAIL = 0.025
_PSEUDO_COUNT = 0.75
_STEPS = (np.arange(200) + 0.5) / 200

Counts = NDArray[np.intp]


class Figure(NamedTuple):
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float

    def plus(self, exact: float) -> "Figure":
        return Figure(*(part + exact for part in self))

    def at_least(self, floor: float) -> "Figure":
        return Figure(*(max(part, floor) for part in self))

    def over(self, whole: float) -> "Figure":
        return Figure(*(part / whole for part in self))

    def as_counts(self) -> dict[str, float]:
        return {"value": round(float(self.value), 1), "low": int(self.low), "high": int(self.high)}

    def as_shares(self) -> dict[str, float]:
        return {name: round(part, 3) for name, part in self._asdict().items()}


@dataclass(frozen=True)
class Tally:
    """For each stratum: its buildings, how many were drawn, and how many of those were hits."""

    sizes: Counts
    drawn: Counts
    hits: Counts

    def __getitem__(self, strata: slice) -> "Tally":
        return Tally(self.sizes[strata], self.drawn[strata], self.hits[strata])

    @property
    def expected(self) -> NDArray[np.float64]:
        """The hits in each stratum."""
        return np.asarray(self.sizes * self.hits / np.maximum(self.drawn, 1))

    def total(self) -> Figure:
        value, level = float(self.expected.sum()), np.array([1 - _TAIL])
        low = np.floor(self._lower_quantiles(level)[0].round(2))
        high = np.ceil(self._upper_quantiles(level)[0].round(2))
        return Figure(value, float(min(low, np.floor(value))), float(max(high, np.ceil(value))))

    def share_in_first(self, strata: int) -> Figure | None:
        """The share of all hits that lie in the first strata, or None if no hit was seen."""
        if not self.hits.any():
            return None
        top, rest = self[:strata], self[strata:]

        def end(inside: NDArray[np.float64], outside: NDArray[np.float64], level: float) -> float:
            return float(np.quantile(inside[:, None] / np.maximum(inside[:, None] + outside, 1e-9), level))

        value = float(top.expected.sum() / self.expected.sum())
        low = end(top._lower_quantiles(_STEPS), rest._upper_quantiles(_STEPS), _TAIL)
        high = end(top._upper_quantiles(_STEPS), rest._lower_quantiles(_STEPS), 1 - _TAIL)
        return Figure(value, min(low, value), max(high, value))

    def _lower_quantiles(self, levels: NDArray[np.float64]) -> NDArray[np.float64]:
        misses = Tally(self.sizes, self.drawn, self.drawn - self.hits)
        return np.asarray(self.sizes.sum() - misses._upper_quantiles(levels))

    def _upper_quantiles(self, levels: NDArray[np.float64]) -> NDArray[np.float64]:
        """Quantiles of the total, on the pessimistic side. A stratum with no sample may be all hits."""
        certain = self.hits.sum() + self.sizes[self.drawn == 0].sum()
        sampled = (self.drawn > 0) & (self.drawn < self.sizes)
        if not sampled.any():
            return np.full(len(levels), float(certain))
        rest, extra = (self.sizes - self.drawn)[sampled], _PSEUDO_COUNT * np.eye(sampled.sum())
        trials = self.drawn[sampled] + extra
        rate = (self.hits[sampled] + extra) / trials
        mean = (rate @ rest / rest.sum()).clip(1e-9, 1 - 1e-9)
        variance = (rate * (1 - rate) * (trials + rest) / (trials + 1)) @ rest / float(rest.sum()) ** 2
        concentration = np.maximum(mean * (1 - mean) / np.maximum(variance, 1e-15) - 1, 1e-3)
        shapes = mean * concentration, (1 - mean) * concentration
        worst = scipy.special.betaincinv(*shapes, 1 - _TAIL).argmax()
        return np.asarray(certain + rest.sum() * scipy.special.betaincinv(shapes[0][worst], shapes[1][worst], levels))
