"""Footprints from Overture Maps, whose GeoParquet is read by range requests, only where it touches the area."""

import re
from functools import partial

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from toprank.damage.sources import stac, web
from toprank.damage.sources.events import Event
from toprank.damage.sources.fetched import FetchedFootprints, footprint_table
from toprank.damage.sources.osm import osm_ruins
from toprank.damage.sources.remote_file import Range, RemoteFile, RemoteReader, current_version, download
from toprank.errors import InputError
from toprank.progress import Progress

_CATALOG = "https://stac.overturemaps.org/catalog.json"
_RELEASE = re.compile(r"20\d\d-\d\d-\d\d\.\d+")
_BUILDING_COLUMNS = ("id", "geometry", "names.primary", "class", "subtype", "height", "is_underground")
_ADDRESS_COLUMNS = ("geometry", "street", "number")


def overture_footprints(area: shapely.Geometry, event: Event | None, progress: Progress) -> FetchedFootprints:
    catalog = web.service_address("TOPRANK_OVERTURE_URL", _CATALOG)
    try:
        releases = _releases(catalog)
        # Mappers remove the buildings that fell, so the last release before the event is the better one.
        earlier = [name for name in releases if event and name < f"{event.start:%Y-%m-%d}"]
        for release in dict.fromkeys([*sorted(earlier)[-1:], max(releases)]):
            try:
                rows = _read(releases[release], "buildings", "building", _BUILDING_COLUMNS, area, progress)
                break
            except web.FetchError as error:
                # A release that was withdrawn may still be listed.
                if error.status not in (403, 404) or release == max(releases):
                    raise
    except InputError as error:
        raise InputError(
            f"Overture's footprints could not be fetched. {error} Or set `buildings` to osm, grid or a file."
        ) from None
    rows = rows[~rows["is_underground"].eq(True)]
    notes = []
    table = footprint_table(
        rows["id"], rows.geometry, rows["names.primary"], rows["class"].fillna(rows["subtype"]), rows["height"]
    )
    try:
        points = _read(releases[release], "addresses", "address", _ADDRESS_COLUMNS, area, progress)
    except InputError as error:
        notes.append(f"Overture's addresses could not be fetched, so the buildings have none. {error}")
    else:
        text = (points["street"].fillna("").astype("str") + " " + points["number"].fillna("").astype("str")).str.strip()
        building, point = points.sindex.query(table.geometry, "intersects")
        table["address"] = pd.Series(text.to_numpy()[point], building, "str").replace("", None).groupby(level=0).first()
    if event and release >= f"{event.start:%Y-%m-%d}":
        table, note = _with_ruins(table, area, progress)
        notes.append(
            f"Overture's release {release} is from after the event, and lacks what mappers saw had fallen. {note}"
        )
    credit = {
        "kind": "footprints",
        "provider": "© OpenStreetMap contributors, Overture Maps Foundation",
        "name": f"Overture buildings, release {release}",
        "licence": "ODbL-1.0",
        "url": "https://docs.overturemaps.org/attribution/",
    }
    return FetchedFootprints(table, credit, notes)


def _with_ruins(table: gpd.GeoDataFrame, area: shapely.Geometry, progress: Progress) -> tuple[gpd.GeoDataFrame, str]:
    try:
        ruins = osm_ruins(area, progress).table
    except InputError:
        return table, "OpenStreetMap keeps those but did not answer, so they are missing. Run this again later."
    known = table.sindex.query(ruins.representative_point(), "intersects")[0]
    ruins = ruins.drop(index=ruins.index[known])
    return pd.concat([table, ruins], ignore_index=True), f"Added from OpenStreetMap: {len(ruins):,}."


def _releases(catalog: str) -> dict[str, str]:
    """The address of each release's own catalog."""
    root = web.fetch(catalog)
    try:
        if "release:version" in root.content:
            return {root.content["release:version"]: root.url}
        children = [stac.resolve(link["href"], root.url) for link in stac.links(root.content, "child")]
    except (AttributeError, TypeError):
        children = []
    if releases := {found[0]: child for child in children if (found := _RELEASE.search(child))}:
        return releases
    raise InputError("Its catalog lists no release.")


def _read(
    release: str, theme: str, kind: str, columns: tuple[str, ...], area: shapely.Geometry, progress: Progress
) -> gpd.GeoDataFrame:
    query = stac.Query(area, follow=lambda child: child.split("/")[-2] in (theme, kind))
    listing = query.run(release, progress, f"Finding Overture's {theme}")
    if listing.failures:
        raise listing.failures[0]
    tables = []
    try:
        parts = list(web.in_parallel(partial(_open_part, area), listing.records, threads=4))
        download([(file, _ranges(facts, groups, columns)) for file, facts, groups in parts], theme, progress)
        for file, facts, groups in parts:
            parquet = pq.ParquetFile(RemoteReader(file), metadata=facts, pre_buffer=False)
            for group in groups:
                table = parquet.read_row_group(group, columns, use_threads=False).flatten()
                rows = table.drop_columns("geometry").to_pandas().reindex(columns=columns)
                rows["geometry"] = shapely.from_wkb(table["geometry"].to_numpy())
                tables.append(rows[shapely.intersects(area, rows["geometry"].to_numpy())])
    except (pa.ArrowException, KeyError, StopIteration) as error:
        raise InputError(f"A file of its {theme} is not the GeoParquet that was expected ({error}).") from None
    rows = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)
    return gpd.GeoDataFrame(rows, geometry="geometry", crs="EPSG:4326")


def _open_part(area: shapely.Geometry, record: stac.Record) -> tuple[RemoteFile, pq.FileMetaData, list[int]]:
    """The file, its metadata, and the row groups whose boxes touch the area."""
    assets = record.item["assets"]
    address = stac.resolve((assets.get("aws") or next(iter(assets.values())))["href"], record.base)
    file = RemoteFile.open(address, current_version(address))
    facts = pq.read_metadata(RemoteReader(file))
    position = {facts.schema.column(index).path: index for index in range(facts.num_columns)}

    def touches(group: pq.RowGroupMetaData) -> bool:
        edges = [group.column(position[f"bbox.{name}"]).statistics for name in ("xmin", "ymin", "xmax", "ymax")]
        if not all(edge and edge.has_min_max for edge in edges):
            return True
        return bool(area.intersects(shapely.box(edges[0].min, edges[1].min, edges[2].max, edges[3].max)))

    return file, facts, [index for index in range(facts.num_row_groups) if touches(facts.row_group(index))]


def _ranges(facts: pq.FileMetaData, groups: list[int], columns: tuple[str, ...]) -> list[Range]:
    chunks = (facts.row_group(group).column(index) for group in groups for index in range(facts.num_columns))
    return [
        (start := chunk.dictionary_page_offset or chunk.data_page_offset, start + chunk.total_compressed_size)
        for chunk in chunks
        if chunk.path_in_schema in columns
    ]
