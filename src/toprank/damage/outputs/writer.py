"""From the options that shape the outputs, and what a run found, to its files."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from toprank.damage.execution.executors import release_memory
from toprank.damage.inputs import LoadedInputs
from toprank.damage.outputs.attributes import names_and_addresses
from toprank.damage.outputs.changes import Changes
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.districts import Districts, read_districts
from toprank.damage.outputs.facilities import Facilities, facility_table, read_facilities
from toprank.damage.outputs.findings import Findings
from toprank.damage.outputs.inspection import CONFIRMED, TO_INSPECT, Inspection
from toprank.damage.outputs.layers import building_layer
from toprank.damage.outputs.map_classes import classify
from toprank.damage.outputs.map_imagery import MapImagery, map_imagery, picture_cache
from toprank.damage.outputs.pictures import Pictures, site_pictures
from toprank.damage.outputs.population import Population
from toprank.damage.outputs.rollups import cell_size, roll_up
from toprank.damage.outputs.run_outputs import WRITERS
from toprank.damage.outputs.summary import summarise
from toprank.damage.outputs.table import finding_columns, numbers, ranked_table
from toprank.damage.vectors.sources import name_of
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress

__all__ = ["DamageResult", "Findings", "OutputOptions", "OutputWriter"]

_WRITING = "Writing the results"
_MAX_PRINTED = 1000
_SHARP_VISITS = 300
"""The visits that the report shows at full resolution, however large the scene."""
_MIN_CELL_METRES, _MAX_CELL_METRES = 20, 100_000


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The arguments of `rank_damage` that shape the outputs and change no score."""

    title: str | None
    districts: str | Path | gpd.GeoDataFrame | None
    district_field: str | None
    districts_layer: str | None
    facilities: str | Path | gpd.GeoDataFrame | None
    population: str | Path | None
    cell: int | None
    top: int

    def __post_init__(self) -> None:
        if not 1 <= self.top <= _MAX_PRINTED:
            raise InputError(f"`top` takes a number of visits from 1 to {_MAX_PRINTED:,}. Got {self.top}.")
        if self.cell is not None and not _MIN_CELL_METRES <= self.cell <= _MAX_CELL_METRES:
            raise InputError(f"`cell` takes metres from {_MIN_CELL_METRES} to {_MAX_CELL_METRES:,}. Got {self.cell}.")
        if self.districts is None and (self.district_field or self.districts_layer):
            raise InputError(
                "`district_field` and `districts_layer` describe a file of districts. Give `districts` too."
            )

    @property
    def files(self) -> list[object]:
        """What must not be overwritten."""
        return [self.districts, self.facilities, self.population]

    def read(self, loaded: LoadedInputs, workspace: Workspace) -> "OutputWriter":
        """Read and check what the outputs need, before the long work."""
        districts = None
        if self.districts is not None:
            districts = read_districts(
                self.districts, loaded.footprints, self.district_field, self.districts_layer, loaded.inputs.crs
            )
        facilities = None if self.facilities is None else read_facilities(self.facilities, loaded)
        population = None if self.population is None else Population.read(self.population, loaded)
        return OutputWriter(self, workspace, districts, facilities, population)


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
    workspace: Workspace
    districts: Districts | None
    facilities: Facilities | None
    population: Population | None

    def write(self, findings: Findings, folder: Path, progress: Progress) -> DamageResult:
        """Write into `folder`, whose files then replace those in the RUN."""
        progress(_WRITING, 0, len(WRITERS))
        contents = self._contents(findings)
        # GDAL and Arrow let go of the interpreter while they write.
        with ThreadPoolExecutor(2) as writers:
            files = [writers.submit(write, contents, folder / name) for name, write in WRITERS.items()]
            for done, written in enumerate(files, 1):
                written.result()
                progress(_WRITING, done, len(WRITERS))
        release_memory()
        buildings = building_layer(findings.loaded.footprints, contents.table).loc[contents.table.index]
        rollups = {name: rollup.table for name, rollup in contents.rollups.items()}
        return DamageResult(self.workspace.folder, buildings, contents.summary, **rollups)

    def _contents(self, findings: Findings) -> RunContents:
        features, labels, footprints = findings.features, findings.labels, findings.loaded.footprints
        columns, districts = finding_columns(findings), None
        if self.districts:
            district_of = self.districts.containing(features.buildings["longitude"], features.buildings["latitude"])
            columns["district"] = self.districts.names.array.take(district_of, allow_fill=True)
            districts = self.districts, district_of
        table = ranked_table(features, findings.ranking.scores, columns)
        ranks = numbers(table["rank"].sort_index())
        classes = classify(ranks, labels.values, labels.answered & np.isnan(labels.destroyed))
        names = names_and_addresses(footprints.table)
        inspection = Inspection.of(
            table.join(names), classes, labels.from_field, features.footprints, findings.is_quiet
        )
        table["visit"] = inspection.visit_of

        notes = [note for each in (self.districts, self.facilities) if each for note in each.notes]
        changes = Changes.since_last_run(self.workspace.folder, table, notes)
        facilities = facility_table(table.join(names), footprints.table, features, self.facilities)
        cell_metres = self.options.cell or cell_size(features)
        is_all_counted = not (findings.estimate.count or {}).get("not_audited")
        rollups = roll_up(features, table, cell_metres, districts, self.population, is_all_counted)
        imagery, pictures = self._pictures(findings, inspection, notes)

        given = {name: getattr(self.options, name) for name in ("districts", "facilities", "population")}
        inputs = {name: name_of(source, "a table") for name, source in given.items() if source is not None}
        settings = {"title": self.options.title or findings.loaded.event_title, "top": self.options.top}
        entries = {"inspection": inspection.counts, "cell_metres": cell_metres, "changes": changes and changes.summary}
        summary = summarise(findings, table, inputs, settings, entries, notes)
        return RunContents(
            findings, table, names, classes, rollups, inspection, facilities, changes, pictures, imagery, summary
        )

    def _pictures(
        self, findings: Findings, inspection: Inspection, notes: list[str]
    ) -> tuple[MapImagery, dict[int, Pictures]]:
        cache = picture_cache(self.workspace, findings.features)
        imagery = map_imagery(findings.features, cache)
        unchecked = max(self.options.top, _SHARP_VISITS if imagery.step > 1 else 0)
        shown = pd.concat([inspection.group(TO_INSPECT)[:unchecked], inspection.group(CONFIRMED)[: self.options.top]])
        pictures = site_pictures(findings.features, {row: inspection.members[row] for row in shown.index}, cache)
        if unread := sum(each.unread for each in pictures.values()):
            notes.append(
                f"Visits whose pictures could not be read in full: {unread:,}. They keep their place in the list. "
                "Check the connection or the image files, and run this again."
            )
        elif imagery.unread:
            notes.append("Parts of the report's map are blank, because the imagery could not be read there.")
        return imagery, pictures
