"""Rankers for imbalanced data and for learning to rank: arrays in, arrays out.

The estimators import scikit-learn, which takes about a second. Where start-up time counts, call
`ranksvm_coef(X, positive, alpha)`: it gives `RankSVM(alpha).fit(X, positive).coef_` with NumPy alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toprank.rankers._one_vs_rest import OneVsRestRanker
    from toprank.rankers._pairwise import PairwiseRanker
    from toprank.rankers._plain import ranksvm_coef
    from toprank.rankers._problem import ZeroOptimumError
    from toprank.rankers._ranksvm import RankSVM
    from toprank.rankers._selection import RankerCV
    from toprank.rankers._toppush import TopPush

__all__ = ["OneVsRestRanker", "PairwiseRanker", "RankSVM", "RankerCV", "TopPush", "ZeroOptimumError", "ranksvm_coef"]

_MODULES = {
    "OneVsRestRanker": "_one_vs_rest",
    "PairwiseRanker": "_pairwise",
    "RankSVM": "_ranksvm",
    "RankerCV": "_selection",
    "TopPush": "_toppush",
    "ZeroOptimumError": "_problem",
    "ranksvm_coef": "_plain",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
