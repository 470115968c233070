"""RankSVM's losses over all positive-negative pairs, from prefix sums. No pair is ever formed.

A pair's violation is z = 1 - s_pos + s_neg. Each row gets a level, such that a pair falls short when its negative is
on a higher level than its positive. Sums over such pairs are then cumulative sums over the levels.

Ranks are exact levels. The cells of a fine grid need no sort, and misjudge only pairs within one cell, whose
violations are nearly zero. They are used when a bound on that error is within `slack`.
"""

from collections.abc import Callable

import numpy as np

from toprank.rankers._arrays import BLOCK_SIZE, as_dense, slices
from toprank.rankers._problem import Classes, Floats, Indices, Matrix
from toprank.rankers._spaces import Loss

MIN_GRID_ROWS = 5_000
"""With fewer rows, a sort is as fast."""
SQUARED_LEEWAY = 10


def allowed_error(slack: float, width: float | None) -> float:
    """The limit on (share of misjudged pairs) * cell / loss. Such a pair costs the squared hinge only cell^2."""
    return slack * (SQUARED_LEEWAY if width is None else 1)


class PairLoss(Loss):
    """The weighted mean over pairs of the squared violation or, given `width`, of Huber's smoothed hinge.

    The smoothed hinge is (z+^2 - (z - width)+^2) / (2 width), so both come from the same sums.
    """

    hinge: float
    """The plain hinge loss."""
    multiplier_sum: float
    """The sum over pairs of the loss's derivative, which is the linear term of the hinge's dual."""

    def __init__(self, classes: Classes, scores: Floats, width: float | None = None, slack: float = 0.0) -> None:
        self._classes, self._width = classes, width
        self._positive_scores, self._negative_scores = scores.take(classes.positives), scores.take(classes.negatives)
        self._positive_scores -= 1
        bottom, top = self._positive_scores.min(), self._negative_scores.max()
        # Only the scores from bottom to top are in any pair. Small numbers there keep the sums accurate.
        centre = min(max(classes.positive_shares @ self._positive_scores, bottom), top)
        self._positive_scores -= centre
        self._negative_scores -= centre
        self._scale = 2.0 if width is None else 1 / width
        if not (slack and classes.n_rows >= MIN_GRID_ROWS and self._sum_on_grid(bottom - centre, top - centre, slack)):
            self._sum_on_ranks(bottom - centre)

    def diagonal(self) -> Floats:
        """The Hessian's diagonal."""
        return self._by_row(self._partners[0], self._partners[1].take(self._levels))

    def curvature(self) -> "PairCurvature":
        classes = self._classes
        positives, negatives = np.argsort(self._positive_scores), np.argsort(self._negative_scores)
        lowered, raised = self._positive_scores[positives], self._negative_scores[negatives]
        return PairCurvature(
            (classes.positives[positives], classes.negatives[negatives]),
            (self._scale * classes.positive_shares[positives], classes.negative_shares[negatives]),
            np.searchsorted(raised, lowered, side="right"),
            np.searchsorted(raised, lowered + (self._width or np.inf), side="right"),
        )

    def _sum_on_grid(self, bottom: float, top: float, slack: float) -> bool:
        def cells(scores: Floats) -> Indices:
            places = scores - (bottom - cell)
            places *= 1 / cell
            return np.clip(places, 0, n_cells + 2, out=places).astype(np.intp)

        allowed = allowed_error(slack, self._width)
        max_cells = self._classes.n_rows // 5
        for n_cells in sorted({int(min(16 * max(top - bottom, 0) / np.sqrt(allowed) + 1, max_cells)), max_cells}):
            cell = (top - bottom) / n_cells
            if not 0 < cell < np.sqrt(10 * slack):
                return False
            if self._sum_pairs(cells(self._negative_scores), cells, n_cells + 3) * cell <= allowed * self.value:
                return True
        return False

    def _sum_on_ranks(self, bottom: float) -> None:
        reached = np.flatnonzero(self._negative_scores > bottom)
        order = reached[np.argsort(self._negative_scores[reached])]
        ranks = np.zeros(len(self._negative_scores), dtype=np.intp)
        ranks[order] = np.arange(1, len(order) + 1)
        ranked = self._negative_scores[order]
        self._sum_pairs(ranks, lambda scores: np.searchsorted(ranked, scores, side="right"), len(order) + 1)

    def _sum_pairs(self, levels: Indices, level_of: Callable[[Floats], Indices], n_levels: int) -> float:
        """Set the value and slope from the negatives' `levels`. Return the share of pairs that lie on one level."""
        a, b, raised = self._classes.positive_shares, self._classes.negative_shares, self._negative_scores

        def on_levels(places: Indices, values: Floats) -> Floats:
            return np.asarray(np.bincount(places, values, n_levels), dtype=np.float64)

        negatives_on = on_levels(levels, b)
        count_above, sum_above = _before(negatives_on[::-1])[::-1], _before(on_levels(levels, b * raised)[::-1])[::-1]

        def pairs_short(lowered: Floats) -> list[Floats]:
            places = level_of(lowered)
            partners = count_above[places]
            excess = sum_above[places] - lowered * partners
            return [partners, excess, on_levels(places, a), on_levels(places, a * lowered)]

        partners, excess, positives_on, sum_on = pairs_short(self._positive_scores)
        self.hinge = float(a @ excess)
        squares, on_one_level = -(a * excess) @ self._positive_scores, positives_on @ negatives_on
        if self._width is not None:
            far_partners, far_excess, far_on, far_sum_on = pairs_short(self._positive_scores + self._width)
            squares += (a * far_excess) @ (self._positive_scores + self._width)
            on_one_level += far_on @ negatives_on
            partners, excess = partners - far_partners, excess - far_excess
            positives_on, sum_on = positives_on - far_on, sum_on - far_sum_on

        count_below = _before(positives_on)
        negative_excess = count_below.take(levels)
        negative_excess *= raised
        negative_excess -= _before(sum_on).take(levels)
        self.value = float(self._scale / 2 * (squares + (b * raised) @ negative_excess))
        self.multiplier_sum = self._scale * float(a @ excess)
        self.slope = self._by_row(-excess, negative_excess)
        self._levels, self._partners = levels, (partners, count_below)
        min_share = a.min() / 2
        self.n_active = int(np.count_nonzero(partners) + len(b) * (negatives_on @ (count_below > min_share)))
        return float(on_one_level)

    def _by_row(self, of_positives: Floats, of_negatives: Floats) -> Floats:
        classes = self._classes
        values = np.zeros(classes.n_rows)
        values[classes.positives] = classes.positive_shares * of_positives
        values[classes.negatives] = classes.negative_shares * of_negatives
        values *= self._scale
        return values


def _before(values: Floats) -> Floats:
    """For each place, the sum of the values before it."""
    sums = np.zeros(len(values))
    values[:-1].cumsum(out=sums[1:])
    return sums


class PairCurvature:
    """The Laplacian of the graph that joins the i-th positive to the negatives in `first[i]:stop[i]`.

    Both classes are sorted by score, so `first` and `stop` never fall.
    """

    def __init__(
        self, rows: tuple[Indices, Indices], weights: tuple[Floats, Floats], first: Indices, stop: Indices
    ) -> None:
        n_negatives = len(rows[1])
        opened = np.bincount(first, minlength=n_negatives + 1) - np.bincount(stop, minlength=n_negatives + 1)
        positives, negatives = first < stop, np.cumsum(opened[:-1]) > 0
        place = np.concatenate([[0], np.cumsum(negatives)])
        self.rows = np.concatenate([rows[0][positives], rows[1][negatives]])
        self._a, self._b = weights[0][positives, None], weights[1][negatives, None]
        self._first, self._stop = place[first[positives]], place[stop[positives]]
        self._degrees = self._adjacent(np.ones((len(self.rows), 1)))[:, 0]

    def times(self, block: Floats) -> Floats:
        product: Floats = self._degrees[:, None] * block
        for columns in slices(block.shape[1], 8 * BLOCK_SIZE // max(len(block), 1)):
            product[:, columns] -= self._adjacent(block[:, columns])
        return product

    def quadratic_form(self, features: Matrix) -> Floats:
        blocks = slices(features.shape[1], 32 * BLOCK_SIZE // len(self.rows))
        return np.hstack([features.T @ self.times(as_dense(features[:, columns])) for columns in blocks])

    def _adjacent(self, block: Floats) -> Floats:
        n_positives = len(self._a)
        below, before = _prefix_sums(self._b * block[n_positives:]), _prefix_sums(self._a * block[:n_positives])
        places = np.arange(len(self._b))
        opened, closed = (np.searchsorted(ends, places, side="right") for ends in (self._first, self._stop))
        return np.concatenate(
            [self._a * (below[self._stop] - below[self._first]), self._b * (before[opened] - before[closed])]
        )


def _prefix_sums(values: Floats) -> Floats:
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    np.cumsum(values, axis=0, out=sums[1:])
    return sums
