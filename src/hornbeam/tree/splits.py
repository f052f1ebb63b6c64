"""The split search: scoring the candidate splits of one feature in one node, and keeping the best.

A candidate is given by the sums of the rows on its left. The sums on its right are the node's totals less those,
and its gain follows from `gain.py`. The rows with no value are tried on the right, and then on the left.
"""

import numpy as np

from hornbeam.jit.arrays import PAIR, F64x2, I64x3, Pairsx2, aligned_empty, mapped_empty
from hornbeam.jit.intrinsics import bits_of, clear, fmin, from_bits, imax, imin, mix, pair, to_float
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import INF
from hornbeam.numerics.random import uniform
from hornbeam.tree.gain import TreeParams, bounded_split_score, leaf_score
from hornbeam.tree.screening import may_reach
from hornbeam.tree.state import NUMERIC, TreeState, beats, best_split_slot

VECTOR = 8  # candidates are scored in whole vectors, so the arrays are padded by this much

Candidates = tuple[int, int, int, int, int, bool]  # thread, node, feature, first, count, missing_left


class SplitEvaluator(Struct):
    """Scratch space for each thread. An engine fills `prefix_sums` and `missing`, then calls `evaluate_splits`."""

    state: TreeState
    prefix_sums: I64x3  # (thread, 2 * channel + {0: gradient, 1: hessian}, candidate): the sums on the left
    missing: Pairsx2  # (thread, channel): the sums of the rows with no value
    gains: F64x2  # (thread, candidate)
    left_covers: F64x2
    right_covers: F64x2


def make_evaluator(state: TreeState, most_candidates: int) -> SplitEvaluator:
    n_threads, n_channels = state.n_threads, len(state.units)
    length = (most_candidates // VECTOR + 3) * VECTOR
    # The padding must start as zeros. They come from the system, so that a thread with no work takes no memory.
    prefix_sums = mapped_empty((n_threads, 2 * n_channels, length), np.int64)
    return SplitEvaluator(
        state=state,
        prefix_sums=prefix_sums,
        missing=np.zeros((n_threads, n_channels + 8), PAIR),
        gains=aligned_empty((n_threads, length), np.float64),
        left_covers=aligned_empty((n_threads, length), np.float64),
        right_covers=aligned_empty((n_threads, length), np.float64),
    )


@subroutine
def evaluate_splits(
    evaluator: SplitEvaluator,
    params: TreeParams,
    thread: int,
    node: int,
    feature: int,
    first: int,
    stop: int,
    missing_left: bool,
) -> int:
    """Scores candidates `first` to `stop`, and records the best if it beats the thread's best for the node.

    Returns that candidate, so that the engine can give it a threshold or categories, or else -1. As in XGBoost,
    a tie goes to the first candidate when missing values go right, and to the last when they go left.
    """
    state, prefix_sums, gains = evaluator.state, evaluator.prefix_sums[thread], evaluator.gains[thread]
    totals, count = state.totals[node], stop - first
    if params.extra_trees and count > 1:
        first, count = first + int(uniform(mix(~state.key, node), feature) * count), 1
    candidates = thread, node, feature, first, count, missing_left
    index = best_split_slot(state, node, thread)
    best_split = state.best_splits.records[index]
    if len(totals) == 1 and not params.bounded:
        if best_split.gain > 0.0 and not _may_beat(evaluator, params, candidates, best_split.gain):
            return -1
        best = _add_gains(evaluator, params, candidates, 0, False, True)
    else:
        for output in range(state.n_outputs):
            if params.bounded:
                _add_gains(evaluator, params, candidates, output, True, False)
            else:
                _add_gains(evaluator, params, candidates, output, False, False)
        best = _rule_out_small(evaluator, candidates)

    gain = from_bits(best)
    if not beats(gain, feature, best_split):
        return -1
    chosen = count - 1 if missing_left else 0
    while gains[chosen] != gain:
        chosen += -1 if missing_left else 1
    chosen += first
    best_split.gain = gain
    best_split.feature = feature
    best_split.default_left = missing_left
    best_split.n_split_categories = 0
    for channel in range(len(totals)):
        added = evaluator.missing[thread][channel] if missing_left else pair(0, 0)
        state.best_splits.left_sums[index][channel] = added + pair(
            prefix_sums[2 * channel][chosen], prefix_sums[2 * channel + 1][chosen]
        )
    return chosen


@inline
def evaluate_numeric_splits(
    evaluator: SplitEvaluator,
    thread: int,
    node: int,
    feature: int,
    n_bins: int,
    any_missing: bool,
    missing_left: bool,
) -> int:
    """As `evaluate_splits`, where candidate k has the first k occupied bins on its left.

    If some rows have no value, all or none of the bins may be on the left, which splits present from missing.
    """
    first = 0 if missing_left and any_missing else 1
    stop = first + n_bins - 1 + any_missing
    chosen = evaluate_splits(
        evaluator, evaluator.state.params, thread, node, feature, first, stop, missing_left
    )
    if chosen >= 0:
        evaluator.state.best_splits.records[best_split_slot(evaluator.state, node, thread)].kind = NUMERIC
    return chosen


@inline
def _may_beat(evaluator: SplitEvaluator, params: TreeParams, candidates: Candidates, gain: float) -> bool:
    thread, node, _, first, count, missing_left = candidates
    added, sums = evaluator.missing[thread][0] if missing_left else pair(0, 0), evaluator.prefix_sums[thread]
    left_sums = sums[0][first:], sums[1][first:], added.grad, added.hess
    return may_reach(evaluator.state, node, params.l2, gain, left_sums, count)


@inline
def _add_gains(
    evaluator: SplitEvaluator,
    params: TreeParams,
    candidates: Candidates,
    output: int,
    bounded: bool,
    only_channel: bool,
) -> int:
    """Adds one output's part to each candidate's gain.

    If this is the only channel, it also does the work of `_rule_out_small`, and returns what that would. Callers
    pass constants for the two flags, so each case compiles to a loop without them.
    """
    thread, node, feature, first, count, missing_left = candidates
    state, gains = evaluator.state, evaluator.gains[thread]
    added = evaluator.missing[thread][output] if missing_left else pair(0, 0)
    grads = evaluator.prefix_sums[thread][2 * output][first:]
    hessians = evaluator.prefix_sums[thread][2 * output + 1][first:]
    added_grad, added_hess = added.grad, added.hess
    total_grad, total_hess = state.totals[node][output].grad, state.totals[node][output].hess
    grad_unit, hess_unit = state.units[output][0], state.units[output][1]
    lower, upper = state.lower[node][output], state.upper[node][output]
    sign, parent_score = params.monotone_signs[feature], state.nodes[node].score
    best, least, only_output = 0, params.min_child_weight, state.n_outputs == 1
    for k in range((count + VECTOR - 1) & -VECTOR):
        grad, hess = grads[k] + added_grad, hessians[k] + added_hess
        left = to_float(grad) * grad_unit, to_float(hess) * hess_unit
        right = to_float(total_grad - grad) * grad_unit, to_float(total_hess - hess) * hess_unit
        if bounded:
            score = bounded_split_score(params, left, right, (lower, upper), sign, only_output)
        else:
            score = leaf_score(params, left[0], left[1], lower, upper, False)
            score += leaf_score(params, right[0], right[1], lower, upper, False)
        gain = score + (-parent_score if only_channel or output == 0 else gains[k])
        if only_channel:
            gain = gain if _heavy_enough(left[1], right[1], least) & (k < count) & (gain == gain) else -INF
            best = imax(best, bits_of(gain))
        gains[k] = gain
    return best


@inline
def _heavy_enough(left: float, right: float, least: float) -> bool:
    smaller = fmin(left, right)
    return (smaller > 0.0) & (smaller >= least)


@inline
def _rule_out_small(evaluator: SplitEvaluator, candidates: Candidates) -> int:
    """Rules out the candidates with too little cover or too few rows on a side.

    Returns the bits of the highest gain. Positive floats order as their bits do, and an integer maximum vectorises.
    NaN is ruled out too, because its bits would order one way on x86 and the other on Arm.
    """
    thread, node, _, first, count, missing_left = candidates
    state, params, gains = evaluator.state, evaluator.state.params, evaluator.gains[thread]
    left_covers, right_covers = evaluator.left_covers[thread], evaluator.right_covers[thread]
    clear(left_covers[:count])
    clear(right_covers[:count])
    for channel in range(len(state.units)):
        hessians, unit = evaluator.prefix_sums[thread][2 * channel + 1][first:], state.units[channel][1]
        added = evaluator.missing[thread][channel].hess if missing_left else 0
        rest = state.totals[node][channel].hess - added
        if channel < state.n_outputs:
            for k in range(count):
                left_covers[k] += to_float(hessians[k] + added) * unit
                right_covers[k] += to_float(rest - hessians[k]) * unit
        else:
            for k in range(count):
                fewer = imin(hessians[k] + added, rest - hessians[k])
                gains[k] = gains[k] if fewer >= params.min_child_rows else -INF
    best, least = 0, params.min_child_weight * state.n_outputs
    for k in range(count):
        allowed = _heavy_enough(left_covers[k], right_covers[k], least) & (gains[k] == gains[k])
        gains[k] = gains[k] if allowed else -INF
        best = imax(best, bits_of(gains[k]))
    return best
