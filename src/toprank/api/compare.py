"""`toprank damage compare` as a function."""

from pathlib import Path
from typing import Any

import numpy as np

from toprank.damage.analysis import Analysis
from toprank.damage.cnn.lesson import require_pre, require_torch
from toprank.damage.compare.coarse import check_resolution, coarsened
from toprank.damage.compare.result import HELD_OUT_FILE, REPORT_FILE, TABLE_FILE, Comparison
from toprank.damage.compare.splits import RANDOM, SPATIAL, hold_out, require_enough
from toprank.damage.imagery.sources import without_secrets
from toprank.damage.inputs import Inputs
from toprank.damage.labelling.known import Supplied
from toprank.damage.ranking.accuracy import BLOCK_METRES, Folds
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.files import refuse_to_overwrite, staged, write_csv
from toprank.progress import Progress, no_progress
from toprank.web.compare_report import compare_report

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
    checked = inputs.read(progress)
    require_pre(checked.has_pre)
    supplied = Supplied.of(checked)
    require_enough(supplied.values, ~supplied.steered)
    # These need PyTorch, whose absence has been explained by now.
    from toprank.damage.compare.experiments import run_experiments
    from toprank.damage.compare.tables import comparison_table, held_out_table

    # A cache of its own, since `out` may hold a ranking whose features must survive.
    workspace = Workspace(out / _WORK_FOLDER)
    if resolution is not None:
        checked = coarsened(checked, resolution, workspace, progress)
    with checked.analysed(workspace, progress) as analysis:
        labels = np.where(analysis.paired, supplied.values, np.nan)
        folds = hold_out(analysis, labels, ~supplied.steered, split)
        results = run_experiments(analysis, labels, folds, progress)
        notes = checked.notes + analysis.notes + _left_out(analysis, supplied)
        comparison = Comparison(
            out,
            comparison_table(folds, results, progress),
            held_out_table(analysis, folds, results),
            _measured_on(folds, split),
            list(map(without_secrets, notes)),
        )
        with staged(out) as scratch:
            write_csv(comparison.table, scratch / TABLE_FILE)
            write_csv(comparison.held_out, scratch / HELD_OUT_FILE)
            page = compare_report(analysis, comparison, folds, title, split, resolution)
            (scratch / REPORT_FILE).write_text(page, encoding="utf-8")
    return comparison


def _check(out: Path, inputs: Inputs, split: str, resolution: float | None) -> None:
    require_torch()
    if split not in (SPATIAL, RANDOM):
        raise InputError(f"--split takes {SPATIAL} or {RANDOM}. Got {split}.")
    if resolution is not None:
        check_resolution(resolution)
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    refuse_to_overwrite([inputs.buildings, inputs.labels], out, [TABLE_FILE, HELD_OUT_FILE])


def _measured_on(folds: Folds, split: str) -> str:
    tested = f"{len(folds.rows):,} labelled buildings, {folds.destroyed.sum():,} of them destroyed"
    if split == RANDOM:
        return f"{tested}, drawn at random and kept from all training"
    return f"{tested}, in {len(folds.hidden)} spatially held-out folds of {BLOCK_METRES} m blocks"


def _left_out(analysis: Analysis, supplied: Supplied) -> list[str]:
    labelled = ~np.isnan(supplied.values)
    reasons = {
        "were left out, since both dates must show a building": labelled & ~analysis.paired,
        "were picked by a ranking, so they train but do not test": labelled & analysis.paired & supplied.steered,
    }
    return [f"{which.sum():,} of the labels {reason}." for reason, which in reasons.items() if which.any()]
