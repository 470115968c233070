"""What suggested labels gain over random ones, and how often audits cover the truth.

    python benchmarks/labelling.py SCENES WORK [picks|audits]

SCENES holds one folder a scene, with pre.tif, post.tif, buildings.geojson and truth.csv, which plays the labeller.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from damage_accuracy import SCORED, scene_inputs
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.audit.design import draw, strata_by_rank
from toprank.damage.audit.stratified import Tally
from toprank.damage.labelling.active_learning import choose
from toprank.damage.labelling.session import Session

QUIET = ("gaziantep", "mexico")
SPLITS, BATCH = 20, 10
AUDITS, AUDIT_SIZE = 500, 200
Z = 1.959964


def opened(scene, run):
    rank_damage(**scene_inputs(scene), out=run)
    session = Session(run)
    truth = pd.read_csv(scene / "truth.csv").set_index("id")["destroyed"]
    return session, truth.reindex(session.building_index.ids).to_numpy(float)


def picks(session, truth):
    """Each split keeps one half of the scene out of the picks, and takes the AUC there."""
    scorer, orders = session.scorer, [np.random.default_rng(100 + n).permutation(len(truth)) for n in range(SPLITS)]
    pools = [np.isin(np.arange(len(truth)), order[: len(truth) // 2]) for order in orders]

    def refit(asked):
        return scorer.score(scorer.fit([np.where(each, truth, np.nan) for each in asked])).T

    def judged(name, asked, scores):
        tested = [~pool & ~np.isnan(truth) for pool in pools]
        aucs = [roc_auc_score(truth[t], np.nan_to_num(s[t], nan=-1e9)) for t, s in zip(tested, scores, strict=True)]
        return {f"AUC, {name}": np.mean(aucs), f"found, {name}": np.mean([np.nansum(truth[each]) for each in asked])}

    at_random = [np.isin(np.arange(len(truth)), order[:100]) for order in orders]
    result = judged("100 random", at_random, refit(at_random))
    asked, scores = np.zeros((SPLITS, len(truth)), bool), [session.state.scores] * SPLITS
    for done in range(0, 100, BATCH):
        for pool, each, score in zip(pools, asked, scores, strict=True):
            labels = np.where(each, truth, np.nan)
            each[choose(scorer.paired.matrix, score, labels, pool & ~each, BATCH, done)] = True
        scores = refit(asked)
        if done + BATCH in (50, 100):
            result |= judged(f"{done + BATCH} suggested", asked, scores)
    return dict(sorted(result.items()))


def wilson_width(hits, drawn, size):
    """Of a simple random sample, with the finite-population correction. The exact interval is wider."""
    if drawn == size:
        return np.nan
    share, effective = hits / drawn, drawn * (size - 1) / (size - drawn)
    return size * 2 * Z * np.sqrt(share * (1 - share) / effective + (Z / effective) ** 2 / 4) / (1 + Z**2 / effective)


def audits(session, truth):
    """On the ranking with no labels, among the buildings whose truth is not blank."""
    scores = session.state.scores
    rows = np.flatnonzero(~np.isnan(scores + truth))
    destroyed = truth[rows[np.argsort(-scores[rows], kind="stable")]] == 1
    strata, size, random = strata_by_rank(len(rows)), min(AUDIT_SIZE, len(rows)), np.random.default_rng(0)
    total, in_top = destroyed.sum(), destroyed[strata < 2].sum()
    trials = []
    for _ in range(AUDITS):
        sample = draw(strata, size, random)
        counted = (strata, strata[sample], strata[sample[destroyed[sample]]])
        tally = Tally(*(np.bincount(each, minlength=strata.max() + 1) for each in counted))
        count, top, recall = tally.total(), tally[:2].total(), tally.share_in_first(2)
        trials.append(
            {
                "truth": total,
                "mean estimate": count.value,
                "count covered": count.low <= total <= count.high,
                "precision covered": top.low <= in_top <= top.high,
                "recall covered": float(recall.low <= in_top / total <= recall.high) if recall else np.nan,
                "width": count.high - count.low,
                "simple width": wilson_width(random.choice(destroyed, size, replace=False).sum(), size, len(rows)),
            }
        )
    means = pd.DataFrame(trials).mean()
    return means.to_dict() | {"width ratio": means["width"] / means["simple width"]}


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:3])
    for measure, names in ((picks, SCORED), (audits, SCORED + QUIET)):
        if sys.argv[3:] in ([], [measure.__name__]):
            table = pd.DataFrame({name: measure(*opened(scenes / name, work / name)) for name in names})
            print((table.assign(mean=table.mean(axis=1)) if measure is picks else table).round(3).to_string())
