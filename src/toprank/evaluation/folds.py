"""Cross-validation folds that never split a group."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from toprank.errors import InputError


def grouped_folds(groups: ArrayLike, y: ArrayLike, n_folds: int = 5, seed: int = 0) -> NDArray[np.intp]:
    """Give each row a fold number in `range(n_folds)`.

    Rows of one group share a fold, and each class of `y` is spread over the folds as evenly as the groups allow.
    No fold is empty. A class that lies in fewer groups than there are folds is missing from some of them.

    Parameters
    ----------
    groups : array-like of shape (n_samples,)
        The group of each row.
    y : array-like of shape (n_samples,)
        The classes to stratify by.
    n_folds : int, default=5
        From 2 to the number of groups.
    seed : int, default=0
        Seeds the order of the groups.

    Returns
    -------
    ndarray of int, shape (n_samples,)

    Examples
    --------
    >>> from toprank.evaluation.folds import grouped_folds
    >>> grouped_folds(["a", "a", "b", "b"], [0, 1, 0, 1], n_folds=2).tolist()
    [0, 0, 1, 1]
    """
    group_names, group_of_row = np.unique(np.asarray(groups), return_inverse=True)
    classes, class_of_row = np.unique(np.asarray(y), return_inverse=True)
    if group_of_row.ndim != 1 or group_of_row.shape != class_of_row.shape:
        raise InputError(f"Give one group and one label a row. Got shapes {group_of_row.shape}, {class_of_row.shape}.")
    if not 2 <= n_folds <= len(group_names):
        raise InputError(f"The number of folds must be from 2 to that of groups, {len(group_names)}. Got {n_folds}.")

    cells = np.bincount(group_of_row * len(classes) + class_of_row, minlength=len(group_names) * len(classes))
    counts = cells.reshape(len(group_names), len(classes))
    shares = counts / counts.sum(axis=0)
    shuffled = np.random.default_rng(seed).permutation(len(group_names))
    hardest_first = shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]

    filled = np.zeros((n_folds, len(classes)))
    fold_of_group = np.empty(len(group_names), dtype=np.intp)
    for placed, group in enumerate(hardest_first):
        # The fold with least of this group's classes is the one where it adds least to the squared imbalance.
        fold = placed if placed < n_folds else (filled @ shares[group]).argmin()
        filled[fold] += shares[group]
        fold_of_group[group] = fold
    return fold_of_group[group_of_row]
