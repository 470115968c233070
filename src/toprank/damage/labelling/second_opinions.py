"""A few buildings go to a second person, who is not shown the first answer, to measure inter-rater agreement."""

import numpy as np
import pandas as pd

from toprank.damage.core import Rows
from toprank.damage.labels.merging import LabelSet
from toprank.damage.vectors import Grade

_ONE_IN, _FIRST_TURN = 10, 4


def due(labels: LabelSet, labeller: str, in_hand: int) -> Rows:
    """Buildings that only someone else has answered, in random order, if it is this labeller's turn for one."""
    answers = _independent(labels)
    mine = answers["labeller"] == labeller
    if (mine.sum() + in_hand) % _ONE_IN != _FIRST_TURN:
        return np.empty(0, np.intp)
    rows = answers["row"][~mine].to_numpy(np.intp)
    once = np.bincount(labels.records["row"], minlength=len(labels.codes))[rows] == 1
    return np.random.default_rng(len(answers)).permutation(rows[once])


def agreement(labels: LabelSet) -> dict[str, int]:
    """How many buildings two people have judged, and on how many they agree: on the grade, and on destroyed or not."""
    answers = _independent(labels).drop_duplicates(["row", "labeller"])
    repeated = answers["row"].duplicated()
    second = answers[repeated].drop_duplicates("row").set_index("row")["grade"]
    first = answers[~repeated].set_index("row")["grade"].reindex(second.index)
    return {
        "buildings": len(second),
        "same_grade": int((first == second).sum()),
        "same_on_destroyed": int(((first == Grade.DESTROYED) == (second == Grade.DESTROYED)).sum()),
    }


def _independent(labels: LabelSet) -> pd.DataFrame:
    saved = labels.saved
    return saved.loc[(saved["import_number"] == 0) & (saved["corrects"] == 0), ["row", "labeller", "grade"]]
