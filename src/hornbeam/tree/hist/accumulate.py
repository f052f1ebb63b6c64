"""Sums a node's gradients by bin. Most of training's time is spent in `_add_word`."""

from hornbeam.data.pages.dense import BYTE_CELLS, GROUP_BYTES, IDLE_CELL, DensePage
from hornbeam.data.pages.sparse import SparsePage
from hornbeam.runtime.arrays import I32, I64, U8, Pairs
from hornbeam.runtime.intrinsics import (
    clear,
    copy_bytes,
    imin,
    load_32,
    load_64,
    local_i64,
    pair,
    prefetch,
)
from hornbeam.runtime.kernel import inline, kernel
from hornbeam.runtime.threads import run_kernel
from hornbeam.tree.fixed_point import quantise
from hornbeam.tree.growth import NONE
from hornbeam.tree.hist.state import Histograms, sums_start
from hornbeam.tree.rows import ACTIVE, rows_of

TILE = 2048  # rows gathered at a time
AHEAD = 32  # rows between asking memory for one and using it
LANE_ENTRIES = 3 * (GROUP_BYTES + 1)


class DenseHistograms(Histograms):
    dense: DensePage


class SparseHistograms(Histograms):
    sparse: SparsePage


@inline
def _open_task(histograms: Histograms, task: int, thread: int) -> tuple[int, int]:
    """Clears the cells that will be read back, and returns the task's range of blocks."""
    unit, part = histograms.units[histograms.tasks[task].unit], histograms.tasks[task].part
    n_cells, cells = histograms.page.groups[unit.group].n_cells, histograms.cells[unit.along :]
    for channel in range(len(histograms.sums)):
        scratch = histograms.scratch[thread][channel]
        if 6 * unit.length > n_cells:
            clear(scratch[:n_cells])
        else:
            for k in range(unit.length):
                scratch[cells[k]] = pair(0, 0)
    n_blocks = len(histograms.rows.order)
    return -(-part * n_blocks // unit.n_parts), -(-(part + 1) * n_blocks // unit.n_parts)


@inline
def _close_task(histograms: Histograms, task: int, thread: int) -> None:
    """Gathers the sums along the unit's list and, if no other task adds to them, searches them while in cache."""
    index = histograms.tasks[task].unit
    unit, start = histograms.units[index], sums_start(histograms, index, histograms.tasks[task].part, thread)
    cells = histograms.cells[unit.along : unit.along + unit.length]
    for channel in range(len(histograms.sums)):
        scratch, sums = histograms.scratch[thread][channel], histograms.sums[channel][start:]
        for k in range(len(cells)):
            sums[k] = scratch[cells[k]]
    if unit.sums == NONE:
        run_kernel(histograms.search_kernel, histograms, index, thread)


@inline
def _next_tile(
    histograms: Histograms, node: int, block: int, passed: int, stop: int, tile: I32
) -> tuple[int, int, int]:
    """Lists up to TILE rows, from the node's row `passed` in `block` on. Returns their number and where it got to."""
    rows, count = histograms.rows, 0
    while block < stop and count < TILE:
        listed, first_row = rows_of(rows, block, node, ACTIVE)[passed:], block * rows.block_rows
        taken = imin(len(listed), TILE - count)
        for i in range(taken):
            tile[count + i] = first_row + listed[i]
        count += taken
        passed = passed + taken if taken < len(listed) else 0
        block += taken == len(listed)
    clear(tile[count : count + AHEAD])
    return count, block, passed


@inline
def _gather_pairs(histograms: Histograms, thread: int, channel: int, rows: I32) -> Pairs:
    """The rows' gradients in fixed point."""
    fixed_point, sums, count = histograms.fixed_point, histograms.tile_sums[thread], len(rows)
    if channel == len(fixed_point.gradients):
        for i in range(count):
            sums[2 * i], sums[2 * i + 1] = 0, 1
        return histograms.tile_pairs[thread][:count]
    gradients, gathered = fixed_point.gradients[channel], histograms.tile_gradients[thread]
    if rows[count - 1] - rows[0] == count - 1:
        gathered = gradients[2 * rows[0] :]
    else:
        for i in range(count):
            copy_bytes(gathered, 2 * i, gradients, 2 * rows[i], 8)
    grad_scale, hess_scale = fixed_point.scales[channel][0], fixed_point.scales[channel][1]
    for i in range(count):
        sums[2 * i], sums[2 * i + 1] = quantise(gathered[2 * i], gathered[2 * i + 1], grad_scale, hess_scale)
    return histograms.tile_pairs[thread][:count]


# Dense pages


@kernel
def accumulate_dense(histograms: DenseHistograms, task: int, thread: int) -> None:
    page, unit = histograms.dense, histograms.units[histograms.tasks[task].unit]
    group, tile = page.groups[unit.group], histograms.tile_rows[thread]
    block, stop = _open_task(histograms, task, thread)
    words, lanes = local_i64(GROUP_BYTES), local_i64(LANE_ENTRIES)
    n_words, n_lanes = _choose_columns(histograms, thread, unit.group, words, lanes)
    passed = 0
    while True:
        count, block, passed = _next_tile(histograms, unit.node, block, passed, stop, tile)
        if count == 0:
            break
        codes, step = _gather_codes(histograms, thread, unit.group, count)
        for channel in range(len(histograms.sums)):
            pairs, cells = (
                _gather_pairs(histograms, thread, channel, tile[:count]),
                histograms.scratch[thread][channel],
            )
            for k in range(n_words):
                column = page.columns[words[k]]
                _add_word(cells[column.first_cell :], codes[column.position :], step, pairs)
            for k in range(0, n_lanes, 4):
                if n_lanes - k > 2:
                    _add_lanes(cells, codes, step, pairs, lanes[3 * k :], 4)
                else:
                    _add_lanes(cells, codes, step, pairs, lanes[3 * k :], 2)
    for index in range(group.first_column, group.first_column + group.n_columns):
        for channel in range(len(histograms.sums) * (page.columns[index].n_members > 1)):
            _unshare(page, index, histograms.scratch[thread][channel])
    _close_task(histograms, task, thread)


@inline
def _choose_columns(
    histograms: DenseHistograms, thread: int, index: int, words: I64, lanes: I64
) -> tuple[int, int]:
    """Eight neighbouring byte columns make a *word*, if the tree uses most of them. Any other is a *lane*.

    A word is noted by its first column, and a lane by its position, mask and first cell.
    """
    page, group = histograms.dense, histograms.dense.groups[index]
    n_words = n_lanes = 0
    stop = group.first_column + group.n_columns
    for first in range(group.first_column, stop, 8):
        before = n_lanes
        for k in range(first, imin(first + 8, stop)):
            column, used = page.columns[k], 0
            for member in range(column.first_member, column.first_member + column.n_members):
                used |= histograms.in_tree[page.members[member]]
            lanes[3 * n_lanes], lanes[3 * n_lanes + 2] = column.position, column.first_cell
            lanes[3 * n_lanes + 1] = (1 << 8 * column.width) - 1
            n_lanes += used
            for channel in range(len(histograms.sums) * (column.n_members > 1)):
                clear(
                    histograms.scratch[thread][channel][
                        column.first_cell : column.first_cell + column.n_codes
                    ]
                )
        if first + 8 <= stop and page.columns[first + 7].width == 1 and n_lanes - before > 5:
            words[n_words], n_words, n_lanes = first, n_words + 1, before
    lanes[3 * n_lanes], lanes[3 * n_lanes + 1], lanes[3 * n_lanes + 2] = (
        0,
        0,
        IDLE_CELL,
    )  # to make the count even
    return n_words, n_lanes


@inline
def _gather_codes(histograms: DenseHistograms, thread: int, index: int, count: int) -> tuple[U8, int]:
    """The tile's rows next to each other, and the bytes from one to the next.

    The loop is kept very short, so that many cache misses are in flight at once.
    """
    group, rows, tile = (
        histograms.dense.groups[index],
        histograms.tile_rows[thread],
        histograms.tile_codes[thread],
    )
    source, step = histograms.dense.by_row[group.byte_start :], group.row_bytes
    if rows[count - 1] - rows[0] == count - 1:
        return source[rows[0] * step :], step
    gradients = histograms.fixed_point.gradients[0]
    for i in range(count):
        prefetch(source, rows[i + AHEAD] * step)
        prefetch(gradients, 2 * rows[i + AHEAD])
        copy_bytes(tile, i * step, source, rows[i] * step, GROUP_BYTES)
    return tile, step


@inline
def _add_word(cells: Pairs, codes: U8, step: int, pairs: Pairs) -> None:
    """Eight columns at a time: their 32 KB of cells stay in the first-level cache."""
    for i in range(len(pairs)):
        word, sums = load_64(codes, i * step), pairs[i]
        for lane in range(8):
            cells[lane * BYTE_CELLS + ((word >> 8 * lane) & 255)] += sums


@inline
def _add_lanes(cells: Pairs, codes: U8, step: int, pairs: Pairs, lanes: I64, count: int) -> None:
    """A constant `count` of columns of any width and position."""
    for i in range(len(pairs)):
        sums = pairs[i]
        for lane in range(count):
            code = load_32(codes, i * step + lanes[3 * lane]) & lanes[3 * lane + 1]
            cells[lanes[3 * lane + 2] + code] += sums


@inline
def _unshare(page: DensePage, index: int, cells: Pairs) -> None:
    """From a shared column's joint histogram to each feature's own, by summing one feature out at a time."""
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
    page, unit = histograms.sparse, histograms.units[histograms.tasks[task].unit]
    starts, tile = page.row_starts[unit.group], histograms.tile_rows[thread]
    block, stop = _open_task(histograms, task, thread)
    passed = 0
    while True:
        count, block, passed = _next_tile(histograms, unit.node, block, passed, stop, tile)
        if count == 0:
            break
        for channel in range(len(histograms.sums)):
            pairs, cells = (
                _gather_pairs(histograms, thread, channel, tile[:count]),
                histograms.scratch[thread][channel],
            )
            for i in range(count):
                prefetch(starts, tile[i + 16])
                prefetch(page.cells, starts[tile[i + 8]])
                sums = pairs[i]
                for entry in range(starts[tile[i]], starts[tile[i] + 1]):
                    cells[page.cells[entry]] += sums
    _close_task(histograms, task, thread)
