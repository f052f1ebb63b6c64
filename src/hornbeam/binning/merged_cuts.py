"""The cuts that `find_cuts` gives for the whole data, from any number of batches on any number of workers.

Each batch becomes a *run*: its numeric columns, each sorted, so that any range is quickly weighed. That
is all that `buckets` needs.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.buckets import Ranges, bins_from_buckets
from hornbeam.binning.cuts import (
    Cuts,
    filled_block,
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
from hornbeam.jit.arrays import F32, F64, I64, Array, F64x2, I64x2
from hornbeam.jit.intrinsics import fmax, fmin
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.schema import Schema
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


def merged_cuts(runs: Iterable[Run], schema: Schema, max_bin: int, comm: Communicator = LOCAL) -> Cuts:
    """Finds the cuts from all the workers' runs. It makes a few passes over `runs`, holding one run at a time."""
    totals = np.zeros(2 * schema.n_features + 1, np.int64)
    for run in runs:
        totals += np.concatenate([run.counts, run.has_missing, run.total_weight])
    counts, has_missing, total_weight = np.split(comm.allreduce_sum(totals), [schema.n_features, -1])
    bins = bins_from_buckets(partial(_survey, runs, comm), counts, int(total_weight[0]), schema, max_bin)
    return Cuts(bins, (has_missing > 0).astype(np.uint8))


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
    runs: Iterable[Run], comm: Communicator, features: NDArray[np.int64], pivots: NDArray[np.float64]
) -> Ranges:
    """The `Survey` of all the workers' runs."""
    shape = len(features), pivots.shape[1] - 1
    found = np.zeros(shape, np.int64), np.full(shape, np.inf), np.full(shape, -np.inf)
    for run in runs:
        job = _RangeSurvey(weight=found[0], least=found[1], greatest=found[2])
        job.set_fields(features=features, pivots=pivots)
        job.set_fields(passed=run.passed, starts=run.starts, counts=run.counts)
        job.set_fields(**{"singles" if run.values.dtype == np.float32 else "doubles": run.values})
        _survey_run(job)
    return comm.allreduce(found, lambda a, b: (a[0] + b[0], np.minimum(a[1], b[1]), np.maximum(a[2], b[2])))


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
