import pytest

from toprank.damage.labelling.queue import LabelQueue
from toprank.damage.labelling.responses import find
from toprank.errors import InputError


def test_a_building_is_found_by_id_rank_or_name(town):
    named = town.footprints.assign(name=None)
    named.loc[7, "name"] = "Devlet Hastanesi"
    ranked = town.rank(buildings=named).buildings
    queue = LabelQueue(town.run)
    assert [find(queue, text) for text in (named["id"][9], "Rank 3", "hastane")] == [9, ranked.index[2], 7]
    for text in ("", "9999", "okul"):
        with pytest.raises(InputError, match="No building"):
            find(queue, text)
