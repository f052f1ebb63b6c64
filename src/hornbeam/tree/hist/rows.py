"""Which rows are in which leaf.

Rows are kept in blocks, so that a row's number fits 16 bits and a block's columns stay in cache. Within a
block, each leaf has two spans of `order`: its *sampled* rows, which build the tree, and its *unsampled* ones
(left out, of no weight, or in an eval set), which only need to find their leaf.
"""

from collections.abc import Iterator

import numpy as np

from hornbeam.binning.page import Page
from hornbeam.jit.arrays import I32, U16, Array, F32x2, F64x2, U16x2
from hornbeam.jit.intrinsics import imin
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.tree.state import NONE, TreeState

LARGEST_BLOCK, SMALLEST_BLOCK = 1 << 15, 1 << 11
SAMPLED, UNSAMPLED, SPAN_ENTRIES = 0, 2, 4  # a span is a start and a stop


class RowPartition(Struct):
    state: TreeState
    n_rows: int
    block_rows: int
    first_block: int  # the window that is being partitioned or added up
    stop_block: int
    order: U16x2  # (block, position): row numbers within the block, ascending in each span
    spans: U16x2  # (block, SPAN_ENTRIES * leaf number + entry)
    spill: U16x2  # (thread, position)
    leaf_of_row: I32
    # For adding the finished tree to the margins.
    values: F32x2  # (node, output)
    margins: F64x2  # (output, row)
    first_output: int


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


@kernel
def add_leaf_values(rows: RowPartition, block: int) -> None:
    """Completes `leaf_of_row`, and adds each row's leaf value to its margins."""
    state, first_row = rows.state, block * rows.block_rows
    leaves = rows.leaf_of_row[first_row : first_row + block_length(rows, block)]
    for node in range(state.n_nodes):
        if state.nodes[node].left == NONE and state.nodes[node].holds_rows:
            for kind in range(SAMPLED, SPAN_ENTRIES, 2):
                listed = rows_of(rows, block, node, kind)
                for i in range(len(listed)):
                    leaves[listed[i]] = node
    if len(rows.margins):
        for output in range(len(rows.values[0])):
            margins = rows.margins[rows.first_output + output][first_row:]
            for i in range(len(leaves)):
                margins[i] += rows.values[leaves[i]][output]
