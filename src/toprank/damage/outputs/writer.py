"""Writes every file of a run."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd

from toprank.damage.audit.count import Estimate
from toprank.damage.features import BuildingFeatures
from toprank.damage.inputs import LoadedInputs
from toprank.damage.labels.merging import LabelSet
from toprank.damage.methods import Ranking
from toprank.damage.outputs.districts import Districts, read_districts
from toprank.damage.outputs.layers import building_layer
from toprank.damage.outputs.report import damage_pages
from toprank.damage.outputs.run_outputs import RunOutputs
from toprank.damage.outputs.summary import summarise
from toprank.damage.sources.files import without_secrets
from toprank.damage.vectors.sources import name_of
from toprank.damage.workspace import Workspace
from toprank.errors import InputError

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

    @property
    def files(self) -> list[object]:
        """What must not be overwritten."""
        return [self.districts]

    def read(self, loaded: LoadedInputs, workspace: Workspace) -> "OutputWriter":
        """Read and check what the outputs need, before the long work."""
        districts = None
        if self.districts is not None:
            districts = read_districts(
                self.districts, loaded.footprints, self.district_field, self.districts_layer, loaded.inputs.crs
            )
        return OutputWriter(self, workspace.folder, districts)


@dataclass(frozen=True)
class Findings:
    """What the steps of a run found, from which every output is made."""

    loaded: LoadedInputs
    features: BuildingFeatures
    labels: LabelSet
    ranking: Ranking
    estimate: Estimate
    verdict_threshold: float | None
    inputs: dict[str, Any]
    """`inputs` in summary.json."""
    summary: dict[str, Any]
    """Further entries of summary.json."""
    notes: list[str]
    alarms: list[str]
    """Notes that a reader must see before the list."""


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


@dataclass(frozen=True)
class OutputWriter:
    options: OutputOptions
    run: Path
    districts: Districts | None

    def write(self, findings: Findings, folder: Path) -> DamageResult:
        """Write into `folder`, whose files then replace those in the RUN."""
        features, ranking = findings.features, findings.ranking
        outputs = RunOutputs.of(
            features,
            ranking.scores,
            findings.labels,
            findings.estimate,
            findings.verdict_threshold,
            self.districts,
            self.options.cell,
        )
        summary = self._summary(findings, outputs)
        with ThreadPoolExecutor(1) as helper:
            # The pages mostly wait for GDAL to read their pictures.
            pages = helper.submit(damage_pages, features, ranking, outputs, summary)
            layer = building_layer(findings.loaded.footprints, outputs.table)
            outputs.write(folder, layer, features, summary)
            for name, page in pages.result().items():
                (folder / name).write_text(page, encoding="utf-8")
        rollups = {rollup.name: rollup.table for rollup in outputs.rollups}
        return DamageResult(self.run, layer.loc[outputs.table.index], summary, **rollups)

    def _summary(self, findings: Findings, outputs: RunOutputs) -> dict[str, Any]:
        inputs, notes = dict(findings.inputs), findings.alarms + findings.notes
        if self.districts:
            inputs["districts"] = name_of(self.options.districts, "a table")
            notes += self.districts.notes
        settings = {"title": self.options.title, "top": self.options.top} | findings.ranking.settings
        further = outputs.findings | findings.summary | {"alarms": list(map(without_secrets, findings.alarms))}
        notes = list(map(without_secrets, notes))
        return summarise(inputs, settings, findings.features, findings.ranking, outputs.table, further, notes)
