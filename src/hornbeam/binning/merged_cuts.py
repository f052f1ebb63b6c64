"""The cuts that `find_cuts` gives for the whole data, from sorted runs on any number of workers.

A feature's values are known only as *buckets*: ranges, each with its least value, greatest value and weight.
Cutting buckets as if they were values gives the true cuts once the last bucket of every bin holds a single
value, for then each heavy value stands alone and each share ends where it should. So those buckets are split,
for many features at once, until none is left to split.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.cuts import Cuts, bins_from_lower_bounds
from hornbeam.binning.quantiles import choose_cuts, find_bin_edges
from hornbeam.binning.runs import Run
from hornbeam.jit.arrays import F32, F64, I64, U8, Array, F64x2, I64x2
from hornbeam.jit.intrinsics import copy, fmax, fmin, to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import float32_boundary
from hornbeam.parallel.communicator import LOCAL, Communicator

PIECES = 16  # that a bucket is split into
MOST_SPLITS = 1 << 15  # in one exchange, roughly; it bounds the memory, however many features there are


class _Buckets(NamedTuple):
    """In order of feature, then of value."""

    feature: NDArray[np.int64]
    weight: NDArray[np.int64]
    least: NDArray[np.float64]
    greatest: NDArray[np.float64]


def merged_cuts(runs: Iterable[Run], schema: Schema, max_bin: int, comm: Communicator = LOCAL) -> Cuts:
    """`runs` is walked a few times and one run is held at a time, so it may map each from disk on demand."""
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
    """The values that open these features' bins."""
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
    """Numbers up to `high`, evenly spaced in their bits, so that any range shrinks to one in a few turns."""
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
    """How many of each row's ranges hold any value, and their buckets."""
    shape = len(features), pivots.shape[1] - 1
    found = np.zeros(shape, np.int64), np.full(shape, np.inf), np.full(shape, -np.inf)
    for run in runs:
        job = _RangeSurvey(
            features=features, pivots=pivots, weight=found[0], least=found[1], greatest=found[2]
        )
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
    starts: I64  # of each feature's, then their number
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
    cuts = job.scratch[1]
    for k in range(len(job.starts) - 1):
        start, stop = job.starts[k], job.starts[k + 1]
        feature, least, ends_bin = job.feature[start], job.least[start:stop], job.ends_bin[start:stop]
        lower_bounds, weights, present = job.lower_bounds[start:stop], job.scratch[0][start:stop], 0
        copy(weights, job.weight[start:stop])
        for i in range(len(weights)):
            present += weights[i]
        # Whether float32 will do is judged on bins of unrounded values, so those must be true too.
        for i in range(choose_cuts(weights, job.max_bin, cuts)):
            ends_bin[cuts[i] - 1] = 1
        n_edges, precise = find_bin_edges(
            lower_bounds, weights, cuts, job.max_bin, present < job.total_weight
        )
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
