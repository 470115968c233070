"""One raster file, as the reader needs to know it."""

from dataclasses import dataclass

from toprank.damage.imagery.grid import Bounds


@dataclass(frozen=True)
class Tile:
    path: str
    """For `open_raster`. It holds no password or signature, so it can be shown and stored."""
    crs: str
    bounds: Bounds
    """In the metres of the grid."""
    bands: tuple[int, ...]
    """Red, green and blue, or one grey or palette band. In a cloud mask, the bands that flag cloud."""
    version: str
    """Changes whenever the file does."""
    masked: bool = False
    """Whether GDAL's mask is to be read."""
    alpha: int | None = None
    """The band of transparency. Near infrared that is tagged as alpha is not one."""
    cloud_from: float = 1
    """In a cloud mask, the lowest value that means cloud."""
    in_large_scene: bool = False
    """GDAL leaks 6 kB for each JPEG block that it decodes at a fraction of its size, which a large scene must avoid."""
