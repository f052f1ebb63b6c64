"""Explains a table in tiles of rows. One explainer may serve several threads at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.reader import DenseReader, SparseReader, column_traits
from hornbeam.data.table import DenseTable, Table
from hornbeam.jit.arrays import aligned_empty
from hornbeam.model.model import Forest, Model
from hornbeam.numerics.integers import ceil_div, round_up
from hornbeam.parallel.thread_pool import ThreadPool, pool_for
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.shap.credit import FEW_LANES, LANES, TILE_KERNELS, Explaining
from hornbeam.predict.shap.interventional import interventional_values
from hornbeam.predict.shap.paths import GROUP, trace_paths
from hornbeam.predict.traversal import traverse_dense, traverse_sparse

WIDE_FROM_ROWS = 5  # a pass of FEW_LANES costs about as much as this many rows taken one at a time
SCRATCH_BYTES = 1 << 25  # for each thread; past it, rows are taken one at a time
# Work is counted in rows times edges times points, each about a nanosecond alone and much less in lanes.
WORK_PER_THREAD = 1 << 18
WORK_PER_CALL = 1 << 27  # for each thread, between chances to see Ctrl-C
LARGEST_WIDE_WORK = 1 << 32  # the most work in one wide tile, which cannot be interrupted

TreeIndices = NDArray[np.int64] | None  # None stands for all


class ForestExplainer:
    def __init__(self, predictor: ForestPredictor, forest: Forest, model: Model) -> None:
        self._predictor, self._paths = predictor, trace_paths(predictor.forest, forest.trees)
        self._traits, self._n_outputs = column_traits(model.schema), model.n_outputs
        self._n_slots = len(predictor.forest.features)
        outlines, widths = self._paths.outlines, predictor.forest.trees["width"]
        depths, n_points = outlines["depth"].astype(np.int64), outlines["n_points"].astype(np.int64)
        self._n_levels = int(depths.max()) + 1
        self._n_level_points = int(((depths + 1) * (n_points + GROUP - 1 & -GROUP)).max())
        self._row_work = int((outlines["n_edges"] * n_points * widths).sum()) + self._n_slots + 1
        self._expected = self._sum_means(predictor.all_trees)
        # Jobs that are kept for a single thread and lane, where setting one up would be most of the work.
        self._idle: dict[tuple[bool, bool, bool], list[Explaining]] = {}

    def expected_margins(self, trees: TreeIndices) -> NDArray[np.float64]:
        """The trees' expected values, summed by output, as (outputs, 1). They are the trees' part of the bias."""
        return self._expected if trees is None else self._sum_means(trees)

    def _sum_means(self, trees: NDArray[np.int64]) -> NDArray[np.float64]:
        records, scales = self._predictor.forest.trees[trees], self._predictor.scales
        sums = np.zeros(self._n_outputs)
        for place, means in enumerate(self._paths.means):
            has = records["width"] > place
            terms = means[records["first_node"][has]] * (scales[trees[has]] if len(scales) else 1.0)
            np.add.at(sums, records["output"][has] + place, terms)
        return sums[:, None]

    def write(
        self,
        table: Table,
        threads: ThreadPool | int,
        trees: TreeIndices,
        square: bool,
        approximate: bool,
        out: NDArray[Any],
    ) -> None:
        """Fills in the features' entries of `out` (rows, outputs, entries), which starts as zeros."""
        n_rows, dense, pairs = table.n_rows, isinstance(table, DenseTable), square and not approximate
        if not (n_rows and self._n_slots):
            return
        n_cells = self._n_slots * (self._n_slots + 3) // 2 if pairs else self._n_slots
        row_work = self._row_work * (self._n_levels // 2 + 1 if pairs else 1) + n_cells * self._n_outputs
        fits = 8 * LANES * (n_cells + 3 * self._n_level_points) <= SCRATCH_BYTES
        lanes = LANES if n_rows >= WIDE_FROM_ROWS and fits and row_work * LANES <= LARGEST_WIDE_WORK else 1
        lanes = FEW_LANES if lanes > 1 and n_rows <= 2 * FEW_LANES else lanes
        n_tiles = ceil_div(n_rows, lanes)
        pool = pool_for(threads, min(n_tiles, n_rows * row_work // WORK_PER_THREAD))

        small = lanes == pool.size == 1 and fits
        idle = self._idle.setdefault((dense, pairs, approximate), []) if small else []
        try:
            job = idle.pop()
        except IndexError:
            job = self._job(dense, lanes, n_cells, pool.size)
            job.descend_kernel = TILE_KERNELS[lanes, pairs, approximate].address
        reader: Any = job.reader
        reader.point_at(table)
        job.n_rows = n_rows
        job.square = square
        job.trees = self._predictor.all_trees if trees is None else trees
        result = "singles" if out.dtype == np.float32 else "doubles"
        setattr(job, result, out.reshape(-1, out.shape[2]))

        tiles_per_call = min(n_tiles, pool.size * max(1, WORK_PER_CALL // (row_work * lanes)))
        job.tiles_per_task = ceil_div(tiles_per_call, 8 * pool.size if pool.size > 1 else 1)
        task_rows, n_tasks = job.tiles_per_task * lanes, ceil_div(tiles_per_call, job.tiles_per_task)
        with pool.held():
            for job.first_row in range(0, n_rows, n_tasks * task_rows):
                left = ceil_div(n_rows - job.first_row, task_rows)
                pool.run(traverse_dense if dense else traverse_sparse, job, min(n_tasks, left))
        if dense:  # the job is kept for reuse, but must not keep the caller's data alive
            reader.table = job.__dict__[result] = None
            idle.append(job)

    def write_against(
        self,
        table: Table,
        background: Table,
        threads: ThreadPool | int,
        trees: TreeIndices,
        out: NDArray[Any],
    ) -> None:
        """As `write`, with interventional values."""
        if table.n_rows and self._n_slots:
            with pool_for(threads).held() as pool:
                trees = self._predictor.all_trees if trees is None else trees
                interventional_values(self._predictor, self._paths, table, background, trees, pool, out)

    def _job(self, dense: bool, lanes: int, n_cells: int, n_threads: int) -> Explaining:
        def scratch(length: int, dtype: type) -> NDArray[Any]:
            array = aligned_empty((n_threads, round_up(length, 64)), dtype)  # no cache line is shared
            array[:] = 0  # lanes past the last row are worked on too, so must hold valid codes
            return array

        forest = self._predictor.forest
        return Explaining(
            reader=(DenseReader if dense else SparseReader)(traits=self._traits),
            forest=forest,
            scales=self._predictor.scales,
            tile_rows=lanes,
            stride=lanes,
            codes=scratch(self._n_slots * lanes, np.int32),
            paths=self._paths,
            n_outputs=self._n_outputs,
            side=len(self._traits) + 1,
            credits=scratch(n_cells * lanes, np.float64),
            path=scratch(self._n_levels, np.int64),
            states=scratch(self._n_levels * lanes, np.int64),
            inverses=scratch(self._n_level_points, np.float64),
            products=scratch(self._n_level_points * lanes, np.float64),
            sums=scratch(self._n_level_points * lanes, np.float64),
            rises=scratch(self._n_level_points * lanes, np.float64),
        )
