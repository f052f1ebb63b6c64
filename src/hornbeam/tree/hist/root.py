"""Starts a tree: measures and sums the gradients, and lists the rows that take part."""

from functools import partial

import numpy as np

from hornbeam.jit.arrays import F32, PAIR, I64x3, U8x2, aligned_empty
from hornbeam.jit.intrinsics import bits_of, clear, copy, imax, imin, local_pairs, lowest_bits
from hornbeam.jit.kernel import inline, kernel
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step, in_python, in_turn
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.fixed_point import (
    GRAD,
    GRAD_SIZE,
    HESS,
    HESS_SIZE,
    MAY_CANCEL,
    MOST_GRAD,
    MOST_HESS,
    FixedPoint,
    can_cancel,
    convert,
    gradients_of,
    weighted_gradients,
)
from hornbeam.tree.hist.partition import RowPartition, block_length, gather_at_root, list_in_order, part_eight

TILE = 512
MOST_CONVERTED = 1 << 19  # rows times outputs, at 16 bytes each


class Root(FixedPoint):
    """The passes over the gradients that `scaling` asks for, a block of rows at a time."""

    rows: RowPartition
    left_out: U8x2  # (thread, row of its block)

    def __init__(self, rows: RowPartition, comm: Communicator, in_memory: bool) -> None:
        n_threads = rows.state.n_threads
        super().__init__(rows.state, n_threads, sum(comm.allgather(rows.n_rows)))
        if in_memory and rows.n_rows * rows.state.n_outputs <= MOST_CONVERTED:
            self.converted = aligned_empty((rows.state.n_outputs, rows.n_rows), PAIR)
        self.rows, self.left_out = rows, np.empty((n_threads, rows.block_rows + 64), np.uint8)

    def start(self, pool: ThreadPool, comm: Communicator) -> Step:
        merge = [in_python(partial(_allreduce, self.stats, comm))] if comm.size > 1 else []
        passes = (pool.step(each, self, len(self.rows.order)) for each in (_measure, _sum_and_list))
        return self.scaling(*(in_turn(each, *merge) for each in passes))


def _allreduce(stats: I64x3, comm: Communicator) -> None:
    gathered = np.concatenate(comm.allgather(stats))
    stats[:] = 0
    stats[0, :, :GRAD], stats[0, :, GRAD:] = gathered[..., :GRAD].max(0), gathered[..., GRAD:].sum(0)


@inline
def _block_weights(job: Root, block: int) -> F32:
    return job.row_weights[imin(block * job.rows.block_rows, len(job.row_weights)) :]


@inline
def _block_gradients(job: Root, output: int, block: int) -> F32:
    start = 2 * block * job.rows.block_rows
    return gradients_of(job, output)[start : start + 2 * block_length(job.rows, block)]


@kernel
def _measure(job: Root, block: int, thread: int) -> None:
    """Finds a block's largest gradient and hessian, and whether its hessians may cancel."""
    for output in range(job.state.n_outputs):
        values, stats = _block_gradients(job, output, block), job.stats[thread][output]
        most_grad, most_hess, may_cancel = stats[MOST_GRAD], stats[MOST_HESS], stats[MAY_CANCEL]
        first, row_weights = _block_gradients(job, 0, block), _block_weights(job, block)
        for i in range(len(values) >> 1):
            grad, hess = values[2 * i], values[2 * i + 1]
            most_grad, most_hess = imax(most_grad, bits_of(abs(grad))), imax(most_hess, bits_of(abs(hess)))
            may_cancel |= can_cancel(grad, hess)
        # Output 0 decides for all outputs whether a bin is empty.
        if output:
            for i in range(len(values) >> 1):
                may_cancel |= (first[2 * i + 1] == 0.0) & (values[2 * i + 1] != 0.0)
        if len(row_weights):
            for i in range(len(values) >> 1):
                grad, hess = weighted_gradients(values, row_weights, i)
                most_grad = imax(most_grad, bits_of(abs(grad)))
                most_hess = imax(most_hess, bits_of(abs(hess)))
        stats[MOST_GRAD], stats[MOST_HESS], stats[MAY_CANCEL] = most_grad, most_hess, may_cancel


@kernel
def _sum_and_list(job: Root, block: int, thread: int) -> None:
    """Adds up a block's gradients, and lists its sampled rows before the others."""
    rows, length, n_positive_rows = job.rows, block_length(job.rows, block), 0
    for output in range(job.state.n_outputs):
        n_positive_rows = imax(n_positive_rows, _sum_block(job, output, block, thread))

    order, n_sampled = rows.order[block], length
    list_in_order(order)
    if n_positive_rows < length:
        n_sampled = _list_sampled(job, block, thread)
    gather_at_root(rows, block, n_sampled)
    job.stats[thread][job.state.n_outputs][HESS] += n_sampled


@inline
def _sum_block(job: Root, output: int, block: int, thread: int) -> int:
    """Adds one output's gradients to the `stats`. Returns how many of the hessians are positive."""
    values, row_weights = _block_gradients(job, output, block), _block_weights(job, block)
    stats, n_positive_rows = job.stats[thread][output], 0
    for start in range(0, len(values) >> 1, TILE):
        pairs = local_pairs(TILE)
        if len(job.converted):
            pairs = job.converted[output][block * job.rows.block_rows + start :]
        pairs = pairs[: imin(TILE, (len(values) >> 1) - start)]
        weights = row_weights[imin(start, len(row_weights)) :]
        grads, hessians, grad_size, hess_size, n_positive = convert(
            job, output, values[2 * start :], weights, pairs
        )
        stats[GRAD] += grads
        stats[HESS] += hessians
        stats[GRAD_SIZE] += grad_size
        stats[HESS_SIZE] += hess_size
        n_positive_rows += n_positive
    return n_positive_rows


@inline
def _list_sampled(job: Root, block: int, thread: int) -> int:
    """Moves the block's rows whose gradients are all zero behind the others. Returns how many come before them."""
    length, left_out = block_length(job.rows, block), job.left_out[thread]
    for output in range(job.state.n_outputs):
        values = _block_gradients(job, output, block)
        for i in range(length):
            is_zero = (values[2 * i] == 0.0) & (values[2 * i + 1] == 0.0)
            left_out[i] = is_zero & ((output == 0) | (left_out[i] != 0))
    clear(left_out[length : length + 8])
    order, spill, n_left_out = job.rows.order[block], job.rows.spill[thread], 0
    for i in range(0, length, 8):
        n_left_out = part_eight(job.rows, order, spill, i, n_left_out, lowest_bits(left_out, i))
    copy(order[length - n_left_out :], spill[:n_left_out])
    return length - n_left_out
