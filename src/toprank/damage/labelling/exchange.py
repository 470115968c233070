"""Labels on their way out to QGIS or the field, and back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from toprank.damage.core import Rows
from toprank.damage.labelling.session import Session
from toprank.damage.labels.building_index import PLACE_COLUMNS, BuildingIndex
from toprank.damage.labels.merging import marked_as_model_selected
from toprank.damage.labels.store import ChosenBy, LabelStore
from toprank.damage.outputs.layers import write_layers
from toprank.damage.vectors import Footprints, Labels, read_labels
from toprank.damage.vectors.text import listed
from toprank.errors import InputError
from toprank.io.files import atomic, write_csv

EXPORT_SUFFIXES = (".csv", ".gpkg")


def sheet(session: Session, rows: Rows, chosen_by: ChosenBy) -> pd.DataFrame:
    """A table to fill in, which `rank --labels` and `import_answers` read as it is. It shows no score."""
    table = session.building_index.records(rows).drop(columns="side").round(7).assign(chosen_by=chosen_by.value)
    table.insert(1, "destroyed", pd.Series(index=table.index, dtype="Int8"))
    return table


def saved_answers(store: LabelStore, building_index: BuildingIndex) -> gpd.GeoDataFrame:
    """The standing answer for each building, under its present id. One whose footprint has gone is marked so."""
    stored = store.answers()
    stored["row"] = building_index.find(stored)
    gone = stored["row"] < 0
    table = stored[
        ~np.where(gone, stored.duplicated(PLACE_COLUMNS, keep="last"), stored.duplicated("row", keep="last"))
    ]
    table = table.assign(
        id=pd.Series(building_index.ids[table["row"]], table.index).mask(gone, "(gone) " + table["id"]),
        destroyed=table["destroyed"].astype("Int8"),
        **table[["longitude", "latitude"]].astype(float).round(7),
    )[["id", "destroyed", "longitude", "latitude", "time", "labeller", "chosen_by"]].reset_index(drop=True)
    points = gpd.points_from_xy(table["longitude"], table["latitude"], crs="EPSG:4326")
    points[table["longitude"].isna().to_numpy()] = None
    return gpd.GeoDataFrame(table, geometry=points)


def write_answers(answers: gpd.GeoDataFrame, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        write_csv(answers.drop(columns="geometry"), path)
    else:
        with atomic(path) as scratch:
            write_layers(scratch, {"labels": answers})


def import_answers(session: Session, source: str | Path | pd.DataFrame, labeller: str, **how: Any) -> Labels:
    """Save a file's labels in the store. A blank is saved, as "can't tell", only where the building was asked for."""
    footprints, known = _footprints(session), session.known()
    labels = read_labels(source, footprints, **how)
    if not labels.counts["rows"]:
        raise InputError("The file holds no labels. Fill in its column `destroyed` with 1, 0 or blank.")
    chosen_by = np.full(len(session.building_index), ChosenBy.FILE.value, object)
    chosen_by[marked_as_model_selected(source, footprints, labels, how.get("crs"), how.get("layer"))] = (
        ChosenBy.MODEL.value
    )
    offers = session.store.offers()
    offered = session.building_index.find(offers)
    chosen_by[offered[offered >= 0]] = offers["chosen_by"][offered >= 0]
    blank = labels.answered & np.isin(np.arange(len(chosen_by)), offered) & ~known.answered
    saved = known.stored[known.stored["row"] >= 0].drop_duplicates("row", keep="last")
    fresh = ~np.isnan(labels.values) | blank
    fresh[saved["row"][saved["destroyed"] == labels.values[saved["row"]]]] = False
    rows = np.flatnonzero(fresh)
    answers = session.building_index.records(rows).assign(
        destroyed=labels.values[rows], chosen_by=chosen_by[rows], token=None
    )
    session.store.add_answers(answers, labeller)

    notes = list(labels.notes)
    if len(overruled := saved["row"][saved["destroyed"] + labels.values[saved["row"]] == 1]):
        notes.append(
            f"Saved labels that this file replaces with the opposite answer: {len(overruled):,} "
            f"({listed(session.building_index.ids[overruled])})."
        )
    if unsure := int(answers["destroyed"].isna().sum()):
        notes.append(
            f'Blanks saved as "can\'t tell": {unsure:,}. If nobody has looked at them yet, fill them in and import '
            "the file again."
        )
    return replace(labels, notes=notes)


def _footprints(session: Session) -> Footprints:
    """The footprints as they were given, from where they lie on the grid."""
    features = session.features
    grid, shift = features.scene.grid, features.footprint_shift
    shapes = gpd.GeoSeries(
        shapely.transform(features.footprints.shapes, lambda xy: grid.to_metres(xy) - shift), crs=grid.crs
    )
    return Footprints(
        gpd.GeoDataFrame(geometry=shapes), session.building_index.ids, session.options.get("id_field"), shapes, []
    )
