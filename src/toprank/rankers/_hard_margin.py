"""RankSVM where it is nearly a hard-margin SVM: separable classes, many features and a small alpha.

There a primal method meets the rows on the margin one by one, while the dual finds them all in a few rounds.
"""

import math

import numpy as np

from toprank.rankers._arrays import BLOCK_SIZE, slices
from toprank.rankers._dual import Dual
from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._lockstep import Steps
from toprank.rankers._problem import Classes, Floats, Indices, Matrix
from toprank.rankers._spaces import MAX_FACTOR_SIZE

FIRST_ROWS = 300
MAX_ROUNDS = 15
MIN_FLOAT32_TOL = 1e-4


class WorkingSet:
    """Some rows of dense features, centred and in float32, with a Gram matrix that grows as rows are added."""

    def __init__(self, features: Matrix, rows: Indices) -> None:
        self._features, self._centre = features, features[rows[:100]].mean(axis=0)
        self._parts: list[Matrix] = []
        self.rows, self.gram = rows[:0], np.empty((0, 0), np.float32)
        self.add(rows)

    def add(self, rows: Indices) -> None:
        part = np.empty((len(rows), len(self._centre)), np.float32)
        for block in slices(len(rows), BLOCK_SIZE // 8 // len(self._centre)):
            np.subtract(self._features[rows[block]], self._centre, out=part[block])
        across = np.vstack([np.empty((0, len(rows)), np.float32), *(earlier @ part.T for earlier in self._parts)])
        self.gram = np.block([[self.gram, across], [across.T, part @ part.T]])
        self.rows = np.concatenate([self.rows, rows])
        self._parts.append(part)

    def combine(self, beta: Floats) -> Floats:
        """The weighted sum of the rows, to about six digits. The centre cancels, since `beta` sums to zero."""
        shares = np.split(beta.astype(np.float32), np.cumsum([len(part) for part in self._parts[:-1]], dtype=int))
        return np.asarray(np.sum([share @ part for share, part in zip(shares, self._parts, strict=True)], 0, float))


def widest_margin(
    space: FeatureSpace, classes: Classes, scores: Floats, alpha: float, tol: float, squared: bool
) -> Steps[tuple[Floats, Floats, float] | None]:
    """The least w that puts each positive 1 above each negative, its scores, and a bound below RankSVM's optimum.

    `scores` come from any w that separates the classes. The result is None if a few rounds do not reach it.
    """
    sign = np.sign(classes.contrast())
    hardest = [rows[np.argsort((sign * scores)[rows])[:FIRST_ROWS]] for rows in (classes.positives, classes.negatives)]
    working = WorkingSet(space.features, np.concatenate(hardest))
    beta, scores = np.zeros(classes.n_rows), np.zeros(classes.n_rows)
    dual, grown = None, True
    for _ in range(MAX_ROUNDS):
        rows = working.rows
        if dual is None or grown:
            dual = Dual(working.gram, sign[rows], np.zeros(len(rows)), beta[rows])
        if grown or not dual.finish(scores[rows]):
            dual.sweep(scores[rows])
        beta[rows] = dual.beta
        w = working.combine(dual.beta) if tol >= MIN_FLOAT32_TOL else (yield space.adjoint, beta)
        scores = yield space.scores, w

        margin = classes.margin(scores)
        dual_objective = beta[classes.positives].sum() - w @ w / 2
        if margin > 0 and w @ w / 2 <= (1 + tol) * dual_objective * margin**2:
            return w / margin, scores / margin, _lower_bound(classes, beta, float(w @ w), alpha, squared)
        level = np.average(scores, weights=np.maximum(-beta, 0) + 1e-300)
        room = sign * (scores - level - (sign > 0))
        room[rows], room[sign == 0] = np.inf, np.inf
        grown = bool(room.min() < 0)
        if grown:
            # A few rows that are not yet on the margin come along, to save a round.
            n_new = min(int(1.2 * np.count_nonzero(room < 0)) + 30, len(rows) // 2, int(np.isfinite(room).sum()))
            if len(rows) + n_new > MAX_FACTOR_SIZE:
                break
            working.add(np.argsort(room)[:n_new])
    return None


def _lower_bound(classes: Classes, beta: Floats, norm: float, alpha: float, squared: bool) -> float:
    """RankSVM's dual objective when each pair's multiplier is the product of its rows' betas, at the best scale."""
    total = float(beta[classes.positives].sum())
    sides = [
        (np.abs(beta[rows]) / total, shares)
        for rows, shares in ((classes.positives, classes.positive_shares), (classes.negatives, classes.negative_shares))
    ]
    stiffness = norm / total**2 / (2 * alpha)
    if squared:
        return 1 / (4 * stiffness + math.prod(float(mix @ (mix / shares)) for mix, shares in sides))
    mass = min(1 / (2 * stiffness), 1 / math.prod(float((mix / shares).max()) for mix, shares in sides))
    return mass - stiffness * mass**2
