"""The `approx` method's search: only at candidates that divide this tree's hessians evenly.

The page has several times `max_bin` bins, and the root's histogram over them is the quantile summary. Its
weights are integers, so the summaries of any two sets of rows merge exactly, by adding. A rank read from
it is off by at most its heaviest bin.
"""

from hornbeam.binning.bins import edges_of
from hornbeam.binning.quantiles import choose_cuts
from hornbeam.jit.arrays import I32
from hornbeam.jit.intrinsics import imax
from hornbeam.jit.kernel import inline, kernel
from hornbeam.model.tree import BEYOND
from hornbeam.tree.hist.histograms import RUN_FEATURE, RUN_LENGTH, RUN_MISSING, RUN_START, Histograms
from hornbeam.tree.splits import try_numeric_cuts
from hornbeam.tree.state import may_use, offer_index


@kernel
def search_coarse(histograms: Histograms, node: int, thread: int) -> None:
    growth, run, page = histograms.growth, histograms.runs[thread], histograms.page
    feature, any_missing = run[RUN_FEATURE], run[RUN_MISSING] != 0
    cells = histograms.cells[run[RUN_START] : run[RUN_START] + run[RUN_LENGTH]]
    first_cell = page.features[feature].first_cell
    openers = histograms.openers[page.groups[page.features[feature].group].cell_start + first_cell :]
    openers = openers[: page.bins.counts[feature]]
    if node == 0:
        _propose(histograms, thread, cells, first_cell, openers)
    if not may_use(growth, node, feature):
        return

    # Keeps the running sums at the end of each coarse bin, and notes the fine bin that opens it.
    below, opened, count = histograms.scan.below[thread], histograms.places[thread], 0
    for row in range(len(below)):
        sums, previous, count = below[row], -1, 0
        for k in range(len(cells)):
            opener = openers[cells[k] - first_cell]
            count += opener != previous
            sums[count], opened[count - 1], previous = sums[k + 1], opener, opener

    edges = edges_of(page.bins, feature)
    for missing_left in range(1 + any_missing):
        chosen = try_numeric_cuts(
            histograms.scan, thread, node, feature, count, any_missing, missing_left != 0
        )
        offer = growth.offers.records[offer_index(growth, node, thread)]
        if chosen == 0 or chosen == count:
            offer.threshold = BEYOND if chosen else -BEYOND
        elif chosen > 0:
            opener = opened[chosen] if missing_left else opened[chosen - 1]
            while openers[opener] == opened[chosen - 1]:
                opener += 1
            offer.threshold = edges[opener - 1]


@inline
def _propose(histograms: Histograms, thread: int, cells: I32, first_cell: int, openers: I32) -> None:
    """Gives each fine bin the first fine bin of its coarse one."""
    hessians, keys = histograms.scan.below[thread][1], histograms.keys[thread]
    weights, cuts = keys[: len(cells)], keys[len(cells) :]
    for k in range(len(cells)):
        weights[k] = imax(hessians[k + 1] - hessians[k], 0)
    n_cuts = choose_cuts(weights, histograms.coarse_bins, cuts)
    opener = passed = 0
    for fine in range(len(openers)):
        if passed < n_cuts and fine == cells[cuts[passed]] - first_cell:
            opener = fine
            passed += 1
        openers[fine] = opener
