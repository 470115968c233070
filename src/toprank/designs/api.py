"""The functions behind `toprank designs`. Each imports its own work, so collecting never waits for scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from toprank.errors import InputError
from toprank.io.files import refuse_to_overwrite, staged, write_csv
from toprank.progress import Progress, no_progress

if TYPE_CHECKING:
    import pandas as pd

    from toprank.designs.model import LogoScore

AnyPath = str | PathLike[str]


@dataclass(frozen=True)
class DesignsResult:
    """The tables are those of classes.csv, ranking.csv and skipped.csv."""

    report: Path
    classes: "pd.DataFrame"
    ranking: "pd.DataFrame"
    skipped: "pd.DataFrame"
    duplicates: int
    """Icons that share their design with another."""
    one_colour: int

    @property
    def mean_auc(self) -> float:
        """Held-out, over the ranked classes."""
        return float(self.classes["auc"].mean())

    @property
    def trends(self) -> list[str]:
        return list(self.classes.loc[self.classes["trend"], "class"])


@dataclass(frozen=True)
class CollectResult:
    table: Path
    """icons.csv, ready for `analyze_designs`."""
    rows: "pd.DataFrame"

    @property
    def counts(self) -> dict[str, int]:
        """Rows by status."""
        return dict(self.rows["status"].value_counts().to_dict())


def analyze_designs(
    source: AnyPath,
    out: AnyPath,
    *,
    image_column: str | None = None,
    class_column: str | None = None,
    name_column: str | None = None,
    features: str | Sequence[str] | None = None,
    ranker: str = "pooled",
    alpha: float | None = None,
    k: int | None = None,
    roc_class: str | None = None,
    seed: int = 0,
    progress: Progress = no_progress,
) -> DesignsResult:
    """Rank each class of icons against the rest, test the trends, and write the report and tables to `out`.

    `source` is a CSV or xlsx table, a folder with one subfolder a class, or the folder of `collect_icons`.
    """
    from threadpoolctl import threadpool_limits

    from toprank.designs.analysis import analyze
    from toprank.designs.iconset import load_icons
    from toprank.designs.model import save_model
    from toprank.designs.ranking import Settings, feature_names
    from toprank.designs.report.page import FIGURE_NAME, FIGURES, REPORT, write_report
    from toprank.designs.report.tables import class_table, ranking_table, skipped_table, with_plain_booleans
    from toprank.designs.sources import MODEL_FILE, list_entries

    source, out = Path(source), Path(out)
    settings = Settings(feature_names(features), ranker.lower(), alpha, k, seed)
    file_names = ("classes.csv", "ranking.csv", "skipped.csv")
    refuse_to_overwrite([source], out, file_names)
    icons = load_icons(list_entries(source, out, image_column, class_column, name_column), progress)
    # The matrices are small: more BLAS threads gain little, and stall each other when the machine is busy.
    with threadpool_limits(1, "blas"):
        analysis = analyze(icons, settings, roc_class, out / ".cache", progress)
    tables = class_table(analysis), ranking_table(analysis), skipped_table(icons)

    earlier = set(out.glob(f"{FIGURES}/*.png")) if (out / MODEL_FILE).exists() else set()
    with staged(out) as scratch:
        write_report(analysis, scratch, progress)
        save_model(analysis, scratch / MODEL_FILE)
        for name, table in zip(file_names, tables, strict=True):
            write_csv(with_plain_booleans(table), scratch / name)
        earlier -= {out / path.relative_to(scratch) for path in scratch.glob(f"{FIGURES}/*")}
    for stale in earlier:
        if FIGURE_NAME.fullmatch(stale.name):
            stale.unlink()
    return DesignsResult(out / REPORT, *tables, icons.duplicates, icons.one_colour)


def score_designs(
    analysis: AnyPath, images: AnyPath | Sequence[AnyPath], *, similar: int = 5, progress: Progress = no_progress
) -> "list[LogoScore]":
    """For each image, its percentile in each class of the analysis in that folder, and the most similar icons."""
    import numpy as np

    from toprank.designs.images import UnreadableImage, make_icon, read_image
    from toprank.designs.model import load_model

    paths = [Path(images)] if isinstance(images, str | PathLike) else [Path(image) for image in images]
    if not paths or similar < 0:
        raise InputError("Give at least one image, and a number of similar icons that is zero or more.")
    model = load_model(Path(analysis))
    pixels = []
    for path in paths:
        try:
            pixels.append(make_icon(read_image(path).picture).pixels)
        except UnreadableImage as error:
            raise InputError(f"Cannot score {path} ({error}). Give a PNG, SVG, ICO or other image file.") from error
    return model.score(paths, np.stack(pixels), similar, progress)


def collect_icons(
    table: AnyPath,
    out: AnyPath,
    *,
    website_column: str | None = None,
    ticker_column: str | None = None,
    wikidata: bool = True,
    wikidata_url: str | None = None,
    contact: str | None = None,
    allow: Sequence[str] = (),
    concurrency: int = 100,
    per_host: int = 2,
    timeout: float = 15.0,
    progress: Progress = no_progress,
) -> CollectResult:
    """Save the icon of each company's website in `out`, with a table of the results. Calling it again resumes."""
    from toprank.designs.collect.companies import read_companies
    from toprank.designs.collect.run import CrawlOptions, collect
    from toprank.designs.collect.wikidata import ENDPOINT
    from toprank.designs.sources import COLLECTED_TABLE

    table, out = Path(table), Path(out)
    options = CrawlOptions(
        concurrency, per_host, timeout, contact, allow, (wikidata_url or ENDPOINT) if wikidata else None
    )
    refuse_to_overwrite([table], out, [COLLECTED_TABLE])
    rows = collect(read_companies(table, website_column, ticker_column), out, options, progress)
    return CollectResult(out / COLLECTED_TABLE, rows)


def demo_designs(out: AnyPath, progress: Progress = no_progress) -> DesignsResult:
    """Analyse generated logos, in which Energy and Finance have a planted trend. They are saved in `out`/input."""
    from toprank.designs.demo import write_logos

    return analyze_designs(write_logos(Path(out) / "input"), out, progress=progress)
