"""Where a feature is cut into bins. It depends only on each distinct value's total weight, an integer."""

from hornbeam.binning.bins import EVERY_VALUE
from hornbeam.jit.arrays import F64, I64
from hornbeam.jit.intrinsics import fmax, imax, to_float32
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.numerics.exp_log import NAN

# Values this close, and less than a half apart, differ by the error of a few float64 operations.
ROUNDING_NOISE = 2.0**-49


@inline
def find_bin_edges(values: F64, weights: I64, cuts: I64, max_bin: int, has_gaps: bool) -> tuple[int, bool]:
    """Moves the value that opens each bin to the front of the sorted `values`, and spoils `weights`.

    Returns the number of edges, and whether the feature needs more digits than float32 has.
    """
    count, precise = merge_equal(values, weights, False), False
    n_merging = _count_merging(values[:count])
    if n_merging:
        # Among very many bins a few would merge by chance, so the test is on the usual number.
        n_cuts = choose_cuts(weights[:count], 256 if max_bin == EVERY_VALUE else max_bin, cuts)
        lossy = max_bin == EVERY_VALUE and count > 256 and 4 * n_merging > count
        precise = lossy or float32_would_merge(values, cuts[:n_cuts])
        count = count if precise else merge_equal(values[:count], weights, True)
    # Of 256 bins, one goes to the missing values, so that a code still fits a byte.
    crowded = max_bin == 256 and count > 256 and has_gaps
    n_cuts = choose_cuts(weights[:count], max_bin - crowded, cuts)
    for i in range(n_cuts):
        values[i + 1] = values[cuts[i]]
    return n_cuts, precise


@inline
def _count_merging(values: F64) -> int:
    """The neighbours that float32 cannot tell apart."""
    merges = 0
    for i in range(1, len(values)):
        merges += to_float32(values[i]) == to_float32(values[i - 1])
    return merges


@subroutine
def choose_cuts(weights: I64, max_bins: int, cuts: I64) -> int:
    """Writes the positions of the values that open a bin, the first value aside, and returns their number.

    With few values, each has a bin. Otherwise a value that would fill a bin alone gets one, and the other
    bins take equal shares of the remaining weight, so a column of mostly zeros loses no resolution.
    """
    if len(weights) <= max_bins:
        for i in range(1, len(weights)):
            cuts[i - 1] = i
        return imax(len(weights) - 1, 0)

    light, heaviest = 0, 0
    for i in range(len(weights)):
        light += weights[i]
        heaviest = imax(heaviest, weights[i])
    n_heavy, share = 0, light / max_bins
    while heaviest > share:  # each pass sets some values aside, which lowers the share of the rest
        limit, heaviest, light, n_heavy = share, 0, 0, 0
        for i in range(len(weights)):
            weight = 0 if weights[i] > limit else weights[i]
            light += weight
            heaviest = imax(heaviest, weight)
            n_heavy += weights[i] > limit
        share = light / imax(max_bins - n_heavy, 1)

    # A bin ends after each heavy value and, if bins can be spared, before it too.
    apart = 4 * n_heavy <= max_bins
    n_shares = imax(max_bins - n_heavy * (1 + apart), 1)
    count, passed, shares_passed, next_share = 0, 0, 0, _share_end(light, 1, n_shares)
    for i in range(len(weights) - 1):
        heavy = weights[i] > heaviest
        passed += 0 if heavy else weights[i]
        full = passed >= next_share
        while passed >= next_share:
            shares_passed += 1
            next_share = _share_end(light, shares_passed + 1, n_shares)
        if (full or heavy or (apart and weights[i + 1] > heaviest)) and count < max_bins - 1:
            cuts[count] = i + 1
            count += 1
    return count


@inline
def _share_end(total: int, share: int, n_shares: int) -> int:
    """The least whole weight that completes the share. The last share has no end."""
    end = float(total) * share / n_shares
    return imax(int(end) + (int(end) < end), 1) if share < n_shares else 2**63 - 1


@inline
def float32_would_merge(values: F64, cuts: I64) -> bool:
    """Whether rounding to float32 would make two of the bins start at the same value."""
    below = values[0]
    for k in range(len(cuts)):
        above = values[cuts[k]]
        noise = above - below < 0.5 and above - below <= ROUNDING_NOISE * fmax(abs(above), abs(below))
        if to_float32(above) == to_float32(below) and not noise:
            return True
        below = above
    return False


@subroutine
def merge_equal(values: F64, weights: I64, rounded: bool) -> int:
    """Joins equal neighbours in place, adding their weights. Returns how many values remain."""
    last, previous, total = -1, NAN, 0
    for i in range(len(values)):
        value = to_float32(values[i]) if rounded else values[i]
        fresh = value != previous
        total = (0 if fresh else total) + weights[i]
        last += fresh
        values[last], weights[last], previous = value + 0.0, total, value  # adding 0.0 turns -0.0 into 0.0
    return last + 1
