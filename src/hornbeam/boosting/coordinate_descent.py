"""Coordinate descent on one round's quadratic loss, with an elastic-net penalty.

It works on a *design matrix*: a float32 column for each feature, then one of ones for the bias.

Whether the columns are full or compressed follows the number of non-zero values and not the container,
since the two forms add up in different orders.

Every sum has a fixed order. A compressed column is added from top to bottom. A full one is added in `LANES`
interleaved sums within each block of rows, and then block by block, whichever thread took which.
"""

import numpy as np

from hornbeam.data.reader import DenseReader, SparseReader, column_traits, read_column, stored_value
from hornbeam.data.table import DenseTable, SparseTable, Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F32, F64, I32, I64, F32x2, F64x2, F64x3, I64x2, aligned_empty
from hornbeam.jit.intrinsics import bits_of, clear, copy, fmax, fmin, from_bits, imax, imin, local_f64
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.numerics.exp_log import NAN
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.linear import regressor
from hornbeam.tree.gain import Sums

LANES = 128  # full columns are padded with zeros to a multiple of this
# Compressed columns are padded to a multiple of this, as most are short and their loops' ends are costly.
# The padding is zeros in `LANES` spare rows, taken in turn so that no column waits for another's stores.
RUN = 4
BLOCK_ROWS = 1 << 13
FULL_FROM = 1 / 8  # the share of non-zero values from which columns are stored in full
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
        column_of_entry = np.repeat(np.arange(n_columns), columns.n_nonzero)
        full[column_of_entry, columns.rows[stored]] = columns.values[stored]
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
    """Allocates compressed columns of these lengths, and fills them with padding."""
    columns.starts = np.append(0, np.cumsum((counts + RUN - 1) & -RUN))
    columns.run_columns = np.repeat(np.arange(len(counts), dtype=np.int32), np.diff(columns.starts) // RUN)
    size, spare_rows = columns.starts[-1], columns.n_rows + np.arange(LANES, dtype=np.int32)
    columns.rows, columns.values = np.tile(spare_rows, size // LANES + 1)[:size], np.zeros(size, np.float32)


def _transpose(table: SparseTable, schema: Schema, columns: DesignMatrix, pool: ThreadPool) -> None:
    """Turns sparse rows into compressed columns by a counting sort. Zeros and missing values are left out."""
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
    """Moves a share of the rows' entries into their columns. Before the columns are allocated, it only counts them."""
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
    """Finds a column's number of non-zero values, and their least and greatest size."""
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


MEASURED_PER_TASK = 16  # columns


class Descent(Struct):
    columns: DesignMatrix
    l1: float
    l2: float
    eta: float
    floors: F64  # by column: with less curvature than this the loss has gone flat, and a step would be wild
    weights: F32x2  # (output, column)
    gradients: F32x2  # (output, 2 * row), as the loss gave them
    slopes: F64x2  # (output, row): the gradients, kept up to date as weights move
    hessians: F32x2
    order: I64x2  # (output, position): the columns to update
    first: int  # the present call updates the positions from `first` to `stop`
    stop: int
    steps: F64x2  # (output, column): the step that each would take, for the greedy and thrifty selectors
    # On full columns a move reaches the slopes in the next column's pass. Each output's last column and move:
    moved: I64
    moves: F64
    block_sums: F64x3  # (output, block, a cache line that starts with the two sums)
    start_margins: F64x2  # (output, row), or (output, 1) if all rows start alike
    margins: F64x2
    # Compressed columns in cyclic order add up the new margins here as they go, which saves a pass.
    running: F64x2


@inline
def _step(job: Descent, output: int, column: int, sums: Sums, eta: float) -> float:
    """`eta` times a weight's Newton step, or its step to zero if L1 outweighs that. The bias has no penalty.

    The next column must wait for this step, so the formula does as little as possible once it has the gradient.
    """
    grad, hess = sums
    if grad * 0.0 != hess * 0.0:
        return NAN  # for the caller to find in the weights
    if column == len(job.floors) - 1:
        return -eta * grad / hess if hess > 0.0 else 0.0
    if hess <= job.floors[column]:
        return 0.0
    weight, rate = job.weights[output][column], -eta / (hess + job.l2)
    lower, upper = rate * (job.l2 * weight + job.l1), rate * (job.l2 * weight - job.l1)
    return fmin(fmax(-eta * weight, rate * grad + lower), rate * grad + upper)


@inline
def _move(job: Descent, output: int, column: int, sums: Sums) -> float:
    move = _step(job, output, column, sums, job.eta)
    job.weights[output][column] += move
    return move


@inline
def _block_rows(block: int, n_rows: int) -> tuple[int, int]:
    return block * BLOCK_ROWS, imin((block + 1) * BLOCK_ROWS, n_rows)


@kernel
def load_gradients(job: Descent, block: int) -> None:
    """Loads a block's slopes and hessians. Rows with a negative hessian are multiplied by 0, so NaN still shows."""
    first, stop = _block_rows(block, job.columns.n_rows)
    for output in range(len(job.gradients)):
        gradients, slopes, hessians = job.gradients[output], job.slopes[output], job.hessians[output]
        for row in range(first, stop):
            kept = 0.0 if gradients[2 * row + 1] < 0.0 else 1.0
            slopes[row], hessians[row] = kept * gradients[2 * row], kept * gradients[2 * row + 1]


# Full columns


@subroutine
def _pass_block(job: Descent, output: int, block: int, column: int, move: float) -> Sums:
    """Brings a block's slopes up to date with the last move, and takes the column's sums in the same pass."""
    full, grads, curvatures = job.columns.full, local_f64(LANES), local_f64(LANES)
    clear(grads)
    clear(curvatures)
    first, stop = _block_rows(block, len(full[0]))
    for start in range(first, stop, LANES):
        slopes, hessians = job.slopes[output][start:], job.hessians[output][start:]
        values, previous = full[column][start:], full[job.moved[output]][start:]
        if move != 0.0:
            for i in range(LANES):
                value, hess = values[i], hessians[i]
                slope = slopes[i] + hess * previous[i] * move
                slopes[i] = slope
                grads[i] += slope * value
                curvatures[i] += hess * value * value
        else:
            for i in range(LANES):
                grads[i] += slopes[i] * values[i]
                curvatures[i] += hessians[i] * values[i] * values[i]
    grad = curvature = 0.0
    for i in range(LANES):
        grad, curvature = grad + grads[i], curvature + curvatures[i]
    return grad, curvature


@inline
def _pass_column(job: Descent, output: int, column: int, move: float) -> Sums:
    grad = hess = 0.0
    for block in range(len(job.block_sums[0])):
        sums = _pass_block(job, output, block, column, move)
        grad, hess = grad + sums[0], hess + sums[1]
    return grad, hess


@kernel
def descend_full(job: Descent, output: int) -> None:
    for position in range(job.first, job.stop):
        column = job.order[output][position]
        sums = _pass_column(job, output, column, job.moves[output])
        job.moved[output], job.moves[output] = column, _move(job, output, column, sums)


@kernel
def pass_blocks(job: Descent, block: int) -> None:
    """Sums one block of the column at position `first`, so that threads share a column. `move_by_blocks` follows."""
    for output in range(len(job.order)):
        sums = job.block_sums[output][block]
        sums[0], sums[1] = _pass_block(job, output, block, job.order[output][job.first], job.moves[output])


@kernel
def move_by_blocks(job: Descent) -> None:
    for output in range(len(job.order)):
        column, sums, grad, hess = job.order[output][job.first], job.block_sums[output], 0.0, 0.0
        for block in range(len(sums)):
            grad, hess = grad + sums[block][0], hess + sums[block][1]
        job.moved[output], job.moves[output] = column, _move(job, output, column, (grad, hess))


@kernel
def settle_full(job: Descent, output: int) -> None:
    """Applies the last pending move to the slopes."""
    _pass_column(job, output, 0, job.moves[output])
    job.moves[output] = 0.0


@kernel
def score_full(job: Descent, block: int) -> None:
    """Computes a block's margins from the weights. It adds in the same order as prediction, to give the same bits."""
    first, stop = _block_rows(block, job.columns.n_rows)
    for output in range(len(job.weights)):
        _start_margins(job, output, first, stop)
        for column in range(len(job.floors) - 1):
            margins = job.margins[output]
            values = job.columns.full[column]
            weight = job.weights[output][column]
            if weight != 0.0:
                for row in range(first, stop):
                    margins[row] += weight * values[row]


@inline
def _start_margins(job: Descent, output: int, first: int, stop: int) -> None:
    margins = job.margins[output]
    starts = job.start_margins[output]
    bias = job.weights[output][len(job.floors) - 1]
    for row in range(first, stop):
        margins[row] = starts[imin(row, len(starts) - 1)] + bias


# Compressed columns


@inline
def _sum_entries(job: Descent, output: int, column: int) -> Sums:
    columns, slopes, hessians = job.columns, job.slopes[output], job.hessians[output]
    grad = hess = 0.0
    for start in range(columns.starts[column], columns.starts[column + 1], RUN):
        run_grad = run_hess = -0.0  # adding -0.0 changes no value, unlike 0.0, so it compiles to nothing
        for i in range(RUN):
            row, value = columns.rows[start + i], columns.values[start + i]
            run_grad, run_hess = run_grad + slopes[row] * value, run_hess + hessians[row] * value * value
        grad, hess = grad + run_grad, hess + run_hess
    return grad, hess


@kernel
def descend_compressed(job: Descent, output: int) -> None:
    columns, slopes, hessians = job.columns, job.slopes[output], job.hessians[output]
    for position in range(job.first, job.stop):
        column = job.order[output][position]
        move = _move(job, output, column, _sum_entries(job, output, column))
        weight = job.weights[output][column]
        if move != 0.0 or weight != 0.0:
            for start in range(columns.starts[column], columns.starts[column + 1], RUN):
                for i in range(RUN):
                    row, value = columns.rows[start + i], columns.values[start + i]
                    slopes[row] += hessians[row] * value * move
                    if len(job.running):
                        job.running[output][row] += weight * value


@kernel
def score_compressed(job: Descent, output: int) -> None:
    """Computes an output's margins. It sums in `slopes`, which is free between rounds and has the spare rows."""
    columns, sums, weights = job.columns, job.slopes[output], job.weights[output]
    _start_margins(job, output, 0, columns.n_rows)
    copy(sums, job.margins[output])
    for run in range(columns.starts[len(weights) - 1] // RUN):
        weight = weights[columns.run_columns[run]]
        for entry in range(RUN):
            sums[columns.rows[RUN * run + entry]] += weight * columns.values[RUN * run + entry]
    copy(job.margins[output], sums[: columns.n_rows])


@kernel
def measure_steps(job: Descent, task: int) -> None:
    """Fills `steps` with the step that each feature would take now. Full columns need `settle_full` first."""
    for output in range(len(job.steps)):
        for column in range(
            task * MEASURED_PER_TASK, imin((task + 1) * MEASURED_PER_TASK, len(job.steps[0]))
        ):
            if len(job.columns.full):
                sums = _pass_column(job, output, column, 0.0)
            else:
                sums = _sum_entries(job, output, column)
            job.steps[output][column] = _step(job, output, column, sums, 1.0)
