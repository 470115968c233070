"""Checks that the two dates go together, and sorts their files into acquisitions on one grid."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyproj
import rasterio
import shapely

from toprank.damage.imagery.cloud_masks import NO_DETECTION, owners, read_cloud_polygons
from toprank.damage.imagery.delivery import SAME_SHARPNESS, DeliveredFiles, Delivery, open_delivery
from toprank.damage.imagery.gdal import GDAL_SETTINGS
from toprank.damage.imagery.grid import PIXEL_SIZE, Grid
from toprank.damage.imagery.raster_files import RasterFile
from toprank.damage.imagery.scene import Acquisition, Scene
from toprank.damage.sources.addresses import file_name, without_secrets
from toprank.damage.sources.files import Expander
from toprank.damage.sources.geography import DEGREE_METRES, continuous, place, square_kilometres, wrapped
from toprank.damage.sources.source import shared_start
from toprank.errors import InputError

_MAX_SPAN_DEGREES = 30
_LARGE_SQUARE_KILOMETRES = 250
_MAX_TILE_OVERLAP = 0.25
_MAX_TILE_MARGIN_METRES = 200
_MAX_OVERLAP_IN_A_PASS = 0.6


@dataclass(frozen=True)
class Catalogue:
    scene: Scene
    extent: shapely.Geometry
    """The post imagery's outline in longitude and latitude."""
    notes: list[str]


def describe(deliveries: Sequence[Delivery], expander: Expander, crs: str | None) -> Catalogue:
    with rasterio.Env(**GDAL_SETTINGS):
        opened = {delivery.role: open_delivery(delivery, expander, crs) for delivery in deliveries}
        meridian = opened["post"].images[0].outline.centroid.x
        for found in opened.values():
            for files in (found.images, found.masks):
                files[:] = [replace(file, outline=continuous(file.outline, meridian)) for file in files]
        notes = [note for found in opened.values() for note in found.notes]
        pre, post = opened.get("pre", DeliveredFiles()).images, opened["post"].images
        extent = shapely.union_all([file.outline for file in post])
        if pre:
            _check_pair(pre, post, extent, notes)
        grid = _choose_grid([*post, *pre], extent)
        acquisitions = [
            acquisition
            for delivery in deliveries
            if opened[delivery.role].images
            for acquisition in _acquisitions(delivery, opened[delivery.role], grid, crs, notes)
        ]
    notes += [
        f"The {each.role} image {each.name} is panchromatic, so the buildings that use it were compared in grey."
        for each in acquisitions
        if each.grey
    ]
    if square_kilometres(wrapped(extent)) > _LARGE_SQUARE_KILOMETRES:
        acquisitions = [
            replace(each, tiles=tuple(replace(tile, in_large_scene=True) for tile in each.tiles))
            for each in acquisitions
        ]
    unopened = tuple(role for role, found in opened.items() if not found.complete)
    return Catalogue(Scene(grid, tuple(acquisitions), unopened=unopened), wrapped(extent), list(dict.fromkeys(notes)))


def _check_pair(pre: list[RasterFile], post: list[RasterFile], extent: shapely.Geometry, notes: list[str]) -> None:
    if shared := {file.source.path for file in pre} & {file.source.path for file in post}:
        raise InputError(f"{without_secrets(min(shared))} is in both `pre` and `post`. Give each date its own files.")
    if not shapely.intersects([file.outline for file in pre], extent).any():
        raise InputError(
            f"The pre and post imagery do not overlap: pre is near {place(pre[0].outline)} and post near "
            f"{place(extent)}. Check the files and their CRS."
        )
    for certain_only in (True, False):
        before, after = (
            [
                (file.date, file.source.name)
                for file in files
                if file.date and (file.date_is_certain or not certain_only)
            ]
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
    if east - west > _MAX_SPAN_DEGREES:
        raise InputError(f"The imagery spans over {_MAX_SPAN_DEGREES} degrees of longitude. Rank each region apart.")
    for crs, _ in Counter(file.tile.crs for file in files).most_common():
        if pyproj.CRS(crs).utm_zone and pyproj.CRS(crs).axis_info[0].unit_name == "metre":
            own = [file.transform for file in files if file.tile.crs == crs]
            origin = min(own, key=lambda transform: abs(transform.a - PIXEL_SIZE))
            return Grid(crs, origin.c % PIXEL_SIZE, origin.f % PIXEL_SIZE)
    zone = int((extent.centroid.x + 180) // 6) % 60 + 1
    return Grid(f"EPSG:{(32600 if extent.centroid.y >= 0 else 32700) + zone}", 0, 0)


def _grouped(images: list[RasterFile]) -> list[list[RasterFile]]:
    """Files are one acquisition unless their metadata differs, or they cover the same ground."""
    groups: dict[tuple[object, ...], list[list[RasterFile]]] = {}
    for file in sorted(images, key=lambda file: file.pixel_size):
        alike = groups.setdefault((file.strip, file.dtype, file.is_grey, file.source.priority), [])
        if not alike or file.pixel_size > alike[-1][0].pixel_size * SAME_SHARPNESS:
            alike.append([])
        alike[-1].append(file)
    mosaics = (mosaic for alike in groups.values() for files in alike for mosaic in _mosaics(files))
    return sorted(mosaics, key=lambda files: files[0].tile.path)


def _mosaics(files: list[RasterFile]) -> list[list[RasterFile]]:
    """In one mosaic, the cloud of a file would hide the clear ground of the file under it."""
    files = sorted(files, key=lambda file: file.tile.path)
    tree = shapely.STRtree([file.outline for file in files])
    mosaics: dict[int, list[RasterFile]] = defaultdict(list)
    mosaic_of: list[int] = []
    for index, file in enumerate(files):
        earlier = (other for other in tree.query(file.outline, "intersects") if other < index)
        taken = {mosaic_of[other] for other in earlier if _cover_same_ground(file, files[other])}
        # Of the mosaics with room for it, it joins the one whose folder and name are most like its own.
        shared = {
            number: shared_start(file.tile.path, members[-1].tile.path)
            for number, members in mosaics.items()
            if number not in taken
        }
        mosaic_of.append(max(shared, key=shared.__getitem__, default=len(mosaics)))
        mosaics[mosaic_of[-1]].append(file)
    return list(mosaics.values())


def _cover_same_ground(one: RasterFile, other: RasterFile) -> bool:
    """By more than the margin that tiles share."""
    overlap = one.outline & other.outline
    share = overlap.area / min(one.outline.area, other.outline.area)
    if one.strip not in (None, one.date):
        return bool(share > _MAX_OVERLAP_IN_A_PASS)
    return bool(share > _MAX_TILE_OVERLAP or overlap.buffer(-_MAX_TILE_MARGIN_METRES / 2 / DEGREE_METRES).area)


def _acquisitions(
    delivery: Delivery, found: DeliveredFiles, grid: Grid, crs: str | None, notes: list[str]
) -> list[Acquisition]:
    groups = _grouped(found.images)
    extent = shapely.union_all([file.outline for file in found.images])
    outlines = [mask.outline for mask in found.masks]
    cloud_tiles = [(mask.placed(grid), owners(mask.source, mask.strip, mask.outline, groups)) for mask in found.masks]
    cloud_areas = []
    for source in found.vector_masks:
        # A vendor's polygons are in the CRS of its picture, whether or not they say so.
        shapes = read_cloud_polygons(source, crs or (None if source.named else found.images[0].tile.crs))
        if len(shapes):
            outlines.append(continuous(shapes.to_crs("EPSG:4326").make_valid().union_all(), extent.centroid.x))
            areas = shapes.to_crs(grid.crs).make_valid().to_wkt(rounding_precision=2)
            cloud_areas.append((areas, owners(source, source.strip_in_name, outlines[-1], groups)))
    if outlines and not shapely.intersects(outlines, extent).any():
        notes.append(f"The cloud mask does not touch the {delivery.role} imagery. Check the file and its CRS.")
    names = [_name(files) for files in groups]
    return [
        Acquisition(
            role=delivery.role,
            name=names[index] if names.count(names[index]) == 1 else _name(files, with_folder=True),
            date=files[0].date,
            date_is_certain=files[0].date_is_certain,
            pixel_size=round(files[0].pixel_size, 2),
            tiles=tuple(file.placed(grid) for file in files),
            cloud_tiles=tuple(tile for tile, belongs_to in cloud_tiles if index in belongs_to),
            cloud_areas=tuple(area for areas, belongs_to in cloud_areas if index in belongs_to for area in areas),
            find_cloud=NO_DETECTION not in delivery.cloud_masks,
            grey=files[0].is_grey,
            priority=files[0].source.priority or 0,
        )
        for index, files in enumerate(groups)
    ]


def _name(files: list[RasterFile], with_folder: bool = False) -> str:
    first = files[0]
    name = file_name(first.source.path)
    if with_folder:
        name = f"{file_name(first.source.name.rpartition(name)[0][:-1])}/{name}"
    more = f"and {len(files) - 1} more" if len(files) > 1 else None
    return " ".join(filter(None, (first.date, name, more)))
