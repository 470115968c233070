"""The passes over the imagery. Each is a pure function of one window, run on the workers and checkpointed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Rows
from toprank.damage.execution.checkpoints import Arrays, checkpointed_map, forget
from toprank.damage.execution.executors import Workers
from toprank.damage.features.building_features import STORE_FILE
from toprank.damage.features.encoding import (
    LARGE_ROOF,
    NONE,
    OBSERVATION,
    WINDOW,
    WindowJob,
    encode_window,
    shared_encoder,
)
from toprank.damage.features.exemplars import ExemplarJob, encode_exemplars
from toprank.damage.features.overview import Overview, OverviewPlan, read_overview
from toprank.damage.features.parts import Parts
from toprank.damage.features.pixel_footprints import PixelFootprints
from toprank.damage.features.pooling import FeatureLayout
from toprank.damage.features.store import FeatureStore
from toprank.damage.imagery.grid import Box, group_by_square
from toprank.damage.imagery.scene import Scene
from toprank.damage.preprocessing.clouds import CLOUD_MARGIN
from toprank.damage.preprocessing.coarse_offsets import Offsets, solve_offsets
from toprank.damage.preprocessing.corrections import estimate_corrections
from toprank.damage.preprocessing.image_windows import SURROUNDINGS
from toprank.damage.preprocessing.offset_search import plan_search, search_window
from toprank.damage.preprocessing.patch_statistics import PATCH_STATISTICS, PatchJob, patch_statistics
from toprank.damage.workspace import Workspace
from toprank.encoder import ENCODER_VERSION
from toprank.progress import Progress

CACHE_VERSION = "3"
"""Raise this whenever the same inputs would give other features."""
_EXEMPLARS, _EXEMPLAR_JOBS = 96, 4

Job = TypeVar("Job")


@dataclass(frozen=True)
class Passes:
    workspace: Workspace
    workers: Workers
    progress: Progress
    failures: set[str] = field(default_factory=set)
    """The files that could not be read in full."""

    def find_offsets(
        self,
        scene: Scene,
        footprints: PixelFootprints,
        rows: Rows,
        doubtful: NDArray[np.float64],
        has_outlines: bool,
        move_footprints: bool,
    ) -> Offsets:
        centres, shapes = (
            footprints.centres[rows],
            footprints.shapes[rows] if has_outlines else np.full(len(rows), None),
        )
        jobs = plan_search(scene, centres, shapes, WINDOW, doubtful)
        folder = self._entry("offsets", scene, footprints.digest, doubtful.tobytes(), str(has_outlines))
        results = self._map(
            folder, "Locating the images", search_window, jobs.__getitem__, [len(job.blocks) for job in jobs]
        )
        return solve_offsets(scene, (result for _, result in results), centres, move_footprints)

    def estimate_corrections(self, offsets: Offsets, parts: Parts) -> Scene:
        scene, windows = offsets.scene, list(group_by_square(parts.centres, WINDOW))

        def job(number: int) -> PatchJob:
            window, members = windows[number]
            return PatchJob(scene.within(window.grown(SURROUNDINGS)), parts.centres[members])

        folder, sizes = self._entry("patches", scene, parts.centres.tobytes()), [len(members) for _, members in windows]
        results = dict(self._map(folder, "Co-registering", patch_statistics, job, sizes))
        statistics = [results[number]["statistics"] for number in sorted(results)]
        return estimate_corrections(offsets, np.concatenate([np.empty(0, PATCH_STATISTICS), *statistics]))

    def encode(
        self,
        scene: Scene,
        layout: FeatureLayout,
        parts: Parts,
        footprints: PixelFootprints,
        footprint_offset: NDArray[np.float64],
    ) -> tuple[Path, NDArray[np.void], shapely.Geometry]:
        """The folder of the features, each part's observation, and the analysed ground."""
        windows = list(group_by_square(parts.centres, WINDOW))
        folder = self._entry(
            "features", scene, ENCODER_VERSION, str(layout.stages), footprints.digest, footprint_offset.tobytes()
        )
        store = FeatureStore(folder / STORE_FILE, layout.width)
        for number, (_, members) in enumerate(windows):
            if not store.has(members[-1] + 1):
                forget(folder, number)
        large = shapely.STRtree(footprints.shapes[footprints.sizes > LARGE_ROOF])

        def job(number: int) -> WindowJob:
            window, members = windows[number]
            top, left, bottom, right = window.grown(CLOUD_MARGIN)
            roofs = large.geometries[large.query(shapely.box(left, top, right, bottom))]
            return WindowJob(
                scene.within(window.grown(SURROUNDINGS)),
                layout,
                window,
                parts.centres[members],
                parts.sizes[members],
                footprint_offset,
                roofs,
            )

        def store_features(number: int, result: Arrays) -> None:
            store.write(windows[number][1][0], result.pop("features"))

        observations, areas = np.zeros(len(parts), OBSERVATION), []
        sizes = [len(members) for _, members in windows]
        for number, result in self._map(folder, "Extracting features", encode_window, job, sizes, store_features):
            observations[windows[number][1]] = result["observations"]
            areas.append(shapely.from_wkb(result["analysed"].tobytes()))
        return folder, observations, shapely.union_all(areas, grid_size=0.01).normalize()

    def exemplars(self, scene: Scene, layout: FeatureLayout, parts: Parts, observations: NDArray[np.void]) -> Arrays:
        seen = observations["post"] != NONE
        is_grey = observations["is_grey"][seen]
        candidates = np.flatnonzero(seen)[is_grey == is_grey.all()]
        chosen = candidates[np.linspace(0, len(candidates) - 1, _EXEMPLARS).astype(int)]

        def alone(part: int) -> Scene:
            acquisition = scene.acquisitions[observations["post"][part]]
            return replace(scene, acquisitions=(acquisition,)).within(Box.around(parts.centres[[part]], SURROUNDINGS))

        def job(number: int) -> ExemplarJob:
            own, has_both = chosen[number::_EXEMPLAR_JOBS], bool(is_grey.any() and not is_grey.all())
            return ExemplarJob(
                list(map(alone, own)),
                parts.centres[own],
                parts.sizes[own],
                layout,
                bool(is_grey.all()),
                has_both,
                seed=number,
            )

        sample = parts.centres[chosen].tobytes() + parts.sizes[chosen].tobytes() + observations[chosen].tobytes()
        folder = self._entry("exemplars", scene, ENCODER_VERSION, str(layout.stages), sample, is_grey.tobytes())
        results = dict(self._map(folder, "Generating rubble", encode_exemplars, job, [1] * _EXEMPLAR_JOBS))
        # Its working memory is over half a gigabyte, which writing a large run's outputs needs.
        shared_encoder.cache_clear()
        return {
            name: np.mean([results[number][name] for number in sorted(results)], axis=0)
            for name in ("rubble", "grey_offset")
        }

    def overview(self, scene: Scene, centres: NDArray[np.float64]) -> tuple[Overview, shapely.Geometry]:
        plan, folder = OverviewPlan.of(scene, centres), self._entry("overview", scene, centres.tobytes())
        return plan.assemble(
            self._map(folder, "Drawing the map", read_overview, plan.jobs.__getitem__, [1] * len(plan.jobs))
        )

    def _entry(self, kind: str, scene: Scene, *depends_on: str | bytes) -> Path:
        return self.workspace.entry(kind, CACHE_VERSION, scene.to_json(), *depends_on)

    def _map(
        self,
        folder: Path,
        step: str,
        function: Callable[[Job], Arrays],
        job: Callable[[int], Job],
        sizes: list[int],
        before_recording: Callable[[int, Arrays], None] = lambda number, result: None,
    ) -> Iterator[tuple[int, Arrays]]:
        for number, result in checkpointed_map(
            folder, step, function, job, sizes, self.workers, self.progress, before_recording
        ):
            self.failures.update(result["failures"].tolist())
            yield number, result
