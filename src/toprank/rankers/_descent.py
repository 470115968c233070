"""Minimise alpha/2 |w|^2 + loss(scores) for a convex, piecewise quadratic loss.

L-BFGS solves a well-conditioned problem in a few passes over the data. Whenever its steps have cost as much as
factoring the Hessian would, the Hessian is factored and becomes the preconditioner. Small or badly scaled problems
thus get Newton's method, at no more than about twice the cost of the better choice.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from toprank.rankers._lockstep import Steps
from toprank.rankers._problem import Floats, Solution
from toprank.rankers._spaces import Loss, Preconditioner, Space

LOSS_COST_PER_ROW = 30
STEP_OVERHEAD = 500_000


class Descent:
    """The state of a search, which may be continued with another loss."""

    loss: Loss
    gradient: Floats
    newton_bias = 1.0
    """How many times sooner to factor a tall problem, if its curvature changes faster than L-BFGS learns it."""

    def __init__(self, space: Space, alpha: float, max_iter: int, w: Floats, scores: Floats) -> None:
        self.space, self.alpha, self.max_iter = space, alpha, max_iter
        self.w, self.scores = w, scores
        self.n_iter = 0
        self.stalled = False
        """Whether rounding, rather than the stopping rule, ended the last run."""
        # A long memory saves passes, which pays where they are costly.
        memory = 30 if space.pass_cost > max(1_000 * space.size, 4 * STEP_OVERHEAD) else 12
        self._history: deque[tuple[Floats, Floats, float]] = deque(maxlen=memory)
        self._preconditioner: Preconditioner | None = None
        self._rounded = space.rounded
        self._spent = 0.0
        self._effort = 0

    @classmethod
    def starting_at(cls, start: Solution | None, space: Space, alpha: float, max_iter: int) -> Steps["Descent"]:
        """Start from an earlier solution, or at zero."""
        if start is None:
            return cls(space, alpha, max_iter, np.zeros(space.size), np.zeros(space.n_rows))
        w = space.refresh(start.w)
        return cls(space, alpha, max_iter, w, (yield space.scores, w))

    @property
    def penalty(self) -> float:
        return float(self.alpha / 2 * self.space.inner(self.w, self.w))

    @property
    def objective(self) -> float:
        return self.penalty + self.loss.value

    @property
    def gap(self) -> float:
        """The duality gap: how far the objective can be above its minimum."""
        return abs(float(self.space.inner(self.gradient, self.gradient))) / (2 * self.alpha)

    @property
    def exhausted(self) -> bool:
        return self.n_iter >= self.max_iter

    def move_to(self, space: Space, scores: Floats) -> None:
        """Carry on with the same w on other rows."""
        self.space, self.scores, self._rounded = space, scores, space.rounded

    @property
    def _loss_cost(self) -> float:
        return LOSS_COST_PER_ROW * self.space.n_rows + STEP_OVERHEAD

    def run(self, evaluate: Callable[[Floats], Loss], finished: Callable[[], bool]) -> Steps[None]:
        """Descend until `finished()`, `max_iter`, or the limit of precision."""
        yield from self._restart(evaluate)
        self.stalled = stuck = False
        gaps = []
        while not (finished() or self.exhausted):
            self.n_iter += 1
            newton_bias = self.newton_bias if self.loss.n_active > self.space.size else 1
            self._spent += newton_bias * (self.space.pass_cost + self._loss_cost)
            newton_cost = self.space.newton_cost(self.loss.n_active, self._effort)
            gaps.append(self.gap)
            slow = len(gaps) > 2 and gaps[-1] > gaps[-3] / 10
            factor = newton_cost < (np.inf if stuck else max(4 * STEP_OVERHEAD, slow * self._spent))
            if self._rounded and (stuck or not self.space.rounded):
                yield from self._use_double_precision(evaluate)
                stuck = False
            elif self._rounded and factor and not self.space.approximate:
                yield from self._use_double_precision(evaluate)
            if factor:
                self._preconditioner = self.space.newton(self.loss, self.alpha, self._effort)
                self._effort += 1
                self._history.clear()
                self._spent = 0.0
            moved = yield from self._step(evaluate)
            if stuck and not moved:
                self.stalled = True
                return
            stuck = not moved

    def _restart(self, evaluate: Callable[[Floats], Loss]) -> Steps[None]:
        self.loss = evaluate(self.scores)
        self.gradient = self.alpha * self.w + (yield self.space.adjoint, self.loss.slope)
        self._history.clear()

    def _use_double_precision(self, evaluate: Callable[[Floats], Loss]) -> Steps[None]:
        self.space.use_double_precision()
        self._rounded = False
        self.w = self.space.refresh(self.w)
        self.scores = yield self.space.scores, self.w
        yield from self._restart(evaluate)

    def _step(self, evaluate: Callable[[Floats], Loss]) -> Steps[bool]:
        direction = self._direction()
        change = yield self.space.scores, direction
        length, loss = self._search_line(evaluate, direction, change)
        if length == 0:
            self._history.clear()
            return False
        step, before = length * direction, self.gradient
        self.w, self.scores, self.loss = self.w + step, self.scores + length * change, loss
        self.gradient = self.alpha * self.w + (yield self.space.adjoint, loss.slope)
        gradient_change = self.gradient - before
        curvature = float(self.space.inner(step, gradient_change))
        if curvature > 0:
            self._history.append((step, gradient_change, curvature))
        return bool(curvature > 0 and length * np.abs(change).max() > 1e-14 * np.abs(self.scores).max())

    def _direction(self) -> Floats:
        """L-BFGS's two loops, in the space's own inner product."""
        inner = self.space.inner
        direction = -self.gradient
        shares = []
        for step, gradient_change, curvature in reversed(self._history):
            shares.append(inner(step, direction) / curvature)
            direction -= shares[-1] * gradient_change
        if self._preconditioner is not None:
            direction = self._preconditioner(direction)
        elif self._history:
            _, gradient_change, curvature = self._history[-1]
            direction *= curvature / max(inner(gradient_change, gradient_change), self.alpha * curvature)
        for step, gradient_change, curvature in self._history:
            direction += (shares.pop() - inner(gradient_change, direction) / curvature) * step
        return direction

    def _search_line(self, evaluate: Callable[[Floats], Loss], direction: Floats, change: Floats) -> tuple[float, Loss]:
        """Find where the derivative along the line is about zero. This needs only scores, and no pass over the data."""
        along = self.alpha * float(self.space.inner(self.w, direction))
        stiffness = self.alpha * float(self.space.inner(direction, direction))
        initial = along + float(self.loss.slope @ change)
        if not (initial < 0 < stiffness):
            return 0.0, self.loss
        passes_are_costly = self.space.pass_cost > 1.5 * self._loss_cost
        # L-BFGS's own scaling tends to fall short on these losses.
        length = 1.5 if passes_are_costly and self._preconditioner is None else 1.0
        if self._preconditioner is None and not self._history:
            diagonal = np.abs(self.loss.diagonal())
            spread = diagonal @ (change - diagonal @ change / max(diagonal.sum(), 1e-300)) ** 2
            length = -initial / (stiffness + float(spread))
        if not self._history or self._preconditioner is not None:
            # Where the loss is flat, Newton's step can be so long that rounding hides the loss at its end.
            length = min(length, 100 * (1 + np.ptp(self.scores)) / max(np.ptp(change), 1e-300))
        slack = 0.1 if self._spent == 0 else 0.2 if passes_are_costly else 0.7

        low, low_slope, low_loss = 0.0, initial, self.loss
        high, high_slope = np.inf, np.inf
        ceiling = self.loss.value + 1e-12 * abs(self.loss.value)
        for attempt in range(50):
            loss = evaluate(self.scores + length * change)
            slope = along + length * stiffness + float(loss.slope @ change)
            lower = slope <= 0 or length * (along + length * stiffness / 2) + loss.value <= ceiling
            if lower and abs(slope) <= -initial * slack:
                return length, loss
            # Where the secant through the last point on the falling side reaches zero.
            reach = (length - low) * slope / min(low_slope - slope, low_slope / 100)
            if slope < 0:
                # On this side the value has fallen, whatever rounding says.
                low, low_slope, low_loss = length, slope, loss
                high_slope /= 2 if attempt > 1 else 1
            else:
                high, high_slope = length, slope
                low_slope /= 2 if attempt > 1 else 1
            if high == np.inf:
                # The loss flattens as pairs drop out, so a secant falls short.
                reach *= 1.2 if reach > 2 * length else 1
                length += min(reach if attempt < 3 else np.inf, (99 if attempt == 0 else 3) * length)
            elif attempt % 3 == 2:
                length = float(np.sqrt(low * high)) if low > 0 else high / 10
            else:
                length = low + (high - low) * low_slope / (low_slope - high_slope)
        return low, low_loss
