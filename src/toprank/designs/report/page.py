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
from toprank.designs.paper import WEIGHT_SETTINGS
from toprank.designs.ranking import RANKERS
from toprank.designs.report import charts, pictures
from toprank.designs.significance import MAX_P_VALUE, PERMUTATIONS
from toprank.designs.traits import COLOURS, TRAITS, Contrast
from toprank.html import data_uri, render
from toprank.progress import Progress

REPORT = "report.html"
FIGURES = "figures"
FIGURE_NAME = re.compile(r"(auc|roc|.+-(top10|average|mosaic|map|weights))\.png")
_ATLAS_WIDTH = 3200
_MOSAIC_WIDTH = 1600
_EXAMPLES = 3
_MAX_CONTRASTS = 5


def write_report(analysis: Analysis, folder: Path, progress: Progress) -> None:
    icons, findings = analysis.icons, analysis.strongest_first
    figures = folder / FIGURES
    figures.mkdir()
    tiles = pictures.small_tiles(icons.pixels, _MOSAIC_WIDTH)
    stems = _file_stems([finding.label for finding in findings])

    def section(rows: slice) -> dict[str, Any]:
        finding, stem = findings[rows.start], stems[rows.start]
        for name, picture in _class_figures(icons, finding, tiles).items():
            picture.save(figures / f"{stem}-{name}.png", compress_level=1)
        return _section(icons, finding, stem)

    sections = list(in_batches(section, len(findings), "Drawing figures", progress, size=1))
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
        folds=len(analysis.held_out.weights),
        level=MAX_P_VALUE,
        permutations=PERMUTATIONS,
        comparison=analysis.comparison,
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
    (folder / REPORT).write_text(page, encoding="utf-8")


def _file_stems(labels: list[str]) -> list[str]:
    stems: list[str] = []
    for label in labels:
        stem = re.sub(r"\W+", "-", label.casefold())[:50].strip("-") or "class"
        while stem in stems:
            stem += "_"
        stems.append(stem)
    return stems


def _class_figures(icons: IconSet, finding: ClassResult, tiles: NDArray[np.uint8]) -> dict[str, Image.Image]:
    title = finding.label + ("" if finding.trend else " (no evidence of a trend)")
    mean = pictures.average(icons, finding)
    top = [(Image.fromarray(icons.pixels[row]), icons.entries[row].name) for row in finding.top]
    summary = [(mean, "Average"), (pictures.variance(icons, finding), f"Variance {finding.variance:.3f}")]
    weights = list(zip(pictures.weight_pair(finding), ("w+", "w-"), strict=True))
    return {
        "top10": pictures.captioned_row(f"{title}: the most typical, by held-out score", top + summary),
        "average": pictures.enlarged(mean, 256),
        "mosaic": pictures.mosaic(tiles[finding.order]),
        "map": pictures.enlarged(pictures.position_map(finding), 800),
        "weights": pictures.captioned_row(f"{title}: bitmap weights (training fit)", weights),
    }


def _section(icons: IconSet, finding: ClassResult, stem: str) -> dict[str, Any]:
    ranks = np.argsort(finding.order) + 1
    used = set(finding.top)

    def shown(row: int) -> dict[str, Any]:
        picture = data_uri(Image.fromarray(icons.pixels[row]), "PNG")
        return {"name": icons.entries[row].name, "rank": ranks[row], "picture": picture}

    def illustrated(contrast: Contrast) -> dict[str, Any]:
        having = finding.member & icons.traits[:, TRAITS.index(contrast.trait)]
        rows = finding.order[having[finding.order]] if contrast.in_class > contrast.elsewhere else finding.order[:0]
        distinct = rows[np.sort(np.unique(icons.groups[rows], return_index=True)[1])]
        chosen = sorted(distinct, key=used.__contains__)[:_EXAMPLES]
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
        "colours": trait_rows(colours=True),
        "shapes": trait_rows(colours=False),
        "average": data_uri(pictures.average(icons, finding), "PNG"),
        "variance": data_uri(pictures.variance(icons, finding), "PNG"),
        "map": data_uri(pictures.position_map(finding), "PNG"),
        "weights": [data_uri(picture, "PNG") for picture in pictures.weight_pair(finding)],
    }
