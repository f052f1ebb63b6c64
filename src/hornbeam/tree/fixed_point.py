"""Starts a tree: scales its gradients to integers, sums them, and lists the rows that take part.

Integer sums are the same in any order, which is why threads, pages and workers cannot change a model.
The scale is a power of two, as large as 64 bits allow, so most float32 gradients convert exactly.
"""

import numpy as np

from hornbeam.jit.arrays import F32, F32x2, F64x2, I64x3
from hornbeam.jit.intrinsics import bit_length, bits_of, copy, from_bits, imax, imin, pair
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.parallel.communicator import Peers
from hornbeam.parallel.thread_pool import Team
from hornbeam.tree.hist.rows import Rows, block_length, gather_at_root, list_in_order

# What a thread has seen of one channel. The first three merge by maximum and the rest by sum.
MOST_GRAD, MOST_HESS, MAY_CANCEL, GRAD, HESS, GRAD_SIZE, HESS_SIZE, N_FACTS = 0, 1, 2, 4, 5, 6, 7, 8
SUM_BITS = 61
SPARE_BITS = 10  # if the sums leave this many bits unused, as one outlier makes them, it pays to scale again
NOT_FINITE, RESCALED = -1, 1
INFINITY_BITS = 0x7FF << 52


class NotFiniteError(ArithmeticError):
    """A gradient or hessian is NaN or infinite."""


class FixedPoint(Struct):
    rows: Rows
    gradients: F32x2  # (output, 2 * row): gradient, hessian, gradient...
    # By row, or empty. Whole weights are applied here, exactly, so that they equal repeating the rows.
    repeats: F32
    scales: F64x2  # (channel, 2)
    facts: I64x3  # (thread, channel, N_FACTS)
    all_rows: int  # on every worker together
    # Some hessian is not positive, so a bin whose hessians sum to zero may still hold rows.
    may_cancel: Counter


def make_fixed_point(rows: Rows, peers: Peers) -> FixedPoint:
    growth = rows.growth
    facts = np.zeros((growth.n_threads, len(growth.units) + 2, N_FACTS), np.int64)
    return FixedPoint(
        rows=rows, scales=np.ones_like(growth.units), facts=facts, all_rows=sum(peers.gather(rows.n_rows))
    )


def start_tree(job: FixedPoint, team: Team, peers: Peers) -> None:
    """Sets the growth's `units` and the root's totals."""
    n_blocks = len(job.rows.order)
    team.run(_measure, job, n_blocks)
    _share_facts(job, peers)
    if _scale_by_largest(job) == NOT_FINITE:
        raise NotFiniteError
    for attempt in range(2):
        team.run(_sum_and_list, job, n_blocks)
        _share_facts(job, peers)
        if _total_or_rescale(job, attempt) != RESCALED:
            break


def _share_facts(job: FixedPoint, peers: Peers) -> None:
    if peers.size > 1:
        facts = np.concatenate(peers.gather(job.facts))
        job.facts[:] = 0
        job.facts[0, :, :GRAD], job.facts[0, :, GRAD:] = facts[..., :GRAD].max(0), facts[..., GRAD:].sum(0)


@inline
def quantise(grad: float, hess: float, grad_scale: float, hess_scale: float) -> tuple[int, int]:
    """A positive hessian stays positive, so that a bin is empty exactly when its hessian is zero."""
    whole = int(hess * hess_scale)
    return int(grad * grad_scale), whole + ((whole == 0) & (hess > 0.0))


@inline
def _row_gradients(values: F32, repeats: F32, row: int) -> tuple[float, float]:
    times = repeats[row] if len(repeats) > 0 else 1.0
    return values[2 * row] * times, values[2 * row + 1] * times


@inline
def _block_repeats(job: FixedPoint, block: int) -> F32:
    return job.repeats[imin(block * job.rows.block_rows, len(job.repeats)) :]


@inline
def _block_gradients(job: FixedPoint, output: int, block: int) -> F32:
    start = 2 * block * job.rows.block_rows
    return job.gradients[output][start : start + 2 * block_length(job.rows, block)]


@kernel
def _measure(job: FixedPoint, block: int, thread: int) -> None:
    for output in range(len(job.gradients)):
        values, facts = _block_gradients(job, output, block), job.facts[thread][output]
        most_grad, most_hess, odd = facts[MOST_GRAD], facts[MOST_HESS], facts[MAY_CANCEL]
        first, repeats = _block_gradients(job, 0, block), _block_repeats(job, block)
        for i in range(len(values) >> 1):
            grad, hess = values[2 * i], values[2 * i + 1]
            most_grad, most_hess = imax(most_grad, bits_of(abs(grad))), imax(most_hess, bits_of(abs(hess)))
            odd |= (hess < 0.0) | ((hess == 0.0) & (grad != 0.0))
        for i in range(
            len(values) >> 1 if output else 0
        ):  # output 0 speaks for all on whether a bin is empty
            odd |= (first[2 * i + 1] == 0.0) & (values[2 * i + 1] != 0.0)
        for i in range(len(values) >> 1 if len(repeats) else 0):
            grad, hess = _row_gradients(values, repeats, i)
            most_grad, most_hess = imax(most_grad, bits_of(abs(grad))), imax(most_hess, bits_of(abs(hess)))
        facts[MOST_GRAD], facts[MOST_HESS], facts[MAY_CANCEL] = most_grad, most_hess, odd


@inline
def _take_fact(job: FixedPoint, channel: int, fact: int) -> int:
    """Merges the threads' entries, and clears them for the next pass."""
    merged = 0
    for thread in range(len(job.facts)):
        facts = job.facts[thread][channel]
        merged = imax(merged, facts[fact]) if fact < GRAD else merged + facts[fact]
        facts[fact] = 0
    return merged


@inline
def _power_of_two(exponent: int) -> float:
    return from_bits((exponent + 1023) << 52)


@kernel
def _scale_by_largest(job: FixedPoint, _: int, __: int) -> int:
    """The scale at which the sum would still fit if every row had the largest value."""
    result, job.may_cancel = 0, 0
    for output in range(len(job.gradients)):
        job.may_cancel |= _take_fact(job, output, MAY_CANCEL)
        for part in range(2):
            largest = _take_fact(job, output, MOST_GRAD + part)
            if largest >= INFINITY_BITS:
                result = NOT_FINITE
            exponent = (largest >> 52) - 1022 if largest else 0
            job.scales[output][part] = _power_of_two(SUM_BITS - bit_length(job.all_rows) - exponent)
    return result


@kernel
def _sum_and_list(job: FixedPoint, block: int, thread: int) -> None:
    rows, length = job.rows, block_length(job.rows, block)
    n_plainly_active, repeats = 0, _block_repeats(job, block)
    for output in range(len(job.gradients)):
        values, facts = _block_gradients(job, output, block), job.facts[thread][output]
        grad_scale, hess_scale = job.scales[output][0], job.scales[output][1]
        grads = hessians = grad_size = hess_size = n_positive = 0
        for i in range(length):
            real_grad, real_hess = _row_gradients(values, repeats, i)
            grad, hess = quantise(real_grad, real_hess, grad_scale, hess_scale)
            grads, grad_size = grads + grad, grad_size + abs(grad)
            hessians, hess_size = hessians + hess, hess_size + abs(hess)
            n_positive += hess > 0
        facts[GRAD] += grads
        facts[HESS] += hessians
        facts[GRAD_SIZE] += grad_size
        facts[HESS_SIZE] += hess_size
        n_plainly_active = imax(n_plainly_active, n_positive)

    order, n_active = rows.order[block], length
    if n_plainly_active == length:
        list_in_order(order)
    else:
        spill, n_active = rows.spill[thread], 0
        for i in range(length):
            active = False
            for output in range(len(job.gradients)):
                values = _block_gradients(job, output, block)
                active |= (values[2 * i] != 0.0) | (values[2 * i + 1] != 0.0)
            order[n_active] = spill[i - n_active] = i
            n_active += active
        copy(order[n_active:], spill[: length - n_active])
    gather_at_root(rows, block, n_active)
    job.facts[thread][len(job.gradients)][HESS] += n_active


@kernel
def _total_or_rescale(job: FixedPoint, attempt: int, _: int) -> int:
    growth, result = job.rows.growth, 0
    for channel in range(len(job.gradients) + 1):
        total = pair(_take_fact(job, channel, GRAD), _take_fact(job, channel, HESS))
        if channel < len(growth.units):
            growth.totals[0][channel] = total
    for output in range(len(job.gradients)):
        for part in range(2):
            size = _take_fact(job, output, GRAD_SIZE + part)
            spare = SUM_BITS - bit_length(size + job.all_rows)  # each row was rounded by less than 1
            if attempt == 0 and size and spare >= SPARE_BITS:
                job.scales[output][part] *= _power_of_two(spare)
                result = RESCALED
            growth.units[output][part] = 1.0 / job.scales[output][part]
    return result
