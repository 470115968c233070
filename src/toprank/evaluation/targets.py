"""Labels, relevance grades, query ids and sample weights, read alike by the rankers and the metrics."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError

POSITIVE_WORDS = {"1", "1.0", "+1", "pos", "positive", "relevant", "t", "true", "y", "yes"}


def positive_label(labels: NDArray[Any], classes: NDArray[Any], pos_label: Any) -> Any:
    """Which of the two sorted `classes` belongs on top: `pos_label`, or else the larger.

    The alphabet says nothing about meaning, so a word that wins by it is refused if it is also the common class.
    """
    first, last = classes.tolist()
    if pos_label is not None:
        if pos_label not in (first, last):
            raise InputError(f"pos_label must be one of the labels {[first, last]}. Got {pos_label!r}.")
        return pos_label
    if isinstance(last, str) and last.strip().lower() not in POSITIVE_WORDS:
        share = np.mean(labels == last)
        if share > 0.5:
            raise InputError(
                f"Say which class belongs on top: pos_label={first!r} or pos_label={last!r}. The default is the last "
                f"in sorted order, {last!r}, but that is the majority ({share:.0%} of the rows)."
            )
    return last


def check_grades(y: Any) -> NDArray[np.float64]:
    """Relevance grades as numbers. An ordered pandas Categorical gives 0, 1, 2 and so on."""
    if getattr(getattr(y, "dtype", None), "ordered", False):
        codes = np.asarray(getattr(y, "cat", y).codes)
        y = np.where(codes < 0, np.nan, codes)
    grades = np.asarray(y)
    if grades.dtype.kind == "c":
        raise InputError("Complex data not supported: the grades in y must have an order.")
    if grades.dtype.kind not in "biuf" and not all_are(grades.ravel(), Real | np.bool_):
        raise InputError(
            "Unknown label type: the grades in y must be numbers, with none missing. Words have no order, so give "
            "them one with pandas.Categorical(y, categories=[worst, ..., best], ordered=True)."
        )
    grades = grades.astype(np.float64, copy=False)
    if not np.isfinite(grades).all():
        raise InputError("The grades in y contain NaN or infinity. Leave those rows out.")
    return grades


def query_numbers(qid: ArrayLike | None, n_rows: int) -> NDArray[np.intp]:
    """A small whole number for each row's query. Without `qid`, all rows are one query."""
    if qid is None:
        return np.zeros(n_rows, np.intp)
    ids = np.asarray(qid)
    if ids.shape != (n_rows,):
        raise InputError(
            f"qid needs one query id for each of the {n_rows} rows. Got shape {ids.shape}. "
            "For a list of query sizes, pass qid=np.repeat(np.arange(len(sizes)), sizes)."
        )
    if not (all_are(ids, str) or all_are(ids, Real) if ids.dtype == object else (ids == ids).all()):
        raise InputError("qid must be all text or all numbers, with no None or NaN. Leave those rows out.")
    return order_codes(ids)


def order_codes(values: NDArray[Any]) -> NDArray[np.intp]:
    """Whole numbers from 0 to below `len(values)`, in the order of the values and equal where those are."""
    if values.dtype.kind in "iuf" and len(values):
        low = values.min()
        # Small whole numbers need no sort.
        if max(-float(low), float(values.max())) < 2**52 and float(values.max()) - float(low) < len(values):
            codes = values.astype(np.intp)
            if (codes == values).all():
                return codes - int(low)
    return np.unique(values, return_inverse=True)[1]


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight needs one value for each of the {n_rows} rows. Got shape {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give some rows of each class a weight above zero.")
    return weights


def require_qid(estimator: Any, qid: ArrayLike | None) -> None:
    """Refuse to score a ranker that was trained within queries as if all rows were one query."""
    if qid is None and getattr(estimator, "n_queries_", 1) > 1:
        raise InputError(
            "This ranker was fitted with qid, so its score needs qid too. Inside Pipeline, GridSearchCV or "
            "cross_validate, first call sklearn.set_config(enable_metadata_routing=True)."
        )


def all_are(values: NDArray[Any], kind: Any) -> bool:
    """Whether every value is of this type, and none is NaN."""
    return all(isinstance(value, kind) and value == value for value in set(values.tolist()))
