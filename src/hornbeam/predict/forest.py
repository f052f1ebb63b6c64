"""Scores tables with a forest. One predictor may serve several threads at once."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import DenseReader, SparseReader, column_traits
from hornbeam.data.table import DenseTable, Table
from hornbeam.jit.arrays import aligned_empty
from hornbeam.model.schema import Schema
from hornbeam.model.tree import Tree
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool, pool_for
from hornbeam.predict.packed import pack
from hornbeam.predict.traversal import (
    LARGEST_TILE,
    SWEEP_ROWS,
    DenseTraversal,
    FullTraversal,
    SparseTraversal,
    TopLevels,
    descend,
    descend_few,
    find_top_levels,
    keep_codes,
    traverse_dense,
    traverse_full,
    traverse_sparse,
)

FEW_ROWS, SOME_ROWS = 4, 256  # up to the first, rows are not swept; up to the second, a kept job is reused
MOST_COPIED_COLUMNS = 1024
TILE_BYTES = 1 << 19  # the most bytes of codes and byte columns in a tile
# Work is counted in rows times trees, each a nanosecond or a few.
WORK_PER_THREAD = 1 << 18  # less than this does not pay for starting one
WORK_PER_CALL = 1 << 26  # for each thread, between chances to see Ctrl-C

SLOTS_PER_ENTRY = 12  # binning one sparse entry costs as much as binning this many values of a dense column

_KERNELS = {DenseTraversal: traverse_dense, SparseTraversal: traverse_sparse, FullTraversal: traverse_full}
_KeptJob = tuple[DenseTraversal | SparseTraversal, NDArray[np.float64]]


class ForestPredictor:
    def __init__(self, trees: Sequence[Tree], outputs: Sequence[int], schema: Schema) -> None:
        self.forest = pack(trees, outputs, schema)
        self.all_trees = np.arange(len(trees), dtype=np.int64)
        self.scales = np.empty(0)
        self._traits = column_traits(schema)
        self._n_slots = len(self.forest.features)
        # For a few rows, setting up would be most of the work, so jobs are kept, each with its own input.
        one_thread = 2 * WORK_PER_THREAD // (len(trees) + 1)
        self._most_copied = min(SOME_ROWS, one_thread) if schema.n_features <= MOST_COPIED_COLUMNS else -1
        self._idle: dict[int, list[_KeptJob]] = {FEW_ROWS: [], SOME_ROWS: []}

    def add_margins(
        self,
        table: Table,
        margins: NDArray[np.float64],
        threads: ThreadPool | int,
        trees: NDArray[np.int64] | None = None,
    ) -> None:
        """Adds the chosen trees' values, in order, to `margins` (outputs, rows)."""
        trees = self.all_trees if trees is None else trees
        n_rows = table.n_rows
        if n_rows > self._most_copied or type(table) is not DenseTable or type(table.values) is list:
            self._run(table, threads, trees=trees, margins=margins)
            return
        capacity = FEW_ROWS if n_rows <= FEW_ROWS else SOME_ROWS
        try:
            job, rows = kept = self._idle[capacity].pop()
        except IndexError:
            rows = np.empty((capacity, len(self._traits)))
            job, rows = kept = self._traversal(DenseTable(rows, capacity), capacity, 1), rows
        rows[:n_rows] = table.values
        if job.margins.shape != margins.shape:
            job.margins = np.empty_like(margins)
        job.margins[...] = margins
        # Setting a field takes several times as long as reading it.
        if job.n_rows != n_rows or job.trees is not trees:
            job.n_rows, job.trees = n_rows, trees
        if table.missing == table.missing or job.reader.missing == job.reader.missing:
            job.reader.missing = table.missing
        traverse_dense(job)
        margins[...] = job.margins
        self._idle[capacity].append(kept)

    def leaves(
        self, table: Table, threads: ThreadPool | int, trees: NDArray[np.int64] | None = None
    ) -> NDArray[np.int32]:
        """The leaf that each row reaches in each tree, as (rows, trees)."""
        trees = self.all_trees if trees is None else trees
        leaves = np.empty((table.n_rows, len(trees)), np.int32)
        self._run(table, threads, trees=trees, leaves=leaves)
        return leaves

    def codes(self, table: Table, threads: ThreadPool | int) -> NDArray[np.int32]:
        """The (slot, row) codes that the packed forest's steps compare."""
        codes = np.empty((self._n_slots, table.n_rows), np.int32)
        self._run(table, threads, trees=self.all_trees, all_codes=codes, descend_kernel=keep_codes.address)
        return codes

    @cached_property
    def _top_levels(self) -> TopLevels:
        return find_top_levels(self.forest)

    def _traversal(self, table: Table, tile_rows: int, n_threads: int) -> DenseTraversal | SparseTraversal:
        stride = tile_rows + (64 if tile_rows > SOME_ROWS else 0)
        job: DenseTraversal | SparseTraversal
        if isinstance(table, DenseTable):
            job = DenseTraversal(reader=DenseReader(traits=self._traits).point_at(table))
        else:
            job = SparseTraversal()
            sample = table.columns[table.row_starts[0] : table.row_starts[min(table.n_rows, 64)]]
            if SLOTS_PER_ENTRY * np.count_nonzero(self.forest.slots[sample] >= 0) > 64 * self._n_slots:
                job = FullTraversal(values=np.empty((n_threads, self._n_slots + 1, tile_rows + 8)))
            job.reader = SparseReader(traits=self._traits).point_at(table)
        job.set_fields(
            forest=self.forest,
            scales=self.scales,
            n_rows=table.n_rows,
            tile_rows=tile_rows,
            stride=stride,
            tiles_per_task=1,
            codes=aligned_empty((n_threads, self._n_slots * stride), np.int32),
            descend_kernel=(descend if tile_rows > FEW_ROWS else descend_few).address,
        )
        if tile_rows > FEW_ROWS:
            job.top_levels = self._top_levels
            # A sweep slices the byte columns even if no tree has a split, so there must be one.
            n_byte_columns = max(job.top_levels.first_columns[-1], 1)
            job.byte_columns = aligned_empty((n_threads, n_byte_columns * stride), np.uint8)
        return job

    def _run(self, table: Table, threads: ThreadPool | int, **fields: Any) -> None:
        n_rows, dense = table.n_rows, isinstance(table, DenseTable)
        if not n_rows or not len(fields["trees"]):
            return
        row_work = len(fields["trees"]) + self._n_slots * dense + 1
        pool = pool_for(threads, n_rows * row_work // WORK_PER_THREAD)
        tile_rows = n_rows
        if n_rows > FEW_ROWS:
            row_bytes = 4 * self._n_slots + int(self._top_levels.first_columns[-1]) + 1
            # A forest that outgrows the cache is fetched again for each tile, so it gets longer ones.
            longest = LARGEST_TILE if self.forest.steps.nbytes > TILE_BYTES else LARGEST_TILE // 2
            tile_rows = min(longest, TILE_BYTES // row_bytes, ceil_div(n_rows, pool.size))
            tile_rows = max(1, ceil_div(tile_rows, SWEEP_ROWS)) * SWEEP_ROWS
        job = self._traversal(table, tile_rows, pool.size)
        job.set_fields(**fields)
        tiles_per_call = min(
            ceil_div(n_rows, tile_rows), pool.size * max(1, WORK_PER_CALL // (row_work * tile_rows))
        )
        job.tiles_per_task = ceil_div(tiles_per_call, 8 * pool.size if pool.size > 1 else 1)
        task_rows, n_tasks = job.tiles_per_task * tile_rows, ceil_div(tiles_per_call, job.tiles_per_task)
        with pool.held():
            for first_row in range(0, n_rows, n_tasks * task_rows):
                job.first_row, n_left = first_row, ceil_div(n_rows - first_row, task_rows)
                pool.run(_KERNELS[type(job)], job, min(n_tasks, n_left))
