"""`toprank demo`."""

from pathlib import Path
from typing import Annotated

import typer

from toprank.cli.console import progress_display
from toprank.cli.damage import show_result

app = typer.Typer()

Out = Annotated[Path, typer.Option(metavar="FOLDER", help="Where the generated data and the results go.")]


@app.callback(invoke_without_command=True)
def damage(context: typer.Context, out: Out = Path("demo")) -> None:
    """Rank a generated town, or with `designs` generated logos."""
    if context.invoked_subcommand:
        if (source := context.get_parameter_source("out")) and source.name != "DEFAULT":
            context.default_map = {"designs": {"out": out}}
        return
    from toprank.damage.api.rank import demo_damage

    typer.echo("This town is synthetic: it shows how toprank works, not how well it does on real imagery.")
    with progress_display() as progress:
        result = demo_damage(out, progress=progress)
    fallen = result.buildings["truly_destroyed"]
    typer.echo(f"Of the top {fallen.sum()}, {fallen.head(fallen.sum()).sum()} are among the {fallen.sum()} that fell.")
    show_result(result)


@app.command()
def designs(out: Out = Path("designs-demo")) -> None:
    """Find a trend that was planted in generated icons."""
    from toprank.designs.api import demo_designs

    typer.echo("These icons are synthetic, with trends planted in two classes.")
    with progress_display() as progress:
        result = demo_designs(out, progress=progress)
    typer.echo(f"Trends found: {', '.join(result.trends) or 'none'}.")
    typer.echo(f"Report: {result.report}")
