"""How training met zero in each column, so that sparse and dense forms of the same rows score alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import CategoryColumn, is_missing
from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable
from hornbeam.model.schema import ABSENT_IS_ZERO, ZERO_AS_GIVEN, ZERO_IS_MISSING, ColumnCategories

RowMask = NDArray[np.bool_] | None  # the rows of non-zero weight; None for all
_BLOCK = 2**18  # values at a time, which bounds the temporaries


def learn_zero_rules(
    features: Features, rows: RowMask, missing: float, categories: dict[int, ColumnCategories]
) -> NDArray[np.uint8] | None:
    if missing == 0:
        return None  # a zero and an absent entry already mean the same
    rules = np.full(features.n_features, ZERO_AS_GIVEN, np.uint8)
    values = features.values
    if isinstance(values, SparseTable):
        absent, zero, stored_missing = _survey_sparse(values, features.n_features, rows, missing)
        rules[absent & ~zero] = ZERO_IS_MISSING
        rules[~absent & ~stored_missing] = ABSENT_IS_ZERO
    elif isinstance(values, list):
        for index, column in enumerate(values):
            if not isinstance(column, CategoryColumn) and not _has_missing(column[:, None], rows, missing)[0]:
                rules[index] = ABSENT_IS_ZERO
    else:
        rules[~_has_missing(values, rows, missing)] = ABSENT_IS_ZERO
    for index in categories:
        # A code of zero that training never met is unseen, and so missing without any rule.
        if rules[index] == ZERO_IS_MISSING:
            rules[index] = ZERO_AS_GIVEN
    return rules if rules.any() else None


def extend_zero_rules(
    rules: NDArray[np.uint8] | None, features: Features, rows: RowMask, missing: float
) -> NDArray[np.uint8] | None:
    """`rules` itself, unless sparse data stores a zero where zero has so far meant missing."""
    if rules is None or missing == 0 or not isinstance(features.values, SparseTable):
        return rules
    _, zero, _ = _survey_sparse(features.values, len(rules), rows, missing)
    contradicted = zero & (rules == ZERO_IS_MISSING)
    return np.where(contradicted, np.uint8(ZERO_AS_GIVEN), rules) if contradicted.any() else rules


def _has_missing(matrix: NDArray[Any], rows: RowMask, missing: float) -> NDArray[np.bool_]:
    found = np.zeros(matrix.shape[1], bool)
    only_nan = missing != missing
    if only_nan and matrix.dtype.kind != "f":
        return found
    step = max(_BLOCK // max(matrix.shape[1], 1), 64)
    for start in range(0, len(matrix), step):
        flags = is_missing(matrix[start : start + step], missing)
        if flags.any():
            found |= (flags if rows is None else flags[rows[start : start + step]]).any(axis=0)
            if found.all():
                break
    return found


def _survey_sparse(
    table: SparseTable, n_features: int, rows: RowMask, missing: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[np.bool_]]:
    """Which columns have an absent entry, a stored zero, and a stored missing value."""
    zero, stored_missing = np.zeros((2, n_features), bool)
    counts = np.zeros(n_features, np.int64)
    for columns, values in _entries(table, rows, max(_BLOCK, n_features)):
        counts += np.bincount(columns, minlength=n_features)
        zero[columns[values == 0]] = True
        stored_missing[columns[is_missing(values, missing)]] = True
    return counts < (table.n_rows if rows is None else rows.sum()), zero, stored_missing


def _entries(
    table: SparseTable, rows: RowMask, step: int
) -> Iterator[tuple[NDArray[np.int32], NDArray[Any]]]:
    counted = None if rows is None else np.repeat(rows, np.diff(table.row_starts))
    for start in range(0, len(table.columns), step):
        block = slice(start, start + step)
        kept = slice(None) if counted is None else counted[block]
        yield table.columns[block][kept], table.values[block][kept]
