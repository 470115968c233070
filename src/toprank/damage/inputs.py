"""The imagery and footprints of a run, read and checked before any long work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from toprank.damage.core import Values
from toprank.damage.imagery.catalogue import Catalogue, Delivery, describe
from toprank.damage.preprocessing.built_up import built_up_cells
from toprank.damage.sources.files import without_secrets
from toprank.damage.vectors import Footprints, read_footprints
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress

Paths = str | Path | Sequence[str | Path]

_FURTHEST_SHIFT_METRES = 100


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The arguments of `rank_damage` that name the imagery and the footprints."""

    post: Paths
    buildings: str | Path | gpd.GeoDataFrame
    pre: Paths | None = None
    id_field: str | None = None
    buildings_layer: str | None = None
    crs: str | None = None
    bands: str | Sequence[int | str] | None = None
    pre_bands: str | Sequence[int | str] | None = None
    post_bands: str | Sequence[int | str] | None = None
    cloud_mask: Paths | None = None
    pre_cloud_mask: Paths | None = None
    footprint_shift: str | tuple[float, float] = "auto"
    scheduler: str | None = None

    @property
    def ranks_cells(self) -> bool:
        """Whether cells of built-up ground stand in for footprints."""
        return isinstance(self.buildings, str) and self.buildings == "grid"

    def read(self, workspace: Workspace, progress: Progress) -> "LoadedInputs":
        shift = _parse_shift(self.footprint_shift)
        deliveries = [
            Delivery("pre", _listed(self.pre), _as_text(self.pre_bands or self.bands), _listed(self.pre_cloud_mask)),
            Delivery("post", _listed(self.post), _as_text(self.post_bands or self.bands), _listed(self.cloud_mask)),
        ]
        if not deliveries[1].images:
            raise InputError("No post imagery was given. Name it with `post`.")
        catalogue = describe([delivery for delivery in deliveries if delivery.images], self.crs, progress)
        buildings = self.buildings
        if self.ranks_cells:
            buildings = built_up_cells(catalogue.scene, workspace, self.scheduler, progress)
        footprints = read_footprints(
            buildings,
            id_field=self.id_field,
            crs=self.crs,
            layer=self.buildings_layer,
            extent=catalogue.extent,
            progress=progress,
        )
        return LoadedInputs(self, catalogue, footprints, shift)


def described(options: Any) -> dict[str, Any]:
    """The fields of a record of options that were given, as JSON values with no secrets."""

    def plain(value: object) -> object:
        if isinstance(value, pd.DataFrame):
            return f"a table of {len(value):,} rows"
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        return without_secrets(str(value))

    return {each.name: plain(value) for each in fields(options) if (value := getattr(options, each.name)) is not None}


@dataclass(frozen=True)
class LoadedInputs:
    inputs: Inputs
    catalogue: Catalogue
    footprints: Footprints
    footprint_shift: tuple[float, float] | None
    credits: list[dict[str, str]] = field(default_factory=list)
    """The open data that was fetched, each with its `kind`, `provider`, `name`, `licence` and `url`."""
    intensity: Values | None = None
    """The Modified Mercalli intensity of shaking at each footprint."""
    intensity_contours: gpd.GeoDataFrame | None = None
    """Lines of equal `intensity`."""

    @property
    def has_pre(self) -> bool:
        return bool(self.catalogue.scene.preferred("pre"))

    @property
    def notes(self) -> list[str]:
        return self.footprints.notes


def _listed(paths: Paths | None) -> Sequence[str | Path]:
    return [paths] if isinstance(paths, str | Path) else paths or []


def _as_text(bands: str | Sequence[int | str] | None) -> str | None:
    return bands if bands is None or isinstance(bands, str) else ",".join(map(str, bands))


def _parse_shift(shift: str | tuple[float, float]) -> tuple[float, float] | None:
    if shift == "auto":
        return None
    try:
        east, north = map(float, shift.split(",") if isinstance(shift, str) else shift)
    except (TypeError, ValueError):
        east = north = math.nan
    if not math.hypot(east, north) <= _FURTHEST_SHIFT_METRES:
        raise InputError(
            f"`footprint_shift` takes auto, or metres east and north up to {_FURTHEST_SHIFT_METRES}, such as 4,-2.5. "
            f"Got {shift}."
        )
    return east, north
