"""What suggested labels gain, how often audits cover the truth, and how often the label checks and `verdict` err.

    python benchmarks/labelling.py SCENES WORK [suggestions|audits|checks|verdict] [SCENE ...]

SCENES holds one folder a scene, with pre.tif, post.tif, buildings.geojson and truth.csv, which plays the labeller.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from toprank import rank_damage
from toprank.damage.audit.design import draw, strata_by_rank
from toprank.damage.audit.stratified import Tally
from toprank.damage.labelling.active_learning import choose
from toprank.damage.labelling.session import Session
from toprank.damage.labels.merging import TrainingLabels
from toprank.damage.methods import Method
from toprank.damage.ranking.cross_validation import MIN_OF_EACH, blocks_of
from toprank.damage.ranking.label_checks import EARLY_SUGGESTIONS, contradiction, picked_from_top
from toprank.damage.ranking.verdict import MAX_MISSED, thresholds, verdicts
from toprank.progress import no_progress

SPLITS, BATCH, TRIALS = 10, 10, 20
AUDITS, AUDIT_SIZE = 500, 200
Z = 1.959964


def opened(scene, run):
    rank_damage(pre=scene / "pre.tif", post=scene / "post.tif", buildings=scene / "buildings.geojson", out=run)
    session = Session(run)
    truth = pd.read_csv(scene / "truth.csv").set_index("id")["destroyed"]
    return session, truth.reindex(session.index.ids).to_numpy(float)


def suggestions(session, truth):
    """Each split keeps one half of the scene out of the suggestions, and takes the AUC there."""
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
            each[choose(scorer, score, labels, pool & ~each, BATCH, done)] = True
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


def label_files(session, truth):
    """Correct label files of each kind: their rows, whether we chose them, and the ranking that they are checked by."""
    random, scores, scorer = np.random.default_rng(0), session.state.scores, session.scorer
    order = np.argsort(-scores)[: np.count_nonzero(~np.isnan(scores))]
    destroyed, intact = (order[truth[order] == value] for value in (1, 0))
    blocks = blocks_of(session.features, order)
    yield "all", order, False, scores
    yield "destroyed alone", destroyed, False, scores
    for size in (30, 100, 300):
        yield "top", order[: min(size, len(order) // 3)], False, scores
    for _ in range(TRIALS):
        for size in (30, 100):
            yield f"{size} random", random.permutation(order)[:size], False, scores
        yield "destroyed alone", random.permutation(destroyed)[:50], False, scores
        yield "case-control", np.r_[random.permutation(destroyed)[:50], random.permutation(intact)[:50]], False, scores
        yield "three blocks", order[np.isin(blocks, random.choice(blocks, 3))], False, scores
        yield "audit", order[draw(strata_by_rank(len(order)), min(AUDIT_SIZE, len(order)), random)], True, scores
    for trial in range(3):
        # Leaving out part of the scene makes the trials differ.
        left, asked, refitted = random.random(len(truth)) < (0.7 if trial else 1), np.zeros(len(truth), bool), scores
        for done in range(0, min(200, len(order) // 2), 50):
            rows = choose(scorer, refitted, np.where(asked, truth, np.nan), left & ~asked, 50, done)
            yield "later 50 suggested" if done else "first 50 suggested", rows, True, refitted
            asked[rows] = True
            refitted = scorer.score(scorer.fit([np.where(asked, truth, np.nan)]))[:, 0]
        yield "top", np.argsort(-refitted)[: min(100, len(order) // 3)], False, refitted
        asked, refitted = np.zeros(len(truth), bool), scores
        for done in range(0, EARLY_SUGGESTIONS, 5):
            asked[choose(scorer, refitted, np.where(asked, truth, np.nan), left & ~asked, 5, done)] = True
            refitted = scorer.score(scorer.fit([np.where(asked, truth, np.nan)]))[:, 0]
        yield "first 50 with refits", np.flatnonzero(asked), True, scores


def checks(session, truth):
    """The share of files that are stopped: as they are, with 1 and 0 swapped, and with their labels shuffled."""
    random, trials = np.random.default_rng(1), []
    ranked = np.flatnonzero(~np.isnan(session.state.scores))
    for kind, rows, suggested, scores in label_files(session, truth):
        given = {"correct": (rows, truth[rows]), "swapped": (rows, 1 - truth[rows])}
        given["shuffled"] = (rows, random.permutation(truth[rows]))
        if kind == "destroyed alone":
            given["swapped"] = (random.permutation(ranked[truth[ranked] == 0])[: len(rows)], 1)
            given["shuffled"] = (random.permutation(ranked)[: len(rows)], 1)
        for fault, (where, values) in given.items():
            labels = np.full(len(truth), np.nan)
            labels[where] = values
            trials.append((fault, kind, bool(contradiction(labels, np.full(len(truth), suggested), scores, ""))))
            # With fewer intact labels, no accuracy is stated in any case.
            if fault == "correct" and not suggested and (labels == 0).sum() >= MIN_OF_EACH:
                trials.append(("set aside as the top", kind, picked_from_top(labels, scores).any()))
    table = pd.DataFrame(trials, columns=["fault", "kind", "stopped"])
    shares = {
        f"{fault}: {kind}": share for (fault, kind), share in table.groupby(["fault", "kind"])["stopped"].mean().items()
    }
    correct = table["stopped"][table["fault"] == "correct"]
    return shares | {"correct files": len(correct), "correct files stopped": correct.sum()}


def verdict(session, truth):
    """Among the unlabelled buildings, after labels drawn at random."""
    random, result, judged = np.random.default_rng(0), {}, np.flatnonzero(~np.isnan(truth))
    for name, size in (("100", 100), ("half", len(judged) // 2)):
        trials = []
        for _ in range(5):
            given = np.isin(np.arange(len(truth)), random.permutation(judged)[:size])
            labels = np.where(given, truth, np.nan)
            ranking = Method().rank(session.scorer, TrainingLabels(labels, given), no_progress)
            cuts, rest = thresholds(ranking.held_out, labels), judged[~given[judged]]
            called = labels[rest] if cuts is None else verdicts(ranking.scores, labels, cuts)[rest]
            missed, hits = np.sum(called[truth[rest] == 1] == 0) / max(truth[rest].sum(), 1), truth[rest][called == 1]
            trials.append((missed, np.mean(~np.isnan(called)), hits.mean() if len(hits) else np.nan))
        missed, filled, precision = (column for _, column in pd.DataFrame(trials).items())
        result |= {
            f"{name}: collapses called not collapsed": missed.mean(),
            f"{name}: trials over {MAX_MISSED:.0%}": (missed > MAX_MISSED).sum(),
            f"{name}: verdicts filled": filled.mean(),
            f"{name}: precision of collapsed": precision.mean(),
        }
    return result


if __name__ == "__main__":
    scenes, work = map(Path, sys.argv[1:3])
    names = sys.argv[4:] or sorted(path.parent.name for path in scenes.glob("*/truth.csv"))
    for measure in (suggestions, audits, checks, verdict):
        if sys.argv[3:4] in ([], [measure.__name__]):
            table = pd.DataFrame({name: measure(*opened(scenes / name, work / name)) for name in names})
            print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
