"""Reads NumPy arrays, lists, and SciPy's sparse matrices."""

from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.data.columns import (
    TYPE_OF_KIND,
    CategoryColumn,
    Column,
    ColumnError,
    Typed,
    as_numbers,
    readable,
    unrounded,
    with_nulls,
)
from hornbeam.data.containers import Contents, read_columns
from hornbeam.data.containers.objects import read_objects
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError

_OBJECT_KINDS = "OUST"


def to_array(data: Any) -> NDArray[Any]:
    if isinstance(data, np.ma.MaskedArray):
        return data
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise XGBoostError(f"The rows of the data must all have the same length: {error}") from None
    if array.dtype.kind in "US" and not isinstance(data, np.ndarray):
        return np.array(data, object)  # NumPy has turned any numbers among the text into text
    return array


def read_array(data: Any) -> Contents:
    array = to_array(data)
    if (fields := array.dtype.names) and array.ndim == 1:
        return read_columns((array[name] for name in fields), read_numpy_column, len(array), fields)
    if array.ndim == 0 and array.dtype.kind == "O":
        raise TypeError(f"Cannot read data of type {type(data).__name__}. Pass an array, matrix or frame.")
    if array.ndim != 2:
        raise XGBoostError(
            f"Expected a 2-D array of rows and columns, got {array.ndim}-D with shape {array.shape}. Reshape "
            "your data with .reshape(1, -1) if it is one row, or .reshape(-1, 1) if it is one feature."
        )
    if array.dtype.kind not in _OBJECT_KINDS:
        is_time = array.dtype.kind in "mM"
        kinds = dict.fromkeys(range(array.shape[1]), TYPE_OF_KIND[array.dtype.kind]) if is_time else None
        try:
            return Contents(_read_numbers(array), array.shape, time_kinds=kinds)
        except ColumnError as error:
            raise XGBoostError(f"The data {error}") from None
    contents = read_columns(array.T, read_numpy_column, len(array), None)
    columns = cast(list[Column], contents.values)
    if any(isinstance(each, CategoryColumn) and each.is_text and len(each.values) for each in columns):
        return contents
    return Contents([as_numbers(column) for column in columns], array.shape, time_kinds=contents.time_kinds)


def read_numpy_column(array: NDArray[Any]) -> Typed:
    if array.ndim != 1:
        raise ColumnError("holds several values a row. Give each its own column.")
    if array.dtype.kind in _OBJECT_KINDS:
        return read_objects(array.tolist())
    if isinstance(array, np.ma.MaskedArray) and array.dtype.kind in "iu":
        return unrounded(_read_numbers(array), array.compressed), "int"
    return _read_numbers(array), TYPE_OF_KIND[array.dtype.kind]


def _read_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if isinstance(array, np.ma.MaskedArray):
        return with_nulls(np.asarray(array), np.ma.getmaskarray(array))
    return readable(array)


def read_sparse(matrix: Any) -> Contents:
    if matrix.ndim != 2:
        raise XGBoostError(
            f"Expected a 2-D sparse matrix, got shape {matrix.shape}. "
            "Reshape your data with .reshape(1, -1) if it is one row."
        )
    if matrix.dtype.kind not in "biuf":
        raise XGBoostError(
            f"Complex data not supported: a sparse matrix must hold reals, not {matrix.dtype}."
        )
    if matrix.shape[1] >= 2**31:
        raise XGBoostError(f"The sparse matrix has {matrix.shape[1]} columns; the limit is {2**31 - 1}.")
    _check_structure(matrix)
    rows = matrix.tocsr()
    if rows is not matrix:
        _check_structure(rows)
    stored = rows.indptr[-1]
    starts, columns, values = rows.indptr, rows.indices[:stored], rows.data[:stored]
    if not _ascending_in_rows(starts, columns):
        # A new object, because the caller's may carry a stale flag that says it is sorted.
        rows = sp.csr_array((values, columns, starts), shape=rows.shape, copy=True)
        rows.sum_duplicates()
        starts, columns, values = rows.indptr, rows.indices, rows.data
    dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
    arrays = _flat(starts, np.int64), _flat(columns, np.int32), _flat(values, dtype)
    table = SparseTable(*arrays, rows.shape[0])
    return Contents(table, rows.shape)


def to_scipy(table: SparseTable, n_features: int) -> sp.csr_matrix:
    return sp.csr_matrix((table.values, table.columns, table.row_starts), shape=(table.n_rows, n_features))


def _flat(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _ascending_in_rows(starts: NDArray[Any], columns: NDArray[Any]) -> bool:
    in_order = np.ones(len(columns) + 1, bool)
    np.greater(columns[1:], columns[:-1], out=in_order[1:-1])
    in_order[starts] = True
    return bool(in_order.all())


def _check_structure(matrix: Any) -> None:
    if matrix.format == "coo":
        for axis, indices, size in zip(("row", "column"), matrix.coords, matrix.shape, strict=True):
            _check_indices(indices, size, axis)
            if len(indices) != len(matrix.data):
                raise XGBoostError(
                    f"The sparse matrix is damaged: {axis} indices and values differ in number."
                )
    elif matrix.format == "lil":
        if list(map(len, matrix.rows)) != list(map(len, matrix.data)) or len(matrix.rows) != matrix.shape[0]:
            raise XGBoostError("The sparse matrix is damaged: column indices and values differ in number.")
    elif matrix.format in ("csr", "csc", "bsr"):
        outer, inner = matrix.shape[::-1] if matrix.format == "csc" else matrix.shape
        if matrix.format == "bsr":
            outer, inner = outer // matrix.blocksize[0], inner // matrix.blocksize[1]
        starts, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
        if len(starts) != outer + 1 or starts[0] or starts[-1] > stored or (starts[1:] < starts[:-1]).any():
            raise XGBoostError(
                f"The sparse matrix is damaged: its indptr must hold {outer + 1} offsets that start at 0, "
                f"never fall, and end within its {stored} stored values."
            )
        _check_indices(matrix.indices[: starts[-1]], inner, "row" if matrix.format == "csc" else "column")


def _check_indices(indices: NDArray[Any], size: int, axis: str) -> None:
    if len(indices) and (indices.min() < 0 or indices.max() >= size):
        entry = np.argmax((indices < 0) | (indices >= size))
        raise XGBoostError(
            f"The sparse matrix is damaged: entry {entry} has {axis} index {indices[entry]}, "
            f"outside 0 to {size - 1}."
        )
