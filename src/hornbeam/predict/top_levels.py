"""Sweeping a tree's upper splits node by node over a tile of rows, 32 or 64 rows to an instruction.

A tree's *top levels* are its splits from the root down while their children's numbers fit a byte: all of a tree
of depth 7. Each reads one byte a row, from a *byte column*. Column c of a numeric feature holds its code less
`COLUMN_CODES * c`, clipped, or 255 for missing. A column of a categorical feature holds the answers of eight
of its splits, which a table gives for each category, 32 at a time.
"""

from typing import Annotated

import numpy as np

from hornbeam.jit.arrays import I32, I64, U8, U32, Array, Of, Record
from hornbeam.jit.intrinsics import clear, copy_bytes, imax, imin, local_i32, local_u8, step_bytes
from hornbeam.jit.kernel import inline, kernel, unrolled
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF
from hornbeam.numerics.integers import ceil_div
from hornbeam.predict.packed import CATEGORY_OFFSET, PackedForest, starts_of

SWEEP_ROWS = 128  # a tile is a multiple of this
COLUMN_CODES = 254
MAX_CATEGORIES = 1 << 13  # a feature with more is not worth tabulating, so the top levels stop at its splits
LARGEST_TILE = 1024  # rows

# Rows at `node` go to `left`, plus 1 if `low <= byte & mask < low + span`.
SWEEP_STEP = np.dtype(
    [("column", np.int32), *((name, np.uint8) for name in ("node", "left", "mask", "low", "span"))],
    align=True,
)


class TopLevels(Struct):
    forest: PackedForest
    steps: Annotated[Array, Of(SWEEP_STEP)]
    first_steps: I64  # (trees + 1,)
    levels_below: I64  # by tree: at most this many steps remain after its top levels
    first_columns: I64  # (slots + 1,)
    n_sets: I64  # by slot: its categorical splits in top levels
    table_starts: I64  # (slots + 1,)
    tables: U32  # by slot, by 32 splits, by code


def find_top_levels(forest: PackedForest) -> TopLevels:
    n_slots, counts = len(forest.features), forest.bins.counts[forest.features]
    top_levels = TopLevels(
        forest=forest,
        steps=np.empty(min(len(forest.steps) // 2, 127 * len(forest.trees)), SWEEP_STEP),
        first_steps=np.zeros(len(forest.trees) + 1, np.int64),
        levels_below=np.zeros(len(forest.trees), np.int64),
        n_sets=np.zeros(n_slots, np.int64),
    )
    _list_steps(top_levels)
    numeric_columns = -((1 - counts) // COLUMN_CODES)
    top_levels.first_columns = starts_of(
        np.where(forest.bins.categorical[forest.features], ceil_div(top_levels.n_sets, 8), numeric_columns)
    )
    top_levels.table_starts = starts_of(ceil_div(top_levels.n_sets, 32) * (counts + CATEGORY_OFFSET))
    top_levels.tables = np.zeros(top_levels.table_starts[-1], np.uint32)
    _place_steps(top_levels)
    return top_levels


@kernel
def _list_steps(top_levels: TopLevels) -> None:
    """A categorical step's `column` is left holding its number among its feature's."""
    forest, count, reached = top_levels.forest, 0, local_u8(256)
    for index in range(len(forest.trees)):
        clear(reached)
        reached[0] = True
        for node in range(imin(forest.trees[index].n_nodes, 255)):
            step = forest.steps[forest.trees[index].first_node + node]
            if not reached[node] or step.left == LEAF or step.left >= 255:
                continue
            if step.low >= 0 or forest.bins.counts[forest.features[step.slot]] <= MAX_CATEGORIES:
                reached[step.left] = reached[step.left + 1] = True
                sweep_step = top_levels.steps[count]
                sweep_step.node, sweep_step.left, sweep_step.column = (
                    node,
                    step.left,
                    top_levels.n_sets[step.slot],
                )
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
            if left != LEAF and not counted and (left >= 255 or not reached[left]):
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
                column, sweep_step.mask, sweep_step.low, sweep_step.span = (
                    sweep_step.column >> 3,
                    1 << (sweep_step.column & 7),
                    1,
                    255,
                )
            else:
                column = (step.low - 1) // COLUMN_CODES
                sweep_step.mask, sweep_step.low = 255, step.low - column * COLUMN_CODES
                # The span includes 255 if missing values go right.
                sweep_step.span = 255 - sweep_step.low + (step.low + step.span > n_bins)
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
        if top_levels.n_sets[slot] == 0:
            for i in range(len(codes)):
                clipped = imin(imax(codes[i] - column * COLUMN_CODES, 0), COLUMN_CODES)
                target[i] = 255 if codes[i] == n_bins else clipped
            continue
        if column & 3 == 0:
            table = top_levels.tables[
                top_levels.table_starts[slot] + (column >> 2) * (n_bins + CATEGORY_OFFSET) :
            ]
            for i in range(len(codes)):
                answers[i] = table[codes[i]]
        for i in range(len(codes)):
            target[i] = answers[i] >> 8 * (column & 3)


@inline
def sweep(top_levels: TopLevels, tree: int, byte_columns: U8, column_bytes: int, nodes: I32) -> None:
    """Sets `nodes` to where the top levels leave each row."""
    steps, start = top_levels.steps[top_levels.first_steps[tree] : top_levels.first_steps[tree + 1]], 0
    while len(nodes) - start > SWEEP_ROWS:
        _sweep_rows(steps, byte_columns[start:], column_bytes, nodes[start : start + 2 * SWEEP_ROWS], 4)
        start += 2 * SWEEP_ROWS
    if start < len(nodes):
        _sweep_rows(steps, byte_columns[start:], column_bytes, nodes[start:], 2)


@inline
def _sweep_rows(steps: Array, byte_columns: U8, column_bytes: int, nodes: I32, n_vectors: int) -> None:
    """With a constant `n_vectors`, the rows' nodes stay in registers."""
    held = local_u8(256)
    clear(held)
    for index in range(len(steps)):
        _step_vectors(n_vectors, (held, byte_columns[steps[index].column * column_bytes :], steps[index]))
    reached = local_u8(256)
    copy_bytes(reached, 0, held, 0, 256)
    for i in range(len(nodes)):
        nodes[i] = reached[i]


@unrolled(4)
def _step_vectors(vector: int, state: tuple[U8, U8, Record]) -> None:
    held, column, step = state
    step_bytes(held, column, 64 * vector, step.node, step.left, step.mask, step.low, step.span)
