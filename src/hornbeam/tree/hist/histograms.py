"""The engine's memory, and the plan for one step: which nodes are built from rows, and by which thread.

A *page* holds the binned rows, in which a value's *code* is its bin or the mark for missing. Features are summed
a *group* at a time, and a *cell* is one code's place in its group's histogram.

A node's histogram has *entries* only for its occupied cells. Those of a child are among its parent's. So the
smaller child is summed from its rows and read off at the parent's cells, its sibling follows by subtraction, and
then both drop their empty cells. Time and memory follow the data in a node, however many features and bins there are.
"""

from typing import Annotated

import numpy as np

from hornbeam.binning.page import Page
from hornbeam.jit.arrays import I32, I64, U8, Array, F32x2, I32x2, I64x2, Of, Pairsx2, Pairsx3, U16x3
from hornbeam.jit.intrinsics import imax, imin
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Counter, Struct
from hornbeam.tree.fixed_point import FixedPoint
from hornbeam.tree.hist.partition import SAMPLED, RowPartition, rows_of
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.splits import SplitEvaluator
from hornbeam.tree.state import NONE, TreeState

# A histogram to be built from rows: that of one node, for one group of features.
BUILD = np.dtype(
    [
        ("parent_start", np.int64),  # where the histogram starts whose cells it is read off at
        ("length", np.int64),
        ("capacity", np.int64),  # how many entries from `parent_start` on may be overwritten
        ("sums", np.int64),  # where its parts' sums go; NONE if it has one part, which its thread keeps
        ("node", np.int32),
        ("sibling", np.int32),  # follows by subtraction; NONE if there is none, or no use for it
        ("group", np.int32),
        ("n_parts", np.int32),  # its rows are divided among this many tasks
        ("first_thread", np.int32),
        ("keep", np.uint8),  # the node's histogram is kept for its children
    ],
    align=True,
)

# Where a kept histogram lies, and how many entries its children may overwrite.
EXTENT = np.dtype([("start", np.int64), ("length", np.int64), ("capacity", np.int64)])
TASK = np.dtype([("build", np.int32), ("part", np.int32)])

# A segment is one feature's occupied bins in a histogram: where they lie,
# and whether the node has rows that lack the feature.
SEGMENT_START, SEGMENT_LENGTH, SEGMENT_FEATURE, SEGMENT_MISSING = range(4)


class Plan(Struct):
    """The work of one step."""

    builds: Annotated[Array, Of(BUILD)]
    tasks: Annotated[Array, Of(TASK)]
    shared: I32  # the builds that are searched only once all tasks are done
    n_shared: Counter
    next_pair: Counter  # the next pair of new nodes to plan, as one plan may not have room for all
    team: int  # the most threads that share a build
    deferred: bool  # other pages or workers add to every build, so all are shared


class Scratch(Struct):
    """Working memory. Each array's first axis is the thread."""

    dense: (
        Pairsx3  # (thread, channel, cell): a dense histogram of one group, valid only at the parent's cells
    )
    tile_rows: I32x2
    tile_offsets: U16x3  # (thread, stripe, STRIPE_COLUMNS * row)
    in_order: I32  # 0, 1, 2..., which all threads share
    tile_gradients: F32x2  # followed by the rows' weights
    tile_pairs: Pairsx2
    keys: I64x2
    places: I32x2  # (thread, category): its place in the segment being searched
    segments: I64x2  # (thread, SEGMENT_*): the arguments of the kernels for categories and for `approx`


class SearchRules(Struct):
    """Where a histogram may be cut, and the kernels that search it."""

    missing_ways: U8  # by feature: the sides that missing values are tried on
    middle_left: bool  # a value exactly midway between two others goes left
    approx_bins: int  # the candidates that `approx` proposes for a feature; 0 for the other methods
    bin_starts: I32  # by cell: under `approx`, the first bin after the candidate below it
    # These are called by address. The first thus compiles only once, and the others only when data needs them.
    search_kernel: int
    absent_kernel: int
    categories_kernel: int
    approx_kernel: int


def search_rules(page: Page, method: TreeMethod) -> SearchRules:
    """The rules for this page and method, with no kernels set."""
    return SearchRules(
        missing_ways=method.missing_ways(page),
        middle_left=method.classic,
        approx_bins=method.approx_bins,
        bin_starts=np.empty(len(page.feature_of_cell) + 1 if method.approx_bins else 0, np.int32),
    )


def search_sizes(page: Page, method: TreeMethod) -> tuple[int, int]:
    """The most candidates that the search of one feature scores, and the most keys that it sorts."""
    max_categories, most_bins = page.bins.max_categories(), int(page.bins.counts.max(initial=0))
    return max(most_bins + 1, 2 * max_categories), 2 * (most_bins if method.approx_bins else max_categories)


class Histograms(Struct):
    """Every node's histogram, with what the engine's kernels need to build and search them."""

    plan: Plan
    scratch: Scratch
    rules: SearchRules
    state: TreeState
    page: Page
    rows: RowPartition
    fixed_point: FixedPoint
    evaluator: SplitEvaluator

    # All histograms lie in these two arrays, in this order: one with every cell of the tree's features; one for
    # each thread to work in; the parts of builds that several tasks share; and those kept for subtraction.
    cells: I32  # ascending within a histogram, except those that are struck out with NO_CELL
    sums: Pairsx2  # (channel, entry)
    full: Annotated[Array, Of(EXTENT)]  # by group
    working_start: int
    max_length: int
    parts_start: int
    spare_start: int  # the space from here on is reserved for first parts, so that every build gets one
    kept_start: int
    kept_end: I64  # one entry, which threads advance
    extents: Annotated[Array, Of(EXTENT, 2)]  # (node, group); group 0 starts at NONE if they were not kept


@inline
def sums_start(histograms: Histograms, build: int, part: int, thread: int) -> int:
    """Where the sums of one part of a build begin."""
    record = histograms.plan.builds[build]
    if record.sums == NONE:
        return histograms.working_start + thread * histograms.max_length
    return record.sums + part * record.length


@inline
def read_off(histograms: Histograms, index: int, part: int, thread: int) -> None:
    """Takes the thread's dense sums at the cells of the build's parent. A later window adds to the earlier ones."""
    build, start = histograms.plan.builds[index], sums_start(histograms, index, part, thread)
    cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    for channel in range(len(histograms.sums)):
        dense, sums = histograms.scratch.dense[thread][channel], histograms.sums[channel][start:]
        if histograms.rows.first_block:
            for k in range(len(cells)):
                sums[k] += dense[cells[k]]
        else:
            for k in range(len(cells)):
                sums[k] = dense[cells[k]]


@inline
def with_slack(length: int) -> int:
    """The room that a kept histogram gets. If nearly every cell holds one row, all its descendants then fit there."""
    return length + (length >> 5)


# Each part of a build clears, reads and merges a whole histogram. That pays only with this many updates per cell.
UPDATES_PER_CELL = 12


@kernel
def plan_step(histograms: Histograms) -> int:
    """Plans for the new nodes from `next_pair` on, as many as there is room for. Returns the number of tasks.

    `next_pair` goes back to 0 once all are planned.
    """
    state, nodes = histograms.state, histograms.state.nodes
    n_groups, n_pairs = len(histograms.page.groups), imax(state.n_batch, 1)
    capacity = len(histograms.cells) - histograms.kept_end[0]
    n_builds, parts_end = 0, histograms.parts_start
    # The room for first parts is the same on every worker, so all of them stop planning at the same pair.
    firsts_capacity = histograms.kept_start - histograms.spare_start
    histograms.plan.n_shared = 0
    while histograms.plan.next_pair < n_pairs and n_builds + 2 * n_groups <= len(histograms.plan.builds):
        left = state.first_new + 2 * histograms.plan.next_pair
        parent, n_new = nodes[left].parent, imin(state.n_nodes - left, 2)
        inherits = parent != NONE and histograms.extents[parent][0].start != NONE
        length = 0
        for group in range(n_groups):
            length += _parent_extent(histograms, parent, inherits, group)[1]
        firsts_capacity -= length * (2 - inherits)
        if histograms.plan.deferred and firsts_capacity < 0:
            break
        histograms.plan.next_pair += 1
        for node in range(left, left + n_new):
            histograms.extents[node][0].start = NONE
        if not (nodes[left].splittable or nodes[left + n_new - 1].splittable):
            continue

        smaller = left + (inherits and _size(histograms, left + 1) < _size(histograms, left))
        for node in range(left, left + n_new):
            if node == smaller if inherits else nodes[node].splittable != 0:
                sibling = 2 * left + 1 - node
                sibling = sibling if inherits and nodes[sibling].splittable else NONE
                has_grandchildren = nodes[node].depth + 1 < state.params.max_depth
                keep = nodes[node].splittable and has_grandchildren and with_slack(length) <= capacity
                capacity -= with_slack(length) * keep
                for group in range(n_groups):
                    build = histograms.plan.builds[n_builds + group]
                    build.node, build.sibling, build.group, build.keep = node, sibling, group, keep
                    build.parent_start, build.length, build.capacity = _parent_extent(
                        histograms, parent, inherits, group
                    )
                parts_end = _divide(histograms, n_builds, parts_end)
                n_builds += n_groups
    if histograms.plan.next_pair == n_pairs:
        histograms.plan.next_pair = 0
    return _assign_tasks(histograms, n_builds)


@inline
def _parent_extent(histograms: Histograms, parent: int, inherits: bool, group: int) -> tuple[int, int, int]:
    """The extent of the histogram at whose cells the parent's children are read off: its own, or the full one."""
    source = histograms.extents[parent][group] if inherits else histograms.full[group]
    return source.start, source.length, source.capacity


@subroutine
def _count_rows(histograms: Histograms, node: int) -> int:
    count = 0
    for block in range(len(histograms.rows.order)):
        count += len(rows_of(histograms.rows, block, node, SAMPLED))
    return count


@inline
def _size(histograms: Histograms, node: int) -> int:
    """The measure by which the smaller child is chosen, which affects only the speed.

    Workers must agree on that child. They all know its hessian, but each counts only its own rows.
    """
    deferred = histograms.plan.deferred
    return histograms.state.totals[node][0].hess if deferred else _count_rows(histograms, node)


@inline
def _divide(histograms: Histograms, first_build: int, parts_end: int) -> int:
    """Divides the rows of a node's builds among threads, where that pays. Returns the new end of the parts."""
    groups, most_parts = histograms.page.groups, imin(histograms.plan.team, len(histograms.rows.order))
    n_rows = _count_rows(histograms, histograms.plan.builds[first_build].node) if most_parts > 1 else 0
    for group in range(len(groups)):
        build = histograms.plan.builds[first_build + group]
        worth = int(n_rows * groups[group].row_cost / (UPDATES_PER_CELL * build.length + 1024))
        capacity = (histograms.spare_start - parts_end) // imax(build.length, 1)
        build.n_parts, build.sums = imax(imin(imin(most_parts, worth), capacity), 1), NONE
        if build.n_parts > 1 or histograms.plan.deferred:
            build.sums = parts_end
            parts_end += build.n_parts * build.length
            histograms.plan.shared[histograms.plan.n_shared] = first_build + group
            histograms.plan.n_shared += 1
    return parts_end


@inline
def _assign_tasks(histograms: Histograms, n_builds: int) -> int:
    """Lists the tasks group by group, so that the pool gives a group to the same threads at every step.

    In a build that a whole team shares, each of its threads also gets the same rows every time.
    """
    plan, n_groups, n_tasks = histograms.plan, len(histograms.page.groups), 0
    for group in range(n_groups):
        turn = 0
        for index in range(group, n_builds, n_groups):
            build = plan.builds[index]
            build.first_thread = 0 if build.n_parts == plan.team else turn
            turn = (turn + build.n_parts) % plan.team
        for thread in range(plan.team):
            for index in range(group, n_builds, n_groups):
                part = thread - plan.builds[index].first_thread
                part += plan.team if part < 0 else 0
                if part < plan.builds[index].n_parts:
                    plan.tasks[n_tasks].build, plan.tasks[n_tasks].part = index, part
                    n_tasks += 1
    return n_tasks


@kernel
def start_histograms(histograms: Histograms, index: int) -> None:
    """Lists every cell of the tree's features in one group, and forgets the last tree's histograms."""
    page, state, full = histograms.page, histograms.state, histograms.full[index]
    if index == 0:
        histograms.kept_end[0], histograms.plan.next_pair = histograms.kept_start, 0
    if full.length and not state.samples_features:
        return
    group, cells, count = page.groups[index], histograms.cells[full.start :], 0
    owners = page.feature_of_cell[group.cell_start : group.cell_start + group.n_cells]
    for cell in range(len(owners)):
        cells[count] = cell
        count += owners[cell] >= 0 and state.in_tree[owners[cell]] != 0
    full.length = count
