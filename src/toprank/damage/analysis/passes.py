"""The passes over the imagery: survey it, encode it, and draw its overview."""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image

from toprank.damage.analysis.executors import Workers
from toprank.damage.analysis.journal import Arrays, forget, journaled
from toprank.damage.analysis.result import Analysis, Overview
from toprank.damage.analysis.sites import Sites, locate
from toprank.damage.analysis.store import FeatureStore
from toprank.damage.analysis.windows import FINDING, LARGE_ROOF, NONE, WINDOW, WindowJob, encode_window, shared_encoder
from toprank.damage.imagery.calibration import calibrate
from toprank.damage.imagery.catalogue import Catalogue, place
from toprank.damage.imagery.clouds import CLOUD_MARGIN
from toprank.damage.imagery.grid import PIXEL_SIZE, Box, group_by_square
from toprank.damage.imagery.overview import BLANK, plan_overview, read_overview
from toprank.damage.imagery.rasters import Ground
from toprank.damage.imagery.scene import Scene
from toprank.damage.imagery.survey import SurveyJob, survey_window
from toprank.damage.imagery.views import SURROUNDINGS
from toprank.damage.status import Status
from toprank.damage.vectors import Footprints
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress
from toprank.vision import ENCODER_VERSION, prefetch

CACHE_VERSION = "2"
"""Raise this whenever the same inputs would give other features."""
_EAST_NORTH = np.array([[0, -1], [1, 0]]) * PIXEL_SIZE
"""Turns (down, right) pixels into (east, north) metres."""
_UNCHANGED, _IDENTICAL = 0.9, 0.9999
_POST_STATUS = [Status.SCORED, Status.CLOUD, Status.UNREADABLE, Status.NO_DATA, Status.OUTSIDE]
_PRE_STATUS = [Status.SCORED, Status.PRE_CLOUD, Status.PRE_UNREADABLE, Status.PRE_NO_DATA, Status.NO_PRE]


def analyse(
    catalogue: Catalogue,
    footprints: Footprints,
    footprint_shift: tuple[float, float] | None,
    workspace: Workspace,
    workers: Workers,
    progress: Progress,
) -> Analysis:
    """`footprint_shift` is the metres east and north to the roofs, or None to measure it."""
    sites, places = locate(footprints.shapes, catalogue.scene.grid)
    if footprint_shift is not None:
        sites = sites.moved(np.array(footprint_shift) @ np.linalg.inv(_EAST_NORTH))
    if not _is_covered(catalogue.scene, sites).any():
        known = places[np.isfinite(places).all(axis=1)]
        where = f"near {place(shapely.Point(np.median(known, axis=0)))}" if len(known) else "without usable geometry"
        raise InputError(
            f"The buildings do not overlap the imagery: they are {where}, and the imagery is near "
            f"{place(catalogue.extent)}. Check the files and their CRS."
        )
    prefetch()

    passes = _Passes(workspace, workers, progress, set())
    scene, offset = passes.survey(catalogue.scene, sites)
    notes = list(catalogue.notes)
    if footprint_shift is None:
        sites = sites.moved(offset)
        east, north = (offset @ _EAST_NORTH + 0.0).tolist()
        footprint_shift = (east, north)
        if offset.any():
            notes.append(
                f"The footprints sit off the roofs, which were looked for {east:g} m east and {north:g} m north of "
                f"them. The outputs keep the footprints as given. --footprint-shift 0,0 turns this off."
            )
    store, findings, slots, area = passes.encode(scene, sites)
    status = _status(scene, findings, is_placed=~shapely.is_missing(sites.shapes))
    if (findings["post"] == NONE).all():
        reasons = ", ".join(f"{count:,} {name}" for name, count in pd.Series(status).value_counts().items())
        files = "".join(f" Could not read {path}." for path in sorted(passes.failures)[:3])
        raise InputError(f"The post imagery shows none of the buildings ({reasons}).{files} Check it and its masks.")
    notes += [f"Part of {path} could not be read. Fetch it again and rerun." for path in sorted(passes.failures)]
    notes += _check_dates_differ(findings)
    buildings = pd.DataFrame(
        {
            "id": footprints.ids,
            "longitude": places[:, 0],
            "latitude": places[:, 1],
            "status": pd.Categorical(status),
            "pre": findings["pre"],
            "post": findings["post"],
            "slot": slots,
        }
    )
    overview = passes.overview(scene, sites.centres[slots != NONE])
    moments = np.ascontiguousarray(findings["moments"])
    return Analysis(store.path.parent, scene, buildings, sites, moments, overview, area, footprint_shift, notes)


def _check_dates_differ(findings: NDArray[np.void]) -> list[str]:
    """Between two real acquisitions, some building always looks different."""
    post, pre, shared = findings["moments"][(findings["pre"] != NONE) & (findings["post"] != NONE), 0].T
    least_alike = (shared / np.sqrt(np.maximum(post * pre, 1))).min() if len(shared) else 0
    advice = "Check that --pre and --post are not copies of one image."
    if least_alike > _IDENTICAL:
        raise InputError(f"Every building looks exactly the same on both dates. {advice}")
    return [f"No building has changed noticeably, so the order is noise. {advice}"] * bool(least_alike > _UNCHANGED)


def _is_covered(scene: Scene, sites: Sites) -> NDArray[np.bool_]:
    """Whether each centre lies within the bounds of a post tile."""
    bounds = np.concatenate([scene.acquisitions[index].tile_bounds for index in scene.preferred("post")])
    x, y = scene.grid.to_metres(sites.centres[:, ::-1]).T
    return np.asarray(shapely.intersects_xy(shapely.union_all(shapely.box(*bounds.T)), x, y))


def _status(scene: Scene, findings: NDArray[np.void], is_placed: NDArray[np.bool_]) -> NDArray[np.object_]:
    reasons = {}
    for role, names in (("pre", _PRE_STATUS), ("post", _POST_STATUS)):
        ground = findings[f"{role}_ground"]
        if role in scene.unopened:
            # A tile that would not open may be the one that covers them.
            ground = np.where(ground == Ground.OUTSIDE, Ground.UNREADABLE, ground)
        reasons[role] = np.array([name.value for name in names], object)[ground]
    status = np.where(findings["post"] == NONE, reasons["post"], reasons["pre"])
    status[~is_placed] = Status.BAD_GEOMETRY.value
    return np.asarray(status)


def _windows(scene: Scene, sites: Sites) -> list[tuple[Box, NDArray[np.intp]]]:
    """The windows and their buildings, in an order that does not depend on the order of the file."""
    rows = np.flatnonzero(_is_covered(scene, sites))
    rows = rows[np.lexsort((sites.sizes[rows], *sites.centres[rows].T))]
    return [(window, rows[members]) for window, members in group_by_square(sites.centres[rows], WINDOW)]


@dataclass(frozen=True)
class _Passes:
    workspace: Workspace
    workers: Workers
    progress: Progress
    failures: set[str]

    def survey(self, scene: Scene, sites: Sites) -> tuple[Scene, NDArray[np.float64]]:
        windows = _windows(scene, sites)
        folder = self.workspace.entry("survey", CACHE_VERSION, scene.to_json(), sites.digest)

        def job(number: int) -> SurveyJob:
            window, rows = windows[number]
            return SurveyJob(scene.within(window), sites.centres[rows], sites.shapes[rows])

        sizes = [len(rows) for _, rows in windows]
        results = dict(journaled(folder, "Aligning", survey_window, job, sizes, self.workers, self.progress))
        ordered = [results[number] for number in sorted(results)]
        self.failures.update(path for result in ordered for path in result["failures"].tolist())
        sightings = np.concatenate([result["sightings"] for result in ordered])
        return calibrate(scene, sightings, np.sum([result["fits"] for result in ordered], axis=0))

    def encode(
        self, scene: Scene, sites: Sites
    ) -> tuple[FeatureStore, NDArray[np.void], NDArray[np.intp], shapely.Geometry]:
        windows = _windows(scene, sites)
        sizes = [len(rows) for _, rows in windows]
        starts = np.cumsum([0, *sizes]).tolist()
        depends_on = (ENCODER_VERSION, scene.to_json(), sites.digest)
        folder = self.workspace.entry("features", CACHE_VERSION, *depends_on)
        store = FeatureStore(folder / "features.bin")
        for number, end in enumerate(starts[1:]):
            if not store.has(end):
                forget(folder, number)
        large = shapely.STRtree(sites.shapes[sites.sizes > LARGE_ROOF])

        def job(number: int) -> WindowJob:
            window, rows = windows[number]
            top, left, bottom, right = window.grown(CLOUD_MARGIN)
            roofs = large.geometries[large.query(shapely.box(left, top, right, bottom))]
            nearby = scene.within(window.grown(SURROUNDINGS))
            return WindowJob(nearby, window, sites.centres[rows], sites.sizes[rows], roofs)

        def store_features(number: int, result: Arrays) -> None:
            store.write(starts[number], result.pop("features"))

        findings = np.zeros(len(sites.centres), FINDING)
        findings[["pre", "post", "pre_ground", "post_ground"]] = (NONE, NONE, Ground.OUTSIDE, Ground.OUTSIDE)
        slots = np.full(len(sites.centres), NONE)
        areas = []
        for number, result in journaled(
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
        for number, result in journaled(
            folder, "Drawing the map", read_overview, jobs.__getitem__, [1] * len(jobs), self.workers, self.progress
        ):
            picture[jobs[number].box.inside(whole)] = result["picture"]
        jpeg = io.BytesIO()
        Image.fromarray(picture).save(jpeg, "JPEG", quality=80)
        return Overview(jpeg.getvalue(), Box(*(edge * step for edge in whole)))
