"""The options that several damage commands share, in groups for their help."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand

MAIN, OPEN_DATA, LABELS, OUTPUTS = "Start with these", "Open data", "Labels", "Outputs"
READING, MODELS = "If a file needs explaining", "Models and clusters"


class GroupedCommand(TyperCommand):
    """Typer groups options only through Rich, whose import would double the time of `--help`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click keeps only the last of a repeated option, which would drop a file without a word."""
        for given, times in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if times > 1 and not (given.multiple or getattr(given, "is_flag", False)):
                ctx.fail(f"{given.opts[0]} was given {times} times, and takes one value.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for option in self.get_params(ctx):
            if record := option.get_help_record(ctx):
                groups[getattr(option, "rich_help_panel", None) or MAIN].append(record)
        for title in filter(groups.__contains__, (MAIN, OPEN_DATA, LABELS, OUTPUTS, READING, MODELS)):
            with formatter.section(title):
                formatter.write_dl(groups[title])


def option(group: str, metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=group)


_IMAGERY = "a file, folder, zip, quoted glob, URL, web tiles or STAC. May be repeated."

Pre = Annotated[list[str] | None, option(MAIN, "IMAGERY", f"Imagery from before, if there is any: {_IMAGERY}")]
Post = Annotated[list[str] | None, option(MAIN, "IMAGERY", "Imagery from after, likewise.")]
Buildings = Annotated[
    list[str] | None,
    option(
        MAIN,
        "FILE",
        "Footprints or points, in any vector format. May be repeated. With no file, `grid` ranks 20 m cells, "
        "and `overture` or `osm` fetches footprints.",
    ),
]
Out = Annotated[Path, option(MAIN, "FOLDER", "Where results go. A rerun into it reuses the features.")]
Title = Annotated[str | None, option(OUTPUTS, "TEXT", "The report's title, such as the town.")]

Event = Annotated[str | None, option(OPEN_DATA, "ID", "A USGS event id or page address: find open imagery for it.")]
EventDate = Annotated[str | None, option(OPEN_DATA, "TIME", "The time of the event, with --area, in place of --event.")]
Area = Annotated[
    list[str] | None,
    option(OPEN_DATA, "W,S,E,N", "The area in degrees, or a vector file. It limits any run. May be repeated."),
]
Catalog = Annotated[
    list[str] | None, option(OPEN_DATA, "STAC", "A STAC catalog, collection or API to search instead. May be repeated.")
]

Labels = Annotated[
    list[str] | None,
    option(LABELS, "FILE", "Known buildings: a table of id,destroyed or a map layer. May be repeated."),
]
LabelField = Annotated[
    str | None, option(LABELS, "COLUMN", "The column of labels, in --labels or else in the footprints.")
]
Positive = Annotated[list[str] | None, option(LABELS, "WORD", "A label that means destroyed. May be repeated.")]
Negative = Annotated[list[str] | None, option(LABELS, "WORD", "A label that means intact. May be repeated.")]
TrustLabels = Annotated[
    bool, Option("--trust-labels", help="Use the labels even if they contradict the images.", rich_help_panel=LABELS)
]

IdField = Annotated[
    str | None, option(READING, "COLUMN", "The footprints' id. By default `id`, else the row's position.")
]
Layer = Annotated[str | None, option(READING, "NAME", "The layer to read, where the file has several.")]
Crs = Annotated[str | None, option(READING, "CODE", "The CRS of files that state none, such as EPSG:32637.")]
Bands = Annotated[str | None, option(READING, "ORDER", "Band order, as B,G,R,NIR or the numbers of RGB, 3,2,1.")]
OneDateBands = Annotated[str | None, option(READING, "ORDER", "As --bands, for this date alone.")]
Date = Annotated[str | None, option(READING, "DAY", "The day of imagery that does not state it, as 2023-02-08.")]
CloudMask = Annotated[
    list[str] | None,
    option(READING, "FILE", "Cloud in the post imagery: a raster, UDM2 or polygons. `none` turns cloud detection off."),
]
PreCloudMask = Annotated[list[str] | None, option(READING, "FILE", "The same for the pre imagery.")]
FootprintShift = Annotated[
    str, option(READING, "EAST,NORTH", "Metres from the footprints to the roofs, or auto to measure them.")
]
Scheduler = Annotated[str | None, option(MODELS, "ADDRESS", "Run on this Dask scheduler's workers.")]


def as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The command's options as Python's keywords: a file that may be repeated, but was not, is no list."""
    once = (name for name in ("buildings", "labels", "area") if len(options.get(name) or ()) == 1)
    return options | {name: options[name][0] for name in once}
