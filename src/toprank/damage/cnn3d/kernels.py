"""A trained kernel machine on the network's features, in NumPy alone."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from toprank.damage.cnn3d.network import Floats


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
        if self.name is KernelName.QUADRATIC:
            return np.square(np.float32(self.gamma) * products + 1)
        exponents = np.float32(self.gamma) * (2 * products - (row_squares[:, None] + column_squares))
        # Smaller values would be subnormal numbers, which are slow.
        return np.exp(exponents.clip(-60, 0, out=exponents), out=exponents)


@dataclass(frozen=True)
class KernelHead:
    """Scores are in standard deviations above the mean of the buildings that the network learned from."""

    kernel: Kernel
    mean: Floats
    spread: Floats
    support: Floats
    """The standardised features of the training buildings that count."""
    coefficients: Floats
    offset: float

    def __call__(self, features: Floats) -> Floats:
        similarities = self.kernel((features - self.mean) / self.spread, self.support)
        return similarities @ self.coefficients + np.float32(self.offset)
