"""`toprank damage rank` as a function."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np

from toprank.damage.audits.audit import Audits
from toprank.damage.estimates.count import estimate
from toprank.damage.imagery.sources import without_secrets
from toprank.damage.inputs import Checked, Inputs
from toprank.damage.labelling.known import Supplied, gather
from toprank.damage.labelling.places import Places
from toprank.damage.labelling.published import Published
from toprank.damage.labelling.store import LabelStore
from toprank.damage.outputs.districts import read_districts
from toprank.damage.outputs.layers import building_layer
from toprank.damage.outputs.products import DISTRICTS_FILE, RUN_FILES, Products
from toprank.damage.outputs.summary import summarise
from toprank.damage.ranking.methods import Method, Training
from toprank.damage.result import DamageResult
from toprank.damage.vectors.sources import name_of
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.files import refuse_to_overwrite, staged
from toprank.progress import Progress, no_progress
from toprank.web.damage_report import damage_pages

_MOST_PRINTED = 1000
_SMALLEST_CELL, _LARGEST_CELL = 20, 100_000


def rank_damage(
    *,
    out: str | Path,
    title: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    districts: str | Path | gpd.GeoDataFrame | None = None,
    district_field: str | None = None,
    districts_layer: str | None = None,
    cell: int | None = None,
    top: int = 30,
    progress: Progress = no_progress,
    **options: Any,
) -> DamageResult:
    """Rank buildings by how likely they are to have collapsed, and write the results into the folder `out`.

    The options are the command's, with underscores: `pre`, `post` and `buildings`, then any of `Inputs`. Imagery is
    a path, URL or list of them. `buildings` and `districts` may be GeoDataFrames, and `labels` a DataFrame. Labels
    that are saved in `out` are used too.
    """
    chosen = Method(method, model, save_model)
    inputs = Inputs(**options)
    if not 1 <= top <= _MOST_PRINTED:
        raise InputError(f"--top takes a number of buildings from 1 to {_MOST_PRINTED:,}. Got {top}.")
    if cell is not None and not _SMALLEST_CELL <= cell <= _LARGEST_CELL:
        raise InputError(f"--cell takes metres from {_SMALLEST_CELL} to {_LARGEST_CELL:,}. Got {cell}.")
    if districts is None and (district_field or districts_layer):
        raise InputError("--district-field and --districts-layer describe a file of districts. Give --districts too.")
    refuse_to_overwrite([inputs.buildings, inputs.labels, districts], out, RUN_FILES)
    checked = inputs.read(progress)
    described, areas = inputs.described(), None
    if districts is not None:
        areas = read_districts(districts, checked.footprints, district_field, districts_layer, inputs.crs)
        described["districts"] = name_of(districts, "a table")
    store, supplied = LabelStore(out), Supplied.of(checked)
    chosen.check(_training_so_far(checked, store, supplied), checked.has_pre)

    workspace = Workspace(out)
    with checked.analysed(workspace, progress) as analysis:
        places = Places.of(analysis)
        known = gather(store, places, supplied)
        ranking = chosen.rank(analysis, known.training, progress)
        progress("Writing the results", 0, 2)
        found = estimate(Audits(store, places), known, ranked=~np.isnan(ranking.scores))
        products = Products.of(analysis, ranking.scores, known, found, areas, cell)
        notes = [note for each in (checked, analysis, known, ranking, found, areas) if each for note in each.notes]
        summary = summarise(
            described,
            {"title": title, "top": top} | ranking.settings,
            analysis,
            checked.labels,
            ranking,
            products.table,
            products.findings,
            list(map(without_secrets, notes)),
        )
        with staged(workspace.folder) as scratch, ThreadPoolExecutor(1) as helper:
            # The pages mostly wait for GDAL to read their pictures.
            pages = helper.submit(damage_pages, analysis, ranking, products, summary)
            layer = building_layer(checked.footprints, products.table)
            products.write(scratch, layer, analysis, summary)
            progress("Writing the results", 1, 2)
            for name, page in pages.result().items():
                (scratch / name).write_text(page, encoding="utf-8")
            Published(ranking.scores, known.values, supplied).save(scratch, analysis)
            store.close_offers(known.offers_answered)
            analysis.save()
        if areas is None:
            (workspace.folder / DISTRICTS_FILE).unlink(missing_ok=True)
        progress("Writing the results", 2, 2)
    rollups = {rollup.name: rollup.table for rollup in products.rollups}
    return DamageResult(workspace.folder, layer.loc[products.table.index], summary, **rollups)


def _training_so_far(checked: Checked, store: LabelStore, supplied: Supplied) -> Training:
    """The labels as they stand before the long work, for the method to check."""
    if not store.revision()[0]:
        return Training(supplied.values, testable=~supplied.steered)
    return gather(store, Places.before_analysis(checked.footprints, checked.catalogue.scene.grid), supplied).training
