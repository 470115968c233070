"""What the labelling page is told. A building that waits for its audit answer never has its rank sent."""

import re
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from toprank.damage.audit.count import sentences
from toprank.damage.labelling.queue import WATCHED_TOP, Card, LabelQueue, newly_in_top
from toprank.damage.labelling.second_opinions import agreement
from toprank.damage.labels.merging import LabelSet
from toprank.damage.labels.store import Revision
from toprank.damage.outputs.map_classes import THE_REST, classify
from toprank.damage.outputs.pictures import building_pictures
from toprank.damage.outputs.run_outputs import CARDS
from toprank.errors import InputError

ZOOM_OUT = 3
_LISTED = 10


def building(queue: LabelQueue, card: Card | None, auditing: bool) -> dict[str, Any] | None:
    if card is None:
        return None
    features, labels, row = queue.session.features, queue.session.labels(), card.row
    facts = features.buildings.iloc[row]
    hidden = auditing or card.blind or row in queue.session.waiting_for_audit(labels)
    has_point = np.isfinite(facts["longitude"])
    return asdict(card) | {
        "id": facts["id"],
        "location": f"{facts['latitude']:.5f}, {facts['longitude']:.5f}" if has_point else "no location",
        "status": str(facts["status"]),
        "rank": None if hidden else int(queue.snapshot.ranks[row]),
        "labels": _labels_of(labels, row) if card.version and not card.blind else [],
        "pictures": asdict(building_pictures(features, [row], ZOOM_OUT)[0]) if features.seen[row] else None,
    }


def state(queue: LabelQueue, auditing: bool) -> dict[str, Any]:
    return _state(queue, auditing, queue.snapshot.number, queue.session.store.revision())


@lru_cache(maxsize=2)
def _state(queue: LabelQueue, auditing: bool, refit: int, revision: Revision) -> dict[str, Any]:
    """Every tab asks for this more than once a second."""
    session, snapshot, labels = queue.session, queue.snapshot, queue.session.labels()
    audit = session.audits.under_way(labels)
    found = None if audit else session.estimate(labels)
    disputed = np.flatnonzero(labels.disputed)[:_LISTED].tolist()
    return {
        "refit": f"{id(queue)}-{refit}",
        "refitting": snapshot.revision != revision,
        "counts": labels.counts,
        "notes": [*snapshot.alarms, *session.state.notes(labels), *labels.notes],
        "agreement": agreement(labels),
        "disputed": [{"row": row, "id": session.index.ids[row]} for row in disputed],
        "audit": audit and {"size": len(audit.sample), "left": len(audit.unanswered(labels))},
        "count": sentences(found.count) if found and found.count else None,
        "not_audited": found.count["not_audited"] if found and found.count else 0,
        "top": found.audit["top"] if found and found.audit else None,
        "ranking": None if auditing else _changes(queue, labels),
    }


def map_classes(queue: LabelQueue) -> bytes:
    """A byte for each building: its position in the map's legend."""
    labels = queue.session.labels()
    classes = classify(queue.snapshot.ranks.astype(float), labels.destroyed, cant_tell=labels.answered)
    classes[queue.session.waiting_for_audit(labels)] = THE_REST
    return classes.tobytes()


def find(queue: LabelQueue, text: str) -> int:
    """The row of the building with this id, or else this rank, or else the best-ranked with this in its name."""
    session, order = queue.session, queue.snapshot.order
    if text in session.index.ids:
        return int(session.index.ids.get_loc(text))
    if rank := re.fullmatch(r"(?:rank |#)?([1-9][0-9]{0,8})", text.lower()):
        rows = np.setdiff1d(order[int(rank[1]) - 1 : int(rank[1])], session.waiting_for_audit(session.labels()))
    else:
        cards = pd.read_feather(session.run / CARDS).reindex(columns=["id", "rank", "name"]).dropna(subset="name")
        named = cards[cards["name"].astype("str").str.contains(text, case=False, regex=False) & bool(text)]
        rows = session.index.ids.get_indexer(named.sort_values("rank")["id"])
    for row in rows[rows >= 0].tolist():
        return int(row)
    raise InputError(f"No building has the id, rank or name {text!r}.")


def _labels_of(labels: LabelSet, row: int) -> list[dict[str, str]]:
    records = labels.records[(labels.records["row"] == row) & ~labels.records["replaced"]]
    return list(records[["grade", "source", "labeller", "file"]].fillna("").to_dict("records"))


def _changes(queue: LabelQueue, labels: LabelSet) -> dict[str, Any]:
    snapshot, shown, ids = queue.snapshot, ~labels.answered, queue.session.index.ids
    shown[queue.session.waiting_for_audit(labels)] = False
    return {
        "watched": min(WATCHED_TOP, len(snapshot.order)),
        "new": newly_in_top(snapshot.order, queue.first_ranks),
        "entered": snapshot.entered,
        "top": [
            {"row": row, "id": ids[row], "rank": int(snapshot.ranks[row]), "was": int(queue.first_ranks[row])}
            for row in snapshot.order[shown[snapshot.order]][:_LISTED].tolist()
        ],
    }
