"""From icons to a result for each class: the whole analysis, in `analyze`."""

from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from toprank.designs import paper
from toprank.designs.explanation import Style, find_styles, occlusion_maps
from toprank.designs.features import BITMAP_SIDE, Matrix, Projection, extract_features, fit_projection
from toprank.designs.iconset import IconSet
from toprank.designs.images import resized
from toprank.designs.model import Model, RankedClass, thumbnails_of
from toprank.designs.photographs import find_photographs
from toprank.designs.ranking import Floats, HeldOut, Settings, rank_held_out, rank_order
from toprank.designs.significance import (
    MAX_P_VALUE,
    auc_p_value,
    grade,
    held_out_interval,
    one_per_design,
    permutation_p_values,
)
from toprank.designs.traits import TRAITS, Contrast, contrasts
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
    styles: list[Style] = field(default_factory=list)
    occlusion: list[Matrix] = field(default_factory=list)
    """For the first example of each style, the parts that earn its held-out score."""

    @property
    def trend(self) -> bool:
        return self.p_value <= MAX_P_VALUE

    @property
    def strength(self) -> str | None:
        return grade(self.interval) if self.trend else None


@dataclass(frozen=True)
class Analysis:
    icons: IconSet
    settings: Settings
    model: Model
    findings: list[ClassResult]
    """In the order of the classes of `model`. A class that is too small has none, and counts among the rest."""
    comparison: paper.Comparison | None

    @property
    def strongest_first(self) -> list[ClassResult]:
        return sorted(self.findings, key=_sort_key)


def analyze(icons: IconSet, settings: Settings, roc_class: str | None, cache: Path, progress: Progress) -> Analysis:
    # Fails before the long work.
    _class_position(roc_class, [icons.classes[label] for label in _rankable_classes(icons)])
    icons, projection, rows, embeddings = prepare(icons, settings, cache, progress)
    tested = _rankable_classes(icons)
    compared = _class_position(roc_class, [icons.classes[label] for label in tested])
    members = icons.labels[:, None] == tested

    held_out = rank_held_out(rows, members, icons.groups, settings, progress)
    designs = one_per_design(icons.groups, settings.seed)
    p_values = permutation_p_values(embeddings[designs], icons.labels[designs], tested, settings.seed, progress)
    on_bitmaps = settings.features == ("bitmap",)
    weights = held_out.rankers.weights.mean(axis=0) if on_bitmaps else paper.bitmap_weights(icons.pixels, members)
    findings = [
        _finding(icons, label, held_out, column, p_values[column], weights[column], designs, settings.seed)
        for column, label in enumerate(tested)
    ]
    model = _model(icons, settings, projection, embeddings, held_out, findings)
    for column, finding in enumerate(findings):
        if finding.trend:
            order = finding.order[np.isin(finding.order, designs)]
            styles = find_styles(embeddings, icons.traits, finding.member, order, settings.seed)
            leads = [style.examples[0] for style in styles]
            maps = [occlusion_maps(icons.pixels[lead], model, lead)[column].copy() for lead in leads]
            findings[column] = replace(finding, styles=styles, occlusion=maps)
        progress("Explaining trends", column + 1, len(tested))
    shown = findings[compared] if compared is not None else min(findings, key=_sort_key)
    comparison = paper.compare_with_svm(shown.label, icons.pixels, shown.member, icons.groups, progress)
    return Analysis(icons, settings, model, findings, comparison)


def prepare(
    icons: IconSet, settings: Settings, cache: Path, progress: Progress
) -> tuple[IconSet, Projection, Matrix, Matrix]:
    """The icons without photographs, their projection, the rows to rank, and those on the principal axes."""
    blocks = extract_features(icons.pixels, settings.features, progress, cache)
    if "dinov2" in settings.features and not settings.keep_photographs:
        found = find_photographs(icons.pixels, blocks[settings.features.index("dinov2")])
        icons, blocks = icons.without_photographs(found), [block[~found] for block in blocks]
    projection = fit_projection(settings.features, blocks)
    return icons, projection, *projection.project(blocks)


def _model(
    icons: IconSet,
    settings: Settings,
    projection: Projection,
    embeddings: Matrix,
    held_out: HeldOut,
    findings: list[ClassResult],
) -> Model:
    return Model(
        features=list(settings.features),
        keep_photographs=settings.keep_photographs,
        classes=[RankedClass(each.label, each.trend, each.strength, each.contrasts) for each in findings],
        icons=[(entry.name, entry.label, entry.image) for entry in icons.entries],
        projection=projection,
        rankers=held_out.rankers,
        scores=held_out.scores,
        members=np.column_stack([finding.member for finding in findings]),
        folds=held_out.folds,
        embeddings=embeddings.astype(np.float16),
        fingerprints=icons.fingerprints,
        traits=[list(compress(TRAITS, row)) for row in icons.traits],
        thumbnails=thumbnails_of(icons.pixels),
    )


def _sort_key(finding: ClassResult) -> tuple[bool, float]:
    return not finding.trend, -(finding.interval.low if finding.trend else finding.interval.auc)


def _rankable_classes(icons: IconSet) -> NDArray[np.intp]:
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


def _class_position(name: str | None, classes: list[str]) -> int | None:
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
    permutation_p: float,
    weights: Floats,
    designs: NDArray[np.intp],
    seed: int,
) -> ClassResult:
    member, scores = icons.labels == label, held_out.scores[:, column]
    order = rank_order(scores, seed)
    top = icons.without_duplicates(order[member[order]])[:_TOP_COUNT]
    interval = held_out_interval(member, scores, icons.groups)
    # A trend needs both: the class differs, and the ranking that is shown has caught the difference.
    p_value = max(float(permutation_p), auc_p_value(interval))

    note = ""
    fitted = held_out.rankers.weights[:, column].any(axis=1)
    zero_folds, n_folds = (~fitted).sum(), fitted.size
    if zero_folds:
        note = f"the optimum is zero (w = 0) in {zero_folds} of {n_folds} folds, whose icons all tie"
    elif permutation_p <= MAX_P_VALUE < p_value:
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
