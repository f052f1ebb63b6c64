"""Dividing a matrix's rows between training and testing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.callback.base import NUMBER, count
from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError

RowIndices = NDArray[np.intp]
Fold = tuple[RowIndices, RowIndices]  # training rows, test rows


def query_of_rows(matrix: DMatrix) -> RowIndices | None:
    """Each row's query, numbered from 0, if the matrix has queries."""
    starts = matrix.info.group_starts
    return None if starts is None else np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take(matrix: DMatrix, rows: RowIndices) -> DMatrix:
    """The given rows as a matrix. If there are queries, `rows` must hold whole ones."""
    queries = query_of_rows(matrix)
    if queries is None:
        return matrix.slice(rows)
    kept, firsts, which, sizes = np.unique(
        queries[rows], return_index=True, return_inverse=True, return_counts=True
    )
    if (sizes != np.bincount(queries)[kept]).any():
        raise XGBoostError("A fold cuts through a query. Use a splitter that keeps groups whole, or `nfold`.")
    # A query's rows must stay together, so each moves up to its query's first.
    return matrix.slice(rows[np.argsort(firsts[which], kind="stable")], allow_groups=True)


def hold_out(matrix: DMatrix, fraction: float, seed: int, stratified: bool) -> Fold:
    """Set aside `fraction` of the queries, of each class, or of the rows. No class is set aside whole."""
    if not isinstance(fraction, NUMBER) or not 0 < float(fraction) < 1:
        raise XGBoostError(f"`validation_fraction` must lie between 0 and 1, not {fraction!r}.")
    queries = query_of_rows(matrix)
    n_units = matrix.num_row() if queries is None else int(queries[-1]) + 1
    order = np.random.default_rng(seed % 2**64).permutation(n_units)
    strata = [order]
    if stratified and queries is None:
        classes = _classes(matrix)[order]
        strata = np.split(order[np.argsort(classes, kind="stable")], np.cumsum(np.bincount(classes))[:-1])
    held = np.zeros(n_units, bool)
    for stratum in strata:
        held[stratum[: min(max(round(fraction * len(stratum)), 1), len(stratum) - 1)]] = True
    if not held.any():
        raise XGBoostError("There are too few samples to spare any for `validation_fraction`.")
    if queries is not None:
        held = held[queries]
    return np.flatnonzero(~held), np.flatnonzero(held)


def make_folds(
    matrix: DMatrix, folds: Any, *, nfold: int, stratified: bool, shuffle: bool, seed: int, groups: Any
) -> list[Fold]:
    n_rows = matrix.num_row()
    units = query_of_rows(matrix) if groups is None else _numbered(groups, n_rows)
    if folds is None and not stratified:
        folds = _even_folds(np.arange(n_rows) if units is None else units, nfold, shuffle, seed)
    elif folds is None:
        from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

        kind = StratifiedKFold if units is None else StratifiedGroupKFold
        splitter = kind(count("nfold", nfold, 2), shuffle=shuffle, random_state=seed if shuffle else None)
        folds = splitter.split(np.empty((n_rows, 0)), _classes(matrix), units)
    elif hasattr(folds, "split"):
        labels = matrix.get_label()
        folds = folds.split(np.empty((n_rows, 0)), labels if len(labels) else None, units)
    try:
        pairs = [(training, test) for training, test in folds]
    except (TypeError, ValueError) as error:
        raise XGBoostError(
            f"`folds` must be a splitter or a list of (training rows, test rows): {error}"
        ) from error
    if not pairs:
        raise XGBoostError("`folds` is empty. A generator can be used only once.")
    return [(_rows(training, n_rows), _rows(test, n_rows)) for training, test in pairs]


def _even_folds(units: RowIndices, nfold: int, shuffle: bool, seed: int) -> list[Fold]:
    """XGBoost's folds, drawn from a private copy of the generator that it seeds globally."""
    n_units = int(units.max(initial=-1)) + 1
    if count("nfold", nfold, 2) > n_units:
        raise XGBoostError(f"`nfold` is {nfold}, but there are only {n_units} rows or groups.")
    order = np.random.RandomState(seed).permutation(n_units) if shuffle else np.arange(n_units)
    fold_of_unit = np.empty(n_units, np.intp)
    for fold, members in enumerate(np.array_split(order, nfold)):
        fold_of_unit[members] = fold
    fold_of_row = fold_of_unit[units]
    return [(np.flatnonzero(fold_of_row != i), np.flatnonzero(fold_of_row == i)) for i in range(nfold)]


def _classes(matrix: DMatrix) -> RowIndices:
    labels = matrix.info.label
    if labels is None or labels.shape[1] != 1 or (labels != np.floor(labels)).any():
        raise XGBoostError("`stratified` needs one column of class labels.")
    return np.unique(labels[:, 0], return_inverse=True)[1]


def _numbered(groups: Any, n_rows: int) -> RowIndices:
    ids = np.asarray(groups)
    if ids.shape != (n_rows,):
        raise XGBoostError(f"`groups` needs one id for each of the {n_rows} rows, but has shape {ids.shape}.")
    try:
        return np.unique(ids, return_inverse=True)[1]
    except TypeError:
        raise XGBoostError("`groups` has missing ids, or ids of several types.") from None


def _rows(given: Any, n_rows: int) -> RowIndices:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if (
        rows.ndim != 1
        or rows.dtype.kind not in "iu"
        or not len(rows)
        or rows.min() < 0
        or rows.max() >= n_rows
    ):
        raise XGBoostError(f"Each side of a fold in `folds` must list row numbers from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)
