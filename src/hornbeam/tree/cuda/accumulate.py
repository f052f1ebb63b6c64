"""Builds the new nodes' histograms on a GPU.

A block sums its share of a node's rows in shared memory, for one channel of one strip or column, and then adds that to
the node's slot. There, a cell is two int64. In shared memory it is four 32-bit words, each in an array of its own.
"""

from functools import cache

from hornbeam.binning.cuda_page import BYTE_CODES, CudaPage, code_at
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import (
    across_block,
    across_grid,
    add_in_halves,
    add_to,
    barrier,
    block_index,
    shared_u32,
    thread_index,
)
from hornbeam.cuda.kernel import CudaKernel, cuda_kernel, in_blocks_of
from hornbeam.jit.arrays import I32, I64, PAIR, U32, I64x3
from hornbeam.jit.intrinsics import imax, imin
from hornbeam.jit.kernel import inline, unrolled
from hornbeam.jit.struct import Struct
from hornbeam.tree.cuda.partition import PAIRED, RowLists
from hornbeam.tree.cuda.root import fixed_pair
from hornbeam.tree.fixed_point import FixedPoint
from hornbeam.tree.state import TreeState

BLOCK_THREADS = 1024
COLUMN_CELLS = 3072  # a column with more codes is summed straight into the slot
FEWEST_SHARES = 4  # so that with many strips the last blocks do not leave most processors idle


class Accumulation(Struct):
    state: TreeState
    page: CudaPage
    fixed_point: FixedPoint
    lists: RowLists
    slots: I32  # by new node
    sums: I64x3  # (slot, channel, 2 * cell)
    # The blocks that divide the rows, for each channel of each strip and of each column.
    strip_shares: int
    column_shares: int

    def divide_among(self, gpu: Gpu) -> None:
        n_channels = self.sums.shape[1]
        self._n_strips, self._n_columns = self.page.n_strips * n_channels, len(self.page.alone) * n_channels
        self.strip_shares = max(gpu.n_processors // max(self._n_strips, 1), FEWEST_SHARES)
        self.column_shares = max(2 * gpu.n_processors // max(self._n_columns, 1), FEWEST_SHARES)

    def build(self, gpu: Gpu, n_new: int) -> None:
        """Fills the slot of each new node that has one."""
        width, n_sums = self.page.strip_width, n_new * self.sums[:1].nbytes // 8
        _clear.run_over(gpu, self, n_sums)
        if self._n_strips:
            shared_bytes = width * BYTE_CODES * PAIR.itemsize
            strip_kernel(width).run(gpu, self, self._n_strips * self.strip_shares, shared_bytes)
        if self._n_columns:
            _add_columns.run(gpu, self, self._n_columns * self.column_shares, COLUMN_CELLS * PAIR.itemsize)
        if n_new > 1:
            _subtract.run_over(gpu, self, n_sums // 2)


@inline
def _target(job: Accumulation, new: int) -> I64x3:
    """Where a built node's rows are summed. For a pair that is the left one's slot, as the parent is in the other."""
    return job.sums[job.slots[new & -2 if job.lists.ways[new] == PAIRED else new]]


@cuda_kernel
def _clear(job: Accumulation) -> None:
    n_channels, length = len(job.sums[0]), len(job.sums[0][0])
    for index in across_grid((job.state.n_nodes - job.state.first_new) * n_channels * length):
        row, k = divmod(index, length)
        if job.lists.is_built[row // n_channels]:
            _target(job, row // n_channels)[row % n_channels][k] = 0


@cuda_kernel
def _subtract(job: Accumulation) -> None:
    """Turns a pair's two slots, which hold the built child and the parent, into the left child and the right."""
    n_channels, length = len(job.sums[0]), len(job.sums[0][0])
    for index in across_grid((job.state.n_nodes - job.state.first_new) // 2 * n_channels * length):
        row, k = divmod(index, length)
        new, channel = 2 * (row // n_channels), row % n_channels
        if job.lists.ways[new] == PAIRED:
            left, right = job.sums[job.slots[new]][channel], job.sums[job.slots[new + 1]][channel]
            built, rest = left[k], right[k] - left[k]
            left[k], right[k] = (built, rest) if job.lists.is_built[new] else (rest, built)


@inline
def _rows_in_share(job: Accumulation, new: int, share: int, n_shares: int) -> I32:
    """The node's rows that fall in one of the equal shares of the step's work."""
    lists = job.lists
    length = lists.work[job.state.n_nodes - job.state.first_new] // n_shares + 1
    rows, first = lists.rows[lists.starts[new] : lists.starts[new + 1]], share * length - lists.work[new]
    return rows[imin(imax(first, 0), len(rows)) : imax(first + length, 0)]


@inline
def _cleared_cells(n_cells: int) -> U32:
    words = shared_u32(0, 4 * n_cells)
    barrier()  # the last node's sums may still be read
    for k in across_block(0, len(words)):
        words[k] = 0
    barrier()
    return words


@inline
def _add_pair(words: U32, n_cells: int, cell: int, grad: int, hess: int) -> None:
    add_in_halves(words, cell, cell + n_cells, grad)
    add_in_halves(words, cell + 2 * n_cells, cell + 3 * n_cells, hess)


@inline
def _flush(words: U32, n_cells: int, sums: I64) -> None:
    barrier()
    for k in across_block(0, 2 * n_cells):
        low = (k >> 1) + (k & 1) * 2 * n_cells
        total = words[low] | words[low + n_cells] << 32
        if total:
            add_to(sums, k, total)


@cache
def strip_kernel(width: int) -> CudaKernel:
    """The kernel for strips of this many features.

    Each thread takes a row, and goes through its features from a different start than its neighbours do. A feature's
    cells all lie in one bank of shared memory, so with 32 features a warp's threads never wait for one another.
    """
    n_cells, n_words = width * BYTE_CODES, width // 8

    @unrolled(8)
    def add_bytes(step: int, state: tuple[U32, int, int, int, int]) -> None:
        words, eight_codes, first_feature, grad, hess = state
        byte = (thread_index() + step) & 7
        code = (eight_codes >> 8 * byte) & 255
        _add_pair(words, n_cells, code * width + first_feature + byte, grad, hess)

    @unrolled(n_words)
    def add_words(step: int, state: tuple[U32, I64, int, int]) -> None:
        words, row_codes, grad, hess = state
        place = ((thread_index() >> 3) + step) & (n_words - 1)
        add_bytes(8, (words, row_codes[place], 8 * place, grad, hess))

    @in_blocks_of(BLOCK_THREADS)
    def add_strips(job: Accumulation) -> None:
        page = job.page
        layer, share = divmod(block_index(), job.strip_shares)
        channel, strip = divmod(layer, page.n_strips)
        codes = page.words[strip * page.n_rows * n_words :]
        for new in range(job.state.n_nodes - job.state.first_new):
            rows = _rows_in_share(job, new, share, job.strip_shares)
            if len(rows) == 0:
                continue
            words = _cleared_cells(n_cells)
            for i in across_block(0, len(rows)):
                row = rows[i]
                grad, hess = fixed_pair(job.fixed_point, channel, row)
                add_words(n_words, (words, codes[row * n_words :], grad, hess))
            _flush(words, n_cells, _target(job, new)[channel][2 * strip * n_cells :])

    return add_strips


@in_blocks_of(BLOCK_THREADS)
def _add_columns(job: Accumulation) -> None:
    page = job.page
    layer, share = divmod(block_index(), job.column_shares)
    channel, feature = layer // len(page.alone), page.alone[layer % len(page.alone)]
    n_cells = page.features[feature].n_codes
    for new in range(job.state.n_nodes - job.state.first_new):
        rows = _rows_in_share(job, new, share, job.column_shares)
        if len(rows) == 0:
            continue
        sums = _target(job, new)[channel][2 * page.places[feature].first_sum :]
        words = _cleared_cells(n_cells if n_cells <= COLUMN_CELLS else 0)
        for i in across_block(0, len(rows)):
            code = code_at(page, feature, rows[i])
            grad, hess = fixed_pair(job.fixed_point, channel, rows[i])
            if len(words):
                _add_pair(words, n_cells, code, grad, hess)
            else:
                add_to(sums, 2 * code, grad)
                add_to(sums, 2 * code + 1, hess)
        _flush(words, len(words) // 4, sums)
