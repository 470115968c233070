"""TopPush's loss, and the smoothing of it that the method of multipliers minimises.

The threshold t, the mean of the k highest negative scores, is the largest value of sum_j c_j r_j s_j over
0 <= r_j <= 1/k with sum_j c_j r_j = 1, where c are the weights. Subtracting sum_j c_j (r_j - anchor_j)^2 /
(2 stiffness) inside that maximum makes t smooth, and changes nothing at the optimum once the anchor is the optimal r.
"""

import math

import numpy as np

from toprank.rankers._arrays import scatter
from toprank.rankers._problem import Classes, Floats, Indices, Matrix
from toprank.rankers._spaces import Loss


class TopNegatives:
    """The k highest negatives, where a row counts as often as its weight says."""

    def __init__(self, weights: Floats, k: float) -> None:
        self.k = k
        # k = 1 means the highest negative, however light it is.
        self.weights = np.maximum(weights, 1) if k == 1 else weights
        self._enough = int(min(math.ceil(k / self.weights.min()), len(self.weights)))
        self._uniform = np.ptp(self.weights) == 0

    def mean(self, scores: Floats) -> float:
        if self.k == 1:
            return float(scores.max())
        top = np.argpartition(scores, -self._enough)[-self._enough :]
        if self._uniform:
            spare = self._enough - self.k / self.weights[0]
            return float((scores[top].sum() - spare * scores[top[0]]) / (self._enough - spare))
        top = top[np.argsort(-scores[top])]
        counted = np.diff(np.minimum(np.cumsum(self.weights[top]), self.k), prepend=0)
        return float(counted @ scores[top] / self.k)

    def project(self, values: Floats) -> tuple[Indices, Floats]:
        """The feasible r nearest to `values`, as the places where it is not zero and its values there.

        It is clip(values - level, 0, 1/k) for some level, which is found by Newton's method inside a bracket.
        """
        cap, weights, places = 1 / self.k, self.weights, np.arange(len(values))
        low, high = float(values.min()) - cap, float(values.max())
        low = high - cap if self.k == 1 else low
        level = min(max(0.0, low), high)
        for _ in range(200):
            shares = values - level
            above = shares > 0
            np.minimum(shares * above, cap, out=shares)
            excess = float(weights @ shares) - 1
            if abs(excess) < 1e-13:
                break
            low, high = (level, high) if excess > 0 else (low, level)
            free = float(weights @ (above & (shares < cap)))
            guess = level + excess / free if free else np.inf
            if guess == level or high - low <= 4 * np.spacing(abs(level)):
                break
            level = guess if low < guess < high else (low + high) / 2
            if excess > 0 and len(values) > 500 and 2 * np.count_nonzero(above) < len(values):
                kept = np.flatnonzero(above)
                values, weights, places = values[kept], weights[kept], places[kept]
        kept = np.flatnonzero(shares)
        return places[kept], shares[kept]


def squared_hinge(classes: Classes, excess: Floats) -> tuple[float, float]:
    """The mean of max(0, 1 + excess)^2 over the positives, and 1 minus it, each to full relative precision."""
    excess = np.maximum(excess, -1)
    return float(classes.positive_shares @ (1 + excess) ** 2), float(classes.positive_shares @ (-excess * (2 + excess)))


class TopLoss(Loss):
    """The smoothed loss, less 1."""

    def __init__(self, classes: Classes, top: TopNegatives, anchor: Floats, stiffness: float, scores: Floats) -> None:
        self._classes, self._top, self._stiffness = classes, top, stiffness
        negative_scores = scores[classes.negatives]
        centre = float((top.weights * anchor) @ negative_scores)
        negative_scores -= centre
        self._support, shares = top.project(anchor + stiffness * negative_scores)
        self.multipliers = np.zeros(len(anchor))
        self.multipliers[self._support] = shares
        self._mix = top.weights[self._support] * shares
        self._mix /= self._mix.sum()
        threshold = self._mix @ negative_scores[self._support]
        threshold -= top.weights @ (self.multipliers - anchor) ** 2 / (2 * stiffness)

        self.excess = np.maximum(threshold - (scores[classes.positives] - centre), -1)
        self.value = -squared_hinge(classes, self.excess)[1]
        pushes = 2 * classes.positive_shares * (1 + self.excess)
        self._push = float(pushes.sum())
        self.slope = np.zeros(classes.n_rows)
        self.slope[classes.positives] = -pushes
        self.slope[classes.negatives[self._support]] = self._push * self._mix
        self.n_active = int(np.count_nonzero(pushes)) + len(shares)

    def diagonal(self) -> Floats:
        curvature, diagonal = self.curvature(), np.zeros(len(self.slope))
        diagonal[curvature.rows] = curvature.diagonal
        return diagonal

    def curvature(self) -> "TopCurvature":
        classes, short = self._classes, self.excess > -1
        free = self.multipliers[self._support] < 1 / self._top.k
        return TopCurvature(
            np.concatenate([classes.positives[short], classes.negatives[self._support]]),
            2 * classes.positive_shares[short],
            self._mix,
            self._push * self._stiffness * self._top.weights[self._support] * free,
        )


class TopCurvature:
    """A diagonal plus a matrix of rank three.

    It is the scatter of the short positives around the mix of negatives that sets the threshold, plus the scatter
    around their own mean of the negatives whose multipliers are free to move.
    """

    def __init__(self, rows: Indices, of_positives: Floats, mix: Floats, of_negatives: Floats) -> None:
        self.rows = rows
        self.diagonal = np.concatenate([of_positives, of_negatives])
        self._sums = np.zeros((3, len(rows)))
        self._sums[0, : len(of_positives)] = of_positives
        self._sums[1:, len(of_positives) :] = mix, of_negatives
        free = of_negatives.sum()
        self._coupling = np.array([[0, -1, 0], [-1, of_positives.sum(), 0], [0, 0, -1 / free if free else 0]])

    def times(self, block: Floats) -> Floats:
        product: Floats = self._sums.T @ (self._coupling @ (self._sums @ block))
        product += self.diagonal[:, None] * block
        return product

    def quadratic_form(self, features: Matrix) -> Floats:
        sums = self._sums @ features
        return np.asarray(scatter(features, self.diagonal) + sums.T @ self._coupling @ sums)


class DualityGap:
    """The latest solution beside the best bound on the optimum.

    Objective and gain are kept apart, because either can be too small to recover from the other.
    """

    def __init__(self, classes: Classes, tol: float, min_gain: float, max_gain: float) -> None:
        self.classes, self.tol, self.min_gain = classes, tol, min_gain
        self.objective, self.gain = math.inf, -math.inf
        self.min_objective, self.max_gain = 0.0, max_gain

    def set_primal(self, top: TopNegatives, positive_scores: Floats, negative_scores: Floats, penalty: float) -> None:
        loss, gain = squared_hinge(self.classes, top.mean(negative_scores) - positive_scores)
        self.objective, self.gain = loss + penalty, gain - penalty

    def add_dual(self, violations: Floats, penalty: float) -> None:
        """Take in a dual solution, given by the positives' violations and the penalty of the w that it implies."""
        shares = self.classes.positive_shares
        self.min_objective = max(self.min_objective, float(shares @ (violations * (2 - violations))) - penalty)
        self.max_gain = min(self.max_gain, float(shares @ (violations - 1) ** 2) + penalty)

    @property
    def zero(self) -> bool:
        """Whether the optimum is shown to gain less than `min_gain`."""
        return self.max_gain <= self.min_gain

    @property
    def closed(self) -> bool:
        if self.gain < 0.5:
            return self.max_gain - self.gain <= self.tol * self.gain
        return self.objective - self.min_objective <= self.tol * self.min_objective
