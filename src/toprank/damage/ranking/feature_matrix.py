"""The buildings that are ranked together, with their features standardised over the whole scene."""

from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from toprank.damage.features import BuildingFeatures
from toprank.damage.features.pooling import FEATURES, POST
from toprank.damage.imagery.grid import PIXEL_SIZE

Floats = NDArray[np.float32]

SAMPLE_SIZE = 8000
_NEIGHBOURS = 8
_NEIGHBOUR_METRES = 150
# Channels that hardly ever respond would otherwise be blown up into noise.
_SPREAD_FLOOR = 0.15


class FeatureMatrix:
    """Either the buildings that both dates show, or all that the post image shows.

    Its members are numbered in the order of the store, and `rows` gives the row of the input for each.
    """

    def __init__(self, features: BuildingFeatures, paired: bool) -> None:
        self.features = features
        self.paired = paired
        slots = features.buildings["slot"].to_numpy()
        rows = np.flatnonzero(features.paired if paired else features.seen)
        self.rows = rows[np.argsort(slots[rows])]
        self.slots = slots[self.rows]
        self.width = FEATURES if paired else POST.stop
        self.sample = seeded_sample(np.arange(len(rows)), SAMPLE_SIZE)
        values = self._raw(self.sample)
        self._mean = values.mean(axis=0, dtype=np.float32)
        spread = values.std(axis=0, dtype=np.float32)
        self._spread = np.hypot(spread, max(_SPREAD_FLOOR * float(np.median(spread)), 1e-3))

    def __len__(self) -> int:
        return len(self.rows)

    def standardised(self, members: NDArray[np.intp]) -> Floats:
        return self._standardised(self._raw(members).astype(np.float32))

    def context(self, members: NDArray[np.intp], width: int) -> Floats:
        """The mean of the first `width` features over each member's neighbours."""
        total = np.zeros((len(members), width), np.uint16)
        for neighbour in self.neighbours[members].T:
            total += self._raw(neighbour)[:, :width]
        return self._standardised(np.divide(total, _NEIGHBOURS, dtype=np.float32))

    def project(self, weights: Floats) -> Floats:
        """`features @ weights` for every member, without holding the features in memory."""
        scaled = (weights / self._spread[:, None]).astype(np.float32)
        products = np.empty((len(self), weights.shape[1]), np.float32)
        for part, values in self.features.store.chunks(self.slots):
            products[part] = values[:, : self.width].astype(np.float32) @ scaled
        products -= self._mean @ scaled
        return products

    def nearby(self, values: Floats) -> Floats:
        """The mean of a value over each member's neighbours."""
        total: Floats = sum((values[neighbour] for neighbour in self.neighbours.T), np.zeros_like(values))
        return total / np.float32(_NEIGHBOURS)

    @cached_property
    def neighbours(self) -> NDArray[np.intp]:
        """The nearest members of each. One with too few close by stands in for the missing ones itself."""
        centres = self.features.footprints.centres[self.rows]
        reach = _NEIGHBOUR_METRES / PIXEL_SIZE
        _, nearest = scipy.spatial.cKDTree(centres).query(centres, _NEIGHBOURS + 1, distance_upper_bound=reach)
        return np.where(nearest < len(self), nearest, np.arange(len(self))[:, None])[:, 1:]

    def _raw(self, members: NDArray[np.intp]) -> NDArray[np.uint8]:
        return self.features.store.read(self.slots[members])[:, : self.width]

    def _standardised(self, values: Floats) -> Floats:
        values -= self._mean[: values.shape[1]]
        values /= self._spread[: values.shape[1]]
        return values


def seeded_sample(members: NDArray[np.intp], size: int) -> NDArray[np.intp]:
    """All of them, or this many, in order."""
    return members if len(members) <= size else np.sort(np.random.default_rng(0).choice(members, size, replace=False))


def standard(values: NDArray[np.floating]) -> Floats:
    """Each column with mean 0 and standard deviation 1, or all 0 if it is constant."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    return np.asarray(centred / np.maximum(centred.std(axis=0), 1e-6), np.float32)
