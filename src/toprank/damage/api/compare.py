"""`toprank damage compare` as a function."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toprank.damage.api.arguments import Bands, Table, options_of
from toprank.damage.cnn3d.split import require_pre, require_torch
from toprank.damage.compare.coarse import check_resolution, coarsened
from toprank.damage.compare.report import compare_report
from toprank.damage.compare.result import (
    HELD_OUT_FILE,
    REPORT_FILE,
    TABLE_FILE,
    Comparison,
    comparison_table,
    held_out_table,
)
from toprank.damage.compare.splits import RANDOM, SPATIAL, hold_out, require_enough
from toprank.damage.features import BuildingFeatures, extract
from toprank.damage.inputs import Inputs, Layer, Paths
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.files import LabelOptions
from toprank.damage.labels.merging import FileLabels, merge_labels
from toprank.damage.labels.store import LabelStore
from toprank.damage.ranking.cross_validation import BLOCK_METRES, Folds
from toprank.damage.ranking.label_checks import check_labels
from toprank.damage.ranking.scorer import Scorer
from toprank.damage.sources.addresses import without_secrets
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.io.files import write_csv
from toprank.progress import Progress, no_progress

_WORK_FOLDER = "comparison-work"
_FILES = (TABLE_FILE, HELD_OUT_FILE, REPORT_FILE)


def compare_damage(
    *,
    pre: Paths | None = None,
    post: Paths | None = None,
    buildings: Layer | Sequence[Layer] | None = None,
    out: str | Path,
    labels: Table | Sequence[Table] | None = None,
    trust_labels: bool = False,
    split: str = SPATIAL,
    resolution: float | None = None,
    title: str | None = None,
    id_field: str | None = None,
    label_field: str | None = None,
    positive: Sequence[str] | None = None,
    negative: Sequence[str] | None = None,
    buildings_layer: str | None = None,
    labels_layer: str | None = None,
    crs: str | None = None,
    bands: Bands | None = None,
    pre_bands: Bands | None = None,
    post_bands: Bands | None = None,
    pre_date: str | None = None,
    post_date: str | None = None,
    cloud_mask: Paths | None = None,
    pre_cloud_mask: Paths | None = None,
    footprint_shift: str | tuple[float, float] = "auto",
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """Train and test the earthquake paper's methods and toprank's own on one labelled scene. Needs PyTorch.

    Parameters
    ----------
    pre, post, buildings, labels
        As for `rank_damage`. All four are needed.
    out : path
        The folder for `comparison.csv`, `held_out.csv` and `comparison.html`. A ranking in it is left alone.
    trust_labels : bool, default=False
        Use the labels even if they contradict the images.
    split : {"spatial", "random"}, default="spatial"
        Five folds of whole 200 m blocks, or the paper's balanced random test set.
    resolution : float, optional
        Coarsen the imagery to this many metres a pixel first, from 0.5 to 5.
    title : str, optional
        The report's title.
    id_field, label_field, positive, negative, buildings_layer, labels_layer, crs, bands, pre_bands, post_bands
        As for `rank_damage`.
    pre_date, post_date, cloud_mask, pre_cloud_mask, footprint_shift, scheduler, progress
        As for `rank_damage`.

    Returns
    -------
    Comparison
        `table` and `held_out` (DataFrames), `measured_on`, `notes`, and the paths `out` and `report`.

    Examples
    --------
    >>> from toprank import compare_damage
    >>> compare_damage(
    ...     pre="pre.tif", post="post.tif", buildings="buildings.gpkg", labels="labels.csv", out="comparison"
    ... ).table  # doctest: +SKIP
    """
    given = dict(locals())
    destination, split = Workspace(out), split.strip().lower()
    _check(split, resolution)
    destination.check_outputs(_FILES, [buildings, labels])
    # A cache of its own, since `out` may hold a ranking whose features must survive.
    workspace = Workspace(destination.folder / _WORK_FOLDER)
    loaded = options_of(Inputs, given).read(workspace, progress)
    require_pre(loaded.has_pre)
    read = options_of(LabelOptions, given).read(loaded)
    supplied = read.labels
    require_enough(supplied.values, ~supplied.model_selected)
    # This imports PyTorch, so it waits for `require_torch`.
    from toprank.damage.compare.experiments import run_experiments

    if resolution is not None:
        loaded = coarsened(loaded, resolution, workspace, progress)
    with workspace.locked():
        features = extract(loaded, workspace, progress)
        scorer = Scorer(features)
        # The work folder's store is empty: only the labels given are compared, not those saved in a ranking.
        label_set = merge_labels(LabelStore(workspace.folder), BuildingIndex.of(features), supplied)
        checked = check_labels(label_set, scorer, None, trust_labels)
        known = np.where(features.paired, supplied.values, np.nan)
        folds = hold_out(features, known, checked.training.testable, split)
        results = run_experiments(scorer, known, folds, progress)
        notes = features.alarms + checked.alarms + loaded.notes + read.notes + features.notes + checked.notes
        notes += _left_out(features, supplied)
        comparison = Comparison(
            destination.folder,
            comparison_table(folds, results, progress),
            held_out_table(features, folds, results),
            _measured_on(folds, split),
            list(map(without_secrets, notes)),
        )
        with destination.publishing(_FILES) as scratch:
            write_csv(comparison.table, scratch / TABLE_FILE)
            write_csv(comparison.held_out, scratch / HELD_OUT_FILE)
            page = compare_report(features, comparison, folds, title, split, resolution)
            (scratch / REPORT_FILE).write_text(page, encoding="utf-8")
    return comparison


def _check(split: str, resolution: float | None) -> None:
    require_torch()
    if split not in (SPATIAL, RANDOM):
        raise InputError(f"`split` takes {SPATIAL} or {RANDOM}. Got {split}.")
    if resolution is not None:
        check_resolution(resolution)


def _measured_on(folds: Folds, split: str) -> str:
    tested = f"{len(folds.rows):,} labelled buildings, {folds.destroyed.sum():,} of them destroyed"
    if split == RANDOM:
        return f"{tested}, drawn at random and kept from all training"
    return f"{tested}, in {len(folds.hidden)} spatially held-out folds of {BLOCK_METRES} m blocks"


def _left_out(features: BuildingFeatures, supplied: FileLabels) -> list[str]:
    labelled = ~np.isnan(supplied.values)
    reasons = {
        "were left out, since both dates must show a building": labelled & ~features.paired,
        "were picked by a ranking, so they train but do not test": labelled & features.paired & supplied.model_selected,
    }
    return [f"{which.sum():,} of the labels {reason}." for reason, which in reasons.items() if which.any()]
