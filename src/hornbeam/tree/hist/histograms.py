"""The engine's memory: sparse histograms, and the plan of work for one step.

A *page* holds the binned rows, in which a value's *code* is its bin or the mark for missing. Features are summed
a *group* at a time, and a *cell* is one code's place in its group's histogram.

A node's histogram has *entries* only for its occupied cells. Those of a child are among its parent's. So the
smaller child is summed from its rows and read off at the parent's cells, its sibling follows by subtraction, and
then both drop their empty cells. Time and memory follow the data in a node, however many features and bins there are.
"""

from typing import Annotated

import numpy as np

from hornbeam.binning.page import Page
from hornbeam.jit.arrays import I32, I64, U8, Array, F32x2, I32x2, I64x2, Of, Pairsx2, Pairsx3, U8x2
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Counter, Struct
from hornbeam.tree.hist.root import FixedPoint
from hornbeam.tree.hist.rows import RowPartition
from hornbeam.tree.splits import SplitEvaluator
from hornbeam.tree.state import NONE, TreeState

# A histogram to be built from rows: that of one node, for one group of features.
BUILD = np.dtype(
    [
        ("parent_start", np.int64),  # where the histogram starts whose cells it is read off at
        ("length", np.int64),
        ("capacity", np.int64),  # how many entries from `parent_start` on may be overwritten
        ("sums", np.int64),  # where its parts' sums go; NONE if it has one part, which its thread keeps
        ("node", np.int32),
        ("sibling", np.int32),  # follows by subtraction; NONE if there is none, or no use for it
        ("group", np.int32),
        ("n_parts", np.int32),  # its rows are divided among this many tasks
        ("first_thread", np.int32),
        ("keep", np.uint8),  # the node's histogram is kept for its children
    ],
    align=True,
)

# Where a kept histogram lies, and how many entries its children may overwrite.
EXTENT = np.dtype([("start", np.int64), ("length", np.int64), ("capacity", np.int64)])
TASK = np.dtype([("build", np.int32), ("part", np.int32)])

# A segment is one feature's occupied bins in a histogram: where they lie,
# and whether the node has rows that lack the feature.
SEGMENT_START, SEGMENT_LENGTH, SEGMENT_FEATURE, SEGMENT_MISSING = range(4)


class Histograms(Struct):
    state: TreeState
    page: Page
    rows: RowPartition
    fixed_point: FixedPoint
    evaluator: SplitEvaluator

    # All histograms lie in these two arrays, in this order: one with every cell of the tree's features; one for
    # each thread to work in; the parts of builds that several tasks share; and those kept for subtraction.
    cells: I32  # ascending within a histogram, except those that are struck out with NO_CELL
    sums: Pairsx2  # (channel, entry)
    full_starts: I64  # (groups + 1,)
    working_start: int
    max_length: int
    parts_start: int
    spare_start: int  # the space from here on is reserved for first parts, so that every build gets one
    kept_start: int
    kept_end: I64  # one entry, which threads advance
    extents: Annotated[Array, Of(EXTENT, 2)]  # (node, group); group 0 starts at NONE if they were not kept

    # The plan.
    builds: Annotated[Array, Of(BUILD)]
    tasks: Annotated[Array, Of(TASK)]
    shared: I32  # the builds that are searched only once all tasks are done
    n_shared: Counter
    next_pair: Counter  # the next pair of new nodes to plan, as one plan may not have room for all
    deferred: bool  # other pages or workers add to every build, so all are shared

    # For each thread.
    scratch: (
        Pairsx3  # (thread, channel, cell): a dense histogram of one group, valid only at the parent's cells
    )
    tile_rows: I32x2
    tile_codes: U8x2
    tile_gradients: F32x2  # followed by the rows' weights
    tile_sums: I64x2
    tile_pairs: Pairsx2  # the same memory
    keys: I64x2
    places: I32x2  # (thread, category): its place in the segment being searched

    in_tree: U8  # by feature
    missing_ways: U8  # by feature: the sides that missing values are tried on
    middle_left: bool  # a value exactly midway between two others goes left
    approx_bins: int  # the candidates that `approx` proposes for a feature; 0 for the other methods
    bin_starts: I32  # by cell: under `approx`, the first bin after the candidate below it
    # Kernels that are called by address. The first thus compiles only once, and the others only when data needs them.
    search_kernel: int
    absent_kernel: int
    categories_kernel: int
    approx_kernel: int
    segments: I64x2  # (thread, SEGMENT_*): the arguments of the last two


@inline
def sums_start(histograms: Histograms, build: int, part: int, thread: int) -> int:
    """Where the sums of one part of a build begin."""
    record = histograms.builds[build]
    if record.sums == NONE:
        return histograms.working_start + thread * histograms.max_length
    return record.sums + part * record.length
