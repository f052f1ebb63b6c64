"""The cuts that `find_cuts` gives for the whole data, from any number of batches on any number of workers.

Each batch becomes a *run*: its numeric columns, each sorted, so that any range is quickly weighed.

A feature's values are known only as *buckets*: ranges, each with its least value, greatest value and weight.
Cutting buckets as if they were values gives the true cuts once the last bucket of every bin holds a single
value, for then each heavy value stands alone and each share ends where it should. So those buckets are split,
for many features at once, until none is left to split.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.cuts import (
    Cuts,
    bins_from_lower_bounds,
    choose_cuts,
    filled_block,
    find_bin_edges,
    integer_weights,
    map_blocks,
    plan_blocks,
    sort_block,
    weight_exponent,
)
from hornbeam.data.align import Tables
from hornbeam.data.reader import columns_of
from hornbeam.data.table import DenseTable, Table
from hornbeam.external.batches import source_of
from hornbeam.external.cache_file import CacheFile, writing_behind
from hornbeam.jit.arrays import F32, F64, I64, U8, Array, F64x2, I64x2
from hornbeam.jit.intrinsics import copy, fmax, fmin, to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import float32_boundary
from hornbeam.parallel.communicator import LOCAL, Communicator


@dataclass(eq=False)
class Run:
    """One batch's numeric columns, each sorted, without missing or zero-weight values. The arrays may be mapped."""

    values: NDArray[Any]  # float32 if that loses nothing, and otherwise float64
    passed: NDArray[np.int64]  # each feature's cumulative weight, by value; empty if all weights are 1
    starts: NDArray[np.int64]  # by feature, in `values`
    counts: NDArray[np.int64]
    has_missing: NDArray[np.uint8]
    total_weight: NDArray[np.int64]  # (1,), of all the rows


def sorted_run(table: Table, schema: Schema, row_weights: NDArray[np.int64] | None, n_threads: int) -> Run:
    """Sorts a batch's columns into a run. `row_weights` come from `integer_weights`, with one exponent for all runs."""
    starts, counts = np.zeros((2, schema.n_features), np.int64)
    has_missing = np.full(schema.n_features, not isinstance(table, DenseTable), np.uint8)
    total = table.n_rows if row_weights is None else int(row_weights.sum())
    run = Run(np.empty(0, np.float32), np.empty(0, np.int64), starts, counts, has_missing, np.array([total]))
    if not table.n_rows:
        return run
    source, numeric = columns_of(table, schema), np.ones(schema.n_features, bool)
    numeric[list(schema.categories)] = False
    weights = run.passed if row_weights is None else row_weights
    shared = {"row_weights": weights, "total_weight": total, "has_missing": has_missing}

    def sort(features: NDArray[np.int64], length: int) -> tuple[NDArray[Any], NDArray[np.int64] | None]:
        block = filled_block(source, features, length, shared)
        if not numeric[features[0]]:
            return run.values, None
        if len(block.weights):
            sort_block(block)
            kept = (block.values < np.inf) & (block.weights > 0)
            counts[features] = kept.sum(axis=1)
            return _narrowed(block.values[kept]), block.weights.cumsum(axis=1)[kept]
        values = _narrowed(block.values)
        values.sort(axis=1)
        if (values[:, -1] < np.inf).all():
            counts[features] = length
            return values.ravel(), None
        counts[features] = (kept := values < np.inf).sum(axis=1)
        return values[kept], None

    blocks, n_threads = plan_blocks(source, numeric, table.n_rows, n_threads)
    if pieces := map_blocks(sort, blocks, n_threads):
        order = np.concatenate([features for features, _ in blocks])
        starts[order] = np.cumsum(counts[order]) - counts[order]
        if any(passed is not None for _, passed in pieces):
            both = zip(blocks, pieces, strict=True)
            passed = [_ranks(counts[features]) if own is None else own for (features, _), (_, own) in both]
            run.passed = np.concatenate(passed)
        run.values = _joined_values(pieces)
    return run


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    singles = values.astype(np.float32)
    return singles if (singles == values).all() else values


def _ranks(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers from 1 to each count, concatenated."""
    return np.arange(1, counts.sum() + 1) - np.repeat(np.cumsum(counts) - counts, counts)


def _joined_values(pieces: list[tuple[NDArray[Any], Any]]) -> NDArray[Any]:
    """Concatenates the pieces' values, freeing each piece once it is copied so that none is held twice."""
    stop = sum(len(values) for values, _ in pieces)
    joined = np.empty(stop, np.result_type(*{values.dtype for values, _ in pieces}))
    while pieces:
        values = pieces.pop()[0]
        joined[stop - len(values) : stop] = values
        stop -= len(values)
    return joined


class Runs:
    """The runs of one worker's batches. They wait on disk, unless the data is in memory."""

    def __init__(self, file: CacheFile | None) -> None:
        self.file = file
        self._runs: list[Any] = []  # with a file, each has its arrays' places in place of the arrays

    def add(self, run: Run) -> None:
        file = self.file
        self._runs.append({name: file.append(array) if file else array for name, array in vars(run).items()})

    def __iter__(self) -> Iterator[Run]:
        if (file := self.file) is None:
            yield from (Run(**arrays) for arrays in self._runs)
            return
        for places in self._runs:
            file.check_all(only_if_changed=True)
            # A search touches little of these two arrays, so they are mapped and not read.
            mapped = {name: file.view(places[name]) for name in ("values", "passed")}
            yield Run(**mapped, **{name: file.read(at) for name, at in places.items() if name not in mapped})
            file.release()

    def close(self) -> None:
        """Checks that what was read from the file was sound, and frees the disk."""
        if self.file:
            with closing(self.file):
                self.file.check_all()


def sorted_runs(
    tables: Tables, weights: NDArray[np.float64] | None, n_threads: int, comm: Communicator
) -> Runs:
    """Sorts each batch into a run. Either all workers must have weights, or none."""
    exponent = 0
    if weights is not None:
        counts, largest = zip(*comm.allgather((len(weights), float(weights.max(initial=0)))), strict=True)
        exponent = weight_exponent(sum(counts), max(largest))
    runs = Runs(None if tables.features.in_memory else CacheFile(source_of(tables.features).directory))
    with runs.file.closing_on_error() if runs.file else nullcontext(), writing_behind() as later:
        for rows, table in tables:
            own = None if weights is None else integer_weights(weights[rows], exponent)
            later(runs.add, sorted_run(table, tables.schema, own, n_threads))
            del table
    if runs.file:
        runs.file.seal()
    return runs


PIECES = 16  # a bucket is split into this many
MOST_SPLITS = 1 << 15  # roughly the most buckets split in one pass; it bounds the memory on wide data


class _Buckets(NamedTuple):
    """Ranges of values with their weights, in order of feature and then of value."""

    feature: NDArray[np.int64]
    weight: NDArray[np.int64]
    least: NDArray[np.float64]
    greatest: NDArray[np.float64]


def merged_cuts(runs: Iterable[Run], schema: Schema, max_bin: int, comm: Communicator = LOCAL) -> Cuts:
    """Finds the cuts from all the workers' runs. It makes a few passes over `runs`, holding one run at a time."""
    totals = np.zeros(2 * schema.n_features + 1, np.int64)
    for run in runs:
        totals += np.concatenate([run.counts, run.has_missing, run.total_weight])
    counts, has_missing, total_weight = np.split(comm.allreduce_sum(totals), [schema.n_features, -1])
    job = _BucketCuts(
        max_bin=max_bin,
        total_weight=int(total_weight[0]),
        n_edges=np.zeros(schema.n_features, np.int64),
        precise=np.zeros(schema.n_features, np.uint8),
        filled=np.zeros(schema.n_features),
    )
    found = [_cut(job, features, runs, comm) for features in _feature_sets(counts, max_bin)]
    lower_bounds = np.zeros(schema.n_features + job.n_edges.sum())
    lower_bounds[np.repeat(counts > 0, job.n_edges + 1)] = np.concatenate([[], *found])
    bins = bins_from_lower_bounds(lower_bounds, job.n_edges, job.precise, job.filled, schema, max_bin)
    return Cuts(bins, (has_missing > 0).astype(np.uint8))


def _feature_sets(counts: NDArray[np.int64], max_bin: int) -> Iterator[NDArray[np.int64]]:
    features = np.flatnonzero(counts)
    turns = np.cumsum(np.minimum(counts[features] // 2 + 1, max_bin)) // MOST_SPLITS
    return filter(len, np.split(features, np.flatnonzero(np.diff(turns)) + 1))


def _cut(
    job: "_BucketCuts", features: NDArray[np.int64], runs: Iterable[Run], comm: Communicator
) -> NDArray[np.float64]:
    """Splits these features' buckets until their cuts are exact, and returns the value that opens each bin."""
    _, buckets = _survey(features, np.tile([-np.inf, np.inf], (len(features), 1)), runs, comm)
    while True:
        size = len(buckets.feature)
        job.set_fields(
            **buckets._asdict(),
            starts=np.append(np.searchsorted(buckets.feature, features), size),
            lower_bounds=buckets.least.copy(),
            scratch=np.empty((2, size), np.int64),
            ends_bin=np.zeros(size, np.uint8),
        )
        _cut_buckets(job)
        rough = np.flatnonzero((job.ends_bin != 0) & (buckets.least != buckets.greatest))
        if not len(rough):
            places = np.arange(size) - np.repeat(job.starts[:-1], np.diff(job.starts))
            return job.lower_bounds[places <= job.n_edges[buckets.feature]]
        pivots = _pivots(buckets.least[rough], buckets.greatest[rough])
        n_pieces, pieces = _survey(buckets.feature[rough], pivots, runs, comm)
        copies, split = np.ones(size, np.int64), np.zeros(size, bool)
        copies[rough], split[rough] = n_pieces, True
        buckets = _Buckets._make(np.repeat(field, copies) for field in buckets)
        split = np.repeat(split, copies)
        for field, new in zip(buckets, pieces, strict=True):
            field[split] = new


def _pivots(least: NDArray[np.float64], greatest: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where each bucket's pieces start, and the last one stops.

    Values that round to one float32 are parted only in a bucket that holds nothing else, so that the buckets
    can be cut with or without rounding.
    """
    low, high = least.astype(np.float32), greatest.astype(np.float32)
    inner, fine = float32_boundary(_steps(low, high)), low == high
    inner[fine] = _steps(least[fine], greatest[fine])
    return np.column_stack([least, np.maximum(inner, least[:, None]), np.nextafter(greatest, np.inf)])


def _steps(low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    """Numbers from `low` to `high`, evenly spaced in their bits, so that a few splits narrow any range to one value."""
    bits = np.dtype(f"i{low.itemsize}")
    first, last = (np.abs(end).view(bits) * np.sign(end).astype(np.int64) for end in (low, high))
    back = (last - first)[:, None] * (np.arange(PIECES - 2, -1, -1) / (PIECES - 1))
    keys = last[:, None] - back.astype(np.int64)
    return np.abs(keys).astype(bits).view(low.dtype) * np.sign(keys).astype(low.dtype)


class _RangeSurvey(Struct):
    features: I64
    pivots: F64x2  # a row for each of `features`
    # Results, for each range between two pivots:
    weight: I64x2
    least: F64x2
    greatest: F64x2
    # The run:
    singles: F32
    doubles: F64
    passed: I64
    starts: I64
    counts: I64


def _survey(
    features: NDArray[np.int64], pivots: NDArray[np.float64], runs: Iterable[Run], comm: Communicator
) -> tuple[NDArray[np.int64], _Buckets]:
    """Weighs the ranges between pivots, over all runs. Returns each row's count of occupied ones, and their buckets."""
    shape = len(features), pivots.shape[1] - 1
    found = np.zeros(shape, np.int64), np.full(shape, np.inf), np.full(shape, -np.inf)
    for run in runs:
        job = _RangeSurvey(weight=found[0], least=found[1], greatest=found[2])
        job.set_fields(features=features, pivots=pivots)
        job.set_fields(passed=run.passed, starts=run.starts, counts=run.counts)
        job.set_fields(**{"singles" if run.values.dtype == np.float32 else "doubles": run.values})
        _survey_run(job)
    weight, least, greatest = comm.allreduce(
        found, lambda a, b: (a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2]))
    )
    used = weight > 0
    counts = used.sum(axis=1)
    return counts, _Buckets(np.repeat(features, counts), weight[used], least[used], greatest[used])


@kernel
def _survey_run(job: _RangeSurvey) -> None:
    for k in range(len(job.features)):
        start, count = job.starts[job.features[k]], job.counts[job.features[k]]
        if len(job.singles):
            _survey_ranges(job, k, job.singles[start : start + count], start)
        elif count:
            _survey_ranges(job, k, job.doubles[start : start + count], start)


@inline
def _survey_ranges(job: _RangeSurvey, k: int, values: Array, offset: int) -> None:
    pivots = job.pivots[k]
    first = _first_not_below(values, 0, len(values), pivots[0])
    end = _first_not_below(values, first, len(values), pivots[len(pivots) - 1])
    for piece in range(len(pivots) - 1):
        stop = _first_not_below(values, first, end, pivots[piece + 1])
        if stop > first:
            job.weight[k][piece] += _weight_before(job, offset, stop) - _weight_before(job, offset, first)
            job.least[k][piece] = fmin(job.least[k][piece], values[first] + 0.0)  # not -0.0
            job.greatest[k][piece] = fmax(job.greatest[k][piece], values[stop - 1] + 0.0)
        first = stop


@inline
def _first_not_below(values: Array, start: int, stop: int, limit: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < limit:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def _weight_before(job: _RangeSurvey, offset: int, place: int) -> int:
    return job.passed[offset + place - 1] if len(job.passed) and place else place


class _BucketCuts(Struct):
    max_bin: int
    total_weight: int
    # The buckets:
    starts: I64  # each feature's first bucket, then the number of buckets
    feature: I64
    weight: I64
    least: F64
    greatest: F64
    scratch: I64x2
    # Results, by bucket:
    lower_bounds: F64  # starts as `least`
    ends_bin: U8
    # Results, by feature:
    n_edges: I64
    precise: U8
    filled: F64


@kernel
def _cut_buckets(job: _BucketCuts) -> None:
    """Cuts each feature's buckets as if they were values, and marks the buckets that end a bin."""
    cuts = job.scratch[1]
    for k in range(len(job.starts) - 1):
        start, stop = job.starts[k], job.starts[k + 1]
        feature, least, ends_bin = job.feature[start], job.least[start:stop], job.ends_bin[start:stop]
        lower_bounds, weights, present = job.lower_bounds[start:stop], job.scratch[0][start:stop], 0
        copy(weights, job.weight[start:stop])
        for i in range(len(weights)):
            present += weights[i]
        # Whether float32 will do is judged on bins of unrounded values, so those must be exact too.
        for i in range(choose_cuts(weights, job.max_bin, cuts)):
            ends_bin[cuts[i] - 1] = 1
        has_gaps = present < job.total_weight
        n_edges, precise = find_bin_edges(lower_bounds, weights, cuts, job.max_bin, has_gaps)
        job.n_edges[feature], job.precise[feature] = n_edges, precise
        job.filled[feature] = present / job.total_weight
        ends_bin[len(least) - 1], edge = 1, 1
        for i in range(1, len(least)):
            if edge <= n_edges and _as_cut(least[i], precise) == _as_cut(lower_bounds[edge], precise):
                ends_bin[i - 1] = 1
                edge += 1


@inline
def _as_cut(value: float, precise: bool) -> float:
    return value if precise else to_float32(value)
