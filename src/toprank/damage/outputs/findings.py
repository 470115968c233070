"""What the steps of a run hand to the outputs."""

from dataclasses import dataclass
from typing import Any

from toprank.damage.audit.count import Estimate
from toprank.damage.features import BuildingFeatures
from toprank.damage.inputs import LoadedInputs
from toprank.damage.labels.merging import LabelSet
from toprank.damage.methods import Ranking
from toprank.damage.outputs.map_classes import is_quiet
from toprank.damage.ranking.verdict import Thresholds


@dataclass(frozen=True)
class Findings:
    loaded: LoadedInputs
    features: BuildingFeatures
    labels: LabelSet
    ranking: Ranking
    estimate: Estimate
    thresholds: Thresholds | None
    inputs: dict[str, Any]
    """`inputs` in summary.json."""
    given_labels: dict[str, Any] | None
    """`labels` in summary.json."""
    notes: list[str]
    alarms: list[str]
    """Notes that a reader must see before the list."""

    @property
    def unit(self) -> str:
        """What a row stands for."""
        return "cell" if self.loaded.inputs.ranks_cells else "building"

    @property
    def is_quiet(self) -> bool:
        return is_quiet(self.ranking.severity)
