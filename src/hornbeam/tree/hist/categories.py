"""Splits of a categorical feature: one level against the rest, or a cut through the levels sorted by weight."""

from hornbeam.jit.arrays import I64
from hornbeam.jit.intrinsics import imax, imin, pair, to_float, to_float32, unsigned_below
from hornbeam.jit.kernel import inline, kernel
from hornbeam.numerics.sorting import sort_ends, sort_key
from hornbeam.tree.hist.histograms import RUN_FEATURE, RUN_LENGTH, RUN_MISSING, RUN_START, Histograms
from hornbeam.tree.splits import try_cuts
from hornbeam.tree.state import MEMBERS_LEFT, MEMBERS_RIGHT, NONE, may_use, offer_index, real_sums

LEVEL_BITS = 2**25 - 1  # a key ends with its level, which orders equal weights and finds the level again
# A model file lists the levels that go right. With more levels than this the few members always do, where XGBoost
# would sometimes send all the others.
MANY_LEVELS = 1024


@kernel
def search_categories(histograms: Histograms, node: int, thread: int) -> None:
    """`try_cuts` is given the members as its left side, whichever way they will go."""
    run, rules = histograms.runs[thread], histograms.growth.rules
    start, count, feature, any_missing = run[RUN_START], run[RUN_LENGTH], run[RUN_FEATURE], run[RUN_MISSING]
    if not may_use(histograms.growth, node, feature):
        return
    cells, first_cell = histograms.cells[start : start + count], histograms.page.features[feature].first_cell
    keys, n_levels = histograms.keys[thread], histograms.page.bins.counts[feature]
    for k in range(count):
        level = cells[k] - first_cell
        histograms.places[thread][level], keys[k] = k, level

    if n_levels < rules.max_onehot:
        _list_singles(histograms, thread, count, any_missing)
        # In XGBoost, the missing values can be split off alone only in the company of an empty level.
        n_candidates = (count + (any_missing & (count < n_levels))) << any_missing
        chosen = try_cuts(histograms.scan, thread, node, feature, 0, n_candidates, False)
        if chosen >= 0:
            members = keys[:count][chosen >> any_missing :][:1]
            _record(histograms, thread, node, members, MEMBERS_RIGHT, chosen & any_missing)
        return

    n_members = imin(n_levels, rules.max_members) - 1
    keys = keys[: _rank_levels(histograms, thread, node, n_members)]
    # The cuts from the top mirror those from the bottom, unless missing values or the limit tell them apart.
    n_ends = 2 if any_missing or n_members < n_levels - 1 else 1
    sort_ends(keys, n_members, n_members * (n_ends - 1), histograms.keys[thread][len(keys) :])
    for end in range(n_ends):
        _list_sides(histograms, thread, keys, end * (len(keys) - 1), 1 - 2 * end, n_members)
        chosen = try_cuts(histograms.scan, thread, node, feature, 0, n_members, False)
        if chosen >= 0:
            members = keys[len(keys) - chosen - 1 :] if end else keys[: chosen + 1]
            as_left = end and n_levels <= MANY_LEVELS
            _record(histograms, thread, node, members, MEMBERS_LEFT if as_left else MEMBERS_RIGHT, 0)


@inline
def _mean_step(grad: float, hess: float) -> float:
    """A leaf's weight with no penalty or limit, which is what XGBoost orders levels by."""
    return -grad / hess if hess > 0.0 else 0.0


@inline
def _rank_levels(histograms: Histograms, thread: int, node: int, n_members: int) -> int:
    """Puts the levels' weights in their keys, and adds the empty levels that could be members. Returns how many."""
    growth, run = histograms.growth, histograms.runs[thread]
    count, keys, ranks = run[RUN_LENGTH], histograms.keys[thread], histograms.scan.gains[thread]
    for output in range(growth.n_outputs):
        # With several outputs, a level ranks by how far its weights go in the direction of the node's.
        grad, hess = real_sums(growth, output, growth.totals[node][output])
        direction = _mean_step(grad, hess) if growth.n_outputs > 1 else 1.0
        grads = histograms.scan.below[thread][2 * output]
        hessians = histograms.scan.below[thread][2 * output + 1]
        grad_unit, hess_unit = growth.units[output][0], growth.units[output][1]
        for k in range(count):
            grad = to_float(grads[k + 1] - grads[k]) * grad_unit
            hess = to_float(hessians[k + 1] - hessians[k]) * hess_unit
            ranks[k] = (ranks[k] if output else 0.0) + direction * _mean_step(grad, hess)
    n_negative = n_positive = 0
    for k in range(count):
        keys[k] += sort_key(to_float32(ranks[k]))
        n_negative += ranks[k] < 0.0
        n_positive += ranks[k] > 0.0

    # An empty level weighs 0, so the first few and the last few may be within reach of an end.
    cells, places = histograms.cells[run[RUN_START] : run[RUN_START] + count], histograms.places[thread]
    first_cell = histograms.page.features[run[RUN_FEATURE]].first_cell
    n_levels = histograms.page.bins.counts[run[RUN_FEATURE]]
    n_keys = count
    for end in range(2):
        step, level, k = 1 - 2 * end, end * (n_levels - 1), end * (count - 1)
        stop = imin(n_keys + n_members - (n_positive if end else n_negative), n_levels)
        while n_keys < stop:
            occupied = unsigned_below(k, count) and cells[k] - first_cell == level
            keys[n_keys], places[level] = level, k if occupied else NONE
            n_keys, k, level = n_keys + 1 - occupied, k + step * occupied, level + step
    return n_keys


@inline
def _list_singles(histograms: Histograms, thread: int, count: int, any_missing: int) -> None:
    """Each level alone, then no level; and after each, if there are missing values, the same with those."""
    below, start = histograms.scan.below[thread], histograms.runs[thread][RUN_START]
    for channel in range(len(histograms.sums)):
        for k in range((count + 1) << any_missing):
            side = (
                histograms.sums[channel][start + (k >> any_missing)]
                if k >> any_missing < count
                else pair(0, 0)
            )
            side += histograms.scan.missing[thread][channel] if k & any_missing else pair(0, 0)
            below[2 * channel][k], below[2 * channel + 1][k] = side.grad, side.hess


@inline
def _list_sides(histograms: Histograms, thread: int, keys: I64, first: int, step: int, count: int) -> None:
    """Candidate k has the levels whose keys are at `first`, `first + step`, ... `first + k * step`."""
    below, places = histograms.scan.below[thread], histograms.places[thread]
    for channel in range(len(histograms.sums)):
        sums, grad, hess = histograms.sums[channel][histograms.runs[thread][RUN_START] :], 0, 0
        for k in range(count):
            place = places[keys[first + k * step] & LEVEL_BITS]
            own, occupied = sums[imax(place, 0)], ~(place >> 63)
            grad, hess = grad + (own.grad & occupied), hess + (own.hess & occupied)
            below[2 * channel][k], below[2 * channel + 1][k] = grad, hess


@inline
def _record(
    histograms: Histograms, thread: int, node: int, members: I64, kind: int, with_missing: int
) -> None:
    growth = histograms.growth
    index = offer_index(growth, node, thread)
    offer, left_sums = growth.offers.records[index], growth.offers.left_sums[index]
    offer.kind = kind
    offer.n_members = len(members)
    offer.default_left = with_missing ^ (kind == MEMBERS_RIGHT)
    for k in range(len(members)):
        growth.offers.members[index][k] = members[k] & LEVEL_BITS
    if kind == MEMBERS_RIGHT:  # the side that was scored as the left one
        for channel in range(len(left_sums)):
            left_sums[channel] = growth.totals[node][channel] - left_sums[channel]
