"""Bins: the ranges between a feature's edges, and the search that puts a value in one."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import F64, I32, I64, U8
from hornbeam.jit.intrinsics import (
    bit_length,
    choose,
    clear,
    count_not_above,
    imax,
    imin,
    leading_not_above,
    local_f64,
)
from hornbeam.jit.kernel import inline, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import FLOAT32_MAX

BLOCK = 16  # edges compared in one step
MOST_CACHED_EDGES = 1 << 12
EVERY_VALUE = 2**31 - 2  # as `max_bin`: each distinct value gets a bin, and the bins remember them


class Bins(Struct):
    """Every feature's bin edges. A numeric value's bin is the number of its feature's edges that are not above it.

    A categorical value is its own bin. A value's *code* is its bin, or the number of bins if it is missing.
    """

    edges: F64  # every feature's in turn, ascending
    edge_starts: I64  # (features + 1,)
    counts: I32  # bins by feature
    categorical: U8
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
    return Bins(edges=padded[: len(edges)], edge_starts=starts, counts=counts, categorical=categorical)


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
    return imin(start + leading_not_above(edges, start, value), len(edges))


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


@subroutine
def code_column(bins: Bins, feature: int, values: F64, codes: I32) -> None:
    """Writes each value's code, as `code_of` gives it. With up to 256 bins, each takes two vector comparisons."""
    edges, missing = edges_of(bins, feature), bins.counts[feature]
    if len(values) < 8:
        for i in range(len(values)):
            codes[i] = code_of(bins, feature, values[i])
    elif bins.categorical[feature]:
        for i in range(len(values)):
            codes[i] = int(values[i] if values[i] < missing else missing)
    elif len(edges) <= 20:
        for i in range(len(values)):
            codes[i] = missing if values[i] != values[i] else 0
        for k in range(len(edges)):
            edge = edges[k]
            for i in range(len(values)):
                codes[i] += values[i] >= edge
    elif len(edges) > MOST_CACHED_EDGES:
        _search_together(edges, values, codes, missing)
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
            codes[i] += leading_not_above(edges, codes[i], values[i])
        for i in range(len(values)):
            codes[i] = missing if values[i] != values[i] else imin(codes[i], len(edges))
