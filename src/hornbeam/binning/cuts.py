"""Finds every feature's bin edges: columns are copied out a block at a time, sorted, and cut."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import EVERY_VALUE, Bins, make_bins
from hornbeam.binning.quantiles import find_bin_edges
from hornbeam.data.reader import DenseReader, absent_value, read_column
from hornbeam.data.transpose import Transposed
from hornbeam.jit.arrays import F64, I64, U8, F64x2, I64x2, mapped_empty
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import ABSENT_IS_ZERO, Schema
from hornbeam.model.tree import float32_boundary
from hornbeam.numerics.exp_log import INF

BLOCK_VALUES = 1 << 17  # a block of columns fits the second-level cache, unless one column is longer
# Threads beyond two join in only while their blocks fit in this, or in the size of the pages.
SORTING_BYTES = 1 << 23
TILE = 512

Result = TypeVar("Result")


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
                block.weights[k][i] = (
                    block.row_weights[columns.rows[start + i]] if len(block.row_weights) else 1
                )
                absent_weight -= block.weights[k][i]
        if len(block.weights) and absent_value(columns.reader, feature) == 0.0:
            values[count], block.weights[k][count] = 0.0, absent_weight


@kernel
def _cut_sorted(block: _Block) -> None:
    """Leaves the value that opens each bin at the front of the feature's row."""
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
    """The power of two that makes integers of so many rows' weights, with room to add them all."""
    return 61 - n_rows.bit_length() - int(np.frexp(largest)[1])


def integer_weights(weights: NDArray[np.float64], exponent: int | None = None) -> NDArray[np.int64]:
    """Scaled by a power of two, so that whole weights cut just as repeated rows do. None rounds to zero."""
    exponent = weight_exponent(len(weights), weights.max()) if exponent is None else exponent
    return np.ceil(np.ldexp(weights, exponent)).astype(np.int64)


def find_cuts(
    source: DenseReader | Transposed,
    schema: Schema,
    weights: NDArray[np.float64] | None,
    max_bin: int,
    n_threads: int,
) -> Cuts:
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

    starts = np.cumsum(n_edges + 1) - n_edges - 1
    lower_bounds = np.zeros(len(n_edges) + n_edges.sum())
    for (features, _), values in zip(blocks, found, strict=True):
        counts = n_edges[features] + 1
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
    """`lower_bounds` holds the least value of each bin of each feature in turn."""
    starts = np.cumsum(n_edges + 1) - n_edges - 1
    rounded = np.repeat(precise == 0, n_edges + 1)
    edges = np.delete(np.where(rounded, float32_boundary(lower_bounds), lower_bounds), starts)
    bins = make_bins(edges, n_edges, schema)
    bins.set_fields(precise=precise, filled=filled)
    if max_bin == EVERY_VALUE:
        bins.values = np.where(rounded, lower_bounds.astype(np.float32), lower_bounds)
    return bins


def plan_blocks(
    source: DenseReader | Transposed, numeric: NDArray[np.bool_], n_rows: int, n_threads: int
) -> tuple[list[tuple[NDArray[np.int64], int]], int]:
    """The blocks, and how many threads may work on them."""
    # Sorting takes about as much memory as the pages will afterwards, so it does not raise the peak.
    room = max(SORTING_BYTES, 2 * n_rows * len(numeric) * isinstance(source, DenseReader)) // 8
    n_threads = min(n_threads, max(2, room // (2 * max(n_rows, BLOCK_VALUES))))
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
    """An order that is right but for the values' last bits, whose place each one's position takes.

    Sorting such keys is several times as fast as `argsort`.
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


def map_blocks(
    function: Callable[[NDArray[np.int64], int], Result],
    blocks: list[tuple[NDArray[np.int64], int]],
    n_threads: int,
) -> list[Result]:
    """Python's own threads do here, as NumPy's vectorised sort releases the GIL."""
    if n_threads == 1 or sum(len(features) * length for features, length in blocks) <= BLOCK_VALUES:
        return [function(*block) for block in blocks]
    with ThreadPoolExecutor(n_threads) as executor:
        return list(executor.map(function, *zip(*blocks, strict=True)))
