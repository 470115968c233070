"""What is known of each building, from the store and from the run's own `--labels`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.core import Mask, Values
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.store import ChosenBy, LabelStore
from toprank.damage.vectors import Footprints, Labels, read_labels
from toprank.damage.vectors.labels import ORIGIN_COLUMN
from toprank.damage.vectors.text import listed
from toprank.errors import InputError
from toprank.io.tables import column_key

_LIST_COLUMNS = {"rank", "score", "status"}
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class TrainingLabels:
    labels: Values
    testable: NDArray[np.bool_]
    """Which labels may feed an accuracy figure."""


@dataclass(frozen=True)
class FileLabels:
    """The labels given to one run."""

    values: Values
    listed: Mask
    """Whether the file has a row for the building, even a blank one."""
    model_selected: Mask
    """Whether that row says that the ranking had a hand in choosing it."""

    @classmethod
    def none(cls, count: int) -> "FileLabels":
        return cls(np.full(count, np.nan), np.zeros(count, bool), np.zeros(count, bool))

    def answered(self, offered: Mask, seen: Mask | slice) -> Mask:
        """A blank means "can't tell", but "not looked at" in a list of all buildings or in the inspection list."""
        if self.listed[seen].mean() > _NEARLY_ALL:
            return ~np.isnan(self.values)
        return ~np.isnan(self.values) | (self.listed & (offered | ~self.model_selected))


@dataclass(frozen=True)
class LabelSet:
    values: Values
    answered: Mask
    """Labelled, or looked at in vain."""
    model_selected: Mask
    """Chosen with the ranking's help, so that its label says nothing fair about the ranking."""
    settled: Mask
    """Answered now or in an earlier run's file, and so not to be offered again."""
    supplied: FileLabels
    stored: pd.DataFrame
    """The store's answers, each with the `row` of its building, or -1."""
    offers_answered: list[int]
    """The numbers of the offers that `supplied` is the first to answer."""
    notes: list[str]

    @property
    def training(self) -> TrainingLabels:
        return TrainingLabels(self.values, testable=~self.model_selected)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "destroyed": int((self.values == 1).sum()),
            "not_destroyed": int((self.values == 0).sum()),
            "cant_tell": int((self.answered & np.isnan(self.values)).sum()),
        }


def marked_as_model_selected(
    source: str | Path | pd.DataFrame | None, footprints: Footprints, labels: Labels, crs: str | None, layer: str | None
) -> Mask:
    """The columns of our own sheets, exports and lists give their origin away, even in another RUN."""
    columns = set(map(column_key, labels.columns))
    if column_key(ORIGIN_COLUMN) in columns:
        model_selected = [ChosenBy.MODEL, ChosenBy.AUDIT, ChosenBy.MAP]
        with suppress(InputError):
            origins = read_labels(
                source,
                footprints,
                field=ORIGIN_COLUMN,
                positive=model_selected,
                negative=[ChosenBy.FILE],
                crs=crs,
                layer=layer,
            )
            return np.asarray(origins.values == 1)
    elif columns >= _LIST_COLUMNS and np.isnan(labels.values).mean() > 0.5:
        # Whoever fills in part of the ranked list has chosen with the ranking in view.
        return labels.answered
    return np.zeros(len(labels.values), bool)


def merge_labels(store: LabelStore, building_index: BuildingIndex, supplied: FileLabels) -> LabelSet:
    stored, offers = (table.assign(row=building_index.find(table)) for table in (store.answers(), store.offers()))
    offers = offers[offers["row"] >= 0]
    found = stored[stored["row"] >= 0]
    latest = found.drop_duplicates("row", keep="last")

    def mask(rows: pd.Series) -> Mask:
        return np.bincount(rows, minlength=len(building_index)) > 0

    kept = np.full(len(building_index), np.nan)
    kept[latest["row"]] = latest["destroyed"]
    disputed = kept + supplied.values == 1
    answered = mask(latest["row"]) | supplied.answered(mask(offers["row"]), building_index.seen)

    notes = []
    if len(lost := stored["id"][stored["row"] < 0].unique()):
        notes.append(
            f"Saved labels that are not used, because their footprints have changed or gone: {len(lost):,} "
            f"({listed(lost)}). They stay in {store.path.name}."
        )
    if disputed.any():
        notes.append(
            f"Buildings left unknown because the labels supplied and the saved ones disagree: {disputed.sum():,} "
            f"({listed(building_index.ids[disputed])})."
        )
    return LabelSet(
        values=np.where(disputed, np.nan, np.fmax(kept, supplied.values)),
        answered=answered,
        model_selected=mask(found["row"][found["chosen_by"] != ChosenBy.FILE])
        | mask(offers["row"])
        | supplied.model_selected,
        settled=answered | mask(offers["row"][offers["answered"] == 1]),
        supplied=supplied,
        stored=stored,
        offers_answered=offers["number"][supplied.listed[offers["row"]] & (offers["answered"] == 0)].tolist(),
        notes=notes,
    )
