"""Opens each file once, checks that the two dates go together, and sorts them into acquisitions on one grid."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import pyproj
import rasterio
import shapely

from toprank.damage.imagery.cloud_masks import NO_SEARCH, as_cloud_mask, is_vector, owners
from toprank.damage.imagery.gdal import GDAL_SETTINGS, READ_ERRORS, open_raster
from toprank.damage.imagery.grid import PIXEL_SIZE, Grid
from toprank.damage.imagery.raster_files import NotImagery, RasterFile, as_image, inspect_raster
from toprank.damage.imagery.scene import Acquisition, Role, Scene
from toprank.damage.sources.files import expand
from toprank.damage.vectors import read_vector
from toprank.errors import InputError
from toprank.progress import Progress

_WIDEST_DEGREES = 30
_SAME_SHARPNESS = 1.5


@dataclass(frozen=True)
class Delivery:
    """What the user gave for one date."""

    role: Role
    images: Sequence[str | Path]
    bands: str | None = None
    cloud_masks: Sequence[str | Path] = ()


@dataclass(frozen=True)
class Catalogue:
    scene: Scene
    extent: shapely.Geometry
    """The post imagery's outline in longitude and latitude."""
    notes: list[str]


def describe(deliveries: Sequence[Delivery], crs: str | None, progress: Progress) -> Catalogue:
    notes: list[str] = []
    images: dict[Role, list[RasterFile]] = {}
    masks: dict[Role, list[RasterFile]] = {}
    unopened: list[Role] = []
    with rasterio.Env(**GDAL_SETTINGS):
        for delivery in deliveries:
            found, masks[delivery.role], complete = _open_all(delivery, crs, notes, progress)
            images[delivery.role] = _without_grey_copies(found, notes)
            unopened += [] if complete else [delivery.role]
        extent = shapely.union_all([file.outline for file in images["post"]])
        if "pre" in images:
            _check_pair(images["pre"], images["post"], extent, notes)
        grid = _choose_grid([*images["post"], *images.get("pre", [])], extent)
        acquisitions = [
            acquisition
            for delivery in deliveries
            for acquisition in _acquisitions(delivery, images[delivery.role], masks[delivery.role], grid, crs, notes)
        ]
    notes += [f"The {role} imagery {file.doubt}" for role, files in images.items() for file in files if file.doubt]
    grey = any(file.is_grey for files in images.values() for file in files)
    if grey:
        notes.append("An image is panchromatic, so all images were compared in grey.")
    return Catalogue(Scene(grid, tuple(acquisitions), grey, tuple(unopened)), extent, list(dict.fromkeys(notes)))


def place(shape: shapely.Geometry) -> str:
    return f"latitude {shape.centroid.y:.3f}, longitude {shape.centroid.x:.3f}"


def _open_all(
    delivery: Delivery, crs: str | None, notes: list[str], progress: Progress
) -> tuple[list[RasterFile], list[RasterFile], bool]:
    """The images and the raster cloud masks of one date, and whether every image opened."""
    given_masks = expand(mask for mask in delivery.cloud_masks if mask != NO_SEARCH and not is_vector(mask))
    by_path = {source.path: source for source in expand(delivery.images)}
    by_path |= {mask.path: replace(mask, is_cloud_mask=True, named=True) for mask in given_masks}
    images: list[RasterFile] = []
    masks: list[RasterFile] = []
    problems: list[InputError] = []
    for done, source in enumerate(by_path.values(), 1):
        try:
            with ExitStack() as stack:
                file = inspect_raster(dataset := open_raster(source.path, stack), source, crs)
                if source.is_cloud_mask:
                    masks.append(as_cloud_mask(file, dataset))
                else:
                    images.append(as_image(file, dataset, source, delivery.bands))
        except (*READ_ERRORS, NotImagery) as error:
            unreadable = InputError(f"Cannot read {source.path} as a raster ({error}). Check or replace the file.")
            problems.append(error if isinstance(error, NotImagery) else unreadable)
            if source.is_cloud_mask:
                raise problems[-1] from error
            notes.append(f"A file was left out. {problems[-1]}")
        if len(by_path) > 1:
            progress(f"Opening the {delivery.role} imagery", done, len(by_path))
    if not images:
        raise problems[0] if problems else InputError(f"--{delivery.role} holds only cloud masks. Name the imagery.")
    return images, masks, all(isinstance(problem, NotImagery) for problem in problems)


def _without_grey_copies(images: list[RasterFile], notes: list[str]) -> list[RasterFile]:
    """Vendors deliver a panchromatic copy of the same ground beside the colour one."""
    grey = [file for file in images if file.is_grey]
    colour = [file for file in images if not file.is_grey]
    if max(Counter((file.strip, file.outline) for file in grey).values(), default=0) > 2:
        raise InputError(
            f"{grey[0].tile.path} seems to be one of several files that each hold one band. Join them first, as with "
            f"`gdalbuildvrt -separate rgb.vrt red.tif green.tif blue.tif`."
        )

    def is_copy(file: RasterFile) -> bool:
        sharp = file.pixel_size * _SAME_SHARPNESS
        same = [other.outline for other in colour if other.strip == file.strip and other.pixel_size < sharp]
        return bool((file.outline - shapely.union_all(same)).area < file.outline.area / 100)

    needed = [file for file in grey if not is_copy(file)]
    if len(needed) < len(grey):
        notes.append("Panchromatic files were left out where colour ones cover the same ground.")
    return colour + needed


def _check_pair(pre: list[RasterFile], post: list[RasterFile], extent: shapely.Geometry, notes: list[str]) -> None:
    if shared := {file.tile.path for file in pre} & {file.tile.path for file in post}:
        raise InputError(f"{min(shared)} is in both `pre` and `post`. Give each date its own files.")
    if not shapely.intersects([file.outline for file in pre], extent).any():
        raise InputError(
            f"The pre and post imagery do not overlap: pre is near {place(pre[0].outline)} and post near "
            f"{place(extent)}. Check the files and their CRS."
        )
    for certain_only in (True, False):
        before, after = (
            [(file.date, file.tile.path) for file in files if file.date and (file.date_is_certain or not certain_only)]
            for files in (pre, post)
        )
        if before and after and (last := max(before))[0] > (first := min(after))[0]:
            message = f"The pre image {last[1]} ({last[0]}) is dated after the post image {first[1]} ({first[0]})."
            if certain_only:
                raise InputError(f"{message} Swap `pre` and `post`, or give each only the files of its own side.")
            notes.append(f"{message} These may be the days the files were written; check that they are not swapped.")


def _choose_grid(files: list[RasterFile], extent: shapely.Geometry) -> Grid:
    """The imagery's own pixels if they will do, which saves resampling."""
    west, _, east, _ = extent.bounds
    if east - west > _WIDEST_DEGREES:
        raise InputError(f"The imagery spans over {_WIDEST_DEGREES} degrees of longitude. Rank each region apart.")
    for crs, _ in Counter(file.tile.crs for file in files).most_common():
        if pyproj.CRS(crs).utm_zone and pyproj.CRS(crs).axis_info[0].unit_name == "metre":
            own = [file.transform for file in files if file.tile.crs == crs]
            origin = min(own, key=lambda transform: abs(transform.a - PIXEL_SIZE))
            return Grid(crs, origin.c % PIXEL_SIZE, origin.f % PIXEL_SIZE)
    zone = int((extent.centroid.x + 180) // 6) % 60 + 1
    return Grid(f"EPSG:{(32600 if extent.centroid.y >= 0 else 32700) + zone}", 0, 0)


def _grouped(images: list[RasterFile]) -> list[list[RasterFile]]:
    """Files are one acquisition unless their metadata says otherwise."""
    groups: dict[tuple[object, ...], list[list[RasterFile]]] = {}
    for file in sorted(images, key=lambda file: file.pixel_size):
        alike = groups.setdefault((file.strip, file.dtype, file.is_grey), [])
        if not alike or file.pixel_size > alike[-1][0].pixel_size * _SAME_SHARPNESS:
            alike.append([])
        alike[-1].append(file)
    in_order = (sorted(files, key=lambda file: file.tile.path) for alike in groups.values() for files in alike)
    return sorted(in_order, key=lambda files: files[0].tile.path)


def _acquisitions(
    delivery: Delivery, images: list[RasterFile], masks: list[RasterFile], grid: Grid, crs: str | None, notes: list[str]
) -> list[Acquisition]:
    groups = _grouped(images)
    vectors = {
        str(path): read_vector(path, crs=crs).geometry.dropna().to_crs(grid.crs).make_valid()
        for path in filter(is_vector, delivery.cloud_masks)
    }
    outlines = [mask.outline for mask in masks]
    outlines += [shape for shapes in vectors.values() for shape in shapes.to_crs("EPSG:4326")]
    if outlines and not shapely.STRtree(outlines).query([file.outline for file in images], "intersects").size:
        notes.append(f"The cloud mask does not touch the {delivery.role} imagery. Check the file and its CRS.")
    cloud_tiles = [(mask.placed(grid), owners(mask.tile.path, mask.strip, groups)) for mask in masks]
    cloud_areas = [
        (shapes.to_wkt(rounding_precision=2), owners(path, None, groups)) for path, shapes in vectors.items()
    ]
    acquisitions = []
    for index, files in enumerate(groups):
        first = files[0]
        name = Path(first.tile.path.split("?")[0]).name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
        acquisitions.append(
            Acquisition(
                role=delivery.role,
                name=f"{first.date} {name}" if first.date else name,
                date=first.date,
                date_is_certain=first.date_is_certain,
                pixel_size=round(first.pixel_size, 2),
                tiles=tuple(file.placed(grid) for file in files),
                cloud_tiles=tuple(tile for tile, belongs_to in cloud_tiles if index in belongs_to),
                cloud_areas=tuple(area for areas, belongs_to in cloud_areas if index in belongs_to for area in areas),
                find_cloud=NO_SEARCH not in delivery.cloud_masks,
            )
        )
    return acquisitions
