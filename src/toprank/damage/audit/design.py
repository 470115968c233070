"""How an audit's sample is spread over the ranking."""

import numpy as np
from numpy.typing import NDArray

STRATUM_ENDS = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.65, 1])
"""Where each stratum ends, as a share of the ranking."""
TOP_SHARES = (0.05, 0.1, 0.2)
"""The tops whose precision and recall are estimated. They are the first one, two and three strata."""
MIN_AUDIT_SIZE = 10
# A steeper fall would suit a good ranking better, and leave a poor one or a quiet district with wide intervals.
_DENSITY = np.array([3, 3, 3, 2.3, 1.7, 1.2, 1])


def strata_by_rank(count: int) -> NDArray[np.intp]:
    """The stratum of each of `count` buildings, in the order of their ranks."""
    return np.searchsorted(np.ceil((STRATUM_ENDS * count).round(6)), np.arange(count), side="right")


def allocate(sizes: NDArray[np.intp], total: int) -> NDArray[np.intp]:
    """How many to draw from strata of these sizes: one from each, and the rest in proportion to size and density."""
    stratum = np.repeat(np.arange(len(sizes)), np.minimum(sizes, total))
    drawn_before = np.arange(len(stratum)) - np.searchsorted(stratum, stratum)
    turns = np.argsort(drawn_before / (sizes * _DENSITY)[stratum], kind="stable")[:total]
    return np.bincount(stratum[turns], minlength=len(sizes))


def draw(strata: NDArray[np.intp], total: int, random: np.random.Generator) -> NDArray[np.intp]:
    """Positions in `strata`, shuffled so that their order gives no score away."""
    counts = allocate(np.bincount(strata, minlength=len(STRATUM_ENDS)), total)
    parts = [random.choice(np.flatnonzero(strata == each), count, replace=False) for each, count in enumerate(counts)]
    return random.permutation(np.concatenate(parts))
