"""From a unit's sums to offers of splits, for its node and the sibling."""

from hornbeam.binning.bins import edges_of, values_of
from hornbeam.binning.page import NO_CELL
from hornbeam.jit.intrinsics import (
    atomic_add,
    bits_of,
    copy,
    fmin,
    from_bits,
    imin,
    pair,
    prefetch,
    to_float32,
)
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.model.tree import BEYOND
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.tree.hist.histograms import (
    RUN_FEATURE,
    RUN_LENGTH,
    RUN_MISSING,
    RUN_START,
    Histograms,
    sums_start,
)
from hornbeam.tree.methods import EITHER_WAY, MISSING_LEFT, MISSING_RIGHT
from hornbeam.tree.splits import try_numeric_cuts
from hornbeam.tree.state import NONE, may_use, offer_index

CACHED_FEATURES = 4096  # with more, a feature's facts have to be fetched ahead of its search


@kernel
def merge_parts(histograms: Histograms, task: int, _: int) -> None:
    """Adds a share of a unit's later parts to its first."""
    n_shares = histograms.growth.n_threads
    unit, share = histograms.units[histograms.shared[task // n_shares]], task % n_shares
    start, stop = unit.length * share // n_shares, unit.length * (share + 1) // n_shares
    for channel in range(len(histograms.sums)):
        sums = histograms.sums[channel][unit.sums :]
        for part in range(1, unit.n_parts):
            added = sums[part * unit.length :]
            for k in range(start, stop):
                sums[k] += added[k]


@kernel
def search_shared(histograms: Histograms, task: int, thread: int) -> None:
    run_kernel(histograms.search_kernel, histograms, histograms.shared[task], thread)


@kernel
def search_unit(histograms: Histograms, index: int, thread: int) -> None:
    unit, nodes = histograms.units[index], histograms.growth.nodes
    start = sums_start(histograms, index, 0, thread)
    if histograms.absent_kernel:
        run_kernel(histograms.absent_kernel, histograms, index, thread)
    length = sibling_length = n_settled = 0
    if (
        unit.sibling == NONE
    ):  # as at the root, where few cells are empty: those before the first need not move
        while n_settled < unit.length and histograms.sums[0][start + n_settled].hess != 0:
            n_settled += 1
        copy(histograms.cells[start:], histograms.cells[unit.along : unit.along + n_settled])
    for channel in range(len(histograms.sums) - 1, -1, -1):  # channel 0 says what is empty, so it moves last
        length, sibling_length = _drop_empty(histograms, index, start, channel, n_settled)

    # The sibling's list took the place of the parent's. The node's own goes behind it if it fits there.
    spare = unit.room - sibling_length
    fits = unit.keep and length <= spare
    if unit.sibling != NONE:
        _search_list(histograms, thread, unit.sibling, unit.group, unit.along, sibling_length)
        _note_list(histograms, unit.sibling, unit.group, unit.along, sibling_length, 0 if fits else spare)
    if nodes[unit.node].searched:
        _search_list(histograms, thread, unit.node, unit.group, start, length)
    if unit.keep:
        kept = unit.along + sibling_length if fits else atomic_add(histograms.kept_end, 0, length)
        copy(histograms.cells[kept:], histograms.cells[start : start + length])
        for channel in range(len(histograms.sums)):
            copy(histograms.sums[channel][kept:], histograms.sums[channel][start : start + length])
        _note_list(histograms, unit.node, unit.group, kept, length, spare - length if fits else 0)


@inline
def _note_list(histograms: Histograms, node: int, group: int, start: int, length: int, spare: int) -> None:
    noted = histograms.lists[node][group]
    noted.start, noted.length, noted.room = start, length, length + spare


@inline
def _drop_empty(
    histograms: Histograms, index: int, start: int, channel: int, n_settled: int
) -> tuple[int, int]:
    """Closes up the node's list, and turns the parent's into the sibling's. Returns both lengths."""
    unit, keep_all = histograms.units[index], histograms.fixed_point.may_cancel
    along, cells = histograms.cells[unit.along : unit.along + unit.length], histograms.cells[start:]
    parent, built = histograms.sums[channel][unit.along :], histograms.sums[channel][start:]
    parent_first, built_first = histograms.sums[0][unit.along :], histograms.sums[0][start:]
    length, sibling_length = n_settled, 0
    if unit.sibling == NONE or channel or keep_all:  # the general form; below, the usual case
        for k in range(length, len(along)):
            sums, hess = built[k], built_first[k].hess
            if unit.sibling != NONE:
                occupied = parent_first[k].hess != hess
                parent[sibling_length] = parent[k] - sums
                sibling_length += occupied | keep_all
            cells[length], built[length] = along[k], sums
            length += (hess != 0) | keep_all
    else:
        for k in range(len(along)):
            prefetch(parent, k + 96)
            prefetch(along, k + 192)
            cell, sums = along[k], built[k]
            rest = parent[k] - sums
            cells[length], built[length] = cell, sums
            along[sibling_length], parent[sibling_length] = cell, rest
            length += sums.hess != 0
            sibling_length += rest.hess != 0
    return length, sibling_length


@subroutine
def _search_list(histograms: Histograms, thread: int, node: int, group: int, start: int, length: int) -> None:
    growth, page, scan = histograms.growth, histograms.page, histograms.scan
    owners = page.feature_of_cell[page.groups[group].cell_start :]
    cells, totals = histograms.cells, growth.totals[node]
    below, missing = scan.below[thread], scan.missing[thread]
    may_strike = growth.n_outputs == 1 and not histograms.fixed_point.may_cancel
    least_hess = growth.rules.min_cover / growth.units[0][1]
    stop = start + length
    while start < stop:
        feature = owners[cells[start]]
        if len(page.features) > CACHED_FEATURES:
            prefetch(owners, cells[imin(start + 64, stop - 1)])
            coming = owners[cells[imin(start + 24, stop - 1)]]
            prefetch(page.features, coming)
            prefetch(page.bins.counts, coming)
        first_cell = page.features[feature].first_cell
        missing_cell = first_cell + page.bins.counts[feature]

        # Candidate k has the first k occupied bins on its left.
        count = _running_sums(histograms, thread, start, stop, missing_cell)
        any_missing = False
        for channel in range(len(totals)):
            missing[channel] = totals[channel] - pair(
                below[2 * channel][count], below[2 * channel + 1][count]
            )
            any_missing |= (missing[channel].hess != 0) | (missing[channel].grad != 0)
        end = start + count
        end += end < stop and owners[cells[end]] == feature

        if count + any_missing < 2 or (may_strike and below[1][count] < least_hess):
            # No split here, nor in any node below.
            for k in range(start, end if may_strike else start):
                cells[k], histograms.sums[0][k] = NO_CELL, pair(0, 0)
        elif page.bins.categorical[feature] or histograms.coarse_kernel:
            run = histograms.runs[thread]
            run[RUN_START], run[RUN_LENGTH] = start, count
            run[RUN_FEATURE], run[RUN_MISSING] = feature, any_missing
            search = (
                histograms.categories_kernel if page.bins.categorical[feature] else histograms.coarse_kernel
            )
            run_kernel(search, histograms, node, thread)
        elif may_use(growth, node, feature):
            ways = histograms.missing_ways[feature]
            ways = MISSING_RIGHT if ways == EITHER_WAY and count == 1 and not growth.rules.bounded else ways
            for missing_left in range(1 - (ways & MISSING_RIGHT), 1 + _tries_left(ways, any_missing)):
                chosen = try_numeric_cuts(scan, thread, node, feature, count, any_missing, missing_left != 0)
                if chosen >= 0:
                    below_bin = cells[start + chosen - 1] - first_cell if chosen else NONE
                    above_bin = cells[start + chosen] - first_cell if chosen < count else NONE
                    offer = growth.offers.records[offer_index(growth, node, thread)]
                    offer.threshold = _threshold(histograms, feature, below_bin, above_bin, missing_left)
        start = end


@inline
def _tries_left(ways: int, any_missing: bool) -> bool:
    """With no missing values in the node, a second pass could only tie."""
    return ways == MISSING_LEFT or (ways == EITHER_WAY and any_missing)


@inline
def _running_sums(histograms: Histograms, thread: int, start: int, stop: int, missing_cell: int) -> int:
    """Fills `below` from the entries at `start` that come before `missing_cell`, and returns their number."""
    cells, below, count = histograms.cells[start:stop], histograms.scan.below[thread], 0
    for channel in range(len(histograms.sums)):
        sums, grads, hessians = histograms.sums[channel][start:], below[2 * channel], below[2 * channel + 1]
        running, count = pair(0, 0), 0
        grads[0] = hessians[0] = 0
        while count < len(cells) and cells[count] < missing_cell:
            running += sums[count]
            count += 1
            grads[count], hessians[count] = running.grad, running.hess
    return count


@inline
def _threshold(histograms: Histograms, feature: int, below: int, above: int, missing_left: int) -> float:
    """Between two occupied bins, either of which may be NONE.

    A split of present from missing sends every present value one way, seen or not. Otherwise, as in XGBoost,
    `hist` sends the empty bins the way of the missing values, and `exact` cuts in the middle.
    """
    bins = histograms.page.bins
    if below == NONE or above == NONE:
        return -BEYOND if below == NONE else BEYOND
    if len(bins.values) == 0:
        return edges_of(bins, feature)[above - 1 if missing_left else below]
    low, high = values_of(bins, feature)[below], values_of(bins, feature)[above]
    middle = low / 2 + high / 2
    if histograms.middle_left:
        return fmin(from_bits(bits_of(middle) + (1 if middle >= 0.0 else -1)), high)
    middle = middle if bins.precise[feature] else to_float32(middle)
    return middle if middle > low else high


@kernel
def count_absent(histograms: Histograms, index: int, thread: int) -> None:
    """Where a sparse feature's absent entries are zeros, gives their bin whatever the stored entries leave."""
    unit, page = histograms.units[index], histograms.page
    owners = page.feature_of_cell[page.groups[unit.group].cell_start :]
    cells = histograms.cells[unit.along : unit.along + unit.length]
    for channel in range(len(histograms.sums)):
        sums, k = histograms.sums[channel][sums_start(histograms, index, 0, thread) :], 0
        while k < len(cells):
            owner, rest, absent = owners[cells[k]], histograms.growth.totals[unit.node][channel], NONE
            while k < len(cells) and owners[cells[k]] == owner:
                rest -= sums[k]
                if (
                    owner >= 0
                    and cells[k] == page.features[owner].first_cell + page.features[owner].absent_code
                ):
                    absent = k
                k += 1
            if absent != NONE:
                sums[absent] += rest
