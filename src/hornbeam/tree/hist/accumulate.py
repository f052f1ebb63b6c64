"""Sums a node's gradients by bin. Most of training's time is spent in `_add_row`."""

from hornbeam.binning.dense_page import BYTE_CELLS, GROUP_BYTES, DensePage
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.jit.arrays import I32, I64, U8, Pair, Pairs
from hornbeam.jit.intrinsics import (
    clear,
    copy,
    copy_bytes,
    imax,
    imin,
    load_32,
    local_i64,
    pair,
    prefetch,
)
from hornbeam.jit.kernel import inline, kernel, subroutine, unrolled, unrolled_by_bits
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.tree.fixed_point import quantise
from hornbeam.tree.hist.histograms import Histograms, sums_start
from hornbeam.tree.hist.partition import SAMPLED, rows_of
from hornbeam.tree.state import NONE

TILE = 2048  # rows gathered at a time
WIDEST_STRIPE, MOST_LANES = 11, 6  # columns added up in one pass over a tile
LANE_ENTRIES = 3 * GROUP_BYTES
CACHED_ROWS = 1 << 16  # a page of fewer rows is not worth fetching ahead


class DenseHistograms(Histograms):
    dense: DensePage


class SparseHistograms(Histograms):
    sparse: SparsePage


@inline
def _open_task(histograms: Histograms, task: int, thread: int) -> tuple[int, int]:
    """Clears the cells that will be read back, and returns the task's range of blocks."""
    build, part = histograms.plan.builds[histograms.plan.tasks[task].build], histograms.plan.tasks[task].part
    n_cells, cells = histograms.page.groups[build.group].n_cells, histograms.cells[build.parent_start :]
    for channel in range(len(histograms.sums)):
        scratch = histograms.scratch.dense[thread][channel]
        if 6 * build.length > n_cells:
            clear(scratch[:n_cells])
        else:
            for k in range(build.length):
                scratch[cells[k]] = pair(0, 0)
    first, n_blocks = histograms.rows.first_block, histograms.rows.stop_block - histograms.rows.first_block
    return first - (-part * n_blocks // build.n_parts), first - (-(part + 1) * n_blocks // build.n_parts)


@inline
def _close_task(histograms: Histograms, task: int, thread: int) -> None:
    """Reads off the sums at the parent's cells and, if no other task adds to them, searches them while in cache."""
    index = histograms.plan.tasks[task].build
    build = histograms.plan.builds[index]
    start = sums_start(histograms, index, histograms.plan.tasks[task].part, thread)
    cells = histograms.cells[build.parent_start : build.parent_start + build.length]
    for channel in range(len(histograms.sums)):
        scratch, sums = histograms.scratch.dense[thread][channel], histograms.sums[channel][start:]
        if histograms.rows.first_block:
            for k in range(len(cells)):
                sums[k] += scratch[cells[k]]
        else:
            for k in range(len(cells)):
                sums[k] = scratch[cells[k]]
    if build.sums == NONE:
        # This is `search.search_build`, which leads to `splits.evaluate_splits`.
        run_kernel(histograms.rules.search_kernel, histograms, index, thread)


@inline
def _next_tile(
    histograms: Histograms, node: int, block: int, passed: int, stop: int, tile: I32
) -> tuple[int, int, int]:
    """Lists up to TILE rows, from the node's row `passed` in `block` on. Returns their number and where it got to."""
    rows, count = histograms.rows, 0
    while block < stop and count < TILE:
        listed, first_row = rows_of(rows, block, node, SAMPLED)[passed:], block * rows.block_rows
        taken = imin(len(listed), TILE - count)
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
def _gather_pairs(histograms: Histograms, thread: int, channel: int, rows: I32) -> Pairs:
    """The rows' gradients in fixed point."""
    fixed_point, sums, count = histograms.fixed_point, histograms.scratch.tile_sums[thread], len(rows)
    if channel == len(fixed_point.gradients):
        for i in range(count):
            sums[2 * i], sums[2 * i + 1] = 0, 1
        return histograms.scratch.tile_pairs[thread][:count]
    if len(fixed_point.converted):
        for i in range(count):
            copy_bytes(sums, 2 * i, fixed_point.converted[channel], 2 * rows[i], 16)
        return histograms.scratch.tile_pairs[thread][:count]
    gradients, gathered = fixed_point.gradients[channel], histograms.scratch.tile_gradients[thread]
    if _consecutive(rows):
        gathered = gradients[2 * rows[0] :]
    else:
        for i in range(count):
            copy_bytes(gathered, 2 * i, gradients, 2 * rows[i], 8)
    grad_scale, hess_scale = fixed_point.scales[channel][0], fixed_point.scales[channel][1]
    row_weights, times = fixed_point.row_weights, histograms.scratch.tile_gradients[thread][2 * TILE :]
    if len(row_weights):
        for i in range(count):
            times[i] = row_weights[rows[i]]
        for i in range(count):
            grad, hess = gathered[2 * i] * times[i], gathered[2 * i + 1] * times[i]
            sums[2 * i], sums[2 * i + 1] = quantise(grad, hess, grad_scale, hess_scale)
    else:
        for i in range(count):
            sums[2 * i], sums[2 * i + 1] = quantise(
                gathered[2 * i], gathered[2 * i + 1], grad_scale, hess_scale
            )
    return histograms.scratch.tile_pairs[thread][:count]


# Dense pages


@kernel
def accumulate_dense(histograms: DenseHistograms, task: int, thread: int) -> None:
    """Builds one part of a histogram from a dense page, a tile of rows at a time.

    While one tile is added up, the next one's rows are fetched from memory, a share in each pass.
    """
    page, build = histograms.dense, histograms.plan.builds[histograms.plan.tasks[task].build]
    group = page.groups[build.group]
    source, step = page.by_row[group.byte_start :], group.row_bytes
    tile, coming = histograms.scratch.tile_rows[thread][:TILE], histograms.scratch.tile_rows[thread][TILE:]
    block, stop = _open_task(histograms, task, thread)
    lanes = local_i64(LANE_ENTRIES)
    n_neighbours, in_use, n_lanes = _choose_columns(histograms, thread, build.group, lanes)
    n_stripes = 1 if 0 < n_neighbours <= WIDEST_STRIPE else (n_neighbours + 7) >> 3
    count = n_coming = passed = 0
    while count or block < stop:
        n_coming, block, passed = _next_tile(histograms, build.node, block, passed, stop, coming)
        n_fetched = n_coming if page.n_rows > CACHED_ROWS and not _consecutive(coming[:n_coming]) else 0
        if count:
            codes = _gather_codes(source, step, tile[:count], histograms.scratch.tile_codes[thread])
            for channel in range(len(histograms.sums)):
                pairs = _gather_pairs(histograms, thread, channel, tile[:count])
                cells = histograms.scratch.dense[thread][channel]
                for stripe in range(n_stripes):
                    first, last = stripe * n_neighbours // n_stripes, (stripe + 1) * n_neighbours // n_stripes
                    fetched = coming[stripe * n_fetched // n_stripes : (stripe + 1) * n_fetched // n_stripes]
                    stripe_cells = cells[page.columns[group.first_column + first].first_cell :]
                    wanted = (in_use >> first) & ((1 << last - first) - 1)
                    _add_stripe(histograms, stripe_cells, codes[first:], step, pairs, wanted, source, fetched)
                for first in range(0, n_lanes, MOST_LANES):
                    _add_lanes(cells, codes, step, pairs, lanes[3 * first : 3 * n_lanes])
                n_fetched = 0
        tile, coming, count = coming, tile, n_coming
    for index in range(group.first_column, group.first_column + group.n_columns):
        if page.columns[index].n_members > 1:
            for channel in range(len(histograms.sums)):
                _unbundle(page, index, histograms.scratch.dense[thread][channel])
    _close_task(histograms, task, thread)


@inline
def _choose_columns(histograms: DenseHistograms, thread: int, index: int, lanes: I64) -> tuple[int, int, int]:
    """Sorts the columns that the tree uses into the two kinds that are added up.

    A group's byte columns come first. Unless the tree uses few of them, they are added up in *stripes* of neighbours.
    Any other column in use is a *lane*: its position, mask and first cell. Returns the number of neighbours, a bit
    for each of them that is in use, and the number of lanes.
    """
    page, group = histograms.dense, histograms.dense.groups[index]
    n_neighbours = in_use = n_lanes = 0
    for k in range(group.n_columns):
        column, used = page.columns[group.first_column + k], 0
        for member in range(column.first_member, column.first_member + column.n_members):
            used |= histograms.state.in_tree[page.members[member]]
        if column.n_members > 1:
            for channel in range(len(histograms.sums)):
                dense = histograms.scratch.dense[thread][channel]
                clear(dense[column.first_cell : column.first_cell + column.n_codes])
        lanes[3 * n_lanes], lanes[3 * n_lanes + 1] = column.position, (1 << 8 * column.width) - 1
        lanes[3 * n_lanes + 2] = column.first_cell
        n_lanes, in_use = n_lanes + used, in_use | used << k
        if k + 1 == group.n_bytes and 5 * n_lanes > 2 * group.n_bytes:
            n_neighbours, n_lanes = group.n_bytes, 0
    return n_neighbours, in_use, n_lanes


@inline
def _gather_codes(source: U8, step: int, rows: I32, tile: U8) -> U8:
    """The rows' codes, copied next to each other, `step` bytes apart."""
    if _consecutive(rows):
        return source[rows[0] * step :]
    if step <= 8:  # a wider copy would often straddle two cache lines
        for i in range(len(rows)):
            copy_bytes(tile, i * step, source, rows[i] * step, 8)
    else:
        for i in range(len(rows)):
            copy_bytes(tile, i * step, source, rows[i] * step, GROUP_BYTES)
    return tile


@subroutine
def _add_stripe(
    histograms: Histograms,
    cells: Pairs,
    codes: U8,
    step: int,
    pairs: Pairs,
    wanted: int,
    source: U8,
    fetched: I32,
) -> None:
    """Adds a tile's rows to about eight columns, whose 32 KB of cells stay in the first-level cache.

    Fewer would be slow too, as a cell that neighbouring rows share takes ten cycles to update. `wanted` has a bit
    for each column that the tree uses.
    """
    gradients, converted = histograms.fixed_point.gradients[0], histograms.fixed_point.converted
    stride = imax(len(pairs) // imax(len(fetched), 1), 1)  # rows added for each one fetched
    start = 0
    for k in range(imin(len(fetched), len(pairs))):
        prefetch(source, fetched[k] * step)
        if len(converted):
            prefetch(converted[0], 2 * fetched[k])
        else:
            prefetch(gradients, 2 * fetched[k])
        for i in range(start, start + stride):
            _add_row(wanted, (cells, codes[i * step :], pairs[i]))
        start += stride
    for i in range(start, len(pairs)):
        _add_row(wanted, (cells, codes[i * step :], pairs[i]))


@unrolled_by_bits(WIDEST_STRIPE)
def _add_row(column: int, row: tuple[Pairs, U8, Pair]) -> None:
    cells, codes, sums = row
    cells[column * BYTE_CELLS + codes[column]] += sums


@subroutine
def _add_lanes(cells: Pairs, codes: U8, step: int, pairs: Pairs, lanes: I64) -> None:
    """Adds a tile's rows to up to MOST_LANES columns of any width and position."""
    own = local_i64(LANE_ENTRIES)  # a copy that no store can alias, so it stays in registers
    copy(own, lanes)
    for i in range(len(pairs)):
        _add_lane(len(lanes) // 3, (cells, codes[i * step :], pairs[i], own))


@unrolled(MOST_LANES)
def _add_lane(lane: int, row: tuple[Pairs, U8, Pair, I64]) -> None:
    cells, codes, sums, lanes = row
    cells[lanes[3 * lane + 2] + (load_32(codes, lanes[3 * lane]) & lanes[3 * lane + 1])] += sums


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
    block, stop = _open_task(histograms, task, thread)
    passed = 0
    while True:
        count, block, passed = _next_tile(histograms, build.node, block, passed, stop, tile)
        if count == 0:
            break
        for channel in range(len(histograms.sums)):
            pairs = _gather_pairs(histograms, thread, channel, tile[:count])
            cells = histograms.scratch.dense[thread][channel]
            for i in range(count):
                prefetch(starts, tile[imin(i + 16, count - 1)])
                prefetch(page.cells, starts[tile[imin(i + 8, count - 1)]])
                sums = pairs[i]
                for entry in range(starts[tile[i]], starts[tile[i] + 1]):
                    cells[page.cells[entry]] += sums
    _close_task(histograms, task, thread)
