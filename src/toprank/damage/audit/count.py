"""The number of destroyed buildings, from an audit or from labels that cover the area."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from toprank.damage.audit.audits import ALREADY_ANSWERED, NOT_RANKED, Audit, Audits
from toprank.damage.audit.design import STRATUM_ENDS, TOP_SHARES
from toprank.damage.audit.stratified import Figure, Tally
from toprank.damage.core import Mask, Values
from toprank.damage.labels.merging import LabelSet

_COVERED = 0.9


@dataclass(frozen=True)
class Estimate:
    count: dict[str, Any] | None = None
    """`estimate` in summary.json."""
    audit: dict[str, Any] | None = None
    """`audit` in summary.json."""
    probabilities: Values | None = None
    notes: list[str] = field(default_factory=list)


def estimate(audits: Audits, known: LabelSet, ranked: Mask) -> Estimate:
    usable, under_way = audits.usable(known), audits.open(known)
    notes = []
    if under_way and under_way is not usable:
        size = len(under_way.sample)
        notes.append(
            f"Audit {under_way.number} has {size - len(under_way.unanswered(known)):,} of its {size:,} answers, and "
            "gives no figures yet. A building that cannot be judged is answered with a blank."
        )
    if usable and usable.gone:
        notes.append(f"Footprints that have changed or gone since audit {usable.number} was drawn: {usable.gone:,}.")
    found = _from_audit(usable, known) if usable else Estimate()
    census = _from_census(known, ranked)
    if census and (found.count is None or _span(census) <= _span(found.count)):
        return Estimate(census, found.audit, known.values, notes)
    if found.count and (confirmed := known.counts["destroyed"]) > round(found.count["destroyed"]["value"]):
        notes.append(
            f"Labels given since the audit bring the confirmed collapses to {confirmed:,}, which is above its "
            "estimate. A new audit would count them."
        )
    return Estimate(found.count, found.audit, found.probabilities, notes)


def _span(count: dict[str, Any]) -> int:
    return int(count["with_unknown"]["high"] - count["with_unknown"]["low"])


def _described(source: str, destroyed: Figure, cant_tell: Figure, at_most: float, unseen: int) -> dict[str, Any]:
    return {
        "source": source,
        "destroyed": destroyed.as_counts(),
        "cant_tell": cant_tell.as_counts(),
        "unseen": unseen,
        "with_unknown": {"low": int(destroyed.low), "high": int(at_most) + unseen},
    }


def _from_census(known: LabelSet, ranked: Mask) -> dict[str, Any] | None:
    labelled = ~np.isnan(known.values)
    # A survey may list every building and leave many grades open. One that maps only what fell is no census.
    surveyed = (known.answered | known.supplied.listed)[ranked].mean() >= _COVERED and (known.values == 0).any()
    if labelled[ranked].mean() < (0.5 if surveyed else _COVERED):
        return None
    destroyed, unsure = int((known.values == 1).sum()), int((ranked & ~labelled).sum())
    exact = Figure(0, 0, 0).plus
    return _described("labels", exact(destroyed), exact(unsure), destroyed + unsure, int((~ranked & ~labelled).sum()))


def _from_audit(audit: Audit, known: LabelSet) -> Estimate:
    labels = np.where(known.answered, known.values, audit.supplied)
    unsure = np.isnan(labels)

    def by_stratum(strata: np.ndarray) -> np.ndarray:
        return np.bincount(strata[strata >= 0], minlength=len(STRATUM_ENDS))

    sampled = audit.strata[audit.sample]
    sizes, drawn = by_stratum(audit.strata), by_stratum(sampled)

    def tally(hits: Mask) -> Tally:
        return Tally(sizes, drawn, by_stratum(sampled[hits[audit.sample]]))

    # Outside the strata nothing is extrapolated: each building is known, or it widens the range.
    before, unseen = audit.strata == ALREADY_ANSWERED, (audit.strata == NOT_RANKED) & unsure
    certain, known_unsure = int(((labels == 1) & (audit.strata < 0)).sum()), int((before & unsure).sum())
    destroyed = tally(labels == 1)
    count = _described(
        "audit",
        destroyed.total().plus(certain),
        tally(unsure).total().plus(known_unsure) if unsure[audit.sample].any() else Figure(0, 0, 0).plus(known_unsure),
        tally(labels != 0).total().high + certain + known_unsure,
        int(unseen.sum()),
    )
    facts = {
        "number": audit.number,
        "drawn": audit.drawn,
        "size": len(audit.sample),
        "destroyed": int(destroyed.hits.sum()),
        "cant_tell": int(unsure[audit.sample].sum()),
        "drawn_from": int(sizes.sum()),
        "already_answered": int(before.sum()),
        "strata": {"buildings": sizes.tolist(), "drawn": drawn.tolist(), "destroyed": destroyed.hits.tolist()},
        "top": [_top(destroyed, strata, share) for strata, share in enumerate(TOP_SHARES, 1) if sizes[:strata].any()],
    }

    # A building labelled since then takes its own label, and the rest of its stratum share what is left.
    left = np.maximum(destroyed.expected - by_stratum(audit.strata[labels == 1]), 0)
    rates = np.where(drawn > 0, np.minimum(left / np.maximum(by_stratum(audit.strata[unsure]), 1), 1), np.nan)
    return Estimate(count, facts, np.where(unsure & (audit.strata >= 0), rates[audit.strata], labels))


def _top(destroyed: Tally, strata: int, share: float) -> dict[str, Any]:
    buildings, recall = int(destroyed.sizes[:strata].sum()), destroyed.share_in_first(strata)
    return {
        "share": share,
        "buildings": buildings,
        "precision": destroyed[:strata].total().over(buildings).as_shares(),
        "recall": recall and recall.as_shares(),
    }


def _are_destroyed(count: float) -> str:
    return "1 building is destroyed" if round(count) == 1 else f"{count:,.0f} buildings are destroyed"


def sentences(count: dict[str, Any]) -> list[str]:
    """The count in words, for the terminal and the pages."""
    destroyed, widest = count["destroyed"], count["with_unknown"]
    if count["source"] == "audit":
        first = (
            f"About {_are_destroyed(destroyed['value'])} "
            f"(95% interval {destroyed['low']:,} to {destroyed['high']:,}), by the audit."
        )
        unsure = f"about {count['cant_tell']['value']:,.0f} where one can't tell"
    else:
        first = f"{_are_destroyed(destroyed['value'])}, by labels that cover the area."
        unsure = f"{count['cant_tell']['low']:,} with no clear label"
    unknown = [unsure] * bool(count["cant_tell"]["high"]) + [f"{count['unseen']:,} not assessed"] * bool(
        count["unseen"]
    )
    if not unknown:
        return [first]
    return [first, f"Allowing for {' and '.join(unknown)}, the range is {widest['low']:,} to {widest['high']:,}."]
