"""The number of destroyed buildings, from audits or from labels that cover the area."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from toprank.damage.audit.audits import ALREADY_ANSWERED, MIN_RESPONSE_RATE, Audit, Audits, not_audited
from toprank.damage.audit.design import STRATUM_ENDS, TOP_SHARES
from toprank.damage.audit.stratified import Figure, Tally
from toprank.damage.core import Mask, Values
from toprank.damage.labels.merging import LabelSet

_STRATA = len(STRATUM_ENDS)
_NONE = Figure(0, 0, 0)


@dataclass(frozen=True)
class Estimate:
    count: dict[str, Any] | None = None
    """`estimate` in summary.json."""
    audit: dict[str, Any] | None = None
    """`audit` in summary.json: the largest of those that the count rests on."""
    probabilities: Values | None = None
    notes: list[str] = field(default_factory=list)


def estimate(audits: Audits, labels: LabelSet, ranked: Mask) -> Estimate:
    finished, under_way = audits.finished(labels), audits.under_way(labels)
    notes = [
        f"Footprints that have changed or gone since audit {audit.number} was drawn: {audit.gone:,}."
        for audit in finished
        if audit.gone
    ]
    if under_way and not under_way.is_finished(labels):
        size = len(under_way.sample)
        notes.append(
            f"Audit {under_way.number} has {size - len(under_way.unanswered(labels)):,} of its {size:,} answers, and "
            f'gives no figures until it has {MIN_RESPONSE_RATE:.0%}. A blank is no answer: write "can\'t tell" for a '
            "building that cannot be judged."
        )
    audited = _from_audits(finished, labels, ranked) if finished else Estimate()
    census = _from_census(labels, ranked)
    if census and (audited.count is None or _width(census) <= _width(audited.count)):
        return Estimate(census, audited.audit, labels.destroyed, notes)
    return Estimate(audited.count, audited.audit, audited.probabilities, notes + audited.notes)


def _width(count: dict[str, Any]) -> int:
    return int(count["with_unknown"]["high"] - count["with_unknown"]["low"])


def _from_census(labels: LabelSet, ranked: Mask) -> dict[str, Any] | None:
    clear = ~np.isnan(labels.destroyed)
    if labels.answered[ranked].mean() < MIN_RESPONSE_RATE or clear[ranked].mean() < 0.5:
        return None
    destroyed, unclear = labels.counts["destroyed"], int((ranked & ~clear).sum())
    unseen = int((~ranked & ~clear).sum())
    return {
        "source": "labels",
        "buildings": int(clear.sum()),
        "destroyed": _NONE.plus(destroyed).as_counts(),
        "cant_tell": _NONE.plus(unclear).as_counts(),
        "not_audited": 0,
        "unseen": unseen,
        "with_unknown": {"low": destroyed, "high": destroyed + unclear + unseen},
    }


def _from_audits(audits: list[Audit], labels: LabelSet, ranked: Mask) -> Estimate:
    """Audits of separate ground add up as one sample with all their strata."""
    values, strata = labels.destroyed, np.full(len(ranked), -1)
    for position, audit in enumerate(audits):
        values = np.where(labels.answered | ~np.isnan(values), values, audit.from_files)
        strata = np.where(audit.strata >= 0, audit.strata + position * _STRATA, strata)
    destroyed, unclear, outside = values == 1, np.isnan(values), not_audited(audits, labels)
    sample = np.concatenate([audit.sample for audit in audits])
    answered = sample[labels.answered[sample]]

    def by_stratum(which: Mask | NDArray[np.intp] | slice) -> NDArray[np.intp]:
        return np.bincount(strata[which] + 1, minlength=len(audits) * _STRATA + 1)[1:]

    def tally(hits: Mask, rows: NDArray[np.intp] = answered) -> Tally:
        return Tally(by_stratum(slice(None)), by_stratum(rows), by_stratum(rows[hits[rows]]))

    def total(hits: Mask, rows: NDArray[np.intp] = answered) -> Figure:
        """Outside the strata nothing is extrapolated."""
        return tally(hits, rows).total().plus(int((hits & (strata < 0) & ~outside).sum()))

    sampled, confirmed = total(destroyed), int(destroyed.sum())
    figure = sampled.at_least(confirmed)
    cant_tell = total(unclear) if unclear[answered].any() else _NONE.plus((unclear & (strata < 0) & ~outside).sum())
    # The unanswered few are left out of the estimate, but any of them may be destroyed.
    at_most = max(total(values != 0, sample).high, figure.high)
    count = {
        "source": "audit",
        "audits": [audit.number for audit in audits],
        "buildings": int((~outside).sum()),
        "destroyed": figure.as_counts(),
        "cant_tell": cant_tell.as_counts(),
        "not_audited": int((outside & ranked).sum()),
        "unseen": int((outside & ~ranked).sum()),
        "with_unknown": {"low": int(figure.low), "high": int(at_most + outside.sum())},
    }

    # A building labelled since the draw takes its own label, and the rest share what is left of the count.
    left = np.maximum(tally(destroyed).expected - by_stratum(destroyed), 0)
    left *= (figure.value - confirmed) / max(left.sum(), 1e-9)
    rates = np.minimum(left / np.maximum(by_stratum(unclear), 1), 1)
    probabilities = np.where(unclear & (strata >= 0), rates[strata], values)

    notes = []
    if count["not_audited"]:
        notes.append(
            f"No audit covers {count['not_audited']:,} of the ranked buildings, so the count leaves them out. "
            "`toprank damage suggest RUN --audit`, or Audit in the page, now draws from them alone and adds the two."
        )
    if confirmed > round(sampled.value):
        notes.append(
            f"Labels given since the audit bring the confirmed collapses to {confirmed:,}, which is above its "
            "estimate, so the count is raised to that. A new audit would give a better one."
        )
    facts = _audit_facts(audits[0], tally(destroyed)[:_STRATA], labels)
    return Estimate(count, facts, probabilities, notes)


def _audit_facts(audit: Audit, destroyed: Tally, labels: LabelSet) -> dict[str, Any]:
    def top(strata: int, share: float) -> dict[str, Any]:
        buildings, recall = int(destroyed.sizes[:strata].sum()), destroyed.share_in_first(strata)
        return {
            "share": share,
            "buildings": buildings,
            "precision": destroyed[:strata].total().over(buildings).as_shares(),
            "recall": recall and recall.as_shares(),
        }

    sizes, unanswered = destroyed.sizes, len(audit.unanswered(labels))
    return {
        "number": audit.number,
        "drawn": audit.drawn,
        "size": len(audit.sample),
        "destroyed": int(destroyed.hits.sum()),
        "cant_tell": int(np.isnan(labels.destroyed[audit.sample]).sum()) - unanswered,
        "unanswered": unanswered,
        "drawn_from": int(sizes.sum()),
        "already_answered": int((audit.strata == ALREADY_ANSWERED).sum()),
        "strata": {
            "buildings": sizes.tolist(),
            "drawn": destroyed.drawn.tolist(),
            "destroyed": destroyed.hits.tolist(),
        },
        "top": [top(strata, share) for strata, share in enumerate(TOP_SHARES, 1) if sizes[:strata].any()],
    }


def sentences(count: dict[str, Any]) -> list[str]:
    """The count in words, for the terminal and the pages."""
    destroyed, widest = count["destroyed"], count["with_unknown"]
    value = round(destroyed["value"])
    are_destroyed = "1 building is destroyed" if value == 1 else f"{value:,} buildings are destroyed"
    if count["source"] == "audit":
        audits = "the audit covers" if len(count["audits"]) == 1 else f"{len(count['audits'])} audits cover"
        first = (
            f"About {are_destroyed} (95% interval {destroyed['low']:,} to {destroyed['high']:,}), among the "
            f"{count['buildings']:,} that {audits}."
        )
        unclear = f"about {count['cant_tell']['value']:,.0f} where one can't tell"
    else:
        first = f"{are_destroyed}, among the {count['buildings']:,} that have a clear label."
        unclear = f"{count['cant_tell']['low']:,} with no clear label"
    unknown = {
        f"{count['not_audited']:,} on ground that no audit covers": count["not_audited"],
        unclear: count["cant_tell"]["high"],
        f"{count['unseen']:,} not assessed": count["unseen"],
    }
    if not any(unknown.values()):
        return [first]
    allowed = ", and ".join(phrase for phrase, buildings in unknown.items() if buildings)
    return [first, f"Allowing for {allowed}, the range is {widest['low']:,} to {widest['high']:,}."]
