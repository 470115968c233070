"""Labels on their way out to QGIS or the field, and back."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Rows
from toprank.damage.labelling.session import Session
from toprank.damage.labels.building_index import RECORD_COLUMNS, BuildingIndex, points_of
from toprank.damage.labels.files import LabelOptions
from toprank.damage.labels.merging import replaced_answers
from toprank.damage.labels.store import ChosenBy, LabelStore
from toprank.damage.outputs.layers import write_layers
from toprank.damage.ranking.label_checks import ALARM, contradiction, picked_from_top, refusal
from toprank.damage.vectors import Footprints, Grade
from toprank.damage.vectors.text import listed
from toprank.errors import InputError
from toprank.io.files import write_csv

EXPORT_SUFFIXES = (".csv", ".gpkg")


@dataclass(frozen=True)
class Imported:
    number: int
    """By which the import can be withdrawn."""
    counts: dict[str, int]
    """The file's labels, counted as in `summary.json`."""
    estimate: dict[str, Any] | None
    """As in `summary.json`, once an audit or the labels allow one."""
    notes: list[str]


def sheet(session: Session, rows: Rows, chosen_by: ChosenBy, teams: int | None) -> pd.DataFrame:
    """A table to fill in, which `rank --labels` and `import_answers` read as it is. It shows no score."""
    table = session.index.records(rows).drop(columns="side").round(7).assign(chosen_by=chosen_by.value)
    table.insert(1, "destroyed", pd.Series(index=table.index, dtype="Int8"))
    if teams is None:
        return table
    table["team"] = split_among_teams(session.features.footprints.centres[rows], teams) + 1
    return table.sort_values("team", kind="stable", ignore_index=True)


def split_among_teams(points: NDArray[np.floating[Any]], teams: int) -> NDArray[np.intp]:
    """A team from 0 for each point. Cutting across the longer side each time gives compact, equal shares."""
    team = np.zeros(len(points), np.intp)
    if (teams := min(teams, len(points))) > 1:
        order = np.argsort(points[:, np.ptp(points, axis=0).argmax()], kind="stable")
        first, second = np.split(order, [len(points) * (teams // 2) // teams])
        team[first] = split_among_teams(points[first], teams // 2)
        team[second] = teams // 2 + split_among_teams(points[second], teams - teams // 2)
    return team


def saved_answers(store: LabelStore, index: BuildingIndex) -> gpd.GeoDataFrame:
    """The answers that nothing has replaced, under the present ids. One whose footprint has gone is marked."""
    answers = store.answers()
    rows = index.find(answers)
    gone = rows < 0
    buildings = np.where(gone, len(index) + answers.groupby(RECORD_COLUMNS, dropna=False).ngroup(), rows)
    table = answers.assign(
        id=pd.Series(index.ids[rows], answers.index).mask(gone, "(gone) " + answers["id"].astype("str")),
        destroyed=answers["grade"].map({Grade.DESTROYED.value: 1, Grade.INTACT.value: 0}).astype("Int8"),
        **answers[["longitude", "latitude"]].astype(float).round(7),
    )[~replaced_answers(answers, buildings)]
    columns = ["id", "destroyed", "longitude", "latitude", "time", "labeller", "chosen_by", "grade", "source"]
    table = table[columns].astype(dict.fromkeys(columns[4:], "str")).reset_index(drop=True)
    return gpd.GeoDataFrame(table, geometry=points_of(table))


def write_answers(answers: gpd.GeoDataFrame, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        write_csv(answers.drop(columns="geometry"), path)
    else:
        write_layers(path, {"labels": answers})


def import_answers(
    session: Session, options: LabelOptions, crs: str | None, labeller: str | None, source: str | None
) -> Imported:
    """Check a file's labels and save them. `labeller` and `source` fill in what the file does not state."""
    given, before = options.match_to(_footprints(session), crs), session.labels()
    labels, records, notes = given.labels, given.labels.records, list(given.notes)
    if not len(records):
        raise InputError(
            'The file holds no labels. Fill in its column `destroyed` with 1, 0, a grade or "can\'t tell": a blank '
            "is no answer."
        )
    file, rows = records["file"].iloc[0], records["row"].to_numpy()
    # The present ranking has not seen these labels, and it is the one that suggestions were chosen by.
    problem = contradiction(
        labels.values, before.model_selected | labels.model_selected, session.scores(before), f"in {file}"
    )
    if problem and not options.trust_labels:
        raise refusal(problem)
    notes += [f"{ALARM}. {problem}"] if problem else []

    suggestions = session.store.suggestions()
    suggested_by = (
        pd.Series(suggestions["chosen_by"].to_numpy(), session.index.find(suggestions)).groupby(level=0).last()
    )
    from_top = picked_from_top(np.where(before.model_selected, np.nan, labels.values), session.state.scores)
    unstated = pd.Series(np.where(from_top[rows], ChosenBy.MODEL.value, ChosenBy.FILE.value))
    answers = session.index.records(rows).assign(
        grade=records["grade"],
        source=records["source"] if source is None else records["source"].fillna(source),
        labeller=records["labeller"].fillna(labeller or ""),
        time=records["time"],
        chosen_by=records["row"].map(suggested_by).astype("str").fillna(records["chosen_by"]).fillna(unstated),
    )
    number = session.store.add_import(answers, file, trusted=options.trust_labels)

    after = session.labels()
    if (reversed_ := before.destroyed + after.destroyed == 1).any():
        notes.append(
            f"Saved labels that this file replaces with the opposite answer: {reversed_.sum():,} "
            f"({listed(session.index.ids[reversed_])})."
        )
    counts = {name: count for name, count in (given.summary or {}).items() if isinstance(count, int)}
    if counts["blank"]:
        notes.append(f"Blank rows, which stay unanswered: {counts['blank']:,}.")
    found = session.estimate(after)
    return Imported(number, counts, found.count, notes + after.notes + found.notes)


def _footprints(session: Session) -> Footprints:
    """The footprints as they were given, from where they lie on the grid."""
    features = session.features
    grid, shift = features.scene.grid, features.footprint_shift
    shapes = gpd.GeoSeries(
        shapely.transform(features.footprints.shapes, lambda xy: grid.to_metres(xy) - shift), crs=grid.crs
    )
    return Footprints(gpd.GeoDataFrame(geometry=shapes), session.index.ids, session.options.get("id_field"), shapes, [])
