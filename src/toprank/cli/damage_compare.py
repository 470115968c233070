"""`toprank damage compare`."""

from typing import Annotated

import typer

from toprank.cli import damage_options as options
from toprank.cli.console import progress_display

app = typer.Typer()


@app.command(cls=options.GroupedCommand, short_help="Test the earthquake paper's methods on your labels.")
def compare(
    *,
    pre: options.Pre = None,
    post: options.Post = None,
    buildings: options.Buildings = None,
    out: options.Out,
    labels: options.Labels = None,
    split: Annotated[
        str,
        typer.Option(metavar="KIND", help="spatial: five folds of whole blocks. random: the paper's balanced test."),
    ] = "spatial",
    resolution: Annotated[
        float | None, typer.Option(metavar="METRES", help="Coarsen the imagery first. The paper's had 1.5 m pixels.")
    ] = None,
    title: options.Title = None,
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
    """Test the earthquake paper's methods and the default on your labels. Needs --pre and --labels."""
    given = options.as_arguments(locals())
    from toprank.damage.api.compare import compare_damage

    with progress_display() as progress:
        result = compare_damage(**given, progress=progress)
    for note in result.notes:
        typer.echo(f"Note: {note}", err=True)
    typer.echo(f"AUC on {result.measured_on}:")
    for row in result.table.drop_duplicates("method").sort_values("auc", ascending=False).itertuples():
        typer.echo(f"  {row.auc:.3f} ({row.auc_low:.3f} to {row.auc_high:.3f})  {row.method}")
    typer.echo(f"Report: {result.report}")
