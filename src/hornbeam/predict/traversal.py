"""Takes a tile of rows down the trees.

A crown is swept node by node over all the tile's rows, 32 or 64 to an instruction. Below it, the rows that
are not yet at a leaf take one step each in turn, so that their loads overlap and nothing is mispredicted.
"""

from hornbeam.data.bins import code_column, code_of
from hornbeam.data.reader import DenseReader, SparseReader, absent_value, read_column, stored_value
from hornbeam.model.tree import LEAF
from hornbeam.predict.packed import LEVEL_OFFSET, PLANE_CODES, PackedForest
from hornbeam.runtime.arrays import F64, I32, I64, U8, U32, Array, F64x2, I32x2, Record, U8x2
from hornbeam.runtime.intrinsics import (
    choose,
    clear,
    imax,
    imin,
    local_f64,
    local_i32,
    local_u8,
    step_bytes,
    unsigned_below,
)
from hornbeam.runtime.kernel import inline, kernel, subroutine
from hornbeam.runtime.struct import Struct
from hornbeam.runtime.threads import run_kernel

LARGEST_TILE = 512
SWEEP_ROWS = 64  # a sweep covers a multiple of this
FEW_ROWS = 8  # fewer than this are walked one by one, from the root


class Traversal(Struct):
    forest: PackedForest
    trees: I64  # those to use
    scales: F64  # by tree, for its values; empty if all are 1
    n_rows: int
    first_row: int  # of task 0
    tile_rows: int
    tiles_a_task: int
    codes: I32x2  # (thread, slot * tile_rows + row)
    planes: U8x2  # (thread, plane * tile_rows + row)
    margins: F64x2  # (output, row): added to, unless `leaves` is wanted
    leaves: I32x2  # (row, place in `trees`)
    descend_kernel: int


class DenseTraversal(Traversal):
    reader: DenseReader


class SparseTraversal(Traversal):
    reader: SparseReader


@inline
def _task_rows(job: Traversal, task: int) -> tuple[int, int]:
    start = job.first_row + task * job.tiles_a_task * job.tile_rows
    return start, imin(start + job.tiles_a_task * job.tile_rows, job.n_rows)


@subroutine
def _finish_codes(job: Traversal, thread: int, slot: int, first: int, stop: int) -> None:
    """Puts some rows' codes, fresh from the bins, in the forms that steps and crowns compare."""
    forest = job.forest
    codes, feature = job.codes[thread][slot * job.tile_rows :], forest.features[slot]
    missing = forest.bins.counts[feature]
    if forest.bins.categorical[feature]:
        for i in range(first, stop):
            codes[i] = 0 if codes[i] == missing else codes[i] + LEVEL_OFFSET
    for plane in range(forest.first_planes[slot], forest.first_planes[slot + 1]):
        bytes_, offset = (
            job.planes[thread][plane * job.tile_rows :],
            (plane - forest.first_planes[slot]) * PLANE_CODES,
        )
        for i in range(first, stop):
            bytes_[i] = 255 if codes[i] == missing else imin(imax(codes[i] - offset, 0), PLANE_CODES)


@kernel
def traverse_dense(job: DenseTraversal, task: int, thread: int) -> None:
    first, stop = _task_rows(job, task)
    for start in range(first, stop, job.tile_rows):
        values = local_f64(LARGEST_TILE)[: imin(job.tile_rows, stop - start)]
        for slot in range(len(job.forest.features)):
            feature = job.forest.features[slot]
            read_column(job.reader, feature, start, values)
            code_column(job.forest.bins, feature, values, job.codes[thread][slot * job.tile_rows :])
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
            codes[slot * job.tile_rows + i] = code
        _finish_codes(job, thread, slot, 0, job.tile_rows)
    for start in range(first, stop, job.tile_rows):
        for wiping in range(2 if start + job.tile_rows < stop else 1):
            for i in range(imin(job.tile_rows, stop - start)):
                for entry in range(reader.row_starts[start + i], reader.row_starts[start + i + 1]):
                    feature = reader.columns[entry]
                    slot = forest.slots[feature]
                    if slot >= 0:
                        value = absent_value(reader, feature) if wiping else stored_value(reader, entry)
                        codes[slot * job.tile_rows + i] = code_of(forest.bins, feature, value)
                        _finish_codes(job, thread, slot, i, i + 1)
            if not wiping:
                run_kernel(job.descend_kernel, job, start, thread)


@kernel
def descend(job: Traversal, start: int, thread: int) -> None:
    forest, codes, count = job.forest, job.codes[thread], imin(job.tile_rows, job.n_rows - start)
    nodes, crown_nodes = local_i32(LARGEST_TILE)[:count], local_u8(LARGEST_TILE)
    for place in range(len(job.trees)):
        tree = forest.trees[job.trees[place]]
        steps = forest.steps[tree.first_node :]
        if count < FEW_ROWS:
            for i in range(count):
                node = 0
                while steps[node].left != LEAF:
                    node = _child(steps[node], codes[steps[node].slot * job.tile_rows + i], forest.sets, True)
                nodes[i] = node
        else:
            _sweep(job, thread, tree, crown_nodes[: (count + SWEEP_ROWS - 1) & -SWEEP_ROWS])
            for i in range(count):
                nodes[i] = crown_nodes[i]
            if tree.categorical:
                _walk(job, thread, steps, nodes, True)
            elif not tree.all_crown:
                _walk(job, thread, steps, nodes, False)

        if len(job.leaves):
            for i in range(count):
                job.leaves[start + i][place] = forest.node_ids[tree.first_node + nodes[i]]
            continue
        scale = job.scales[job.trees[place]] if len(job.scales) else 1.0
        for output in range(tree.width):
            values, margins = (
                forest.values[output][tree.first_node :],
                job.margins[tree.output + output][start:],
            )
            for i in range(count):
                margins[i] += scale * values[nodes[i]]


@inline
def _sweep(job: Traversal, thread: int, tree: Record, nodes: U8) -> None:
    clear(nodes)
    for index in range(tree.first_crown, tree.first_crown + tree.n_crown):
        step = job.forest.crowns[index]
        plane, node, left = job.planes[thread][step.plane * job.tile_rows :], step.node, step.left
        low, span = step.low, step.span
        for start in range(0, len(nodes), SWEEP_ROWS):
            step_bytes(nodes, plane, start, node, left, low, span)


@inline
def _child(step: Record, code: int, sets: U32, categorical: bool) -> int:
    right = unsigned_below(code - step.low, step.span)
    if not categorical:
        return step.left + right
    bit = imin(code, step.span)
    word = sets[choose(step.low < 0, ~step.low + (bit >> 5), 0)]
    return step.left + choose(step.low < 0, (word >> (bit & 31)) & 1, int(right))


@inline
def _walk(job: Traversal, thread: int, steps: Array, nodes: I32, categorical: bool) -> None:
    codes, walking, n_walking = job.codes[thread], local_i32(LARGEST_TILE), 0
    for i in range(len(nodes)):
        walking[n_walking] = i
        n_walking += steps[nodes[i]].left != LEAF
    while n_walking:
        count, n_walking = n_walking, 0
        for k in range(count):
            i = walking[k]
            step = steps[nodes[i]]
            node = _child(step, codes[step.slot * job.tile_rows + i], job.forest.sets, categorical)
            nodes[i], walking[n_walking] = node, i
            n_walking += steps[node].left != LEAF
