"""The split search on a GPU. Each thread takes one feature of one node, and runs the CPU engine's own search on it."""

from collections.abc import Callable

import numpy as np

from hornbeam.binning.cuda_page import CudaPage
from hornbeam.cuda.arrays import copy_in, copy_out, empty, twin, zeros, zeros_like
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid
from hornbeam.cuda.kernel import CudaKernel, in_blocks_of
from hornbeam.jit.arrays import PAIR
from hornbeam.jit.intrinsics import imin, pair
from hornbeam.jit.kernel import inline
from hornbeam.tree.cuda.accumulate import Accumulation
from hornbeam.tree.hist.approx import search_approx
from hornbeam.tree.hist.categories import search_categories
from hornbeam.tree.hist.histograms import Histograms, Scratch, search_rules, search_sizes
from hornbeam.tree.hist.search import histogram_search
from hornbeam.tree.methods import TreeMethod
from hornbeam.tree.splits import SplitEvaluator, make_evaluator
from hornbeam.tree.state import Splits, TreeState, beats, best_split_slot, copy_split

BLOCK_THREADS = 8  # each thread's work is long and serial, so they are spread over many processors
NODE_THREADS = 512  # the most that share a node's features


def thread_bytes(page: CudaPage, n_channels: int) -> int:
    """Roughly the scratch memory of one searching thread."""
    return (int(page.bins.counts.max(initial=0)) + 32) * (48 * n_channels + 76)


class Search(Histograms):
    """A thread copies a feature's occupied cells to its own stretch of `cells` and `sums`, `max_length` long."""

    built: Accumulation
    found: Splits  # by new node

    def __init__(self, gpu: Gpu, built: Accumulation, method: TreeMethod, splits: Splits) -> None:
        """`splits` are the host's, and give the shape of those on the device."""
        state, page, n_channels = built.state, built.page, built.sums.shape[1]
        most_candidates, most_sorted = search_sizes(page, method)
        evaluator, length = make_evaluator(state, most_candidates), int(page.bins.counts.max(initial=0)) + 1
        scratch = zeros_like(gpu, evaluator, "prefix_sums", "missing", "gains", "left_covers", "right_covers")
        super().__init__(
            state=state,
            page=page,
            fixed_point=built.fixed_point,
            built=built,
            evaluator=twin(evaluator, SplitEvaluator, **scratch),
            rules=search_rules(page, method),
            max_length=length,
            cells=empty(gpu, state.n_threads * length, np.int32),
            sums=empty(gpu, (n_channels, state.n_threads * length), PAIR),
            found=_splits(gpu, len(built.slots), splits),
        )
        self.scratch = Scratch(
            keys=empty(gpu, (state.n_threads, most_sorted + 16), np.int64),
            places=zeros(gpu, (state.n_threads, most_sorted + 32), np.int32),
            segments=empty(gpu, (state.n_threads, 4), np.int64),
        )
        self.rules.set_fields(**zeros_like(gpu, self.rules, "bin_starts", "in_tree"))
        copy_in(self.rules.in_tree, np.ones(len(page.features), np.uint8))
        # A thread serves one node in a step, and later nodes get later threads. So slots one apart never collide.
        state.best_splits, state.thread_slots = _splits(gpu, state.n_threads + len(built.slots), splits), 1
        self._kernel = search_any if most_sorted else search_numbers

    def run(self, gpu: Gpu, n_new: int, host: Splits) -> None:
        """Writes each new node's best split to the first of the `host`'s."""
        self._kernel.run_over(gpu, self, min(self.state.n_threads, n_new * len(self.page.features)))
        _choose_best.run_over(gpu, self, n_new)
        for name in Splits.fields:
            copy_out(getattr(self.found, name), getattr(host, name)[:n_new])


def _splits(gpu: Gpu, count: int, like: Splits) -> Splits:
    arrays = {name: getattr(like, name) for name in Splits.fields}
    return Splits(**{name: zeros(gpu, (count, *each.shape[1:]), each.dtype) for name, each in arrays.items()})


@inline
def _node_threads(state: TreeState, page: CudaPage) -> int:
    return imin(imin(len(page.features), NODE_THREADS), state.n_threads // (state.n_nodes - state.first_new))


@inline
def _list_occupied(job: Search, new: int, feature: int, start: int) -> int:
    """Copies the feature's occupied bins from the node's slot, and returns their number."""
    page, slot = job.built.page, job.built.sums[job.built.slots[new]]
    first, step = 2 * page.places[feature].first_sum, 2 * page.places[feature].sum_step
    first_cell, keep_all, count = page.features[feature].first_cell, job.fixed_point.may_cancel != 0, 0
    for channel in range(len(slot)):
        sums, listed, count = slot[channel][first:], job.sums[channel][start:], 0
        for code in range(page.bins.counts[feature]):
            job.cells[start + count], listed[count] = (
                first_cell + code,
                pair(sums[code * step], sums[code * step + 1]),
            )
            count += keep_all | (slot[0][first + code * step + 1] != 0)
    return count


def _search_kernel(search_segment: Callable[[Histograms, int, int, bool], None]) -> CudaKernel:
    search_histogram = histogram_search(search_segment)

    @in_blocks_of(BLOCK_THREADS)
    def search(job: Search) -> None:
        state, page = job.state, job.built.page
        n_threads = _node_threads(state, page)
        for thread in across_grid((state.n_nodes - state.first_new) * n_threads):
            new, first_feature = divmod(thread, n_threads)
            node, start = state.first_new + new, thread * job.max_length
            best_split = state.best_splits.records[best_split_slot(state, node, thread)]
            best_split.gain, best_split.n_split_categories = 0.0, 0
            if state.nodes[node].splittable:
                for feature in range(first_feature, len(page.features), n_threads):
                    if job.rules.in_tree[feature] and page.features[feature].n_codes:
                        search_histogram(
                            job, thread, node, 0, start, _list_occupied(job, new, feature, start)
                        )

    return search


@inline
def _search_directly(histograms: Histograms, node: int, thread: int, categorical: bool) -> None:
    if categorical:
        search_categories(histograms, node, thread)
    else:
        search_approx(histograms, node, thread)


# Data with no categories gets a kernel without their search, which compiles sooner and needs fewer registers.
search_any, search_numbers = (
    _search_kernel(_search_directly),
    _search_kernel(inline(lambda histograms, node, thread, categorical: None)),
)


@in_blocks_of(BLOCK_THREADS)
def _choose_best(job: Search) -> None:
    state, records = job.state, job.state.best_splits.records
    n_threads = _node_threads(state, job.built.page)
    for new in across_grid(state.n_nodes - state.first_new):
        best = best_split_slot(state, state.first_new + new, new * n_threads)
        for slot in range(best + 1, best + n_threads):
            if beats(records[slot].gain, records[slot].feature, records[best]):
                best = slot
        copy_split(job.found, new, state.best_splits, best)
