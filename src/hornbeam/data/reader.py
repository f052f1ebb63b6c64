"""How kernels read a `Table`, a column at a time as float64: dense tables in place, and sparse ones transposed."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import READABLE, DenseTable, SparseTable, Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F32, F64, I32, I64, U8, Array, Of
from hornbeam.jit.intrinsics import (
    choose,
    f32_at,
    f64_at,
    fmax,
    fmin,
    i32_at,
    i64_at,
    to_float32,
    u8_at,
    unroll,
)
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct, address_of
from hornbeam.model.schema import ABSENT_IS_ZERO, CONSTRAINED_ZERO, ZERO_IS_MISSING, Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.numerics.exp_log import NAN

CATEGORICAL = 4  # a column's traits are this if it is categorical, and otherwise its zero rule
FLOAT32, FLOAT64, INT32, INT64, UINT8 = range(5)
_KINDS = {dtype: kind for kind, dtype in enumerate(READABLE)}
STRIDED = np.dtype([("address", np.int64), ("step", np.int64), ("kind", np.int64)])  # `step` counts items


def column_traits(schema: Schema) -> NDArray[np.uint8]:
    traits = np.zeros(schema.n_features, np.uint8) if schema.zero_rules is None else schema.zero_rules.copy()
    traits[list(schema.categories)] = CATEGORICAL
    return traits


class Reader(Struct):
    traits: U8
    missing: float
    n_rows: int


class DenseReader(Reader):
    columns: Annotated[Array, Of(STRIDED)]  # empty for a matrix, which the next four fields describe
    address_of_matrix: int
    row_step: int  # in items
    column_step: int  # in bytes
    kind: int

    def point_at(self, table: DenseTable) -> DenseReader:
        values = table.values
        self.table, self.missing, self.n_rows = table, table.missing, table.n_rows
        if isinstance(values, list):
            places = [
                (address_of(part), part.strides[0] // part.itemsize, _KINDS[part.dtype]) for part in values
            ]
            self.columns = np.array(places, STRIDED)
        else:
            if len(self.columns):
                self.columns = np.empty(0, STRIDED)
            self.address_of_matrix, self.kind = address_of(values), _KINDS[values.dtype]
            self.row_step, self.column_step = values.strides[0] // values.itemsize, values.strides[1]
        return self


class SparseReader(Reader):
    row_starts: I64
    columns: I32
    singles: F32  # the values are in one of these two
    doubles: F64

    def point_at(self, table: SparseTable) -> SparseReader:
        self.missing, self.n_rows = table.missing, table.n_rows
        self.row_starts, self.columns = table.row_starts, table.columns
        single = table.values.dtype == np.float32
        self.singles = table.values if single else np.empty(0, np.float32)
        self.doubles = np.empty(0) if single else table.values
        return self


@inline
def clean(value: float, traits: int, missing: float) -> float:
    """The value as trees see it: NaN if it counts as missing, and otherwise clipped to the float32 range."""
    named = NAN if traits == CATEGORICAL else missing
    blank = (value == named) | (value == to_float32(named)) | ((value == 0.0) & (traits == ZERO_IS_MISSING))
    if (traits == CONSTRAINED_ZERO) & (blank | (value != value)):
        return 0.0
    return NAN if blank else fmin(fmax(value, -MAX_FEATURE_VALUE), MAX_FEATURE_VALUE)


@inline
def absent_value(reader: Reader, feature: int) -> float:
    """What a sparse table holds where it stores nothing."""
    traits = reader.traits[feature]
    return clean(0.0, traits, reader.missing) if traits & ABSENT_IS_ZERO else NAN


@inline
def stored_value(reader: SparseReader, entry: int) -> float:
    value = reader.singles[entry] if len(reader.singles) else reader.doubles[entry]
    return clean(value, reader.traits[reader.columns[entry]], reader.missing)


@inline
def _widen(source: Array, start: int, step: int, out: F64) -> None:
    for i in range(len(out)):
        out[i] = source[(start + i) * step]
        unroll(4)


@subroutine
def read_column(reader: DenseReader, feature: int, start: int, out: F64) -> None:
    """Fills `out` with the feature's values from row `start` on."""
    if len(reader.columns):
        column = reader.columns[feature]
        address, step, kind = column.address, column.step, column.kind
    else:
        address = reader.address_of_matrix + feature * reader.column_step
        step = reader.row_step
        kind = reader.kind
    if kind == FLOAT32:
        _widen(f32_at(address), start, step, out)
    elif kind == FLOAT64:
        _widen(f64_at(address), start, step, out)
    elif kind == INT32:
        _widen(i32_at(address), start, step, out)
    elif kind == INT64:
        _widen(i64_at(address), start, step, out)
    else:
        _widen(u8_at(address), start, step, out)
    traits = reader.traits[feature]
    if (
        traits != ZERO_IS_MISSING and traits != CONSTRAINED_ZERO and reader.missing != reader.missing
    ):  # the usual case gets a loop of its own
        for i in range(len(out)):
            out[i] = clean(out[i], 0, NAN)
    else:
        for i in range(len(out)):
            out[i] = clean(out[i], traits, reader.missing)


MOST_ROWS = 2**31 - 1  # in one page


class Transposed(Struct):
    reader: SparseReader
    starts: I64  # (features + 1,)
    rows: I32  # ascending within a column
    values: F64  # as `clean` gives them


@kernel
def _transpose(columns: Transposed) -> None:
    """Sorts the entries by column, with a counting sort. `starts[f + 1]` is column f's cursor, and ends as its end."""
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
    """For each feature, whether some row's value is absent or missing."""
    gaps = np.diff(columns.starts) < columns.reader.n_rows
    for feature in np.flatnonzero(~gaps).tolist():
        gaps[feature] = np.isnan(columns.values[columns.starts[feature] : columns.starts[feature + 1]]).any()
    return gaps


def transpose(reader: SparseReader) -> Transposed:
    size = int(reader.row_starts[-1] - reader.row_starts[0])
    starts = np.zeros(len(reader.traits) + 1, np.int64)
    columns = Transposed(reader=reader, starts=starts, rows=np.empty(size, np.int32), values=np.empty(size))
    _transpose(columns)
    return columns


def columns_of(table: Table, schema: Schema) -> DenseReader | Transposed:
    """A reader through which kernels get the table's columns."""
    if table.n_rows > MOST_ROWS:
        raise XGBoostError(
            f"The data has {table.n_rows} rows; at most {MOST_ROWS} can be held in memory at once."
        )
    if isinstance(table, DenseTable):
        return DenseReader(traits=column_traits(schema)).point_at(table)
    return transpose(SparseReader(traits=column_traits(schema)).point_at(table))
