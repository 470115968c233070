"""The report's first screen, in plain sentences."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np

from toprank.damage.audit.count import sentences
from toprank.damage.features.input_checks import spoken_area
from toprank.damage.imagery.grid import PIXEL_SIZE
from toprank.damage.outputs import changes
from toprank.damage.outputs.contents import RunContents
from toprank.damage.outputs.inspection import TO_INSPECT
from toprank.damage.outputs.rollups import Rollup
from toprank.damage.outputs.table import records
from toprank.damage.vectors.gathering import WGS84

_NAMED_AREAS, _MIN_SHARE_OF_WORST = 3, 1 / 3
_MAX_TESTED_TOP = 50
_COMPASS = [["north-west", "north", "north-east"], ["west", "centre", "east"], ["south-west", "south", "south-east"]]
_MAX_SHARE_NEW_UNLABELLED = 0.25
"""Of the share that is labelled elsewhere."""


class WorstArea(NamedTuple):
    layer: str
    position: int
    name: str
    description: str


@dataclass(frozen=True)
class Briefing:
    contents: RunContents

    def units(self, count: float) -> str:
        return f"{count:,.0f} {self.contents.findings.unit}{'s' * (round(count) != 1)}"

    @property
    def place(self) -> str:
        run = self.contents
        scored = run.table.head(run.summary["counts"]["scored"])
        # A mean of longitudes would be half the world away across the antimeridian.
        east = math.degrees(np.angle(np.exp(1j * np.radians(scored["longitude"])).mean()))
        north = scored["latitude"].mean()
        height, width = np.ptp(run.findings.features.footprints.centres[scored.index], axis=0) * PIXEL_SIZE / 1000
        what = " of built-up ground, not buildings," * (run.findings.unit == "cell")
        names = run.rollups["districts"].layer.nlargest(4, "seen")["district"] if "districts" in run.rollups else []
        within = f"in {_joined([*names[:3], *['other districts'] * (len(names) > 3)])}, " if len(names) else ""
        return (
            f"{self.units(len(scored))}{what} were ranked {within}over {max(width, 0.1):,.1f} by "
            f"{max(height, 0.1):,.1f} km around {abs(north):.3f}°\u00a0{'NS'[int(north < 0)]}, "
            f"{abs(east):.3f}°\u00a0{'EW'[east < 0]}."
        )

    def dates(self, role: str) -> str:
        used = [image for image in self.contents.summary["imagery"] if image["role"] == role and image["buildings"]]
        days = sorted({image["date"] for image in used if image["date"]})
        if not days:
            return "date unknown" if used else "none"
        text = " to ".join(dict.fromkeys(map(spoken_date, (days[0], days[-1]))))
        if not all(image["date"] for image in used):
            return f"{text}, partly unknown"
        return text if all(image["date_is_certain"] for image in used) else f"{text} (the file's date)"

    @property
    def worst_areas(self) -> dict[str, list[WorstArea]]:
        """In a quiet town the top of the list is no sign of damage, so only labels can single out an area."""
        rollups = {name: rollup for name, rollup in self.contents.rollups.items() if len(rollup.layer) > 1}
        found = {name: self._worst(name, rollup) for name, rollup in rollups.items()}
        return {name: areas for name, areas in found.items() if areas}

    def _worst(self, layer: str, rollup: Rollup) -> list[WorstArea]:
        found, values = [], rollup.layer[rollup.measure]
        notable = rollup.layer[(values > 0) & (values >= _MIN_SHARE_OF_WORST * values.max())]
        for position, area in enumerate(records(notable.head(_NAMED_AREAS))):
            expected, confirmed = area.get("expected_destroyed") or 0, area.get("labelled_destroyed", 0)
            is_counted = rollup.measure == "expected_destroyed"
            if (self.contents.findings.is_quiet or is_counted) and max(expected, confirmed) < 1:
                continue
            total = self.units(area["buildings"])
            if is_counted:
                text = f"{'about ' * (expected != confirmed)}{expected:,.0f} of its {total} destroyed"
            elif confirmed:
                text = f"{confirmed:,} of its {total} confirmed destroyed"
                if more := area["flagged"] - confirmed:
                    text += f", and {more:,} more in the top 10%"
            else:
                text = f"{area[rollup.measure]:,} of its {total} in the top 10%"
            if layer == "grid":
                where = area.get("district") or f"the {self._direction(rollup, position)}"
                found.append(WorstArea(layer, position, f"Area {area['area']}", f", in {where}: {text}."))
            else:
                found.append(WorstArea(layer, position, area["district"], f": {text}."))
        return found

    @property
    def first_visit_area(self) -> WorstArea | None:
        """The surest collapse need not lie where there are most, and a reader of the map will see as much."""
        run, grid = self.contents, self.contents.rollups["grid"]
        first = run.inspection.group(TO_INSPECT).head(1)
        points = gpd.GeoSeries.from_xy(first["longitude"], first["latitude"], crs=WGS84).to_crs(grid.table.crs)
        for position in grid.layer.sindex.query(points)[1].tolist():
            return WorstArea("grid", position, f"Area {position + 1}", f", in the {self._direction(grid, position)}")
        return None

    def _direction(self, grid: Rollup, position: int) -> str:
        features = self.contents.findings.features
        west, south, east, north = features.scene.grid.bounds(features.overview.box)
        middle = grid.layer.geometry.iloc[position].centroid
        shares = np.array([(north - middle.y) / (north - south), (middle.x - west) / (east - west)])
        row, column = (3 * shares).astype(int).clip(0, 2)
        return str(_COMPASS[row][column])

    @property
    def not_assessed(self) -> str:
        summary, table = self.contents.summary, self.contents.table
        reasons = table["status"].iloc[summary["counts"]["scored"] :].value_counts()
        text = f"Every {summary['unit']}{' in the footprints' * (summary['unit'] == 'building')} was assessed."
        if len(reasons):
            why = "; ".join(f"{status}: {count:,}" for status, count in reasons.items())
            text = f"{self.units(reasons.sum())} could not be assessed ({why}). Any of these may have collapsed."
        if square_metres := summary["uncovered_m2"]:
            text += f" About {spoken_area(square_metres)} of built-up ground has no footprints, and was not assessed."
        return text

    @property
    def count(self) -> list[str]:
        summary = self.contents.summary
        if summary["estimate"]:
            return [text.replace("building", summary["unit"]) for text in sentences(summary["estimate"])]
        confirmed = summary["known"]["destroyed"]
        return [f"{self.units(confirmed)} confirmed destroyed so far. The total is not known."] * bool(confirmed)

    @property
    def trust(self) -> str:
        summary = self.contents.summary
        known, top = summary["known"], (summary["metrics"] or {}).get("precision_at_top")
        standing = known["not_destroyed"] + known["damaged"]
        if top:
            return f"{_share_destroyed(top, top['k'])}, when tested on labels that the model had not seen."
        if summary["audit"] and summary["audit"]["top"]:
            first = summary["audit"]["top"][0]
            audit = f"by a random audit of the list of {spoken_date(summary['audit']['drawn'])}"
            lacking = ", which did not have the new ground" if summary["estimate"]["not_audited"] else ""
            return f"{_share_destroyed(first['precision'], first['buildings'])}, {audit}{lacking}."
        if summary["metrics"] and (held_out := self.contents.findings.ranking.held_out) is not None:
            # Labels for a sample cannot speak of the list's own top, but they can of theirs.
            tested = np.flatnonzero(~np.isnan(held_out))
            destroyed = self.contents.findings.labels.values[tested[np.argsort(-held_out[tested], kind="stable")]]
            best = destroyed[: min(_MAX_TESTED_TOP, int(destroyed.sum()))]
            return (
                f"Of {self.units(len(tested))} with labels, {_in_ten(best.mean()).lower()} of the top {len(best)} were "
                f"destroyed, against {destroyed.mean():.0%} of them all, when tested on labels that the model had not "
                "seen."
            )
        if known["destroyed"]:
            labelled = self.units(known["destroyed"] + standing)
            return f"The order has learned from {labelled} with labels, but has had no fair test. An audit gives one."
        if standing:
            labelled = self.units(standing)
            return f"No collapse was found among the {labelled} labelled so far, so the order is untested."
        return "The order has not been checked against any label, so look at the pictures before you send a team."

    @property
    def changes(self) -> str | None:
        if self.contents.changes is None:
            return None
        counts = self.contents.changes.summary["counts"]
        phrases = {
            changes.NEW_GROUND: "assessed for the first time",
            changes.CONFIRMED: "newly confirmed destroyed",
            changes.ROSE: "rose sharply",
            changes.FELL: "fell sharply",
            changes.CLEARED: "newly labelled not destroyed",
            changes.WITHDRAWN: "no longer labelled",
            changes.NO_LONGER_ASSESSED: "no longer assessed",
            changes.REMOVED: "no longer in the footprints",
        }
        found = [(counts[change], phrase) for change, phrase in phrases.items() if change in counts]
        parts = [f"{f'{n:,}' if index else self.units(n)} {phrase}" for index, (n, phrase) in enumerate(found)]
        return f"{_joined(parts)}." if parts else "Nothing of note has changed."

    @property
    def new_ground_needs_labels(self) -> bool:
        """Labels from other ground, and the accuracy that they show, say little about the new."""
        if self.contents.changes is None:
            return False
        new, table = self.contents.changes.of_kind(changes.NEW_GROUND), self.contents.table
        labelled = table["label"][table["rank"].notna()].notna()
        elsewhere = labelled.drop(new.index).mean()
        return bool(len(new) and labelled[new.index].mean() < _MAX_SHARE_NEW_UNLABELLED * elsewhere)


def spoken_date(text: str) -> str:
    """2023-02-06 as 6 February 2023, which no reader takes for 2 June."""
    day = date.fromisoformat(text[:10])
    return f"{day.day} {day:%B %Y}"


def _in_ten(share: float) -> str:
    tenths = round(10 * share)
    return {0: "Hardly any", 10: "All or nearly all"}.get(tenths, f"About {tenths} in 10")


def _share_destroyed(share: dict[str, Any], top: int) -> str:
    low, high = round(10 * share["low"]), round(10 * share["high"])
    spread = f" (between {low} and {high} in 10)" if low < high else ""
    return f"{_in_ten(share['value'])} of the top {top:,} were destroyed{spread}"


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
