"""What the labelling page is told. A building that waits for its audit answer never has its rank sent."""

from dataclasses import asdict
from typing import Any

import numpy as np

from toprank.damage.audit.count import estimate, sentences
from toprank.damage.labelling.queue import WATCHED_TOP, LabelQueue, newly_in_top
from toprank.damage.labels.merging import LabelSet
from toprank.damage.outputs.pictures import building_pictures, map_places
from toprank.damage.outputs.table import band_ends

ANSWERS = {"destroyed": 1, "not destroyed": 0, "can't tell": None}
ZOOM_OUT = 3
_LISTED = 10
_THE_REST, _UNSEEN, _INTACT, _UNSURE = 3, 4, 5, 7


def card(queue: LabelQueue, row: int, auditing: bool) -> dict[str, Any]:
    features, known = queue.session.features, queue.session.known()
    building = features.buildings.iloc[row]
    hidden = auditing or row in queue.waiting_for_audit(known)
    placed = np.isfinite(building["longitude"])
    return {
        "row": row,
        "id": building["id"],
        "place": f"{building['latitude']:.5f}, {building['longitude']:.5f}" if placed else "no location",
        "status": str(building["status"]),
        "rank": None if hidden else int(queue.snapshot.ranks[row]),
        "answer": _answer(known, row),
        "pictures": asdict(building_pictures(features, [row], ZOOM_OUT)[0]) if features.seen[row] else None,
    }


def state(queue: LabelQueue, auditing: bool) -> dict[str, Any]:
    session, snapshot, behind = queue.session, queue.snapshot, queue.is_behind
    known = session.known()
    audit = session.audits.open(known)
    found = None if audit else estimate(session.audits, known, ranked=snapshot.ranks > 0)
    return {
        "refit": snapshot.number,
        "refitting": behind,
        "counts": known.counts,
        "notes": known.notes,
        "audit": audit and {"size": len(audit.sample), "left": len(audit.unanswered(known))},
        "count": sentences(found.count) if found and found.count else None,
        "top": found.audit["top"] if found and found.audit else None,
        "ranking": None if auditing else _changes(queue, known),
    }


def building_index(queue: LabelQueue) -> bytes:
    """East and north on the map for each building, as float32."""
    return map_places(queue.session.features, slice(None)).astype("<f4").tobytes()


def kinds(queue: LabelQueue) -> bytes:
    """A byte for each building: its band of the list, or not assessed, not destroyed, destroyed, can't tell."""
    known, ranks = queue.session.known(), queue.snapshot.ranks
    bands = np.where(ranks > 0, np.searchsorted(band_ends(len(queue.snapshot.order)), ranks), _UNSEEN)
    bands[queue.waiting_for_audit(known)] = _THE_REST
    answers = np.nan_to_num(_INTACT + known.values, nan=_UNSURE)
    return np.where(known.answered, answers, bands).astype(np.uint8).tobytes()


def _answer(known: LabelSet, row: int) -> str | None:
    value = None if np.isnan(known.values[row]) else known.values[row]
    return next(word for word, meaning in ANSWERS.items() if meaning == value) if known.answered[row] else None


def _changes(queue: LabelQueue, known: LabelSet) -> dict[str, Any]:
    snapshot, shown = queue.snapshot, ~known.answered
    shown[queue.waiting_for_audit(known)] = False
    ids = queue.session.building_index.ids
    return {
        "watched": min(WATCHED_TOP, len(snapshot.order)),
        "new": newly_in_top(snapshot.order, queue.first_ranks),
        "entered": snapshot.entered,
        "top": [
            {"row": row, "id": ids[row], "rank": int(snapshot.ranks[row]), "was": int(queue.first_ranks[row])}
            for row in snapshot.order[shown[snapshot.order]][:_LISTED].tolist()
        ],
    }
