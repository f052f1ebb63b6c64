"""Which node each row is in on a GPU, and the lists of the rows whose histograms are built.

Each row only remembers its node, so a step is one pass in the rows' own order. Integer sums do not depend on the order
of a list, so the threads fill the lists in any order.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.cuda_page import CudaPage, code_at
from hornbeam.cuda.arrays import OnDevice, copy_in, empty, fill_zero, zeros
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import (
    across_block,
    across_grid,
    add_to,
    barrier,
    block_index,
    n_blocks,
    share_of,
    shared_u32,
)
from hornbeam.cuda.kernel import BLOCK_THREADS, cuda_kernel, in_blocks_of
from hornbeam.jit.arrays import I32, I64, U8, F32x2, F64x2, I32x2
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div
from hornbeam.tree.routes import Routes, goes_right, route_at

# How a new node gets its histogram. Of a pair that shares its parent's, the one with fewer rows is built.
SKIPPED, BUILT, PAIRED = range(3)
NODE_ROWS = 4096  # starting and finishing a node's histogram costs as much as adding this many rows


class RowLists(Struct):
    """The sampled rows of the new nodes that are built. Arrays of nodes start at the state's `first_new`."""

    sampled: U8  # by row
    ways: U8  # by node: SKIPPED, BUILT or PAIRED
    counts: I32  # by node: its sampled rows
    offsets: I32x2  # (block, node): how many of those belong to the blocks that came first
    is_built: U8  # by node
    starts: I64  # (nodes + 1,), in `rows`
    work: I64  # (nodes + 1,): the cost of the nodes before each, in rows
    rows: I32


class _Rows(Struct):
    page: CudaPage
    routes: Routes
    lists: RowLists  # empty for an eval set
    node_of_row: I32


class _LeafValues(Struct):
    node_of_row: I32
    values: F32x2  # (node, output)
    margins: F64x2  # (output, row)


class CudaRows:
    """The `RowSet` of one page. Its margins are on the device."""

    def __init__(self, gpu: Gpu, page: CudaPage, routes: Routes) -> None:
        self._gpu, self._nodes = gpu, zeros(gpu, page.n_rows, np.int32)
        self._job = _Rows(page=page, routes=routes, lists=RowLists(), node_of_row=self._nodes)
        self._update = _LeafValues(node_of_row=self._nodes)
        self._n_blocks = ceil_div(min(page.n_rows, gpu.n_threads), BLOCK_THREADS)
        self._capacity = 2 * len(routes.ranges)  # of new nodes

    def make_lists(self, sampled: OnDevice) -> RowLists:
        """Has later steps count the `sampled` rows of each new node, so that `list_rows` can list them."""
        gpu, n_nodes = self._gpu, self._capacity
        self._job.lists = RowLists(
            sampled=sampled,
            ways=empty(gpu, n_nodes, np.uint8),
            counts=zeros(gpu, n_nodes, np.int32),
            offsets=empty(gpu, (self._n_blocks, n_nodes), np.int32),
            is_built=empty(gpu, n_nodes, np.uint8),
            starts=empty(gpu, n_nodes + 1, np.int64),
            work=empty(gpu, n_nodes + 1, np.int64),
            rows=empty(gpu, len(sampled), np.int32),
        )
        return self._job.lists

    def gather_at_root(self) -> None:
        fill_zero(self._nodes)

    def partition(self) -> None:
        fill_zero(self._job.lists.counts)
        _send_rows.run(self._gpu, self._job, self._n_blocks, 4 * self._capacity)

    def list_rows(self) -> None:
        _plan_lists.run(self._gpu, self._job, 1)
        _fill_lists.run(self._gpu, self._job, self._n_blocks, 4 * self._capacity)

    def leaves(self) -> NDArray[np.int32]:
        return np.asarray(self._nodes)

    def add_leaf_values(self, values: NDArray[np.float32], margins: OnDevice, output: int) -> None:
        job = self._update
        if len(job.values) < len(values) or job.values.shape[1] != values.shape[1]:
            job.values = empty(self._gpu, (2 * len(values), values.shape[1]), np.float32)
        copy_in(job.values, values)
        job.margins = margins[output : output + values.shape[1]]
        _add_leaf_values.run_over(self._gpu, job, len(self._nodes))


@cuda_kernel
def _send_rows(job: _Rows) -> None:
    """Moves the rows of the nodes that were just split to their children, and counts each new node's sampled rows."""
    state, lists = job.routes.state, job.lists
    first_new = state.first_new
    counts = shared_u32(0, state.n_nodes - first_new)
    for new in across_block(0, len(counts)):
        counts[new] = 0
    barrier()
    first, stop = share_of(len(job.node_of_row), block_index(), n_blocks())
    for row in across_block(first, stop):
        node = job.node_of_row[row]
        left = state.nodes[node].left
        if left >= first_new:
            place = (left - first_new) >> 1
            code = code_at(job.page, job.routes.ranges[place].feature, row)
            node = job.node_of_row[row] = left + goes_right(route_at(job.routes, place), code)
        if len(lists.sampled) and node >= first_new and lists.sampled[row]:
            add_to(counts, node - first_new, 1)
    barrier()
    for new in across_block(0, len(counts)):
        if counts[new]:
            lists.offsets[block_index()][new] = add_to(lists.counts, new, counts[new])


@in_blocks_of(1)
def _plan_lists(job: _Rows) -> None:
    """Decides which nodes are built, and where their lists go."""
    state, lists, start, work = job.routes.state, job.lists, 0, 0
    n_new = state.n_nodes - state.first_new
    for new in range(n_new):
        count, is_built = lists.counts[new], lists.ways[new] == BUILT
        if lists.ways[new] == PAIRED:
            is_built = count + (new & 1) <= lists.counts[new ^ 1]  # the left one wins a tie
        lists.is_built[new], lists.starts[new], lists.work[new] = is_built, start, work
        if is_built:
            start, work = start + count, work + count + NODE_ROWS
    lists.starts[n_new], lists.work[n_new] = start, work


@cuda_kernel
def _fill_lists(job: _Rows) -> None:
    state, lists = job.routes.state, job.lists
    first_new = state.first_new
    cursors = shared_u32(0, state.n_nodes - first_new)
    for new in across_block(0, len(cursors)):
        cursors[new] = lists.starts[new] + lists.offsets[block_index()][new]
    barrier()
    first, stop = share_of(len(job.node_of_row), block_index(), n_blocks())
    for row in across_block(first, stop):
        new = job.node_of_row[row] - first_new
        if new >= 0 and lists.is_built[new] and lists.sampled[row]:
            lists.rows[add_to(cursors, new, 1)] = row


@cuda_kernel
def _add_leaf_values(job: _LeafValues) -> None:
    for row in across_grid(len(job.node_of_row)):
        for output in range(len(job.margins)):
            job.margins[output][row] += job.values[job.node_of_row[row]][output]
