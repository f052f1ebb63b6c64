"""From a built histogram to the best splits of its node and, by subtraction, of the sibling."""

from hornbeam.binning.bins import edges_of, values_of
from hornbeam.binning.page import NO_CELL
from hornbeam.data.reader import first_from
from hornbeam.jit.intrinsics import (
    as_i64,
    atomic_add,
    bits_of,
    copy,
    fmin,
    from_bits,
    imax,
    imin,
    pair,
    prefetch,
    to_float32,
    unroll,
)
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.model.tree import FLOAT32_MAX
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.tree.hist.histograms import (
    SEGMENT_FEATURE,
    SEGMENT_LENGTH,
    SEGMENT_MISSING,
    SEGMENT_START,
    Histograms,
    read_off,
    sums_start,
    with_slack,
)
from hornbeam.tree.methods import EITHER_WAY, MISSING_LEFT, MISSING_RIGHT
from hornbeam.tree.splits import evaluate_numeric_splits
from hornbeam.tree.state import NONE, best_split_slot, may_use

CACHED_FEATURES = 4096  # with more, a feature's record has to be fetched ahead of its search


@kernel
def merge_parts(histograms: Histograms, task: int) -> None:
    """Adds a share of a build's later parts to its first."""
    n_shares = histograms.state.n_threads
    build, share = histograms.plan.builds[histograms.plan.shared[task // n_shares]], task % n_shares
    start, stop = build.length * share // n_shares, build.length * (share + 1) // n_shares
    for channel in range(len(histograms.sums)):
        sums = histograms.sums[channel][build.sums :]
        for part in range(1, build.n_parts):
            added = sums[part * build.length :]
            for k in range(start, stop):
                sums[k] += added[k]


@kernel
def search_shared(histograms: Histograms, task: int, thread: int) -> None:
    """Runs `search_build` on a build whose parts have been merged."""
    run_kernel(histograms.rules.search_kernel, histograms, histograms.plan.shared[task], thread)


@kernel
def search_build(histograms: Histograms, index: int, thread: int) -> None:
    """Derives the sibling's histogram, searches both, and keeps them for their children."""
    build, nodes = histograms.plan.builds[index], histograms.state.nodes
    start = sums_start(histograms, index, 0, thread)
    is_plain = len(histograms.sums) == 1 and not (
        histograms.fixed_point.may_cancel or histograms.rules.absent_kernel
    )
    if not is_plain or build.sibling == NONE:
        length, sibling_length = _subtract(histograms, index, start, thread)
    elif build.sums == NONE:  # the same call twice, so that each case gets a loop of its own
        length, sibling_length = _subtract_in_one_pass(histograms, index, start, thread, False)
    else:
        length, sibling_length = _subtract_in_one_pass(histograms, index, start, thread, True)

    # The sibling's histogram took the place of the parent's. The node's own goes behind it if it fits there.
    spare = build.capacity - sibling_length
    fits = build.keep and length <= spare
    leftover = (spare - length) * length // imax(length + sibling_length, 1)  # each gets its share
    room = length + leftover if fits else with_slack(length)
    if build.sibling != NONE:
        _search_histogram(histograms, thread, build.sibling, build.group, build.parent_start, sibling_length)
        capacity = build.capacity - room * fits
        _record_extent(histograms, build.sibling, build.group, build.parent_start, sibling_length, capacity)
    if nodes[build.node].splittable:
        _search_histogram(histograms, thread, build.node, build.group, start, length)
    if build.keep:
        kept = (
            build.parent_start + build.capacity - room if fits else atomic_add(histograms.kept_end, 0, room)
        )
        copy(histograms.cells[kept:], histograms.cells[start : start + length])
        for channel in range(len(histograms.sums)):
            copy(histograms.sums[channel][kept:], histograms.sums[channel][start : start + length])
        _record_extent(histograms, build.node, build.group, kept, length, room)


@inline
def _record_extent(
    histograms: Histograms, node: int, group: int, start: int, length: int, capacity: int
) -> None:
    noted = histograms.extents[node][group]
    noted.start, noted.length, noted.capacity = start, length, capacity


@inline
def _subtract(histograms: Histograms, index: int, start: int, thread: int) -> tuple[int, int]:
    """Drops the node's empty cells, and turns the parent's histogram into the sibling's. Returns both lengths."""
    build = histograms.plan.builds[index]
    if build.sums == NONE:
        read_off(histograms, index, 0, thread)
    if histograms.rules.absent_kernel:
        run_kernel(histograms.rules.absent_kernel, histograms, index, thread)
    length = sibling_length = n_settled = 0
    if build.sibling == NONE:
        # The cells before the first empty one need not move. At the root, that is nearly all of them.
        while n_settled < build.length and histograms.sums[0][start + n_settled].hess != 0:
            n_settled += 1
        copy(histograms.cells[start:], histograms.cells[build.parent_start : build.parent_start + n_settled])
    for channel in range(len(histograms.sums) - 1, -1, -1):  # channel 0 says what is empty, so it moves last
        length, sibling_length = _subtract_channel(histograms, index, start, channel, n_settled)
    return length, sibling_length


@inline
def _subtract_channel(
    histograms: Histograms, index: int, start: int, channel: int, n_settled: int
) -> tuple[int, int]:
    build, keep_all = histograms.plan.builds[index], histograms.fixed_point.may_cancel
    parent_cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    cells, has_sibling = histograms.cells[start:], build.sibling != NONE
    parent, built = histograms.sums[channel][build.parent_start :], histograms.sums[channel][start:]
    parent_first, built_first = histograms.sums[0][build.parent_start :], histograms.sums[0][start:]
    length, sibling_length = n_settled, 0
    for k in range(length, len(parent_cells)):
        cell, sums, hess = parent_cells[k], built[k], built_first[k].hess
        if has_sibling:
            occupied = parent_first[k].hess != hess
            parent[sibling_length] = parent[k] - sums
            parent_cells[sibling_length if channel == 0 else k] = cell
            sibling_length += occupied | keep_all
        cells[length], built[length] = cell, sums
        length += (hess != 0) | keep_all
    return length, sibling_length


@inline
def _subtract_in_one_pass(
    histograms: Histograms, index: int, start: int, thread: int, is_read_off: bool
) -> tuple[int, int]:
    """The usual case of `_subtract`, which on small data is a fifth of all the work."""
    build, dense = histograms.plan.builds[index], histograms.scratch.dense[thread][0]
    parent_cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    parent, cells, built = (
        histograms.sums[0][build.parent_start :],
        histograms.cells[start:],
        histograms.sums[0][start:],
    )
    length = sibling_length = 0
    for k in range(len(parent_cells)):
        cell = parent_cells[k]
        # Loading a hessian by itself is quicker than taking it out of its pair.
        own = built[k:] if is_read_off else dense[cell:]
        hess, parent_hess = as_i64(own)[1], as_i64(parent[k:])[1]
        sums = own[0]
        parent_cells[sibling_length], parent[sibling_length] = cell, parent[k] - sums
        cells[length], built[length] = cell, sums
        length += hess != 0
        sibling_length += hess != parent_hess
        unroll(4)
    return length, sibling_length


@subroutine
def _search_histogram(
    histograms: Histograms, thread: int, node: int, group: int, start: int, length: int
) -> None:
    """Searches each feature of the node's histogram in turn."""
    state, page, cells = histograms.state, histograms.page, histograms.cells
    owners = page.feature_of_cell[page.groups[group].cell_start :]
    hessians = histograms.evaluator.prefix_sums[thread][1]
    may_strike = state.n_outputs == 1 and not histograms.fixed_point.may_cancel
    least_hess = state.params.min_child_weight / state.units[0][1]
    stop = start + length
    while start < stop:
        feature = owners[cells[start]]
        if len(page.features) > CACHED_FEATURES:
            prefetch(owners, cells[imin(start + 64, stop - 1)])
            coming = owners[cells[imin(start + 24, stop - 1)]]
            prefetch(page.features, coming)
            prefetch(page.bins.counts, coming)
        missing_cell = page.features[feature].first_cell + page.bins.counts[feature]
        count = first_from(cells[start : imin(stop, start + page.bins.counts[feature] + 1)], missing_cell)
        _fill_prefix_sums(histograms, thread, start, count)
        any_missing = _fill_missing_sums(histograms, thread, node, count)
        end = start + count
        end += end < stop and owners[cells[end]] == feature

        if count + any_missing < 2 or (may_strike and hessians[count] < least_hess):
            if may_strike:  # no node below can split on this feature either, so its cells are struck out
                for k in range(start, end):
                    cells[k], histograms.sums[0][k] = NO_CELL, pair(0, 0)
        elif page.bins.categorical[feature] or histograms.rules.approx_bins:
            segment = histograms.scratch.segments[thread]
            segment[SEGMENT_START], segment[SEGMENT_LENGTH] = start, count
            segment[SEGMENT_FEATURE], segment[SEGMENT_MISSING] = feature, any_missing
            rules = histograms.rules
            search = rules.categories_kernel if page.bins.categorical[feature] else rules.approx_kernel
            run_kernel(search, histograms, node, thread)
        elif may_use(state, node, feature):
            _search_numeric(histograms, thread, node, feature, start, count, any_missing)
        start = end


@inline
def _search_numeric(
    histograms: Histograms, thread: int, node: int, feature: int, start: int, count: int, any_missing: bool
) -> None:
    """Tries a cut after each of the feature's `count` occupied bins, with missing values on each allowed side."""
    state, cells, ways = histograms.state, histograms.cells, histograms.rules.missing_ways[feature]
    if ways == EITHER_WAY and count == 1 and not state.params.bounded:
        ways = MISSING_RIGHT  # the other side would only mirror the one possible split
    for missing_left in range(1 - (ways & MISSING_RIGHT), 1 + _tries_left(ways, any_missing)):
        chosen = evaluate_numeric_splits(
            histograms.evaluator, thread, node, feature, count, any_missing, missing_left != 0
        )
        if chosen >= 0:
            first_cell = histograms.page.features[feature].first_cell
            below_bin = cells[start + chosen - 1] - first_cell if chosen else NONE
            above_bin = cells[start + chosen] - first_cell if chosen < count else NONE
            best_split = state.best_splits.records[best_split_slot(state, node, thread)]
            best_split.threshold = _threshold(histograms, feature, below_bin, above_bin, missing_left)


@inline
def _fill_missing_sums(histograms: Histograms, thread: int, node: int, count: int) -> bool:
    """Gives the rows with no value whatever the feature's bins leave of the totals. Says whether that is anything."""
    present, missing = histograms.evaluator.prefix_sums[thread], histograms.evaluator.missing[thread]
    totals, any_missing = histograms.state.totals[node], False
    for channel in range(len(totals)):
        binned = pair(present[2 * channel][count], present[2 * channel + 1][count])
        missing[channel] = totals[channel] - binned
        any_missing |= (missing[channel].hess != 0) | (missing[channel].grad != 0)
    return any_missing


@inline
def _tries_left(ways: int, any_missing: bool) -> bool:
    """Whether to try missing values on the left. If the node has none, that could only tie with the right."""
    return ways == MISSING_LEFT or (ways == EITHER_WAY and any_missing)


@inline
def _fill_prefix_sums(histograms: Histograms, thread: int, start: int, count: int) -> None:
    """Fills `prefix_sums` from `count` entries."""
    prefix_sums = histograms.evaluator.prefix_sums[thread]
    for channel in range(len(histograms.sums)):
        sums, grads, hessians = (
            as_i64(histograms.sums[channel][start:]),
            prefix_sums[2 * channel],
            prefix_sums[2 * channel + 1],
        )
        grads[0] = hessians[0] = grad = hess = 0
        for k in range(count):
            grad, hess = grad + sums[2 * k], hess + sums[2 * k + 1]
            grads[k + 1], hessians[k + 1] = grad, hess
            unroll(4)


@inline
def _threshold(
    histograms: Histograms, feature: int, below_bin: int, above_bin: int, missing_left: int
) -> float:
    """The threshold between two occupied bins, either of which may be NONE.

    A split of present from missing sends every present value one way, seen or not. Otherwise, as in XGBoost,
    `hist` sends the empty bins the way of the missing values, and `exact` cuts in the middle.
    """
    bins = histograms.page.bins
    if below_bin == NONE or above_bin == NONE:
        return -FLOAT32_MAX if below_bin == NONE else FLOAT32_MAX
    if len(bins.values) == 0:
        return edges_of(bins, feature)[above_bin - 1 if missing_left else below_bin]
    low, high = values_of(bins, feature)[below_bin], values_of(bins, feature)[above_bin]
    middle = low / 2 + high / 2
    if histograms.rules.middle_left:
        return fmin(from_bits(bits_of(middle) + (1 if middle >= 0.0 else -1)), high)
    middle = middle if bins.precise[feature] else to_float32(middle)
    return middle if middle > low else high


@kernel
def count_absent(histograms: Histograms, index: int, thread: int) -> None:
    """Where a sparse feature's absent entries are zeros, gives their bin whatever the stored entries leave."""
    build, page = histograms.plan.builds[index], histograms.page
    owners = page.feature_of_cell[page.groups[build.group].cell_start :]
    cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    for channel in range(len(histograms.sums)):
        sums, k = histograms.sums[channel][sums_start(histograms, index, 0, thread) :], 0
        while k < len(cells):
            owner, rest, absent = owners[cells[k]], histograms.state.totals[build.node][channel], NONE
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
