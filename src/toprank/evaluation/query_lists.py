"""The ranked lists of many queries, for metrics that are computed on each query."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError
from toprank.evaluation.tally import Counts, check_scores, score_levels
from toprank.evaluation.targets import check_grades, check_weights, order_codes, query_numbers


class QueryLists:
    """All rows, sorted by query and then by falling score. A run is the rows of one query that tie in score."""

    def __init__(
        self, y: ArrayLike, scores: ArrayLike, qid: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> None:
        grades = check_grades(y)
        levels = score_levels(check_scores(scores, grades))
        queries = query_numbers(qid, len(grades))
        keys = queries * len(grades) + levels
        order = np.argsort(keys)
        self.grades, self.queries, self._keys = grades[order], queries[order], keys[order]
        self._weights = check_weights(sample_weight, len(grades))[order]
        self._query_start = _extents(self.queries)[0]
        self._run_start, self._run_stop = _extents(self._keys)

    def ndcg(self, gains: Counts, k: float) -> float:
        positions = np.arange(len(gains)) - self._query_start
        discounts = (positions < k) / np.log2(positions + 2)
        shared = _sums(discounts, self._run_start, self._run_stop) / (self._run_stop - self._run_start)
        ideal = np.argsort(self.queries * len(gains) - order_codes(self.grades))
        return self._mean_ratio(gains * shared, gains[ideal] * discounts)

    def mean_average_precision(self, relevant: NDArray[np.bool_]) -> float:
        precisions = _sums(relevant, self._query_start, self._run_stop) / (self._run_stop - self._query_start)
        return self._mean_ratio(precisions * relevant, relevant)

    def pairwise_accuracy(self) -> float:
        """Each pair is counted at the highest bit in which its two grade codes differ."""
        codes, right, total = order_codes(self.grades), 0.0, 0.0
        for bit in range(int(codes.max()).bit_length()):
            blocks = self.queries * len(codes) + (codes >> (bit + 1))
            order = np.argsort(blocks, kind="stable")
            higher = self._weights[order] * ((codes[order] >> bit) & 1)
            lower = self._weights[order] - higher
            start, stop = _extents(blocks[order])
            run_start, run_stop = _extents(blocks[order], self._keys[order])
            right += float(higher @ (_sums(lower, run_start, stop) - _sums(lower, run_start, run_stop) / 2))
            total += float(higher @ _sums(lower, start, stop))
        if not total > 0:
            raise InputError("No query has two rows of different grades, so there is no order to judge.")
        return right / total

    def _mean_ratio(self, reached: Counts, possible: NDArray[np.bool_] | Counts) -> float:
        """The mean, over the queries in which anything is possible, of the ratio of the two sums."""
        reached_sums, possible_sums = np.bincount(self.queries, reached), np.bincount(self.queries, possible)
        counted = possible_sums > 0
        if not counted.any():
            raise InputError("No query has a relevant row, so there is no order to judge.")
        return float(np.mean(reached_sums[counted] / possible_sums[counted]))


def _extents(*keys: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each row, where the stretch of rows with the same keys starts and stops."""
    edges = np.flatnonzero(np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0), True])
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def _sums(values: NDArray[np.bool_] | Counts, start: NDArray[np.intp], stop: NDArray[np.intp]) -> Counts:
    running = np.r_[0.0, np.cumsum(values)]
    return np.asarray(running[stop] - running[start])
