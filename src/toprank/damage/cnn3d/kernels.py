"""A trained kernel machine on the network's features, in NumPy alone."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from toprank.damage.cnn3d.network import Floats
from toprank.damage.ranking.rbf_kernel import rbf_in_place


class KernelName(StrEnum):
    GAUSSIAN = "gaussian"
    LINEAR = "linear"
    QUADRATIC = "quadratic"


@dataclass(frozen=True)
class Kernel:
    """exp(-gamma |x - z|^2), x.z or (gamma x.z + 1)^2."""

    name: KernelName
    gamma: float = 1

    def __call__(self, rows: Floats, columns: Floats) -> Floats:
        return self.of_products(rows @ columns.T, np.square(rows).sum(axis=1), np.square(columns).sum(axis=1))

    def of_products(self, products: Floats, row_squares: Floats, column_squares: Floats) -> Floats:
        """The kernel matrix from dot products and squared norms, which a grid search computes only once."""
        if self.name is KernelName.LINEAR:
            return products
        gamma = np.float32(self.gamma)
        if self.name is KernelName.QUADRATIC:
            return np.square(gamma * products + 1)
        return rbf_in_place(2 * gamma * products, gamma * row_squares, gamma * column_squares)


@dataclass(frozen=True)
class KernelHead:
    """Scores are in standard deviations above the mean of the network's training set."""

    kernel: Kernel
    mean: Floats
    spread: Floats
    support: Floats
    """The support vectors, as standardised features."""
    coefficients: Floats
    offset: float

    def __call__(self, features: Floats) -> Floats:
        gram = self.kernel((features - self.mean) / self.spread, self.support)
        return gram @ self.coefficients + np.float32(self.offset)
