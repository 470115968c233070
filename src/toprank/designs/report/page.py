"""report.html and the PNG files of its figures."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from toprank.designs.analysis import MIN_DESIGNS, Analysis, ClassResult
from toprank.designs.iconset import IconSet
from toprank.designs.images import in_batches
from toprank.designs.paper import SIDE_BY_SIDE_ALPHAS, SVM, TOPPUSH, WEIGHT_SETTINGS, Comparison
from toprank.designs.ranking import RANKERS, rank_order
from toprank.designs.report import charts, pictures
from toprank.designs.report.folder import FIGURES
from toprank.designs.significance import MAX_P_VALUE, PERMUTATIONS, STRENGTHS
from toprank.designs.traits import COLOURS, TRAITS, Contrast
from toprank.html import data_uri, render
from toprank.progress import Progress

_ATLAS_WIDTH = 3200
_MOSAIC_WIDTH = 1600
_TRAINING_MOSAIC_WIDTH = 1000
_MAX_PHOTOGRAPHS = 60
_EXAMPLES = 3
_MAX_CONTRASTS = 5


def write_report(analysis: Analysis, path: Path, progress: Progress) -> None:
    icons, findings = analysis.icons, analysis.strongest_first
    figures = path.parent / FIGURES
    figures.mkdir()
    tiles = pictures.small_tiles(icons.pixels, _MOSAIC_WIDTH)
    stems = _file_stems([finding.label for finding in findings])

    def section(rows: slice) -> dict[str, Any]:
        finding, stem = findings[rows.start], stems[rows.start]
        _save_pictures(icons, finding, tiles, figures / stem)
        return _section(icons, finding, stem)

    sections = list(in_batches(section, len(findings), "Drawing figures", progress, size=1))
    for finding, stem in zip(findings, stems, strict=True):  # Matplotlib is not safe in threads.
        _save_captioned(icons, finding, figures / stem)
    charts.save_auc_chart(findings, figures / "auc.png")
    roc = None
    if analysis.comparison:
        charts.save_roc_chart(analysis.comparison, figures / "roc.png")
        with Image.open(figures / "roc.png") as chart:
            roc = data_uri(chart, "PNG")

    atlas = pictures.small_tiles(icons.pixels, _ATLAS_WIDTH)
    ranked = {finding.label for finding in findings}
    page = render(
        "toprank.designs.report",
        "designs.html",
        icons=icons,
        sections=sections,
        too_small=[label for label in icons.classes if label not in ranked],
        min_designs=MIN_DESIGNS,
        mean_auc=np.mean([finding.interval.auc for finding in findings]),
        settings=analysis.settings,
        weight_settings=analysis.settings if analysis.settings.features == ("bitmap",) else WEIGHT_SETTINGS,
        rankers=RANKERS,
        folds=len(analysis.model.rankers.weights),
        level=MAX_P_VALUE,
        permutations=PERMUTATIONS,
        comparison=analysis.comparison,
        methods=(TOPPUSH, SVM),
        training_rankings=_training_rankings(icons, analysis.comparison) if analysis.comparison else [],
        strengths=STRENGTHS,
        photographs=[(entry, pictures.icon_uri(pixels)) for entry, pixels in icons.photographs[:_MAX_PHOTOGRAPHS]],
        roc=roc,
        atlas=data_uri(pictures.mosaic(atlas), quality=80),
        mosaics={
            "tile": atlas.shape[1],
            "columns": pictures.grid_columns(len(atlas)),
            "names": [entry.name for entry in icons.entries],
            "classes": icons.classes,
            "labels": icons.labels.tolist(),
            "orders": [finding.order.tolist() for finding in findings],
        },
    )
    path.write_text(page, encoding="utf-8")


def _file_stems(labels: list[str]) -> list[str]:
    stems: list[str] = []
    for label in labels:
        stem = re.sub(r"\W+", "-", label.casefold())[:50].strip("-") or "class"
        while stem in stems:
            stem += "_"
        stems.append(stem)
    return stems


def _save_pictures(icons: IconSet, finding: ClassResult, tiles: NDArray[np.uint8], stem: Path) -> None:
    for name, picture in {
        "average": pictures.enlarged(pictures.average(icons.pixels[finding.top]), 256),
        "mosaic": pictures.mosaic(tiles[finding.order]),
        "map": pictures.enlarged(pictures.position_map(finding.member[finding.order]), 800),
    }.items():
        picture.save(f"{stem}-{name}.png", compress_level=1)


def _save_captioned(icons: IconSet, finding: ClassResult, stem: Path) -> None:
    verdict = f"A {finding.strength} trend" if finding.trend else "No evidence of a trend"
    top = [(Image.fromarray(icons.pixels[row]), icons.entries[row].name) for row in finding.top]
    top.append((pictures.average(icons.pixels[finding.top]), "Average"))
    top.append((pictures.variance(icons.pixels[finding.top]), f"Variance {finding.variance:.3f}"))
    weights = list(zip(pictures.weight_pair(finding.bitmap_weights), ("w+", "w-"), strict=True))
    for name, subtitle, row in (
        ("top10", "The most typical, by held-out score", top),
        ("weights", "Bitmap weights (training fit)", weights),
    ):
        charts.save_captioned_row(finding.label, f"{verdict}. {subtitle}.", row, Path(f"{stem}-{name}.png"))


def _training_rankings(icons: IconSet, comparison: Comparison) -> list[dict[str, Any]]:
    """The paper's figure 3: TopPush's ranking of its own training icons, at two penalties."""
    rows, member = comparison.icons[comparison.train], comparison.member[comparison.train]
    tiles = pictures.small_tiles(icons.pixels[rows], _TRAINING_MOSAIC_WIDTH)
    rankings = []
    for curve in comparison.curves:
        if curve.method == TOPPUSH and curve.alpha in SIDE_BY_SIDE_ALPHAS:
            order = rank_order(curve.scores[comparison.train], seed=0)
            top = rows[order[member[order]][:10]]
            rankings.append(
                {
                    "curve": curve,
                    "zero": not np.ptp(curve.scores),
                    "top": [
                        {"name": icons.entries[row].name, "picture": pictures.icon_uri(icons.pixels[row])}
                        for row in top
                    ],
                    "average": data_uri(pictures.average(icons.pixels[top]), "PNG"),
                    "mosaic": data_uri(pictures.mosaic(tiles[order])),
                    "map": data_uri(pictures.position_map(member[order]), "PNG"),
                }
            )
    return rankings


def _section(icons: IconSet, finding: ClassResult, stem: str) -> dict[str, Any]:
    ranks = np.argsort(finding.order) + 1
    used = set(finding.top)

    def shown(row: int) -> dict[str, Any]:
        picture = pictures.icon_uri(icons.pixels[row])
        return {"name": icons.entries[row].name, "rank": ranks[row], "picture": picture}

    def illustrated(contrast: Contrast) -> dict[str, Any]:
        having = finding.member & icons.traits[:, TRAITS.index(contrast.trait)]
        rows = finding.order[having[finding.order]] if contrast.in_class > contrast.elsewhere else finding.order[:0]
        chosen = sorted(icons.without_duplicates(rows), key=used.__contains__)[:_EXAMPLES]
        used.update(chosen)
        examples = [shown(row) for row in chosen]
        return vars(contrast) | {"swatch": COLOURS.get(contrast.trait), "examples": examples}

    def trait_rows(*, colours: bool) -> list[dict[str, Any]]:
        chosen = [contrast for contrast in finding.contrasts if (contrast.trait in COLOURS) == colours]
        more_first = sorted(chosen[:_MAX_CONTRASTS], key=lambda contrast: contrast.in_class < contrast.elsewhere)
        return [illustrated(contrast) for contrast in more_first]

    first_tenth = finding.order[: max(1, len(ranks) // 10)]
    return {
        "finding": finding,
        "stem": stem,
        "count": finding.member.sum(),
        "share": finding.member.mean(),
        "share_at_top": finding.member[first_tenth].mean(),
        "top": [shown(row) for row in finding.top],
        "styles": [
            {
                "style": style,
                "examples": [shown(row) for row in style.examples],
                "heat": data_uri(pictures.heat_map(icons.pixels[style.examples[0]], occlusion), "PNG"),
            }
            for style, occlusion in zip(finding.styles, finding.occlusion, strict=True)
        ],
        "colours": trait_rows(colours=True),
        "shapes": trait_rows(colours=False),
        "average": data_uri(pictures.average(icons.pixels[finding.top]), "PNG"),
        "variance": data_uri(pictures.variance(icons.pixels[finding.top]), "PNG"),
        "map": data_uri(pictures.position_map(finding.member[finding.order]), "PNG"),
        "weights": [data_uri(picture, "PNG") for picture in pictures.weight_pair(finding.bitmap_weights)],
    }
