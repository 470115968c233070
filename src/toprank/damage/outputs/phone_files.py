"""The inspection list as points, for phones and spreadsheets."""

import re
from pathlib import Path

import geopandas as gpd
import pandas as pd

from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.inspection import CONFIRMED, NOT_ASSESSED, TO_INSPECT, VISITED
from toprank.damage.outputs.table import records
from toprank.damage.vectors.gathering import WGS84
from toprank.html import render
from toprank.io.files import write_csv

# Organic Maps ignores a style's colour, and knows only a fixed set of ids such as placemark-orange.
_PINS = {
    TO_INSPECT: ("orange", "#ff9d00"),
    CONFIRMED: ("red", "#d8001e"),
    VISITED: ("green", "#3c8c3c"),
    NOT_ASSESSED: ("gray", "#9a9a9a"),
}
_QUIET_PINS = _PINS | {TO_INSPECT: ("blue", "#1437e0")}
_MAX_NAME_CHARACTERS = 60
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_list_csv(contents: RunContents, path: Path) -> None:
    # What teams find at the top of the list may come back as labels, which must then feed no accuracy figure.
    write_csv(_visits(contents).assign(chosen_by="model"), path)


def write_list_parquet(contents: RunContents, path: Path) -> None:
    _points(_visits(contents)).to_parquet(path, index=False)


def write_list_geojson(contents: RunContents, path: Path) -> None:
    visits = _visits(contents)
    colours = visits["group"].map({group: colour for group, (_, colour) in _pins(contents).items()})
    layer = _points(visits.assign(**{"name": _pin_names(contents), "marker-color": colours}))
    layer.to_file(path, driver="GeoJSON", layer="inspection", RFC7946=True, SIGNIFICANT_FIGURES=12)


def write_list_kml(contents: RunContents, path: Path) -> None:
    visits = _visits(contents).assign(pin_name=_pin_names(contents)).dropna(subset="longitude")
    folders = [
        {"name": group, "style": style, "bgr": bytes.fromhex(colour[1:])[::-1].hex(), "visits": records(members)}
        for group, (style, colour) in _pins(contents).items()
        if len(members := visits[visits["group"] == group])
    ]
    text = render("toprank.damage.outputs", "inspection.kml", summary=contents.summary, folders=folders)
    path.write_text(_NOT_IN_XML.sub("\ufffd", text), encoding="utf-8")


def _pins(contents: RunContents) -> dict[str, tuple[str, str]]:
    return _QUIET_PINS if contents.findings.is_quiet else _PINS


def _visits(contents: RunContents) -> pd.DataFrame:
    return contents.inspection.visits.assign(unit=contents.findings.unit).reset_index(drop=True)


def _pin_names(contents: RunContents) -> pd.Series:
    visits = _visits(contents)
    called = visits["name"].fillna(visits["id"]) if "name" in visits else visits["id"]
    return (
        visits["visit"] + (". Cell " if contents.findings.unit == "cell" else ". ") + called.str[:_MAX_NAME_CHARACTERS]
    )


def _points(visits: pd.DataFrame) -> gpd.GeoDataFrame:
    points = gpd.points_from_xy(visits["longitude"], visits["latitude"], crs=WGS84)
    points[visits["longitude"].isna().to_numpy()] = None
    return gpd.GeoDataFrame(visits, geometry=points)
