"""One label for each footprint, from a table, a layer or a column of the footprints."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.vectors.archives import LayerChoice
from toprank.damage.vectors.footprints import Footprints
from toprank.damage.vectors.gathering import WGS84, Gatherer, MissingCrsError
from toprank.damage.vectors.grades import LABEL_COLUMNS, Grade, label_column, read_grades, with_finer_grades
from toprank.damage.vectors.locations import accuracy_metres
from toprank.damage.vectors.matching import MAX_DISTANCE_METRES, Rows, lie_on, match_by_id, match_by_place, rounded_ids
from toprank.damage.vectors.provenance import (
    ORIGIN_COLUMN,
    is_form_export,
    provenance_of,
    submission_numbers,
    without_groups,
)
from toprank.damage.vectors.shapes import usable_shapes
from toprank.damage.vectors.sources import name_of, read_rows
from toprank.damage.vectors.text import as_text, listed
from toprank.errors import InputError
from toprank.io.tables import find_column

MAX_GPS_ERROR_METRES = 30
_LABEL_LAYER = r"builtup|damage|destroyed|label"


@dataclass(frozen=True)
class Labels:
    """The labels, in the order of the footprints."""

    values: NDArray[np.float64]
    """1 for destroyed, 0 for intact and NaN for unknown."""
    answered: NDArray[np.bool_]
    """Whether the building has a record. A blank is no answer, and "can't tell" is one."""
    records: pd.DataFrame
    """Each label that matched a building, in the order of the file: the `row` of the footprints, the `grade` and,
    where the file states them, `source` ("imagery" or "field"), `labeller`, `time` (ISO 8601) and `chosen_by`."""
    counts: dict[str, int]
    """Buildings that are destroyed, intact, in_between, not_a_building, cant_tell, blank or conflicting; and the
    source's rows, with how many of them are unmatched and how many of those are blocks."""
    unmatched: list[str]
    """The labels that matched no building, by id or else by number and place."""
    notes: list[str]
    conflicting: list[str] = field(default_factory=list)
    """The ids of the buildings whose labels disagree, and which are therefore unknown."""
    columns: list[str] = field(default_factory=list)
    """All those of the source."""


@dataclass(frozen=True)
class _Match:
    rows: Rows
    unmatched: list[str] = field(default_factory=list)
    blocks: int = 0
    notes: list[str] = field(default_factory=list)


def read_labels(
    source: str | Path | pd.DataFrame | None,
    footprints: Footprints,
    *,
    field: str | None = None,
    positive: Sequence[str] = (),
    negative: Sequence[str] = (),
    crs: str | None = None,
    layer: str | None = None,
) -> Labels:
    """Read damage labels and match each to a building, by id or by place.

    Parameters
    ----------
    source : str, Path, DataFrame or None
        A table or a vector layer. With None, `field` names a column of the footprints.
    footprints : Footprints
        The buildings, from `read_footprints`.
    field : str, optional
        The column of labels. By default ``destroyed``, or else the only column of an agency's grades.
    positive, negative : sequence of str, default ()
        Values that mean destroyed, and intact, beyond the words that are known.
    crs : str, optional
        The CRS of a source that states none, such as ``"EPSG:32637"``.
    layer : str, optional
        The layer of a source that has several. By default, the one that is named for damage.

    Returns
    -------
    Labels
        ``values`` has 1, 0 or NaN for each of ``footprints.ids``, and ``records`` each label's grade and provenance.

    Raises
    ------
    InputError
        If the source cannot be read, a value's meaning is not known, or no label matches a building.

    Examples
    --------
    >>> import geopandas, pandas, shapely
    >>> from toprank.damage.vectors import read_footprints
    >>> town = geopandas.GeoDataFrame({"id": ["a"]}, geometry=[shapely.box(0, 0, 9, 9)], crs="EPSG:32637")
    >>> read_labels(pandas.DataFrame({"id": ["a"], "destroyed": [1]}), read_footprints(town)).values
    array([1.])
    """
    if source is None and field is None:
        if positive or negative:
            raise InputError("`positive` and `negative` describe labels. Give `labels` or `label_field` too.")
        return _no_labels(footprints, [])
    if source is None:
        table, name, notes = footprints.table, "the table of buildings", []
    else:
        into = Gatherer(name_of(source, "the table of labels"), crs)
        table, name, notes = _read(source, into, footprints, field, layer), into.name, into.notes
    # An empty GeoJSON has no columns to look through.
    column = label_column(table, field, name) if len(table) or len(table.columns) > 1 else None
    if column is None or not len(table):
        return _no_labels(footprints, [*notes, f"There are no labels in {name}."])
    if field is None and column != "destroyed":
        notes.append(f"Labels were taken from the column {column!r}.")
    grades, grade_notes = read_grades(table[column], positive, negative, name)
    grades, finer_notes = with_finer_grades(grades, table, column)
    match = _Match(np.arange(len(table))) if source is None else _match(table, footprints, name)
    return _combined(table, grades, match, footprints, notes + grade_notes + finer_notes)


def _no_labels(footprints: Footprints, notes: list[str]) -> Labels:
    return _combined(pd.DataFrame(), np.zeros(0, object), _Match(np.zeros(0, np.int64)), footprints, notes)


def _id_names(footprints: Footprints) -> list[str]:
    return ["id"] if footprints.id_column is None else [footprints.id_column, "id"]


def _id_column(table: pd.DataFrame, footprints: Footprints) -> str | None:
    numbers = submission_numbers(table.columns)
    if footprints.id_column in numbers and not is_form_export(table.columns):
        return footprints.id_column
    return find_column(table.columns.drop(numbers), *_id_names(footprints))


def _read(
    source: str | Path | pd.DataFrame, into: Gatherer, footprints: Footprints, field: str | None, layer: str | None
) -> pd.DataFrame:
    names = [*_id_names(footprints), *([field] if field else LABEL_COLUMNS)]
    try:
        table = read_rows(source, into, LayerChoice(layer, _LABEL_LAYER, "`labels_layer`", all_folders=True), names)
    except MissingCrsError as error:
        # Plain numbers may be the file's own serial numbers, and only its places could show that.
        if not _id_column(error.table, footprints) or footprints.ids.str.isdigit().all():
            raise
        into.notes.append(f"The coordinates in {into.name} have no CRS, so its labels were matched by id alone.")
        table = pd.DataFrame(error.table)
    return without_groups(table, names)


def _match(table: pd.DataFrame, footprints: Footprints, source: str) -> _Match:
    id_column = _id_column(table, footprints)
    ids = pd.Series("", index=table.index) if id_column is None else as_text(table[id_column])
    rounded = rounded_ids(ids, footprints.ids)
    lost_digits = f"Ids in {source} have lost digits, as Excel keeps only 15 ({listed(ids[rounded], 3)})"
    ids = ids.mask(rounded, "")
    by_id = match_by_id(ids, footprints.ids) if id_column else np.full(len(table), -1)
    if isinstance(table, gpd.GeoDataFrame) and table.geometry.notna().any():
        match = _match_places(table, ids, by_id, footprints, source)
        return replace(match, notes=[*match.notes, f"{lost_digits}, so places were used."]) if rounded.any() else match
    if rounded.any():
        raise InputError(f"{lost_digits}. Import the ids into Excel as text, or add longitude and latitude.")
    if id_column is None:
        raise InputError(
            f"The labels in {source} have no column {_id_names(footprints)[0]!r} and no coordinates. The columns are "
            f"{listed(table.columns, 30)}. Name the column of building ids 'id', or one pair of columns "
            "'longitude' and 'latitude'."
        )
    if (by_id < 0).all():
        raise InputError(
            f"No id in {source} matches a building. It has {listed(ids, 3)}, and the buildings have "
            f"{listed(footprints.ids[:3])}. Name the footprints' matching column with `id_field`."
        )
    return _Match(by_id, [name or f"label {row + 1}" for row, name in ids[by_id < 0].items()])


def _match_places(table: gpd.GeoDataFrame, ids: pd.Series, by_id: Rows, footprints: Footprints, source: str) -> _Match:
    shapes, _ = usable_shapes(table.geometry)
    inaccurate = accuracy_metres(table) > MAX_GPS_ERROR_METRES
    shapes = shapes.mask(inaccurate)
    notation = find_column(table.columns, "notation")  # Where Copernicus EMS says what it graded.
    declared_blocks = np.zeros(len(table), bool)
    if notation:
        declared_blocks = (as_text(table[notation]).str.lower() == "building block").to_numpy()
    by_place, blocks = match_by_place(shapes, footprints.shapes, declared_blocks)

    # A survey's own serial numbers can pass for the buildings' ids, so ids count only where the places bear them out.
    has_both = (by_id >= 0) & (by_place >= 0)
    ids_agree = 2 * np.count_nonzero(by_id[has_both] == by_place[has_both]) > np.count_nonzero(has_both)
    # A code that was typed into a form is no serial number, and is surer than a phone's GPS in a narrow street.
    typed = is_form_export(table.columns) and not ids[by_id >= 0].str.isdigit().all()
    ids_agree |= typed and 2 * np.count_nonzero(by_id >= 0) > np.count_nonzero(ids != "")
    uses_id = ids_agree & (ids != "").to_numpy()
    rows, blocks = np.where(uses_id, by_id, by_place), blocks & ~uses_id
    disputed = (by_id != by_place) & ((by_id >= 0) | ~uses_id) & shapes.notna().to_numpy()
    if disputed.any() and _has_our_exact_places(table, shapes):
        # The footprints have changed since the sheet was written, and a few ids may have passed to other buildings.
        choices = [by_id[disputed], by_place[disputed]]
        rows[disputed] = np.select([lie_on(shapes[disputed], footprints.shapes, each) for each in choices], choices, -1)
    notes = []
    if not ids_agree and (by_id >= 0).any():
        notes.append(f"The ids in {source} are not those of the buildings at its places, so the places were used.")

    if (inaccurate := inaccurate & (rows < 0)).any():
        notes.append(f"Labels not placed, as their GPS was over {MAX_GPS_ERROR_METRES} m out: {inaccurate.sum():,}.")
    if inaccurate.all():
        raise InputError(
            f"Each GPS position in {source} may be over {MAX_GPS_ERROR_METRES} m out. Match by id instead."
        )
    if blocks.any() and (rows < 0).all():
        raise InputError(
            f"The labels in {source} grade whole city blocks, and a block's grade is not one building's. "
            "Give labels with a point or an outline for each building."
        )
    missed = shapes[rows < 0].to_crs(WGS84)
    places = [
        "" if np.isnan(x) else f" at {x:.6f}, {y:.6f}"
        for x, y, _, _ in shapely.bounds(shapely.centroid(missed.to_numpy()))
    ]
    unmatched = [
        ids[row] if uses_id[row] else f"{ids[row] or f'label {row + 1}'}{place}"
        for row, place in zip(missed.index, places, strict=True)
    ]
    if (rows < 0).all():
        building = footprints.shapes.dropna().iloc[:1].to_crs(WGS84).iloc[0].centroid
        raise InputError(
            f"No label in {source} lies on a building or within {MAX_DISTANCE_METRES} m of one. "
            f"The first is {unmatched[0]}, and the first building is at {building.x:.6f}, {building.y:.6f} "
            "(longitude, latitude). Check the place, the order of the coordinates and `crs`."
        )
    return _Match(rows, unmatched, int(blocks.sum()), notes)


def _has_our_exact_places(table: pd.DataFrame, shapes: gpd.GeoSeries) -> bool:
    """Whether toprank wrote the coordinates, and no spreadsheet has rounded them since."""
    points = shapely.get_coordinates(shapes.to_numpy())
    return find_column(table.columns, ORIGIN_COLUMN) is not None and bool((points.round(5) != points).any())


def _combined(
    table: pd.DataFrame, grades: NDArray[np.object_], match: _Match, footprints: Footprints, notes: list[str]
) -> Labels:
    kept = (match.rows >= 0) & pd.notna(grades)
    records, time_notes = provenance_of(table[kept].reset_index(drop=True))
    records.insert(0, "row", match.rows[kept])
    records.insert(1, "grade", pd.Series(map(str, grades[kept]), dtype="str"))

    def buildings(rows: pd.Series | Rows) -> NDArray[np.bool_]:
        return np.bincount(rows, minlength=len(footprints.ids)) > 0

    answered = buildings(records["row"])
    opinions = records[records["grade"] != Grade.CANT_TELL]
    visited = buildings(opinions["row"][opinions["source"] == "field"])
    opinions = opinions[(opinions["source"] != "imagery") | ~visited[opinions["row"]]]
    kinds = [Grade.DESTROYED], [Grade.INTACT], [Grade.DAMAGED, Grade.POSSIBLY_DAMAGED], [Grade.NOT_A_BUILDING]
    given = np.array([buildings(opinions["row"][opinions["grade"].isin(kind)]) for kind in kinds])
    destroyed, intact, in_between, not_a_building = given & (given.sum(axis=0) == 1)
    conflicting = list(footprints.ids[given.sum(axis=0) > 1])
    counts = {
        "rows": len(grades),
        "destroyed": int(destroyed.sum()),
        "intact": int(intact.sum()),
        "in_between": int(in_between.sum()),
        "not_a_building": int(not_a_building.sum()),
        "cant_tell": int((answered & ~given.any(axis=0)).sum()),
        "blank": int((buildings(match.rows[match.rows >= 0]) & ~answered).sum()),
        "conflicting": len(conflicting),
        "unmatched": len(match.unmatched),
        "blocks": match.blocks,
    }
    sentences = {
        "unmatched": f"Labels that match no building: {counts['unmatched']:,} ({listed(match.unmatched)}).",
        "blocks": f"Of those, {match.blocks:,} grade a whole block, which is not one building's label.",
        "conflicting": f"Buildings left unknown for conflicting labels: {len(conflicting):,} ({listed(conflicting)}).",
        "in_between": f"Buildings left unknown as their grade is between intact and destroyed: {in_between.sum():,}. "
        "To use a grade, name it with --positive or --negative.",
    }
    notes = [*notes, *match.notes, *time_notes, *(sentence for name, sentence in sentences.items() if counts[name])]
    if counts["destroyed"] and not counts["intact"]:
        notes.append("The labels name destroyed buildings only. The others count as unknown, not as intact.")
    values = np.select([destroyed, intact], [1.0, 0.0], np.nan)
    return Labels(values, answered, records, counts, match.unmatched, notes, conflicting, list(table.columns))
