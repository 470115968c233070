"""`toprank damage find`."""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toprank.cli import damage_options as options
from toprank.cli.console import progress_display

if TYPE_CHECKING:
    from toprank.damage.api.find import FoundImagery

app = typer.Typer()

_MAX_PLACES = 20
_ACQUISITION_COLUMNS = {
    "Side": "side",
    "Taken (UTC)": "time",
    "Pixel m": "pixel_size_m",
    "Off nadir": "off_nadir_degrees",
    "Cloud %": "cloud_percent",
    "Area %": "area_percent",
    "Licence": "licence",
    "Provider": "provider",
    "Id": "id",
}
_PLACE_COLUMNS = {
    "Intensity": "intensity",
    "Where": "where",
    "Sq km": "square_kilometres",
    "Pre": "pre",
    "Post": "post",
    "To rank it": "area",
}


@app.command(cls=options.GroupedCommand, short_help="List the open imagery of an earthquake.")
def find(
    event: options.Event = None,
    date: options.EventDate = None,
    area: options.Area = None,
    catalog: options.Catalog = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """List the open imagery of an earthquake, or without --area the places that it covers."""
    from toprank.damage.api.find import find_imagery

    with progress_display() as progress:
        found = find_imagery(event=event, date=date, area=area, catalog=catalog, progress=progress)
    if as_json:
        typer.echo(json.dumps(asdict(found), indent=2))
    else:
        _show(found, has_area=bool(area))


def _show(found: "FoundImagery", has_area: bool) -> None:
    event = found.event
    if event["id"]:
        typer.echo(_printable(f"{event['title']}, {_minute(event['time'])} UTC"))
    if has_area and found.acquisitions:
        _table(_ACQUISITION_COLUMNS, [each | {"time": _minute(each["time"])} for each in found.acquisitions])
    elif found.places:
        _table(_PLACE_COLUMNS, [each | {"area": f"--area {each['area']}"} for each in found.places[:_MAX_PLACES]])
        if len(found.places) > _MAX_PLACES:
            typer.echo(f"These are the first {_MAX_PLACES} of {len(found.places):,} places. --json lists them all.")
        typer.echo(f"Next: toprank damage rank --event {event['id']} --area {found.places[0]['area']} --out RUN")
        typer.echo("Repeat --area to rank several places together. `find` with an --area lists its acquisitions.")
    typer.echo("Searched: " + ", ".join(f"{each['name']} ({each['status']})" for each in found.searched))
    for note in found.notes:
        typer.echo(_printable(note))


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")


def _printable(text: str) -> str:
    """A catalog's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _table(columns: dict[str, str], rows: list[dict[str, Any]]) -> None:
    def cell(value: object) -> str:
        return "?" if value is None else f"{value:g}" if isinstance(value, float) else _printable(str(value))

    lines = [list(columns), *([cell(row[key]) for key in columns.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
