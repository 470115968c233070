"""The imagery and footprints of a run, read and checked before any long work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from toprank.damage.imagery.catalogue import Catalogue, Delivery, describe
from toprank.damage.sources.files import without_secrets
from toprank.damage.vectors import Footprints, Labels, read_footprints, read_labels
from toprank.errors import InputError
from toprank.progress import Progress

Paths = str | Path | Sequence[str | Path]

_FURTHEST_SHIFT_METRES = 100


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The command's options of the same names."""

    post: Paths
    buildings: str | Path | gpd.GeoDataFrame
    pre: Paths | None = None
    labels: str | Path | pd.DataFrame | None = None
    id_field: str | None = None
    label_field: str | None = None
    positive: Sequence[str] | None = None
    negative: Sequence[str] | None = None
    buildings_layer: str | None = None
    labels_layer: str | None = None
    crs: str | None = None
    bands: str | Sequence[int | str] | None = None
    pre_bands: str | Sequence[int | str] | None = None
    post_bands: str | Sequence[int | str] | None = None
    cloud_mask: Paths | None = None
    pre_cloud_mask: Paths | None = None
    footprint_shift: str | tuple[float, float] = "auto"
    scheduler: str | None = None

    def read(self, progress: Progress) -> "LoadedInputs":
        shift = _parse_shift(self.footprint_shift)
        deliveries = [
            Delivery("pre", _listed(self.pre), _as_text(self.pre_bands or self.bands), _listed(self.pre_cloud_mask)),
            Delivery("post", _listed(self.post), _as_text(self.post_bands or self.bands), _listed(self.cloud_mask)),
        ]
        if not deliveries[1].images:
            raise InputError("No post imagery was given. Name it with `post`.")
        catalogue = describe([delivery for delivery in deliveries if delivery.images], self.crs, progress)
        footprints = read_footprints(
            self.buildings,
            id_field=self.id_field,
            crs=self.crs,
            layer=self.buildings_layer,
            extent=catalogue.extent,
            progress=progress,
        )
        labels = None
        if self.labels is not None or self.label_field is not None:
            labels = read_labels(
                self.labels,
                footprints,
                field=self.label_field,
                positive=self.positive or (),
                negative=self.negative or (),
                crs=self.crs,
                layer=self.labels_layer,
            )
        return LoadedInputs(self, catalogue, footprints, labels, shift)

    def described(self) -> dict[str, Any]:
        """The options that were given, as JSON values."""

        def plain(value: object) -> object:
            if isinstance(value, pd.DataFrame):
                return f"a table of {len(value):,} rows"
            if isinstance(value, list | tuple):
                return list(map(plain, value))
            return without_secrets(str(value))

        return {each.name: plain(value) for each in fields(self) if (value := getattr(self, each.name)) is not None}


@dataclass(frozen=True)
class LoadedInputs:
    inputs: Inputs
    catalogue: Catalogue
    footprints: Footprints
    labels: Labels | None
    footprint_shift: tuple[float, float] | None

    @property
    def has_pre(self) -> bool:
        return bool(self.catalogue.scene.preferred("pre"))

    @property
    def notes(self) -> list[str]:
        return self.footprints.notes + (self.labels.notes if self.labels else [])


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
