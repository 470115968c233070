"""The passes over the imagery: survey it, encode it, and draw its overview."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import rasterio
import shapely
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.core import Status
from toprank.damage.execution.checkpoints import Arrays, checkpointed_map, forget
from toprank.damage.execution.executors import Workers, open_workers
from toprank.damage.features.building_features import BuildingFeatures, Overview
from toprank.damage.features.encoding import (
    LARGE_ROOF,
    NONE,
    OBSERVATION,
    WINDOW,
    WindowJob,
    encode_window,
    shared_encoder,
)
from toprank.damage.features.overview import BLANK, plan_overview, read_overview
from toprank.damage.features.pixel_footprints import PixelFootprints, locate
from toprank.damage.features.store import FeatureStore
from toprank.damage.imagery.catalogue import place
from toprank.damage.imagery.gdal import GDAL_SETTINGS
from toprank.damage.imagery.grid import PIXEL_SIZE, Box, group_by_square
from toprank.damage.imagery.reader import PixelQuality
from toprank.damage.imagery.scene import Scene
from toprank.damage.inputs import LoadedInputs
from toprank.damage.preprocessing.clouds import CLOUD_MARGIN
from toprank.damage.preprocessing.corrections import estimate_corrections
from toprank.damage.preprocessing.image_windows import SURROUNDINGS
from toprank.damage.preprocessing.patch_statistics import PatchJob, patch_statistics
from toprank.damage.workspace import Workspace
from toprank.encoder import ENCODER_VERSION, prefetch
from toprank.errors import InputError
from toprank.progress import Progress

CACHE_VERSION = "2"
"""Raise this whenever the same inputs would give other features."""
_EAST_NORTH = np.array([[0, -1], [1, 0]]) * PIXEL_SIZE
"""Turns (down, right) pixels into (east, north) metres."""
_UNCHANGED, _IDENTICAL = 0.9, 0.9999
_POST_STATUS = [Status.SCORED, Status.CLOUD, Status.UNREADABLE, Status.NO_DATA, Status.OUTSIDE]
_PRE_STATUS = [Status.SCORED, Status.PRE_CLOUD, Status.PRE_UNREADABLE, Status.PRE_NO_DATA, Status.NO_PRE]


def extract(loaded: LoadedInputs, workspace: Workspace, progress: Progress) -> BuildingFeatures:
    """Co-register the imagery, encode it and pool a feature vector for each building. No label is seen."""
    # GDAL's cache limit is global, and without this each thread would lift it again as it finished.
    with open_workers(loaded.inputs.scheduler) as workers, rasterio.Env(**GDAL_SETTINGS):
        return _extract(loaded, workspace, workers, progress)


def _extract(loaded: LoadedInputs, workspace: Workspace, workers: Workers, progress: Progress) -> BuildingFeatures:
    catalogue, given, footprint_shift = loaded.catalogue, loaded.footprints, loaded.footprint_shift
    footprints, places = locate(given.shapes, catalogue.scene.grid)
    if footprint_shift is not None:
        footprints = footprints.moved(np.array(footprint_shift) @ np.linalg.inv(_EAST_NORTH))
    if not _is_covered(catalogue.scene, footprints).any():
        known = places[np.isfinite(places).all(axis=1)]
        where = f"near {place(shapely.Point(np.median(known, axis=0)))}" if len(known) else "without usable geometry"
        raise InputError(
            f"The buildings do not overlap the imagery: they are {where}, and the imagery is near "
            f"{place(catalogue.extent)}. Check the files and their CRS."
        )
    prefetch()

    passes = _Passes(workspace, workers, progress, set())
    scene, offset = passes.survey(catalogue.scene, footprints)
    notes = list(catalogue.notes)
    if footprint_shift is None:
        footprints = footprints.moved(offset)
        east, north = (offset @ _EAST_NORTH + 0.0).tolist()
        footprint_shift = (east, north)
        if offset.any():
            notes.append(
                f"The footprints sit off the roofs, which were looked for {east:g} m east and {north:g} m north of "
                f"them. The outputs keep the footprints as given. --footprint-shift 0,0 turns this off."
            )
    store, findings, slots, area = passes.encode(scene, footprints)
    status = _status(scene, findings, is_placed=~shapely.is_missing(footprints.shapes))
    if (findings["post"] == NONE).all():
        reasons = ", ".join(f"{count:,} {name}" for name, count in pd.Series(status).value_counts().items())
        files = "".join(f" Could not read {path}." for path in sorted(passes.failures)[:3])
        raise InputError(f"The post imagery shows none of the buildings ({reasons}).{files} Check it and its masks.")
    notes += [f"Part of {path} could not be read. Fetch it again and rerun." for path in sorted(passes.failures)]
    notes += _check_dates_differ(findings)
    buildings = pd.DataFrame(
        {
            "id": given.ids,
            "longitude": places[:, 0],
            "latitude": places[:, 1],
            "status": pd.Categorical(status),
            "pre": findings["pre"],
            "post": findings["post"],
            "slot": slots,
        }
    )
    overview = passes.overview(scene, footprints.centres[slots != NONE])
    moments = np.ascontiguousarray(findings["moments"])
    return BuildingFeatures(
        store.path.parent, scene, buildings, footprints, moments, overview, area, footprint_shift, notes
    )


def _check_dates_differ(findings: NDArray[np.void]) -> list[str]:
    """Between two real acquisitions, some building always looks different."""
    post, pre, shared = findings["moments"][(findings["pre"] != NONE) & (findings["post"] != NONE), 0].T
    least_alike = (shared / np.sqrt(np.maximum(post * pre, 1))).min() if len(shared) else 0
    advice = "Check that --pre and --post are not copies of one image."
    if least_alike > _IDENTICAL:
        raise InputError(f"Every building looks exactly the same on both dates. {advice}")
    return [f"No building has changed noticeably, so the order is noise. {advice}"] * bool(least_alike > _UNCHANGED)


def _is_covered(scene: Scene, footprints: PixelFootprints) -> NDArray[np.bool_]:
    """Whether each centre lies within the bounds of a post tile."""
    bounds = np.concatenate([scene.acquisitions[index].tile_bounds for index in scene.preferred("post")])
    x, y = scene.grid.to_metres(footprints.centres[:, ::-1]).T
    return np.asarray(shapely.intersects_xy(shapely.union_all(shapely.box(*bounds.T)), x, y))


def _status(scene: Scene, findings: NDArray[np.void], is_placed: NDArray[np.bool_]) -> NDArray[np.object_]:
    reasons = {}
    for role, names in (("pre", _PRE_STATUS), ("post", _POST_STATUS)):
        ground = findings[f"{role}_ground"]
        if role in scene.unopened:
            # A tile that would not open may be the one that covers them.
            ground = np.where(ground == PixelQuality.OUTSIDE, PixelQuality.UNREADABLE, ground)
        reasons[role] = np.array([name.value for name in names], object)[ground]
    status = np.where(findings["post"] == NONE, reasons["post"], reasons["pre"])
    status[~is_placed] = Status.BAD_GEOMETRY.value
    return np.asarray(status)


def _windows(scene: Scene, footprints: PixelFootprints) -> list[tuple[Box, NDArray[np.intp]]]:
    """The windows and their buildings, in an order that does not depend on the order of the file."""
    rows = np.flatnonzero(_is_covered(scene, footprints))
    rows = rows[np.lexsort((footprints.sizes[rows], *footprints.centres[rows].T))]
    return [(window, rows[members]) for window, members in group_by_square(footprints.centres[rows], WINDOW)]


@dataclass(frozen=True)
class _Passes:
    workspace: Workspace
    workers: Workers
    progress: Progress
    failures: set[str]

    def survey(self, scene: Scene, footprints: PixelFootprints) -> tuple[Scene, NDArray[np.float64]]:
        windows = _windows(scene, footprints)
        folder = self.workspace.entry("survey", CACHE_VERSION, scene.to_json(), footprints.digest)

        def job(number: int) -> PatchJob:
            window, rows = windows[number]
            return PatchJob(scene.within(window), footprints.centres[rows], footprints.shapes[rows])

        sizes = [len(rows) for _, rows in windows]
        results = dict(checkpointed_map(folder, "Aligning", patch_statistics, job, sizes, self.workers, self.progress))
        ordered = [results[number] for number in sorted(results)]
        self.failures.update(path for result in ordered for path in result["failures"].tolist())
        sightings = np.concatenate([result["sightings"] for result in ordered])
        return estimate_corrections(scene, sightings, np.sum([result["fits"] for result in ordered], axis=0))

    def encode(
        self, scene: Scene, footprints: PixelFootprints
    ) -> tuple[FeatureStore, NDArray[np.void], NDArray[np.intp], shapely.Geometry]:
        windows = _windows(scene, footprints)
        sizes = [len(rows) for _, rows in windows]
        starts = np.cumsum([0, *sizes]).tolist()
        depends_on = (ENCODER_VERSION, scene.to_json(), footprints.digest)
        folder = self.workspace.entry("features", CACHE_VERSION, *depends_on)
        store = FeatureStore(folder / "features.bin")
        for number, end in enumerate(starts[1:]):
            if not store.has(end):
                forget(folder, number)
        large = shapely.STRtree(footprints.shapes[footprints.sizes > LARGE_ROOF])

        def job(number: int) -> WindowJob:
            window, rows = windows[number]
            top, left, bottom, right = window.grown(CLOUD_MARGIN)
            roofs = large.geometries[large.query(shapely.box(left, top, right, bottom))]
            nearby = scene.within(window.grown(SURROUNDINGS))
            return WindowJob(nearby, window, footprints.centres[rows], footprints.sizes[rows], roofs)

        def store_features(number: int, result: Arrays) -> None:
            store.write(starts[number], result.pop("features"))

        findings = np.zeros(len(footprints.centres), OBSERVATION)
        findings[["pre", "post", "pre_ground", "post_ground"]] = (
            NONE,
            NONE,
            PixelQuality.OUTSIDE,
            PixelQuality.OUTSIDE,
        )
        slots = np.full(len(footprints.centres), NONE)
        areas = []
        for number, result in checkpointed_map(
            folder, "Comparing buildings", encode_window, job, sizes, self.workers, self.progress, store_features
        ):
            rows = windows[number][1]
            findings[rows], slots[rows] = result["findings"], np.arange(starts[number], starts[number + 1])
            areas.append(shapely.from_wkb(result["analysed"].tobytes()))
            self.failures.update(result["failures"].tolist())
        # Its working memory is over half a gigabyte, which writing a large run's outputs needs.
        shared_encoder.cache_clear()
        return store, findings, slots, shapely.union_all(areas, grid_size=0.01).normalize()

    def overview(self, scene: Scene, centres: NDArray[np.float64]) -> Overview:
        whole, step, jobs = plan_overview(scene, centres)
        folder = self.workspace.entry("overview", CACHE_VERSION, scene.to_json(), centres.tobytes())
        picture = np.full((*whole.shape, 3), BLANK, np.uint8)
        for number, result in checkpointed_map(
            folder, "Drawing the map", read_overview, jobs.__getitem__, [1] * len(jobs), self.workers, self.progress
        ):
            picture[jobs[number].box.inside(whole)] = result["picture"]
        jpeg = io.BytesIO()
        Image.fromarray(picture).save(jpeg, "JPEG", quality=80)
        return Overview(jpeg.getvalue(), Box(*(edge * step for edge in whole)))
