"""The choices of an analysis. The defaults did best on held-out icons in benchmarks/designs.py."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from toprank.designs.features import FEATURES
from toprank.errors import InputError

DEFAULT_FEATURES = ("encoder", "palette")
RANKERS = {"pooled": "RankSVM, pooled across similar classes", "ranksvm": "RankSVM", "toppush": "TopPush"}


@dataclass(frozen=True)
class Settings:
    features: tuple[str, ...] = DEFAULT_FEATURES
    ranker: str = "pooled"
    alpha: float | None = None
    k: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.features or set(self.features) - set(FEATURES):
            raise InputError(f"Choose `features` from {', '.join(FEATURES)}. Got {','.join(self.features)!r}.")
        if self.ranker not in RANKERS:
            raise InputError(f"Choose `ranker` from {', '.join(RANKERS)}. Got {self.ranker!r}.")
        if self.alpha is not None and not 0 < self.alpha < math.inf:
            raise InputError(f"`alpha` must be a number above zero. Got {self.alpha}.")
        if self.k is not None and (self.ranker != "toppush" or self.k < 1):
            raise InputError(f"`k` is a count of at least 1, and goes with `ranker` toppush. Got {self.k}.")
        if self.seed < 0:
            raise InputError(f"`seed` must be zero or above. Got {self.seed}.")


def feature_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """From a list, or from text such as "hog,mean-colour"."""
    if given is None:
        return DEFAULT_FEATURES
    names = given.replace("+", ",").split(",") if isinstance(given, str) else given
    return tuple(dict.fromkeys(name.strip().lower().replace("_", "-").replace("color", "colour") for name in names))
