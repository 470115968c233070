"""The rankers beside their peers, on one thread. Prints Markdown tables.

    pip install cvxpy dlib-bin scikit-survival xgboost-cpu lightgbm
    python benchmarks/rankers.py DATA [SECTION ...]

DATA holds tabular/*.svm.gz, queries/ and logos/nasdaq/.
"""

import argparse
import multiprocessing
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import rankers_data as sets
import rankers_peers as peers
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from toprank.metrics import mean_average_precision, ndcg_at_k, roc_auc, scorer
from toprank.rankers import OneVsRestRanker, PairwiseRanker, RankerCV, RankSVM, TopPush, ZeroOptimumError

ALPHA = 1e-3
PEER_LIMIT = 20


def timed(function, *arguments, repeats=1):
    """The least CPU time of some calls, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def capped(limit, function, *arguments):
    """As `timed`, but in a process that is stopped after `limit` seconds of CPU time. The result is then None."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work():
        resource.setrlimit(resource.RLIMIT_CPU, (limit, limit))
        sender.send(timed(function, *arguments))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        if process.exitcode > 0:
            raise
        return limit, None
    finally:
        process.join()


def row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def speed_sets(data):
    for name in sets.SPARSE:
        X, _, y, _ = sets.table(data, name)
        yield name, X, y
    yield "100,000 x 100", *sets.generated(100_000, 100)
    yield "3,100 x 3,072", *sets.shifted(3_100, 3_072)


def dlib_binary(X, y, alpha):
    return peers.dlib_hinge(*peers.dlib_problem(X, y), alpha, X.shape[1])


def small(data):
    header("Data", "Shape", "RankSVM, ms", "L-BFGS, ms", "Times faster")
    for name in sorted(set(sets.table_names(data)) - set(sets.SPARSE)):
        X, _, y, _ = sets.table(data, name)
        ours, theirs = timed(RankSVM(ALPHA).fit, X, y, repeats=5)[0], timed(peers.lbfgs, X, y, ALPHA, repeats=5)[0]
        row(name, "{:,} x {:,}".format(*X.shape), 1000 * ours, 1000 * theirs, theirs / ours)


def linear(data):
    for loss, name_of_peer, peer in [("squared_hinge", "L-BFGS", peers.lbfgs), ("hinge", "dlib", dlib_binary)]:
        header("Data", "RankSVM, s", f"{name_of_peer}, s", "Times faster", "Objective / peer's")
        ratios = []
        for name, X, y in speed_sets(data):
            ours, model = timed(RankSVM(ALPHA, loss=loss).fit, X, y, repeats=3)
            theirs, w = timed(peer, X, y, ALPHA, repeats=1 if loss == "hinge" else 3)
            objective = partial(peers.ranksvm_objective, X, y, alpha=ALPHA, loss=loss)
            ratios.append(theirs / ours)
            row(name, ours, theirs, ratios[-1], f"{objective(model.coef_) / objective(w):.4f}")
        row("Geometric mean", "", "", geometric_mean(ratios), "")


def kernel(data):
    header("Data", "Rows", "RankSVM, s", "Peer, s", "Times faster", "Test AUC", "Peer's")
    for name in ("abalone19", "spambase", "phoneme", "mammography"):
        X, X_test, y, y_test = sets.table(data, name)
        ours, model = timed(RankSVM(ALPHA, kernel="rbf").fit, X, y, repeats=2)
        theirs, predict = timed(peers.survival_svm, X, y, ALPHA, model.gamma_)
        aucs = (f"{roc_auc(y_test, score(X_test)):.4f}" for score in (model.decision_function, predict))
        row(name, len(y), ours, theirs, theirs / ours, *aucs)


def large_kernel(data):
    header("Data", "Rows", "Approximate", "TopPush, s", "RankSVM, s", "Ratio")
    tables = [(name, *sets.table(data, name)[::2]) for name in ("mammography", "a9a", "w8a", "nslkdd")]
    for name, X, y in [*tables, ("ring", *ring(10_000, 20)), ("ring", *ring(200_000, 20))]:
        (pushed, model), (paired, _) = (timed(ranker(kernel="rbf").fit, X, y) for ranker in (TopPush, RankSVM))
        row(name, len(y), model.approximate_, pushed, paired, pushed / paired)


def time_queries(name, X, y, qid, with_dlib=True):
    repeats = 3 if len(y) < 10**6 else 1
    for loss in ("squared_hinge", "hinge"):
        objective = peers.query_objective(X, y, qid, ALPHA, loss)
        ours, model = timed(partial(PairwiseRanker(ALPHA, loss=loss).fit, qid=qid), X, y, repeats=repeats)
        lbfgs, w = timed(peers.lbfgs_queries, X, y, qid, ALPHA, loss, repeats=repeats)
        dlib, best = np.inf, objective(w)[0]
        if loss == "hinge" and with_dlib:
            dlib, w = timed(peers.dlib_hinge, *peers.dlib_problem(X, y, qid), ALPHA, X.shape[1])
            best = min(best, objective(w)[0])
        ratio = f"{objective(model.coef_)[0] / best:.4f}"
        row(name, loss, ours, lbfgs, dlib if dlib < np.inf else "", min(lbfgs, dlib) / ours, ratio)


QUERY_COLUMNS = "Data", "Loss", "PairwiseRanker, s", "L-BFGS, s", "dlib, s", "Times faster", "Objective / peers' best"


def queries(data):
    header(*QUERY_COLUMNS)
    time_queries("LightGBM's example", *sets.real_queries(data)[0])
    for n_queries in (5_000, 800, 5):
        time_queries(f"100,000 rows, {n_queries:,} queries", *sets.generated_queries(100_000, n_queries))


def million(_):
    """dlib is left out: at a tenth of this size it is already far slower than L-BFGS."""
    header(*QUERY_COLUMNS)
    for n_queries in (50_000, 5):
        time_queries(f"1,000,000 rows, {n_queries:,} queries", *sets.generated_queries(10**6, n_queries), False)


def ndcg(data):
    from lightgbm import LGBMRanker
    from xgboost import XGBRanker

    (X, y, qid), (X_test, y_test, qid_test) = sets.real_queries(data)
    header("Ranker", "NDCG@5", "NDCG@10", "MAP", "Fit, s")
    for name, model, metadata in [
        ("`PairwiseRanker()`", PairwiseRanker(), {"qid": qid}),
        ("`RankerCV(PairwiseRanker())`", RankerCV(PairwiseRanker(), scoring=scorer(ndcg_at_k)), {"qid": qid}),
        ('`PairwiseRanker(kernel="rbf")`', PairwiseRanker(kernel="rbf"), {"qid": qid}),
        ("`XGBRanker()`", XGBRanker(n_jobs=1), {"qid": qid}),
        ("`LGBMRanker()`", LGBMRanker(n_jobs=1, verbose=-1), {"group": np.bincount(qid)}),
    ]:
        seconds, _ = timed(partial(model.fit, **metadata), X, y)
        scores = model.predict(X_test)
        gains = [ndcg_at_k(y_test, scores, k, qid=qid_test) for k in (5, 10)]
        row(name, *gains, mean_average_precision(y_test, scores, qid=qid_test), seconds)


def toppush_weights(X, y, k):
    try:
        return TopPush(ALPHA, k=k).fit(X, y).coef_
    except ZeroOptimumError:
        return np.zeros(X.shape[1])


def clarabel(data):
    import cvxpy  # noqa: F401  (so that its import is not timed)

    header("Data", "k", "TopPush, s", "Clarabel, s", "Times faster", "Objective", "Clarabel's")
    for name, X, y in [*speed_sets(data), ("nslkdd", *sets.table(data, "nslkdd")[::2])]:
        for k in sorted({1, TopPush(ALPHA).fit(X, y).k_}):
            ours, w = timed(toppush_weights, X, y, k, repeats=2 if X.size < 1e6 else 1)
            theirs, their_w = capped(
                PEER_LIMIT * (2 if name == "nslkdd" else 1), peers.clarabel_toppush, X, y, ALPHA, k
            )
            objective = partial(peers.toppush_objective, X, y, alpha=ALPHA, k=k)
            if their_w is None:
                row(name, k, ours, f"over {theirs}", f"over {theirs / ours:.0f}", f"{objective(w):.5g}", "")
            else:
                row(name, k, ours, theirs, theirs / ours, f"{objective(w):.5g}", f"{objective(their_w):.5g}")


def all_at_once(X, members, alpha):
    return OneVsRestRanker(TopPush(alpha, k=1)).fit(X, members.T).coef_


def one_by_one(X, members, alpha):
    gram = X @ X.T
    models = [TopPush(alpha, k=1, kernel="precomputed").fit(gram, y) for y in members]
    return [model.dual_coef_ @ X[model.support_] for model in models]


def logos(data):
    X, sectors = sets.logos(data)
    members = sectors == np.unique(sectors)[:, None]
    header("alpha", "Fit", "TopPush, s", "SVC, s", "Times faster", "Worst objective / SVC's")
    for alpha in (0.1, 10):
        theirs, weights = timed(peers.svc_toppush, X, members, alpha, repeats=2)
        for name, fit in [("`OneVsRestRanker`", all_at_once), ('12 x `kernel="precomputed"`', one_by_one)]:
            ours, our_weights = timed(fit, X, members, alpha, repeats=2)
            ratios = [
                peers.toppush_objective(X, y, w, alpha) / peers.toppush_objective(X, y, their_w, alpha)
                for y, w, their_w in zip(members, our_weights, weights, strict=True)
            ]
            row(alpha, name, ours, theirs, theirs / ours, f"{max(ratios):.4f}")


def accuracy(data):
    """Each small table, raw and standardised, against the independent solvers."""
    header("Data", "Scaled", "Squared hinge", "Hinge", "TopPush's gain", "k", "Test AUC", "RankSVM's")
    losses = []
    for name in sorted(set(sets.table_names(data)) - {*sets.SPARSE, "nslkdd"}):
        for scaled in (True, False):
            X, X_test, y, y_test = sets.table(data, name, scaled)
            # Explicit pairs are affordable on a sample.
            few = np.r_[np.flatnonzero(y)[:20], np.flatnonzero(~y)[:100]]
            errors = []
            for loss in ("squared_hinge", "hinge"):
                objective = partial(peers.ranksvm_objective, X[few], y[few], alpha=ALPHA, loss=loss)
                best = objective(peers.clarabel_ranksvm(X[few], y[few], ALPHA, loss))
                errors.append(objective(RankSVM(ALPHA, loss=loss).fit(X[few], y[few]).coef_) / best - 1)
            pushed, paired = TopPush(ALPHA).fit(X, y), RankSVM(ALPHA).fit(X, y)
            objective = partial(peers.toppush_objective, X, y, alpha=ALPHA, k=pushed.k_)
            errors.append(
                1 - (1 - objective(pushed.coef_)) / (1 - objective(peers.clarabel_toppush(X, y, ALPHA, pushed.k_)))
            )
            aucs = [roc_auc(y_test, model.decision_function(X_test)) for model in (pushed, paired)]
            row(name, "yes" if scaled else "no", *(f"{error:.3%}" for error in errors), pushed.k_, *aucs)
            losses += [aucs] if pushed.k_ > 1 else []
    row("Mean where k > 1", "", "", "", "", "", *np.mean(losses, axis=0))


def ring(n_rows, n_features):
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, n_features))
    return X, (X[:, :4] ** 2).sum(axis=1) + random.standard_normal(n_rows) > 8


def twelve_classes(n_rows, n_features):
    random = np.random.default_rng(0)
    X, y = random.standard_normal((n_rows, n_features), dtype=np.float32), random.integers(12, size=n_rows)
    X[np.arange(n_rows), y] += 1.5
    X /= np.sqrt(n_features)
    return X, y


def fit_alone(model, make, shape):
    X, y = make(*shape)
    with threadpool_limits(1):
        seconds, _ = timed(clone(model).fit, X, y)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def scale(_):
    header("Model", "Data", "Seconds", "Peak MB of the process")
    tall, wide = [(100_000, 100), (1_000_000, 100)], [(3_500, 2_000), (35_000, 2_000)]
    for model, make, shapes in [
        (RankSVM(), sets.generated, tall),
        (RankSVM(loss="hinge"), sets.generated, tall),
        (TopPush(), sets.generated, tall),
        (RankSVM(kernel="rbf"), ring, [(200_000, 20)]),
        (TopPush(kernel="rbf"), ring, [(200_000, 20)]),
        (OneVsRestRanker(RankSVM()), twelve_classes, wide),
    ]:
        for shape in shapes:
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                row(f"`{model}`", "{:,} x {:,}".format(*shape), *pool.apply(fit_alone, (model, make, shape)))


def first_call(_):
    header("In a fresh process, on 1,000 x 600", "CPU seconds, imports included")
    setup = "import time, numpy as np; X = np.random.default_rng(0).standard_normal((1000, 600)); y = X[:, 0] > 1"
    for call in [
        "ranksvm_coef(X, y, 1)",
        "RankSVM(1).fit(X, y)",
        "RankSVM(1, kernel='rbf').fit(X, y)",
        "TopPush(1).fit(X, y)",
        "PairwiseRanker(1).fit(X, y, qid=np.arange(1000) // 20)",
    ]:
        script = f"{setup}; from toprank.rankers import {call.split('(')[0]}; {call}; print(time.process_time())"
        row(f"`{call}`", min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(2)))


def main():
    runs = linear, small, queries, million, ndcg, kernel, large_kernel, clarabel, logos, accuracy, scale, first_call
    sections = {run.__name__: run for run in runs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    with threadpool_limits(1):
        # Compiles or loads the Numba code.
        TopPush().fit(*sets.generated(400, 400))
        X, y, qid = sets.generated_queries(100, 2, 5)
        PairwiseRanker().fit(X, y, qid=qid)
        peers.lbfgs_queries(X, y, qid, ALPHA, "hinge")
        for name in arguments.sections or sections:
            sections[name](arguments.data)


if __name__ == "__main__":
    main()
