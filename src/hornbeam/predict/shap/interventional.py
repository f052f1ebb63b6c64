"""Interventional SHAP values: an unknown feature takes its value from a row of background data.

For one leaf, a row is described by its *pattern*: the features on the leaf's path whose splits it fails. A mixture of
a row and a background row reaches the leaf only if the two fail no feature in common. With `a` features that only the
background row fails and `b` that only the row does, each of the first gets the leaf's value times
(a - 1)! b! / (a + b)!, and each of the second loses it times a! (b - 1)! / (a + b)!.

So the background is needed only as a count of each pattern, and each pattern's shares are worked out once. The cost
follows the rows plus the background, and not their product, as in the method called Woodelf.
"""

from itertools import batched
from math import comb

import numpy as np
from numpy.typing import NDArray

from hornbeam.data.table import Table
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F64, I32, I64, F64x2, F64x3, I32x2, I64x2, Record
from hornbeam.jit.intrinsics import bit_count, bit_length, call_kernel, clear, fail, local_i64, unsigned_below
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import FAILED, Struct
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.predict.forest import ForestPredictor
from hornbeam.predict.packed import PackedForest, child_of
from hornbeam.predict.shap.paths import Paths

MOST_FEATURES = 62  # on one path, since a pattern is an integer
# A path with more features than this has too many patterns to list, so its rows are compared one by one.
TABLE_BITS = 16
CHUNK_VALUES, CHUNK_ROWS = 1 << 22, 1 << 14
# At [a, b]: a! b! / (a + b + 1)!
_SHARES = np.array([[1 / (comb(a + b, a) * (a + b + 1)) for b in range(64)] for a in range(64)])


class _Chunk(Struct):
    """Some rows to explain, followed by all the background's."""

    forest: PackedForest
    paths: Paths
    scales: F64  # by tree; empty if all are 1
    n_rows: int
    codes: I32x2  # (slot, row)
    shares: F64x2
    values: F64x3  # (output, slot, row)
    # Working memory:
    patterns: I64x2  # (level, row)
    bits: I64x2  # (the level's bit or the number of bits so far, level)
    places: I32  # by pattern: one more than its place among the distinct ones, or 0
    distinct: I64
    counts: F64  # by distinct pattern of the background
    row_places: I32
    credits: F64x2  # (bit, distinct pattern of the rows)


class _Chunks(Struct):
    jobs: I64  # their addresses
    trees: I64
    explain_tree: int


def interventional_values(
    predictor: ForestPredictor,
    paths: Paths,
    table: Table,
    background: Table,
    trees: NDArray[np.int64],
    pool: ThreadPool,
    out: NDArray[np.floating],
) -> None:
    """Fills in the features' entries of `out` (rows, outputs, features + 1)."""
    forest, n_outputs, n_levels = predictor.forest, out.shape[1], int(paths.outlines["depth"].max()) + 1
    n_bits = 2 * int(paths.outlines["n_points"].max())
    if n_bits > MOST_FEATURES:
        raise XGBoostError(f"`X_background` needs trees with at most {MOST_FEATURES} features on any path.")
    known = predictor.codes(background, pool)
    most_rows = min(CHUNK_VALUES // (len(forest.features) * n_outputs + n_levels) + 1, CHUNK_ROWS)
    step = min(max(most_rows, background.n_rows // n_outputs), ceil_div(table.n_rows, pool.size))

    def chunk(start: int) -> _Chunk:
        own = predictor.codes(table.between(start, min(start + step, table.n_rows)), 1)
        codes, n_rows = np.hstack([own, known]), own.shape[1]
        job = _Chunk(
            forest=forest, paths=paths, scales=predictor.scales, n_rows=n_rows, codes=codes, shares=_SHARES
        )
        job.values, job.credits = np.zeros((n_outputs, *own.shape)), np.empty((n_bits, n_rows))
        job.patterns = np.zeros((n_levels, codes.shape[1]), np.int64)
        job.bits = np.zeros((2, n_levels), np.int64)
        job.places, job.row_places = np.zeros(1 << TABLE_BITS, np.int32), np.empty(codes.shape[1], np.int32)
        job.distinct, job.counts = np.empty(codes.shape[1], np.int64), np.empty(background.n_rows)
        return job

    for starts in batched(range(0, table.n_rows, step), pool.size, strict=False):
        jobs = list(map(chunk, starts))
        together = _Chunks(jobs=np.array([job.address for job in jobs]), explain_tree=_explain_tree.address)
        # A few trees go at a time, so that Ctrl-C is seen between them.
        for some_trees in np.array_split(trees, ceil_div(len(trees), 16) or 1):
            together.trees = some_trees
            pool.run(_explain_chunk, together, len(jobs))
        for start, job in zip(starts, jobs, strict=True):
            out[start : start + job.n_rows, :, forest.features] = job.values.transpose(2, 0, 1)


@kernel
def _explain_chunk(chunks: _Chunks, task: int) -> None:
    for k in range(len(chunks.trees)):
        if call_kernel(chunks.explain_tree, chunks.jobs[task], chunks.trees[k], 0) == FAILED:
            fail()


@kernel
def _explain_tree(job: _Chunk, index: int) -> None:
    tree, slots = job.forest.trees[index], local_i64(64)
    steps, edges = job.forest.steps[tree.first_node :], job.paths.edges[tree.first_node :]
    bit_of, n_bits = job.bits[0], job.bits[1]
    for place in range(job.paths.outlines[index].n_edges):
        edge = edges[place]
        level, is_new = edge.level, edge.level_before == 0
        bit_of[level] = n_bits[level - 1] if is_new else bit_of[edge.level_before]
        n_bits[level], slots[bit_of[level]] = n_bits[level - 1] + is_new, edge.slot
        _follow(job, edge, steps[edge.split], bit_of[level])
        if edge.n_finished:
            _credit_leaf(job, index, edge.node, job.patterns[level], slots[: n_bits[level]])


@inline
def _follow(job: _Chunk, edge: Record, step: Record, bit: int) -> None:
    """Gives each row its pattern below the edge."""
    above, below, codes = job.patterns[edge.level - 1], job.patterns[edge.level], job.codes[edge.slot]
    if step.low < 0:
        for i in range(len(codes)):
            below[i] = above[i] | int(child_of(step, codes[i], job.forest.sets, True) != edge.node) << bit
    else:
        low, span, goes_right = step.low, step.span, edge.node != step.left
        for i in range(len(codes)):
            below[i] = above[i] | int(unsigned_below(codes[i] - low, span) != goes_right) << bit


@inline
def _list_distinct(job: _Chunk, patterns: I64, distinct: I64, places: I32, n_bits: int) -> int:
    """Lists the distinct patterns, gives each row the place of its own, and returns their number."""
    count = 0
    if n_bits > TABLE_BITS:
        for i in range(len(patterns)):
            distinct[i], places[i] = patterns[i], i
        return len(patterns)
    for i in range(len(patterns)):
        if job.places[patterns[i]] == 0:
            distinct[count], job.places[patterns[i]] = patterns[i], count + 1
            count += 1
        places[i] = job.places[patterns[i]] - 1
    for k in range(count):
        job.places[distinct[k]] = 0
    return count


@inline
def _credit_leaf(job: _Chunk, index: int, leaf: int, patterns: I64, slots: I64) -> None:
    n_rows, tree = job.n_rows, job.forest.trees[index]
    known, known_places = job.distinct[n_rows:], job.row_places[n_rows:]
    n_known = _list_distinct(job, patterns[n_rows:], known, known_places, len(slots))
    clear(job.counts[:n_known])
    for i in range(len(known_places)):
        job.counts[known_places[i]] += 1.0
    for k in range(_list_distinct(job, patterns[:n_rows], job.distinct, job.row_places, len(slots))):
        _share_out(job, k, known[:n_known], len(slots))
    for output in range(tree.width):
        value = job.forest.values[output][tree.first_node + leaf] / len(known_places)
        value *= job.scales[index] if len(job.scales) else 1.0
        for bit in range(len(slots)):
            values, credits = job.values[tree.output + output][slots[bit]], job.credits[bit]
            for i in range(n_rows):
                values[i] += value * credits[job.row_places[i]]


@inline
def _share_out(job: _Chunk, place: int, known: I64, n_bits: int) -> None:
    """Each feature's credit for a leaf of value 1, for one pattern of the rows, summed over the background."""
    pattern, lost = job.distinct[place], 0.0
    b = bit_count(pattern)
    for bit in range(n_bits):
        job.credits[bit][place] = 0.0
    for k in range(len(known)):
        if (known[k] & pattern) == 0:
            a, rest = bit_count(known[k]), known[k]
            lost += job.counts[k] * job.shares[a][b - 1] if b else 0.0
            while rest:
                bit = bit_length(rest) - 1
                job.credits[bit][place] += job.counts[k] * job.shares[a - 1][b]
                rest ^= 1 << bit
    for bit in range(n_bits):
        job.credits[bit][place] -= lost * ((pattern >> bit) & 1)
