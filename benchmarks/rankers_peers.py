"""Other ways to solve the rankers' problems, and the objectives, written apart from the package's code."""

import numba
import numpy as np
from scipy import optimize, sparse
from sklearn.svm import SVC


def pair_sums(scores, y):
    """The mean hinge over all pairs, the mean squared hinge, and the latter's gradient in the scores."""
    shifted = scores - y
    order = np.argsort(shifted)
    z, positive = shifted[order], y[order]
    negative = ~positive
    count_below, sum_below = np.cumsum(positive), np.cumsum(z * positive)
    count_above, sum_above = np.cumsum(negative[::-1])[::-1], np.cumsum((z * negative)[::-1])[::-1]
    half = np.where(positive, count_above * z - sum_above, count_below * z - sum_below)
    half /= count_below[-1] * count_above[0]
    gradient = np.empty_like(half)
    gradient[order] = 2 * half
    return half @ negative, half @ z, gradient


def ranksvm_objective(X, y, w, alpha, loss="squared_hinge"):
    return alpha / 2 * w @ w + pair_sums(X @ w, y)[loss == "squared_hinge"]


def toppush_objective(X, y, w, alpha, k=1):
    scores = X @ w
    threshold = np.sort(scores[~y])[-k:].mean()
    return alpha / 2 * w @ w + np.mean(np.maximum(0, 1 + threshold - scores[y]) ** 2)


def lbfgs(X, y, alpha):
    transposed = X.T

    def objective(w):
        _, value, gradient = pair_sums(X @ w, y)
        return alpha / 2 * w @ w + value, alpha * w + transposed @ gradient

    return optimize.minimize(objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B").x


@numba.njit(cache=True)
def _sweep_queries(scores, grades, edges, n_grades):
    """For rows sorted by query and score: the sums of the hinge and of its square, and their gradients."""
    hinge, counts, excess = 0.0, np.zeros(len(scores)), np.zeros(len(scores))
    squares, seen, total = 0.0, np.zeros(n_grades), np.zeros(n_grades)
    for query in range(len(edges) - 1):
        start, stop = edges[query], edges[query + 1]
        seen[:], total[:], j = 0, 0, stop - 1
        for i in range(stop - 1, start - 1, -1):
            while j >= start and scores[j] > scores[i] - 1:
                for grade in range(n_grades):
                    seen[grade] += grade > grades[j]
                    total[grade] += (grade > grades[j]) * scores[j]
                j -= 1
            counts[i] = -seen[grades[i]]
            excess[i] = seen[grades[i]] * (scores[i] - 1) - total[grades[i]]
            hinge -= excess[i]
        seen[:], total[:], j = 0, 0, start
        for i in range(start, stop):
            while j < stop and scores[j] < scores[i] + 1:
                for grade in range(n_grades):
                    seen[grade] += grade < grades[j]
                    total[grade] += (grade < grades[j]) * scores[j]
                j += 1
            counts[i] += seen[grades[i]]
            excess[i] += seen[grades[i]] * (scores[i] + 1) - total[grades[i]]
            squares += excess[i] * scores[i]
    return hinge, counts, squares + hinge, 2 * excess


def query_objective(X, y, qid, alpha, loss):
    """The function from w to the objective and its gradient: one SIMD sort and two compiled sweeps."""
    grades, transposed = y.astype(int), X.T
    n_grades = grades.max() + 1
    counts = np.bincount(qid * n_grades + grades, minlength=(qid.max() + 1) * n_grades).reshape(-1, n_grades)
    edges, n_pairs = (
        np.r_[0, np.cumsum(counts.sum(axis=1))],
        (counts.sum(axis=1) ** 2 - (counts**2).sum(axis=1)).sum() / 2,
    )

    def objective(w):
        scores = X @ w
        order = np.argsort(scores + qid * (np.ptp(scores) + 1))
        sums = _sweep_queries(scores[order], grades[order], edges, n_grades)
        value, slope = sums[:2] if loss == "hinge" else sums[2:]
        scores[order] = slope
        return alpha / 2 * w @ w + value / n_pairs, alpha * w + transposed @ scores / n_pairs

    return objective


def lbfgs_queries(X, y, qid, alpha, loss):
    objective = query_objective(X, y, qid, alpha, loss)
    return optimize.minimize(objective, np.zeros(X.shape[1]), jac=True, method="L-BFGS-B").x


def binary_problems(y, rows):
    """dlib knows only two grades, so graded rows are halved at a grade, again and again."""
    grades = np.unique(y[rows])
    if len(grades) > 1:
        higher = y[rows] >= grades[len(grades) // 2]
        yield rows[higher], rows[~higher]
        yield from binary_problems(y, rows[higher])
        yield from binary_problems(y, rows[~higher])


def dlib_problem(X, y, qid=None):
    import dlib

    if sparse.issparse(X):
        problems, kind, trainer = dlib.sparse_ranking_pairs(), dlib.sparse_ranking_pair, dlib.svm_rank_trainer_sparse()
        entries = list(map(dlib.pair, X.indices.tolist(), X.data.tolist()))
        vectors = [dlib.sparse_vector() for _ in y]
        for vector, start, stop in zip(vectors, X.indptr, X.indptr[1:], strict=False):
            vector.extend(entries[start:stop])
    else:
        problems, kind, trainer = dlib.ranking_pairs(), dlib.ranking_pair, dlib.svm_rank_trainer()
        vectors = [dlib.vector(row.tolist()) for row in X]
    for rows in np.split(np.arange(len(y)), [] if qid is None else np.flatnonzero(np.diff(qid)) + 1):
        for higher, lower in binary_problems(y, rows):
            problem = kind()
            problem.relevant.extend([vectors[row] for row in higher])
            problem.nonrelevant.extend([vectors[row] for row in lower])
            problems.append(problem)
    return trainer, problems


def dlib_hinge(trainer, problems, alpha, n_features):
    trainer.c = 1 / alpha
    weights = trainer.train(problems).weights
    if "sparse" not in type(trainer).__name__:
        return np.array(weights)
    w = np.zeros(n_features)
    for entry in weights:
        w[entry.first] = entry.second
    return w


def survival_svm(X, y, alpha, gamma):
    """A scoring function. Positives are events at time 1 and negatives are censored at time 2."""
    from sksurv.svm import FastKernelSurvivalSVM
    from sksurv.util import Surv

    # Its loss is a sum over pairs, halved and weighted by its own alpha.
    weight = 2 / (alpha * y.sum() * (~y).sum())
    model = FastKernelSurvivalSVM(alpha=weight, kernel="rbf", gamma=gamma, random_state=0)
    return model.fit(X, Surv.from_arrays(y, np.where(y, 1.0, 2.0))).predict


def clarabel_ranksvm(X, y, alpha, loss):
    import cvxpy as cp

    w, scores = cp.Variable(X.shape[1]), cp.Variable(len(y))
    positives, negatives = (rows.ravel() for rows in np.meshgrid(np.flatnonzero(y), np.flatnonzero(~y)))
    shortfalls = cp.pos(1 - scores[positives] + scores[negatives])
    total = cp.sum(shortfalls) if loss == "hinge" else cp.sum_squares(shortfalls)
    goal = cp.Minimize(alpha / 2 * cp.sum_squares(w) + total / len(positives))
    cp.Problem(goal, [scores == X @ w]).solve(cp.CLARABEL)
    return w.value


def clarabel_toppush(X, y, alpha, k=1):
    import cvxpy as cp

    w = cp.Variable(X.shape[1])
    threshold = cp.Variable()
    top = X[~y] @ w <= threshold
    if k > 1:
        level = cp.Variable()
        top = level + cp.sum(cp.pos(X[~y] @ w - level)) / k <= threshold
    loss = cp.sum_squares(cp.pos(1 + threshold - X[y] @ w)) / y.sum()
    cp.Problem(cp.Minimize(alpha / 2 * cp.sum_squares(w) + loss), [top]).solve(cp.CLARABEL)
    return w.value


def svc_toppush(X, members, alpha):
    """TopPush at k = 1 for each row of `members`, as an SVM with a hard margin on one shared Gram matrix."""
    gram = X @ X.T
    diagonal = gram.diagonal().copy()
    weights = []
    for y in members:
        np.fill_diagonal(gram, diagonal + y * alpha * y.sum() / 2)
        svm = SVC(kernel="precomputed", C=1e9).fit(gram, y)
        weights.append(svm.dual_coef_[0] @ X[svm.support_] / 2)
    return weights
