"""The functions behind `toprank designs`. Each imports its own work, so collecting never waits for scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from toprank.errors import InputError
from toprank.io.files import atomic_export, refuse_to_overwrite, write_csv
from toprank.progress import Progress, no_progress

if TYPE_CHECKING:
    import pandas as pd

    from toprank.designs.scoring import LogoScore

AnyPath = str | PathLike[str]
REPORT = "report.html"


@dataclass(frozen=True)
class DesignsResult:
    """What `analyze_designs` found.

    Attributes
    ----------
    report : Path
        report.html.
    classes, ranking, skipped : pandas.DataFrame
        The tables of classes.csv, ranking.csv and skipped.csv.
    duplicates : int
        How many icons share their design with another.
    one_colour : int
        How many icons are all one colour.
    """

    report: Path
    classes: "pd.DataFrame"
    ranking: "pd.DataFrame"
    skipped: "pd.DataFrame"
    duplicates: int
    one_colour: int

    @property
    def mean_auc(self) -> float:
        """Held-out, over the ranked classes."""
        return float(self.classes["auc"].mean())

    @property
    def trends(self) -> list[str]:
        """The classes with a trend, the clearest first."""
        return list(self.classes.loc[self.classes["trend"], "class"])


@dataclass(frozen=True)
class CollectResult:
    """What `collect_icons` found.

    Attributes
    ----------
    table : Path
        icons.csv, ready for `analyze_designs`.
    rows : pandas.DataFrame
        Its content: the given rows, with `image`, `status`, `detail` and `icon_url`.
    """

    table: Path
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
    keep_photographs: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> DesignsResult:
    """Rank each class of icons against the rest, test the trends, and write the report and tables to `out`.

    Parameters
    ----------
    source : path
        A CSV or xlsx table, a folder with one subfolder a class, or the folder of `collect_icons`.
    out : path
        The folder for the results.
    image_column, class_column, name_column : str, optional
        The table's columns of image paths (absolute, or relative to the table), classes and names to show. By default,
        columns with usual names such as "icon", "sector" and "name".
    features : str or sequence of str, default "dinov2,silhouette,palette"
        One or more of "dinov2", "silhouette", "encoder", "palette", "bitmap", "histogram", "hog", "hog-rgb" and
        "mean-colour".
    ranker : {"pooled", "ranksvm", "toppush"}, default "pooled"
        "pooled" is RankSVM, with small classes borrowing from similar ones.
    alpha : float, optional
        The ranker's L2 penalty. By default, 48 times the features' total variance over the number of training icons.
    k : int, optional
        How many top negatives TopPush averages. By default it chooses in each fold.
    roc_class : str, optional
        The class for the comparison with the paper. By default, the one with the clearest trend.
    keep_photographs : bool, default False
        Whether to rank images that look like photographs. They are looked for only with the "dinov2" feature.
    seed : int, default 0
        For the cross-validation folds, the permutations and the styles.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    DesignsResult
        The report's path and the tables.

    Raises
    ------
    ToprankError
        If an argument or the source cannot be used, or a network's weights cannot be fetched.

    Examples
    --------
    >>> result = analyze_designs("companies.csv", "trends", class_column="Sector")  # doctest: +SKIP
    >>> result.classes[["class", "auc", "strength"]]  # doctest: +SKIP
    """
    from threadpoolctl import threadpool_limits

    from toprank.designs.analysis import analyze
    from toprank.designs.iconset import load_icons
    from toprank.designs.model import save_model
    from toprank.designs.ranking import Settings, feature_names
    from toprank.designs.report.folder import ResultsFolder
    from toprank.designs.report.page import write_report
    from toprank.designs.report.tables import class_table, ranking_table, skipped_table, with_plain_booleans
    from toprank.designs.sources import MODEL_FILE, list_entries

    source, out = Path(source), Path(out)
    settings = Settings(feature_names(features), ranker.lower(), alpha, k, seed, keep_photographs)
    table_names = ("classes.csv", "ranking.csv", "skipped.csv")
    refuse_to_overwrite([source], out, table_names)
    folder = ResultsFolder(out)
    folder.check([REPORT, MODEL_FILE, *table_names])
    entries = list_entries(source, out, image_column, class_column, name_column)
    # The matrices are small: more threads gain little, and stall each other when the machine is busy.
    with threadpool_limits(1):
        analysis = analyze(load_icons(entries, progress), settings, roc_class, out / ".cache", progress)
    tables = class_table(analysis), ranking_table(analysis), skipped_table(analysis.icons)

    with folder.publishing() as scratch:
        write_report(analysis, scratch / REPORT, progress)
        save_model(analysis.model, scratch / MODEL_FILE)
        for name, table in zip(table_names, tables, strict=True):
            write_csv(with_plain_booleans(table), scratch / name)
    return DesignsResult(out / REPORT, *tables, analysis.icons.duplicates, analysis.icons.one_colour)


def score_designs(
    analysis: AnyPath,
    images: AnyPath | Sequence[AnyPath],
    *,
    similar: int = 5,
    out: AnyPath | None = None,
    progress: Progress = no_progress,
) -> "list[LogoScore]":
    """Give each image's percentile in each class of an analysis, with the reasons and the most similar known icons.

    Parameters
    ----------
    analysis : path
        The `out` folder of `analyze_designs`.
    images : path or sequence of path
        The logos to score.
    similar : int, default 5
        How many similar known icons to list.
    out : path, optional
        An .html file to write, which shows each logo beside those icons, and the parts that earn its scores.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    list of LogoScore
        One for each image, with `classes`, `similar`, `copy_of`, `is_logo` and `warning`.

    Raises
    ------
    ToprankError
        If the analysis or an image cannot be read.

    Examples
    --------
    >>> [logo] = score_designs("trends", "new.png", out="new.html")  # doctest: +SKIP
    >>> logo.classes[0].label, logo.classes[0].percentile  # doctest: +SKIP
    """
    from toprank.designs.images import UnreadableImage, make_icon, read_image
    from toprank.designs.model import load_model
    from toprank.designs.scoring import Scorer

    paths = [Path(images)] if isinstance(images, str | PathLike) else [Path(image) for image in images]
    if not paths or similar < 0:
        raise InputError("Give at least one image, and a number of similar icons that is zero or more.")
    if out is not None and (Path(out).suffix.lower() not in (".html", ".htm") or Path(out).is_dir()):
        raise InputError(f"`out` names the page to write, such as scores.html. Got {out}.")
    if out is not None and Path(out).resolve() == Path(analysis, REPORT).resolve():
        raise InputError(f"{out} is the report of the analysis. Give `out` another name.")
    model = load_model(Path(analysis))
    icons = []
    for path in paths:
        try:
            icons.append(make_icon(read_image(path).picture))
        except UnreadableImage as error:
            raise InputError(f"Cannot score {path} ({error}). Give a PNG, SVG, ICO or other image file.") from error
    scorer = Scorer(model, icons, progress)
    scores = scorer.score(paths, similar)
    if out is not None:
        from toprank.designs.report.score_page import write_score_page

        with atomic_export(Path(out), Path(analysis)) as scratch:
            write_score_page(model, scorer, icons, scores, scratch, progress)
    return scores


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
    """Save the icon of each company's website in `out`, with a table of the results. Calling it again resumes.

    Parameters
    ----------
    table : path
        A CSV or xlsx table of companies, with websites or US tickers.
    out : path
        The folder for icons.csv and the icons.
    website_column, ticker_column : str, optional
        By default, columns with usual names such as "website" and "symbol".
    wikidata : bool, default True
        Whether to look up, by its ticker, a row that has no website.
    wikidata_url : str, optional
        Another SPARQL endpoint with Wikidata's data.
    contact : str, optional
        Your email address or URL, sent in the user agent. A lookup needs it.
    allow : sequence of str, default ()
        Hosts, as "host" or "host:port", that pages may lead to although they are private or only a proxy knows them.
    concurrency : int, default 100
        Sites visited at once, from 1 to 1,000.
    per_host : int, default 2
        Requests to one host at once.
    timeout : float, default 15.0
        Seconds for one request. A site gets four times that in all.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    CollectResult
        The table, with a status for every row. A site that fails raises no error.

    Raises
    ------
    ToprankError
        If an argument or the table cannot be used.

    Examples
    --------
    >>> icons = collect_icons("companies.csv", "icons", contact="you@example.org")  # doctest: +SKIP
    >>> analyze_designs(icons.table, "trends")  # doctest: +SKIP
    """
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
    """Analyse generated logos, in which Energy and Finance have a planted trend.

    Parameters
    ----------
    out : path
        The folder for the results. The logos are saved in its subfolder `input`.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    DesignsResult
        As from `analyze_designs`.

    Examples
    --------
    >>> sorted(demo_designs("designs-demo").trends)  # doctest: +SKIP
    ['Energy', 'Finance']
    """
    from toprank.designs.demo import write_logos

    return analyze_designs(write_logos(Path(out) / "input"), out, progress=progress)
