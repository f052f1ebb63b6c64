"""Partial dependence from the trees: the rows' mean margin when some features are set to each point of a grid.

A row with those features changed reaches a leaf if the row passes the leaf's other splits, and the point passes those
on the chosen features. So the rows go down each tree once, taking both ways at the chosen features, and are counted at
the leaves. The points then go down, taking both ways at all the others, and collect count times value.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.jit.arrays import F64, I32, I64, U8, F64x2, I32x2, I64x2, Record
from hornbeam.jit.intrinsics import copy
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.packed import PackedForest, child_of

CHUNK_VALUES, CHUNK_ROWS = 1 << 22, 1 << 13


class _Flood(Struct):
    forest: PackedForest
    trees: I64
    both_ways: U8  # by slot
    n_rows: int
    codes: I32x2  # (slot, row)
    counts: F64  # by node
    sums: F64x2  # (output, point), when the points go down; empty when the rows do
    scales: F64
    order: I32x2  # (thread, row), and as much again for the rows that go right
    stacks: I64x2  # (thread, node and start and stop, for each that waits)


def mean_margins(
    predictor: ForestPredictor,
    trees: NDArray[np.int64],
    table: Table,
    features: Sequence[int],
    grid: Table,
    n_outputs: int,
    pool: ThreadPool,
) -> NDArray[np.float64]:
    """The trees' part of the mean margin, as (output, point). Only the grid's values of these `features` count."""
    forest, sums = predictor.forest, np.zeros((n_outputs, grid.n_rows))
    chosen = np.isin(forest.features, features)
    step = min(CHUNK_VALUES // (len(chosen) + 1) + 1, CHUNK_ROWS)
    job = _Flood(
        forest=forest, trees=trees, both_ways=chosen.view(np.uint8), counts=np.zeros(len(forest.steps))
    )
    job.order = np.empty((pool.size, 2 * max(step, grid.n_rows)), np.int32)
    job.stacks = np.empty((pool.size, 3 * int(forest.trees["n_nodes"].max()) + 16), np.int64)
    for start in range(0, table.n_rows, step):
        job.codes = predictor.codes(table.between(start, min(start + step, table.n_rows)), pool)
        job.n_rows = job.codes.shape[1]
        pool.run(_flood, job, len(trees))
    job.set_fields(both_ways=(~chosen).view(np.uint8), sums=sums, scales=predictor.scales)
    job.codes, job.n_rows = predictor.codes(grid, pool), grid.n_rows
    ThreadPool(1).run(_flood, job, len(trees))  # the sums must be added in order
    return sums / table.n_rows


@kernel
def _flood(job: _Flood, task: int, thread: int) -> None:
    index, order, stack = job.trees[task], job.order[thread], job.stacks[thread]
    first = job.forest.trees[index].first_node
    for i in range(job.n_rows):
        order[i] = i
    stack[0], stack[1], stack[2], depth = 0, 0, job.n_rows, 3
    while depth:
        depth -= 3
        node, start, stop = stack[depth], stack[depth + 1], stack[depth + 2]
        step, rows = job.forest.steps[first + node], order[start:stop]
        if step.left == LEAF:
            _arrive(job, index, first + node, rows)
        elif stop > start:
            left_stop, right_start = stop, start
            if not job.both_ways[step.slot]:
                spill = order[job.n_rows :]
                n_right = (
                    _part(job, step, rows, spill, True)
                    if step.low < 0
                    else _part(job, step, rows, spill, False)
                )
                left_stop = right_start = stop - n_right
            stack[depth], stack[depth + 1], stack[depth + 2] = step.left, start, left_stop
            stack[depth + 3], stack[depth + 4], stack[depth + 5] = step.left + 1, right_start, stop
            depth += 6


@inline
def _part(job: _Flood, step: Record, rows: I32, spill: I32, categorical: bool) -> int:
    """Moves the rows that go right to the end, and returns their number."""
    codes, n_right = job.codes[step.slot], 0
    for i in range(len(rows)):
        right = child_of(step, codes[rows[i]], job.forest.sets, categorical) - step.left
        rows[i - n_right] = spill[n_right] = rows[i]
        n_right += right
    copy(rows[len(rows) - n_right :], spill[:n_right])
    return n_right


@inline
def _arrive(job: _Flood, index: int, leaf: int, rows: I32) -> None:
    if len(job.sums) == 0:
        job.counts[leaf] += len(rows)
        return
    tree, weight = job.forest.trees[index], job.counts[leaf] * (job.scales[index] if len(job.scales) else 1.0)
    for output in range(tree.width):
        for i in range(len(rows)):
            job.sums[tree.output + output][rows[i]] += weight * job.forest.values[output][leaf]
