"""The cuts that `find_cuts` gives, from values on a GPU.

Nothing is sorted. Each `Survey` that `buckets` asks for is one pass over the values.
"""

from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.buckets import Ranges, bins_from_buckets
from hornbeam.binning.cuts import Cuts, integer_weights
from hornbeam.cuda.arrays import OnDevice, uploaded, zeros
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import (
    across_block,
    across_grid,
    add_in_halves,
    add_to,
    barrier,
    block_index,
    lower_to,
    raise_to,
    share_of,
    shared_f64,
    shared_i64,
    shared_u32,
)
from hornbeam.cuda.kernel import cuda_kernel, in_blocks_of
from hornbeam.data.cuda_columns import Chunk, value_at
from hornbeam.jit.arrays import F64, I64, U8, Array, I64x2, Of
from hornbeam.jit.intrinsics import choose
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
from hornbeam.numerics.integers import ceil_div
from hornbeam.numerics.sorting import LARGEST_KEY, sort_key

PIVOT_BYTES = (
    32  # in shared memory: the pivot, and the weight, least and greatest of the range that it starts
)
WEIGHT, LEAST, GREATEST = range(3)
# Some consecutive pivots of one feature, which a block holds in its shared memory.
TASK = np.dtype([("feature", np.int64), ("start", np.int64), ("stop", np.int64)])


def cuda_cuts(
    gpu: Gpu, chunks: list[Chunk], schema: Schema, weights: NDArray[np.float64] | None, max_bin: int
) -> Cuts:
    """Finds each feature's bins from all the rows' chunks."""
    n_rows = sum(chunk.n_rows for chunk in chunks)
    whole = np.empty(0, np.int64) if weights is None else integer_weights(weights)
    row_weights = uploaded(gpu, whole)
    has_value, has_missing = (zeros(gpu, schema.n_features, np.uint8) for _ in range(2))
    job = _Presence(row_weights=row_weights, has_value=has_value, has_missing=has_missing)
    for job.chunk in chunks:
        _find_presence.run_over(gpu, job, job.chunk.n_rows)
    counts = np.asarray(has_value).astype(np.int64) * n_rows
    counts[list(schema.categories)] = 0
    survey, total = (
        partial(_survey, gpu, chunks, row_weights),
        n_rows if weights is None else int(whole.sum()),
    )
    return Cuts(bins_from_buckets(survey, counts, total, schema, max_bin), np.asarray(has_missing))


class _WeightedChunk(Struct):
    chunk: Chunk
    row_weights: I64  # of all the chunks' rows; empty if all are 1


class _Presence(_WeightedChunk):
    has_value: U8  # by feature, in a row of some weight
    has_missing: U8  # by feature, in any row


@inline
def _weight_of(job: _WeightedChunk, row: int) -> int:
    return job.row_weights[job.chunk.first_row + row] if len(job.row_weights) else 1


@cuda_kernel
def _find_presence(job: _Presence) -> None:
    for feature in range(len(job.has_value)):
        present = missing = False
        for row in across_grid(job.chunk.n_rows):
            value = value_at(job.chunk, feature, row)
            present |= (value == value) & (_weight_of(job, row) > 0)
            missing |= value != value
        if present and not job.has_value[feature]:
            job.has_value[feature] = 1
        if missing and not job.has_missing[feature]:
            job.has_missing[feature] = 1


class _RangeSurvey(_WeightedChunk):
    tasks: Annotated[Array, Of(TASK)]
    n_shares: int  # the blocks that divide the rows of each task
    pivots: F64
    found: I64x2  # (WEIGHT, LEAST or GREATEST, pivot); the last two are values' sort keys


def _survey(
    gpu: Gpu,
    chunks: list[Chunk],
    row_weights: OnDevice,
    features: NDArray[np.int64],
    pivots: NDArray[np.float64],
) -> Ranges:
    """The `Survey` of the chunks. A row's last pivot starts the gap up to the next row, which is dropped."""
    width = pivots.shape[1]
    most_rows = gpu.shared_bytes // 2 // (PIVOT_BYTES * width)  # so that a processor holds two blocks
    places = np.arange(len(features)) - np.searchsorted(features, features)
    starts = np.flatnonzero(places % most_rows == 0)
    tasks = np.empty(len(starts), TASK)
    tasks["feature"], tasks["start"] = features[starts], starts * width
    tasks["stop"] = np.append(starts[1:], len(features)) * width
    found = uploaded(gpu, np.repeat([[0], [LARGEST_KEY], [-LARGEST_KEY]], pivots.size, axis=1))
    job = _RangeSurvey(row_weights=row_weights, tasks=tasks, pivots=pivots.reshape(-1), found=found)
    job.n_shares = ceil_div(4 * gpu.n_processors, len(tasks))
    for job.chunk in chunks:
        _survey_chunk.run(gpu, job, len(tasks) * job.n_shares, most_rows * width * PIVOT_BYTES)
    weight, *keys = np.asarray(found).reshape(3, *pivots.shape)[:, :, :-1]
    least, greatest = (np.copysign(np.abs(each).view(np.float64), each) for each in keys)
    return weight, least, greatest


@in_blocks_of(1024)
def _survey_chunk(job: _RangeSurvey) -> None:
    task = job.tasks[block_index() // job.n_shares]
    count = task.stop - task.start
    pivots, weights = shared_f64(0, count), shared_i64(8 * count, count)
    least, greatest = shared_i64(16 * count, count), shared_i64(24 * count, count)
    for k in across_block(0, count):
        pivots[k], weights[k], least[k], greatest[k] = (
            job.pivots[task.start + k],
            0,
            LARGEST_KEY,
            -LARGEST_KEY,
        )
    barrier()
    first, stop = share_of(job.chunk.n_rows, block_index() % job.n_shares, job.n_shares)
    feature, lowest, highest = task.feature, pivots[0], pivots[count - 1]
    for row in across_block(first, stop):
        value, weight = value_at(job.chunk, feature, row), _weight_of(job, row)
        if weight > 0 and lowest <= value < highest:
            k, key = _last_not_above(pivots, value), sort_key(value)
            add_in_halves(shared_u32(8 * count, 2 * count), 2 * k, 2 * k + 1, weight)
            if key < least[k]:
                lower_to(least, k, key)
            if key > greatest[k]:
                raise_to(greatest, k, key)
    barrier()
    for k in across_block(0, count):
        if weights[k]:
            add_to(job.found[WEIGHT], task.start + k, weights[k])
            lower_to(job.found[LEAST], task.start + k, least[k])
            raise_to(job.found[GREATEST], task.start + k, greatest[k])


@inline
def _last_not_above(pivots: F64, value: float) -> int:
    start, count = 0, len(pivots)
    while count > 1:
        start = choose(pivots[start + (count >> 1)] <= value, start + (count >> 1), start)
        count -= count >> 1
    return start
