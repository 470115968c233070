"""RankSVM's loss over the pairs of one query with different grades. No pair is ever stored.

Rows are sorted by query and then by grade. A long query is halved at a change of grade, again and again. The pairs
across each cut are a binary problem, which `PairLoss` sums from prefix sums. What is left are segments of bounded
length, where a vectorised double loop is faster than any sort. Time and memory are O(n log n) at worst.

A long query with few grades is summed faster still on a grid of scores, under the same bound as in `PairLoss`.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from toprank.errors import InputError
from toprank.rankers._arrays import BLOCK_SIZE, as_dense, slices
from toprank.rankers._pair_loss import PairLoss, allowed_error
from toprank.rankers._problem import Classes, Floats, Indices, Matrix
from toprank.rankers._query_loops import multiply_segments, sum_on_grids, sum_segments
from toprank.rankers._spaces import Loss

MAX_SEGMENT = 1_500
NO_WIDTH = 1e300
"""The squared hinge is a smoothed hinge that never turns linear."""


@dataclass
class Cut:
    """The pairs between the lower and the higher grades of some sorted rows."""

    query: int
    rows: slice
    n_lower: int
    weights: Floats

    @cached_property
    def classes(self) -> Classes:
        return Classes(np.arange(len(self.weights)) >= self.n_lower, self.weights)

    @cached_property
    def share(self) -> float:
        """Of the weight of all pairs."""
        return float(self.weights[: self.n_lower].sum() * self.weights[self.n_lower :].sum())


class Queries:
    """The pairs to be ordered. Sorted row i is compared directly with the sorted rows `first[i]:stop[i]`."""

    def __init__(self, queries: Indices, grades: Indices, weights: Floats) -> None:
        self.n_rows = len(weights)
        keys = queries * (int(grades.max()) + 1) + grades
        keys[weights == 0] = -1
        self.order = np.argsort(keys)[self.n_rows - np.count_nonzero(weights) :]
        self.query_edges, self.grade_edges = _edges(queries[self.order]), _edges(keys[self.order])
        if len(self.query_edges) == len(self.grade_edges):
            raise InputError(
                "No query has rows of two different grades and of weight above zero, so each has only one class and "
                "there is no order to learn. Check y and qid."
            )
        self.weights = weights[self.order] / weights.max()
        self._query_of_grade = np.searchsorted(self.query_edges, self.grade_edges[:-1], side="right") - 1
        of_grades = np.add.reduceat(self.weights, self.grade_edges[:-1])
        of_others = np.bincount(self._query_of_grade, of_grades)[self._query_of_grade] - of_grades
        # The products of the weights of all pairs add up to 1.
        unit = np.sqrt(of_grades @ of_others / 2)
        self.weights, self._partner_weights = self.weights / unit, of_others / unit

        self.first = np.repeat(self.query_edges[:-1], np.diff(self.query_edges))
        self.stop = np.repeat(self.grade_edges[:-1], np.diff(self.grade_edges))
        self.grades_of_queries = np.searchsorted(self.grade_edges, self.query_edges)
        self._fineness = 0.5
        self.cuts: list[Cut] = []
        for query in np.flatnonzero(np.diff(self.query_edges) > MAX_SEGMENT).tolist():
            self._halve(query, *self.query_edges[query : query + 2])

    def loss(self, scores: Floats, width: float | None, slack: float) -> "QueryLoss":
        """The loss on the coarsest grid whose error is within a share `slack` of it, or else the exact loss."""
        slack = allowed_error(slack, width)
        for _ in range(3):
            loss = QueryLoss(self, scores, width, self._fineness * np.sqrt(slack))
            if loss.error <= 0:
                return loss
            # The error falls with the square of the cell. The next call starts from the cell that would have done here.
            room = slack * loss.value / loss.error
            self._fineness = float(np.clip(0.8 * self._fineness * np.sqrt(max(room, 0)), 0.01, 1))
            if room >= 1:
                return loss
        return QueryLoss(self, scores, width, 0.0)

    def margin(self, scores: Floats) -> float:
        """The least amount by which a row scores above a row of the next lower grade in its query."""
        ranked, starts = scores[self.order], self.grade_edges[:-1]
        steps = np.minimum.reduceat(ranked, starts)[1:] - np.maximum.reduceat(ranked, starts)[:-1]
        return float(steps[np.diff(self._query_of_grade) == 0].min())

    def row_shares(self) -> Floats:
        """The share of all pairs that each row is in."""
        return self.unsorted(self.weights * np.repeat(self._partner_weights, np.diff(self.grade_edges)))

    def unsorted(self, values: Floats) -> Floats:
        by_row = np.zeros(self.n_rows)
        by_row[self.order] = values
        return by_row

    def _halve(self, query: int, start: int, stop: int) -> None:
        self.first[start:stop] = start
        inner = self.grade_edges[slice(*np.searchsorted(self.grade_edges, [start + 1, stop]))]
        if stop - start > MAX_SEGMENT and len(inner):
            middle = inner[np.abs(inner - (start + stop) / 2).argmin()]
            self.cuts.append(Cut(query, slice(start, stop), middle - start, self.weights[start:stop]))
            self._halve(query, start, middle)
            self._halve(query, middle, stop)


class QueryLoss(Loss):
    """As `PairLoss`, over the pairs of `Queries`. Grids have cells of size `cell`, and 0 means none."""

    def __init__(self, queries: Queries, scores: Floats, width: float | None, cell: float) -> None:
        self._queries, self._width, self._given_scores = queries, width, scores
        scores, scale = scores.take(queries.order), 2.0 if width is None else 1 / width
        slope, self._degrees, sums = np.zeros(len(scores)), np.zeros(len(scores)), np.zeros(4)
        terms = scores, queries.weights, width or NO_WIDTH, scale
        done = sum_on_grids(*terms, queries.grade_edges, queries.grades_of_queries, cell, slope, self._degrees, sums)
        self._segments = *terms, queries.first, queries.stop
        sum_segments(*self._segments, queries.query_edges, done, slope, self._degrees, sums)
        self.value, self.hinge, self.multiplier_sum, self.error = sums.tolist()
        self._cuts = [
            (cut, PairLoss(cut.classes, scores[cut.rows], width)) for cut in queries.cuts if not done[cut.query]
        ]
        for cut, loss in self._cuts:
            self.value += cut.share * loss.value
            self.hinge += cut.share * loss.hinge
            self.multiplier_sum += cut.share * loss.multiplier_sum
            slope[cut.rows] += cut.share * loss.slope
        self.slope = queries.unsorted(slope)
        n_active = int(np.count_nonzero(self._degrees)) + sum(loss.n_active for _, loss in self._cuts)
        self.n_active = min(n_active, len(slope))

    def diagonal(self) -> Floats:
        diagonal = self._degrees.copy()
        for cut, loss in self._cuts:
            diagonal[cut.rows] += cut.share * loss.diagonal()
        return self._queries.unsorted(diagonal)

    def curvature(self) -> "QueryCurvature":
        return QueryCurvature(QueryLoss(self._queries, self._given_scores, self._width, 0.0))

    def partners(self, rows: Indices, weights: Floats) -> Indices:
        queries = self._queries
        places = np.empty(queries.n_rows, np.intp)
        places[queries.order] = np.arange(len(queries.order))
        query = np.searchsorted(queries.query_edges, places[rows], side="right") - 1
        start, stop = queries.query_edges[query], queries.query_edges[query + 1]
        running = np.r_[0, np.cumsum(np.maximum(weights[queries.order], 0))]
        drawn = np.random.default_rng(0).uniform(running[start], running[stop])
        return np.asarray(queries.order[np.clip(np.searchsorted(running, drawn) - 1, start, stop - 1)])


class QueryCurvature:
    """The Laplacian of the graph of the pairs at which an exact `QueryLoss` is curved."""

    def __init__(self, loss: QueryLoss) -> None:
        self._segments = loss._segments
        self._cuts = [(cut, part.curvature()) for cut, part in loss._cuts]
        active = loss._degrees > 0
        for cut, curvature in self._cuts:
            active[cut.rows][curvature.rows] = True
        self.rows = loss._queries.order[active]
        self._places = np.where(active, np.cumsum(active) - 1, -1)

    def times(self, block: Floats) -> Floats:
        product = np.zeros(block.shape)
        multiply_segments(*self._segments, self._places, np.ascontiguousarray(block), product)
        for cut, curvature in self._cuts:
            places = self._places[cut.rows][curvature.rows]
            product[places] += cut.share * curvature.times(block[places])
        return product

    def quadratic_form(self, features: Matrix) -> Floats:
        blocks = slices(features.shape[1], 32 * BLOCK_SIZE // len(self.rows))
        return np.hstack([features.T @ self.times(as_dense(features[:, columns])) for columns in blocks])


def _edges(keys: Indices) -> Indices:
    """Where each stretch of equal keys starts, and the end of the last."""
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
