"""The cuts that `find_cuts` gives, for data that is not at hand but whose ranges can be weighed.

A feature's values are known only as *buckets*: ranges, each with its least value, greatest value and weight.
Cutting buckets as if they were values gives the true cuts once the last bucket of every bin holds a single
value, for then each heavy value stands alone and each share ends where it should. So those buckets are split,
for many features at once, until none is left to split.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import Bins
from hornbeam.binning.cuts import (
    bins_from_lower_bounds,
    choose_cuts,
    find_bin_edges,
)
from hornbeam.jit.arrays import F64, I64, U8, I64x2
from hornbeam.jit.intrinsics import copy, to_float32
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.model.tree import float32_boundary

PIECES = 16  # a bucket is split into this many
MOST_SPLITS = 1 << 15  # roughly the most buckets split in one pass; it bounds the memory on wide data

# The weight, the least value and the greatest value of each range.
Ranges = tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]
# It takes features and a row of ascending pivots for each, and weighs the ranges from each pivot up to the next.
# The rows are in order of feature and then of value.
Survey = Callable[[NDArray[np.int64], NDArray[np.float64]], Ranges]


class _Buckets(NamedTuple):
    """Ranges of values with their weights, in order of feature and then of value."""

    feature: NDArray[np.int64]
    weight: NDArray[np.int64]
    least: NDArray[np.float64]
    greatest: NDArray[np.float64]


def bins_from_buckets(
    survey: Survey, counts: NDArray[np.int64], total_weight: int, schema: Schema, max_bin: int
) -> Bins:
    """Every feature's bins. `counts` bounds each one's number of values, and is 0 just where there are none."""
    job = _BucketCuts(
        max_bin=max_bin,
        total_weight=total_weight,
        n_edges=np.zeros(schema.n_features, np.int64),
        precise=np.zeros(schema.n_features, np.uint8),
        filled=np.zeros(schema.n_features),
    )
    found = [_cut(job, features, survey) for features in _feature_sets(counts, max_bin)]
    lower_bounds = np.zeros(schema.n_features + job.n_edges.sum())
    lower_bounds[np.repeat(counts > 0, job.n_edges + 1)] = np.concatenate([[], *found])
    return bins_from_lower_bounds(lower_bounds, job.n_edges, job.precise, job.filled, schema, max_bin)


def _feature_sets(counts: NDArray[np.int64], max_bin: int) -> Iterator[NDArray[np.int64]]:
    features = np.flatnonzero(counts)
    turns = np.cumsum(np.minimum(counts[features] // 2 + 1, max_bin)) // MOST_SPLITS
    return filter(len, np.split(features, np.flatnonzero(np.diff(turns)) + 1))


def _cut(job: _BucketCuts, features: NDArray[np.int64], survey: Survey) -> NDArray[np.float64]:
    """Splits these features' buckets until their cuts are exact, and returns the value that opens each bin."""
    _, buckets = _occupied(survey, features, np.tile([-np.inf, np.inf], (len(features), 1)))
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
        n_pieces, pieces = _occupied(survey, buckets.feature[rough], pivots)
        copies, split = np.ones(size, np.int64), np.zeros(size, bool)
        copies[rough], split[rough] = n_pieces, True
        buckets = _Buckets._make(np.repeat(field, copies) for field in buckets)
        split = np.repeat(split, copies)
        for field, new in zip(buckets, pieces, strict=True):
            field[split] = new


def _occupied(
    survey: Survey, features: NDArray[np.int64], pivots: NDArray[np.float64]
) -> tuple[NDArray[np.int64], _Buckets]:
    """How many of each row's ranges hold values, and the buckets that those make."""
    weight, least, greatest = survey(features, pivots)
    used = weight > 0
    counts = used.sum(axis=1)
    return counts, _Buckets(np.repeat(features, counts), weight[used], least[used], greatest[used])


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
