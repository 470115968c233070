"""`toprank damage compare` as a function."""

from pathlib import Path
from typing import Any

import numpy as np

from toprank.damage.cnn3d.split import require_pre, require_torch
from toprank.damage.compare.coarse import check_resolution, coarsened
from toprank.damage.compare.report import compare_report
from toprank.damage.compare.result import HELD_OUT_FILE, REPORT_FILE, TABLE_FILE, Comparison
from toprank.damage.compare.splits import RANDOM, SPATIAL, hold_out, require_enough
from toprank.damage.features import BuildingFeatures, extract
from toprank.damage.inputs import Inputs
from toprank.damage.labels.merging import FileLabels
from toprank.damage.ranking.cross_validation import BLOCK_METRES, Folds
from toprank.damage.sources.files import without_secrets
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.io.files import refuse_to_overwrite, staged, write_csv
from toprank.progress import Progress, no_progress

_WORK_FOLDER = "comparison-work"


def compare_damage(
    *,
    out: str | Path,
    split: str = SPATIAL,
    resolution: float | None = None,
    title: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Comparison:
    """Train and test the earthquake paper's methods and toprank's own on one scene, and write the results to `out`.

    `split` is "spatial" for five folds of whole blocks, or "random" for the paper's balanced test set. `resolution`
    coarsens the imagery to that many metres a pixel. The other options are those of `rank_damage` that name the
    scene: `pre`, `post`, `buildings`, `labels` and the rest of `Inputs`.
    """
    out, inputs, split = Path(out), Inputs(**options), split.strip().lower()
    _check(out, inputs, split, resolution)
    loaded = inputs.read(progress)
    require_pre(loaded.has_pre)
    supplied = FileLabels.of(loaded)
    require_enough(supplied.values, ~supplied.model_selected)
    # These need PyTorch, whose absence has been explained by now.
    from toprank.damage.compare.experiments import run_experiments
    from toprank.damage.compare.tables import comparison_table, held_out_table

    # A cache of its own, since `out` may hold a ranking whose features must survive.
    workspace = Workspace(out / _WORK_FOLDER)
    if resolution is not None:
        loaded = coarsened(loaded, resolution, workspace, progress)
    with workspace.locked():
        features = extract(loaded, workspace, progress)
        labels = np.where(features.paired, supplied.values, np.nan)
        folds = hold_out(features, labels, ~supplied.model_selected, split)
        results = run_experiments(features, labels, folds, progress)
        notes = loaded.notes + features.notes + _left_out(features, supplied)
        comparison = Comparison(
            out,
            comparison_table(folds, results, progress),
            held_out_table(features, folds, results),
            _measured_on(folds, split),
            list(map(without_secrets, notes)),
        )
        with staged(out) as scratch:
            write_csv(comparison.table, scratch / TABLE_FILE)
            write_csv(comparison.held_out, scratch / HELD_OUT_FILE)
            page = compare_report(features, comparison, folds, title, split, resolution)
            (scratch / REPORT_FILE).write_text(page, encoding="utf-8")
    return comparison


def _check(out: Path, inputs: Inputs, split: str, resolution: float | None) -> None:
    require_torch()
    if split not in (SPATIAL, RANDOM):
        raise InputError(f"`split` takes {SPATIAL} or {RANDOM}. Got {split}.")
    if resolution is not None:
        check_resolution(resolution)
    if out.is_file():
        raise InputError(f"{out} is a file. Give `out` a folder.")
    refuse_to_overwrite([inputs.buildings, inputs.labels], out, [TABLE_FILE, HELD_OUT_FILE])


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
