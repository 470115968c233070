"""`toprank damage label` and its companions."""

from pathlib import Path
from typing import Annotated

import typer

from toprank.cli import damage_options as options
from toprank.errors import InputError

app = typer.Typer()

Run = Annotated[Path, typer.Argument(metavar="RUN", help="The --out folder of `toprank damage rank`.")]

_RERUN = "Run `toprank damage rank` into the same folder to bring the list and the report up to date."


@app.command()
def label(
    run: Run,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="NUMBER", help="By default 8765, or any if that is taken.")
    ] = None,
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Saved with each label. By default, your login.")
    ] = None,
    share: Annotated[bool, typer.Option("--share", help="Print a link for colleagues on the local network.")] = False,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="With --share, listen on this address alone.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Label buildings and audit the ranking, in a web page."""
    import threading
    import webbrowser

    from toprank.damage.api.labelling import serve_labelling

    links: list[str] = []

    def announce(link: str) -> None:
        links.append(link)
        if len(links) > 1:
            typer.echo(f"For colleagues: {link}")
            return
        typer.echo(f"Labelling at {link}\nEach label is saved at once. Press Ctrl+C to stop.")
        if share:
            typer.echo("Anyone on this network who has the link can see the imagery and give labels.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()

    serve_labelling(run, port=port, labeller=labeller, share=share, host=host, on_ready=announce)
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
    teams: Annotated[
        int | None, typer.Option(metavar="COUNT", help="Split the buildings among this many teams, by area.")
    ] = None,
) -> None:
    """Print, as CSV, the buildings to label next."""
    if not audit and (redraw or seed is not None):
        raise InputError("--redraw and --seed are for audits. Give --audit too.")
    from toprank.damage.api.labelling import draw_audit, suggest_labels
    from toprank.io.files import csv_text

    wanted = n if n is not None else 200 if audit else 10
    if audit:
        table = draw_audit(run, wanted, seed=seed, redraw=redraw, teams=teams)
    else:
        table = suggest_labels(run, wanted, teams=teams)
    typer.echo(csv_text(table).encode(), nl=False)
    if audit and len(table) != wanted:
        typer.echo(f"Left in this audit: {len(table):,}. Its size is fixed; --redraw starts another.", err=True)
    elif len(table) < wanted:
        typer.echo(f"Buildings left to suggest: {len(table):,}.", err=True)
    typer.echo(
        'Fill in `destroyed` with 1, 0, a grade or "can\'t tell". A blank is no answer. Then save the file with '
        "`toprank damage import-labels`, or give it to `toprank damage rank --labels`.",
        err=True,
    )


@app.command()
def import_labels(
    run: Run,
    labels: Annotated[str, typer.Argument(metavar="FILE", help="Anything that `rank --labels` takes.")],
    labeller: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who made the labels, where the file does not say.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(metavar="KIND", help="imagery or field, where the file does not say.")
    ] = None,
    trust_labels: options.TrustLabels = False,
    label_field: options.LabelField = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    labels_layer: options.Layer = None,
    crs: options.Crs = None,
) -> None:
    """Save labels from QGIS or the field in RUN."""
    given = dict(locals())
    from toprank.damage.api import labelling
    from toprank.damage.audit.count import sentences

    result = labelling.import_labels(**given)
    for note in result.notes:
        typer.echo(f"Note: {note}", err=True)
    counts = result.counts
    others = sum(counts[name] for name in ("in_between", "not_a_building", "cant_tell", "conflicting"))
    typer.echo(
        f"Saved {counts['destroyed']:,} destroyed, {counts['intact']:,} intact and {others:,} other labels, as import "
        f"{result.number}."
    )
    typer.echo("\n".join([*(sentences(result.estimate) if result.estimate else []), _RERUN]))


@app.command()
def list_imports(run: Run) -> None:
    """List the files of labels imported into RUN."""
    from toprank.damage.api import imports as api

    imports = api.list_imports(run)
    typer.echo(imports.to_string(index=False) if len(imports) else f"Nothing has been imported into {run}.")


@app.command()
def withdraw_labels(
    run: Run,
    import_number: Annotated[
        int | None, typer.Option("--import", metavar="NUMBER", help="An import, as `list-imports` numbers it.")
    ] = None,
    labeller: Annotated[str | None, typer.Option(metavar="NAME", help="All the labels by this person.")] = None,
) -> None:
    """Take back a whole import, or one labeller's labels."""
    from toprank.damage.api import imports

    withdrawn = imports.withdraw_labels(run, import_number=import_number, labeller=labeller)
    typer.echo(f"Labels withdrawn: {withdrawn:,}.\n{_RERUN}")


@app.command()
def export_labels(
    run: Run, file: Annotated[Path, typer.Argument(metavar="FILE", help="A .csv or .gpkg file to write.")]
) -> None:
    """Write the labels that are saved in RUN to a file."""
    from toprank.damage.api import labelling

    typer.echo(f"Wrote {len(labelling.export_labels(run, file)):,} labels to {file}")
