"""The entry point. Commands import their work when they run, which keeps `--help` instant."""

import atexit
import gc
import io
import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from toprank import __version__
from toprank.cli import damage, damage_compare, damage_find, damage_label, damage_view, demo, designs
from toprank.damage.sources.addresses import without_secrets
from toprank.errors import ToprankError

app = typer.Typer(
    help="Put the rare images that matter at the top of a list.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
damage.app.add_typer(damage_find.app)
damage.app.add_typer(damage_label.app)
damage.app.add_typer(damage_view.app)
damage.app.add_typer(damage_compare.app)
app.add_typer(damage.app, name="damage")
app.add_typer(designs.app, name="designs")
app.add_typer(demo.app, name="demo")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"toprank {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def prefetch() -> None:
    """Fetch the encoders, to work offline afterwards."""
    from toprank import encoder
    from toprank.designs import dinov2

    typer.echo(f"`toprank damage` is ready to work offline. Its encoder is in {encoder.prefetch()}")
    typer.echo(f"`toprank designs` is ready to work offline. Its encoder is in {dinov2.prefetch()}")


def with_options(message: str) -> str:
    """The message with the command's options in place of Python's arguments."""

    def options(command: Any) -> Iterator[tuple[str, str]]:
        yield from ((each.name, each.opts[0]) for each in command.params if each.param_type_name == "option")
        for subcommand in getattr(command, "commands", {}).values():
            yield from options(subcommand)

    by_argument = dict(options(typer.main.get_command(app)))
    return re.sub(r"`(\w+)`", lambda name: by_argument.get(name[1], name[0]), message)


def main() -> None:
    # Sweeping the libraries' long-lived objects, as they load and again at exit, would take a tenth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Windows writes redirected output in a code page that lacks most of the letters in users' names.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # On Windows, Click would expand a quoted glob into several arguments.
        app(windows_expand_args=False)
    except ToprankError as error:
        sys.exit(f"Error: {without_secrets(with_options(str(error)))}")
    except OSError as error:
        advice = "Check the path, its permissions and the free disk space, then run this again."
        sys.exit(f"Error: {without_secrets(str(error))}. {advice}")
