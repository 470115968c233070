"""Pegasos (Shalev-Shwartz et al., 2011) on random pairs, linear and kernel.

With steps of 1 / (alpha t), the iterate is w = total / (alpha t), where total is the sum of the updates so far.
"""

from typing import Any

import numba
import numpy as np

from toprank.rankers._feature_space import FeatureSpace
from toprank.rankers._kernel_space import KernelSpace
from toprank.rankers._kernels import squared_norms
from toprank.rankers._lockstep import Steps
from toprank.rankers._pair_loss import PairLoss
from toprank.rankers._problem import Classes, Floats, Indices, Solution
from toprank.rankers._spaces import Space

PAIRS_PER_ITERATION = 1_000


def solve_pegasos(
    space: Space, classes: Classes, alpha: float, tol: float, max_iter: int, squared: bool, seed: int
) -> Steps[Solution]:
    """Run in rounds of doubling length, and return the mean iterate of the last.

    The error falls as 1/t, so the change from one round to the next estimates what is left of it.
    """
    yield space.adjoint, classes.contrast()  # Refuses NaN.
    rows = _row_arrays(space)
    kernel = isinstance(space, KernelSpace)
    total, random = np.zeros(space.size), np.random.default_rng(seed)
    positive_ends, negative_ends = np.cumsum(classes.positive_shares[:-1]), np.cumsum(classes.negative_shares[:-1])
    n_iter, objectives = 0, []
    while True:
        length = min(max(n_iter, 8), max_iter - n_iter)
        w = np.zeros(space.size)
        for _ in range(length):
            positives = classes.positives[np.searchsorted(positive_ends, random.random(PAIRS_PER_ITERATION))]
            negatives = classes.negatives[np.searchsorted(negative_ends, random.random(PAIRS_PER_ITERATION))]
            _take_steps(*rows, kernel, squared, alpha, n_iter * PAIRS_PER_ITERATION, positives, negatives, total)
            n_iter += 1
            w += total / (alpha * n_iter * PAIRS_PER_ITERATION * length)
        scores = yield space.scores, w
        loss = PairLoss(classes, scores)
        objectives.append(alpha / 2 * space.inner(w, w) + (loss.value if squared else loss.hinge))
        settled = len(objectives) >= 3 and np.ptp(objectives[-3:]) <= 2 * tol * objectives[-1]
        if settled or n_iter >= max_iter:
            return Solution(w, scores, n_iter, bool(settled))


def _row_arrays(space: Space) -> tuple[Any, Any, Any, Floats]:
    """The rows' values, their columns (none if dense), where each row starts, and each row's squared norm."""
    matrix: Any = space.features if isinstance(space, FeatureSpace) else space.gram()
    norms = squared_norms(matrix) if isinstance(space, FeatureSpace) else matrix.diagonal().astype(np.float64)
    if isinstance(matrix, np.ndarray):
        return matrix.ravel(), np.empty(0, np.int32), np.arange(len(matrix) + 1) * matrix.shape[1], norms
    return matrix.data, matrix.indices, matrix.indptr.astype(np.int64), norms


@numba.njit(cache=True, fastmath=True)
def _take_steps(
    values: Any,
    columns: Any,
    starts: Any,
    norms: Floats,
    kernel: bool,
    squared: bool,
    alpha: float,
    steps_taken: int,
    positives: Indices,
    negatives: Indices,
    total: Floats,
) -> None:
    # In a kernel space the second half of a vector holds its scores.
    target = total[len(norms) :] if kernel else total
    for step in range(len(positives)):
        pair = ((positives[step], 1.0), (negatives[step], -1.0))
        margin = 0.0
        for row, sign in pair:
            entries, places = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
            if kernel:
                margin += sign * target[row]
            elif len(columns):
                for entry in range(len(entries)):
                    margin += sign * entries[entry] * target[places[entry]]
            else:
                for entry in range(len(entries)):
                    margin += sign * entries[entry] * target[entry]
        scale = alpha * max(steps_taken + step, 1)
        violation = 1 - margin / scale
        if violation <= 0:
            continue
        # The squared loss would overshoot in the first long steps, so they are damped. The damping fades as 1/t.
        size = 2 * violation / (1 + 4 * (norms[pair[0][0]] + norms[pair[1][0]]) / scale) if squared else 1.0
        for row, sign in pair:
            entries, places = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
            if kernel:
                total[row] += sign * size
            if len(columns):
                for entry in range(len(entries)):
                    target[places[entry]] += sign * size * entries[entry]
            else:
                for entry in range(len(entries)):
                    target[entry] += sign * size * entries[entry]
