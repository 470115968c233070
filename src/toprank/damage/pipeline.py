"""A whole run, from the user's inputs to the files in RUN."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np

from toprank.damage.audit.audits import Audits
from toprank.damage.audit.count import estimate
from toprank.damage.features import BuildingFeatures, extract
from toprank.damage.inputs import Inputs, LoadedInputs
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.merging import FileLabels, TrainingLabels, merge_labels
from toprank.damage.labels.run_state import RunState
from toprank.damage.labels.store import LabelStore
from toprank.damage.methods import Method, Ranking
from toprank.damage.outputs.districts import Districts, read_districts
from toprank.damage.outputs.layers import building_layer
from toprank.damage.outputs.report import damage_pages
from toprank.damage.outputs.run_outputs import RUN_FILES, RunOutputs
from toprank.damage.outputs.summary import summarise
from toprank.damage.sources.files import without_secrets
from toprank.damage.vectors.sources import name_of
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress

_MAX_PRINTED = 1000
_MIN_CELL_METRES, _MAX_CELL_METRES = 20, 100_000


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The arguments of `rank_damage` that shape the outputs and change no score."""

    title: str | None
    districts: str | Path | gpd.GeoDataFrame | None
    district_field: str | None
    districts_layer: str | None
    cell: int | None
    top: int

    def __post_init__(self) -> None:
        if not 1 <= self.top <= _MAX_PRINTED:
            raise InputError(f"`top` takes a number of buildings from 1 to {_MAX_PRINTED:,}. Got {self.top}.")
        if self.cell is not None and not _MIN_CELL_METRES <= self.cell <= _MAX_CELL_METRES:
            raise InputError(f"`cell` takes metres from {_MIN_CELL_METRES} to {_MAX_CELL_METRES:,}. Got {self.cell}.")
        if self.districts is None and (self.district_field or self.districts_layer):
            raise InputError(
                "`district_field` and `districts_layer` describe a file of districts. Give `districts` too."
            )

    def read_districts(self, loaded: LoadedInputs) -> Districts | None:
        if self.districts is None:
            return None
        return read_districts(
            self.districts, loaded.footprints, self.district_field, self.districts_layer, loaded.inputs.crs
        )


@dataclass(frozen=True)
class DamageResult:
    out: Path
    buildings: gpd.GeoDataFrame
    """What `buildings.gpkg` holds, sorted by rank."""
    summary: dict[str, Any]
    """What `summary.json` holds."""
    grid: gpd.GeoDataFrame
    districts: gpd.GeoDataFrame | None = None
    """The roll-ups, with their outlines."""

    @property
    def report(self) -> Path:
        return self.out / "report.html"

    @property
    def inspection_list(self) -> Path:
        return self.out / "inspection.html"


def run(
    inputs: Inputs, method: Method, options: OutputOptions, workspace: Workspace, progress: Progress
) -> DamageResult:
    # Load and check everything before the long work.
    workspace.check_outputs(RUN_FILES, [inputs.buildings, inputs.labels, options.districts])
    loaded = inputs.read(progress)
    districts = options.read_districts(loaded)
    store, file_labels = LabelStore(workspace.folder), FileLabels.of(loaded)
    method.check(_labels_so_far(loaded, store, file_labels), loaded.has_pre)

    with workspace.locked():
        features = extract(loaded, workspace, progress)
        index = BuildingIndex.of(features)
        labels = merge_labels(store, index, file_labels)
        ranking = method.rank(features, labels.training, progress)
        count = estimate(Audits(store, index), labels, ranked=~np.isnan(ranking.scores))

        progress("Writing the results", 0, 1)
        outputs = RunOutputs.of(features, ranking.scores, labels, count, districts, options.cell)
        notes = [note for step in (loaded, features, labels, ranking, count, districts) if step for note in step.notes]
        summary = _summary(loaded, options, features, ranking, outputs, notes)
        with workspace.publishing(RUN_FILES) as folder:
            layer = _write(folder, loaded, features, ranking, outputs, summary)
            RunState(ranking.scores, labels.values, file_labels).save(folder, features)
            store.close_offers(labels.offers_answered)
            features.save()
        progress("Writing the results", 1, 1)
    rollups = {rollup.name: rollup.table for rollup in outputs.rollups}
    return DamageResult(workspace.folder, layer.loc[outputs.table.index], summary, **rollups)


def _labels_so_far(loaded: LoadedInputs, store: LabelStore, file_labels: FileLabels) -> TrainingLabels:
    """The labels as they stand before the long work, for the method to check."""
    if not store.revision()[0]:
        return TrainingLabels(file_labels.values, testable=~file_labels.model_selected)
    index = BuildingIndex.before_extraction(loaded.footprints, loaded.catalogue.scene.grid)
    return merge_labels(store, index, file_labels).training


def _summary(
    loaded: LoadedInputs,
    options: OutputOptions,
    features: BuildingFeatures,
    ranking: Ranking,
    outputs: RunOutputs,
    notes: list[str],
) -> dict[str, Any]:
    inputs = loaded.inputs.described()
    if options.districts is not None:
        inputs["districts"] = name_of(options.districts, "a table")
    settings = {"title": options.title, "top": options.top} | ranking.settings
    notes = list(map(without_secrets, notes))
    return summarise(inputs, settings, features, loaded.labels, ranking, outputs.table, outputs.findings, notes)


def _write(
    folder: Path,
    loaded: LoadedInputs,
    features: BuildingFeatures,
    ranking: Ranking,
    outputs: RunOutputs,
    summary: dict[str, Any],
) -> gpd.GeoDataFrame:
    with ThreadPoolExecutor(1) as helper:
        # The pages mostly wait for GDAL to read their pictures.
        pages = helper.submit(damage_pages, features, ranking, outputs, summary)
        layer = building_layer(loaded.footprints, outputs.table)
        outputs.write(folder, layer, features, summary)
        for name, page in pages.result().items():
            (folder / name).write_text(page, encoding="utf-8")
    return layer
