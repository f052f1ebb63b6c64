"""Which rows are in which leaf, and sending them to the children of the nodes that were just split.

Rows are kept in blocks, so that a row's number fits 16 bits and a block's columns stay in cache. Within a
block, each leaf has two spans of `order`: its *sampled* rows, which build the tree, and its *unsampled* ones
(left out, of no weight, or in an eval set), which only need to find their leaf.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.dense_page import DensePage
from hornbeam.binning.page import Page
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.data.reader import first_from
from hornbeam.jit.arrays import I32, U8, U16, Array, F64x2, U8x2, U16x2
from hornbeam.jit.intrinsics import bit_count, copy, eight_in_range, imin, load_32, shuffle_twice, unroll
from hornbeam.jit.kernel import Kernel, inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.parallel.steps import Step, in_python, in_turn, step_of
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.routes import BY_TABLE, Route, Routes, goes_right, route_at, route_batch, route_feature
from hornbeam.tree.state import NONE, TreeState

LARGEST_BLOCK, SMALLEST_BLOCK = 1 << 15, 1 << 11
SAMPLED, UNSAMPLED, SPAN_ENTRIES = 0, 2, 4  # a span is a start and a stop
Lookup = tuple[U8, int, Route]  # a block's codes, their width in bytes, and the route for them


def _parting_patterns() -> U8:
    """For each of the 256 ways to part eight rows, the byte shuffles that put the left ones first, and the right."""
    sides = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    orders = np.argsort(np.stack([sides, 1 - sides], axis=1), kind="stable")
    return (2 * orders[..., None] + [0, 1]).astype(np.uint8).reshape(-1)


PARTING_PATTERNS = _parting_patterns()


class RowPartition(Struct):
    state: TreeState
    n_rows: int
    block_rows: int
    first_block: int  # the window that is being partitioned or added up
    stop_block: int
    order: U16x2  # (block, position): row numbers within the block, ascending in each span
    spans: U16x2  # (block, SPAN_ENTRIES * leaf number + entry)
    spill: U16x2  # (thread, position)
    patterns: U8  # PARTING_PATTERNS
    leaf_of_row: I32


def make_rows(state: TreeState, n_rows: int) -> RowPartition:
    n_threads = state.n_threads
    n_blocks = ceil_div(n_rows, LARGEST_BLOCK)
    n_blocks = max(1, min(round_up(n_blocks, n_threads), max(n_blocks, n_rows // SMALLEST_BLOCK)))
    block_rows = max(1, ceil_div(n_rows, 32 * n_blocks)) * 32
    n_blocks = ceil_div(n_rows, block_rows)
    return RowPartition(
        state=state,
        n_rows=n_rows,
        block_rows=block_rows,
        stop_block=n_blocks,
        order=np.empty((n_blocks, block_rows), np.uint16),
        spans=np.zeros((n_blocks, 0), np.uint16),
        spill=np.empty((n_threads, block_rows + 32), np.uint16),
        patterns=PARTING_PATTERNS,
        leaf_of_row=np.empty(n_rows, np.int32),
    )


def sweep(rows: RowPartition, page: Page, features: Array | None = None) -> Iterator[int]:
    """Moves the window over a disk page's rows, or some features' columns, and yields its number of blocks."""
    for first, stop in page.windows(len(rows.order), rows.block_rows, features):
        rows.first_block, rows.stop_block = first, stop
        yield stop - first


def reserve_leaves(rows: RowPartition, n_leaves: int) -> None:
    spans = np.zeros((len(rows.order), SPAN_ENTRIES * n_leaves + 32), np.uint16)
    spans[:, : rows.spans.shape[1]] = rows.spans
    rows.spans = spans


@inline
def block_length(rows: RowPartition, block: int) -> int:
    return imin(rows.block_rows, rows.n_rows - block * rows.block_rows)


@inline
def span_of(rows: RowPartition, block: int, node: int, kind: int) -> U16:
    """The start and stop of a node's SAMPLED or UNSAMPLED rows."""
    return rows.spans[block][SPAN_ENTRIES * rows.state.nodes[node].leaf_number + kind :]


@inline
def rows_of(rows: RowPartition, block: int, node: int, kind: int) -> U16:
    span = span_of(rows, block, node, kind)
    return rows.order[block][span[0] : span[1]]


@inline
def gather_at_root(rows: RowPartition, block: int, n_sampled: int) -> None:
    spans = rows.spans[block]
    spans[SAMPLED], spans[SAMPLED + 1] = 0, n_sampled
    spans[UNSAMPLED], spans[UNSAMPLED + 1] = n_sampled, block_length(rows, block)


@inline
def list_in_order(order: U16) -> None:
    for i in range(len(order)):
        order[i] = i


@kernel
def start_unsampled(rows: RowPartition, block: int) -> None:
    list_in_order(rows.order[block])
    gather_at_root(rows, block, 0)


class _LeafValues(Struct):
    rows: RowPartition
    margins: F64x2  # (output, row); empty if only the leaves are wanted


@kernel
def add_leaf_values(job: _LeafValues, block: int) -> None:
    """Completes `leaf_of_row`, and adds each row's leaf value to its margins."""
    rows, state, first_row = job.rows, job.rows.state, block * job.rows.block_rows
    leaves = rows.leaf_of_row[first_row : first_row + block_length(rows, block)]
    for node in range(state.n_nodes):
        if state.nodes[node].left == NONE and state.nodes[node].holds_rows:
            for kind in range(SAMPLED, SPAN_ENTRIES, 2):
                listed = rows_of(rows, block, node, kind)
                for i in range(len(listed)):
                    leaves[listed[i]] = node
    values = state.revised_values if len(state.revised_values) else state.values
    for output in range(len(values[0]) if len(job.margins) else 0):
        margins = job.margins[state.first_output + output][first_row:]
        for i in range(len(leaves)):
            margins[i] += values[leaves[i]][output]
            unroll(4)


class _Routing(Routes):
    page: Page
    rows: RowPartition


class _DenseRouting(_Routing):
    dense: DensePage


class _SparseRouting(_Routing):
    sparse: SparsePage
    sides: U8x2  # (thread, row in block)


class Partitioner:
    """The `RowSet` of one page."""

    def __init__(self, page: Page, rows: RowPartition, pool: ThreadPool) -> None:
        self._job: _Routing
        if isinstance(page, DensePage):
            self._job = _DenseRouting(dense=page)
            route, partition = _route_dense, _partition_dense
        else:
            sides = np.empty((pool.size, rows.block_rows + 64), np.uint8)
            self._job = _SparseRouting(sparse=page, sides=sides)
            route, partition = route_batch, _partition_sparse
        self._job.lay_out(rows.state, page.bins)
        self._job.set_fields(page=page, rows=rows)
        self.rows, self._pool, self._only_leaves = rows, pool, _LeafValues(rows=rows)
        if page.window_rows:
            divide = in_python(partial(_partition_windows, self._job, partition, pool))
        else:
            divide = pool.step(partition, self._job, len(rows.order))
        self.partition = in_turn(step_of(route, self._job), divide)

    def leaves(self) -> NDArray[np.int32]:
        self._pool.run(add_leaf_values, self._only_leaves, len(self.rows.order))
        return self.rows.leaf_of_row

    def adding_to(self, margins: NDArray[np.float64]) -> Step:
        job = _LeafValues(rows=self.rows, margins=margins)
        return self._pool.step(add_leaf_values, job, len(self.rows.order))


def _partition_windows(job: _Routing, partition: Kernel, pool: ThreadPool) -> None:
    state = job.rows.state
    features = state.chosen.records["feature"][state.batch[: state.n_batch]]
    for n_blocks in sweep(job.rows, job.page, features):
        pool.run(partition, job, n_blocks)


@subroutine
def _divide(
    rows: RowPartition, thread: int, block: int, node: int, codes: U8, width: int, route: Route
) -> None:
    """Divides the node's rows in one block, keeping their order. `codes` holds `width` bytes a row."""
    left, (low, span, table) = rows.state.nodes[node].left, route
    for kind in range(SAMPLED, SPAN_ENTRIES, 2):
        listed, spill = rows_of(rows, block, node, kind), rows.spill[thread]
        leaves = rows.leaf_of_row[block * rows.block_rows :]
        last = not rows.state.nodes[left].holds_rows
        # The same call thrice, so that the usual cases get loops of their own.
        if width == 1 and span == BY_TABLE:
            n_right = _send(rows, listed, spill, leaves, left, last, (codes, 1, (0, BY_TABLE, table)))
        elif width == 1:
            n_right = _send(rows, listed, spill, leaves, left, last, (codes, 1, (low, span & 511, table)))
        else:
            n_right = _send(rows, listed, spill, leaves, left, last, (codes, width, route))
        if not last:
            copy(listed[len(listed) - n_right :], spill[:n_right])
            left_span, right_span = span_of(rows, block, left, kind), span_of(rows, block, left + 1, kind)
            right_span[0], right_span[1] = left_span[1] - n_right, left_span[1]  # the left one is the node's
            left_span[1] -= n_right


@inline
def _side_of_one(listed: U16, i: int, lookup: Lookup) -> int:
    codes, width, route = lookup
    row = listed[i]
    return goes_right(
        route, codes[row] if width == 1 else load_32(codes, row * width) & ((1 << 8 * width) - 1)
    )


def _twice(sides_of: Callable[[U16, int, Lookup], int], count: int) -> Callable[[U16, int, Lookup], int]:
    """From the sides of `count` rows, one bit each, to those of twice as many."""
    return inline(
        lambda listed, i, lookup: sides_of(listed, i, lookup) + (sides_of(listed, i + count, lookup) << count)
    )


_sides_of_eight = _twice(_twice(_twice(_side_of_one, 1), 2), 4)


@inline
def _send(
    rows: RowPartition, listed: U16, spill: U16, leaves: I32, left: int, last: bool, lookup: Lookup
) -> int:
    """Tells each row its leaf if this is its `last` split. Otherwise moves those that go right to `spill`."""
    n_right = 0
    if last:
        for i in range(len(listed)):
            leaves[listed[i]] = left + _side_of_one(listed, i, lookup)
            unroll(4)
        return n_right
    codes, width, (low, span, _) = lookup
    for i in range(0, len(listed) & -8, 8):
        if width == 1 and span != BY_TABLE:
            sides = eight_in_range(codes, listed[i:], low, span)
        else:
            sides = _sides_of_eight(listed, i, lookup)
        n_right = part_eight(rows, listed, spill, i, n_right, sides)
    for i in range(len(listed) & -8, len(listed)):
        right = _side_of_one(listed, i, lookup)
        listed[i - n_right] = spill[n_right] = listed[i]  # written to both sides, so there is no branch
        n_right += right
    return n_right


@inline
def part_eight(rows: RowPartition, listed: U16, spill: U16, start: int, n_right: int, sides: int) -> int:
    """Moves the eight rows from `start` to the ends of both sides. Returns the new number on the right."""
    shuffle_twice(listed[start:], rows.patterns[32 * sides :], listed[start - n_right :], spill[n_right:])
    return n_right + bit_count(sides)


# Dense pages


@kernel
def _route_dense(job: _DenseRouting) -> None:
    state, page = job.rows.state, job.dense
    for place in range(state.n_batch):
        route_feature(job, place)
        feature, table = page.features[state.chosen.records[state.batch[place]].feature], job.tables[place]
        if page.columns[feature.column].n_members > 1:
            # The feature's codes recur in the column's with a period, each `feature.place` times running.
            for code in range(feature.n_codes - 1, -1, -1):
                right = goes_right(route_at(job, place), code)
                for joint in range(code * feature.place, (code + 1) * feature.place):
                    table[joint] = right
            filled, n_codes = feature.n_codes * feature.place, page.columns[feature.column].n_codes
            while filled < n_codes:
                copy(table[filled:], table[: imin(filled, n_codes - filled)])
                filled *= 2
            job.ranges[place].span = BY_TABLE


@kernel
def _partition_dense(job: _DenseRouting, task: int, thread: int) -> None:
    state, page, block = job.rows.state, job.dense, job.rows.first_block + task
    for place in range(state.n_batch):
        node = state.batch[place]
        column = page.columns[page.features[state.chosen.records[node].feature].column]
        codes = page.by_column[column.byte_start + block * job.rows.block_rows * column.width :]
        _divide(job.rows, thread, block, node, codes, column.width, route_at(job, place))


# Sparse pages


@kernel
def _partition_sparse(job: _SparseRouting, task: int, thread: int) -> None:
    """Spreads the column's entries over the block or, for a small node, looks each row up in the column."""
    rows, page, sides = job.rows, job.sparse, job.sides[thread]
    block = rows.first_block + task
    first_row = block * rows.block_rows
    for k in range(rows.state.n_batch):
        node, route = rows.state.batch[k], route_at(job, k)
        feature = rows.state.chosen.records[node].feature
        absent, start = goes_right(route, page.features[feature].absent_code), page.column_starts[feature]
        column = page.rows[start : page.column_starts[feature + 1]]
        first, stop = first_from(column, first_row), first_from(column, first_row + rows.block_rows)
        stored, codes = column[first:stop], page.codes[start + first :]
        n_rows = len(rows_of(rows, block, node, SAMPLED)) + len(rows_of(rows, block, node, UNSAMPLED))
        if 16 * n_rows > len(stored) + (rows.block_rows >> 6):
            for row in range(block_length(rows, block)):
                sides[row] = absent
            for i in range(len(stored)):
                sides[stored[i] - first_row] = goes_right(route, codes[i])
        else:
            for kind in range(SAMPLED, SPAN_ENTRIES, 2):
                listed = rows_of(rows, block, node, kind)
                for i in range(len(listed)):
                    place = first_from(stored, first_row + listed[i])
                    found = place < len(stored) and stored[place] == first_row + listed[i]
                    sides[listed[i]] = goes_right(route, codes[place]) if found else absent
        _divide(rows, thread, block, node, sides, 1, (1, 1, sides))
