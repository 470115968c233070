"""Put the rare images that matter at the top of a list."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toprank.damage.api.compare import compare_damage as compare_damage
    from toprank.damage.api.find import find_imagery as find_imagery
    from toprank.damage.api.imports import list_imports as list_imports
    from toprank.damage.api.imports import withdraw_labels as withdraw_labels
    from toprank.damage.api.labelling import draw_audit as draw_audit
    from toprank.damage.api.labelling import export_labels as export_labels
    from toprank.damage.api.labelling import import_labels as import_labels
    from toprank.damage.api.labelling import serve_labelling as serve_labelling
    from toprank.damage.api.labelling import suggest_labels as suggest_labels
    from toprank.damage.api.rank import demo_damage as demo_damage
    from toprank.damage.api.rank import rank_damage as rank_damage
    from toprank.damage.api.view import view_damage as view_damage
    from toprank.designs.api import analyze_designs as analyze_designs
    from toprank.designs.api import collect_icons as collect_icons
    from toprank.designs.api import demo_designs as demo_designs
    from toprank.designs.api import score_designs as score_designs
    from toprank.errors import ToprankError as ToprankError
    from toprank.rankers import OneVsRestRanker as OneVsRestRanker
    from toprank.rankers import PairwiseRanker as PairwiseRanker
    from toprank.rankers import RankerCV as RankerCV
    from toprank.rankers import RankSVM as RankSVM
    from toprank.rankers import TopPush as TopPush
    from toprank.rankers import ZeroOptimumError as ZeroOptimumError

__version__ = "0.3.0"

_EXPORTS = {
    "damage.api.compare": ["compare_damage"],
    "damage.api.find": ["find_imagery"],
    "damage.api.view": ["view_damage"],
    "damage.api.rank": ["demo_damage", "rank_damage"],
    "designs.api": ["analyze_designs", "collect_icons", "demo_designs", "score_designs"],
    "damage.api.labelling": [
        "draw_audit",
        "export_labels",
        "import_labels",
        "serve_labelling",
        "suggest_labels",
    ],
    "damage.api.imports": ["list_imports", "withdraw_labels"],
    "errors": ["ToprankError"],
    "rankers": ["OneVsRestRanker", "PairwiseRanker", "RankerCV", "RankSVM", "TopPush", "ZeroOptimumError"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
# The distribution toprank-rankers has no `damage` or `designs`.
__all__ = [name for name, module in _HOMES.items() if find_spec(f"toprank.{module.partition('.')[0]}")]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command starts at once and the rankers need no geospatial library.
    if name in __all__:
        return getattr(import_module(f"toprank.{_HOMES[name]}"), name)
    if name in _HOMES:
        raise AttributeError(f"{name} is not part of toprank-rankers. Install the whole of toprank in its place.")
    if name == "metrics":
        return import_module("toprank.metrics")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
