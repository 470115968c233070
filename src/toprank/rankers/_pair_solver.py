"""RankSVM's exact solvers. Both stop on the duality gap."""

from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np

from toprank.rankers._descent import Descent
from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._lockstep import Steps
from toprank.rankers._pair_loss import PairLoss
from toprank.rankers._problem import Classes, Floats, Solution
from toprank.rankers._spaces import Space

if TYPE_CHECKING:
    from toprank.rankers._queries import Queries, QueryLoss

Pairs: TypeAlias = "Classes | Queries"

FIRST_WIDTH = 0.1
MIN_WIDTH = 1e-9
SLACK = 0.02
"""The share of tol that summing on a grid may use up."""
MAX_HARD_MARGIN_OBJECTIVE = 2e-3
"""An objective this small leaves almost no violation."""
GAIN_LEEWAY = 10
"""The gain over w = 0 is found to this many times tol, which asks for more only where the gain is under a tenth."""


class Search:
    """A descent on the pair loss that takes a shortcut through the dual if the margin turns out to be nearly hard."""

    def __init__(self, descent: Descent, pairs: Pairs, tol: float) -> None:
        self.descent, self.pairs, self.tol = descent, pairs, tol
        self.bound = 0.0
        """The optimum is known to be at least this."""
        self._at_zero = 1.0
        space = descent.space
        wide = isinstance(space, FeatureSpace) and space.dense and min(space.n_rows, space.size) >= 500
        self._may_shortcut = wide and isinstance(pairs, Classes)

    def run(self, width: float | None, accuracy: float) -> Steps[None]:
        """Minimise the squared hinge, or the hinge smoothed to `width`, to within a share `accuracy`."""
        descent, loss = self.descent, partial(_pair_loss, self.pairs, width=width, slack=SLACK * self.tol)
        self._at_zero = 1 - (width or 0) / 2
        yield from descent.run(loss, lambda: self.is_within(accuracy) or self._is_nearly_hard())
        if self._is_nearly_hard() and not descent.exhausted and not self.is_within(min(accuracy, self.tol)):
            from toprank.rankers._hard_margin import widest_margin

            self._may_shortcut = False
            assert isinstance(descent.space, FeatureSpace)
            assert isinstance(self.pairs, Classes)
            descent.space.use_double_precision()
            found = yield from widest_margin(
                descent.space, self.pairs, descent.scores, descent.alpha, self.tol / 5, squared=width is None
            )
            if found is not None:
                descent.w, descent.scores, self.bound = found
            yield from descent.run(loss, lambda: self.is_within(accuracy))

    def is_within(self, accuracy: float) -> bool:
        descent = self.descent
        objective, gap = descent.objective, descent.gap
        if not objective <= (1 + accuracy) * max(self.bound, objective - gap):
            return False
        # With small features or a large alpha, even w = 0 has nearly the least objective, and it ranks nothing.
        # The optimum gains at least its own penalty, which still shows when rounding hides the gain itself.
        gain = max(self._at_zero - objective - 1e-12, descent.penalty)
        if min(gap, objective - self.bound) <= GAIN_LEEWAY * accuracy * gain:
            return True
        return bool(2 * descent.alpha * gap <= descent.space.rounding() * (descent.loss.slope @ descent.loss.slope))

    def _is_nearly_hard(self) -> bool:
        return (
            self._may_shortcut
            and self.descent.objective < MAX_HARD_MARGIN_OBJECTIVE
            and self.pairs.margin(self.descent.scores) > 0
        )


def solve_squared_hinge(
    space: Space, pairs: Pairs, alpha: float, tol: float, max_iter: int, start: Solution | None = None
) -> Steps[Solution]:
    descent = yield from Descent.starting_at(start, space, alpha, max_iter)
    search = Search(descent, pairs, tol)
    yield from search.run(None, tol)
    return Solution(descent.w, descent.scores, descent.n_iter, search.is_within(tol) or descent.stalled)


def solve_hinge(
    space: Space, pairs: Pairs, alpha: float, tol: float, max_iter: int, start: Solution | None = None
) -> Steps[Solution]:
    """Minimise ever narrower smoothings of the hinge. Their slopes are feasible duals of the hinge problem itself."""
    descent = yield from Descent.starting_at(start, space, alpha, max_iter)
    search = Search(descent, pairs, tol)
    if start is None:
        # The smoothed hinge is flat at w = 0. A step on the squared hinge finds the scale, and the Hessian.
        squared = partial(_pair_loss, pairs, slack=SLACK * tol)
        yield from descent.run(squared, lambda: descent.n_iter > 0 or search.is_within(tol))
    width, bound, accuracy = FIRST_WIDTH, 0.0, max(0.02, tol / 2)
    while True:
        yield from search.run(width, accuracy)
        # At the limit of precision the gradient is only rounding, which huge features magnify.
        loss_gradient = descent.gradient - alpha * descent.w
        norm = 2 * descent.penalty * alpha if descent.stalled else space.inner(loss_gradient, loss_gradient)
        dual = cast(PairLoss, descent.loss).multiplier_sum - norm / (2 * alpha)
        # A bound on the hinge says nothing about its next smoothing.
        bound, search.bound = max(bound, dual, search.bound), 0.0
        scale, objective = _best_scale(pairs, descent.scores, descent.penalty, width, tol)
        converged = objective - bound <= tol * bound
        if converged or descent.exhausted or width <= MIN_WIDTH:
            return Solution(scale * descent.w, scale * descent.scores, descent.n_iter, converged)
        smoothing = max(objective - dual - descent.gap, 0) / objective
        if smoothing > tol / 2 or accuracy <= tol / 3 or descent.stalled:
            # The smoothing's share of the gap falls with the square of the width, or at worst in proportion.
            shrink = float(np.clip(np.sqrt(tol / 3 / max(smoothing, 1e-300)), 0.2, 0.6))
            width *= shrink
            smoothing *= shrink**2
        accuracy = max(tol / 3, min(smoothing, accuracy / 2))


SOLVERS = {"squared_hinge": solve_squared_hinge, "hinge": solve_hinge}


def _best_scale(pairs: Pairs, scores: Floats, penalty: float, width: float, tol: float) -> tuple[float, float]:
    """Smoothing shortens the margins by up to its width. Find the multiple of w that best makes up for that."""
    # On separable data the best multiple is the one that just clears every pair, with room for rounding.
    margin = pairs.margin(scores)
    scales = [1 / (1 - width / 2)] + ([(1 + tol / 20) / margin] if margin > 0 else [])
    objective, scale = min((penalty * s**2 + _pair_loss(pairs, s * scores, slack=SLACK * tol).hinge, s) for s in scales)
    return scale, objective


def _pair_loss(pairs: Pairs, scores: Floats, slack: float, width: float | None = None) -> "PairLoss | QueryLoss":
    return PairLoss(pairs, scores, width, slack) if isinstance(pairs, Classes) else pairs.loss(scores, width, slack)
