"""The histogram engine's steps, and the memory that they work in."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.dense_page import DensePage
from hornbeam.binning.page import GROUPS_PER_THREAD, Page
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.jit.arrays import HUGE_PAGE, PAIR, aligned_empty, enlarged, mapped_empty
from hornbeam.jit.kernel import Kernel, kernel
from hornbeam.jit.struct import Struct
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import Step, in_python, in_turn, step_of, take
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.tree.engine import EngineSteps, Gradients, RowSet
from hornbeam.tree.hist.accumulate import (
    TILE,
    DenseHistograms,
    SparseHistograms,
    accumulate_dense,
    accumulate_sparse,
)
from hornbeam.tree.hist.approx import search_approx
from hornbeam.tree.hist.categories import search_categories
from hornbeam.tree.hist.histograms import (
    BUILD,
    EXTENT,
    TASK,
    Histograms,
    Plan,
    Scratch,
    plan_step,
    search_rules,
    search_sizes,
    start_histograms,
    with_slack,
)
from hornbeam.tree.hist.partition import (
    Partitioner,
    make_rows,
    reserve_leaves,
    start_unsampled,
    sweep,
)
from hornbeam.tree.hist.root import Root
from hornbeam.tree.hist.search import count_absent, merge_parts, search_build, search_shared
from hornbeam.tree.hist.stripes import STRIPE_COLUMNS
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.splits import make_evaluator
from hornbeam.tree.state import TreeState

# Histograms are kept for subtraction while they fit in this many bytes, or this many full ones if that is more.
# The children of a node whose histogram was not kept are both built from their rows.
KEPT_BYTES, KEPT_WHOLES = 1 << 28, 6
PARTS_BYTES = 1 << 24  # for the threads that share a build; never less than two whole histograms
FEW_CHANNELS = 32
MAX_BUILDS = 4096  # in one plan, unless a single pair of nodes has more

_approx, _categories = Kernel(search_approx), Kernel(search_categories)


class HistEngine:
    """The `Engine` that sums gradients by bin. That protocol describes the methods."""

    def __init__(
        self, state: TreeState, page: Page, method: TreeMethod, pool: ThreadPool, comm: Communicator
    ) -> None:
        self._state, self._pool = state, pool
        self._rows = make_rows(state, page.n_rows)
        self.training_rows = Partitioner(page, self._rows, pool)
        self._partitioners = [self.training_rows]
        root = Root(self._rows, comm, in_memory=not page.window_rows)
        self._histograms = histograms = _allocate(page, root, method, comm)
        self._fixed_point, self._n_nodes = root, 0
        self._start = in_turn(
            pool.step(start_histograms, histograms, len(page.groups)), root.start(pool, comm)
        )
        self._search = _search_step(histograms, pool, comm)
        self._join_steps()

    def add_eval_set(self, page: Page) -> RowSet:
        rows = make_rows(self._state, page.n_rows)
        reserve_leaves(rows, self._n_nodes // 2 + 1)
        self._partitioners.append(Partitioner(page, rows, self._pool))
        self._join_steps()
        return self._partitioners[-1]

    def remove_eval_set(self, rows: RowSet) -> None:
        self._partitioners = [each for each in self._partitioners if each is not rows]
        self._join_steps()

    def _join_steps(self) -> None:
        eval_sets = [each.rows for each in self._partitioners[1:]]
        start = in_turn(
            *(self._pool.step(start_unsampled, rows, len(rows.order)) for rows in eval_sets), self._start
        )
        self.steps = EngineSteps(
            start, self._search, in_turn(*(each.partition for each in self._partitioners))
        )

    def set_row_weights(self, weights: NDArray[np.float32]) -> None:
        self._fixed_point.row_weights = weights

    def reserve(self, n_nodes: int) -> None:
        self._n_nodes, histograms = n_nodes, self._histograms
        histograms.extents = enlarged(histograms.extents, n_nodes)
        for partitioner in self._partitioners:
            reserve_leaves(partitioner.rows, n_nodes // 2 + 1)

    def set_gradients(self, gradients: Gradients) -> None:
        if self._fixed_point.gradients is not gradients:
            self._fixed_point.gradients = gradients


class _Search(Struct):
    plan: Plan
    n_threads: int
    make_plan: Step
    accumulate: Step
    merge: Step
    allreduce: Step
    search_shared: Step


@kernel
def _search(steps: _Search) -> None:
    """Plans the builds, sums their rows and searches them.

    A task that has a whole build to itself goes straight on to `search_build`, while the sums are in cache.
    Builds that threads, pages or workers share are merged first, and searched afterwards.
    """
    while True:
        n_tasks = take(steps.make_plan)
        take(steps.accumulate, n_tasks)
        if steps.plan.n_shared:
            take(steps.merge, steps.plan.n_shared * steps.n_threads)
            take(steps.allreduce)
            take(steps.search_shared, steps.plan.n_shared)
        if not steps.plan.next_pair:
            break


def _search_step(histograms: Histograms, pool: ThreadPool, comm: Communicator) -> Step:
    page = histograms.page
    if not len(page.groups):
        return in_turn()
    accumulate = accumulate_dense if isinstance(page, DensePage) else accumulate_sparse

    def accumulate_windows(n_tasks: int) -> None:
        for _ in sweep(histograms.rows, page) if n_tasks else ():
            pool.run(accumulate, histograms, n_tasks)

    steps = _Search(
        plan=histograms.plan,
        n_threads=pool.size,
        make_plan=step_of(plan_step, histograms),
        accumulate=Step(accumulate_windows) if page.window_rows else pool.step(accumulate, histograms),
        merge=pool.step(merge_parts, histograms),
        allreduce=in_python(partial(_allreduce, histograms, comm)) if comm.size > 1 else in_turn(),
        search_shared=pool.step(search_shared, histograms),
    )
    return step_of(_search, steps)


def _allreduce(histograms: Histograms, comm: Communicator) -> None:
    builds = histograms.plan.builds[histograms.plan.shared[: histograms.plan.n_shared]]
    sums = histograms.sums.view(np.int64)
    pieces = [
        sums[:, 2 * start : 2 * (start + length)] for start, length in builds[["sums", "length"]].tolist()
    ]
    totals = comm.allreduce_sum(np.concatenate(pieces, axis=1))
    for piece, total in zip(
        pieces, np.split(totals, 2 * np.cumsum(builds["length"])[:-1], axis=1), strict=True
    ):
        piece[:] = total


def _allocate(page: Page, root: Root, method: TreeMethod, comm: Communicator) -> Histograms:
    """Lays out the engine's memory. Only what a tree touches becomes resident, so the limits can be generous."""
    state, n_groups = root.state, len(page.groups)
    n_threads, n_channels = state.n_threads, len(state.units)
    entry_bytes = 4 + PAIR.itemsize * n_channels
    # A histogram holds only the cells that a feature owns, which on few rows are a small part of the groups'.
    full = np.zeros(n_groups, EXTENT)
    # Each group has one entry to spare.
    lengths = np.bincount(page.features["group"], page.features["n_codes"], n_groups)[:n_groups] + 1
    full["start"], whole = np.cumsum(lengths) - lengths, int(lengths.sum()) + 1
    longest = int(page.groups["n_cells"].max(initial=0)) + 8
    deferred = comm.size > 1 or page.window_rows > 0
    team = 1 if n_groups >= GROUPS_PER_THREAD * n_threads else n_threads // math.gcd(n_groups, n_threads)
    shares_builds = deferred or team > 1
    working_start = whole
    parts_start = working_start + n_threads * longest
    most_firsts = min(PARTS_BYTES // entry_bytes, 2 * len(state.batch) * whole)
    most_parts = max(2 * whole, min(PARTS_BYTES // entry_bytes, most_firsts * n_threads))
    spare_start = parts_start + shares_builds * most_parts
    kept_start = spare_start + deferred * max(2 * whole, most_firsts)
    most_kept = with_slack(whole) * min(2 ** min(state.params.max_depth - 1, 30) - 1, state.params.max_leaves)
    n_entries = kept_start + min(most_kept, max(KEPT_WHOLES * whole, KEPT_BYTES // entry_bytes))
    n_builds = 2 * n_groups * max(1, min(len(state.batch), MAX_BUILDS // (2 * n_groups or 1)))

    # Each channel has its own stretch of the sums, so with many of them most of each huge page would be idle.
    sparingly = len(page.feature_of_cell) * entry_bytes < HUGE_PAGE or (
        n_channels > FEW_CHANNELS and whole * PAIR.itemsize < HUGE_PAGE
    )
    most_candidates, most_sorted = search_sizes(page, method)
    most_stripes = int(page.groups["n_columns"].max(initial=0))
    histograms = DenseHistograms(dense=page) if isinstance(page, DensePage) else SparseHistograms(sparse=page)
    histograms.set_fields(
        state=state,
        page=page,
        rows=root.rows,
        fixed_point=root,
        evaluator=make_evaluator(state, most_candidates),
        cells=mapped_empty((n_entries,), np.int32, sparingly),
        sums=mapped_empty((n_channels, n_entries), PAIR, sparingly),
        full=full,
        working_start=working_start,
        max_length=longest,
        parts_start=parts_start,
        spare_start=spare_start,
        kept_start=kept_start,
        kept_end=aligned_empty(1, np.int64),
        extents=np.empty((0, n_groups), EXTENT),
    )
    builds, tasks = np.empty(n_builds, BUILD), np.empty(n_builds * n_threads, TASK)
    histograms.plan = Plan(
        builds=builds, tasks=tasks, shared=np.empty(n_builds, np.int32), team=team, deferred=deferred
    )
    histograms.scratch = Scratch(
        dense=aligned_empty((n_threads, n_channels, longest // 4 * 4), PAIR),
        tile_rows=aligned_empty((n_threads, 2 * TILE), np.int32),
        # The spare rows keep the stripes from competing for the same cache sets.
        tile_offsets=aligned_empty((n_threads, most_stripes, (TILE + 20) * STRIPE_COLUMNS), np.uint16),
        in_order=np.arange(TILE, dtype=np.int32),
        tile_gradients=aligned_empty((n_threads, 3 * TILE), np.float32),
        tile_pairs=aligned_empty((n_threads, TILE), PAIR),
        keys=np.empty((n_threads, most_sorted + 16), np.int64),
        places=np.zeros((n_threads, most_sorted + 32), np.int32),
        segments=aligned_empty((n_threads, 16), np.int64),
    )
    histograms.rules = search_rules(page, method)
    histograms.rules.set_fields(
        approx_kernel=_approx.address if method.approx_bins else 0,
        search_kernel=search_build.address,
        absent_kernel=count_absent.address if isinstance(page, SparsePage) and page.counts_absent else 0,
        categories_kernel=_categories.address if page.bins.max_categories() else 0,
    )
    return histograms
