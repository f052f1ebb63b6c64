"""Takes a tile of rows down the trees.

Below a tree's top levels, the rows that are not yet at a leaf take one step each in turn, so that their loads
overlap and nothing is mispredicted.
"""

from hornbeam.binning.bins import code_column, code_of
from hornbeam.data.reader import DenseReader, SparseReader, absent_value, read_column, stored_value
from hornbeam.jit.arrays import F64, I32, I64, Array, F64x2, F64x3, I32x2, Record, U8x2
from hornbeam.jit.intrinsics import (
    imax,
    imin,
    local_f64,
    local_i32,
    prefetch,
)
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF
from hornbeam.parallel.thread_pool import run_kernel
from hornbeam.predict.packed import CATEGORY_OFFSET, PackedForest, child_of
from hornbeam.predict.top_levels import LARGEST_TILE, TopLevels, fill_byte_columns, sweep


class Traversal(Struct):
    forest: PackedForest
    top_levels: TopLevels  # unset for a few rows, which are walked one by one from the root
    trees: I64  # those to use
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
    """Puts some rows' codes, fresh from the bins, in the forms that steps and sweeps compare."""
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
    """The tile starts out all absent. Stored entries are written into it, and wiped again afterwards."""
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
    """For sparse rows that hold many of the features in use: a tile is spread out, and binned as a dense one."""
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
    forest, codes, count = job.forest, job.codes[thread], imin(job.tile_rows, job.n_rows - start)
    nodes = local_i32(LARGEST_TILE)[:count]
    for place in range(len(job.trees)):
        index = job.trees[place]
        tree, steps = forest.trees[index], forest.steps[forest.trees[index].first_node :]
        if len(job.top_levels.first_columns) == 0:
            for i in range(count):
                node = 0
                while steps[node].left != LEAF:
                    node = child_of(steps[node], codes[steps[node].slot * job.stride + i], forest.sets, True)
                nodes[i] = node
        else:
            for node in range(256, imin(tree.n_nodes, 16 * count), 4):  # four steps fill a cache line
                prefetch(steps, node)
            sweep(job.top_levels, index, job.byte_columns[thread], job.stride, nodes)
            if job.top_levels.levels_below[index]:
                _walk(job, thread, tree, nodes, job.top_levels.levels_below[index])

        if len(job.leaves):
            for i in range(count):
                job.leaves[start + i][place] = forest.node_ids[tree.first_node + nodes[i]]
            continue
        scale = job.scales[index] if len(job.scales) else 1.0
        for output in range(tree.width):
            values = forest.values[output][tree.first_node :]
            margins = job.margins[tree.output + output][start:]
            for i in range(count):
                margins[i] += scale * values[nodes[i]]


@inline
def _walk(job: Traversal, thread: int, tree: Record, nodes: I32, n_passes: int) -> None:
    """Rows at a leaf stay there, and drop out between passes, whenever that spares enough of the work."""
    steps, walking = job.forest.steps[tree.first_node :], local_i32(LARGEST_TILE)[: len(nodes)]
    for i in range(len(nodes)):
        walking[i] = i
    for _ in range(n_passes):
        if tree.categorical:
            n_moved = _step_each(job, thread, steps, nodes, walking, True)
        else:
            n_moved = _step_each(job, thread, steps, nodes, walking, False)
        if n_moved == 0:
            break
        if 4 * n_moved < 3 * len(walking):
            kept = 0
            for k in range(len(walking)):
                i = walking[kept] = walking[k]
                kept += steps[nodes[i]].left != LEAF
            walking = walking[:kept]


@inline
def _step_each(job: Traversal, thread: int, steps: Array, nodes: I32, walking: I32, categorical: bool) -> int:
    codes, sets, n_moved = job.codes[thread], job.forest.sets, len(walking)
    for k in range(len(walking)):
        i = walking[k]
        step = steps[nodes[i]]
        n_moved += step.left >> 63
        nodes[i] = imax(nodes[i], child_of(step, codes[step.slot * job.stride + i], sets, categorical))
    return n_moved
