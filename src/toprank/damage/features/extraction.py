"""Feature extraction: from the loaded inputs to a status and a feature vector for each building. No label is seen."""

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Status
from toprank.damage.execution.executors import open_workers
from toprank.damage.features import input_checks
from toprank.damage.features.building_features import BuildingFeatures
from toprank.damage.features.encoding import NONE, OBSERVATION
from toprank.damage.features.parts import Parts
from toprank.damage.features.passes import Passes
from toprank.damage.features.pixel_footprints import PixelFootprints, locate
from toprank.damage.features.pooling import STAGES, FeatureLayout
from toprank.damage.imagery.gdal import GDAL_SETTINGS
from toprank.damage.imagery.grid import CELL, PIXEL_SIZE
from toprank.damage.imagery.reader import PixelQuality
from toprank.damage.imagery.scene import Scene
from toprank.damage.inputs import LoadedInputs
from toprank.damage.preprocessing.built_up import DENSITY
from toprank.damage.preprocessing.coarse_offsets import Offsets
from toprank.damage.preprocessing.coregistration import shifts_at
from toprank.damage.preprocessing.offset_search import MAX_OFFSET
from toprank.damage.workspace import Workspace
from toprank.encoder import prefetch
from toprank.progress import Progress

_EAST_NORTH = np.array([[0, -1], [1, 0]]) * PIXEL_SIZE
"""Turns (down, right) pixels into (east, north) metres."""
_STATUS_OF_QUALITY = {
    PixelQuality.CLOUD: Status.CLOUD,
    PixelQuality.UNREADABLE: Status.UNREADABLE,
    PixelQuality.NO_DATA: Status.NO_DATA,
}


def extract(loaded: LoadedInputs, workspace: Workspace, progress: Progress, stages: int = STAGES) -> BuildingFeatures:
    scene, layout = loaded.catalogue.scene, FeatureLayout(stages)
    footprints, degrees = locate(loaded.footprints.shapes, scene.grid)
    given_shift = (0.0, 0.0) if loaded.inputs.ranks_cells else loaded.footprint_shift
    footprints = footprints.moved(np.array(given_shift or (0, 0)) @ np.linalg.inv(_EAST_NORTH))
    if not _is_covered(scene, footprints.centres).any():
        raise input_checks.no_overlap(degrees, loaded.catalogue.extent)
    prefetch()

    # GDAL's cache limit is global, and without this each thread would lift it again as it finished.
    with open_workers(loaded.inputs.scheduler) as workers, rasterio.Env(**GDAL_SETTINGS):
        passes = Passes(workspace, workers, progress)
        offsets, scene, parts = _coregister(
            passes, scene, footprints, not loaded.inputs.ranks_cells, given_shift is None
        )
        footprints = footprints.moved(offsets.footprints)
        folder, observations, analysed_area = passes.encode(scene, layout, parts, footprints, offsets.footprints)

        buildings = _observed(scene, parts, observations, is_placed=~shapely.is_missing(footprints.shapes))
        input_checks.require_some_seen(buildings["status"], passes.failures)
        exemplars = passes.exemplars(scene, layout, parts, observations)
        overview, uncovered = passes.overview(scene, parts.centres)

    east, north = given_shift or (offsets.footprints @ _EAST_NORTH + 0.0).tolist()
    buildings.insert(0, "id", loaded.footprints.ids)
    buildings.insert(1, "longitude", degrees[:, 0])
    buildings.insert(2, "latitude", degrees[:, 1])
    if loaded.inputs.ranks_cells:
        buildings[DENSITY] = loaded.footprints.table[DENSITY]
    uncovered = _within_area(uncovered, loaded)
    notes, alarms = input_checks.review(offsets, (east, north), parts, observations, passes.failures)
    notes += input_checks.uncovered_notes(uncovered, analysed_area)
    return BuildingFeatures(
        folder,
        scene,
        buildings,
        footprints,
        parts,
        observations,
        layout,
        exemplars,
        overview,
        analysed_area,
        uncovered,
        (east, north),
        loaded.catalogue.notes + notes,
        alarms,
    )


def _coregister(
    passes: Passes, scene: Scene, footprints: PixelFootprints, has_outlines: bool, move_footprints: bool
) -> tuple[Offsets, Scene, Parts]:
    """Coarsely on a sample, then finely. Where ground stays unmatched, both are repeated with that ground searched."""
    near = np.flatnonzero(_is_covered(scene, footprints.centres, MAX_OFFSET))
    unmatched = np.empty((0, 2))
    for _ in range(2):
        offsets = passes.find_offsets(scene, footprints, near, unmatched, has_outlines, move_footprints)
        parts = Parts.of(footprints.moved(offsets.footprints))
        parts = parts[_is_covered(offsets.scene, parts.centres, CELL)].in_windows()
        corrected = passes.estimate_corrections(offsets, parts)
        if not len(unmatched := np.concatenate([acquisition.unmatched for acquisition in corrected.acquisitions])):
            break
    return offsets, corrected, parts


def _within_area(uncovered: shapely.Geometry, loaded: LoadedInputs) -> shapely.Geometry:
    """Ground that the user left out is not missing, and cells leave out nothing that is built up."""
    if loaded.inputs.ranks_cells:
        return shapely.MultiPolygon()
    if loaded.area is None:
        return uncovered
    return (
        uncovered
        & gpd.GeoSeries([loaded.area], crs="EPSG:4326").to_crs(loaded.catalogue.scene.grid.crs).make_valid()[0]
    )


def _is_covered(scene: Scene, centres: NDArray[np.float64], margin: float = 0) -> NDArray[np.bool_]:
    """Whether each centre lies within the bounds of a post tile, or within `margin` pixels of them."""
    covered, placed = np.zeros(len(centres), bool), np.isfinite(centres).all(axis=1)
    for acquisition in (scene.acquisitions[index] for index in scene.preferred("post")):
        bounds = acquisition.tile_bounds + np.array([-1, -1, 1, 1]) * margin * PIXEL_SIZE
        outline, waiting = shapely.union_all(shapely.box(*bounds.T)), np.flatnonzero(placed & ~covered)
        for shifts in (0, shifts_at(acquisition.shifts, centres[waiting])):
            covered[waiting] |= shapely.intersects_xy(
                outline, *scene.grid.to_metres((centres[waiting] + shifts)[:, ::-1]).T
            )
    return covered


def _observed(scene: Scene, parts: Parts, observations: NDArray[np.void], is_placed: NDArray[np.bool_]) -> pd.DataFrame:
    """Each building's status and acquisitions, which are those of its best seen part."""
    best = np.zeros(len(is_placed), OBSERVATION)
    best[["pre", "post", "quality"]] = (NONE, NONE, PixelQuality.OUTSIDE)
    order = np.lexsort(
        (-observations["quality"].astype(int), observations["pre"] != NONE, observations["post"] != NONE)
    )
    best[parts.building[order]] = observations[order]
    # A tile that would not open may be the one that covers them.
    status = np.full(len(best), Status.UNREADABLE if "post" in scene.unopened else Status.OUTSIDE, object)
    for quality, word in _STATUS_OF_QUALITY.items():
        status[best["quality"] == quality] = word
    is_seen = best["post"] != NONE
    status[best["is_old_image"]] = Status.OLD_IMAGE
    status[is_seen] = Status.POST_ONLY
    status[is_seen & (best["pre"] != NONE)] = Status.SCORED
    status[~is_placed] = Status.BAD_GEOMETRY
    return pd.DataFrame(
        {"status": pd.Categorical(status).rename_categories(str), "pre": best["pre"], "post": best["post"]}
    )
