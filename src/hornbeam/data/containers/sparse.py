"""SciPy sparse matrices. Their indices are checked first, as SciPy's own conversions trust them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from hornbeam.data.containers import Contents
from hornbeam.data.table import SparseTable
from hornbeam.errors import XGBoostError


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
    table = SparseTable(
        _flat(starts, np.int64), _flat(columns, np.int32), _flat(values, dtype), rows.shape[0]
    )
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
