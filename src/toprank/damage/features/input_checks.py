"""What feature extraction found wrong with the inputs, in words."""

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from toprank.damage.core import Mask, Status
from toprank.damage.features.encoding import NONE
from toprank.damage.features.parts import Parts
from toprank.damage.preprocessing.coarse_offsets import Offsets
from toprank.damage.sources.geography import place
from toprank.errors import InputError

_ALARMING_SHARE = 0.02
_HECTARE = 10_000


def no_overlap(degrees: NDArray[np.float64], extent: shapely.Geometry) -> InputError:
    known = degrees[np.isfinite(degrees).all(axis=1)]
    where = f"near {place(shapely.Point(np.median(known, axis=0)))}" if len(known) else "without usable geometry"
    return InputError(
        f"The buildings do not overlap the imagery: they are {where}, and the imagery is near {place(extent)}. "
        "Check the files and their CRS."
    )


def require_some_seen(status: pd.Series, failures: set[str]) -> None:
    counts = status.value_counts()
    seen = counts.get(Status.SCORED, 0) + counts.get(Status.POST_ONLY, 0)
    if seen < _ALARMING_SHARE * counts.get(Status.OLD_IMAGE, 0):
        raise InputError(
            "Buildings look exactly the same on both dates. Check that `pre` and `post` are not copies of one image."
        )
    if not seen:
        reasons = ", ".join(f"{count:,} {name}" for name, count in counts.items())
        files = "".join(f" Could not read {path}." for path in sorted(failures)[:3])
        raise InputError(f"The post imagery shows none of the buildings ({reasons}).{files} Check it and its masks.")


def spoken_area(square_metres: float) -> str:
    hectares = square_metres / _HECTARE
    return f"{hectares / 100:,.1f} km²" if hectares >= 99.5 else f"{hectares:.2g} hectares"


def uncovered_notes(uncovered: shapely.Geometry, analysed: shapely.Geometry) -> list[str]:
    if uncovered.area < max(_ALARMING_SHARE * analysed.area, _HECTARE):
        return []
    return [
        f"About {spoken_area(uncovered.area)} of built-up ground has no footprints, so nothing there is in the list. "
        "The map shows it hatched. Add footprints, or rank with --buildings grid."
    ]


def review(
    offsets: Offsets,
    footprint_shift: tuple[float, float],
    parts: Parts,
    observations: NDArray[np.void],
    failures: set[str],
) -> tuple[list[str], list[str]]:
    """The notes and the alarms."""
    notes = [f"Part of {path} could not be read. Fetch it again and rerun." for path in sorted(failures)]
    alarms: list[str] = []
    if offsets.footprints.any():
        notes.append(
            "The footprints sit off the roofs, which were looked for {:g} m east and {:g} m north of them. The outputs "
            "keep the footprints as given. --footprint-shift 0,0 turns this off.".format(*footprint_shift)
        )
    for name, metres in offsets.moved:
        moved = f"{name} was misplaced by up to {metres:.0f} m, and was moved to match the other"
        if offsets.is_anchored:
            notes.append(f"{moved} imagery and the footprints.")
        else:
            alarms.append(
                f"CHECK THE POSITIONS. {moved} imagery. The footprints could not tell which image is right, so look "
                "whether the buildings in the pictures are the ones meant. If not, give --footprint-shift."
            )

    def count(which: Mask) -> int:
        return len(np.unique(parts.building[which]))

    is_seen = observations["post"] != NONE
    is_alone, seen = is_seen & (observations["pre"] == NONE), count(is_seen)
    if unmatched := count(is_alone & observations["is_unmatched"]):
        (alarms if unmatched > _ALARMING_SHARE * seen else notes).append(
            f"THE DATES DO NOT MATCH at {unmatched:,} of {seen:,} buildings, which were ranked from the post image "
            "alone. The pre image shows other ground there, or one image is over 150 m out. Check both in a GIS."
        )
    if old := count(observations["is_old_image"] & ~is_seen):
        (alarms if old > _ALARMING_SHARE * seen else notes).append(
            f"THE POST IMAGE IS THE OLD ONE at {old:,} buildings, which have no score: the mosaic was filled with the "
            "pre image there. They are not known to be intact."
        )
    if (alone := count(is_alone & ~observations["is_unmatched"])) and not is_alone[is_seen].all():
        notes.append(f"Buildings ranked from the post image alone, since no pre image shows them clearly: {alone:,}.")
    return notes, alarms
