"""Scoring the candidate splits of one feature in one node. Every engine's search ends here."""

import numpy as np

from hornbeam.jit.arrays import PAIR, F64x2, I64x3, Pairsx2, aligned_empty, mapped_empty
from hornbeam.jit.intrinsics import bits_of, clear, fmin, from_bits, imax, imin, pair, to_float
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import INF
from hornbeam.tree.gain import bounded_split_score, leaf_score
from hornbeam.tree.state import NUMERIC, Growth, beats, offer_index

VECTOR = 8  # candidates are scored in whole vectors, so the arrays below run on by this much

Candidates = tuple[int, int, int, int, int, bool]  # thread, node, feature, first, count, missing_left


class Scan(Struct):
    """Scratch space for each thread. An engine fills `below` and `missing`, then calls `try_cuts`."""

    growth: Growth
    below: I64x3  # (thread, 2 * channel + {0: gradient, 1: hessian}, candidate): the sums on the left
    missing: Pairsx2  # (thread, channel): the sums of the rows with no value
    gains: F64x2  # (thread, candidate)
    left_covers: F64x2
    right_covers: F64x2


def make_scan(growth: Growth, most_candidates: int) -> Scan:
    n_threads, n_channels = growth.n_threads, len(growth.units)
    length = (most_candidates // VECTOR + 3) * VECTOR
    # It must start as zeros. Those come from the system, so that a thread with no work takes no memory.
    below = mapped_empty((n_threads, 2 * n_channels, length), np.int64)
    return Scan(
        growth=growth,
        below=below,
        missing=np.zeros((n_threads, n_channels + 8), PAIR),
        gains=aligned_empty((n_threads, length), np.float64),
        left_covers=aligned_empty((n_threads, length), np.float64),
        right_covers=aligned_empty((n_threads, length), np.float64),
    )


@subroutine
def try_cuts(
    scan: Scan, thread: int, node: int, feature: int, first: int, stop: int, missing_left: bool
) -> int:
    """Offers the best of candidates `first` to `stop`, if it beats the thread's offer for the node.

    Returns that candidate, for the engine to say what it means, or -1. As in XGBoost, a tie goes to the
    first candidate when missing values go right, and to the last when they go left.
    """
    growth, below, gains = scan.growth, scan.below[thread], scan.gains[thread]
    rules, totals, count = growth.rules, growth.totals[node], stop - first
    cuts = thread, node, feature, first, count, missing_left
    if len(totals) == 1 and not rules.bounded:
        best = _add_scores(scan, cuts, 0, False, True)
    else:
        for output in range(growth.n_outputs):
            if rules.bounded:
                _add_scores(scan, cuts, output, True, False)
            else:
                _add_scores(scan, cuts, output, False, False)
        best = _rule_out_small(scan, cuts)

    gain, index = from_bits(best), offer_index(growth, node, thread)
    offer = growth.offers.records[index]
    if not beats(gain, feature, offer):
        return -1
    chosen = count - 1 if missing_left else 0
    while gains[chosen] != gain:
        chosen += -1 if missing_left else 1
    chosen += first
    offer.gain, offer.feature, offer.default_left, offer.n_members = gain, feature, missing_left, 0
    for channel in range(len(totals)):
        added = scan.missing[thread][channel] if missing_left else pair(0, 0)
        growth.offers.left_sums[index][channel] = added + pair(
            below[2 * channel][chosen], below[2 * channel + 1][chosen]
        )
    return chosen


@inline
def try_numeric_cuts(
    scan: Scan, thread: int, node: int, feature: int, n_bins: int, any_missing: bool, missing_left: bool
) -> int:
    """Candidate k has the first k occupied bins on its left. All or none may be, if there are missing values."""
    first = 0 if missing_left and any_missing else 1
    chosen = try_cuts(scan, thread, node, feature, first, first + n_bins - 1 + any_missing, missing_left)
    if chosen >= 0:
        scan.growth.offers.records[offer_index(scan.growth, node, thread)].kind = NUMERIC
    return chosen


@inline
def _add_scores(scan: Scan, cuts: Candidates, output: int, bounded: bool, whole: bool) -> int:
    """Adds one output's part to the gains. If that is the `whole` of them, returns the bits of the highest.

    Callers pass constants for the two flags, so each gets a loop without them.
    """
    thread, node, feature, first, count, missing_left = cuts
    growth, rules, gains = scan.growth, scan.growth.rules, scan.gains[thread]
    added = scan.missing[thread][output] if missing_left else pair(0, 0)
    grads, hessians = scan.below[thread][2 * output][first:], scan.below[thread][2 * output + 1][first:]
    added_grad, added_hess = added.grad, added.hess
    total_grad, total_hess = growth.totals[node][output].grad, growth.totals[node][output].hess
    grad_unit, hess_unit = growth.units[output][0], growth.units[output][1]
    lower, upper = growth.lower[node][output], growth.upper[node][output]
    sign, as_leaf = rules.signs[feature], growth.nodes[node].score
    best, least, alone = 0, rules.min_cover, growth.n_outputs == 1
    for k in range((count + VECTOR - 1) & -VECTOR):
        grad, hess = grads[k] + added_grad, hessians[k] + added_hess
        left = to_float(grad) * grad_unit, to_float(hess) * hess_unit
        right = to_float(total_grad - grad) * grad_unit, to_float(total_hess - hess) * hess_unit
        if bounded:
            score = bounded_split_score(rules, left, right, (lower, upper), sign, alone)
        else:
            score = leaf_score(rules, left[0], left[1], lower, upper, False)
            score += leaf_score(rules, right[0], right[1], lower, upper, False)
        gain = score + (-as_leaf if whole or output == 0 else gains[k])
        if whole:
            gain = gain if _covered(left[1], right[1], least) & (k < count) else -INF
            best = imax(best, bits_of(gain))
        gains[k] = gain
    return best


@inline
def _covered(left: float, right: float, least: float) -> bool:
    smaller = fmin(left, right)
    return (smaller > 0.0) & (smaller >= least)


@inline
def _rule_out_small(scan: Scan, cuts: Candidates) -> int:
    """Voids the candidates with too little cover or too few rows on a side. Returns the highest gain's bits."""
    thread, node, _, first, count, missing_left = cuts
    growth, rules, gains = scan.growth, scan.growth.rules, scan.gains[thread]
    left_covers, right_covers = scan.left_covers[thread], scan.right_covers[thread]
    clear(left_covers[:count])
    clear(right_covers[:count])
    for channel in range(len(growth.units)):
        hessians, unit = scan.below[thread][2 * channel + 1][first:], growth.units[channel][1]
        added = scan.missing[thread][channel].hess if missing_left else 0
        rest = growth.totals[node][channel].hess - added
        if channel < growth.n_outputs:
            for k in range(count):
                left_covers[k] += to_float(hessians[k] + added) * unit
                right_covers[k] += to_float(rest - hessians[k]) * unit
        else:
            for k in range(count):
                fewer = imin(hessians[k] + added, rest - hessians[k])
                gains[k] = gains[k] if fewer >= rules.min_rows else -INF
    best, least = 0, rules.min_cover * growth.n_outputs
    for k in range(count):
        gains[k] = gains[k] if _covered(left_covers[k], right_covers[k], least) else -INF
        best = imax(best, bits_of(gains[k]))
    return best
