"""`toprank damage label` and its companions."""

from pathlib import Path
from typing import Annotated

import typer

from toprank.cli import damage_options as options
from toprank.errors import InputError

app = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="The --out folder of `toprank damage rank`.")]
Labeller = Annotated[str | None, typer.Option(metavar="NAME", help="Saved with each label. By default, your login.")]

_RERUN = "Run `toprank damage rank` into the same folder to bring the list and the report up to date."


@app.command()
def label(
    run: Run,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="NUMBER", help="By default 8765, or any if that is taken.")
    ] = None,
    labeller: Labeller = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Label buildings and audit the ranking, in a page on this machine."""
    import threading
    import webbrowser

    from toprank.damage.api.labelling import serve_labelling

    def announce(address: str) -> None:
        typer.echo(f"Labelling at {address}\nEach label is saved at once. Press Ctrl+C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    serve_labelling(run, port=port, labeller=labeller, on_ready=announce)
    typer.echo(_RERUN)


@app.command()
def suggest(
    run: Run,
    n: Annotated[
        int | None, typer.Option("-n", "--number", metavar="COUNT", help="How many: 10, or 200 for an audit.")
    ] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Draw a random sample, to count the damage.")] = False,
    redraw: Annotated[bool, typer.Option("--redraw", help="Abandon an unfinished audit for a new one.")] = False,
    seed: Annotated[int | None, typer.Option(min=0, metavar="NUMBER", help="Make the audit's draw repeatable.")] = None,
) -> None:
    """Print, as CSV, the buildings to label next."""
    if not audit and (redraw or seed is not None):
        raise InputError("--redraw and --seed are for audits. Give --audit too.")
    from toprank.damage.api.labelling import draw_audit, suggest_labels
    from toprank.io.files import csv_text

    wanted = n if n is not None else 200 if audit else 10
    table = draw_audit(run, wanted, seed=seed, redraw=redraw) if audit else suggest_labels(run, wanted)
    typer.echo(csv_text(table).encode(), nl=False)
    if audit and len(table) != wanted:
        typer.echo(f"Left in this audit: {len(table):,}. Its size is fixed; --redraw starts another.", err=True)
    elif len(table) < wanted:
        typer.echo(f"Buildings left to offer: {len(table):,}.", err=True)
    typer.echo(
        "Fill in `destroyed` with 1, 0, or blank for can't tell. Then save the file with "
        "`toprank damage import-labels`, or give it to `toprank damage rank --labels`.",
        err=True,
    )


@app.command()
def import_labels(
    run: Run,
    labels: Annotated[str, typer.Argument(metavar="FILE", help="Anything that `rank --labels` takes.")],
    labeller: Labeller = None,
    label_field: options.LabelField = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    labels_layer: options.Layer = None,
    crs: options.Crs = None,
) -> None:
    """Save labels from QGIS or the field in RUN, for every later ranking."""
    given = dict(locals())
    from toprank.damage.api import labelling
    from toprank.damage.audit.count import sentences

    result = labelling.import_labels(**given)
    for note in result.notes:
        typer.echo(f"Note: {note}", err=True)
    typer.echo(f"Saved {result.counts['destroyed']:,} destroyed and {result.counts['intact']:,} not destroyed.")
    typer.echo("\n".join([*(sentences(result.estimate) if result.estimate else []), _RERUN]))


@app.command()
def export_labels(
    run: Run, file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .gpkg file to write.")]
) -> None:
    """Write the labels that are saved in RUN to a file."""
    from toprank.damage.api import labelling

    typer.echo(f"Wrote {len(labelling.export_labels(run, file)):,} labels to {file}")
