"""The table `layer_styles`, from which QGIS takes each layer's default look."""

from collections.abc import Mapping
from typing import NamedTuple

import geopandas as gpd
import pandas as pd
import shapely

from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.map_classes import LABELLED_DESTROYED, LABELLED_INTACT, UNSCORED, band_ends, legend
from toprank.damage.outputs.rollups import Rollup
from toprank.html import render

_SYMBOLS = (("marker", "SimpleMarker"), ("line", "SimpleLine"), ("fill", "SimpleFill"))


class _Rule(NamedTuple):
    name: str
    expression: str
    colour: str
    alpha: int = 200

    @property
    def rgba(self) -> str:
        return ",".join(map(str, [*bytes.fromhex(self.colour[1:]), self.alpha]))


def layer_styles(layers: Mapping[str, gpd.GeoDataFrame], contents: RunContents) -> pd.DataFrame:
    quiet = contents.findings.is_quiet
    rules = {
        "buildings": _building_rules(contents),
        "analysed_area": [_Rule("Analysed area", "TRUE", "#000000", 0)],
        "uncovered": [_Rule("Built-up ground with no footprints", "TRUE", legend()[UNSCORED].colour, 120)],
        "intensity": [_Rule("Intensity of shaking", "TRUE", "#7b3294")],
        **{name: _rollup_rules(rollup, quiet) for name, rollup in contents.rollups.items()},
    }

    def qml(name: str) -> str:
        symbol = _SYMBOLS[shapely.get_dimensions(layers[name].geometry.to_numpy()).max()]
        return render("toprank.damage.outputs", "style.qml", rules=rules[name], symbol=symbol)

    return pd.DataFrame(
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": list(layers),
            "f_geometry_column": "geom",
            "styleName": "toprank",
            "styleQML": list(map(qml, layers)),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "Cells of built-up ground, not buildings" if contents.findings.unit == "cell" else "",
            "owner": "",
            "ui": "",
            "update_time": pd.Timestamp.now("UTC").floor("s"),
        }
    )


def _building_rules(contents: RunContents) -> list[_Rule]:
    ends = band_ends(contents.summary["counts"]["scored"])
    expressions = {
        band: f'"label" IS NULL AND "rank" > {start} AND "rank" <= {end}'
        for band, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
    }
    expressions[UNSCORED] = '"label" IS NULL AND "rank" IS NULL'
    for label, labelled in enumerate((LABELLED_INTACT, LABELLED_DESTROYED)):
        if (contents.classes == labelled).any():
            expressions[labelled] = f'"label" = {label}'
    classes, suffix = legend(contents.findings.is_quiet), " (cells)" * (contents.findings.unit == "cell")
    return [_Rule(classes[each].name + suffix, test, classes[each].colour) for each, test in expressions.items()]


def _rollup_rules(rollup: Rollup, quiet: bool) -> list[_Rule]:
    column, shading = f'"{rollup.measure}"', rollup.shading(quiet)
    starts = [-1, *(end for end, _ in shading)]
    rules = [
        _Rule(f"Up to {end} {rollup.meaning}", f'"seen" > 0 AND {column} > {start} AND {column} <= {end}', shade, 160)
        for start, (end, shade) in zip(starts, shading, strict=False)
    ]
    unscored = legend()[UNSCORED]
    return [*rules, _Rule(unscored.name, f'"seen" = 0 OR {column} IS NULL', unscored.colour, 150)]
