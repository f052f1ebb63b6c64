"""Dividing rows between training and testing. A *unit* is a row, or a group of rows that must stay together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.core import DMatrix
from hornbeam.errors import XGBoostError
from hornbeam.params.kinds import NUMBER, checked_count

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
    # A query's rows must be adjacent, so they are gathered at the place of its first row.
    return matrix.slice(rows[np.argsort(firsts[which], kind="stable")], allow_groups=True)


def hold_out(units: RowIndices, fraction: float, seed: int, labels: NDArray[Any] | None = None) -> Fold:
    """Sets aside `fraction` of the units, which are numbered from 0 and given for each row.

    With `labels`, each unit must be one row. That share of each class is then set aside, but never all of it.
    """
    if not isinstance(fraction, NUMBER) or not 0 < float(fraction) < 1:
        raise XGBoostError(f"`validation_fraction` must lie between 0 and 1, not {fraction!r}.")
    n_units = int(units.max(initial=-1)) + 1
    order = np.random.default_rng(seed % 2**64).permutation(n_units)
    strata = [order]
    if labels is not None:
        classes = _classes(labels)[order]
        strata = np.split(order[np.argsort(classes, kind="stable")], np.cumsum(np.bincount(classes))[:-1])
    held = np.zeros(n_units, bool)
    for stratum in strata:
        held[stratum[: min(max(round(fraction * len(stratum)), 1), len(stratum) - 1)]] = True
    if not held.any():
        raise XGBoostError("There are too few samples to spare any for `validation_fraction`.")
    return np.flatnonzero(~held[units]), np.flatnonzero(held[units])


def k_folds(
    n_rows: int, n_folds: int, seed: int, shuffle: bool, units: RowIndices | None, labels: NDArray[Any] | None
) -> list[Fold]:
    """Folds that keep any `units` whole and, with `labels`, have equal shares of each class."""
    if labels is None:
        return given_folds(
            _even_folds(np.arange(n_rows) if units is None else units, n_folds, shuffle, seed), n_rows
        )
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

    kind = StratifiedKFold if units is None else StratifiedGroupKFold
    n_folds = checked_count("nfold", n_folds, 2)
    splitter = kind(n_folds, shuffle=shuffle, random_state=seed if shuffle else None)
    return given_folds(splitter, n_rows, units, _classes(labels))


def given_folds(folds: Any, n_rows: int, units: RowIndices | None = None, labels: Any = None) -> list[Fold]:
    """The checked folds of a scikit-learn splitter, or of a list of (training rows, test rows)."""
    if hasattr(folds, "split"):
        folds = folds.split(np.empty((n_rows, 0)), labels, units)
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
    """The folds that XGBoost's `cv` draws. It seeds NumPy's global generator; this seeds a private one."""
    n_units = int(units.max(initial=-1)) + 1
    if checked_count("nfold", nfold, 2) > n_units:
        raise XGBoostError(f"`nfold` is {nfold}, but there are only {n_units} rows or groups.")
    order = np.random.RandomState(seed).permutation(n_units) if shuffle else np.arange(n_units)
    fold_of_unit = np.empty(n_units, np.intp)
    for fold, members in enumerate(np.array_split(order, nfold)):
        fold_of_unit[members] = fold
    fold_of_row = fold_of_unit[units]
    return [(np.flatnonzero(fold_of_row != i), np.flatnonzero(fold_of_row == i)) for i in range(nfold)]


def _classes(labels: NDArray[Any]) -> RowIndices:
    if labels.ndim != 1 or not len(labels) or (labels != np.floor(labels)).any():
        raise XGBoostError("`stratified` needs one column of class labels.")
    return np.unique(labels, return_inverse=True)[1]


def units_of_groups(groups: Any, n_rows: int, kept: RowIndices | slice = slice(None)) -> RowIndices:
    """Numbers the groups of the `kept` rows from 0, given an id of any type for every row."""
    ids = np.asarray(groups)
    if ids.shape != (n_rows,):
        raise XGBoostError(f"`groups` needs one id for each of the {n_rows} rows, but has shape {ids.shape}.")
    try:
        return np.unique(ids[kept], return_inverse=True)[1]
    except TypeError:
        raise XGBoostError("`groups` has missing ids, or ids of several types.") from None


def _rows(given: Any, n_rows: int) -> RowIndices:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    is_list = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows)
    if not is_list or rows.min() < 0 or rows.max() >= n_rows:
        raise XGBoostError(f"Each side of a fold in `folds` must list row numbers from 0 to {n_rows - 1}.")
    return rows.astype(np.intp, copy=False)
