"""The options that name a scene, which `rank` and `compare` share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

_IMAGERY = "a file, folder, quoted glob, VRT, COG URL or STAC item. May be repeated."

Pre = Annotated[list[str] | None, Option(metavar="IMAGERY", help=f"Imagery from before: {_IMAGERY}")]
Post = Annotated[list[str] | None, Option(metavar="IMAGERY", help=f"Imagery from after: {_IMAGERY}")]
Buildings = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="Footprints or points in any vector format; or grid, overture or osm. May be repeated."
    ),
]
Out = Annotated[Path, Option(metavar="FOLDER", help="Where results go. A rerun into it reuses the features.")]
Labels = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Known buildings: a table of id,destroyed (1, 0, blank), or a map layer."),
]
IdField = Annotated[
    str | None, Option(metavar="COLUMN", help="The footprints' id. By default `id`, else the row's position.")
]
LabelField = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of labels, in --labels or else in the footprints.")
]
Positive = Annotated[list[str] | None, Option(metavar="WORD", help="A label that means destroyed. May be repeated.")]
Negative = Annotated[list[str] | None, Option(metavar="WORD", help="A label that means intact. May be repeated.")]
Layer = Annotated[str | None, Option(metavar="NAME", help="The layer to read, where the file has several.")]
Crs = Annotated[str | None, Option(metavar="CODE", help="The CRS of files that state none, such as EPSG:32637.")]
Bands = Annotated[str | None, Option(metavar="ORDER", help="Band order, as B,G,R,NIR or the numbers of RGB, 3,2,1.")]
OneDateBands = Annotated[str | None, Option(metavar="ORDER", help="As --bands, for this date alone.")]
CloudMask = Annotated[
    list[str] | None,
    Option(
        metavar="FILE", help="Cloud in the post imagery: a raster, UDM2 or polygons. `none` turns cloud detection off."
    ),
]
PreCloudMask = Annotated[list[str] | None, Option(metavar="FILE", help="The same for the pre imagery.")]
FootprintShift = Annotated[
    str, Option(metavar="EAST,NORTH", help="Metres from the footprints to the roofs, or auto to measure them.")
]
Date = Annotated[str | None, Option(metavar="DAY", help="The day of imagery that does not state it, as 2023-02-08.")]
Event = Annotated[str | None, Option(metavar="ID", help="A USGS event id or page address: find open imagery for it.")]
EventDate = Annotated[
    str | None, Option(metavar="TIME", help="The time of the event, with --area, in place of --event.")
]
Area = Annotated[str | None, Option(metavar="W,S,E,N", help="The area in degrees, or a vector file.")]
Catalog = Annotated[
    list[str] | None,
    Option(metavar="STAC", help="A STAC catalog, collection or API to search instead. May be repeated."),
]
TrustLabels = Annotated[bool, Option("--trust-labels", help="Use the labels even if they contradict the images.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]


def as_arguments(options: dict[str, Any]) -> dict[str, Any]:
    """The command's options as Python's keywords: a file that may be repeated, but was not, is no list."""
    return options | {name: options[name][0] for name in ("buildings", "labels") if len(options[name] or ()) == 1}
