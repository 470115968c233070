"""`toprank damage rank` and `toprank demo` as functions."""

from pathlib import Path
from typing import Any

import geopandas as gpd

from toprank.damage.demo import write_town
from toprank.damage.inputs import Inputs
from toprank.damage.methods import Method
from toprank.damage.pipeline import DamageResult, OutputOptions, run
from toprank.damage.workspace import Workspace
from toprank.progress import Progress, no_progress


def rank_damage(
    *,
    out: str | Path,
    title: str | None = None,
    method: str | None = None,
    model: str | Path | None = None,
    save_model: str | Path | None = None,
    districts: str | Path | gpd.GeoDataFrame | None = None,
    district_field: str | None = None,
    districts_layer: str | None = None,
    cell: int | None = None,
    top: int = 30,
    progress: Progress = no_progress,
    **options: Any,
) -> DamageResult:
    """Rank buildings by how likely they are to have collapsed, and write the results into the folder `out`.

    The options are the command's, with underscores: `pre`, `post` and `buildings`, then any of `Inputs`. Imagery is
    a path, URL or list of them. `buildings` and `districts` may be GeoDataFrames, and `labels` a DataFrame. Labels
    that are saved in `out` are used too.
    """
    outputs = OutputOptions(
        title=title,
        districts=districts,
        district_field=district_field,
        districts_layer=districts_layer,
        cell=cell,
        top=top,
    )
    return run(Inputs(**options), Method(method, model, save_model), outputs, Workspace(out), progress)


def demo_damage(out: str | Path, *, progress: Progress = no_progress) -> DamageResult:
    """Generate a town in `out/town` and rank it, with no labels, into `out`."""
    town = write_town(Path(out) / "town")
    return rank_damage(
        pre=town.pre,
        post=town.post,
        buildings=town.buildings,
        out=out,
        title="Synthetic town (generated data)",
        progress=progress,
    )
