"""The `approx` method's search: only at candidates that divide this tree's hessians evenly.

The page has several times `max_bin` bins, and the root's histogram over them is the quantile summary. Its
weights are integers, so the summaries of any two sets of rows merge exactly, by adding. A rank read from
it is off by at most its heaviest bin.
"""

from hornbeam.binning.bins import edges_of
from hornbeam.binning.cuts import choose_cuts
from hornbeam.jit.arrays import I32
from hornbeam.jit.intrinsics import imax
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.model.tree import FLOAT32_MAX
from hornbeam.tree.hist.histograms import (
    SEGMENT_FEATURE,
    SEGMENT_LENGTH,
    SEGMENT_MISSING,
    SEGMENT_START,
    Histograms,
)
from hornbeam.tree.splits import evaluate_numeric_splits
from hornbeam.tree.state import best_split_slot, may_use


@subroutine
def search_approx(histograms: Histograms, node: int, thread: int) -> None:
    """Searches one numeric feature, first proposing its candidates if this is the root."""
    state, segment, page = histograms.state, histograms.scratch.segments[thread], histograms.page
    feature, any_missing = segment[SEGMENT_FEATURE], segment[SEGMENT_MISSING] != 0
    cells = histograms.cells[segment[SEGMENT_START] : segment[SEGMENT_START] + segment[SEGMENT_LENGTH]]
    first_cell = page.features[feature].first_cell
    group = page.groups[page.features[feature].group]
    bin_starts = histograms.rules.bin_starts[group.cell_start + first_cell :]
    bin_starts = bin_starts[: page.bins.counts[feature]]
    if node == 0:
        _propose(histograms, thread, cells, first_cell, bin_starts)
    if not may_use(state, node, feature):
        return

    # Keeps the running sums at the end of each coarse bin, and notes the fine bin that opens it.
    prefix_sums = histograms.evaluator.prefix_sums[thread]
    candidate_starts = histograms.scratch.places[thread]
    count = 0
    for row in range(len(prefix_sums)):
        sums, previous, count = prefix_sums[row], -1, 0
        for k in range(len(cells)):
            bin_start = bin_starts[cells[k] - first_cell]
            count += bin_start != previous
            sums[count], candidate_starts[count - 1], previous = sums[k + 1], bin_start, bin_start

    edges = edges_of(page.bins, feature)
    for missing_left in range(1 + any_missing):
        chosen = evaluate_numeric_splits(
            histograms.evaluator, thread, node, feature, count, any_missing, missing_left != 0
        )
        best_split = state.best_splits.records[best_split_slot(state, node, thread)]
        if chosen == 0 or chosen == count:
            best_split.threshold = FLOAT32_MAX if chosen else -FLOAT32_MAX
        elif chosen > 0:
            bin_start = candidate_starts[chosen] if missing_left else candidate_starts[chosen - 1]
            while bin_starts[bin_start] == candidate_starts[chosen - 1]:
                bin_start += 1
            best_split.threshold = edges[bin_start - 1]


@inline
def _propose(histograms: Histograms, thread: int, cells: I32, first_cell: int, bin_starts: I32) -> None:
    """Gives each fine bin the first fine bin of its coarse one."""
    hessians, keys = histograms.evaluator.prefix_sums[thread][1], histograms.scratch.keys[thread]
    weights, cuts = keys[: len(cells)], keys[len(cells) :]
    for k in range(len(cells)):
        weights[k] = imax(hessians[k + 1] - hessians[k], 0)
    n_cuts = choose_cuts(weights, histograms.rules.approx_bins, cuts)
    bin_start = passed = 0
    for fine in range(len(bin_starts)):
        if passed < n_cuts and fine == cells[cuts[passed]] - first_cell:
            bin_start = fine
            passed += 1
        bin_starts[fine] = bin_start
