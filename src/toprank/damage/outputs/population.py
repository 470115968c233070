"""People in each area, from a raster of people per pixel such as WorldPop's or GHS-POP."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.io import DatasetReader
from rasterio.windows import Window

from toprank.damage.core import Values
from toprank.damage.imagery.gdal import READ_ERRORS, open_raster
from toprank.damage.imagery.grid import Box, enlarged
from toprank.damage.inputs import LoadedInputs
from toprank.damage.outputs.districts import footprint_points
from toprank.errors import InputError
from toprank.io.files import local_path

_SAMPLES, _MIN_SAMPLES_ACROSS = 4e6, 40
"""Pixels are divided into about this many samples in all, so that those on a border are shared fairly."""
_NEAR_METRES = 500
_MAX_SPLIT, _BLOCK_SAMPLES = 128, 2048


@dataclass(frozen=True)
class Population:
    path: Path

    @classmethod
    def read(cls, source: str | Path, loaded: LoadedInputs) -> "Population":
        population = cls(local_path(source))
        name = population.path.name
        if not population.path.exists():
            raise InputError(f"{source} does not exist. Give `population` a raster file of people per pixel.")
        with population._opened() as raster:
            if raster.crs is None or raster.count != 1:
                raise InputError(f"`population` takes one band of people per pixel, with a CRS. {name} is not that.")
        around = footprint_points(loaded.footprints, loaded.catalogue.scene.grid.crs, most=50).buffer(_NEAR_METRES)
        if np.isnan(population.within(around)).all():
            raise InputError(f"{name} has no values where the buildings are. Check the file, and its CRS.")
        return population

    def within(self, areas: gpd.GeoSeries) -> Values:
        """NaN where the raster has no value. Where areas overlap, people count for the smallest."""
        people, samples = np.zeros((2, len(areas) + 1))
        with self._opened() as raster:
            shapes = areas.to_crs(raster.crs).affine_transform((~raster.transform).to_shapely()).to_numpy()
            shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None
            sizes, tree = np.sqrt(np.nan_to_num(shapely.area(shapes))), shapely.STRtree(shapes)
            across = max(math.sqrt(_SAMPLES / len(areas)), _MIN_SAMPLES_ACROSS)
            split = math.ceil(min(across / max(np.sqrt(np.mean(sizes**2)), 1e-9), _MAX_SPLIT))
            for block in _blocks(shapes, Box(0, 0, *raster.shape), _BLOCK_SAMPLES // split):
                here = tree.query(shapely.box(block.left, block.top, block.right, block.bottom))
                window = Window(block.left, block.top, *block.shape[::-1])
                values = enlarged(raster.read(1, window=window, masked=True).astype(np.float32).filled(np.nan), split)
                owners = rasterize(
                    [(shapes[area], area + 1) for area in here[np.argsort(-sizes[here])].tolist()],
                    values.shape,
                    transform=Affine.translation(block.left, block.top) @ Affine.scale(1 / split),
                    dtype="int32",
                )
                # Negative values mark missing pixels in files that do not declare them.
                known = values >= 0
                people += np.bincount(owners[known], values[known], len(people)) / split**2
                samples += np.bincount(owners[known], minlength=len(people))
        return np.where(samples > 0, people, np.nan)[1:]

    @contextmanager
    def _opened(self) -> Iterator[DatasetReader]:
        try:
            with rasterio.Env(), ExitStack() as stack:
                yield open_raster(str(self.path), stack)
        except READ_ERRORS as error:
            raise InputError(f"Cannot read {self.path.name}. Give `population` a whole raster file.") from error


def _blocks(shapes: np.ndarray, raster: Box, side: int) -> list[Box]:
    """The parts of the raster that the shapes may touch."""
    corners = np.floor(shapely.bounds(shapes[~shapely.is_missing(shapes)])).astype(int).tolist()
    boxes = (Box(top, left, bottom + 1, right + 1).overlap(raster) for left, top, right, bottom in corners)
    squares = {square.overlap(raster) for box in boxes if box for square in box.squares(side)}
    return sorted(square for square in squares if square)
