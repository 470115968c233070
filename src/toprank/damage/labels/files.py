"""The labels that are given to one run as a file or a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from toprank.damage.inputs import LoadedInputs
from toprank.damage.labels.merging import FileLabels, marked_as_model_selected
from toprank.damage.vectors import read_labels

_MAX_NAMED = 1000


@dataclass(frozen=True)
class GivenLabels:
    labels: FileLabels
    summary: dict[str, Any] | None = None
    """`labels` in summary.json."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """The arguments of `rank_damage` that name the labels."""

    labels: str | Path | pd.DataFrame | None = None
    label_field: str | None = None
    positive: Sequence[str] | None = None
    negative: Sequence[str] | None = None
    labels_layer: str | None = None

    def read(self, loaded: LoadedInputs) -> GivenLabels:
        footprints, crs = loaded.footprints, loaded.inputs.crs
        if self.labels is None and self.label_field is None:
            return GivenLabels(FileLabels.none(len(footprints.ids)))
        read = read_labels(
            self.labels,
            footprints,
            field=self.label_field,
            positive=self.positive or (),
            negative=self.negative or (),
            crs=crs,
            layer=self.labels_layer,
        )
        selected = marked_as_model_selected(self.labels, footprints, read, crs, self.labels_layer)
        summary = read.counts | {"unmatched_labels": read.unmatched[:_MAX_NAMED], "conflicting_ids": read.conflicting}
        return GivenLabels(FileLabels(read.values, read.answered, selected), summary, read.notes)
