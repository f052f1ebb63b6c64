"""Adds rows of a dense page to a histogram, a *stripe* of columns at a time. Most of training is spent in `_add_two`.

A stripe is up to eight of the columns that the tree uses, so its 32 KB of cells stay in the first-level cache. One
vector shuffle turns a row's codes into the offsets of its cells. That drops the unused columns, and leaves an update
with nothing to do but load, add and store.
"""

from hornbeam.binning.dense_page import DensePage
from hornbeam.jit.arrays import I32, I64, U8, U16, Pair, Pairs, U16x2
from hornbeam.jit.intrinsics import (
    NO_BYTE,
    add_at_offset,
    imax,
    imin,
    load_32,
    local_i64,
    local_u16,
    pick_offsets,
)
from hornbeam.jit.kernel import for_each_count, inline, subroutine, unrolled
from hornbeam.numerics.integers import ceil_div

STRIPE_COLUMNS, STRIPE_BYTES, STRIPE_CELLS = 8, 16, 1 << 15  # what a shuffle and a 16-bit offset can reach
STRIPES_AT_ONCE = 4  # whose offsets are listed in one pass over the rows
RECIPE = 2 * STRIPE_COLUMNS  # the items that `pick_offsets` takes for a stripe
RECIPES = STRIPES_AT_ONCE * RECIPE

Rows = tuple[Pairs, I32]  # row i of a tile has the gradients `pairs[places[i]]`


@inline
def choose_stripes(page: DensePage, group: int, in_tree: U8, columns: I64, starts: I64) -> int:
    """Lists the group's `columns` that the tree uses, and where each stripe `starts` among them.

    Returns the number of stripes. They get about the same width, since a cell that neighbouring rows share takes
    ten cycles to update, and a narrow stripe would wait for that.
    """
    first_column, n_used = page.groups[group].first_column, 0
    for index in range(first_column, first_column + page.groups[group].n_columns):
        column, used = page.columns[index], 0
        for member in range(column.first_member, column.first_member + column.n_members):
            used |= in_tree[page.members[member]]
        columns[n_used] = index
        n_used += used
    n_stripes = starts[0] = 0
    while starts[n_stripes] < n_used:
        start, n_left = starts[n_stripes], n_used - starts[n_stripes]
        stop = start + ceil_div(n_left, ceil_div(n_left, STRIPE_COLUMNS))
        while stop > start + 1 and not _within_reach(page, columns[start], columns[stop - 1]):
            stop -= 1
        n_stripes += 1
        starts[n_stripes] = stop
    return n_stripes


@inline
def _within_reach(page: DensePage, first: int, last: int) -> bool:
    """Whether a stripe can go from one column to another."""
    low, high = page.columns[first], page.columns[last]
    return (high.position + high.width - low.position <= STRIPE_BYTES) & (
        high.first_cell + high.n_codes - low.first_cell <= STRIPE_CELLS
    )


@inline
def is_wide(page: DensePage, index: int) -> bool:
    """Whether the column has too many cells for a stripe."""
    return page.columns[index].n_codes > STRIPE_CELLS


@subroutine
def list_offsets(page: DensePage, columns: I64, starts: I64, rows: I32, offsets: U16x2) -> None:
    """For up to STRIPES_AT_ONCE stripes, writes the offsets of each row's cells from the stripe's first cell."""
    group, n_stripes = page.groups[page.columns[columns[0]].group], imin(len(starts) - 1, STRIPES_AT_ONCE)
    recipes, windows = local_u16(RECIPES), local_i64(STRIPES_AT_ONCE)
    for stripe in range(n_stripes):
        first, recipe = page.columns[columns[starts[stripe]]], recipes[RECIPE * stripe :]
        # The window that is shuffled stays within the row, and so within its cache line.
        windows[stripe] = imax(imin(first.position, group.row_bytes - STRIPE_BYTES), 0)
        for k in range(STRIPE_COLUMNS):
            column = page.columns[columns[imin(starts[stripe] + k, starts[stripe + 1] - 1)]]
            place = column.position - windows[stripe]
            recipe[k] = place + ((place + 1 if column.width > 1 else NO_BYTE) << 8)
            recipe[STRIPE_COLUMNS + k] = column.first_cell - first.first_cell
    _list_rows(
        n_stripes, (page.by_row[group.byte_start :], group.row_bytes, rows, (offsets, windows, recipes))
    )


@for_each_count(STRIPES_AT_ONCE)
def _list_rows(n_stripes: int, job: tuple[U8, int, I32, tuple[U16x2, I64, U16]]) -> None:
    codes, step, rows, stripes = job
    for i in range(len(rows)):
        _list_row(n_stripes, (i, codes[rows[i] * step :], stripes))


@unrolled(STRIPES_AT_ONCE)
def _list_row(stripe: int, row: tuple[int, U8, tuple[U16x2, I64, U16]]) -> None:
    i, codes, (offsets, windows, recipes) = row
    pick_offsets(offsets[stripe][STRIPE_COLUMNS * i :], codes[windows[stripe] :], recipes[RECIPE * stripe :])


@subroutine
def add_stripe(n_columns: int, cells: Pairs, offsets: U16, rows: Rows) -> None:
    """Adds each row's gradients to the cells at its `offsets`."""
    _add_rows(n_columns, (cells, offsets, rows))


@for_each_count(STRIPE_COLUMNS)
def _add_rows(n_columns: int, stripe: tuple[Pairs, U16, Rows]) -> None:
    cells, offsets, (pairs, places) = stripe
    for i in range(len(places)):
        _add_two((n_columns + 1) >> 1, (n_columns, cells, offsets[STRIPE_COLUMNS * i :], pairs[places[i]]))


@unrolled(STRIPE_COLUMNS // 2)
def _add_two(k: int, row: tuple[int, Pairs, U16, Pair]) -> None:
    n_columns, cells, offsets, sums = row
    both = load_32(offsets, 2 * k)  # loads are scarcer than shifts
    add_at_offset(cells, both & 0xFFFF, sums)
    if 2 * k + 1 < n_columns:
        add_at_offset(cells, both >> 16, sums)


@inline
def add_wide_column(page: DensePage, index: int, cells: Pairs, tile: I32, rows: Rows) -> None:
    column, (pairs, places) = page.columns[index], rows
    group, mask = page.groups[column.group], (1 << 8 * column.width) - 1
    codes, step = page.by_row[group.byte_start + column.position :], group.row_bytes
    for i in range(len(tile)):
        cells[load_32(codes, tile[i] * step) & mask] += pairs[places[i]]
