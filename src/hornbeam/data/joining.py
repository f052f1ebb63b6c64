"""Cutting features into batches of rows, and joining batches together."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.columns import (
    CategoryColumn,
    Column,
    ColumnError,
    as_numbers,
    is_large,
    joined_values,
    naming_column,
    unrounded,
)
from hornbeam.data.features import Features
from hornbeam.data.table import SparseTable
from hornbeam.data.times import is_empty, joined_time_kinds
from hornbeam.errors import XGBoostError
from hornbeam.numerics.integers import ceil_div


def arrays_of(features: Features) -> list[NDArray[Any]]:
    arrays: list[NDArray[Any]] = []
    features.map_arrays(arrays.append)
    return arrays


def rows_between(features: Features, start: int, stop: int) -> Features:
    """Some rows, which share the features' memory."""
    if isinstance(features.values, SparseTable):
        return replace(features, values=features.values.between(start, stop), n_rows=stop - start)
    return replace(features.map_arrays(lambda array: array[start:stop]), n_rows=stop - start)


def as_sparse(features: Features) -> Features:
    """Converts dense features to sparse, storing every cell so that a zero stays a value and NaN stays missing."""
    values, n_rows, width = features.values, features.n_rows, features.n_features
    if isinstance(values, SparseTable):
        return features
    if features.time_kinds or (isinstance(values, list) and CategoryColumn in map(type, values)):
        raise XGBoostError("Sparse batches cannot be mixed with batches that hold categories or dates.")
    matrix: Any = np.column_stack(values) if isinstance(values, list) else values  # type: ignore[arg-type]
    stored = np.ascontiguousarray(matrix, np.result_type(matrix, np.float32)).reshape(-1)
    columns = np.tile(np.arange(width, dtype=np.int32), n_rows)
    table = SparseTable(np.arange(n_rows + 1, dtype=np.int64) * width, columns, stored, n_rows)
    return replace(features, values=table, time_kinds=None)


def evened(batches: Iterable[Features], most_bytes: int) -> Iterator[Features]:
    """Yields the same rows in batches of up to about `most_bytes`: large ones are cut, and small ones joined."""
    waiting: list[Features] = []
    n_waiting = 0
    for features in batches:
        size = _working_bytes(features)
        small = size < most_bytes // 8
        if small:
            waiting.append(features.copy())  # the iterator may reuse its buffer
            n_waiting += size + 256 * len(arrays_of(features))
        if waiting and (not small or n_waiting >= most_bytes // 2):
            yield joined(waiting)
            waiting, n_waiting = [], 0
        if not small:
            bounds = np.linspace(0, features.n_rows, ceil_div(size, most_bytes) + 1).astype(np.int64)
            for start, stop in pairwise(np.unique(bounds).tolist()):
                yield rows_between(features, start, stop)
        del features
    if waiting:
        yield joined(waiting)


def _working_bytes(features: Features) -> int:
    """Estimates the memory that working on a batch takes, from its shape and not from its dtypes."""
    table = features.values
    if isinstance(table, SparseTable):
        return 8 * table.n_rows + 16 * len(table.values)
    return 4 * features.n_rows * max(features.n_features, 4)


def joined(parts: Sequence[Features]) -> Features:
    """Concatenates the parts' rows. The parts must be all sparse, or all dense and of one width."""
    first, n_rows = parts[0], sum(part.n_rows for part in parts)
    if len(parts) == 1:
        return first
    contents: list[Any] = [part.values for part in parts]
    spellings = list({part.types for part in parts})
    categorical = {index for types in spellings for index, kind in enumerate(types or ()) if kind == "c"}
    time_kinds = joined_time_kinds(parts, is_empty)
    values: Any
    if isinstance(first.values, SparseTable):
        lengths = np.concatenate([[0], *(np.diff(table.row_starts) for table in contents)])
        columns = np.concatenate([table.columns for table in contents])
        stored = np.concatenate([table.values for table in contents])
        values = SparseTable(np.cumsum(lengths), columns, stored, n_rows)
    elif all(isinstance(each, np.ndarray) for each in contents):
        values = np.concatenate(contents)
    else:
        values = []
        for index in range(first.n_features):
            with naming_column(index, first.names):
                values.append(_joined_column(parts, index))
        if len(spellings) > 1:
            categorical = {index for index in categorical if not _only_empty_says_category(parts, index)}
    types = joined_types(spellings, categorical)
    n_features = max(part.n_features for part in parts)
    return replace(
        first, values=values, n_rows=n_rows, n_features=n_features, types=types, time_kinds=time_kinds
    )


def joined_types(
    each: Sequence[tuple[str, ...] | None], categorical: Container[int]
) -> tuple[str, ...] | None:
    """Merges the batches' feature types. A numeric column on which they disagree is "float", as in one frame."""
    columns = (set(kinds) - {"c"} for kinds in zip(*{types for types in each if types}, strict=True))
    merged = (
        "c" if i in categorical else kinds.pop() if len(kinds) == 1 else "float"
        for i, kinds in enumerate(columns)
    )
    return tuple(merged) or None


def _only_empty_says_category(parts: Sequence[Features], index: int) -> bool:
    """Whether the column has values, but has type "c" only in batches where it is all null and looks like text."""
    says = [part.types is not None and part.types[index] == "c" for part in parts]
    columns = [part.column(index) for part in parts]
    return (
        any(says)
        and all(_is_empty(column) for column, said in zip(columns, says, strict=True) if said)
        and not all(map(_is_empty, columns))
    )


def _is_empty(column: Column) -> bool:
    return bool((column.codes < 0).all() if isinstance(column, CategoryColumn) else (column != column).all())


def _joined_column(parts: Sequence[Features], index: int) -> Column:
    columns = [part.column(index) for part in parts]
    categories = [
        (column, part.types is None or part.types[index] == "c" or column.is_text)
        for part, column in zip(parts, columns, strict=True)
        if isinstance(column, CategoryColumn)
    ]
    holds_categories = any(meant and not _is_empty(column) for column, meant in categories)
    if holds_categories or (categories and all(map(_is_empty, columns))):
        return _joined_categories(columns)
    return _joined_numbers(columns)


def _joined_numbers(columns: list[Column]) -> Column:
    """Concatenates numeric columns. Large integers stay exact, even if some batch has nulls."""

    def integers(column: Column) -> NDArray[Any]:
        if isinstance(column, CategoryColumn):
            return np.empty(0, np.int64) if column.is_text else column.values[column.codes[column.codes >= 0]]
        present = column[column == column]
        is_exact = not is_large(present) and np.array_equal(present, np.trunc(present))
        return present.astype(np.int64) if is_exact else present

    numbers = np.concatenate(list(map(as_numbers, columns)))
    return unrounded(numbers, lambda: np.concatenate(list(map(integers, columns))))


def _joined_categories(columns: list[Column]) -> Column:
    categories = [column for column in columns if isinstance(column, CategoryColumn)]
    filled = [column for column in categories if not _is_empty(column)]
    if any(not isinstance(column, CategoryColumn) and not _is_empty(column) for column in columns):
        raise ColumnError("holds categories in one batch and numbers in another. Give it one type.")
    if len({column.is_text for column in filled}) > 1:
        raise ColumnError("has text categories in one batch and numeric ones in another. Give it one type.")
    values, places = np.unique(
        joined_values([column.values for column in filled or categories[:1]]), return_inverse=True
    )
    codes, passed = [], 0
    for column in columns:
        if not isinstance(column, CategoryColumn) or _is_empty(column):
            codes.append(
                np.full(len(column.codes if isinstance(column, CategoryColumn) else column), -1, np.int32)
            )
        else:
            own = np.append(places[passed : passed + len(column.values)], -1).astype(np.int32)
            codes.append(own.take(column.codes))
            passed += len(column.values)
    declared = [column.declared for column in categories if column.declared is not None]
    return CategoryColumn(
        np.concatenate(codes), values, np.concatenate(declared) if len(declared) == len(columns) else None
    )
