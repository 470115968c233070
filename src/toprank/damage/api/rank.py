"""`toprank damage rank` and `toprank demo` as functions."""

from collections.abc import Sequence
from pathlib import Path

from toprank.damage.api.arguments import Area, Bands, Table, options_of
from toprank.damage.demo import write_town
from toprank.damage.inputs import Inputs, Layer, Paths
from toprank.damage.labels.files import LabelOptions
from toprank.damage.methods import Method
from toprank.damage.outputs.writer import DamageResult, OutputOptions
from toprank.damage.pipeline import run
from toprank.damage.workspace import Workspace
from toprank.progress import Progress, no_progress


def rank_damage(
    *,
    pre: Paths | None = None,
    post: Paths | None = None,
    buildings: Layer | Sequence[Layer] | None = None,
    out: str | Path,
    labels: Table | Sequence[Table] | None = None,
    event: str | None = None,
    date: str | None = None,
    area: Area | Sequence[Area] | None = None,
    catalog: Paths | None = None,
    title: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    districts: Layer | None = None,
    district_field: str | None = None,
    districts_layer: str | None = None,
    facilities: Layer | None = None,
    population: str | Path | None = None,
    cell: int | None = None,
    top: int = 30,
    trust_labels: bool = False,
    id_field: str | None = None,
    label_field: str | None = None,
    positive: Sequence[str] | None = None,
    negative: Sequence[str] | None = None,
    buildings_layer: str | None = None,
    labels_layer: str | None = None,
    crs: str | None = None,
    bands: Bands | None = None,
    pre_bands: Bands | None = None,
    post_bands: Bands | None = None,
    pre_date: str | None = None,
    post_date: str | None = None,
    cloud_mask: Paths | None = None,
    pre_cloud_mask: Paths | None = None,
    footprint_shift: str | tuple[float, float] = "auto",
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> DamageResult:
    """Rank buildings by how likely they are to have collapsed, and write the results into a folder.

    Parameters
    ----------
    pre : path, URL or list of them, optional
        Imagery from before the event. Without it, buildings are ranked from the post image alone.
    post : path, URL or list of them
        Imagery from after the event. Needed unless `event` or `date` is given.
    buildings : path, GeoDataFrame or list of them, or {"grid", "overture", "osm"}
        Footprints or points. "grid" ranks 20 m cells of built-up ground. "overture" and "osm" fetch footprints;
        "overture" is the default with `event` or `date`.
    out : path
        The RUN folder. A rerun into it reuses the features, and uses the labels saved there.
    labels : path, DataFrame or list of them, optional
        Known buildings, for this run alone: a table of `id` and `destroyed`, or a map layer.
    event : str, optional
        A USGS event id or page address. Open imagery is then found and fetched.
    date : str, optional
        The time of the event in ISO 8601, with `area`, in place of `event`.
    area : (west, south, east, north) in degrees, path, GeoDataFrame or list of them, optional
        Rank only what lies here.
    catalog : path, URL or list of them, optional
        STAC catalogs, collections or APIs to search in place of the open-data services.
    title : str, optional
        The report's title. By default it names the `event`.
    method : {"default", "cnn3d"}, optional
        "cnn3d" trains a 3D CNN on the labels. By default, the method of `model` if there is one.
    model : path, optional
        A saved model to rank with.
    save_model : path, optional
        Where to save the model that the labels train.
    districts : path or GeoDataFrame, optional
        Polygons to count the buildings by.
    district_field, districts_layer : str, optional
        The column of the districts' names, and their layer in a file of several.
    facilities : path or GeoDataFrame, optional
        Hospitals, schools and the like, which get a list of their own.
    population : path, optional
        A raster of people per pixel, summed in the roll-ups.
    cell : int, optional
        The side of a roll-up cell in metres, from 20 to 100,000. By default it suits the area.
    top : int, default=30
        How many entries the printable list shows, up to 1,000.
    trust_labels : bool, default=False
        Use the labels even if they contradict the images.
    id_field : str, optional
        The footprints' id column. By default `id`, or else the row's position.
    label_field : str, optional
        The column of labels, in `labels` or else in the footprints.
    positive, negative : list of str, optional
        The words that mean destroyed, and intact.
    buildings_layer, labels_layer : str, optional
        The layer to read from a file of several.
    crs : str, optional
        The CRS of files that state none, such as "EPSG:32637".
    bands, pre_bands, post_bands : str or list, optional
        The band order of both dates or of one: names, as "B,G,R,NIR", or the numbers of red, green and blue.
    pre_date, post_date : str, optional
        The day, as "2023-02-08", of imagery that does not state its own.
    cloud_mask, pre_cloud_mask : path or list of them, optional
        Cloud in the post and in the pre imagery, as rasters or polygons. "none" turns cloud detection off.
    footprint_shift : "auto" or (east, north) in metres, default="auto"
        The offset from the footprints to the roofs.
    scheduler : str, optional
        The address of a Dask scheduler whose workers read and encode the imagery.
    progress : callable, optional
        Called with the name of a step, the units done and the units in all.

    Returns
    -------
    DamageResult
        `buildings` (a GeoDataFrame, by rank), `summary` (a dict), the roll-ups `grid` and `districts`, and the paths
        `out`, `report` and `inspection_list`.

    Raises
    ------
    ToprankError
        If an input cannot be used. The message says what to do.

    Examples
    --------
    >>> from toprank import rank_damage
    >>> town = "demo/town/"
    >>> result = rank_damage(
    ...     pre=town + "pre.tif", post=town + "post.tif", buildings=town + "buildings.geojson", out="run"
    ... )
    >>> result.buildings["rank"].head(3).tolist()
    [1, 2, 3]
    """
    given = dict(locals())
    return run(
        options_of(Inputs, given),
        options_of(LabelOptions, given),
        options_of(Method, given),
        options_of(OutputOptions, given),
        Workspace(out),
        progress,
    )


def demo_damage(out: str | Path, *, progress: Progress = no_progress) -> DamageResult:
    """Generate a town with a known answer, and rank it with no labels.

    Parameters
    ----------
    out : path
        The RUN folder. The town's files go into its subfolder `town`.
    progress : callable, optional
        As for `rank_damage`.

    Returns
    -------
    DamageResult
        As for `rank_damage`. The column `truly_destroyed` of its `buildings` holds the answer.

    Examples
    --------
    >>> from toprank import demo_damage
    >>> demo_damage("demo").report.name
    'report.html'
    """
    town = write_town(Path(out) / "town")
    return rank_damage(
        pre=town.pre,
        post=town.post,
        buildings=town.buildings,
        out=out,
        title="Synthetic town (generated data)",
        progress=progress,
    )
