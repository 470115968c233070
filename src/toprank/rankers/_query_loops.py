"""The compiled loops of the loss within queries, on rows sorted by query and grade.

`sums` gathers the loss, the plain hinge, the sum of the multipliers and a bound on the error, in that order. `slope`
and `degrees` gather the gradient and the Hessian's diagonal. Unsigned indices spare the check for negative ones, which
would stop a loop from vectorising.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from toprank.rankers._problem import Floats, Indices

PAIRS_PER_CELL = 50
"""About how many pairs the double loop sums in the time that one cell of a grid takes for one grade."""
MAX_CELLS_PER_ROW = 30


@numba.njit(cache=True, fastmath=True)
def sum_segments(
    scores: Floats,
    weights: Floats,
    width: float,
    scale: float,
    first: Indices,
    stop: Indices,
    query_edges: Indices,
    done: NDArray[np.bool_],
    slope: Floats,
    degrees: Floats,
    sums: Floats,
) -> None:
    """Compare each row with the rows `first:stop`, in the queries that are not `done`."""
    for query in np.flatnonzero(~done):
        for i in range(np.uintp(query_edges[query]), np.uintp(query_edges[query + 1])):
            lowered, own = scores[i] - 1, scale * weights[i]
            squares = violations = derivatives = curved = 0.0
            for j in range(np.uintp(first[i]), np.uintp(stop[i])):
                violation = max(scores[j] - lowered, 0.0)
                derivative = weights[j] * min(violation, width)
                curvature = weights[j] if (violation > 0) & (violation < width) else 0.0
                squares += derivative * (violation - min(violation, width) / 2)
                violations += weights[j] * violation
                derivatives += derivative
                curved += curvature
                slope[j] += own * derivative
                degrees[j] += own * curvature
            slope[i] -= own * derivatives
            degrees[i] += own * curved
            sums[0] += own * squares
            sums[1] += weights[i] * violations
            sums[2] += own * derivatives


@numba.njit(cache=True, fastmath=True)
def sum_on_grids(
    scores: Floats,
    weights: Floats,
    width: float,
    scale: float,
    grade_edges: Indices,
    grades_of_queries: Indices,
    cell: float,
    slope: Floats,
    degrees: Floats,
    sums: Floats,
) -> NDArray[np.bool_]:
    """Sum the queries for which a grid is the fastest way, and return which those are."""
    done = np.zeros(len(grades_of_queries) - 1, np.bool_)
    for query in range(len(done)):
        edges = grade_edges[grades_of_queries[query] : grades_of_queries[query + 1] + 1]
        n_rows = edges[-1] - edges[0]
        span = cell * n_rows * min(n_rows / PAIRS_PER_CELL, MAX_CELLS_PER_ROW) / len(edges)
        if span <= 1:
            continue
        low = high = scores[edges[0]]
        for score in scores[edges[0] : edges[-1]]:
            low, high = min(low, score), max(high, score)
        if high - low < span - 3 * cell:
            done[query] = True
            grid = low, 1 / cell, int((high - low) / cell) + 3
            _add_squares(scores, weights, edges, grid, 1.0, scale, slope, degrees, sums)
            if 1 - width > low - high:
                _add_squares(scores, weights, edges, grid, 1 - width, -scale, slope, degrees, sums)
    return done


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _add_squares(
    scores: Floats,
    weights: Floats,
    edges: Indices,
    grid: tuple[float, float, int],
    margin: float,
    scale: float,
    slope: Floats,
    degrees: Floats,
    sums: Floats,
) -> None:
    """Add scale/2 max(0, margin - s_higher + s_lower)^2 over one query's pairs, but for those within one cell.

    Going up the grades, each row meets a histogram of all lower rows. Going down, it meets one of all higher rows.
    """
    low, density, n_cells = grid
    n_grades, top = len(edges) - 1, np.uintp(n_cells - 1)
    squares = violations = misjudged = 0.0
    histogram, beyond = np.empty((n_cells, 2)), np.empty((n_cells, 2))
    for upwards in (True, False):
        histogram[:] = 0
        own_shift, shift_as_partner = (low + margin, low) if upwards else (low, low + margin)
        for step in range(n_grades):
            grade = step if upwards else n_grades - 1 - step
            rows = range(np.uintp(edges[grade]), np.uintp(edges[grade + 1]))
            if step > 0:
                count = total = 0.0
                for passed in range(n_cells):
                    place = np.uintp(n_cells - 1 - passed if upwards else passed)
                    beyond[place, 0], beyond[place, 1] = count, total
                    count, total = count + histogram[place, 0], total + histogram[place, 1]
                for i in rows:
                    score = scores[i] - own_shift
                    place = min(np.uintp(max(score * density + 1, 0.0)), top)
                    excess = weights[i] * (beyond[place, 0] * score - beyond[place, 1])
                    slope[i] += scale * excess
                    degrees[i] += scale * weights[i] * beyond[place, 0]
                    squares += excess * score
                    if upwards:
                        violations -= excess
                        misjudged += weights[i] * histogram[place, 0]
            if step < n_grades - 1:
                for i in rows:
                    score = scores[i] - shift_as_partner
                    place = min(np.uintp(max(score * density + 1, 0.0)), top)
                    histogram[place, 0] += weights[i]
                    histogram[place, 1] += weights[i] * score
    sums[0] += scale / 2 * squares
    sums[1] += violations if scale > 0 else 0
    sums[2] += scale * violations
    sums[3] += misjudged / density


@numba.njit(cache=True, fastmath=True)
def multiply_segments(
    scores: Floats,
    weights: Floats,
    width: float,
    scale: float,
    first: Indices,
    stop: Indices,
    places: Indices,
    block: Floats,
    product: Floats,
) -> None:
    """Add the segments' Laplacian times `block`, in which sorted row i has the place `places[i]`."""
    for i in np.flatnonzero(places >= 0):
        lowered, own, own_product = scores[i] - 1, block[places[i]], product[places[i]]
        for j in range(first[i], stop[i]):
            if 0 < scores[j] - lowered < width and places[j] >= 0:
                weight, other, other_product = scale * weights[i] * weights[j], block[places[j]], product[places[j]]
                for column in range(len(own)):
                    difference = weight * (own[column] - other[column])
                    own_product[column] += difference
                    other_product[column] -= difference
