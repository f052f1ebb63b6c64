"""Starts a tree: chooses the fixed-point scale, sums the gradients, and lists the rows that take part."""

import numpy as np

from hornbeam.jit.arrays import F32, F32x2, F64x2, I64x3
from hornbeam.jit.intrinsics import bits_of, copy, from_bits, imax, imin, pair
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.fixed_point import NotFiniteError, first_scale, quantise, rescaling
from hornbeam.tree.hist.partition import RowPartition, block_length, gather_at_root, list_in_order

# What a thread has seen of one channel. The first three merge by maximum and the rest by sum.
MOST_GRAD, MOST_HESS, MAY_CANCEL, GRAD, HESS, GRAD_SIZE, HESS_SIZE, N_STATS = 0, 1, 2, 4, 5, 6, 7, 8
NOT_FINITE, RESCALED = -1, 1
INFINITY_BITS = 0x7FF << 52


class FixedPoint(Struct):
    rows: RowPartition
    gradients: F32x2  # (output, 2 * row): gradient, hessian, gradient...
    # By row, or empty. They are applied here, exactly, so that a whole weight equals repeating the row.
    row_weights: F32
    scales: F64x2  # (channel, 2)
    stats: I64x3  # (thread, channel, N_STATS)
    all_rows: int  # on every worker together
    # Some hessian is not positive, so a bin whose hessians sum to zero may still hold rows.
    may_cancel: Counter


def make_fixed_point(rows: RowPartition, comm: Communicator) -> FixedPoint:
    state = rows.state
    stats = np.zeros((state.n_threads, len(state.units) + 2, N_STATS), np.int64)
    return FixedPoint(
        rows=rows, scales=np.ones_like(state.units), stats=stats, all_rows=sum(comm.allgather(rows.n_rows))
    )


def start_tree(job: FixedPoint, pool: ThreadPool, comm: Communicator) -> None:
    """Sets the state's `units` and the root's totals."""
    n_blocks = len(job.rows.order)
    pool.run(_measure, job, n_blocks)
    _allreduce_stats(job, comm)
    if _scale_by_largest(job) == NOT_FINITE:
        raise NotFiniteError
    for attempt in range(2):
        pool.run(_sum_and_list, job, n_blocks)
        _allreduce_stats(job, comm)
        if _total_or_rescale(job, attempt) != RESCALED:
            break


def _allreduce_stats(job: FixedPoint, comm: Communicator) -> None:
    if comm.size > 1:
        stats = np.concatenate(comm.allgather(job.stats))
        job.stats[:] = 0
        job.stats[0, :, :GRAD], job.stats[0, :, GRAD:] = stats[..., :GRAD].max(0), stats[..., GRAD:].sum(0)


@inline
def _row_gradients(values: F32, row_weights: F32, row: int) -> tuple[float, float]:
    times = row_weights[row] if len(row_weights) > 0 else 1.0
    return values[2 * row] * times, values[2 * row + 1] * times


@inline
def _block_weights(job: FixedPoint, block: int) -> F32:
    return job.row_weights[imin(block * job.rows.block_rows, len(job.row_weights)) :]


@inline
def _block_gradients(job: FixedPoint, output: int, block: int) -> F32:
    start = 2 * block * job.rows.block_rows
    return job.gradients[output][start : start + 2 * block_length(job.rows, block)]


@kernel
def _measure(job: FixedPoint, block: int, thread: int) -> None:
    """Finds a block's largest gradient and hessian, and whether its hessians may cancel."""
    for output in range(len(job.gradients)):
        values, stats = _block_gradients(job, output, block), job.stats[thread][output]
        most_grad, most_hess, may_cancel = stats[MOST_GRAD], stats[MOST_HESS], stats[MAY_CANCEL]
        first, row_weights = _block_gradients(job, 0, block), _block_weights(job, block)
        for i in range(len(values) >> 1):
            grad, hess = values[2 * i], values[2 * i + 1]
            most_grad, most_hess = imax(most_grad, bits_of(abs(grad))), imax(most_hess, bits_of(abs(hess)))
            may_cancel |= (hess < 0.0) | ((hess == 0.0) & (grad != 0.0))
        # Output 0 decides for all outputs whether a bin is empty.
        if output:
            for i in range(len(values) >> 1):
                may_cancel |= (first[2 * i + 1] == 0.0) & (values[2 * i + 1] != 0.0)
        if len(row_weights):
            for i in range(len(values) >> 1):
                grad, hess = _row_gradients(values, row_weights, i)
                most_grad = imax(most_grad, bits_of(abs(grad)))
                most_hess = imax(most_hess, bits_of(abs(hess)))
        stats[MOST_GRAD], stats[MOST_HESS], stats[MAY_CANCEL] = most_grad, most_hess, may_cancel


@inline
def _take_stat(job: FixedPoint, channel: int, stat: int) -> int:
    """Merges the threads' entries, and clears them for the next pass."""
    merged = 0
    for thread in range(len(job.stats)):
        stats = job.stats[thread][channel]
        merged = imax(merged, stats[stat]) if stat < GRAD else merged + stats[stat]
        stats[stat] = 0
    return merged


@kernel
def _scale_by_largest(job: FixedPoint) -> int:
    """Sets each channel's first scale, and says whether some value is not finite."""
    result, job.may_cancel = 0, 0
    for output in range(len(job.gradients)):
        job.may_cancel |= _take_stat(job, output, MAY_CANCEL)
        for part in range(2):
            largest = _take_stat(job, output, MOST_GRAD + part)
            if largest >= INFINITY_BITS:
                result = NOT_FINITE
            job.scales[output][part] = first_scale(from_bits(largest), job.all_rows)
    return result


@kernel
def _sum_and_list(job: FixedPoint, block: int, thread: int) -> None:
    """Adds up a block's gradients, and lists its sampled rows before the others."""
    rows, length = job.rows, block_length(job.rows, block)
    n_positive_rows, row_weights = 0, _block_weights(job, block)
    for output in range(len(job.gradients)):
        values, stats = _block_gradients(job, output, block), job.stats[thread][output]
        grad_scale, hess_scale = job.scales[output][0], job.scales[output][1]
        grads = hessians = grad_size = hess_size = n_positive = 0
        for i in range(length):
            real_grad, real_hess = _row_gradients(values, row_weights, i)
            grad, hess = quantise(real_grad, real_hess, grad_scale, hess_scale)
            grads, grad_size = grads + grad, grad_size + abs(grad)
            hessians, hess_size = hessians + hess, hess_size + abs(hess)
            n_positive += hess > 0
        stats[GRAD] += grads
        stats[HESS] += hessians
        stats[GRAD_SIZE] += grad_size
        stats[HESS_SIZE] += hess_size
        n_positive_rows = imax(n_positive_rows, n_positive)

    order, n_sampled = rows.order[block], length
    if n_positive_rows == length:
        list_in_order(order)
    else:
        spill, n_sampled = rows.spill[thread], 0
        for i in range(length):
            sampled = False
            for output in range(len(job.gradients)):
                values = _block_gradients(job, output, block)
                sampled |= (values[2 * i] != 0.0) | (values[2 * i + 1] != 0.0)
            order[n_sampled] = spill[i - n_sampled] = i
            n_sampled += sampled
        copy(order[n_sampled:], spill[: length - n_sampled])
    gather_at_root(rows, block, n_sampled)
    job.stats[thread][len(job.gradients)][HESS] += n_sampled


@kernel
def _total_or_rescale(job: FixedPoint, attempt: int) -> int:
    """Sets the root's totals, and says whether a finer scale calls for summing again."""
    state, result = job.rows.state, 0
    for channel in range(len(job.gradients) + 1):
        total = pair(_take_stat(job, channel, GRAD), _take_stat(job, channel, HESS))
        if channel < len(state.units):
            state.totals[0][channel] = total
    for output in range(len(job.gradients)):
        for part in range(2):
            factor = rescaling(_take_stat(job, output, GRAD_SIZE + part), job.all_rows)
            if attempt == 0 and factor != 1.0:
                job.scales[output][part] *= factor
                result = RESCALED
            state.units[output][part] = 1.0 / job.scales[output][part]
    return result
