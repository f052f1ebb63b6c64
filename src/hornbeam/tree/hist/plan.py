"""Decides which nodes are built from rows, which follow by subtraction, and which thread does what."""

from hornbeam.jit.intrinsics import imax, imin
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.tree.hist.histograms import Histograms
from hornbeam.tree.hist.rows import SAMPLED, rows_of
from hornbeam.tree.state import NONE

# Each part of a build clears, reads and merges a whole histogram. That pays only with this many updates per cell.
UPDATES_PER_CELL = 12
GROUPS_PER_THREAD = 4  # with this many, groups alone keep the threads evenly busy


@kernel
def plan(histograms: Histograms) -> int:
    """Plans for the new nodes from `next_pair` on, as many as there is room for. Returns the number of tasks.

    `next_pair` goes back to 0 once all are planned.
    """
    state, nodes = histograms.state, histograms.state.nodes
    n_groups, n_pairs = len(histograms.page.groups), imax(state.n_batch, 1)
    capacity = len(histograms.cells) - histograms.kept_end[0]
    n_builds, parts_end = 0, histograms.parts_start
    # The room for first parts is the same on every worker, so all of them stop planning at the same pair.
    firsts_capacity = histograms.kept_start - histograms.spare_start
    histograms.n_shared = 0
    while histograms.next_pair < n_pairs and n_builds + 2 * n_groups <= len(histograms.builds):
        left = state.first_new + 2 * histograms.next_pair
        parent, n_new = nodes[left].parent, imin(state.n_nodes - left, 2)
        inherits = parent != NONE and histograms.extents[parent][0].start != NONE
        length = 0
        for group in range(n_groups):
            length += _parent_extent(histograms, parent, inherits, group)[1]
        firsts_capacity -= length * (2 - inherits)
        if histograms.deferred and firsts_capacity < 0:
            break
        histograms.next_pair += 1
        for node in range(left, left + n_new):
            histograms.extents[node][0].start = NONE
        if not (nodes[left].splittable or nodes[left + n_new - 1].splittable):
            continue

        smaller = left + (inherits and _size(histograms, left + 1) < _size(histograms, left))
        for node in range(left, left + n_new):
            if node == smaller if inherits else nodes[node].splittable != 0:
                sibling = 2 * left + 1 - node
                sibling = sibling if inherits and nodes[sibling].splittable else NONE
                keep = (
                    nodes[node].splittable
                    and nodes[node].depth + 1 < state.params.max_depth
                    and length <= capacity
                )
                capacity -= length * keep
                for group in range(n_groups):
                    build = histograms.builds[n_builds + group]
                    build.node, build.sibling, build.group, build.keep = node, sibling, group, keep
                    build.parent_start, build.length, build.capacity = _parent_extent(
                        histograms, parent, inherits, group
                    )
                parts_end = _divide(histograms, n_builds, parts_end)
                n_builds += n_groups
    if histograms.next_pair == n_pairs:
        histograms.next_pair = 0
    return _assign_tasks(histograms, n_builds)


@inline
def _parent_extent(histograms: Histograms, parent: int, inherits: bool, group: int) -> tuple[int, int, int]:
    """The extent of the histogram at whose cells the parent's children are read off: its own, or the full one."""
    if inherits:
        source = histograms.extents[parent][group]
        return source.start, source.length, source.capacity
    return histograms.full_starts[group], histograms.full_starts[group + 1] - histograms.full_starts[group], 0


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
    return histograms.state.totals[node][0].hess if histograms.deferred else _count_rows(histograms, node)


@inline
def _divide(histograms: Histograms, first_build: int, parts_end: int) -> int:
    """Divides the rows of a node's builds among threads, where that pays. Returns the new end of the parts."""
    groups, n_threads = histograms.page.groups, histograms.state.n_threads
    n_rows = _count_rows(histograms, histograms.builds[first_build].node)
    most_parts = (
        1 if len(groups) >= GROUPS_PER_THREAD * n_threads else imin(n_threads, len(histograms.rows.order))
    )
    for group in range(len(groups)):
        build = histograms.builds[first_build + group]
        worth = int(n_rows * groups[group].row_cost / (UPDATES_PER_CELL * build.length + 1024))
        capacity = (histograms.spare_start - parts_end) // imax(build.length, 1)
        build.n_parts, build.sums = imax(imin(imin(most_parts, worth), capacity), 1), NONE
        if build.n_parts > 1 or histograms.deferred:
            build.sums = parts_end
            parts_end += build.n_parts * build.length
            histograms.shared[histograms.n_shared] = first_build + group
            histograms.n_shared += 1
    return parts_end


@inline
def _assign_tasks(histograms: Histograms, n_builds: int) -> int:
    """Lists the tasks thread by thread. In a build that all share, each gets the rows that it partitioned."""
    n_threads, turn, n_tasks = histograms.state.n_threads, 0, 0
    for index in range(n_builds):
        build = histograms.builds[index]
        build.first_thread = 0 if build.n_parts == n_threads else turn
        turn = (turn + build.n_parts) % n_threads
    for thread in range(n_threads):
        for index in range(n_builds):
            part = thread - histograms.builds[index].first_thread
            part += n_threads if part < 0 else 0
            if part < histograms.builds[index].n_parts:
                histograms.tasks[n_tasks].build, histograms.tasks[n_tasks].part = index, part
                n_tasks += 1
    return n_tasks


@kernel
def list_tree_cells(histograms: Histograms) -> None:
    """Lists every cell of the tree's features, group by group."""
    page, count = histograms.page, 0
    for index in range(len(page.groups)):
        group = page.groups[index]
        owners = page.feature_of_cell[group.cell_start : group.cell_start + group.n_cells]
        histograms.full_starts[index] = count
        for cell in range(len(owners)):
            histograms.cells[count] = cell
            count += owners[cell] >= 0 and histograms.in_tree[owners[cell]] != 0
    histograms.full_starts[len(page.groups)] = count
