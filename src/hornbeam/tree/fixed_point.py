"""Gradients as integers.

Integer sums are the same in any order, which is why threads, pages and workers cannot change a model.
The scale is a power of two, as large as 64 bits allow, so most float32 gradients convert exactly.
"""

import numpy as np

from hornbeam.jit.arrays import F32, F32x2, F64x2, I64x3, Pairs, Pairsx2
from hornbeam.jit.intrinsics import (
    SMALL,
    as_i64,
    bit_length,
    bits_of,
    fmax,
    from_bits,
    imax,
    pair,
    small_to_int,
    to_int,
)
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Counter, Struct
from hornbeam.parallel.steps import Step, in_turn, step_of, take
from hornbeam.tree.state import DONE, NOT_FINITE, TreeState, own_outputs

SUM_BITS = 61
SPARE_BITS = 10  # if the sums leave this many bits unused, as one outlier makes them, it pays to scale again

# What a thread has seen of one channel. The first three merge by maximum and the rest by sum.
MOST_GRAD, MOST_HESS, MAY_CANCEL, GRAD, HESS, GRAD_SIZE, HESS_SIZE, N_STATS = 0, 1, 2, 4, 5, 6, 7, 8
RESCALED = 1
INFINITY_BITS = 0x7FF << 52

# Of converted rows: the sums of GRAD, HESS, GRAD_SIZE and HESS_SIZE, and how many hessians are positive.
Tally = tuple[int, int, int, int, int]


class NotFiniteError(ArithmeticError):
    """A gradient or hessian is NaN or infinite."""

    def __init__(self, rounds_ahead: int = 0) -> None:
        self.rounds_ahead = rounds_ahead  # of the first round that was asked for


class FixedPoint(Struct):
    """A tree's gradients and their scales. An engine makes the passes over the rows."""

    state: TreeState
    gradients: F32x2  # (output, 2 * row): gradient, hessian, gradient...
    # By row, or empty. They are applied here, exactly, so that a whole weight equals repeating the row.
    row_weights: F32
    scales: F64x2  # (channel, 2)
    # The gradients in fixed point, if they are few enough to stay in cache. Otherwise each node converts its own.
    converted: Pairsx2
    stats: I64x3  # (thread, channel, N_STATS)
    all_rows: int  # on every worker together
    # Some hessian is not positive, so a bin whose hessians sum to zero may still hold rows.
    may_cancel: Counter
    all_small: Counter  # no scaled value reaches SMALL

    def __init__(self, state: TreeState, n_threads: int, all_rows: int) -> None:
        stats = np.zeros((n_threads, len(state.units) + 2, N_STATS), np.int64)
        super().__init__(state=state, scales=np.ones_like(state.units), stats=stats, all_rows=all_rows)

    def scaling(self, measure: Step, add_up: Step) -> Step:
        """The step that sets `scales`, the state's `units` and the root's totals, or gives NOT_FINITE.

        `measure` fills in the `stats` that merge by maximum, and `add_up` those that merge by sum. The channel after
        the outputs counts the sampled rows.
        """
        scale, total = step_of(_scale_by_largest, self), step_of(_total_or_rescale, self)
        return step_of(_choose_scales, _Scaling(scale=in_turn(measure, scale), add_up=add_up, total=total))


class _Scaling(Struct):
    scale: Step
    add_up: Step
    total: Step


@kernel
def _choose_scales(steps: _Scaling) -> int:
    if take(steps.scale) == NOT_FINITE:
        return NOT_FINITE
    for attempt in range(2):
        take(steps.add_up)
        if take(steps.total, attempt) != RESCALED:
            break
    return DONE


@inline
def gradients_of(job: FixedPoint, output: int) -> F32:
    return own_outputs(job.state, job.gradients, job.state.n_outputs)[output]


@inline
def weighted_gradients(values: F32, row_weights: F32, row: int) -> tuple[float, float]:
    times = row_weights[row] if len(row_weights) > 0 else 1.0
    return values[2 * row] * times, values[2 * row + 1] * times


@inline
def can_cancel(grad: float, hess: float) -> bool:
    """Whether a bin that holds this row could have a hessian of zero."""
    return (hess < 0.0) | ((hess == 0.0) & (grad != 0.0))


@inline
def quantise(grad: float, hess: float, small: bool) -> tuple[int, int]:
    """A scaled pair as integers. A positive hessian stays positive, so that only an empty bin has a zero hessian."""
    hess = fmax(hess, 1.0) if hess > 0.0 else hess
    return (small_to_int(grad), small_to_int(hess)) if small else (to_int(grad), to_int(hess))


@inline
def convert(job: FixedPoint, output: int, values: F32, row_weights: F32, pairs: Pairs) -> Tally:
    """Puts `values`, times any `row_weights`, in fixed point until `pairs` is full."""
    # The same call twice, so that the usual case gets a loop of its own.
    if job.all_small and len(row_weights) == 0:
        return _convert(job, output, values, row_weights[:0], pairs, True)
    return _convert(job, output, values, row_weights, pairs, False)


@inline
def _convert(job: FixedPoint, output: int, values: F32, row_weights: F32, pairs: Pairs, small: bool) -> Tally:
    grad_scale, hess_scale, words = job.scales[output][0], job.scales[output][1], as_i64(pairs)
    grads = hessians = grad_size = hess_size = n_positive = 0
    for i in range(len(pairs)):
        real_grad, real_hess = weighted_gradients(values, row_weights, i)
        grad, hess = quantise(real_grad * grad_scale, real_hess * hess_scale, small)
        words[2 * i], words[2 * i + 1] = grad, hess
        grads, grad_size = grads + grad, grad_size + abs(grad)
        hessians, hess_size = hessians + hess, hess_size + abs(hess)
        n_positive += hess > 0
    return grads, hessians, grad_size, hess_size, n_positive


@inline
def first_scale(largest: float, n_rows: int) -> float:
    """The scale at which the sum would still fit if every row had the largest value."""
    exponent = (bits_of(largest) >> 52) - 1022 if largest else 0
    return _power_of_two(SUM_BITS - bit_length(n_rows) - exponent)


@inline
def rescaling(size: int, n_rows: int) -> float:
    """What to multiply a scale by, if the rows' absolute values added up to `size` under it."""
    spare = SUM_BITS - bit_length(size + n_rows)  # each row was rounded by less than 1
    return _power_of_two(spare) if size and spare >= SPARE_BITS else 1.0


@inline
def _power_of_two(exponent: int) -> float:
    return from_bits((exponent + 1023) << 52)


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
    result, job.may_cancel = DONE, 0
    job.all_small = _power_of_two(SUM_BITS - bit_length(job.all_rows)) <= SMALL
    for output in range(job.state.n_outputs):
        job.may_cancel |= _take_stat(job, output, MAY_CANCEL)
        for part in range(2):
            largest = _take_stat(job, output, MOST_GRAD + part)
            if largest >= INFINITY_BITS:
                result = NOT_FINITE
            job.scales[output][part] = first_scale(from_bits(largest), job.all_rows)
    return result


@kernel
def _total_or_rescale(job: FixedPoint, attempt: int) -> int:
    """Sets the root's totals, and says whether a finer scale calls for summing again."""
    state, result = job.state, 0
    for channel in range(job.state.n_outputs + 1):
        total = pair(_take_stat(job, channel, GRAD), _take_stat(job, channel, HESS))
        if channel < len(state.units):
            state.totals[0][channel] = total
    for output in range(job.state.n_outputs):
        for part in range(2):
            factor = rescaling(_take_stat(job, output, GRAD_SIZE + part), job.all_rows)
            if attempt == 0 and factor != 1.0:
                job.scales[output][part] *= factor
                result, job.all_small = RESCALED, False
            state.units[output][part] = 1.0 / job.scales[output][part]
    return result
