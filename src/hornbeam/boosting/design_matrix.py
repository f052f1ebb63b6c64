"""The linear booster's copy of the data: a float32 column for each feature, then one of ones for the bias.

Whether the columns are full or compressed follows the number of non-zero values and not the container,
since the two forms add up in different orders.
"""

import numpy as np

from hornbeam.data.reader import DenseReader, SparseReader, column_traits, read_column, stored_value
from hornbeam.data.table import DenseTable, SparseTable, Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F32, F64, I32, I64, F32x2, I64x2, aligned_empty
from hornbeam.jit.intrinsics import bits_of, from_bits, imax, imin, local_f64
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.linear import regressor

LANES = 128  # full columns are padded with zeros to a multiple of this
# Compressed columns are padded to a multiple of this, as most are short and their loops' ends are costly.
# The padding is zeros in `LANES` spare rows, taken in turn so that no column waits for another's stores.
RUN = 4
BLOCK_ROWS = 1 << 13
FULL_FROM = 1 / 8  # of the values being non-zero
_HUGE_BITS = 0x7FE << 52


class DesignMatrix(Struct):
    n_rows: int
    full: F32x2  # (column, row); empty if the next three are in use
    starts: I64  # (columns + 1,)
    rows: I32
    values: F32
    run_columns: I32  # the column of each RUN entries
    least: F64  # by column: the smallest size of a non-zero value
    most: F64  # and the largest
    n_nonzero: I64


class _DenseReading(Struct):
    reader: DenseReader
    full: F32x2


class _SparseReading(Struct):
    reader: SparseReader
    columns: DesignMatrix
    places: I64x2  # (share of the rows, column): first a count of entries, then where the next one goes


def read_design_matrix(table: Table, schema: Schema, pool: ThreadPool) -> DesignMatrix:
    n_rows, n_columns = table.n_rows, schema.n_features + 1
    shape = (n_columns, round_up(n_rows, LANES))
    least, most = np.empty((2, n_columns))
    columns = DesignMatrix(n_rows=n_rows, least=least, most=most, n_nonzero=np.empty(n_columns, np.int64))
    if isinstance(table, DenseTable):
        full = columns.full = aligned_empty(shape, np.float32)
        full[-1], full[:, n_rows:] = 1, 0
        job = _DenseReading(reader=DenseReader(traits=column_traits(schema)).point_at(table), full=full)
        pool.run(_read_dense, job, ceil_div(n_rows, BLOCK_ROWS))
    else:
        _transpose(table, schema, columns, pool)
    pool.run(_survey, columns, n_columns)
    if infinite := np.flatnonzero(most >= MAX_FEATURE_VALUE).tolist():
        raise XGBoostError(
            f"`booster`=gblinear cannot fit column {schema.names[infinite[0]] if schema.names else infinite[0]!r}, "
            "which holds a value that is infinite or beyond the float32 range. Replace it, or use trees."
        )

    wants_full = columns.n_nonzero[:-1].sum() >= FULL_FROM * n_rows * schema.n_features
    if wants_full and isinstance(table, SparseTable):
        full = columns.full = np.zeros(shape, np.float32)
        stored = columns.values != 0
        full[np.repeat(np.arange(n_columns), columns.n_nonzero), columns.rows[stored]] = columns.values[
            stored
        ]
        columns.rows, columns.values = np.empty(0, np.int32), np.empty(0, np.float32)
    elif not wants_full and isinstance(table, DenseTable):
        places = np.flatnonzero(full != 0)
        _make_room(columns, columns.n_nonzero)
        gaps = columns.starts[1:] - np.cumsum(columns.n_nonzero)
        entries = np.arange(len(places)) + np.repeat(np.append(0, gaps[:-1]), columns.n_nonzero)
        columns.rows[entries], columns.values[entries] = places % shape[1], full.ravel()[places]
        columns.full = np.empty((0, 0), np.float32)
    return columns


def _make_room(columns: DesignMatrix, counts: I64) -> None:
    """For compressed columns of these lengths, all padding so far."""
    columns.starts = np.append(0, np.cumsum((counts + RUN - 1) & -RUN))
    columns.run_columns = np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(columns.starts) // RUN)
    size, spare_rows = columns.starts[-1], columns.n_rows + np.arange(LANES, dtype=np.int32)
    columns.rows, columns.values = np.tile(spare_rows, size // LANES + 1)[:size], np.zeros(size, np.float32)


def _transpose(table: SparseTable, schema: Schema, columns: DesignMatrix, pool: ThreadPool) -> None:
    """A counting sort that leaves zeros and missing values out."""
    n_shares = max(1, min(pool.size, len(table.values) // (schema.n_features + BLOCK_ROWS)))
    counts = np.zeros((n_shares, schema.n_features + 1), np.int64)
    reader = SparseReader(traits=column_traits(schema)).point_at(table)
    job = _SparseReading(reader=reader, columns=columns, places=counts)
    pool.run(_sort_entries, job, n_shares)
    counts[0, -1] = table.n_rows
    _make_room(columns, counts.sum(axis=0))
    job.places = columns.starts[:-1] + np.cumsum(counts, axis=0) - counts
    ones = slice(columns.starts[-2], columns.starts[-2] + table.n_rows)
    columns.rows[ones], columns.values[ones] = np.arange(table.n_rows), 1
    pool.run(_sort_entries, job, n_shares)


@kernel
def _read_dense(job: _DenseReading, block: int) -> None:
    stop = imin((block + 1) * BLOCK_ROWS, job.reader.n_rows)
    for start in range(block * BLOCK_ROWS, stop, LANES):
        values = local_f64(LANES)[: stop - start]
        for feature in range(len(job.full) - 1):
            read_column(job.reader, feature, start, values)
            column = job.full[feature][start:]
            for i in range(len(values)):
                column[i] = regressor(values[i])


@kernel
def _sort_entries(job: _SparseReading, share: int) -> None:
    """Only counts, until there is room for the entries."""
    reader, columns, places, n_shares = job.reader, job.columns, job.places[share], len(job.places)
    for row in range(share * reader.n_rows // n_shares, (share + 1) * reader.n_rows // n_shares):
        for entry in range(reader.row_starts[row], reader.row_starts[row + 1]):
            value = regressor(stored_value(reader, entry))
            if value != 0.0:
                place = places[reader.columns[entry]]
                places[reader.columns[entry]] = place + 1
                if len(columns.rows):
                    columns.rows[place], columns.values[place] = row, value


@kernel
def _survey(columns: DesignMatrix, column: int) -> None:
    if len(columns.full):
        values = columns.full[column]
    else:
        values = columns.values[columns.starts[column] : columns.starts[column + 1]]
    least, most, count = _HUGE_BITS, 0, 0
    for i in range(len(values)):
        size = bits_of(abs(values[i]))
        least = imin(least, size if size else _HUGE_BITS)
        most = imax(most, size)
        count += size != 0
    columns.most[column] = from_bits(most)
    columns.least[column], columns.n_nonzero[column] = from_bits(least) if count else 0.0, count
