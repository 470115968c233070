"""TopPush for any k by the method of multipliers.

Each round minimises a smoothed loss, moves the anchor of the smoothing to the multipliers found, and stiffens it. Once
few negatives matter, a round works on a copy of the highest ones, and only its result is checked against all.
"""

from functools import partial
from typing import cast

import numpy as np

from toprank.rankers._descent import Descent
from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._lockstep import Steps, run_together
from toprank.rankers._problem import Classes, Floats, Solution
from toprank.rankers._spaces import Space
from toprank.rankers._top_loss import DualityGap, TopLoss, TopNegatives

MAX_ROUNDS = 100
FIRST_STIFFNESS = 30
GROWTH = 2
NEWTON_BIAS = 30


def solve_by_multipliers(
    space: Space,
    classes: Classes,
    alpha: float,
    max_iter: int,
    top: TopNegatives,
    gap: DualityGap,
    start: Solution | None,
) -> Steps[Solution]:
    anchor = np.full(len(top.weights), 1 / top.weights.sum())
    if start is not None and start.slope is not None and (pushes := start.slope[classes.negatives]).sum() > 0:
        support, shares = top.project(pushes / pushes.sum() / top.weights)
        anchor = np.zeros(len(anchor))
        anchor[support] = shares
    stiffness = FIRST_STIFFNESS / (float(top.weights @ (anchor > 0)) * gap.max_gain)
    descent = yield from Descent.starting_at(start, space, alpha, max_iter)
    descent.newton_bias = 1 if space.rounded else NEWTON_BIAS
    n_spare = 1_000

    for _ in range(MAX_ROUNDS):
        n_kept = 2 * int(np.count_nonzero(anchor)) + n_spare
        missed = False
        if isinstance(space, FeatureSpace) and space.is_worth_copying(n_kept + len(classes.positives)):
            kept = np.argpartition(np.where(anchor > 0, np.inf, descent.scores[classes.negatives]), -n_kept)[-n_kept:]
            rows, fewer = classes.with_negatives(kept)
            descent.move_to(space.copy_of(rows), descent.scores[rows])
            fewer_top = TopNegatives(top.weights[kept], top.k)
            # Run to its end here, so that problems solved together never hold their copies at the same time.
            [anchor[kept]] = run_together([_round(descent, fewer, fewer_top, gap, anchor[kept], stiffness)])
            descent.move_to(space, (yield space.scores, descent.w))
            subset_gain = gap.gain
            gap.set_primal(top, descent.scores[classes.positives], descent.scores[classes.negatives], descent.penalty)
            missed = subset_gain - gap.gain > max(gap.max_gain - subset_gain, 0)
        else:
            anchor = yield from _round(descent, classes, top, gap, anchor, stiffness)
        if gap.closed or gap.zero or descent.exhausted:
            break
        if missed:
            n_spare *= 2
        else:
            stiffness *= GROWTH
    slope = np.zeros(classes.n_rows)
    slope[classes.positives] = -2 * classes.positive_shares * (1 + cast(TopLoss, descent.loss).excess)
    slope[classes.negatives] = -slope.sum() * top.weights * anchor
    return Solution(descent.w, descent.scores, descent.n_iter, gap.closed, top.k, slope)


def _round(
    descent: Descent, classes: Classes, top: TopNegatives, gap: DualityGap, anchor: Floats, stiffness: float
) -> Steps[Floats]:
    """Descend until the smoothing is most of what is left of the gap. Return the multipliers."""

    def finished() -> bool:
        loss, scores = cast(TopLoss, descent.loss), descent.scores
        loss_gradient = descent.gradient - descent.alpha * descent.w
        gap.add_dual(
            1 + loss.excess, abs(float(descent.space.inner(loss_gradient, loss_gradient))) / (2 * descent.alpha)
        )
        gap.set_primal(top, scores[classes.positives], scores[classes.negatives], descent.penalty)
        smoothing = -gap.gain - descent.objective
        return gap.closed or gap.zero or descent.gap <= min(smoothing, gap.max_gain)

    yield from descent.run(partial(TopLoss, classes, top, anchor, stiffness), finished)
    return cast(TopLoss, descent.loss).multipliers
