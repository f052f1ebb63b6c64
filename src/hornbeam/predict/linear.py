"""Scores tables with a linear model.

A margin adds the bias and then each feature's term in turn, in float64, so every container gives the same bits.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import DenseReader, SparseReader, clean, column_traits, read_column
from hornbeam.data.table import DenseTable, Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F32, F64, F32x2, F64x2
from hornbeam.jit.intrinsics import imin, local_f64, to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.model import Linear
from hornbeam.model.schema import ZERO_AS_GIVEN, Schema
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool, pool_for

TILE_ROWS, TILE_ENTRIES = 128, 1024
# Work is counted in values times outputs, each about a nanosecond.
WORK_PER_TASK = 1 << 16
WORK_PER_THREAD = 1 << 18
TASKS_PER_CALL = 1 << 10  # between chances to see Ctrl-C


class _LinearJob(Struct):
    coefficients: F32x2  # (feature, output)
    bias: F32
    margins: F64x2  # (output, row)
    first_row: int  # of task 0
    task_rows: int


class _DenseScoring(_LinearJob):
    reader: DenseReader


class _SparseScoring(_LinearJob):
    reader: SparseReader


# Jobs that are kept for small dense tables, where setting one up would be most of the work.
_IDLE: WeakKeyDictionary[Schema, list[_DenseScoring]] = WeakKeyDictionary()


@inline
def regressor(value: float) -> float:
    """A feature's value as a linear model takes it: rounded to float32, and zero if missing."""
    return to_float32(value) if value == value else 0.0


def refuse_categories(schema: Schema) -> None:
    if schema.categories:
        columns = [i if schema.names is None else schema.names[i] for i in sorted(schema.categories)]
        raise XGBoostError(
            f"`booster`=gblinear takes no categorical columns, but the data has {columns[:20]}. "
            "Encode them as numbers (one-hot, say), or use trees."
        )


def add_linear_margins(
    learner: Linear, schema: Schema, table: Table, margins: NDArray[np.float64], threads: ThreadPool | int
) -> None:
    """Adds the bias and the features' terms to `margins` (outputs, rows)."""
    refuse_categories(schema)
    job: _DenseScoring | _SparseScoring
    if isinstance(table, DenseTable):
        work = table.n_rows * learner.coefficients.size
        if work <= WORK_PER_TASK:
            return _add_few(learner, schema, table, margins)
        job = _DenseScoring(reader=DenseReader(traits=column_traits(schema)).point_at(table))
        task = _add_dense
    else:
        work = len(table.values) * len(margins)
        job = _SparseScoring(reader=SparseReader().point_at(table))
        task = _add_sparse
    job.coefficients, job.bias, job.margins = learner.coefficients, learner.bias, margins
    job.task_rows = (table.n_rows * WORK_PER_TASK // max(work, WORK_PER_TASK) // TILE_ROWS + 1) * TILE_ROWS
    pool = pool_for(threads, work // WORK_PER_THREAD)
    with pool.held():
        for first in range(0, table.n_rows, TASKS_PER_CALL * job.task_rows):
            job.first_row = first
            pool.run(task, job, min(TASKS_PER_CALL, ceil_div(table.n_rows - first, job.task_rows)))


def _add_few(learner: Linear, schema: Schema, table: DenseTable, margins: NDArray[np.float64]) -> None:
    idle = _IDLE.setdefault(schema, [])
    try:
        job = idle.pop()
    except IndexError:
        job = _DenseScoring(reader=DenseReader(traits=column_traits(schema)))
    if job.coefficients is not learner.coefficients or job.bias is not learner.bias:
        job.coefficients, job.bias = learner.coefficients, learner.bias
    job.reader.point_at(table)
    job.margins, job.task_rows = margins, table.n_rows
    _add_dense(job)
    del job.reader.table
    idle.append(job)


@inline
def _add_bias(job: _LinearJob, task: int, n_rows: int) -> tuple[int, int]:
    """Adds the bias to the margins of the task's rows, and returns the range of those rows."""
    first = job.first_row + task * job.task_rows
    stop = imin(first + job.task_rows, n_rows)
    for output in range(len(job.bias)):
        margins, bias = job.margins[output], job.bias[output]
        for row in range(first, stop):
            margins[row] += bias
    return first, stop


@kernel
def _add_dense(job: _DenseScoring, task: int) -> None:
    first, stop = _add_bias(job, task, job.reader.n_rows)
    for start in range(first, stop, TILE_ROWS):
        values = local_f64(TILE_ROWS)[: stop - start]
        for feature in range(len(job.coefficients)):
            read_column(job.reader, feature, start, values)
            for output in range(len(job.bias)):
                margins, weight = job.margins[output][start:], job.coefficients[feature][output]
                for i in range(len(values)):
                    margins[i] += weight * regressor(values[i])


@inline
def _read_entries(reader: SparseReader, start: int, out: F64) -> None:
    """Reads stored values as regressors. No column's zero rule changes those, so the loops vectorise."""
    if len(reader.singles):
        for i in range(len(out)):
            out[i] = regressor(clean(reader.singles[start + i], ZERO_AS_GIVEN, reader.missing))
    else:
        for i in range(len(out)):
            out[i] = regressor(clean(reader.doubles[start + i], ZERO_AS_GIVEN, reader.missing))


@kernel
def _add_sparse(job: _SparseScoring, task: int) -> None:
    reader, row_starts = job.reader, job.reader.row_starts
    row, stop = _add_bias(job, task, reader.n_rows)
    for start in range(row_starts[row], row_starts[stop], TILE_ENTRIES):
        values = local_f64(TILE_ENTRIES)[: row_starts[stop] - start]
        _read_entries(reader, start, values)
        done = 0
        while done < len(values):
            end = imin(row_starts[row + 1] - start, len(values))
            for output in range(len(job.bias)):
                margin = job.margins[output][row]
                for i in range(done, end):
                    margin += job.coefficients[reader.columns[start + i]][output] * values[i]
                job.margins[output][row] = margin
            done, row = end, row + (row_starts[row + 1] == start + end)
