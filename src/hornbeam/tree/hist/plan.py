"""Decides which nodes are built from rows, which follow by subtraction, and which thread does what."""

from hornbeam.jit.intrinsics import imax, imin
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.tree.hist.histograms import Histograms
from hornbeam.tree.hist.rows import ACTIVE, rows_of
from hornbeam.tree.state import NONE

# A part of a unit clears, gathers and merges a whole list, so it should have this many updates a cell to do.
UPDATES_A_CELL = 12
GROUPS_A_THREAD = 4  # with this many, groups alone keep the threads evenly busy


@kernel
def plan(histograms: Histograms, _: int, __: int) -> int:
    """Plans for the new nodes from `next_pair` on, as many as there is room for. Returns the number of tasks.

    `next_pair` goes back to 0 once all are planned.
    """
    growth, nodes = histograms.growth, histograms.growth.nodes
    n_groups, n_pairs = len(histograms.page.groups), imax(growth.n_batch, 1)
    room = len(histograms.cells) - histograms.kept_end[0]
    n_units, parts_end = 0, histograms.parts_start
    firsts_room = histograms.kept_start - histograms.spare_start  # the same on every worker
    histograms.n_shared = 0
    while histograms.next_pair < n_pairs and n_units + 2 * n_groups <= len(histograms.units):
        left = growth.first_new + 2 * histograms.next_pair
        parent, n_new = nodes[left].parent, imin(growth.n_nodes - left, 2)
        inherits = parent != NONE and histograms.lists[parent][0].start != NONE
        length = 0
        for group in range(n_groups):
            length += _source(histograms, parent, inherits, group)[1]
        firsts_room -= length * (2 - inherits)
        if histograms.deferred and firsts_room < 0:
            break
        histograms.next_pair += 1
        for node in range(left, left + n_new):
            histograms.lists[node][0].start = NONE
        if not (nodes[left].searched or nodes[left + n_new - 1].searched):
            continue

        smaller = left + (inherits and _size(histograms, left + 1) < _size(histograms, left))
        for node in range(left, left + n_new):
            if node == smaller if inherits else nodes[node].searched != 0:
                sibling = 2 * left + 1 - node
                sibling = sibling if inherits and nodes[sibling].searched else NONE
                keep = (
                    nodes[node].searched and nodes[node].depth + 1 < growth.rules.max_depth and length <= room
                )
                room -= length * keep
                for group in range(n_groups):
                    unit = histograms.units[n_units + group]
                    unit.node, unit.sibling, unit.group, unit.keep = node, sibling, group, keep
                    unit.along, unit.length, unit.room = _source(histograms, parent, inherits, group)
                parts_end = _divide(histograms, n_units, parts_end)
                n_units += n_groups
    if histograms.next_pair == n_pairs:
        histograms.next_pair = 0
    return _deal(histograms, n_units)


@inline
def _source(histograms: Histograms, parent: int, inherits: bool, group: int) -> tuple[int, int, int]:
    """The start, length and room of the list that the parent's children are gathered along."""
    if inherits:
        source = histograms.lists[parent][group]
        return source.start, source.length, source.room
    return histograms.full_starts[group], histograms.full_starts[group + 1] - histograms.full_starts[group], 0


@subroutine
def _count_rows(histograms: Histograms, node: int) -> int:
    count = 0
    for block in range(len(histograms.rows.order)):
        count += len(rows_of(histograms.rows, block, node, ACTIVE))
    return count


@inline
def _size(histograms: Histograms, node: int) -> int:
    """Workers must agree on the smaller child, and all know the hessians. The sums come out the same anyway."""
    return histograms.growth.totals[node][0].hess if histograms.deferred else _count_rows(histograms, node)


@inline
def _divide(histograms: Histograms, first_unit: int, parts_end: int) -> int:
    """Divides the rows of a node's units among threads, where that pays. Returns the new end of the parts."""
    groups, n_threads = histograms.page.groups, histograms.growth.n_threads
    n_rows = _count_rows(histograms, histograms.units[first_unit].node)
    most_parts = (
        1 if len(groups) >= GROUPS_A_THREAD * n_threads else imin(n_threads, len(histograms.rows.order))
    )
    for group in range(len(groups)):
        unit = histograms.units[first_unit + group]
        worth = int(n_rows * groups[group].row_cost / (UPDATES_A_CELL * unit.length + 1024))
        room = (histograms.spare_start - parts_end) // imax(unit.length, 1)
        unit.n_parts, unit.sums = imax(imin(imin(most_parts, worth), room), 1), NONE
        if unit.n_parts > 1 or histograms.deferred:
            unit.sums = parts_end
            parts_end += unit.n_parts * unit.length
            histograms.shared[histograms.n_shared] = first_unit + group
            histograms.n_shared += 1
    return parts_end


@inline
def _deal(histograms: Histograms, n_units: int) -> int:
    """Lists the tasks thread by thread. Of a unit that all share, each gets the rows that it partitioned."""
    n_threads, turn, n_tasks = histograms.growth.n_threads, 0, 0
    for index in range(n_units):
        unit = histograms.units[index]
        unit.first_thread = 0 if unit.n_parts == n_threads else turn
        turn = (turn + unit.n_parts) % n_threads
    for thread in range(n_threads):
        for index in range(n_units):
            part = thread - histograms.units[index].first_thread
            part += n_threads if part < 0 else 0
            if part < histograms.units[index].n_parts:
                histograms.tasks[n_tasks].unit, histograms.tasks[n_tasks].part = index, part
                n_tasks += 1
    return n_tasks


@kernel
def list_tree_cells(histograms: Histograms, _: int, __: int) -> None:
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
