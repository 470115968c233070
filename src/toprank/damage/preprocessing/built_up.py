"""Square cells that stand in for footprints."""

import geopandas as gpd
import numpy as np
import shapely

from toprank.damage.imagery.scene import Scene
from toprank.damage.workspace import Workspace
from toprank.progress import Progress

CELL_METRES = 20


def built_up_cells(scene: Scene, workspace: Workspace, scheduler: str | None, progress: Progress) -> gpd.GeoDataFrame:
    bounds = np.concatenate([scene.acquisitions[index].tile_bounds for index in scene.preferred("post")])
    low, high = bounds[:, :2].min(axis=0) // CELL_METRES, bounds[:, 2:].max(axis=0) // CELL_METRES
    east, north = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1) * CELL_METRES
    return gpd.GeoDataFrame(
        geometry=shapely.box(east, north, east + CELL_METRES, north + CELL_METRES), crs=scene.grid.crs
    )
