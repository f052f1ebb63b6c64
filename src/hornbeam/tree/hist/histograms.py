"""Histograms as lists of their occupied cells, and the plan of work for one step.

A child's occupied cells are among its parent's. So a node's sums are gathered along its parent's list,
subtracted there for its sibling, and then both lists drop their empty cells. Time and memory follow the
data that is in a node, however many features and bins there are.
"""

from typing import Annotated

import numpy as np

from hornbeam.binning.page import Page
from hornbeam.jit.arrays import I32, I64, U8, Array, F32x2, I32x2, I64x2, Of, Pairsx2, Pairsx3, U8x2
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Counter, Struct
from hornbeam.tree.fixed_point import FixedPoint
from hornbeam.tree.hist.rows import Rows
from hornbeam.tree.splits import Scan
from hornbeam.tree.state import NONE, Growth

# One group of features of one node, to be built from its rows.
UNIT = np.dtype(
    [
        ("along", np.int64),  # the list that it is gathered along
        ("length", np.int64),
        ("room", np.int64),  # how many entries from `along` on may be overwritten
        ("sums", np.int64),  # where its parts' sums go, one after another; NONE if its one task keeps them
        ("node", np.int32),
        ("sibling", np.int32),  # follows by subtraction; NONE if there is none, or no use for it
        ("group", np.int32),
        ("n_parts", np.int32),  # its rows are divided among this many tasks
        ("first_thread", np.int32),
        ("keep", np.uint8),  # the node's list is kept for its children
    ],
    align=True,
)

LIST = np.dtype([("start", np.int64), ("length", np.int64), ("room", np.int64)])
TASK = np.dtype([("unit", np.int32), ("part", np.int32)])

# A feature's occupied bins in a list, and whether the node has rows that lack the feature.
RUN_START, RUN_LENGTH, RUN_FEATURE, RUN_MISSING = range(4)


class Histograms(Struct):
    growth: Growth
    page: Page
    rows: Rows
    fixed_point: FixedPoint
    scan: Scan

    # All lists, in this order: every cell of the tree's features; a list for each thread to work in; the
    # parts of units that several tasks share; and the lists that are kept.
    cells: I32  # ascending within a list, bar those that are struck out with NO_CELL
    sums: Pairsx2  # (channel, entry)
    full_starts: I64  # (groups + 1,)
    working_start: int
    longest_list: int
    parts_start: int
    spare_start: int  # from here on, no unit gets a second part, so that every unit's first fits
    kept_start: int
    kept_end: I64  # one entry, which threads advance
    lists: Annotated[Array, Of(LIST, 2)]  # (node, group); group 0 starts at NONE if they were not kept

    # The plan.
    units: Annotated[Array, Of(UNIT)]
    tasks: Annotated[Array, Of(TASK)]
    shared: I32  # the units that are searched only once all tasks are done
    n_shared: Counter
    next_pair: Counter  # of new nodes; a step's plan may have to be made in several goes
    deferred: bool  # other pages or workers add to every unit, so all are shared

    # For each thread.
    scratch: Pairsx3  # (thread, channel, cell): a whole histogram of one group, stale outside the list
    tile_rows: I32x2
    tile_codes: U8x2
    tile_gradients: F32x2  # and then the rows' repeats
    tile_sums: I64x2
    tile_pairs: Pairsx2  # the same memory
    keys: I64x2
    places: I32x2  # (thread, level): its place in the run being searched

    in_tree: U8  # by feature
    missing_ways: U8  # by feature; see `Cutting` for these three
    middle_left: bool
    coarse_bins: int
    openers: I32  # by cell: the first bin of the coarse bin that it lies in
    # Kernels that run only for some data, called by address so that they compile only then.
    search_kernel: int
    absent_kernel: int
    categories_kernel: int
    coarse_kernel: int
    runs: I64x2  # (thread, RUN_*): the arguments of the last two


@inline
def sums_start(histograms: Histograms, unit: int, part: int, thread: int) -> int:
    record = histograms.units[unit]
    if record.sums == NONE:
        return histograms.working_start + thread * histograms.longest_list
    return record.sums + part * record.length
