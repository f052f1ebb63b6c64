"""Sums a node's gradients by bin, a tile of rows at a time."""

from hornbeam.binning.dense_page import GROUP_BYTES, DensePage
from hornbeam.binning.page import NO_CELL
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.jit.arrays import I32, I64, U16, Pairs, Record
from hornbeam.jit.intrinsics import (
    clear,
    copy_bytes,
    imin,
    local_i64,
    pair,
    prefetch,
    unroll,
)
from hornbeam.jit.kernel import inline, kernel
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.tree.fixed_point import convert, gradients_of
from hornbeam.tree.hist.histograms import Histograms, read_off
from hornbeam.tree.hist.partition import SAMPLED, rows_of
from hornbeam.tree.hist.stripes import (
    STRIPE_COLUMNS,
    STRIPES_AT_ONCE,
    Rows,
    add_stripe,
    add_wide_column,
    choose_stripes,
    is_wide,
    list_offsets,
)
from hornbeam.tree.state import NONE

TILE = 2048  # rows gathered at a time
FETCHING_ROWS = 32  # rows added up between two bursts of fetching
STRIPE_STARTS = GROUP_BYTES + 1
FEW_PASSES = 2  # over a tile; more make it worth copying its gradients together
CACHED_BYTES = 1 << 20  # a smaller page is not worth fetching ahead
FETCHED_TILE = 1024  # so that the rows fetched ahead are still in cache when their turn comes


class DenseHistograms(Histograms):
    dense: DensePage


class SparseHistograms(Histograms):
    sparse: SparsePage


@inline
def _blocks_of(histograms: Histograms, task: int) -> tuple[int, int]:
    build, part = histograms.plan.builds[histograms.plan.tasks[task].build], histograms.plan.tasks[task].part
    first, n_blocks = histograms.rows.first_block, histograms.rows.stop_block - histograms.rows.first_block
    return first - (-part * n_blocks // build.n_parts), first - (-(part + 1) * n_blocks // build.n_parts)


@inline
def _clear_if_few(histograms: Histograms, build: Record, thread: int) -> bool:
    """Clears the cells that will be read back, if they are few enough to pick out. Says whether it did."""
    if 6 * build.length > histograms.page.groups[build.group].n_cells:
        return False
    cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    for channel in range(len(histograms.sums)):
        dense = histograms.scratch.dense[thread][channel]
        for k in range(len(cells)):
            dense[cells[k]] = pair(0, 0)
            unroll(4)
    return True


@inline
def _close_task(histograms: Histograms, task: int, thread: int) -> None:
    """Searches the sums while they are in cache or, if other tasks add to them, sets them aside."""
    index = histograms.plan.tasks[task].build
    if histograms.plan.builds[index].sums == NONE:
        # This is `search.search_build`, which leads to `splits.evaluate_splits`.
        run_kernel(histograms.rules.search_kernel, histograms, index, thread)
    else:
        read_off(histograms, index, histograms.plan.tasks[task].part, thread)


@inline
def _next_tile(
    histograms: Histograms, node: int, block: int, passed: int, stop: int, tile: I32
) -> tuple[int, int, int]:
    """Lists the node's rows, from number `passed` in `block` on. Returns how many, and where it got to."""
    rows, count = histograms.rows, 0
    while block < stop and count < len(tile):
        listed, first_row = rows_of(rows, block, node, SAMPLED)[passed:], block * rows.block_rows
        taken = imin(len(listed), len(tile) - count)
        for i in range(taken):
            tile[count + i] = first_row + listed[i]
        count += taken
        passed = passed + taken if taken < len(listed) else 0
        block += taken == len(listed)
    return count, block, passed


@inline
def _consecutive(rows: I32) -> bool:
    return len(rows) == 0 or rows[len(rows) - 1] - rows[0] == len(rows) - 1


@inline
def _converted_rows(histograms: Histograms, thread: int, channel: int, tile: I32, n_passes: int) -> Rows:
    """The tile's gradients in fixed point."""
    converted = histograms.fixed_point.converted
    if channel < len(converted) and (n_passes <= FEW_PASSES or tile[len(tile) - 1] - tile[0] < 2 * len(tile)):
        return converted[channel], tile
    return _gather_pairs(histograms, thread, channel, tile), histograms.scratch.in_order[: len(tile)]


@inline
def _gather_pairs(histograms: Histograms, thread: int, channel: int, rows: I32) -> Pairs:
    fixed_point, pairs = histograms.fixed_point, histograms.scratch.tile_pairs[thread][: len(rows)]
    if channel == histograms.state.n_outputs:
        for i in range(len(rows)):
            pairs[i] = pair(0, 1)
        return pairs
    if len(fixed_point.converted):
        converted = fixed_point.converted[channel]
        for i in range(len(rows)):
            pairs[i] = converted[rows[i]]
        return pairs
    gradients, gathered = gradients_of(fixed_point, channel), histograms.scratch.tile_gradients[thread]
    row_weights = gathered[2 * TILE :][: len(rows) if len(fixed_point.row_weights) else 0]
    for i in range(len(row_weights)):
        row_weights[i] = fixed_point.row_weights[rows[i]]
    if _consecutive(rows):
        gathered = gradients[2 * rows[0] :]
    else:
        for i in range(len(rows)):
            copy_bytes(gathered, 2 * i, gradients, 2 * rows[i], 8)
    convert(fixed_point, channel, gathered, row_weights, pairs)
    return pairs


# Dense pages


@kernel
def accumulate_dense(histograms: DenseHistograms, task: int, thread: int) -> None:
    """Builds one part of a histogram from a dense page.

    While one tile is added up, the next one's rows are fetched from memory, a share with each stripe.
    """
    page, build = histograms.dense, histograms.plan.builds[histograms.plan.tasks[task].build]
    fetches, tiles = len(page.by_row) > CACHED_BYTES, histograms.scratch.tile_rows[thread]
    length = FETCHED_TILE if fetches else TILE
    tile, coming = tiles[:length], tiles[length : 2 * length]
    block, stop = _blocks_of(histograms, task)
    columns, starts = local_i64(GROUP_BYTES), local_i64(STRIPE_STARTS)
    n_stripes = choose_stripes(page, build.group, histograms.state.in_tree, columns, starts)
    columns, starts = columns[: starts[n_stripes]], starts[: n_stripes + 1]
    is_clear = _clear_if_few(histograms, build, thread)
    for channel in range(len(histograms.sums)):
        dense = histograms.scratch.dense[thread][channel]
        dense[NO_CELL] = pair(0, 0)
        for k in range(len(columns) - 1, -1, -1):  # those that are added to first stay in cache
            column = page.columns[columns[k]]
            if column.n_members > 1 or not is_clear:
                clear(dense[column.first_cell :][: column.n_codes])
    count = n_coming = passed = 0
    while n_stripes and (count or block < stop):
        n_coming, block, passed = _next_tile(histograms, build.node, block, passed, stop, coming)
        n_fetched = n_coming if fetches else 0
        if count:
            _add_tile(histograms, thread, columns, starts, tile[:count], coming[:n_fetched])
        tile, coming, count = coming, tile, n_coming
    for k in range(len(columns)):
        for channel in range(len(histograms.sums) if page.columns[columns[k]].n_members > 1 else 0):
            _unbundle(page, columns[k], histograms.scratch.dense[thread][channel])
    _close_task(histograms, task, thread)


@inline
def _add_tile(
    histograms: DenseHistograms, thread: int, columns: I64, starts: I64, tile: I32, fetched: I32
) -> None:
    page, offsets, n_stripes = histograms.dense, histograms.scratch.tile_offsets[thread], len(starts) - 1
    for stripe in range(0, n_stripes, STRIPES_AT_ONCE):
        list_offsets(page, columns, starts[stripe:], tile, offsets[stripe:])
    for channel in range(len(histograms.sums)):
        rows = _converted_rows(histograms, thread, channel, tile, n_stripes)
        for stripe in range(n_stripes):
            own = columns[starts[stripe] : starts[stripe + 1]]
            cells = histograms.scratch.dense[thread][channel][page.columns[own[0]].first_cell :]
            if is_wide(page, own[0]):
                add_wide_column(page, own[0], cells, tile, rows)
            elif channel == 0 and len(fetched):
                share = fetched[stripe * len(fetched) // n_stripes : (stripe + 1) * len(fetched) // n_stripes]
                _add_while_fetching(histograms, own, cells, offsets[stripe], rows, share)
            else:
                add_stripe(len(own), cells, offsets[stripe], rows)


@inline
def _add_while_fetching(
    histograms: DenseHistograms, columns: I64, cells: Pairs, offsets: U16, rows: Rows, fetched: I32
) -> None:
    page, (pairs, places) = histograms.dense, rows
    group = page.groups[page.columns[columns[0]].group]
    codes, step = page.by_row[group.byte_start :], group.row_bytes
    gradients, converted = gradients_of(histograms.fixed_point, 0), histograms.fixed_point.converted
    burst, n_fetched = len(fetched) * FETCHING_ROWS // len(places) + 1, 0
    for start in range(0, len(places), FETCHING_ROWS):
        for k in range(n_fetched, imin(n_fetched + burst, len(fetched))):
            prefetch(codes, fetched[k] * step)
            if len(converted):
                prefetch(converted[0], fetched[k])
            else:
                prefetch(gradients, 2 * fetched[k])
        n_fetched += burst
        some = pairs, places[start : start + FETCHING_ROWS]
        add_stripe(len(columns), cells, offsets[STRIPE_COLUMNS * start :], some)


@inline
def _unbundle(page: DensePage, index: int, cells: Pairs) -> None:
    """Turns a bundle's joint histogram into each feature's own, by summing out one feature at a time."""
    column = page.columns[index]
    joint = cells[column.first_cell :]
    for member in range(column.first_member, column.first_member + column.n_members):
        feature = page.features[page.members[member]]
        place = feature.place
        for code in range(feature.n_codes):
            total = pair(0, 0)
            for rest in range(place):
                sums = joint[code * place + rest]
                total += sums
                joint[rest] = joint[rest] + sums if code else sums
            cells[feature.first_cell + code] = total


# Sparse pages


@kernel
def accumulate_sparse(histograms: SparseHistograms, task: int, thread: int) -> None:
    """Builds one part of a histogram from a sparse page."""
    page, build = histograms.sparse, histograms.plan.builds[histograms.plan.tasks[task].build]
    starts, tile = page.row_starts[build.group], histograms.scratch.tile_rows[thread][:TILE]
    block, stop = _blocks_of(histograms, task)
    if not _clear_if_few(histograms, build, thread):
        for channel in range(len(histograms.sums)):
            clear(histograms.scratch.dense[thread][channel][: page.groups[build.group].n_cells])
    passed = 0
    while True:
        count, block, passed = _next_tile(histograms, build.node, block, passed, stop, tile)
        if count == 0:
            break
        for channel in range(len(histograms.sums)):
            pairs, places = _converted_rows(histograms, thread, channel, tile[:count], 1)
            cells = histograms.scratch.dense[thread][channel]
            for i in range(count):
                prefetch(starts, tile[imin(i + 16, count - 1)])
                prefetch(page.cells, starts[tile[imin(i + 8, count - 1)]])
                sums = pairs[places[i]]
                for entry in range(starts[tile[i]], starts[tile[i] + 1]):
                    cells[page.cells[entry]] += sums
    _close_task(histograms, task, thread)
