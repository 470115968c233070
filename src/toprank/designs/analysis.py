"""From icons to a finding for each class."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.designs import paper
from toprank.designs.features import BITMAP_SIDE, Matrix, Projection, extract_features, fit_projection
from toprank.designs.iconset import IconSet
from toprank.designs.images import resized
from toprank.designs.ranking import Floats, HeldOut, Settings, rank_held_out
from toprank.designs.significance import (
    MAX_P_VALUE,
    auc_p_value,
    held_out_interval,
    one_per_design,
    permutation_p_values,
)
from toprank.designs.traits import Contrast, contrasts
from toprank.errors import InputError
from toprank.metrics import AucInterval, above_all_negatives
from toprank.progress import Progress

MIN_DESIGNS = 3
MAX_CLASSES = 300
_TOP_COUNT = 10


@dataclass(frozen=True)
class ClassResult:
    label: str
    member: NDArray[np.bool_]
    scores: Floats
    order: NDArray[np.intp]
    """All icons, most typical first."""
    interval: AucInterval
    atp: float
    p_value: float
    note: str
    top: NDArray[np.intp]
    """The class's own highest icons, one for each design."""
    variance: float
    """Among the top icons' bitmaps, from 0 to 1, averaged over the pixel values."""
    bitmap_weights: Floats
    contrasts: list[Contrast] = field(default_factory=list)

    @property
    def trend(self) -> bool:
        return self.p_value <= MAX_P_VALUE


@dataclass(frozen=True)
class Analysis:
    icons: IconSet
    settings: Settings
    projection: Projection
    embeddings: Matrix
    held_out: HeldOut
    findings: list[ClassResult]
    """In the order of the columns of `held_out`. A class that is too small has none, and counts among the rest."""
    comparison: paper.Comparison | None

    @property
    def strongest_first(self) -> list[ClassResult]:
        return sorted(self.findings, key=_sort_key)


def analyze(icons: IconSet, settings: Settings, roc_class: str | None, cache: Path, progress: Progress) -> Analysis:
    tested = _testable(icons)
    compared = _named(roc_class, [icons.classes[label] for label in tested])
    members = icons.labels[:, None] == tested
    blocks = extract_features(icons.pixels, settings.features, progress, cache)
    projection = fit_projection(settings.features, blocks)
    rows, embeddings = projection.project(blocks)
    del blocks

    held_out = rank_held_out(rows, members, icons.groups, settings, progress)
    designs = one_per_design(icons.groups, settings.seed)
    p_values = permutation_p_values(embeddings[designs], icons.labels[designs], tested, settings.seed, progress)
    on_bitmaps = settings.features == ("bitmap",)
    weights = held_out.weights.mean(axis=0) if on_bitmaps else paper.bitmap_weights(icons.pixels, members)
    findings = [
        _finding(icons, label, held_out, column, p_values[column], weights[column], designs, settings.seed)
        for column, label in enumerate(tested)
    ]
    shown = findings[compared] if compared is not None else min(findings, key=_sort_key)
    comparison = paper.compare_with_svm(shown.label, icons.pixels, shown.member, icons.groups, progress)
    return Analysis(icons, settings, projection, embeddings, held_out, findings, comparison)


def _sort_key(finding: ClassResult) -> tuple[bool, float]:
    return not finding.trend, -(finding.interval.low if finding.trend else finding.interval.auc)


def _testable(icons: IconSet) -> NDArray[np.intp]:
    designs = np.bincount(np.unique(np.column_stack([icons.labels, icons.groups]), axis=0)[:, 0])
    tested = np.flatnonzero(designs >= MIN_DESIGNS)
    if len(tested) < 2:
        found = ", ".join(f"{icons.classes[label]} ({designs[label]})" for label in np.argsort(-designs)[:5])
        left_out = (
            f" {len(icons.skipped)} were left out, the first as: {icons.skipped[0].problem}." if icons.skipped else ""
        )
        raise InputError(
            f"At least two classes need {MIN_DESIGNS} or more different designs. The largest have: {found}."
            f"{left_out} Add images, or check `class_column`."
        )
    if len(tested) > MAX_CLASSES:
        raise InputError(f"There are {len(tested)} classes, over the limit of {MAX_CLASSES}. Check `class_column`.")
    return tested


def _named(name: str | None, classes: list[str]) -> int | None:
    if name is None:
        return None
    keys = [label.casefold() for label in classes]
    if name.casefold() not in keys:
        raise InputError(f"No ranked class is called {name!r}. Give `roc_class` one of: {', '.join(classes[:30])}.")
    return keys.index(name.casefold())


def _finding(
    icons: IconSet,
    label: int,
    held_out: HeldOut,
    column: int,
    chance: float,
    weights: Floats,
    designs: NDArray[np.intp],
    seed: int,
) -> ClassResult:
    member, scores = icons.labels == label, held_out.scores[:, column]
    # Ties go in random order: a table sorted by class would otherwise show a pattern.
    order = np.lexsort((np.random.default_rng(seed).random(len(scores)), -scores))
    own = order[member[order]]
    top = own[np.sort(np.unique(icons.groups[own], return_index=True)[1])[:_TOP_COUNT]]
    interval = held_out_interval(member, scores, icons.groups)
    # A trend needs both: the class differs, and the ranking that is shown has caught the difference.
    p_value = max(float(chance), auc_p_value(interval))

    note = ""
    zero_folds, n_folds = held_out.zero_folds[column], len(held_out.weights)
    if zero_folds:
        note = f"the optimum is zero (w = 0) in {zero_folds} of {n_folds} folds, whose icons all tie"
    elif chance <= MAX_P_VALUE < p_value:
        note = "the class differs from the rest, but this ranking is not clearly better than chance"
    elif interval.low > 0.5 and p_value > MAX_P_VALUE:
        note = "its AUC may be chance, or come only from being unlike the classes that have a trend"
    return ClassResult(
        label=icons.classes[label],
        member=member,
        scores=scores,
        order=order,
        interval=interval,
        atp=above_all_negatives(member, scores),
        p_value=p_value,
        note=note,
        top=top,
        variance=float((resized(icons.pixels[top], BITMAP_SIDE) / 255).var(axis=0).mean()),
        bitmap_weights=weights.reshape(BITMAP_SIDE, BITMAP_SIDE, 3),
        contrasts=contrasts(icons.traits[designs], member[designs]) if p_value <= MAX_P_VALUE else [],
    )
