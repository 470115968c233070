"""`toprank damage`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toprank.cli import damage_options as options
from toprank.cli.console import progress_display
from toprank.cli.damage_options import MODELS, OUTPUTS, option

if TYPE_CHECKING:
    from toprank.damage.outputs.writer import DamageResult

app = typer.Typer(help="Rank buildings by how likely they are to have collapsed.", no_args_is_help=True)


@app.command(cls=options.GroupedCommand, short_help="Rank every building, and write the report.")
def rank(
    *,
    pre: options.Pre = None,
    post: options.Post = None,
    buildings: options.Buildings = None,
    out: options.Out,
    labels: options.Labels = None,
    event: options.Event = None,
    date: options.EventDate = None,
    area: options.Area = None,
    catalog: options.Catalog = None,
    title: options.Title = None,
    method: Annotated[str | None, option(MODELS, "NAME", "default, or cnn3d: a 3D CNN trained on --labels.")] = None,
    model: Annotated[Path | None, option(MODELS, "FILE", "Rank with a model saved elsewhere.")] = None,
    save_model: Annotated[Path | None, option(MODELS, "FILE", "Save the model that the labels train.")] = None,
    districts: Annotated[str | None, option(OUTPUTS, "FILE", "Polygons to count the buildings by.")] = None,
    district_field: Annotated[str | None, option(OUTPUTS, "COLUMN", "The districts' names.")] = None,
    districts_layer: options.Layer = None,
    facilities: Annotated[str | None, option(OUTPUTS, "FILE", "Hospitals, schools and the like.")] = None,
    population: Annotated[str | None, option(OUTPUTS, "RASTER", "People per pixel, for the roll-ups.")] = None,
    cell: Annotated[
        int | None, option(OUTPUTS, "METRES", "The side of a roll-up cell. By default it suits the area.")
    ] = None,
    top: Annotated[int, option(OUTPUTS, "COUNT", "How many visits the printable list shows.")] = 30,
    trust_labels: options.TrustLabels = False,
    id_field: options.IdField = None,
    label_field: options.LabelField = None,
    positive: options.Positive = None,
    negative: options.Negative = None,
    buildings_layer: options.Layer = None,
    labels_layer: options.Layer = None,
    crs: options.Crs = None,
    bands: options.Bands = None,
    pre_bands: options.OneDateBands = None,
    post_bands: options.OneDateBands = None,
    pre_date: options.Date = None,
    post_date: options.Date = None,
    cloud_mask: options.CloudMask = None,
    pre_cloud_mask: options.PreCloudMask = None,
    footprint_shift: options.FootprintShift = "auto",
    scheduler: options.Scheduler = None,
) -> None:
    """Rank every building from images before and after, or from an earthquake's id."""
    given = options.as_arguments(locals())
    from toprank.damage.api.rank import rank_damage

    with progress_display() as progress:
        result = rank_damage(**given, progress=progress)
    show_result(result)


def show_result(result: "DamageResult") -> None:
    from toprank.damage.audit.count import sentences

    summary = result.summary
    for note in summary["notes"]:
        typer.echo(note if note in summary["alarms"] else f"Note: {note}", err=True)
    counts = summary["counts"]
    typer.echo(f"Ranked {counts['scored']:,} of {counts['buildings']:,} {summary['unit']}s from {summary['basis']}.")
    for status, count in counts["by_status"].items():
        if status != "scored":
            typer.echo(f"  {status}: {count:,}")
    if summary["severity"]:
        typer.echo(summary["severity"]["sentence"])
    if metrics := summary["metrics"]:
        auc, area = metrics["ranking"]["auc"], metrics["area_alone"]["auc"]
        typer.echo(
            f"Held-out AUC on the labels supplied: {auc['value']:.3f} ({auc['low']:.3f} to {auc['high']:.3f}). "
            f"Footprint area alone: {area['value']:.3f}."
        )
    if summary["estimate"]:
        typer.echo(" ".join(sentences(summary["estimate"])))
    elif not metrics:
        typer.echo("Scores are relative: a high rank does not imply damage.")
    typer.echo(f"For the teams: {result.inspection_list}")
    typer.echo(f"Report: {result.report}")
