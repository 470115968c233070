"""What the public functions accept, and how their keywords reach the steps of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import pandas as pd

from toprank.damage.inputs import Layer

Table: TypeAlias = str | Path | pd.DataFrame
Area: TypeAlias = Layer | Sequence[float]
Bands = str | Sequence[int | str]
Options = TypeVar("Options", bound=Any)


def options_of(record: type[Options], arguments: Mapping[str, Any]) -> Options:
    """The record of one step's options, filled from the arguments of the same names."""
    options: Options = record(**{each.name: arguments[each.name] for each in fields(record) if each.name in arguments})
    return options
