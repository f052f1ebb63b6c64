"""Bins: the ranges between a feature's edges, and the search that puts a value in one."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import F64, I32, I64, U8, U16, Array, Of
from hornbeam.jit.intrinsics import (
    bit_length,
    bits_of,
    choose,
    clear,
    count_not_above,
    fmax,
    fmin,
    imax,
    imin,
    leading_not_above,
    local_f64,
    unroll,
)
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX

BLOCK = 16  # edges compared in one step
MOST_CACHED_EDGES = 1 << 12
EVERY_VALUE = 2**31 - 2  # as `max_bin`: each distinct value gets a bin, and the bins remember them


FEW_EDGES = 20  # a value is simply compared with each of these
SMALL_BLOCK = 4

# Equal cells over a feature's range. A value's cell is a multiplication away, and leaves only a few edges to compare.
GRID = np.dtype(
    [
        ("low", np.float64),
        ("scale", np.float64),  # cells in one unit of the feature
        ("first_cell", np.int64),
        ("n_cells", np.int32),
        ("most_edges", np.int32),  # in one cell; 0 if the feature has no grid
    ]
)


class Bins(Struct):
    """Every feature's bin edges. A numeric value's bin is the number of its feature's edges that are not above it.

    A categorical value is its own bin. A value's *code* is its bin, or the number of bins if it is missing.
    """

    edges: F64  # every feature's in turn, ascending
    edge_starts: I64  # (features + 1,)
    counts: I32  # bins by feature
    categorical: U8
    grids: Annotated[Array, Of(GRID)]  # by feature
    edges_below: U16  # by cell of a grid: how many of its feature's edges lie in earlier cells
    # These are set only in bins that were found from training data.
    precise: U8  # by feature: float32 is too coarse for it
    filled: F64  # by feature: the share of the rows' weight that is not missing
    values: F64  # by feature and bin, if each holds one value

    def max_categories(self) -> int:
        return int(self.counts[self.categorical != 0].max(initial=0))


def make_bins(
    edges: NDArray[np.float64], n_edges: NDArray[np.integer], schema: Schema, spare: int = 0
) -> Bins:
    """Makes `Bins` from the numeric features' edges. A categorical feature gets a bin per category, plus `spare`."""
    padded = np.zeros(len(edges) + BLOCK)  # a search reads a whole block
    padded[: len(edges)] = edges
    counts, categorical = (n_edges + 1).astype(np.int32), np.zeros(len(n_edges), np.uint8)
    counts[list(schema.categories)] = [
        len(categories.values) + spare for categories in schema.categories.values()
    ]
    categorical[list(schema.categories)] = 1
    starts = np.concatenate([[0], np.cumsum(n_edges)]).astype(np.int64)
    bins = Bins(edges=padded[: len(edges)], edge_starts=starts, counts=counts, categorical=categorical)
    n_cells = 4 * n_edges * ((n_edges > FEW_EDGES) & (n_edges <= MOST_CACHED_EDGES))
    bins.grids, bins.edges_below = np.zeros(len(n_edges), GRID), np.zeros(n_cells.sum(), np.uint16)
    bins.grids["n_cells"], bins.grids["first_cell"] = n_cells, np.cumsum(n_cells) - n_cells
    _lay_grids(bins)
    return bins


@kernel
def _lay_grids(bins: Bins) -> None:
    for feature in range(len(bins.grids)):
        grid, edges = bins.grids[feature], edges_of(bins, feature)
        if grid.n_cells:
            # The outermost edges are often far out, so they share the end cells.
            grid.low, grid.scale = edges[2], (grid.n_cells - 3) / (edges[len(edges) - 3] - edges[2])
            passed = 0
            for cell in range(grid.n_cells):
                first = bins.edges_below[grid.first_cell + cell] = passed
                while (
                    passed < len(edges) and _cell(edges[passed], grid.low, grid.scale, grid.n_cells) == cell
                ):
                    passed += 1
                grid.most_edges = imax(grid.most_edges, passed - first)
            if passed < len(edges) or not 0.0 < grid.scale < FLOAT32_MAX:
                grid.most_edges = 0


@inline
def _cell(value: float, low: float, scale: float, n_cells: int) -> int:
    """It never falls as the value rises, and is 0 for NaN. Adding 2**52 leaves a whole number in the low bits."""
    return bits_of(fmin(fmax(0.0, (value - low) * scale + 1.0), n_cells - 1.0) + 2.0**52) & 0xFFFFFFFF


@inline
def edges_of(bins: Bins, feature: int) -> F64:
    return bins.edges[bins.edge_starts[feature] : bins.edge_starts[feature + 1]]


@inline
def values_of(bins: Bins, feature: int) -> F64:
    return bins.values[bins.edge_starts[feature] + feature :]


@inline
def bins_below(bins: Bins, feature: int, threshold: float) -> int:
    """How many bins a threshold sends left. It must be an edge or past them all, unless each bin holds one value."""
    code = code_of(bins, feature, threshold)
    ends_below = values_of(bins, feature)[code] < threshold if len(bins.values) else threshold == FLOAT32_MAX
    return code + ends_below


@inline
def _narrow(edges: F64, start: int, width: int, value: float) -> int:
    """Bisects the `width` edges from `start` down to BLOCK edges, and returns the first. `width` is a power of two."""
    while width > BLOCK:
        width >>= 1
        probe = imin(start + width, len(edges))
        start = choose(edges[probe - 1] <= value, probe, start)
    return start


@inline
def code_of(bins: Bins, feature: int, value: float) -> int:
    if value != value:
        return bins.counts[feature]
    if bins.categorical[feature]:
        return imin(int(value), bins.counts[feature])
    edges = edges_of(bins, feature)
    start = _narrow(edges, 0, 1 << bit_length(len(edges)), value)
    return imin(start + leading_not_above(edges, start, BLOCK, value), len(edges))


@inline
def _search_together(edges: F64, values: F64, codes: I32, missing: int) -> None:
    """Finds many values' codes by binary searches that take each step together, so their cache misses overlap."""
    clear(codes[: len(values)])
    width = 1 << bit_length(len(edges))
    while width > 1:
        width >>= 1
        for i in range(len(values)):
            probe = imin(codes[i] + width, len(edges))
            codes[i] = choose(edges[probe - 1] <= values[i], probe, codes[i])
    for i in range(len(values)):
        codes[i] = missing if values[i] != values[i] else codes[i]


@inline
def _search_by_grid(bins: Bins, feature: int, values: F64, codes: I32) -> None:
    grid, edges, missing = bins.grids[feature], edges_of(bins, feature), bins.counts[feature]
    low, scale, n_cells, below = grid.low, grid.scale, grid.n_cells, bins.edges_below[grid.first_cell :]
    for i in range(len(values)):
        codes[i] = _cell(values[i], low, scale, n_cells)
    if grid.most_edges <= SMALL_BLOCK:
        for i in range(len(values)):
            codes[i] = below[codes[i]] + leading_not_above(edges, below[codes[i]], SMALL_BLOCK, values[i])
            unroll(4)
    else:
        for i in range(len(values)):
            codes[i] = below[codes[i]] + leading_not_above(edges, below[codes[i]], BLOCK, values[i])
    _finish_search(values, codes, len(edges), missing)


@inline
def _finish_search(values: F64, codes: I32, n_edges: int, missing: int) -> None:
    """Mends the codes of missing values, and of those whose block ran past the last edge."""
    for i in range(len(values)):
        codes[i] = choose(values[i] != values[i], missing, imin(codes[i], n_edges & 0xFFFF))


@subroutine
def code_column(bins: Bins, feature: int, values: F64, codes: I32) -> None:
    """Writes each value's code, as `code_of` gives it. With up to 256 bins, each takes one or two comparisons."""
    edges, missing = edges_of(bins, feature), bins.counts[feature]
    if len(values) < 8:
        for i in range(len(values)):
            codes[i] = code_of(bins, feature, values[i])
    elif bins.categorical[feature]:
        for i in range(len(values)):
            codes[i] = int(values[i] if values[i] < missing else missing)
    elif len(edges) <= FEW_EDGES:
        for i in range(len(values)):
            codes[i] = missing if values[i] != values[i] else 0
        for k in range(len(edges)):
            edge = edges[k]
            for i in range(len(values)):
                codes[i] += values[i] >= edge
    elif len(edges) > MOST_CACHED_EDGES:
        _search_together(edges, values, codes, missing)
    elif 0 < bins.grids[feature].most_edges <= BLOCK:
        _search_by_grid(bins, feature, values, codes)
    else:
        shift = imax(bit_length(len(edges)) - 4, 4)
        pivots = local_f64(BLOCK)
        for k in range(BLOCK):
            pivots[k] = edges[imin((k + 1) << shift, len(edges)) - 1]
        # Short loops, since the processor overlaps many more searches in those than in one long one.
        for i in range(len(values)):
            codes[i] = imin(count_not_above(pivots, 0, values[i]) << shift, len(edges))
        if shift > 4:
            for i in range(len(values)):
                codes[i] = _narrow(edges, codes[i], 1 << shift, values[i])
        for i in range(len(values)):
            codes[i] += leading_not_above(edges, codes[i], BLOCK, values[i])
        _finish_search(values, codes, len(edges), missing)
