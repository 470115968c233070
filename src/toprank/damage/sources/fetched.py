"""What every service of footprints hands back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from toprank.damage.sources.events import Event
from toprank.progress import Progress


@dataclass(frozen=True)
class FetchedFootprints:
    table: gpd.GeoDataFrame
    """`id`, `name`, `use`, `height` in metres and `address`, in longitude and latitude."""
    credit: dict[str, str]
    notes: list[str]


FootprintService = Callable[[shapely.Geometry, Event | None, Progress], FetchedFootprints]
"""Fetches every building that touches an area, or raises. It never returns a part of them."""


def footprint_table(
    ids: Iterable[str],
    shapes: Iterable[shapely.Geometry | None],
    names: Iterable[Any],
    uses: Iterable[Any],
    heights: Iterable[Any],
    addresses: Iterable[Any] = (),
) -> gpd.GeoDataFrame:
    texts = {"id": ids, "name": names, "use": uses, "address": addresses}
    table = pd.DataFrame({name: pd.Series(list(values), dtype="str") for name, values in texts.items()})
    table.insert(3, "height", pd.Series(list(heights), dtype="float64"))
    return gpd.GeoDataFrame(table, geometry=list(shapes), crs="EPSG:4326")
