"""Splits in terms of codes, which is how engines send rows to children.

A split's *route* is the range of codes that go right or, for a categorical feature or a bundle of features, a table
with 1 for each code that does.
"""

from typing import Annotated

import numpy as np

from hornbeam.binning.bins import Bins, bins_below
from hornbeam.jit.arrays import U8, Array, Of, U8x2
from hornbeam.jit.intrinsics import unsigned_below
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.tree.state import CATEGORIES_LEFT, NUMERIC, TreeState

RANGE = np.dtype([("feature", np.int64), ("low", np.int64), ("span", np.int64)])
BY_TABLE = -1  # as a span
Route = tuple[int, int, U8]  # low, span, table


class Routes(Struct):
    """The routes of the splits in the state's `batch`."""

    state: TreeState
    bins: Bins
    ranges: Annotated[Array, Of(RANGE)]  # by place in the batch
    tables: U8x2

    def lay_out(self, state: TreeState, bins: Bins) -> None:
        tables = np.empty((len(state.batch), max(256, bins.max_categories() + 1)), np.uint8)
        self.set_fields(state=state, bins=bins, ranges=np.empty(len(state.batch), RANGE), tables=tables)


@kernel
def route_batch(job: Routes) -> None:
    for place in range(job.state.n_batch):
        route_feature(job, place)


@inline
def route_feature(job: Routes, place: int) -> None:
    """The route for the codes of the split's own feature. The last of them stands for missing."""
    bins, splits, node = job.bins, job.state.chosen, job.state.batch[place]
    split, codes, table = splits.records[node], job.ranges[place], job.tables[place]
    codes.feature, n_bins = split.feature, bins.counts[split.feature]
    if split.kind == NUMERIC:
        codes.low = bins_below(bins, split.feature, split.threshold)
        codes.span = n_bins - codes.low + 1 - split.default_left
        return
    codes.span = BY_TABLE
    for code in range(n_bins):
        table[code] = split.kind == CATEGORIES_LEFT
    for k in range(split.n_split_categories):
        table[splits.categories[node][k]] ^= 1
    table[n_bins] = 1 - split.default_left


@inline
def route_at(job: Routes, place: int) -> Route:
    return job.ranges[place].low, job.ranges[place].span, job.tables[place]


@inline
def goes_right(route: Route, code: int) -> int:
    low, span, table = route
    return table[code] if span == BY_TABLE else 0 + unsigned_below(code - low, span)
