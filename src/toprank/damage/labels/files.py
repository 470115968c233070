"""The labels that are given to one run, as files or tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from toprank.damage.inputs import LoadedInputs
from toprank.damage.labels.merging import LABEL_COLUMNS, FileLabels
from toprank.damage.labels.store import ChosenBy
from toprank.damage.vectors import Footprints, Labels, read_labels
from toprank.damage.vectors.sources import name_of
from toprank.errors import InputError
from toprank.io.tables import column_key

_Table: TypeAlias = str | Path | pd.DataFrame

_MAX_NAMED = 1000
_RANKED_LIST_COLUMNS = {"rank", "score", "status"}


@dataclass(frozen=True)
class GivenLabels:
    labels: FileLabels
    summary: dict[str, Any] | None = None
    """`labels` in summary.json."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The arguments of `rank_damage` that name the labels."""

    labels: _Table | Sequence[_Table] | None = None
    label_field: str | None = None
    positive: Sequence[str] | None = None
    negative: Sequence[str] | None = None
    labels_layer: str | None = None
    trust_labels: bool = False

    def __post_init__(self) -> None:
        if not self.files and self.label_field is None and (self.positive or self.negative):
            raise InputError("`positive` and `negative` describe labels. Give `labels` or `label_field` too.")
        if not self.files and self.labels_layer is not None:
            raise InputError("`labels_layer` names a layer in a file of labels. Give `labels` too.")

    @property
    def files(self) -> list[_Table]:
        if isinstance(self.labels, str | Path | pd.DataFrame):
            return [self.labels]
        return list(self.labels or ())

    def read(self, loaded: LoadedInputs) -> GivenLabels:
        return self.match_to(loaded.footprints, loaded.inputs.crs)

    def match_to(self, footprints: Footprints, crs: str | None) -> GivenLabels:
        if not self.files and self.label_field is None:
            return GivenLabels(FileLabels.none(len(footprints.ids)))
        tables, notes, unmatched, conflicting = [], [], [], []
        counts: Counter[str] = Counter()
        files: Sequence[_Table | None] = self.files or [None]
        for number, file in enumerate(files, 1):
            read = read_labels(
                file,
                footprints,
                field=self.label_field,
                positive=self.positive or (),
                negative=self.negative or (),
                crs=crs,
                layer=self.labels_layer,
            )
            in_memory = f"table {number}" if len(files) > 1 else "the table of labels"
            name = "the table of buildings" if file is None else name_of(file, in_memory)
            tables.append(read.records.assign(chosen_by=_chosen_by(read), file=name)[LABEL_COLUMNS])
            notes += [f"{name}: {note}" for note in read.notes] if len(files) > 1 else read.notes
            counts.update(read.counts)
            unmatched += read.unmatched
            conflicting += read.conflicting
        labels = FileLabels.from_records(pd.concat(tables, ignore_index=True), len(footprints.ids))
        summary = dict(counts) | {"unmatched_labels": unmatched[:_MAX_NAMED], "conflicting_ids": conflicting}
        return GivenLabels(labels, summary, notes)


def _chosen_by(read: Labels) -> pd.Series:
    """The columns of our own sheets, exports and lists give their origin away, even in another RUN."""
    stated = read.records["chosen_by"].str.strip().str.lower()
    stated = stated.where(stated.isin(list(ChosenBy)))
    if set(map(column_key, read.columns)) >= _RANKED_LIST_COLUMNS and np.mean(read.answered) < 0.5:
        # Whoever fills in part of the ranked list has chosen with the ranking in view.
        return stated.fillna(ChosenBy.MODEL.value)
    return stated


def left_out_notes(earlier: dict[str, Any], inputs: dict[str, Any]) -> list[str]:
    """What to say if this run lacks labels that the last was given. Both arguments are `inputs` of summary.json."""

    def names(described: dict[str, Any]) -> set[str]:
        given = described.get("labels") or []
        files = [given] if isinstance(given, str) else given
        if not files and described.get("label_field"):
            return {f"the column {described['label_field']!r}"}
        return {"a table" if file.startswith("a table of ") else Path(file).name for file in files}

    missing = ", ".join(sorted(names(earlier) - names(inputs)))
    note = (
        f"The last run took labels from {missing}, and this one leaves them out. Give --labels again, or save them "
        "for every run with `toprank damage import-labels`."
    )
    return [note] if missing else []
