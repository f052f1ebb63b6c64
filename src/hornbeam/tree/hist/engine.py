"""The histogram engine's steps, and the memory that they work in."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.dense_page import GROUP_BYTES, DensePage
from hornbeam.binning.page import Page
from hornbeam.binning.sparse_page import SparsePage
from hornbeam.jit.arrays import HUGE_PAGE, PAIR, aligned_empty, enlarged, mapped_empty
from hornbeam.parallel.communicator import Peers
from hornbeam.parallel.thread_pool import Team
from hornbeam.tree.fixed_point import make_fixed_point, start_tree
from hornbeam.tree.hist.accumulate import (
    TILE,
    DenseHistograms,
    SparseHistograms,
    accumulate_dense,
    accumulate_sparse,
)
from hornbeam.tree.hist.approx import search_coarse
from hornbeam.tree.hist.categories import search_categories
from hornbeam.tree.hist.histograms import LIST, TASK, UNIT, Histograms
from hornbeam.tree.hist.partition import Partitioner
from hornbeam.tree.hist.plan import GROUPS_A_THREAD, list_tree_cells, plan
from hornbeam.tree.hist.rows import Rows, make_rows, reserve_leaves, start_passive, sweep
from hornbeam.tree.hist.search import count_absent, merge_parts, search_shared, search_unit
from hornbeam.tree.methods import Cutting
from hornbeam.tree.splits import make_scan
from hornbeam.tree.state import Growth

# Lists are kept for subtraction while they fit in this many bytes, or this many whole histograms if that is
# more. The children of a node whose list was not kept are both built from their rows.
KEPT_BYTES, KEPT_WHOLES = 1 << 28, 6
PARTS_BYTES = 1 << 24  # for the threads that share a unit; never less than two whole histograms
FEW_CHANNELS = 32
MOST_UNITS = 4096  # in one plan, unless a single pair of nodes has more


class HistEngine:
    def __init__(self, growth: Growth, page: Page, cutting: Cutting, team: Team, peers: Peers) -> None:
        self._growth, self._team, self._peers = growth, team, peers
        self.rows = make_rows(growth, page.n_rows)
        self._partitioners = [Partitioner(page, self.rows, team)]
        self._histograms = _allocate(page, self.rows, cutting, peers)
        self._accumulate = accumulate_dense if isinstance(page, DensePage) else accumulate_sparse
        self._fixed_point = self._histograms.fixed_point
        self._n_nodes = 0
        list_tree_cells(self._histograms)

    def repeat_rows(self, repeats: NDArray[np.float32]) -> None:
        """From now on, multiplies each row's gradients by its entry, with no rounding; by 1 if there are none."""
        self._fixed_point.repeats = repeats

    def follow(self, page: Page) -> Rows:
        """Takes the rows of another page down each tree as it grows, which is how eval sets are scored."""
        rows = make_rows(self._growth, page.n_rows)
        reserve_leaves(rows, self._n_nodes // 2 + 1)
        self._partitioners.append(Partitioner(page, rows, self._team))
        return rows

    def unfollow(self, rows: Rows) -> None:
        self._partitioners = [each for each in self._partitioners if each.rows is not rows]

    def reserve(self, n_nodes: int) -> None:
        self._n_nodes, histograms = n_nodes, self._histograms
        histograms.lists = enlarged(histograms.lists, n_nodes)
        for partitioner in self._partitioners:
            reserve_leaves(partitioner.rows, n_nodes // 2 + 1)

    def start(self, gradients: NDArray[np.float32], in_tree: NDArray[np.uint8] | None) -> None:
        histograms = self._histograms
        if in_tree is not None:
            histograms.in_tree = in_tree
            list_tree_cells(histograms)
        histograms.kept_end[0], histograms.next_pair = histograms.kept_start, 0
        self._fixed_point.gradients = gradients
        start_tree(self._fixed_point, self._team, self._peers)
        for follower in self._partitioners[1:]:
            self._team.run(start_passive, follower.rows, len(follower.rows.order))

    def search(self) -> None:
        histograms, page, team = self._histograms, self._histograms.page, self._team
        while len(page.groups):
            n_tasks = plan(histograms)
            for _ in sweep(self.rows, page) if page.window_rows and n_tasks else (None,):
                team.run(self._accumulate, histograms, n_tasks)
            if n_shared := histograms.n_shared:
                team.run(merge_parts, histograms, n_shared * team.size)
                if self._peers.size > 1:
                    self._add_other_workers()
                team.run(search_shared, histograms, n_shared)
            if not histograms.next_pair:
                break

    def partition(self) -> None:
        for partitioner in self._partitioners:
            partitioner.partition()

    def _add_other_workers(self) -> None:
        histograms = self._histograms
        units = histograms.units[histograms.shared[: histograms.n_shared]]
        sums = histograms.sums.view(np.int64)
        pieces = [
            sums[:, 2 * start : 2 * (start + length)] for start, length in units[["sums", "length"]].tolist()
        ]
        totals = self._peers.add(np.concatenate(pieces, axis=1))
        for piece, total in zip(
            pieces, np.split(totals, 2 * np.cumsum(units["length"])[:-1], axis=1), strict=True
        ):
            piece[:] = total


def _allocate(page: Page, rows: Rows, cutting: Cutting, peers: Peers) -> Histograms:
    """Only the memory that a tree touches becomes resident, so the limits can be generous."""
    growth, n_groups = rows.growth, len(page.groups)
    n_threads, n_channels = growth.n_threads, len(growth.units)
    entry_bytes = 4 + PAIR.itemsize * n_channels
    # A list holds only the cells that a feature owns, which on few rows are a small part of the groups'.
    whole = int(np.count_nonzero(page.feature_of_cell >= 0)) + 1
    longest = int(page.groups["n_cells"].max(initial=0)) + 8
    deferred = peers.size > 1 or page.window_rows > 0
    shares_units = deferred or (n_threads > 1 and n_groups < GROUPS_A_THREAD * n_threads)
    working_start = whole
    parts_start = working_start + n_threads * longest
    most_firsts = min(PARTS_BYTES // entry_bytes, 2 * len(growth.batch) * whole)
    most_parts = max(2 * whole, min(PARTS_BYTES // entry_bytes, most_firsts * n_threads))
    spare_start = parts_start + shares_units * most_parts
    kept_start = spare_start + deferred * max(2 * whole, most_firsts)
    most_kept = whole * min(2 ** min(growth.rules.max_depth - 1, 30) - 1, growth.rules.max_leaves)
    n_entries = kept_start + min(most_kept, max(KEPT_WHOLES * whole, KEPT_BYTES // entry_bytes))
    n_units = 2 * n_groups * max(1, min(len(growth.batch), MOST_UNITS // (2 * n_groups or 1)))

    # Each channel has its own stretch of the sums, so with many of them most of each huge page would be idle.
    sparingly = len(page.feature_of_cell) * entry_bytes < HUGE_PAGE or (
        n_channels > FEW_CHANNELS and whole * PAIR.itemsize < HUGE_PAGE
    )
    bins = page.bins
    most_levels, most_bins = bins.most_levels(), int(bins.counts.max(initial=0))
    most_sorted = 2 * (most_bins if cutting.coarse_bins else most_levels)
    tile_sums = aligned_empty((n_threads, 2 * TILE), np.int64)
    histograms = DenseHistograms(dense=page) if isinstance(page, DensePage) else SparseHistograms(sparse=page)
    histograms.set_fields(
        growth=growth,
        page=page,
        rows=rows,
        fixed_point=make_fixed_point(rows, peers),
        scan=make_scan(growth, max(most_bins + 1, 2 * most_levels)),
        cells=mapped_empty((n_entries,), np.int32, sparingly),
        sums=mapped_empty((n_channels, n_entries), PAIR, sparingly),
        full_starts=np.zeros(n_groups + 1, np.int64),
        working_start=working_start,
        longest_list=longest,
        parts_start=parts_start,
        spare_start=spare_start,
        kept_start=kept_start,
        kept_end=aligned_empty(1, np.int64),
        lists=np.empty((0, n_groups), LIST),
        units=np.empty(n_units, UNIT),
        tasks=np.empty(n_units * n_threads, TASK),
        shared=np.empty(n_units, np.int32),
        deferred=deferred,
        scratch=aligned_empty((n_threads, n_channels, longest // 4 * 4), PAIR),
        tile_rows=aligned_empty((n_threads, 2 * TILE), np.int32),
        tile_codes=aligned_empty((n_threads, (TILE + 2) * GROUP_BYTES), np.uint8),
        tile_gradients=aligned_empty((n_threads, 3 * TILE), np.float32),
        tile_sums=tile_sums,
        tile_pairs=tile_sums.view(PAIR),
        keys=np.empty((n_threads, most_sorted + 16), np.int64),
        places=np.zeros((n_threads, most_sorted + 32), np.int32),
        missing_ways=cutting.missing_ways(page),
        middle_left=cutting.classic,
        coarse_bins=cutting.coarse_bins,
        openers=np.empty(len(page.feature_of_cell) + 1 if cutting.coarse_bins else 0, np.int32),
        coarse_kernel=search_coarse.address if cutting.coarse_bins else 0,
        runs=aligned_empty((n_threads, 16), np.int64),
        in_tree=np.ones(len(page.features), np.uint8),
        search_kernel=search_unit.address,
        absent_kernel=count_absent.address if isinstance(page, SparsePage) and page.counts_absent else 0,
        categories_kernel=search_categories.address if most_levels else 0,
    )
    return histograms
