"""Takes a tile of rows down the trees.

The upper splits are swept node by node, 32 or 64 rows to an instruction.

A tree's *top levels* are its first 255 splits from the root down: all of a tree of depth 8. A row's place in them is a
one-byte *mark*, which it keeps when it goes left.

Each split reads one byte a row, from a *byte column*. Column 2c of a numeric feature holds its code less
`COLUMN_CODES * c`, clipped, with missing above all others. The next is the same with missing below them.
A column of a categorical feature holds the answers of eight of its splits, which a table gives for each category,
32 at a time.

Below a tree's top levels, the rows that are not yet at a leaf take one step each in turn, so that their loads
overlap and nothing is mispredicted. For a few rows, the trees take such turns, from their roots.
"""

from typing import Annotated

import numpy as np

from hornbeam.binning.bins import code_column, code_of
from hornbeam.data.reader import DenseReader, SparseReader, absent_value, read_column, stored_value
from hornbeam.jit.arrays import F64, I32, I64, U8, U32, Array, F64x2, F64x3, I32x2, Of, Record, U8x2, U16x2
from hornbeam.jit.intrinsics import (
    clear,
    copy,
    copy_bytes,
    imax,
    imin,
    local_f64,
    local_i32,
    local_i64,
    local_u8,
    prefetch,
    step_bytes,
    unroll,
)
from hornbeam.jit.kernel import inline, kernel, subroutine, unrolled
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.predict.packed import CATEGORY_OFFSET, PackedForest, child_of, starts_of

SWEEP_ROWS = 128  # a tile is a multiple of this
MARKS, TOP_NODES = 256, 511
COLUMN_CODES = 254
CODE_BITS = 2**30 - 1  # masking by this tells the compiler that 32-bit vectors will do
TOP_BIT = 128  # flipped in the byte columns, so that their bytes order as signed numbers
MAX_CATEGORIES = 1 << 13  # a feature with more is not worth tabulating, so the top levels stop at its splits
LARGEST_TILE = 1024  # rows
TREES_AT_ONCE, MOST_WAITING = 32, 4
WAITING_NODES, WAITING_VALUES = MOST_WAITING * LARGEST_TILE, MOST_WAITING * MARKS

# Rows with `mark` get the mark `right` if `byte & mask >= low`, as signed bytes.
SWEEP_STEP = np.dtype(
    [
        ("column", np.int32),
        ("node", np.uint16),
        *((name, np.uint8) for name in "mark right mask low".split()),
    ],
    align=True,
)


class TopLevels(Struct):
    forest: PackedForest
    steps: Annotated[Array, Of(SWEEP_STEP)]
    first_steps: I64  # (trees + 1,)
    marked: U16x2  # (tree, mark): the node where its top levels leave the rows with that mark
    levels_below: I64  # by tree: at most this many steps remain after its top levels
    first_columns: I64  # (slots + 1,)
    n_sets: I64  # by slot: its categorical splits in top levels
    table_starts: I64  # (slots + 1,)
    tables: U32  # by slot, by 32 splits, by code


def find_top_levels(forest: PackedForest) -> TopLevels:
    n_slots, counts = len(forest.features), forest.bins.counts[forest.features]
    top_levels = TopLevels(
        forest=forest,
        steps=np.empty(min(len(forest.steps) // 2, (MARKS - 1) * len(forest.trees)), SWEEP_STEP),
        first_steps=np.zeros(len(forest.trees) + 1, np.int64),
        marked=np.zeros((len(forest.trees), MARKS), np.uint16),
        levels_below=np.zeros(len(forest.trees), np.int64),
        n_sets=np.zeros(n_slots, np.int64),
    )
    _list_steps(top_levels)
    numeric_columns = -2 * ((1 - counts) // COLUMN_CODES)
    top_levels.first_columns = starts_of(
        np.where(forest.bins.categorical[forest.features], ceil_div(top_levels.n_sets, 8), numeric_columns)
    )
    top_levels.table_starts = starts_of(ceil_div(top_levels.n_sets, 32) * (counts + CATEGORY_OFFSET))
    top_levels.tables = np.zeros(top_levels.table_starts[-1], np.uint32)
    _place_steps(top_levels)
    return top_levels


@kernel
def _list_steps(top_levels: TopLevels) -> None:
    """Lists the splits in each tree's top levels. A categorical one's `column` gets its number within its feature."""
    forest, count, reached, marks = top_levels.forest, 0, local_u8(TOP_NODES), local_u8(TOP_NODES)
    for index in range(len(forest.trees)):
        clear(reached)
        reached[0], marks[0] = True, 0
        for node in range(imin(forest.trees[index].n_nodes, TOP_NODES)):
            step = forest.steps[forest.trees[index].first_node + node]
            if not reached[node] or step.left == LEAF or step.left >= TOP_NODES:
                continue
            if step.low >= 0 or forest.bins.counts[forest.features[step.slot]] <= MAX_CATEGORIES:
                reached[step.left] = reached[step.left + 1] = True
                sweep_step = top_levels.steps[count]
                mark, right = marks[node], count - top_levels.first_steps[index] + 1
                sweep_step.node, sweep_step.mark, sweep_step.right = node, mark, right
                marks[step.left], marks[step.left + 1] = mark, right
                top_levels.marked[index][mark], top_levels.marked[index][right] = step.left, step.left + 1
                sweep_step.column = top_levels.n_sets[step.slot]
                top_levels.n_sets[step.slot] += step.low < 0
                count += 1
        top_levels.first_steps[index + 1] = count
        # Counts the levels that have a split outside the top ones. Each level's nodes are numbered together.
        steps, level_end, next_end = forest.steps[forest.trees[index].first_node :], 0, 1
        counted = False
        for node in range(forest.trees[index].n_nodes):
            if node == level_end:
                level_end, counted = next_end, False
            left = steps[node].left
            next_end += 2 * (left != LEAF)
            if left != LEAF and not counted and (left >= TOP_NODES or not reached[left]):
                top_levels.levels_below[index] += 1
                counted = True


@kernel
def _place_steps(top_levels: TopLevels) -> None:
    forest = top_levels.forest
    for index in range(len(forest.trees)):
        for k in range(top_levels.first_steps[index], top_levels.first_steps[index + 1]):
            sweep_step = top_levels.steps[k]
            step = forest.steps[forest.trees[index].first_node + sweep_step.node]
            n_bins = forest.bins.counts[forest.features[step.slot]]
            if step.low < 0:
                _tabulate(top_levels, step, sweep_step.column, n_bins + CATEGORY_OFFSET)
                column = sweep_step.column >> 3
                sweep_step.mask = 1 << (sweep_step.column & 7)
                sweep_step.low = 0 if sweep_step.mask == TOP_BIT else 1
            else:
                part, missing_left = (step.low - 1) // COLUMN_CODES, step.low + step.span <= n_bins
                column, sweep_step.mask = 2 * part + missing_left, 255
                sweep_step.low = (step.low - part * COLUMN_CODES + missing_left) ^ TOP_BIT
            sweep_step.column = top_levels.first_columns[step.slot] + column


@inline
def _tabulate(top_levels: TopLevels, step: Record, number: int, n_codes: int) -> None:
    table = top_levels.tables[top_levels.table_starts[step.slot] + (number >> 5) * n_codes :]
    for start in range(0, imin(n_codes, step.span), 32):
        word = top_levels.forest.sets[~step.low + (start >> 5)]
        for bit in range(imin(32, n_codes - start)):
            table[start + bit] |= ((word >> bit) & 1) << (number & 31)


@inline
def fill_byte_columns(
    top_levels: TopLevels, slot: int, codes: I32, n_bins: int, byte_columns: U8, column_bytes: int
) -> None:
    answers = local_i32(LARGEST_TILE)
    for column in range(top_levels.first_columns[slot + 1] - top_levels.first_columns[slot]):
        target = byte_columns[(top_levels.first_columns[slot] + column) * column_bytes :]
        if top_levels.n_sets[slot] == 0 and column & 1:
            before = byte_columns[(top_levels.first_columns[slot] + column - 1) * column_bytes :]
            for i in range(len(codes)):
                target[i] = before[i] + 1  # missing wraps round
            continue
        if top_levels.n_sets[slot] == 0:
            low, missing = ((column >> 1) * COLUMN_CODES) & CODE_BITS, n_bins & CODE_BITS
            for i in range(len(codes)):
                clipped = imin(imax((codes[i] & CODE_BITS) - low, 0), COLUMN_CODES)
                target[i] = (255 if codes[i] == missing else clipped) ^ TOP_BIT
            continue
        if column & 3 == 0:
            table_start = top_levels.table_starts[slot] + (column >> 2) * (n_bins + CATEGORY_OFFSET)
            table = top_levels.tables[table_start:]
            for i in range(len(codes)):
                answers[i] = table[codes[i]]
        for i in range(len(codes)):
            target[i] = (answers[i] >> 8 * (column & 3)) ^ TOP_BIT


@inline
def sweep(top_levels: TopLevels, tree: int, byte_columns: U8, column_bytes: int, marks: U8) -> None:
    """Gives each row its mark after the top levels. It may write on to the next multiple of 256."""
    steps = top_levels.steps[top_levels.first_steps[tree] : top_levels.first_steps[tree + 1]]
    for start in range(0, len(marks), 2 * SWEEP_ROWS):
        # The same call thrice, so that each case gets a loop of its own.
        if len(marks) - start <= SWEEP_ROWS:
            _sweep_rows(steps, byte_columns[start:], column_bytes, marks[start:], 2, True)
        elif top_levels.forest.trees[tree].categorical:
            _sweep_rows(steps, byte_columns[start:], column_bytes, marks[start:], 4, True)
        else:
            _sweep_rows(steps, byte_columns[start:], column_bytes, marks[start:], 4, False)


@inline
def _sweep_rows(
    steps: Array, byte_columns: U8, column_bytes: int, marks: U8, n_vectors: int, masked: bool
) -> None:
    """Sweeps up to 256 rows through the steps. With a constant `n_vectors`, the rows' marks stay in registers."""
    held = local_u8(256)
    clear(held)
    for index in range(len(steps)):
        step = steps[index]
        _step_vectors(
            n_vectors, (held, byte_columns[step.column * column_bytes :], step, step.mask if masked else 255)
        )
    copy_bytes(marks, 0, held, 0, 256)


@unrolled(4)
def _step_vectors(vector: int, state: tuple[U8, U8, Record, int]) -> None:
    held, column, step, mask = state
    step_bytes(held, column, 64 * vector, step.mark, step.right, mask, step.low)


class Traversal(Struct):
    forest: PackedForest
    top_levels: TopLevels  # unset for a few rows, which `descend_few` walks from the root
    trees: I64  # the indices of the trees to use
    scales: F64  # by tree, for its values; empty if all are 1
    n_rows: int
    first_row: int  # of task 0
    tile_rows: int
    stride: int  # a little over `tile_rows`, lest a row's codes all compete for the same cache set
    tiles_per_task: int
    codes: I32x2  # (thread, slot * stride + row)
    byte_columns: U8x2  # (thread, column * stride + row)
    margins: F64x2  # (output, row): added to, unless `leaves` is wanted
    leaves: I32x2  # (row, place in `trees`)
    all_codes: I32x2  # (slot, row): what `keep_codes` fills
    descend_kernel: int


class DenseTraversal(Traversal):
    reader: DenseReader


class SparseTraversal(Traversal):
    reader: SparseReader


class FullTraversal(SparseTraversal):
    values: F64x3  # (thread, slot + 1, row); the first takes the features that are not in use


@inline
def _task_rows(job: Traversal, task: int) -> tuple[int, int]:
    start = job.first_row + task * job.tiles_per_task * job.tile_rows
    return start, imin(start + job.tiles_per_task * job.tile_rows, job.n_rows)


@subroutine
def _finish_codes(job: Traversal, thread: int, slot: int, first: int, stop: int) -> None:
    """Turns some rows' bin codes into the forms that steps and sweeps compare: offset categories and byte columns."""
    bins, feature, start = job.forest.bins, job.forest.features[slot], slot * job.stride
    codes, missing = job.codes[thread][start + first : start + stop], bins.counts[feature]
    if bins.categorical[feature]:
        for i in range(len(codes)):
            codes[i] = 0 if codes[i] == missing else codes[i] + CATEGORY_OFFSET
    if len(job.top_levels.first_columns):
        fill_byte_columns(job.top_levels, slot, codes, missing, job.byte_columns[thread][first:], job.stride)


@kernel
def traverse_dense(job: DenseTraversal, task: int, thread: int) -> None:
    first, stop = _task_rows(job, task)
    for start in range(first, stop, job.tile_rows):
        values = local_f64(LARGEST_TILE)[: imin(job.tile_rows, stop - start)]
        for slot in range(len(job.forest.features)):
            feature = job.forest.features[slot]
            read_column(job.reader, feature, start, values)
            code_column(job.forest.bins, feature, values, job.codes[thread][slot * job.stride :])
            _finish_codes(job, thread, slot, 0, len(values))
        run_kernel(job.descend_kernel, job, start, thread)


@kernel
def traverse_sparse(job: SparseTraversal, task: int, thread: int) -> None:
    """Bins and scores sparse rows. A tile starts all absent; stored entries are written in, then wiped after use."""
    forest, reader, codes = job.forest, job.reader, job.codes[thread]
    first, stop = _task_rows(job, task)
    for slot in range(len(forest.features)):
        code = code_of(forest.bins, forest.features[slot], absent_value(reader, forest.features[slot]))
        for i in range(job.tile_rows):
            codes[slot * job.stride + i] = code
        _finish_codes(job, thread, slot, 0, job.tile_rows)
    for start in range(first, stop, job.tile_rows):
        for wiping in range(2 if start + job.tile_rows < stop else 1):
            for i in range(imin(job.tile_rows, stop - start)):
                for entry in range(reader.row_starts[start + i], reader.row_starts[start + i + 1]):
                    feature = reader.columns[entry]
                    slot = forest.slots[feature]
                    if slot >= 0:
                        value = absent_value(reader, feature) if wiping else stored_value(reader, entry)
                        codes[slot * job.stride + i] = code_of(forest.bins, feature, value)
                        _finish_codes(job, thread, slot, i, i + 1)
            if not wiping:
                run_kernel(job.descend_kernel, job, start, thread)


@kernel
def traverse_full(job: FullTraversal, task: int, thread: int) -> None:
    """Bins and scores sparse rows that store many of the used features, by spreading each tile into a dense one."""
    forest, reader, tile = job.forest, job.reader, job.values[thread]
    first, stop = _task_rows(job, task)
    for start in range(first, stop, job.tile_rows):
        count = imin(job.tile_rows, stop - start)
        for slot in range(len(forest.features)):
            values, absent = tile[slot + 1], absent_value(reader, forest.features[slot])
            for i in range(count):
                values[i] = absent
        for i in range(count):
            for entry in range(reader.row_starts[start + i], reader.row_starts[start + i + 1]):
                tile[forest.slots[reader.columns[entry]] + 1][i] = stored_value(reader, entry)
        for slot in range(len(forest.features)):
            codes = job.codes[thread][slot * job.stride :]
            code_column(forest.bins, forest.features[slot], tile[slot + 1][:count], codes)
            _finish_codes(job, thread, slot, 0, count)
        run_kernel(job.descend_kernel, job, start, thread)


@kernel
def descend(job: Traversal, start: int, thread: int) -> None:
    """Takes a binned tile down each tree in turn.

    A tree that its top levels finish *waits*, so that one pass over the margins adds the values of several.
    """
    forest, count = job.forest, imin(job.tile_rows, job.n_rows - start)
    nodes, reached = local_i32(LARGEST_TILE)[:count], local_u8(WAITING_NODES)
    values, n_waiting = local_f64(WAITING_VALUES), 0
    for place in range(len(job.trees)):
        index = job.trees[place]
        tree, steps = forest.trees[index], forest.steps[forest.trees[index].first_node :]
        for node in range(TOP_NODES, imin(tree.n_nodes, 16 * count), 4):  # four steps fill a cache line
            prefetch(steps, node)
        marked = job.top_levels.marked[index]
        swept = reached[n_waiting * LARGEST_TILE : n_waiting * LARGEST_TILE + count]
        sweep(job.top_levels, index, job.byte_columns[thread], job.stride, swept)
        if _can_wait(job, index):
            scale = job.scales[index] if len(job.scales) else 1.0
            for mark in range((tree.n_nodes + 1) >> 1):
                values[MARKS * n_waiting + mark] = scale * forest.values[0][tree.first_node + marked[mark]]
            n_waiting += 1
            coming = job.trees[imin(place + 1, len(job.trees) - 1)]
            joins = coming != index and _can_wait(job, coming) and forest.trees[coming].output == tree.output
            if n_waiting == MOST_WAITING or not joins:
                _add_waiting(job.margins[tree.output][start : start + count], values, reached, n_waiting)
                n_waiting = 0
            continue
        for i in range(count):
            nodes[i] = marked[swept[i]]
        if job.top_levels.levels_below[index]:
            _walk(job, thread, tree, nodes, job.top_levels.levels_below[index])
        _record_leaves(job, place, start, nodes)


@inline
def _can_wait(job: Traversal, index: int) -> bool:
    tree = job.forest.trees[index]
    return (
        tree.n_nodes <= TOP_NODES
        and job.top_levels.levels_below[index] == 0
        and tree.width == 1
        and len(job.leaves) == 0
    )


@inline
def _add_waiting(margins: F64, values: F64, reached: U8, n_waiting: int) -> None:
    if n_waiting == MOST_WAITING:
        for i in range(len(margins)):
            total = local_f64(1)
            total[0] = margins[i]
            _add_values(MOST_WAITING, (total, values, reached[i:]))
            margins[i] = total[0]
    else:
        for tree in range(n_waiting):
            for i in range(len(margins)):
                margins[i] += values[MARKS * tree + reached[LARGEST_TILE * tree + i]]


@unrolled(MOST_WAITING)
def _add_values(tree: int, state: tuple[F64, F64, U8]) -> None:
    total, values, reached = state
    total[0] += values[MARKS * tree + reached[LARGEST_TILE * tree]]


@kernel
def keep_codes(job: Traversal, start: int, thread: int) -> None:
    """Takes the place of `descend` for callers that want only the rows' codes."""
    count = imin(job.tile_rows, job.n_rows - start)
    for slot in range(len(job.all_codes)):
        copy(job.all_codes[slot][start:], job.codes[thread][slot * job.stride : slot * job.stride + count])


@kernel
def descend_few(job: Traversal, start: int, thread: int) -> None:
    """Takes each row down many trees at once, a step in each by turns, so that their loads overlap."""
    forest, roots, nodes = job.forest, local_i64(TREES_AT_ONCE), local_i32(TREES_AT_ONCE)
    for row in range(imin(job.tile_rows, job.n_rows - start)):
        for first in range(0, len(job.trees), TREES_AT_ONCE):
            trees = job.trees[first : first + TREES_AT_ONCE]
            for k in range(len(trees)):
                roots[k], nodes[k] = forest.trees[trees[k]].first_node, 0
            moving = len(forest.features) > 0  # a forest with no splits has no codes
            while moving:
                if len(forest.sets) > 1:
                    moving = _step_trees(job, job.codes[thread][row:], roots, nodes[: len(trees)], True)
                else:
                    moving = _step_trees(job, job.codes[thread][row:], roots, nodes[: len(trees)], False)
            for k in range(len(trees)):
                _record_leaves(job, first + k, start + row, nodes[k : k + 1])


@inline
def _step_trees(job: Traversal, codes: I32, roots: I64, nodes: I32, categorical: bool) -> bool:
    """Moves one row a step down each tree, and says whether it moved in any."""
    steps, sets, furthest = job.forest.steps, job.forest.sets, LEAF
    for k in range(len(nodes)):
        step = steps[roots[k] + nodes[k]]
        child = child_of(step, codes[step.slot * job.stride], sets, categorical)
        nodes[k], furthest = imax(nodes[k], child), imax(furthest, child)
    return furthest != LEAF


@inline
def _record_leaves(job: Traversal, place: int, start: int, nodes: I32) -> None:
    """Adds the values of one tree's leaves to the margins of rows from `start`, or else notes the leaves."""
    forest, index = job.forest, job.trees[place]
    tree = forest.trees[index]
    if len(job.leaves):
        for i in range(len(nodes)):
            job.leaves[start + i][place] = forest.node_ids[tree.first_node + nodes[i]]
        return
    scale = job.scales[index] if len(job.scales) else 1.0
    for output in range(tree.width):
        values = forest.values[output][tree.first_node :]
        margins = job.margins[tree.output + output][start:]
        for i in range(len(nodes)):
            margins[i] += scale * values[nodes[i]]


@inline
def _walk(job: Traversal, thread: int, tree: Record, nodes: I32, n_passes: int) -> None:
    """Moves rows down from the top levels, a step per pass. Once most are at a leaf, those are dropped."""
    steps, walking = job.forest.steps[tree.first_node :], local_i32(LARGEST_TILE)[: len(nodes)]
    for i in range(len(nodes)):
        walking[i] = i
    for n_left in range(n_passes - 1, -1, -1):
        # The same call thrice, so that each case gets a loop of its own.
        if tree.categorical:
            n_moved = _step_each(job, thread, steps, nodes, walking, True, False)
        elif len(walking) < len(nodes):
            n_moved = _step_each(job, thread, steps, nodes, walking, False, False)
        else:
            n_moved = _step_each(job, thread, steps, nodes, walking, False, True)
        if n_moved == 0:
            break
        if n_left > 1 and 2 * n_moved < len(walking):
            kept = 0
            for k in range(len(walking)):
                i = walking[kept] = walking[k]
                kept += steps[nodes[i]].left != LEAF
            walking = walking[:kept]


@inline
def _step_each(
    job: Traversal, thread: int, steps: Array, nodes: I32, walking: I32, categorical: bool, all_walk: bool
) -> int:
    codes, sets, n_moved = job.codes[thread], job.forest.sets, len(walking)
    for k in range(len(walking)):
        i = k if all_walk else walking[k]
        step = steps[nodes[i]]
        n_moved += step.left >> 63
        nodes[i] = imax(nodes[i], child_of(step, codes[i:][step.slot * job.stride], sets, categorical))
        unroll(4)
    return n_moved
