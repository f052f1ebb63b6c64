"""Starts a tree: measures and sums the gradients, and lists the rows that take part."""

import numpy as np

from hornbeam.jit.arrays import F32
from hornbeam.jit.intrinsics import bits_of, copy, imax, imin
from hornbeam.jit.kernel import inline, kernel
from hornbeam.parallel.communicator import Communicator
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
    quantise,
    weighted_gradients,
)
from hornbeam.tree.hist.partition import RowPartition, block_length, gather_at_root, list_in_order


class Root(FixedPoint):
    """The passes over the gradients that `choose_scales` asks for, a block of rows at a time."""

    rows: RowPartition

    def __init__(self, rows: RowPartition, pool: ThreadPool, comm: Communicator) -> None:
        super().__init__(rows.state, pool.size, sum(comm.allgather(rows.n_rows)))
        self.rows, self._pool, self._comm = rows, pool, comm

    def measure(self) -> None:
        self._pool.run(_measure, self, len(self.rows.order))
        self._allreduce_stats()

    def add_up(self) -> None:
        self._pool.run(_sum_and_list, self, len(self.rows.order))
        self._allreduce_stats()

    def _allreduce_stats(self) -> None:
        if self._comm.size > 1:
            stats = np.concatenate(self._comm.allgather(self.stats))
            self.stats[:] = 0
            self.stats[0, :, :GRAD], self.stats[0, :, GRAD:] = (
                stats[..., :GRAD].max(0),
                stats[..., GRAD:].sum(0),
            )


@inline
def _block_weights(job: Root, block: int) -> F32:
    return job.row_weights[imin(block * job.rows.block_rows, len(job.row_weights)) :]


@inline
def _block_gradients(job: Root, output: int, block: int) -> F32:
    start = 2 * block * job.rows.block_rows
    return job.gradients[output][start : start + 2 * block_length(job.rows, block)]


@kernel
def _measure(job: Root, block: int, thread: int) -> None:
    """Finds a block's largest gradient and hessian, and whether its hessians may cancel."""
    for output in range(len(job.gradients)):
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
    rows, length = job.rows, block_length(job.rows, block)
    n_positive_rows, row_weights = 0, _block_weights(job, block)
    for output in range(len(job.gradients)):
        values, stats = _block_gradients(job, output, block), job.stats[thread][output]
        grad_scale, hess_scale = job.scales[output][0], job.scales[output][1]
        grads = hessians = grad_size = hess_size = n_positive = 0
        for i in range(length):
            real_grad, real_hess = weighted_gradients(values, row_weights, i)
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
