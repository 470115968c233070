"""`toprank damage view`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def view(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The --out folder of `toprank damage rank`.")],
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="NUMBER", help="By default, any that is free.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Browse the report's map at full resolution."""
    import threading
    import webbrowser

    from toprank.damage.api.view import view_damage

    def announce(address: str) -> None:
        typer.echo(f"Viewing at {address}\nPress Ctrl+C to stop.")
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    view_damage(run, port=port, on_ready=announce)
