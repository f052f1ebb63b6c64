"""Coordinate descent on one round's quadratic loss, with an elastic-net penalty.

Every sum has a fixed order. A compressed column is added from top to bottom. A full one is added in `LANES`
interleaved sums within each block of rows, and then block by block, whichever thread took which.
"""

from hornbeam.boosting.design_matrix import BLOCK_ROWS, LANES, RUN, DesignMatrix
from hornbeam.jit.arrays import F64, I64, F32x2, F64x2, F64x3, I64x2
from hornbeam.jit.intrinsics import clear, copy, fmax, fmin, imin, local_f64
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import NAN
from hornbeam.tree.gain import Sums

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
    first: int  # the positions of the present call
    stop: int
    steps: F64x2  # (output, column): for choosing among features
    # On full columns a move reaches the slopes during the next column's pass. By output:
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

    The next column waits for this one's gradient to become a step, so as little as possible is done to it.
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
    """Rows with a negative hessian take no part. Multiplying by zero lets NaN and infinity show."""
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
    """With `move_by_blocks`, one position of `descend_full`, for threads to share."""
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
    """Lets the last move reach the slopes."""
    _pass_column(job, output, 0, job.moves[output])
    job.moves[output] = 0.0


@kernel
def score_full(job: Descent, block: int) -> None:
    """The same sums in the same order as prediction's."""
    first, stop = _block_rows(block, job.columns.n_rows)
    for output in range(len(job.weights)):
        _start_margins(job, output, first, stop)
        for column in range(len(job.floors) - 1):
            margins, values, weight = (
                job.margins[output],
                job.columns.full[column],
                job.weights[output][column],
            )
            if weight != 0.0:
                for row in range(first, stop):
                    margins[row] += weight * values[row]


@inline
def _start_margins(job: Descent, output: int, first: int, stop: int) -> None:
    margins, starts, bias = (
        job.margins[output],
        job.start_margins[output],
        job.weights[output][len(job.floors) - 1],
    )
    for row in range(first, stop):
        margins[row] = starts[imin(row, len(starts) - 1)] + bias


# Compressed columns


@inline
def _sum_entries(job: Descent, output: int, column: int) -> Sums:
    columns, slopes, hessians = job.columns, job.slopes[output], job.hessians[output]
    grad = hess = 0.0
    for start in range(columns.starts[column], columns.starts[column + 1], RUN):
        run_grad = run_hess = -0.0  # unlike 0.0, it adds nothing to anything, so costs no instruction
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
    """Adds up in `slopes`, which is free between rounds and has the spare rows."""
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
    """The step that each feature would take now. Full columns must have been settled."""
    for output in range(len(job.steps)):
        for column in range(
            task * MEASURED_PER_TASK, imin((task + 1) * MEASURED_PER_TASK, len(job.steps[0]))
        ):
            if len(job.columns.full):
                sums = _pass_column(job, output, column, 0.0)
            else:
                sums = _sum_entries(job, output, column)
            job.steps[output][column] = _step(job, output, column, sums, 1.0)
