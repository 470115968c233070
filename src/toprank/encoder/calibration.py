"""Fixed generated pictures on which the encoder's integer ranges are measured."""

import numpy as np
from numpy.typing import NDArray


def dead_leaves(count: int, size: int) -> NDArray[np.uint8]:
    """Overlapping rectangles of power-law sizes, which have the edges and scales of photographs."""
    # Of NumPy's generators, only this one promises the same numbers in every version.
    random = np.random.RandomState(0)
    rows, columns = np.mgrid[:size, :size]
    pictures = np.full((count, size, size, 3), 128.0)
    for picture in pictures:
        saturation = random.uniform(5, 45)
        for radius in np.sort(np.minimum(2 / random.uniform(size=250) ** 0.8, size / 2))[::-1]:
            row, column, angle = random.uniform(0, [size, size, np.pi])
            along = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
            across = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
            leaf = (np.abs(along) < radius) & (np.abs(across) < radius * random.uniform(0.2, 1))
            picture[leaf] = random.uniform(10, 245) + random.normal(0, saturation, 3)
        picture += random.normal(0, 3, picture.shape)
    return pictures.clip(0, 255).astype(np.uint8)
