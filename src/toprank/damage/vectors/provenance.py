"""Who made each label, when and how, as far as its file says."""

import re
from collections.abc import Iterable

import pandas as pd

from toprank.damage.vectors.text import as_text, listed
from toprank.io.tables import column_key

ORIGIN_COLUMN = "chosen_by"
"""In the sheets and exports that toprank writes."""

# Best first: toprank's own, then those of KoboToolbox, ODK, Survey123 and the agencies.
_LABELLER_COLUMNS = "labeller labeler enumerator surveyor inspector username submitted_by SubmitterName Creator"
_TIME_COLUMNS = "time end start submission_time SubmissionDate CreationDate SensorDate timestamp date today"
_SOURCE_COLUMNS = "source det_method"
_SOURCES = {
    **dict.fromkeys(["field", "survey", "fieldsurvey", "ground", "groundsurvey"], "field"),
    **dict.fromkeys(["imagery", "satellite", "aerial", "drone", "photointerpretation"], "imagery"),
}
_FORM_COLUMN = re.compile(r"_uuid|_submission_time|(.*/)?_.+_latitude|SubmissionDate|meta.instanceID", re.IGNORECASE)
_SUBMISSION_NUMBER = re.compile(r"_+id|_index|_uuid|KEY|ObjectID|GlobalID", re.IGNORECASE)
_IMAGERY_COLUMN = re.compile(r"damagegra|maindmg|maindam|sensorid|sensordate")


def is_form_export(columns: Iterable[str]) -> bool:
    """Whether the columns are those that KoboToolbox, ODK or Survey123 add to each submission."""
    names = [str(name) for name in columns]
    return any(map(_FORM_COLUMN.fullmatch, names)) or {"globalid", "creationdate"} <= set(map(column_key, names))


def submission_numbers(columns: Iterable[str]) -> list[str]:
    """The columns that number a form's submissions, whatever they look like. They never name a building."""
    names = list(columns)
    pattern = _SUBMISSION_NUMBER if is_form_export(names) else re.compile("_+id")
    return [name for name in names if pattern.fullmatch(str(name))]


def without_groups(table: pd.DataFrame, questions: Iterable[str]) -> pd.DataFrame:
    """A form's export with these questions under their own names, where it has `group/name` or `group-name`."""
    if not is_form_export(table.columns):
        return table
    names = {}
    for question in questions:
        # Where the part before the name is a column too, this is one choice of a question and not a question.
        found = [
            name
            for name in table.columns
            if (parts := re.fullmatch("(.+)[/-](.+)", str(name)))
            and column_key(parts[2]) == column_key(question)
            and parts[1] not in table.columns
        ]
        if len(found) == 1 and column_key(question) not in map(column_key, table.columns):
            names[found[0]] = question
    return table.rename(columns=names)


def provenance_of(table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Each row's `source`, `labeller`, `time` and `chosen_by`, missing where the file is silent; and notes."""
    source = _first_filled(table, _SOURCE_COLUMNS).map(column_key, na_action="ignore").map(_SOURCES).astype("str")
    if is_form_export(table.columns):
        source = source.fillna("field")
    elif any(_IMAGERY_COLUMN.match(column_key(name)) for name in table.columns):
        source = source.fillna("imagery")
    times, notes = pd.Series(index=table.index, dtype="str"), []
    for name in _TIME_COLUMNS.split():
        if times.hasnans and (cells := _first_filled(table, name)).count():
            times = times.fillna(_iso_times(cells))
    if len(unread := _first_filled(table, _TIME_COLUMNS)[times.isna()].dropna()):
        notes.append(
            f"Labels kept without their time: {len(unread):,} ({listed(unread.unique(), 3)}). Where day and month "
            "could be either way round, or a part is missing, write the date as 2023-02-10."
        )
    labellers, origins = _first_filled(table, _LABELLER_COLUMNS), _first_filled(table, ORIGIN_COLUMN)
    return pd.DataFrame({"source": source, "labeller": labellers, "time": times, ORIGIN_COLUMN: origins}), notes


def _first_filled(table: pd.DataFrame, names: str) -> pd.Series:
    columns = {column_key(name): name for name in table.columns}
    cells = pd.Series(index=table.index, dtype="str")
    for key in map(column_key, names.split()):
        if key in columns:
            cells = cells.fillna(as_text(table[columns[key]]).replace("", None))
    return cells


def _iso_times(cells: pd.Series) -> pd.Series:
    """A date whose day and month could be either way round is left out, unless others in the column settle it."""
    texts = pd.Series(cells.dropna().unique(), dtype="str")
    parts = texts.str.extract(r"^(\d\d?)([./-])(\d\d?)\2\d{4}\b").dropna()
    day_first = (parts[0].astype(int) > 12).any() or (parts[1] == ".").any()
    month_first = not day_first and ((parts[2].astype(int) > 12).any() or texts.str.contains(r"[AP]M$").any())
    if not (day_first or month_first):
        texts = texts.drop(parts.index[parts[0].astype(int) != parts[2].astype(int)])
    return cells.map({text: _iso_time(text, day_first and row in parts.index) for row, text in texts.items()}).astype(
        "str"
    )


def _iso_time(text: str, day_first: bool) -> str | None:
    if re.fullmatch(r"\d{13}", text):  # ArcGIS counts milliseconds.
        return str(pd.Timestamp(int(text), unit="ms", tz="UTC").isoformat())
    if re.fullmatch(r"[45]\d{4}(\.\d+)?", text):  # Excel counts days.
        text = str(pd.to_datetime(float(text), unit="D", origin="1899-12-30").round("s"))
    if re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.]+(Z|[+-][\d:]+)?)?", text):
        return text
    if not re.search(r"(19|20)\d\d", text):  # A bare time of day would be given today's date.
        return None
    time = pd.to_datetime(text, dayfirst=day_first, format="mixed", errors="coerce")
    return None if pd.isna(time) else str(time.isoformat()).removesuffix("T00:00:00")
