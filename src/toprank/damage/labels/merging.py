"""One grade for each building, from the saved answers and the run's own `--labels`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from toprank.damage.core import Mask, Rows, Values
from toprank.damage.labels.building_index import BuildingIndex
from toprank.damage.labels.store import ChosenBy, LabelStore, Source
from toprank.damage.vectors import Grade
from toprank.damage.vectors.text import listed

DISAGREEMENTS_FILE = "disagreements.csv"
LABEL_COLUMNS = ["row", "grade", "source", "labeller", "time", "chosen_by", "file"]

_GRADES = pd.Index([grade.value for grade in Grade])
"""The most severe first. A grade's code is its position here."""
_DESTROYED, _DAMAGED, _POSSIBLY_DAMAGED, _INTACT, _NOT_A_BUILDING, _CANT_TELL, _UNANSWERED = range(7)
_STILL_SAVED, _SEE_LIST = "They stay in labels.sqlite.", f"Each ranking lists them in {DISAGREEMENTS_FILE}."


@dataclass(frozen=True)
class Grading:
    """The grade that stands for each building."""

    codes: NDArray[np.int8]
    from_field: Mask
    from_imagery: Mask
    disputed: Mask
    """Equally good labels differ on whether it is destroyed, so it counts as "can't tell"."""

    @classmethod
    def of(cls, labels: pd.DataFrame, count: int) -> "Grading":
        """A clear label outranks "can't tell", and a field report the rest. Of equals, the most severe stands."""
        rows, codes = labels["row"].to_numpy(np.intp), _GRADES.get_indexer(labels["grade"])
        is_field, is_imagery = ((labels["source"] == source).to_numpy() for source in (Source.FIELD, Source.IMAGERY))
        weight, greatest = 2 * (codes != _CANT_TELL) + is_field, np.zeros(count, np.int8)
        np.maximum.at(greatest, rows, weight)
        best, severest = weight == greatest[rows], np.full(count, _UNANSWERED, np.int8)
        np.minimum.at(severest, rows[best], codes[best])
        disputed = (severest == _DESTROYED) & mask_of(rows[best & (codes != _DESTROYED)], count)
        severest[disputed] = _CANT_TELL
        return cls(severest, mask_of(rows[best & is_field], count), mask_of(rows[best & is_imagery], count), disputed)

    @cached_property
    def answered(self) -> Mask:
        return np.asarray(self.codes != _UNANSWERED)

    @cached_property
    def values(self) -> Values:
        """For training: 1 for destroyed, 0 for intact or not a building, and NaN for the grades between."""
        return np.array([1, np.nan, np.nan, 0, 0, np.nan, np.nan])[self.codes]

    @cached_property
    def between(self) -> Mask:
        return np.asarray((self.codes == _DAMAGED) | (self.codes == _POSSIBLY_DAMAGED))

    @cached_property
    def destroyed(self) -> Values:
        """For counting: as `values`, but a damaged building is known not to be destroyed."""
        return np.where(self.between, 0, self.values)

    @cached_property
    def grades(self) -> NDArray[np.object_]:
        """Text, or None for no answer."""
        return np.array([*_GRADES, None], object)[self.codes]

    @cached_property
    def sources(self) -> NDArray[np.object_]:
        """Text, or None where no label states one."""
        names = np.array([None, Source.IMAGERY.value, Source.FIELD.value], object)
        return names[np.where(self.from_field, 2, self.from_imagery)]


@dataclass(frozen=True)
class TrainingLabels:
    labels: Values
    testable: Mask
    """Which labels may feed an accuracy figure."""


@dataclass(frozen=True)
class FileLabels(Grading):
    """The labels given to one run."""

    records: pd.DataFrame
    """Each label, with `LABEL_COLUMNS`."""

    @classmethod
    def from_records(cls, records: pd.DataFrame, count: int) -> "FileLabels":
        return cls(**vars(Grading.of(records, count)), records=records)

    @classmethod
    def none(cls, count: int) -> "FileLabels":
        return cls.from_records(pd.DataFrame(columns=LABEL_COLUMNS, dtype="str").astype({"row": int}), count)

    @cached_property
    def model_selected(self) -> Mask:
        """Whether the file says that the ranking had a hand in choosing the building."""
        return self._chosen_by(ChosenBy.MODEL, ChosenBy.AUDIT, ChosenBy.MAP)

    @cached_property
    def independent(self) -> Mask:
        """Whether it says that the ranking had none."""
        return self._chosen_by(ChosenBy.FILE)

    def _chosen_by(self, *origins: ChosenBy) -> Mask:
        return mask_of(self.records["row"][self.records["chosen_by"].isin(origins)], len(self.codes))


@dataclass(frozen=True)
class LabelSet(Grading):
    """All the labels of a RUN."""

    model_selected: Mask
    """Chosen with the ranking's help, so that its label says nothing fair about the ranking."""
    suggested_in_order: Rows
    """The buildings that active learning chose, earliest first."""
    done: Mask
    """Answered now or in an earlier run's file, and so not to be suggested again."""
    from_files: FileLabels
    saved: pd.DataFrame
    """The store's answers, each with the `row` of its building, and whether a later one has `replaced` it."""
    records: pd.DataFrame
    """The saved labels and the files' together, with `LABEL_COLUMNS` and `replaced`."""
    answered_suggestions: list[int]
    """The numbers of the suggestions that the files are the first to answer."""
    notes: list[str]

    @property
    def training(self) -> TrainingLabels:
        return TrainingLabels(self.values, ~self.model_selected)

    @property
    def counts(self) -> dict[str, int]:
        return {
            "destroyed": int((self.values == 1).sum()),
            "not_destroyed": int((self.values == 0).sum()),
            "damaged": int(self.between.sum()),
            "cant_tell": int((self.codes == _CANT_TELL).sum()),
        }

    def disagreements(self, index: BuildingIndex) -> pd.DataFrame:
        """Every clear label of the buildings that were given different grades, beside the grade that stands."""
        clear = self.records[self.records["grade"] != Grade.CANT_TELL]
        table = clear[clear["row"].isin(_given_several_grades(clear))].sort_values("row", kind="stable")
        buildings = index.records(table["row"]).drop(columns="side").round(7)
        labels = table[["grade", "source", "labeller", "time", "file", "replaced"]].reset_index(drop=True)
        return buildings.assign(grade_used=self.grades[table["row"].to_numpy(np.intp)]).join(labels)


def mask_of(rows: ArrayLike, count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[np.asarray(rows, np.intp)] = True
    return mask


def replaced_answers(answers: pd.DataFrame, buildings: ArrayLike) -> Mask:
    """Which saved answers a later one replaces: the same labeller's, or a correction from as good a source."""
    buildings = np.asarray(buildings, np.intp)
    import_number = answers["import_number"].to_numpy(np.intp)
    is_field = (answers["source"] == Source.FIELD).to_numpy()

    def latest(groups: NDArray[np.intp], among: Mask) -> NDArray[np.intp]:
        """For each answer, the position of its group's last among those marked, or -1."""
        groups, last = pd.factorize(groups)[0], np.full(len(groups), -1)
        np.maximum.at(last, groups[among], np.flatnonzero(among))
        return np.asarray(last[groups])

    labeller = pd.factorize(answers["labeller"])[0]
    # A team that could not judge a building has not taken back an earlier report on it.
    decisive = (import_number == 0) | (answers["grade"] != Grade.CANT_TELL).to_numpy()
    own = latest((buildings * len(answers) + labeller) * 2 + is_field, decisive)
    own[(import_number > 0) & (import_number[own] == import_number)] = -1
    corrects = answers["corrects"].to_numpy(bool)
    correction = np.where(is_field, latest(buildings, corrects & is_field), latest(buildings, corrects))
    return np.asarray(np.maximum(own, correction) > np.arange(len(answers)))


def merge_labels(store: LabelStore, index: BuildingIndex, from_files: FileLabels) -> LabelSet:
    answers, suggestions = (table.assign(row=index.find(table)) for table in (store.answers(), store.suggestions()))
    saved, suggestions = answers[answers["row"] >= 0], suggestions[suggestions["row"] >= 0]
    saved = saved.assign(replaced=replaced_answers(saved, saved["row"]))
    records = saved[[*LABEL_COLUMNS, "replaced"]]
    if len(from_files.records):
        records = pd.concat([from_files.records.assign(replaced=_overruled(from_files, saved)), records])
        records = records.reset_index(drop=True)
    grading = Grading.of(records[~records["replaced"]], len(index))

    suggested, closed = suggestions["row"].to_numpy(np.intp), suggestions["answered"].to_numpy(bool)
    model_selected = np.r_[suggested, saved["row"][saved["chosen_by"] != ChosenBy.FILE]]
    by_model = [table["row"][table["chosen_by"] == ChosenBy.MODEL] for table in (suggestions, records)]
    settled = np.setdiff1d(_given_several_grades(records), np.flatnonzero(grading.disputed))
    lost, notes = answers["id"][answers["row"] < 0].unique(), []
    for ids, which, advice in (
        (lost, "Saved labels that are not used, because their footprints have changed or gone", _STILL_SAVED),
        (index.ids[grading.disputed], "Buildings left unknown because their labels disagree", _SEE_LIST),
        (index.ids[settled], "Buildings with differing grades, of which one stands", _SEE_LIST),
    ):
        if len(ids):
            notes.append(f"{which}: {len(ids):,} ({listed(ids)}). {advice}")
    return LabelSet(
        **vars(grading),
        model_selected=mask_of(model_selected, len(index)) | from_files.model_selected,
        suggested_in_order=pd.unique(np.concatenate(by_model).astype(np.intp)),
        done=grading.answered | mask_of(suggested[closed], len(index)),
        from_files=from_files,
        saved=saved,
        records=records,
        answered_suggestions=suggestions["number"][from_files.answered[suggested] & ~closed].tolist(),
        notes=notes,
    )


def _overruled(from_files: FileLabels, saved: pd.DataFrame) -> Mask:
    """Which of the files' labels were corrected in the page. A file that has changed its grade since counts again."""
    corrections = saved[saved["overrules"] == from_files.grades[saved["row"].to_numpy(np.intp)]]
    corrections, records = corrections[corrections["overrules"].notna()], from_files.records
    from_field = records["row"].isin(corrections["row"][corrections["source"] == Source.FIELD])
    return np.asarray(from_field | (records["row"].isin(corrections["row"]) & (records["source"] != Source.FIELD)))


def _given_several_grades(records: pd.DataFrame) -> NDArray[np.intp]:
    codes = _GRADES.get_indexer(records["grade"])
    pairs = np.unique((records["row"].to_numpy(np.intp) * len(_GRADES) + codes)[codes != _CANT_TELL])
    rows, grades = np.unique(pairs // len(_GRADES), return_counts=True)
    return np.asarray(rows[grades > 1])
