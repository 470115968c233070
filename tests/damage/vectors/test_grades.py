import pandas as pd
import pytest

from toprank.damage.vectors.grades import Grade, label_column, read_grades
from toprank.errors import InputError

LETTERS = dict(zip([*Grade, None], "Dd~IX?_", strict=True))


def graded(name, cells, positive=(), negative=()):
    grades, _ = read_grades(pd.Series(cells, name=name), positive, negative, "labels.csv")
    return "".join(LETTERS[grade] for grade in grades)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("destroyed", ["1", "0", "", "1.0", "0,0", "N/A", "\N{FULLWIDTH DIGIT ONE}", "0E+00"], "DI_DI_DI"),
        ("Destroyed", [1.0, 0.0, None], "DI_"),
        ("destroyed", [True, False, None], "DI_"),
        ("destroyed_building", ["yes", "No", None], "DI_"),
        ("damage_gra", ["Destroyed", "Damaged", "Possibly damaged", "No visible damage", "Not Analysed"], "Dd~I_"),
        ("grading", ["Completely Destroyed", "Highly Damaged", "Negligible to slight damage", "Not Affected"], "Dd~I"),
        ("Main_Dmg", ["DESTROYED ", "Severe Damage", "Modurate damaged", "Possible damaged"], "Ddd~"),
        ("subtype", ["destroyed", "major-damage", "minor-damage", "no-damage", "un-classified"], "DdII?"),
        ("destroyed", ["1", "Can\u2019t tell", "cant_tell", "can\u00b4t tell", "?", "Not a building", ""], "D????X_"),
    ],
)
def test_known_words_need_no_options(name, cells, expected):
    assert graded(name, cells) == expected


@pytest.mark.parametrize(
    ("name", "cells", "options", "listed"),
    [
        ("damage", [0, 1], {}, "'0', '1'"),
        ("Main_Dmg", [1, 1], {}, "'1'"),
        ("destroyed", [0, 1, 2], {}, "'0', '1', '2'"),
        ("destroyed", [0, 1, -1], {}, "'-1', '0', '1'"),
        ("destroyed", [0.0, 0.5, 1.0], {}, "'0', '0.5', '1'"),
        ("destroyed", ["1", "0", "maybe"], {}, "'maybe'"),
        ("standing", [True, False], {}, "'False', 'True'"),
        ("damage", ["Destroyed", "None"], {}, "'None'"),
        ("state", ["down", "up"], {"positive": ["down"]}, "'up'"),
        ("state", ["down", "up"], {"positive": ["dwon"], "negative": ["up"]}, "'down'"),
    ],
)
def test_unknown_values_are_listed_and_never_guessed(name, cells, options, listed):
    with pytest.raises(InputError, match=f"not known: {listed}\\. .*`positive`.*`negative`"):
        graded(name, cells, **options)


@pytest.mark.parametrize(
    ("name", "cells", "positive", "negative", "expected"),
    [
        ("Main_Dmg", [1, 2, 3, 6], ["1"], ["6"], "D~~I"),
        ("Main_Dmg", [1.0, 2.0, 3.0], ["1"], [], "D~~"),
        ("damage", [1, 2, 3, 4], ["4"], ["1,2"], "II~D"),
        ("damage_gra", ["Destroyed", "Damaged", "Possibly damaged"], ["damaged"], [], "DD~"),
        ("destroyed", [0, 1], ["1"], [], "ID"),
        ("destroyed", [0, 1], ["0"], [], "D~"),
        ("被害", ["全壊", "半壊", "なし"], ["全壊"], ["なし"], "D~I"),
        ("state", ["down, burnt", "up"], ["down, burnt"], ["up"], "DI"),
    ],
)
def test_options_settle_the_meaning(name, cells, positive, negative, expected):
    assert graded(name, cells, positive, negative) == expected


def test_a_value_cannot_mean_both():
    with pytest.raises(InputError, match="Both `positive` and `negative` name 'a'"):
        graded("state", ["a"], ["a"], ["A"])


@pytest.mark.parametrize(
    ("columns", "field", "expected"),
    [
        ({"damage": "x", "DESTROYED": 1}, None, "DESTROYED"),
        ({"Group_Da": "Damaged building", "Main_Damag": "Severe Damage"}, None, "Main_Damag"),
        ({"name": "Unknown", "Verdict": "Destroyed"}, None, "Verdict"),
        ({"destroyed": 1, "Field Check": 0}, "field_check", "Field Check"),
    ],
)
def test_finding_the_column(columns, field, expected):
    assert label_column(pd.DataFrame([columns]), field, "labels.csv") == expected


@pytest.mark.parametrize("columns", [{"Main_Dmg": "Damaged", "Main_Dmg_2": "Destroyed"}, {"floors": 1}])
def test_no_column_or_several_is_an_error(columns):
    with pytest.raises(InputError, match="`label_field`"):
        label_column(pd.DataFrame([columns]), None, "labels.csv")
