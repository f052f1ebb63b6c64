"""A sparse table's entries, listed by column."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import DenseReader, SparseReader, absent_value, column_traits, stored_value
from hornbeam.data.table import DenseTable, Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F64, I32, I64
from hornbeam.jit.intrinsics import choose
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema

MOST_ROWS = 2**31 - 1  # in one page


class Transposed(Struct):
    reader: SparseReader
    starts: I64  # (features + 1,)
    rows: I32  # ascending within a column
    values: F64  # clean


@kernel
def _transpose(columns: Transposed) -> None:
    """A counting sort. `starts` is filled one place late, and is right once every entry is placed."""
    reader, starts = columns.reader, columns.starts
    for entry in range(reader.row_starts[0], reader.row_starts[reader.n_rows]):
        starts[reader.columns[entry] + 1] += 1
    passed = 0
    for feature in range(1, len(starts)):
        count = starts[feature]
        starts[feature] = passed
        passed += count
    for row in range(reader.n_rows):
        for entry in range(reader.row_starts[row], reader.row_starts[row + 1]):
            place = starts[reader.columns[entry] + 1]
            starts[reader.columns[entry] + 1] = place + 1
            columns.rows[place], columns.values[place] = row, stored_value(reader, entry)


@inline
def first_from(rows: I32, row: int) -> int:
    """The first place in ascending `rows` that holds `row` or more."""
    start, count = 0, len(rows)
    while count > 1:
        start = choose(rows[start + (count >> 1) - 1] < row, start + (count >> 1), start)
        count -= count >> 1
    return start + (count == 1 and rows[start] < row)


@inline
def spread_column(columns: Transposed, feature: int, start: int, out: F64) -> None:
    """Fills `out` with the feature's values from row `start` on, absent ones included."""
    absent, first = absent_value(columns.reader, feature), columns.starts[feature]
    for i in range(len(out)):
        out[i] = absent
    rows = columns.rows[first : columns.starts[feature + 1]]
    for k in range(first_from(rows, start), first_from(rows, start + len(out))):
        out[rows[k] - start] = columns.values[first + k]


def has_gaps(columns: Transposed) -> NDArray[np.bool_]:
    """By feature: whether some row's value is absent or missing."""
    gaps = np.diff(columns.starts) < columns.reader.n_rows
    for feature in np.flatnonzero(~gaps).tolist():
        gaps[feature] = np.isnan(columns.values[columns.starts[feature] : columns.starts[feature + 1]]).any()
    return gaps


def transpose(reader: SparseReader) -> Transposed:
    size = int(reader.row_starts[-1] - reader.row_starts[0])
    columns = Transposed(
        reader=reader,
        starts=np.zeros(len(reader.traits) + 1, np.int64),
        rows=np.empty(size, np.int32),
        values=np.empty(size),
    )
    _transpose(columns)
    return columns


def columns_of(table: Table, schema: Schema) -> DenseReader | Transposed:
    if table.n_rows > MOST_ROWS:
        raise XGBoostError(
            f"The data has {table.n_rows} rows; at most {MOST_ROWS} can be held in memory at once."
        )
    if isinstance(table, DenseTable):
        return DenseReader(traits=column_traits(schema)).point_at(table)
    return transpose(SparseReader(traits=column_traits(schema)).point_at(table))
