"""Everything that a run works out for its readers once it has scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from toprank.damage.outputs.changes import Changes
from toprank.damage.outputs.findings import Findings
from toprank.damage.outputs.inspection import Inspection
from toprank.damage.outputs.map_imagery import MapImagery
from toprank.damage.outputs.pictures import Pictures
from toprank.damage.outputs.plus_codes import plus_codes
from toprank.damage.outputs.rollups import Rollup

_CARD_COLUMNS = ["id", "rank", "status", "longitude", "latitude", "district", "grade", "label_source", "visit"]


@dataclass(frozen=True)
class RunContents:
    findings: Findings
    table: pd.DataFrame
    """What `buildings.csv` holds: sorted by rank, and indexed by the row of the input."""
    names: pd.DataFrame
    """The `name` and `address` of each row of the input, where the footprints have them."""
    classes: NDArray[np.uint8]
    """The map class of each row of the input."""
    rollups: dict[str, Rollup]
    inspection: Inspection
    facilities: pd.DataFrame
    changes: Changes | None
    pictures: dict[int, Pictures]
    """Of the first visits."""
    imagery: MapImagery
    summary: dict[str, Any]

    @cached_property
    def cards(self) -> pd.DataFrame:
        """What a click on the map shows, in the order of the input."""
        cards = self.table.filter([*_CARD_COLUMNS, "intensity"]).sort_index().join(self.names)
        return cards.assign(plus_code=plus_codes(cards))
