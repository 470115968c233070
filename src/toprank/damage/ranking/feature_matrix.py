"""The parts of buildings that are ranked together, with their features standardised over the whole scene."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pooling import POST, PRE, Floats
from toprank.damage.imagery.grid import PIXEL_SIZE

SAMPLE_SIZE = 8000
_CHUNK_ROWS = 512
"""As floats, these stay in the processor's cache."""
_PROJECTED_ROWS = 2048
_NEIGHBOURS = 8
_NEIGHBOUR_METRES = 150
# Channels that hardly ever respond would otherwise be blown up into noise.
_SPREAD_FLOOR = 0.15


class FeatureMatrix:
    """Its members are either the parts that both dates show, or all that the post image shows."""

    def __init__(self, features: BuildingFeatures, paired: bool) -> None:
        self.features = features
        self.paired = paired
        self.parts = np.flatnonzero(features.paired_parts if paired else features.seen_parts)
        """The position of each member among the parts."""
        self.width = PRE.stop if paired else POST.stop
        """The columns that the scene's own rankers use."""
        self.sample = seeded_sample(np.arange(len(self)), SAMPLE_SIZE)
        values = self._raw(self.sample)
        self._mean, spread = values.mean(axis=0), values.std(axis=0)
        self.spread = np.hypot(spread, max(_SPREAD_FLOOR * float(np.median(spread[: self.width])), 1e-3))

    def __len__(self) -> int:
        return len(self.parts)

    def standardised(self, members: NDArray[np.intp]) -> Floats:
        values = self._raw(members)
        values -= self._mean
        values /= self.spread
        return values

    def context(self, members: NDArray[np.intp]) -> Floats:
        """The mean of the standardised features over each member's neighbours."""
        means = np.empty((len(members), len(self._mean)), np.float32)
        for start in range(0, len(members), _CHUNK_ROWS):
            needed, position = np.unique(self.neighbours[members[start : start + _CHUNK_ROWS]], return_inverse=True)
            means[start : start + _CHUNK_ROWS] = _mean_of(self.standardised(needed.astype(np.intp)), position)
        return means

    def chunks(self, size: int = _CHUNK_ROWS) -> Iterator[NDArray[np.intp]]:
        """All the members, a few at a time."""
        return (np.arange(start, min(start + size, len(self))) for start in range(0, len(self), size))

    def project(self, own: Floats, context: Floats) -> Floats:
        """Weights on the first columns of every member's features and of its neighbours' mean, applied in one pass."""
        width, outputs = own.shape
        scaled = (np.hstack([own, context]) / self.spread[:width, None]).astype(np.float32)
        offset = self._mean[:width] @ (scaled[:, :outputs] + scaled[:, outputs:])
        products = np.empty((len(self), outputs), np.float32)
        for members in self.chunks(_PROJECTED_ROWS):
            # Members are in the order of the ground, so most of their neighbours are among them.
            needed, position = np.unique(np.c_[members, self.neighbours[members]], return_inverse=True)
            of_itself, for_neighbours = np.split(self._raw(needed)[:, :width] @ scaled, 2, axis=1)
            products[members] = of_itself[position[:, 0]] + _mean_of(for_neighbours, position[:, 1:]) - offset
        return products

    def nearby(self, values: Floats) -> Floats:
        """The mean of a value over each member's neighbours."""
        return _mean_of(values, self.neighbours)

    @cached_property
    def neighbours(self) -> NDArray[np.int32]:
        """The nearest members of each. One with too few close by stands in for the missing ones itself."""
        centres = self.features.parts.centres[self.parts]
        reach = _NEIGHBOUR_METRES / PIXEL_SIZE
        _, nearest = scipy.spatial.cKDTree(centres).query(centres, _NEIGHBOURS + 1, distance_upper_bound=reach)
        return np.where(nearest < len(self), nearest, np.arange(len(self))[:, None])[:, 1:].astype(np.int32)

    def _raw(self, members: NDArray[np.intp]) -> Floats:
        return self.features.read(self.parts[members])


def _mean_of(values: Floats, positions: NDArray[np.integer]) -> Floats:
    """Of the values at each row of positions."""
    total: Floats = sum((values[each] for each in positions.T[1:]), values[positions[:, 0]])
    return total / np.float32(positions.shape[1])


def seeded_sample(members: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """All of them, or this many, in order."""
    return members if len(members) <= size else np.sort(np.random.default_rng(0).choice(members, size, replace=False))


def standard(values: NDArray[np.floating]) -> Floats:
    """Each column with mean 0 and standard deviation 1, or all 0 if it is constant."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-6), np.float32)
