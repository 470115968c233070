"""`toprank designs`."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from toprank.cli.console import progress_display
from toprank.errors import ToprankError

app = typer.Typer(help="Find the designs that are distinctive of each class of icons.", no_args_is_help=True)

Out = Annotated[Path, Option(help="The folder for the results.", metavar="DIR")]
_FEATURES_HELP = (
    "One or more, with commas, of dinov2, silhouette, encoder, palette, bitmap, histogram, hog, hog-rgb and "
    "mean-colour. Default: dinov2,silhouette,palette."
)


@app.command(short_help="Report which classes of icons have a trend.")
def analyze(
    source: Annotated[Path, Argument(help="A CSV or xlsx table, or a folder with one subfolder a class.")],
    out: Out,
    image_column: Annotated[str | None, Option(help="Image paths: absolute, or relative to the table.")] = None,
    class_column: Annotated[str | None, Option(help="Each image's class, such as its industry.")] = None,
    name_column: Annotated[str | None, Option(help="The names to show.")] = None,
    features: Annotated[str | None, Option(help=_FEATURES_HELP)] = None,
    ranker: Annotated[str, Option(help="pooled (RankSVM, shared by similar classes), ranksvm or toppush.")] = "pooled",
    alpha: Annotated[float | None, Option(help="The penalty. Default: set by the number of icons.")] = None,
    k: Annotated[int | None, Option(help="How many top negatives TopPush averages. Default: chosen by it.")] = None,
    roc_class: Annotated[str | None, Option(help="The class of the ROC curves. Default: the clearest.")] = None,
    keep_photographs: Annotated[bool, Option("--keep-photographs", help="Rank photographs too.")] = False,
    seed: Annotated[int, Option(help="For the folds and permutations.")] = 0,
) -> None:
    """Rank each class of icons against the rest, and report which trends are real."""
    from toprank.designs.api import analyze_designs

    with progress_display() as progress:
        result = analyze_designs(
            source,
            out,
            image_column=image_column,
            class_column=class_column,
            name_column=name_column,
            features=features,
            ranker=ranker,
            alpha=alpha,
            k=k,
            roc_class=roc_class,
            keep_photographs=keep_photographs,
            seed=seed,
            progress=progress,
        )
    width = _column_width(result.classes["class"])
    _print(f"{'Class':{width}}   Icons  Held-out AUC (95%)       p")
    for row in result.classes.to_dict("records"):
        auc = "" if math.isnan(row["auc"]) else "{auc:.2f} ({auc_low:.2f} to {auc_high:.2f})".format(**row)
        verdict = "; ".join(filter(None, [f"{row['strength']} trend" if row["trend"] else "no evidence", row["note"]]))
        _print(f"{row['class']:{width}} {row['count']:7,}  {auc:19}  {row['p_value']:.3f}  {verdict}")
    _print(f"Mean held-out AUC: {result.mean_auc:.3f}")
    _print(f"Kept: {result.duplicates:,} icons with a duplicate, and {result.one_colour:,} of one colour.")
    if len(result.skipped):
        _print(f"Left out: {len(result.skipped):,}. The reasons are in {out / 'skipped.csv'}")
    _print(f"Report: {result.report}")


@app.command(short_help="Say which classes a new logo looks like.")
def score(
    analysis: Annotated[Path, Argument(help="The --out folder of an analysis.", metavar="DIR")],
    images: Annotated[list[Path], Argument(help="The logos to score.", metavar="IMAGE...")],
    similar: Annotated[int, Option(help="How many similar known icons to list.")] = 5,
    out: Annotated[Path | None, Option(help="Also write a page with the reasons.", metavar="FILE.html")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Give a new logo's percentile in each class, and the most similar known icons."""
    from toprank.designs.api import score_designs

    with progress_display() as progress:
        results = score_designs(analysis, images, similar=similar, out=out, progress=progress)
    if as_json:
        typer.echo(json.dumps([asdict(result) for result in results], default=str, indent=2))
        return
    for result in results:
        _print(f"{result.image}" + (f" (the same design as {result.copy_of})" if result.copy_of else ""))
        if result.warning:
            _print(f"  {result.warning}")
        if not result.is_logo:
            continue
        width = _column_width(each.label for each in result.classes)
        _print(f"  {'Class':{width}}  Percentile  Among its own")
        for each in result.classes:
            place = "not ranked: the optimum is zero"
            if each.percentile is not None:
                place = f"{each.percentile:10.1f}  {each.among_members:13.1f}"
            verdict = f"{each.strength or 'a'} trend" if each.trend else "no evidence of a trend"
            _print(f"  {each.label:{width}}  {place}  {verdict}")
        if result.similar:
            _print("  Most similar known icons")
        for icon in result.similar:
            _print(f"  {icon.similarity:6.2f}  {icon.name} ({icon.label})  {icon.image}")
    if out:
        _print(f"Page: {out}")


@app.command(short_help="Collect the site icons of a table of companies.")
def collect(
    table: Annotated[Path, Argument(help="A CSV or xlsx table of companies, with websites or US tickers.")],
    out: Out,
    website_column: Annotated[str | None, Option(help="Each company's website.")] = None,
    ticker_column: Annotated[str | None, Option(help="Its ticker, looked up where the website is blank.")] = None,
    wikidata: Annotated[bool, Option(help="Look tickers up in Wikidata.")] = True,
    wikidata_url: Annotated[str | None, Option(help="Another SPARQL endpoint with Wikidata's data.")] = None,
    contact: Annotated[str | None, Option(help="Your email or URL, sent in the user agent. Lookups need it.")] = None,
    allow: Annotated[list[str] | None, Option(help="A private host[:port] that pages may lead to. Repeatable.")] = None,
    concurrency: Annotated[int, Option(help="Sites visited at once.")] = 100,
    per_host: Annotated[int, Option(help="Requests to one host at once.")] = 2,
    timeout: Annotated[float, Option(help="Seconds for one request. A site gets four times that in all.")] = 15.0,
) -> None:
    """Collect each company's site icon, with a table for `analyze`. Run it again to resume."""
    from toprank.designs.api import collect_icons

    with progress_display() as progress:
        result = collect_icons(
            table,
            out,
            website_column=website_column,
            ticker_column=ticker_column,
            wikidata=wikidata,
            wikidata_url=wikidata_url,
            contact=contact,
            allow=allow or (),
            concurrency=concurrency,
            per_host=per_host,
            timeout=timeout,
            progress=progress,
        )
    for status, count in result.counts.items():
        _print(f"{count:7,}  {status}")
    _print(f"Table: {result.table}")
    if "ok" not in result.counts:
        raise ToprankError(f"No icon was collected. See the status and detail of each row in {result.table}.")
    _print(f'Next: toprank designs analyze "{result.table}" --out DIR')


def _column_width(labels: Iterable[str]) -> int:
    """One very long name overflows its own line, and leaves the others in place."""
    return max(len(label) for label in ("Class", *labels) if len(label) <= 40)


def _print(line: str) -> None:
    """Names come from users' files, and must not drive the terminal."""
    typer.echo("".join(character if character.isprintable() else " " for character in line))
