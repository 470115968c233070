"""TopPush: the choice of k, and of the method that suits the problem."""

import math
from copy import copy
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._lockstep import Steps
from toprank.rankers._pair_solver import solve_squared_hinge
from toprank.rankers._problem import Classes, Floats, Solution, ZeroOptimumError
from toprank.rankers._spaces import MAX_FACTOR_SIZE, Space
from toprank.rankers._top_loss import DualityGap, TopNegatives, squared_hinge
from toprank.rankers._top_multipliers import solve_by_multipliers

# Both are shares of the most that any k could gain at the same alpha, so a large alpha alone never looks like zero.
ZERO_GAIN = 1e-9
MIN_AUTO_GAIN = 1e-4

FENCE = 2
"""How far an outlier lies beyond the middle 80% of the scores, in widths of that range."""
MIN_ROUNDED_GAIN = 0.1
"""A smaller gain needs the kernel matrix in float64."""
MAX_ROUNDED_ROUNDS = 4

MIN_DUAL_ROWS = 300
MAX_DUAL_ROUNDS = 20


def solve_toppush(
    space: Space, classes: Classes, alpha: float, k: float | None, tol: float, max_iter: int, start: Solution | None
) -> Steps[Solution]:
    """Solve at the given k, or choose one if it is None."""
    if isinstance(space, FeatureSpace) and (k == 1 or not space.approximate):
        space.use_double_precision()
    contrast = classes.contrast()
    between_means = yield space.adjoint, contrast
    distance = float(space.inner(between_means, between_means))
    distance *= distance > space.rounding() * float(contrast @ contrast)
    ceiling = min(1.0, 2 * distance / alpha)
    solve = partial(_solve_above, space, classes, alpha, tol, max_iter, ceiling)

    solution = None
    # At k = 1 a kernel needs a basis function on each high negative. An approximation lacks them, and ranks badly.
    if distance > 0 and (k or not space.approximate):
        solution = yield from solve(start, k or 1, ZERO_GAIN if k else MIN_AUTO_GAIN)
    if solution is None and k:
        raise ZeroOptimumError(
            f"With k={k:g} TopPush's optimum is w = 0, which ranks nothing: in no direction do the positives score "
            f"higher on average than the {k:g} highest negative(s), whatever alpha is. "
            'Use k="auto", a larger k, or RankSVM.'
        )
    if not k and distance > 0 and (solution is None or _rests_on_outliers(classes, solution.scores)):
        pilot = yield from solve_squared_hinge(space, classes, alpha, 0.01, max_iter)
        k = _useful_k(classes, pilot.scores)
        if space.approximate and (start is None or start.k != k):
            # Passes are costly here, and the pilot knows which negatives will matter.
            start = replace(pilot, k=k, slope=np.zeros(classes.n_rows))
            n_high = math.ceil(2 * k / classes.negative_weights.mean())
            high = np.argsort(-pilot.scores[classes.negatives])[:n_high]
            cast(Floats, start.slope)[classes.negatives[high]] = classes.negative_weights[high]
        solution = yield from solve(start, k, ZERO_GAIN)
    return solution or Solution(np.zeros(space.size), np.zeros(classes.n_rows), 1, True, classes.negative_weights.sum())


def _winsorised(classes: Classes, scores: Floats) -> Floats:
    """The scores held within fences around the bulk of both classes, so that no outlier makes up a whole mean."""
    low, high = np.quantile(scores, [0.1, 0.9], weights=classes.row_shares(), method="inverted_cdf")
    return np.clip(scores, low - FENCE * (high - low), high + FENCE * (high - low)) if high > low else scores


def _rests_on_outliers(classes: Classes, scores: Floats) -> bool:
    """Whether outliers account for most of the gain at k = 1."""
    whole, of_bulk = (
        squared_hinge(classes, values[classes.negatives].max() - values[classes.positives])[1]
        for values in (scores, _winsorised(classes, scores))
    )
    return of_bulk < whole / 4


def _useful_k(classes: Classes, scores: Floats) -> float:
    """The least k at which RankSVM's scores keep a quarter of their lead over the mean of all negatives."""
    scores = _winsorised(classes, scores)
    order = np.argsort(-scores[classes.negatives])
    counts = np.cumsum(classes.negative_weights[order])
    sums = np.cumsum(classes.negative_weights[order] * scores[classes.negatives][order])
    total = float(counts[-1])
    candidates = total * 2 ** np.arange(-20, 0.1, 0.25)
    if total >= len(order):
        candidates = np.unique(np.clip(np.ceil(candidates), min(2, total), total))
    leads = classes.positive_shares @ scores[classes.positives]
    leads -= np.interp(candidates, np.r_[0, counts], np.r_[0, sums]) / candidates
    return float(candidates[np.argmax(leads >= leads[-1] / 4)]) if leads[-1] > 0 else total


def _solve_above(
    space: Space,
    classes: Classes,
    alpha: float,
    tol: float,
    max_iter: int,
    ceiling: float,
    start: Solution | None,
    k: float,
    min_gain: float,
) -> Steps[Solution | None]:
    """The solution, or None if its gain is below `min_gain * ceiling`."""
    gap, top = DualityGap(classes, tol, min_gain * ceiling, ceiling), TopNegatives(classes.negative_weights, k)
    if start is not None and (start.k != k or start.slope is None or len(start.slope) != classes.n_rows):
        start = None
    solution = None
    dual_suits = k == 1 and classes.n_rows >= MIN_DUAL_ROWS
    if dual_suits and space.rounded:
        rough = copy(gap)
        solution = yield from _by_dual(space, classes, alpha, min(max_iter, MAX_ROUNDED_ROUNDS), top, rough, start)
        if solution is not None and rough.gain >= MIN_ROUNDED_GAIN:
            return solution
    if not space.approximate:
        space.use_double_precision()
    if dual_suits:
        solution = yield from _by_dual(space, classes, alpha, max_iter, top, gap, solution or start)
    if solution is None:
        solution = yield from solve_by_multipliers(space, classes, alpha, max_iter, top, gap, start)
    doubtful = min_gain == MIN_AUTO_GAIN and gap.gain <= gap.min_gain
    return None if gap.zero or doubtful else solution


def _by_dual(
    space: Space,
    classes: Classes,
    alpha: float,
    max_iter: int,
    top: TopNegatives,
    gap: DualityGap,
    start: Solution | None,
) -> Steps[Solution | None]:
    """The solution, or None if a few rounds do not reach it, as happens when K is singular or badly scaled."""
    if (gram := space.gram()) is None:
        return None
    from toprank.rankers._dual import Dual

    ridge = np.zeros(classes.n_rows)
    ridge[classes.positives] = alpha / (2 * classes.positive_shares)
    dual = Dual(gram, np.sign(classes.contrast()), ridge, np.zeros(classes.n_rows))
    scores = np.zeros(classes.n_rows)
    if start is not None and start.slope is not None and (dual.sign * start.slope < 0)[start.slope != 0].all():
        dual.beta = -start.slope / alpha
        scores = yield space.scores, (yield space.adjoint, dual.beta)
    for n_iter in range(1, min(MAX_DUAL_ROUNDS, max_iter) + 1):
        if not (n_iter > 1 and 1 < np.count_nonzero(dual.beta) <= MAX_FACTOR_SIZE and dual.finish(scores)):
            dual.sweep(scores)
        w = yield space.adjoint, dual.beta
        scores = yield space.scores, w
        penalty = alpha / 2 * abs(float(space.inner(w, w)))
        gap.add_dual((dual.ridge * dual.beta)[classes.positives], penalty)
        gap.set_primal(top, scores[classes.positives], scores[classes.negatives], penalty)
        if gap.closed or gap.zero:
            return Solution(w, scores, n_iter, True, 1, -alpha * dual.beta)
    return None
