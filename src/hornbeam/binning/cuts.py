"""Finds every feature's bin edges, which depend only on each distinct value's total weight, an integer.

Columns are copied out a block at a time, sorted, and cut.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import EVERY_VALUE, Bins, make_bins
from hornbeam.data.reader import DenseReader, Transposed, absent_value, read_column
from hornbeam.jit.arrays import F64, I64, U8, F64x2, I64x2, mapped_empty
from hornbeam.jit.intrinsics import fmax, imax, to_float32
from hornbeam.jit.kernel import inline, kernel, subroutine
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import ABSENT_IS_ZERO, Schema
from hornbeam.model.tree import float32_boundary
from hornbeam.numerics.exp_log import INF, NAN

# Values this close, and less than a half apart, differ by the error of a few float64 operations.
ROUNDING_NOISE = 2.0**-49


@inline
def find_bin_edges(values: F64, weights: I64, cuts: I64, max_bin: int, has_gaps: bool) -> tuple[int, bool]:
    """Moves the value that opens each bin to the front of the sorted `values`. It overwrites `weights`.

    Returns the number of edges, and whether the feature needs more digits than float32 has.
    """
    count, precise = merge_equal(values, weights, False), False
    n_merging = _count_merging(values[:count])
    if n_merging:
        # Among very many bins a few would merge by chance, so the test is on the usual number.
        n_cuts = choose_cuts(weights[:count], 256 if max_bin == EVERY_VALUE else max_bin, cuts)
        lossy = max_bin == EVERY_VALUE and count > 256 and 4 * n_merging > count
        precise = lossy or float32_would_merge(values, cuts[:n_cuts])
        count = count if precise else merge_equal(values[:count], weights, True)
    # Of 256 bins, one goes to the missing values, so that a code still fits a byte.
    crowded = max_bin == 256 and count > 256 and has_gaps
    n_cuts = choose_cuts(weights[:count], max_bin - crowded, cuts)
    for i in range(n_cuts):
        values[i + 1] = values[cuts[i]]
    return n_cuts, precise


@inline
def _count_merging(values: F64) -> int:
    """Counts the neighbouring values that float32 cannot tell apart."""
    merges = 0
    for i in range(1, len(values)):
        merges += to_float32(values[i]) == to_float32(values[i - 1])
    return merges


@subroutine
def choose_cuts(weights: I64, max_bins: int, cuts: I64) -> int:
    """Writes the positions of the values that open a bin, the first value aside, and returns their number.

    With few values, each has a bin. Otherwise a value that would fill a bin alone gets one, and the other
    bins take equal shares of the remaining weight, so a column of mostly zeros loses no resolution.
    """
    if len(weights) <= max_bins:
        for i in range(1, len(weights)):
            cuts[i - 1] = i
        return imax(len(weights) - 1, 0)

    light, heaviest = 0, 0
    for i in range(len(weights)):
        light += weights[i]
        heaviest = imax(heaviest, weights[i])
    n_heavy, share = 0, light / max_bins
    while heaviest > share:  # each pass sets some values aside, which lowers the share of the rest
        limit, heaviest, light, n_heavy = share, 0, 0, 0
        for i in range(len(weights)):
            weight = 0 if weights[i] > limit else weights[i]
            light += weight
            heaviest = imax(heaviest, weight)
            n_heavy += weights[i] > limit
        share = light / imax(max_bins - n_heavy, 1)

    # A bin ends after each heavy value and, if bins can be spared, before it too.
    apart = 4 * n_heavy <= max_bins
    n_shares = imax(max_bins - n_heavy * (1 + apart), 1)
    count, passed, shares_passed, next_share = 0, 0, 0, _share_end(light, 1, n_shares)
    for i in range(len(weights) - 1):
        heavy = weights[i] > heaviest
        passed += 0 if heavy else weights[i]
        full = passed >= next_share
        while passed >= next_share:
            shares_passed += 1
            next_share = _share_end(light, shares_passed + 1, n_shares)
        if (full or heavy or (apart and weights[i + 1] > heaviest)) and count < max_bins - 1:
            cuts[count] = i + 1
            count += 1
    return count


@inline
def _share_end(total: int, share: int, n_shares: int) -> int:
    """The least whole weight that completes the share. The last share has no end."""
    end = float(total) * share / n_shares
    return imax(int(end) + (int(end) < end), 1) if share < n_shares else 2**63 - 1


@inline
def float32_would_merge(values: F64, cuts: I64) -> bool:
    """Whether rounding to float32 would make two of the bins start at the same value."""
    below = values[0]
    for k in range(len(cuts)):
        above = values[cuts[k]]
        noise = above - below < 0.5 and above - below <= ROUNDING_NOISE * fmax(abs(above), abs(below))
        if to_float32(above) == to_float32(below) and not noise:
            return True
        below = above
    return False


@subroutine
def merge_equal(values: F64, weights: I64, rounded: bool) -> int:
    """Joins equal neighbours in place, adding their weights. Returns how many values remain."""
    last, previous, total = -1, NAN, 0
    for i in range(len(values)):
        value = to_float32(values[i]) if rounded else values[i]
        fresh = value != previous
        total = (0 if fresh else total) + weights[i]
        last += fresh
        values[last], weights[last], previous = value + 0.0, total, value  # adding 0.0 turns -0.0 into 0.0
    return last + 1


BLOCK_VALUES = 1 << 17  # a block of columns fits the second-level cache, unless one column is longer
# More than two threads sort only if all their blocks fit in this many bytes, or in twice the size of the pages.
SORTING_BYTES = 1 << 23
TILE = 512


class Cuts(NamedTuple):
    bins: Bins
    has_missing: NDArray[np.uint8]  # by feature, in any row, whatever its weight


class _Block(Struct):
    features: I64
    values: F64x2  # a row for each feature; INF stands for no value
    weights: I64x2  # a row for each feature, or none if all are 1
    row_weights: I64  # empty if all are 1
    total_weight: int
    max_bin: int
    scratch: I64x2
    # Results, by feature:
    has_missing: U8
    n_edges: I64
    precise: U8
    filled: F64


class _DenseBlock(_Block):
    reader: DenseReader


class _SparseBlock(_Block):
    columns: Transposed


@kernel
def _copy_dense(block: _DenseBlock) -> None:
    for start in range(0, block.reader.n_rows, TILE):
        for k in range(len(block.features)):
            values, gaps = block.values[k][start : start + TILE], 0
            read_column(block.reader, block.features[k], start, values)
            for i in range(len(values)):
                gaps += values[i] != values[i]
                values[i] = INF if values[i] != values[i] else values[i]
            if gaps:
                block.has_missing[block.features[k]] = 1


@kernel
def _copy_sparse(block: _SparseBlock) -> None:
    columns = block.columns
    for k in range(len(block.features)):
        feature, values = block.features[k], block.values[k]
        start, absent_weight = columns.starts[feature], block.total_weight
        count = columns.starts[feature + 1] - start
        for i in range(count):
            value = columns.values[start + i]
            values[i] = INF if value != value else value
            if len(block.weights):
                row = columns.rows[start + i]
                block.weights[k][i] = block.row_weights[row] if len(block.row_weights) else 1
                absent_weight -= block.weights[k][i]
        if len(block.weights) and absent_value(columns.reader, feature) == 0.0:
            values[count], block.weights[k][count] = 0.0, absent_weight


@kernel
def _cut_sorted(block: _Block) -> None:
    """Cuts each sorted feature of the block, leaving the value that opens each bin at the front of its row."""
    weights, cuts = block.scratch[0], block.scratch[1]
    for k in range(len(block.features)):
        feature, values = block.features[k], block.values[k]
        count, present_weight = _keep_weighted(block, k, values, weights)
        block.filled[feature] = present_weight / block.total_weight
        block.n_edges[feature], block.precise[feature] = find_bin_edges(
            values[:count], weights, cuts, block.max_bin, present_weight < block.total_weight
        )


@inline
def _keep_weighted(block: _Block, k: int, values: F64, weights: I64) -> tuple[int, int]:
    """Drops missing values and those of no weight. Returns how many remain, and their weight."""
    count, total = 0, 0
    if len(block.weights):
        for i in range(len(values)):
            weight = block.weights[k][i] if values[i] < INF else 0
            values[count], weights[count] = values[i], weight
            count += weight > 0
            total += weight
        return count, total
    for i in range(len(values)):
        weights[i] = 1
        count += values[i] < INF
    return count, count


def weight_exponent(n_rows: int, largest: float) -> int:
    """The power of two that scales weights to integers, as large as lets `n_rows` of them add up in an int64."""
    return 61 - n_rows.bit_length() - int(np.frexp(largest)[1])


def integer_weights(weights: NDArray[np.float64], exponent: int | None = None) -> NDArray[np.int64]:
    """The weights times a power of two, rounded up, so that whole weights give the same cuts as repeated rows."""
    exponent = weight_exponent(len(weights), weights.max()) if exponent is None else exponent
    return np.ceil(np.ldexp(weights, exponent)).astype(np.int64)


def find_cuts(
    source: DenseReader | Transposed,
    schema: Schema,
    weights: NDArray[np.float64] | None,
    max_bin: int,
    n_threads: int,
) -> Cuts:
    """Finds each feature's bins, at most `max_bin` if it is numeric, from a table that is whole in memory."""
    dense = isinstance(source, DenseReader)
    n_rows = source.n_rows if isinstance(source, DenseReader) else source.reader.n_rows
    row_weights = np.empty(0, np.int64) if weights is None else integer_weights(weights)
    has_missing = np.full(schema.n_features, not dense, np.uint8)
    n_edges, precise = np.zeros(schema.n_features, np.int64), np.zeros(schema.n_features, np.uint8)
    filled, numeric = np.zeros(schema.n_features), np.ones(schema.n_features, bool)
    numeric[list(schema.categories)] = False
    shared = {
        "row_weights": row_weights,
        "total_weight": n_rows if weights is None else int(row_weights.sum()),
        "max_bin": max_bin,
        "has_missing": has_missing,
        "n_edges": n_edges,
        "precise": precise,
        "filled": filled,
    }

    own = threading.local()  # each thread's memory for its blocks

    def cut(features: NDArray[np.int64], length: int) -> NDArray[np.float64]:
        if not hasattr(own, "memory"):
            own.memory = mapped_empty((max((len(each) + 2) * size for each, size in blocks),), np.float64)
        block = filled_block(source, features, length, shared, own.memory[2 * length :])
        if not numeric[features[0]]:
            return np.zeros(len(features))
        sort_block(block)
        block.scratch = own.memory[: 2 * length].view(np.int64).reshape(2, length)
        _cut_sorted(block)
        front = block.values[:, : n_edges[features].max() + 1]
        return front[np.arange(front.shape[1]) <= n_edges[features, None]]

    blocks, n_threads = plan_blocks(source, numeric, n_rows, n_threads)
    found = map_blocks(cut, blocks, n_threads)
    vars(own).clear()

    starts = np.cumsum(n_edges + 1) - n_edges - 1
    lower_bounds = np.zeros(len(n_edges) + n_edges.sum())
    for features, _ in reversed(blocks):
        values, counts = found.pop(), n_edges[features] + 1
        lower_bounds[
            np.repeat(starts[features] - np.cumsum(counts) + counts, counts) + np.arange(len(values))
        ] = values
    return Cuts(bins_from_lower_bounds(lower_bounds, n_edges, precise, filled, schema, max_bin), has_missing)


def bins_from_lower_bounds(
    lower_bounds: NDArray[np.float64],
    n_edges: NDArray[np.int64],
    precise: NDArray[np.uint8],
    filled: NDArray[np.float64],
    schema: Schema,
    max_bin: int,
) -> Bins:
    """Makes `Bins` from `lower_bounds`, the least value of each bin of each feature in turn, which it overwrites."""
    rounded, is_edge = np.repeat(precise == 0, n_edges + 1), np.ones(len(lower_bounds), bool)
    is_edge[np.cumsum(n_edges + 1) - n_edges - 1] = False
    edges, filled_to = mapped_empty((len(lower_bounds) - len(n_edges),), np.float64), 0
    # The bounds go a part at a time, since with a bin for each value they are very many.
    for start in range(0, len(lower_bounds), BLOCK_VALUES // 4):
        part = slice(start, start + BLOCK_VALUES // 4)
        bounds = lower_bounds[part]
        found = np.where(rounded[part], float32_boundary(bounds), bounds)[is_edge[part]]
        edges[filled_to : filled_to + len(found)] = found
        filled_to += len(found)
        np.copyto(bounds, bounds.astype(np.float32), where=rounded[part])
    bins = make_bins(edges, n_edges, schema)
    bins.set_fields(precise=precise, filled=filled)
    if max_bin == EVERY_VALUE:
        bins.values = lower_bounds
    return bins


def plan_blocks(
    source: DenseReader | Transposed, numeric: NDArray[np.bool_], n_rows: int, n_threads: int
) -> tuple[list[tuple[NDArray[np.int64], int]], int]:
    """Divides the features into blocks to sort. Returns them, and how many threads there is memory for."""
    # Sorting takes about as much memory as the pages will afterwards, so it does not raise the peak.
    room = max(SORTING_BYTES, 2 * n_rows * len(numeric) * isinstance(source, DenseReader)) // 8
    # Many threads may take twice that, since sorting would otherwise be much of their fit.
    n_threads = min(n_threads, max(2, room // max(n_rows, BLOCK_VALUES)))
    return list(_blocks(source, numeric, room // n_threads - n_rows)), n_threads


def _blocks(
    source: DenseReader | Transposed, numeric: NDArray[np.bool_], most_values: int
) -> Iterator[tuple[NDArray[np.int64], int]]:
    """Sets of features to sort together, each with the length that its columns are padded to."""
    least = 1
    if isinstance(source, DenseReader):
        kinds = [(np.flatnonzero(chosen), source.n_rows) for chosen in (numeric, ~numeric)]
        if abs(source.row_step) > 1:  # reading one column of such a matrix costs as much as reading several
            least = min(max(1, most_values // source.n_rows), 8, len(numeric) // 4 + 1)
    else:
        counts = np.maximum(np.diff(source.starts), source.reader.traits & ABSENT_IS_ZERO != 0)
        sizes = np.where(numeric, np.frexp(counts)[1], 0)  # with room for the absent entries
        kinds = [(np.flatnonzero(sizes == size), 1 << int(size)) for size in np.unique(sizes) if size]
    for features, length in kinds:
        step = max(least, BLOCK_VALUES // length)
        for start in range(0, len(features), step):
            yield features[start : start + step], length


def filled_block(
    source: DenseReader | Transposed,
    features: NDArray[np.int64],
    length: int,
    shared: dict[str, object],
    memory: NDArray[np.float64] | None = None,
) -> _Block:
    """Copies the features' values and weights into a block, ready to be sorted."""
    shape = len(features), length
    values = np.empty(shape) if memory is None else memory[: len(features) * length].reshape(shape)
    if isinstance(source, DenseReader):
        dense = _DenseBlock(reader=source, features=features, values=values, **shared)
        dense.weights = np.tile(dense.row_weights, (len(features) if len(dense.row_weights) else 0, 1))
        _copy_dense(dense)
        return dense
    values[:] = INF
    sparse = _SparseBlock(columns=source, features=features, values=values, **shared)
    weighted = len(sparse.row_weights) or (source.reader.traits[features] & ABSENT_IS_ZERO).any()
    sparse.weights = np.zeros(shape if weighted else (0, 0), np.int64)
    _copy_sparse(sparse)
    return sparse


def sort_block(block: _Block) -> None:
    if len(block.weights):
        _reorder(block, _nearly_sorting(block.values))
        if (block.values[:, 1:] < block.values[:, :-1]).any():
            _reorder(block, np.argsort(block.values, axis=1, kind="stable"))  # quick, on long sorted runs
    else:
        block.values.sort(axis=1)


def _nearly_sorting(values: NDArray[np.float64]) -> NDArray[np.int64]:
    """An order that sorts each row, except among values that differ only in their last bits.

    Those bits are replaced by the value's position, since sorting such keys is several times as fast as `argsort`.
    """
    bits, low = values.view(np.int64), (1 << values.shape[1].bit_length()) - 1
    keys = bits >> 63
    keys &= 2**63 - 1
    keys ^= bits  # now they order as the values do
    keys &= ~low
    keys |= np.arange(values.shape[1])
    keys.sort(axis=1)
    keys &= low
    return keys


def _reorder(block: _Block, order: NDArray[np.int64]) -> None:
    order += np.arange(len(order))[:, None] * order.shape[1]
    block.values, block.weights = block.values.take(order), block.weights.take(order)


def map_blocks[Result](
    function: Callable[[NDArray[np.int64], int], Result],
    blocks: list[tuple[NDArray[np.int64], int]],
    n_threads: int,
) -> list[Result]:
    """Calls `function` on each block. Python's own threads are enough, since NumPy's sort releases the GIL."""
    if n_threads == 1 or sum(len(features) * length for features, length in blocks) <= BLOCK_VALUES:
        return [function(*block) for block in blocks]
    with ThreadPoolExecutor(n_threads) as executor:
        return list(executor.map(function, *zip(*blocks, strict=True)))
