"""The dual of an SVM with a free bias: TopPush at k = 1, or a hard margin.

With w = sum_i beta_i x_i, the dual minimises beta' (K + R) beta / 2 - (the sum of the positives' beta), where beta is
at least 0 on positives, at most 0 on negatives and sums to 0. K is the Gram matrix, and R a diagonal ridge.
Sequential minimal optimisation finds roughly which rows matter, and a factorisation on those rows finishes exactly.
K only proposes steps, and may be in float32: gradients come from the data itself.
"""

import numba
import numpy as np
from scipy.linalg import get_lapack_funcs, solve_triangular

from toprank.rankers._problem import Floats, Indices, Matrix
from toprank.rankers._spaces import MAX_FACTOR_SIZE

MAX_HELD = 1_000
MAX_PIVOTS = 25
FULL_STEPS = 0.7
SUBSET_STEPS = 8
"""Steps a row in the two parts of a sweep."""
SINGLE_PRECISION_FINISHES = 4


class Dual:
    """A feasible beta, and steps that improve it."""

    def __init__(self, gram: Matrix, sign: Floats, ridge: Floats, beta: Floats) -> None:
        """`sign` is 1 on positives, -1 on negatives and 0 on rows to leave out."""
        self.gram, self.sign, self.ridge, self.beta = gram, sign, ridge, beta
        self._rows = np.empty(0, dtype=np.intp)
        self._factor: Matrix = None
        self._precision, self._n_finishes = np.dtype(np.float32), 0

    def gradient(self, scores: Floats) -> Floats:
        return self._levelled(scores + self.ridge * self.beta - (self.sign > 0))

    def sweep(self, scores: Floats) -> None:
        """Optimise pairs of rows: briefly among all, then among those that matter, whose matrix fits in the cache."""
        diagonal = (self.gram.diagonal() + self.ridge).astype(np.float32)
        gradient = self.gradient(scores).astype(np.float32)
        _optimise_pairs(self.gram, diagonal, self.ridge, self.sign, self.beta, gradient, int(FULL_STEPS * len(scores)))
        rows = np.sort(self._working_set(self._levelled(gradient), spare_share=0.4))
        if len(rows) > MAX_FACTOR_SIZE:
            rows, gram = np.arange(len(scores)), self.gram
        else:
            gram = _submatrix(self.gram, rows)
        beta, n_steps = self.beta[rows], SUBSET_STEPS * len(rows)
        _optimise_pairs(gram, diagonal[rows], self.ridge[rows], self.sign[rows], beta, gradient[rows], n_steps)
        self.beta[rows] = beta

    def finish(self, scores: Floats) -> bool:
        """Optimise at once all the rows that matter or nearly do. Return whether that worked."""
        self._n_finishes += 1
        if self._n_finishes > SINGLE_PRECISION_FINISHES and self._precision != self.gram.dtype:
            self._precision, self._factor = self.gram.dtype, None
        gradient = self.gradient(scores)
        wanted = (self.beta != 0) | (self.sign * gradient < 0)
        if self._factor is None or np.count_nonzero(wanted[self._rows]) < np.count_nonzero(wanted):
            self._rows = self._working_set(gradient, spare_share=0.1)
            if not self._factorise():
                return False
        pivot, rows = self._rows[0], self._rows[1:]
        beta, sign = self.beta[rows], self.sign[rows]
        target = self._solve(gradient[pivot] - gradient[rows])

        # Block pivoting. Holding a row at zero takes one column of the factor's inverse, and no new factor.
        held, watched, columns = beta == 0, np.empty(0, dtype=np.intp), np.empty((0, len(rows)))
        for _ in range(MAX_PIVOTS):
            new = np.setdiff1d(np.flatnonzero(held), watched)
            if len(watched) + len(new) > MAX_HELD:
                break
            if len(new):
                watched, columns = np.concatenate([watched, new]), np.vstack([columns, self._inverse_columns(new)])
            tail = int(watched.min(initial=len(rows)))
            places, holding = watched[held[watched]], columns[held[watched], tail:]
            coupling = holding @ holding.T
            coupling.flat[:: len(places) + 1] *= 1 + 1e-13
            forces = np.linalg.solve(coupling, -beta[places] - holding @ target[tail:])
            forced = np.concatenate([target[:tail], target[tail:] + forces @ holding])
            proposed = np.where(held, 0, beta + self._solve(forced, transposed=True))
            crossed, released = sign * proposed < 0, places[sign[places] * forces < 0]
            if not crossed.any() and len(released) == 0:
                if self.sign[pivot] * proposed.sum() > 0:
                    break
                self.beta[rows], self.beta[pivot] = proposed, -proposed.sum()
                return True
            held[crossed], held[released] = True, False
        self._factor = None
        return False

    def _solve(self, right: Matrix, transposed: bool = False) -> Floats:
        right = right.astype(self._factor.dtype, copy=False)
        return np.asarray(solve_triangular(self._factor, right, int(transposed), True, check_finite=False), np.float64)

    def _inverse_columns(self, places: Indices) -> Floats:
        """Columns of the factor's inverse, one a row. They are zero above the diagonal, so late ones are cheap."""
        columns, first = np.zeros((len(places), len(self._factor))), places[0]
        columns[np.arange(len(places)), places] = 1
        units = columns[:, first:].T.astype(self._factor.dtype)
        columns[:, first:] = solve_triangular(self._factor[first:, first:], units, lower=True, check_finite=False).T
        return columns

    def _levelled(self, gradient: Matrix) -> Floats:
        """The gradient, shifted so that it is zero on the rows in use once beta is optimal."""
        pushed = np.maximum(-self.beta, 0)
        return np.asarray(gradient - (pushed @ gradient / pushed.sum() if pushed.any() else 0))

    def _working_set(self, gradient: Floats, spare_share: float) -> Indices:
        """The rows in use, largest first, and the unused rows that are nearest to entering."""
        used, unused = np.flatnonzero(self.beta), np.flatnonzero((self.beta == 0) & (self.sign != 0))
        nearest = unused[np.argsort((self.sign * gradient)[unused])[: 50 + int(spare_share * len(used))]]
        return np.concatenate([used[np.argsort(-np.abs(self.beta[used]))], nearest])

    def _factorise(self) -> bool:
        """Factor the dual's Hessian, with the first row's beta eliminated by the rule that all sum to zero."""
        factorise = get_lapack_funcs("potrf", dtype=self._precision)
        hessian: Matrix = np.empty((len(self._rows) - 1,) * 2, self._precision)
        for damping in np.finfo(self._precision).eps ** np.array([0.8, 0.6, 0.4]):
            _fill_hessian(self.gram, self.ridge, self._rows, damping, hessian)
            self._factor, failed = factorise(hessian.T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                return True
        self._factor = None
        return False


@numba.njit(cache=True)
def _submatrix(gram: Matrix, rows: Indices) -> Matrix:
    """The Gram matrix of some rows, in float32."""
    part = np.empty((len(rows), len(rows)), np.float32)
    for i in range(len(rows)):
        source, line = gram[rows[i]], part[i]
        for j in range(len(rows)):
            line[j] = source[np.uintp(rows[j])]
    return part


@numba.njit(cache=True)
def _fill_hessian(gram: Matrix, ridge: Floats, chosen: Indices, damping: float, hessian: Matrix) -> None:
    """The upper triangle of the Gram matrix of the differences from the first chosen row."""
    pivot, rows = chosen[0], chosen[1:]
    halves = gram[pivot][rows] - (gram[pivot, pivot] + ridge[pivot]) / 2
    typical = np.abs(np.diag(gram)[rows] - 2 * halves - ridge[pivot]).mean()
    for i in range(len(rows)):
        source, columns, others, line = gram[rows[i]], rows[i:], halves[i:], hessian[i, i:]
        for j in range(len(line)):
            line[j] = source[np.uintp(columns[j])] - halves[i] - others[j]
        line[0] += ridge[rows[i]] + damping * (abs(line[0]) + typical)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _optimise_pairs(
    gram: Matrix, diagonal: Matrix, ridge: Floats, sign: Floats, beta: Floats, gradient: Matrix, n_steps: int
) -> None:
    """Move weight from one row to another, chosen by the second-order rule of Fan, Chen and Lin (2005).

    A search for the largest float does not vectorise, so each is turned into an integer whose low bits are its row.
    """
    single, integer, barred = np.float32, np.int32, np.float32(1e18)
    n_rows = len(beta)
    row_bits = integer(2 ** int(np.log2(n_rows) + 1) - 1)
    value_bits = integer(~row_bits)
    min_curvature = single(1e-6 * np.median(diagonal) + 1e-30)
    cannot_rise = ((beta == 0) & (sign <= 0)).astype(single) * barred
    cannot_fall = ((beta == 0) & (sign >= 0)).astype(single) * barred
    up, down, moved, shift = 0, 0, single(0), single(1)
    for steps_left in range(n_steps, -1, -1):
        of_up, of_down, best = gram[up], gram[down], integer(0)
        for row in range(n_rows):
            gradient[row] += moved * single(of_up[row] - of_down[row]) - shift
            key = single(-gradient[row] - cannot_rise[row]).view(integer)
            best = max(best, integer((key & value_bits) | integer(row)))
        if best == 0 or steps_left == 0:
            return
        up = int(best & row_bits)
        of_up, lowest, own, best = gram[up], gradient[up], diagonal[up], integer(0)
        for row in range(n_rows):
            slope = gradient[row] - lowest - cannot_fall[row]
            curvature = abs(own + diagonal[row] - single(2) * single(of_up[row])) + min_curvature
            key = single(slope * abs(slope) / curvature).view(integer)
            best = max(best, integer((key & value_bits) | integer(row)))
        down = int(best & row_bits)
        slope = gradient[down] - lowest
        if slope <= 0 or cannot_fall[down]:
            return
        amount = slope / (abs(own + diagonal[down] - 2 * of_up[down]) + min_curvature)
        amount = min(amount, -beta[up]) if sign[up] < 0 else amount
        amount = min(amount, beta[down]) if sign[down] > 0 else amount
        for row, change in ((up, amount), (down, -amount)):
            beta[row] += change
            gradient[row] += ridge[row] * change
            cannot_rise[row] = barred if beta[row] == 0 and sign[row] < 0 else 0
            cannot_fall[row] = barred if beta[row] == 0 and sign[row] > 0 else 0
        # The shift keeps the gradient near zero, where float32 is finest, and the next row to rise below zero.
        moved, shift = single(amount), single(gradient[down] + amount * (of_up[down] - gram[down, down]) + slope)
