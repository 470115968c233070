"""The page of `toprank designs score --out`: each new logo beside its nearest ones, with the reasons."""

from pathlib import Path

from toprank.designs.images import Icon
from toprank.designs.model import Model
from toprank.designs.report.pictures import heat_map, icon_uri
from toprank.designs.scoring import LogoScore, Scorer
from toprank.designs.sources import valid_text
from toprank.html import data_uri, render
from toprank.progress import Progress

_EXPLAINED_CLASSES = 3


def write_score_page(
    model: Model, scorer: Scorer, icons: list[Icon], scores: list[LogoScore], path: Path, progress: Progress
) -> None:
    logos = []
    for number, (icon, score) in enumerate(zip(icons, scores, strict=True)):
        best = [each for each in score.classes if each.trend and (each.percentile or 0) >= 50][:_EXPLAINED_CLASSES]
        maps = list(scorer.occlusion_maps(number, [each.label for each in best])) if best else []
        logos.append(
            {
                "score": score,
                "name": valid_text(score.image.name),
                "picture": icon_uri(icon.pixels),
                "similar": [(each, data_uri(model.picture(each.position), "PNG")) for each in score.similar],
                "best": [
                    (each, data_uri(heat_map(icon.pixels, occlusion), "PNG"))
                    for each, occlusion in zip(best, maps, strict=True)
                ],
            }
        )
        progress("Explaining scores", number + 1, len(scores))
    page = render(
        "toprank.designs.report", "score.html", logos=logos, known=len(model.icons), outdated=not model.thumbnails
    )
    path.write_text(page, encoding="utf-8")
