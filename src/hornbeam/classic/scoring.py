"""Scores rows with many trees. The predictor finds the leaves; their values are added here, in float64."""

from collections.abc import Iterator, Sequence

import numpy as np

from hornbeam.data.table import Table
from hornbeam.jit.arrays import F64, I64, Array, F64x2, I32x2
from hornbeam.jit.intrinsics import imin
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.forest import ForestPredictor

MOST_LEAVES = 1 << 21  # rows times trees, held at once
TASK_ROWS, TILE = 1024, 64


class _Adding(Struct):
    leaves: I32x2  # (row, tree)
    first_tree: int  # the tree in column 0 of `leaves`
    first_row: int
    starts: I64  # by tree: its first node in `values`
    values: F64x2  # (node, output of the tree)
    scales: F64  # by tree
    trees_per_round: int  # each adds to its own output
    sums: F64x2  # (output, row)


@kernel
def _add(job: _Adding, task: int) -> None:
    stop = imin((task + 1) * TASK_ROWS, len(job.leaves))
    for start in range(task * TASK_ROWS, stop, TILE):
        for column in range(len(job.leaves[0])):
            tree = job.first_tree + column
            first, scale = job.starts[tree], job.scales[tree]
            for output in range(len(job.values[0])):
                sums = job.sums[tree % job.trees_per_round + output][job.first_row :]
                for row in range(start, imin(start + TILE, stop)):
                    sums[row] += scale * job.values[first + job.leaves[row][column]][output]


class EnsemblePredictor:
    """Predicts with trees whose float64 node `values`, each (node, output), are kept apart from them."""

    def __init__(
        self, trees: Sequence[Tree], values: Sequence[Array], schema: Schema, trees_per_round: int = 1
    ) -> None:
        self.predictor = ForestPredictor(trees, [0] * len(trees), schema)
        self._starts = np.cumsum([0, *map(len, values)], dtype=np.int64)[:-1]
        self._values, self._trees_per_round = np.ascontiguousarray(np.concatenate(values)), trees_per_round

    def add(self, table: Table, sums: Array, scales: Array, pool: ThreadPool) -> Array:
        """Adds each tree's value times its scale to `sums` (output, row), in order, and returns them."""
        job = self._job(sums, scales)
        for job.first_row, job.leaves in self._leaves_by_rows(table, pool):
            pool.run(_add, job, ceil_div(len(job.leaves), TASK_ROWS))
        return sums

    def add_by_round(self, table: Table, sums: Array, scales: Array, pool: ThreadPool) -> Iterator[Array]:
        """As `add`, yielding a copy of the sums after each round."""
        job, width = self._job(sums, scales), self._trees_per_round
        step = width * max(1, 4 * MOST_LEAVES // (width * table.n_rows + 1))
        for first in range(0, len(self._starts), step):
            leaves = self.predictor.leaves(table, pool, self.predictor.all_trees[first : first + step])
            for column in range(0, leaves.shape[1], width):
                job.first_tree, job.leaves = first + column, leaves[:, column : column + width].copy()
                pool.run(_add, job, ceil_div(table.n_rows, TASK_ROWS))
                yield sums.copy()

    def each(self, table: Table, pool: ThreadPool) -> Iterator[Array]:
        """Yields each tree's value as (row, tree), for one range of rows after another."""
        for _, leaves in self._leaves_by_rows(table, pool):
            yield self._values.ravel().take(leaves + self._starts)

    def _job(self, sums: Array, scales: Array) -> _Adding:
        if len(scales) < len(self._starts) or len(sums) != self._trees_per_round * self._values.shape[1]:
            raise ValueError("The estimator's fitted attributes do not agree in size; fit it again.")
        job = _Adding(starts=self._starts, values=self._values, trees_per_round=self._trees_per_round)
        job.set_fields(scales=np.ascontiguousarray(scales, np.float64), sums=sums)
        return job

    def _leaves_by_rows(self, table: Table, pool: ThreadPool) -> Iterator[tuple[int, Array]]:
        step = max(MOST_LEAVES // len(self._starts), TILE)
        for start in range(0, max(table.n_rows, 1), step):
            part = table if table.n_rows <= step else table.between(start, min(start + step, table.n_rows))
            yield start, self.predictor.leaves(part, pool)
