"""The imagery and footprints of a run, read and checked before any long work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Values
from toprank.damage.imagery.area import read_area
from toprank.damage.imagery.catalogue import Catalogue, describe
from toprank.damage.imagery.delivery import Delivery
from toprank.damage.imagery.download import download_near, has_remote_files
from toprank.damage.imagery.scene import Role, Scene
from toprank.damage.imagery.tile import Tile
from toprank.damage.preprocessing.built_up import built_up_cells
from toprank.damage.sources import web
from toprank.damage.sources.addresses import is_remote, without_secrets
from toprank.damage.sources.events import event_from, parse_time
from toprank.damage.sources.fetched import FootprintService
from toprank.damage.sources.files import Expander
from toprank.damage.sources.geography import continuous, square_kilometres, squares_over, widened, wrapped
from toprank.damage.sources.imagery_choice import choose
from toprank.damage.sources.imagery_search import Search, search, services_for
from toprank.damage.sources.osm import osm_footprints
from toprank.damage.sources.overture import overture_footprints
from toprank.damage.sources.web_tiles import download_tiles, is_template
from toprank.damage.vectors import Footprints, read_footprints
from toprank.damage.workspace import Workspace
from toprank.errors import InputError
from toprank.progress import Progress

Layer: TypeAlias = str | Path | gpd.GeoDataFrame
Paths = str | Path | Sequence[str | Path]

_MAX_SHIFT_METRES = 250
_MAX_FETCHED_SQUARE_KILOMETRES = 10_000
_FOOTPRINT_SERVICES: dict[str, FootprintService] = {"overture": overture_footprints, "osm": osm_footprints}


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """The arguments of `rank_damage` that name the imagery and the footprints."""

    post: Paths | None = None
    buildings: Layer | Sequence[Layer] | None = None
    pre: Paths | None = None
    event: str | None = None
    date: str | None = None
    area: Layer | Sequence[Any] | None = None
    catalog: Paths | None = None
    id_field: str | None = None
    buildings_layer: str | None = None
    crs: str | None = None
    bands: str | Sequence[int | str] | None = None
    pre_bands: str | Sequence[int | str] | None = None
    post_bands: str | Sequence[int | str] | None = None
    pre_date: str | None = None
    post_date: str | None = None
    cloud_mask: Paths | None = None
    pre_cloud_mask: Paths | None = None
    footprint_shift: str | tuple[float, float] = "auto"
    scheduler: str | None = None

    @property
    def ranks_cells(self) -> bool:
        """Whether cells of built-up ground stand in for footprints."""
        return any(isinstance(each, str) and each == "grid" for each in self.footprint_sources)

    @property
    def footprint_sources(self) -> list[Layer]:
        if self.buildings is None:
            return ["overture"] if self.has_event else []
        return list(self.buildings) if isinstance(self.buildings, list | tuple) else [self.buildings]

    @property
    def has_event(self) -> bool:
        return self.event is not None or self.date is not None

    def read(self, workspace: Workspace, progress: Progress) -> "LoadedInputs":
        self._check()
        shift = _parse_shift(self.footprint_shift)
        web.forget_failures()
        return _Loader(self, workspace, progress).load(shift)

    def delivery(self, role: Role) -> Delivery:
        images, bands, masks, day = {
            "pre": (self.pre, self.pre_bands, self.pre_cloud_mask, self.pre_date),
            "post": (self.post, self.post_bands, self.cloud_mask, self.post_date),
        }[role]
        day = None if day is None else parse_time(str(day), f"{role}_date").date().isoformat()
        return Delivery(role, _listed(images), _as_text(bands or self.bands), _listed(masks), day)

    def _check(self) -> None:
        if not (_listed(self.post) or self.has_event):
            raise InputError("No post imagery was given. Name it with `post`, or have it found with `event`.")
        if not self.footprint_sources:
            raise InputError("No footprints were given. Set `buildings` to a file, or to overture, osm or grid.")
        if self.ranks_cells and len(self.footprint_sources) > 1:
            raise InputError("grid stands in for footprints, and cannot be merged with them. Give `buildings` one.")
        if self.catalog and not self.has_event:
            raise InputError("`catalog` is searched around an event. Give `event`, or `date` and `area`.")


class _Loader:
    """Imagery and footprints each say where to look for the other, so each is read when it is first needed."""

    def __init__(self, inputs: Inputs, workspace: Workspace, progress: Progress) -> None:
        self.inputs, self.workspace, self.progress = inputs, workspace, progress
        self.pre, self.post = inputs.delivery("pre"), inputs.delivery("post")
        self.area = read_area(inputs.area, inputs.crs)
        self.expander = Expander(workspace.entry, self.area, progress)
        self.event = event_from(inputs.event, inputs.date, self.area)
        self.credits = self.event.credits if self.event else []
        self.notes = list(self.event.notes) if self.event else []
        self._footprints: Footprints | None = None

    def load(self, shift: tuple[float, float] | None) -> "LoadedInputs":
        deliveries = [self._with_tiles(each) for each in self._with_open_imagery() if each.images]
        catalogue = describe(deliveries, self.expander, self.inputs.crs)
        self._check_dates(catalogue)
        scene = catalogue.scene
        if self.inputs.ranks_cells:
            if has_remote_files(scene):
                squares = gpd.GeoSeries(squares_over(self.region), crs="EPSG:4326")
                download_near(scene, squares.to_crs(scene.grid.crs).bounds.to_numpy(), self.progress)
            cells = built_up_cells(self._in_area(scene), self.workspace, self.inputs.scheduler, self.progress)
            footprints = read_footprints(cells, area=self.area, progress=self.progress)
        else:
            footprints = self._read_footprints(catalogue.extent)
            if has_remote_files(scene):
                download_near(scene, footprints.shapes.to_crs(scene.grid.crs).bounds.to_numpy(), self.progress)
        intensity = contours = None
        if self.event and self.event.intensity:
            intensity = self.event.intensity.at(_centres(footprints.shapes.to_crs("EPSG:4326").bounds.to_numpy()))
        if self.event and self.event.contours:
            contours = gpd.GeoDataFrame(self.event.contours, columns=["intensity", "geometry"], crs="EPSG:4326")
        footprints = replace(footprints, notes=self.notes + footprints.notes)
        title = self.event.title if self.event and self.event.id else None
        return LoadedInputs(
            self.inputs, catalogue, footprints, shift, self.credits, intensity, contours, self.area, title
        )

    @property
    def _has_own_footprints(self) -> bool:
        return not (self.inputs.ranks_cells or any(map(_service_for, self.inputs.footprint_sources)))

    @cached_property
    def _own_extent(self) -> shapely.Geometry | None:
        """Of the post imagery that the user named, where it can be known before the buildings are."""
        if not self.post.images or any(map(_is_tile_service, self.post.images)):
            return None
        return describe([self.post], self.expander, self.inputs.crs).extent

    @cached_property
    def region(self) -> shapely.Geometry:
        """Where to look for imagery and footprints."""
        if self.area is not None or self._own_extent is not None:
            return self._own_extent if self.area is None else self.area
        if self._has_own_footprints:
            return wrapped(widened(continuous(shapely.multipoints(_centres(self._boxes))).envelope, 100))
        advice = (
            f" `toprank damage find --event {self.event.id}` lists the places with imagery."
            if self.event and self.event.id
            else ""
        )
        raise InputError(f"Give `area`, as WEST,SOUTH,EAST,NORTH or a vector file.{advice}")

    @cached_property
    def _boxes(self) -> NDArray[np.float64]:
        """The bounds in longitude and latitude of what will be ranked."""
        if self.inputs.ranks_cells:
            return np.asarray(shapely.bounds(squares_over(self.region)))
        shapes = self._read_footprints(self._own_extent).shapes.dropna()
        return np.asarray(shapes.to_crs("EPSG:4326").bounds.to_numpy())

    def _read_footprints(self, extent: shapely.Geometry | None) -> Footprints:
        if self._footprints is None:
            inputs = self.inputs
            sources = [self._fetched(each) for each in inputs.footprint_sources]
            self._footprints = read_footprints(
                sources,
                id_field=inputs.id_field,
                crs=inputs.crs,
                layer=inputs.buildings_layer,
                extent=extent,
                area=self.area,
                progress=self.progress,
            )
        return self._footprints

    def _fetched(self, source: Layer) -> Layer:
        if (service := _service_for(source)) is None:
            return source
        if (size := square_kilometres(self.region)) > _MAX_FETCHED_SQUARE_KILOMETRES:
            raise InputError(
                f"Footprints are fetched for up to {_MAX_FETCHED_SQUARE_KILOMETRES:,} km², and this is {size:,.0f}. "
                "Give a smaller `area`, or a file as `buildings`."
            )
        fetched = service(self.region, self.event, self.progress)
        if fetched.table.empty:
            raise InputError(f"{source} has no buildings in this area. Check `area`, or set `buildings` to grid.")
        self.credits.append(fetched.credit)
        self.notes += fetched.notes
        return fetched.table

    def _with_open_imagery(self) -> tuple[Delivery, Delivery]:
        """With an event, whichever date the user did not name is searched for."""
        if self.event is None or (self.pre.images and self.post.images):
            return self.pre, self.post
        services, region = services_for(_listed(self.inputs.catalog)), self.region
        try:
            found = search(services, self.event, region, self.progress)
        except InputError as error:
            if not self.post.images:
                raise
            found = Search(notes=[str(error)])
        self.notes += found.notes
        if not (self.post.images or found.of("post")):
            raise InputError(" ".join([found.nothing_after(self.event), *found.notes]))
        pre, post = choose(found, self.event, _centres(self._boxes), want_post=not self.post.images)
        if not (self.post.images or post):
            raise InputError(
                "The imagery from after the event covers part of the area, but none of its buildings. `toprank damage "
                "find` shows how much."
            )
        if self.pre.images:
            pre = []
        elif not pre:
            self.notes.append("No usable imagery from before the event was found, so the post image alone was used.")
        self.credits += [offer.credit for offer, _ in pre + post]
        pre_files, post_files = ([file for _, files in chosen for file in files] for chosen in (pre, post))
        return replace(self.pre, images=self.pre.images or pre_files), replace(
            self.post, images=self.post.images or post_files
        )

    def _with_tiles(self, delivery: Delivery) -> Delivery:
        """With each service of web tiles replaced by a folder of those near the buildings."""
        images = [
            download_tiles(str(each), self._boxes, self.workspace.entry, self.progress)
            if _is_tile_service(each)
            else each
            for each in delivery.images
        ]
        return replace(delivery, images=images)

    def _check_dates(self, catalogue: Catalogue) -> None:
        if self.event is None:
            return
        # An image's date may be local, so a day is allowed either way.
        first, last = (f"{time:%Y-%m-%d}" for time in (self.event.start - timedelta(1), self.event.end + timedelta(1)))
        for each in catalogue.scene.acquisitions:
            if each.date and each.date_is_certain and (each.date < first if each.role == "post" else each.date > last):
                raise InputError(
                    f"The {each.role} image {each.name} is from the wrong side of {self.event.title}, on "
                    f"{self.event.start:%Y-%m-%d}. Check `{each.role}`, and the event."
                )

    def _in_area(self, scene: Scene) -> Scene:
        """With each tile's bounds cut to the area, so that a search for built-up ground reads no more."""
        if self.area is None:
            return scene
        bounds = gpd.GeoSeries([self.area.segmentize(0.01)], crs="EPSG:4326").to_crs(scene.grid.crs).total_bounds
        near = scene.within(scene.grid.box(tuple(bounds)))
        if not any(near.acquisitions[index].tiles for index in near.preferred("post")):
            raise InputError("`area` does not overlap the imagery. Check that it is in longitude and latitude.")

        def cut(tile: Tile) -> Tile:
            return replace(
                tile, bounds=tuple(np.clip(np.reshape(tile.bounds, (2, 2)), bounds[:2], bounds[2:]).ravel().tolist())
            )

        return replace(
            near, acquisitions=tuple(replace(each, tiles=tuple(map(cut, each.tiles))) for each in near.acquisitions)
        )


def _service_for(source: Layer) -> FootprintService | None:
    return _FOOTPRINT_SERVICES.get(source.lower()) if isinstance(source, str) else None


def _is_tile_service(spec: object) -> bool:
    return isinstance(spec, str) and is_remote(spec) and is_template(spec)


def _centres(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    """For a box across the antimeridian, its edge."""
    return np.where(boxes[:, 2:] - boxes[:, :2] > 180, boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2)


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
    area: shapely.Geometry | None = None
    """What the run is limited to, in longitude and latitude."""
    event_title: str | None = None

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
    if not math.hypot(east, north) <= _MAX_SHIFT_METRES:
        raise InputError(
            f"`footprint_shift` takes auto, or metres east and north up to {_MAX_SHIFT_METRES}, such as 4,-2.5. "
            f"Got {shift}."
        )
    return east, north
