"""Weighted quantiles by selection: the least value at which the weight so far reaches a share of the whole."""

import numpy as np

from hornbeam.jit.arrays import F64, I32, I64, Array, F64x2
from hornbeam.jit.intrinsics import copy, fmax, fmin, imin, mix
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import ceil_div
from hornbeam.parallel.thread_pool import ThreadPool

TASK_ROWS = 1024


@inline
def _select(values: F64, weights: F64, level: float) -> float:
    """One weighted quantile, by branch-free quickselect. It overwrites both arrays, which must not be empty."""
    count, wanted, passed = len(values), 0.0, 0.0
    for i in range(count):
        wanted += weights[i]
    wanted *= level
    while True:
        pivot = values[((mix(count, 0) & 0xFFFFFFFF) * count) >> 32]
        below, equal, n_below = 0.0, 0.0, 0
        for i in range(count):
            below += weights[i] * (values[i] < pivot)
            equal += weights[i] * (values[i] == pivot)
            n_below += values[i] < pivot
        side = -1.0
        if n_below == 0 or passed + below < wanted:
            side, passed = 1.0, passed + below + equal
            if passed >= wanted:
                return pivot
        n_kept = 0
        for i in range(count):
            value = values[i]
            values[n_kept], weights[n_kept] = value, weights[i]
            n_kept += side * value > side * pivot
        if n_kept == 0:
            return pivot
        count = n_kept


class GroupQuantiles(Struct):
    """Finds a quantile for each group of rows, such as a leaf's. It reuses its memory from call to call."""

    values: F64
    weights: F64
    groups: I32
    level: float
    reach: float
    ends: I64  # by group: where its next row goes, and in the end where its rows stop
    listed: F64x2  # (value or weight, place)
    results: F64
    shifts: F64x2  # (group, weighted sum or weight)

    def __init__(self, n_rows: int, pool: ThreadPool) -> None:
        super().__init__(listed=np.empty((2, n_rows + 1)))
        self._pool = pool

    def find(self, values: Array, weights: Array, groups: Array, counts: Array, level: float) -> Array:
        """Each group's quantile at `level`, or 0 if it is empty. `counts` gives its rows of weight above 0."""
        self.values, self.weights, self.groups, self.level = values, weights, groups, level
        self.ends, self.results = np.cumsum(counts) - counts, np.zeros(len(counts))
        _list_by_group(self)
        if len(values) < 8 * TASK_ROWS:
            _select_in_all(self)
        else:
            self._pool.run(_select_in_one, self, len(counts))
        return self.results

    def shift_by_clipped_mean(self, reach: float) -> Array:
        """Huber's leaf step: the last quantiles, plus each group's mean deviation from them, clipped to `reach`."""
        self.reach, self.shifts = reach, np.zeros((len(self.results), 2))
        _shift(self)
        return self.results


@kernel
def _list_by_group(job: GroupQuantiles) -> None:
    values, weights = job.listed[0], job.listed[1]
    for row in range(len(job.values)):
        group, counted = job.groups[row], job.weights[row] > 0.0
        place = job.ends[group] if counted else len(values) - 1
        values[place], weights[place] = job.values[row], job.weights[row]
        job.ends[group] += counted


@inline
def _select_in(job: GroupQuantiles, group: int) -> None:
    start, stop = job.ends[group - 1] if group else 0, job.ends[group]
    if stop > start:
        job.results[group] = _select(job.listed[0][start:stop], job.listed[1][start:stop], job.level)


@kernel
def _select_in_one(job: GroupQuantiles, group: int) -> None:
    _select_in(job, group)


@kernel
def _select_in_all(job: GroupQuantiles) -> None:
    for group in range(len(job.ends)):
        _select_in(job, group)


@kernel
def _shift(job: GroupQuantiles) -> None:
    for row in range(len(job.values)):
        group, weight = job.groups[row], job.weights[row]
        deviation = job.values[row] - job.results[group]
        job.shifts[group][0] += weight * fmin(fmax(deviation, -job.reach), job.reach)
        job.shifts[group][1] += weight
    for group in range(len(job.results)):
        if job.shifts[group][1] > 0.0:
            job.results[group] += job.shifts[group][0] / job.shifts[group][1]


class _RowMedians(Struct):
    values: F64x2
    weights: F64
    scratch: F64x2  # (2 * thread + {0: values, 1: weights}, column)
    results: F64


def row_medians(values: Array, weights: Array, pool: ThreadPool) -> Array:
    """The weighted median of each row's first `len(weights)` values."""
    scratch = np.empty((2 * pool.size, len(weights) + 16))
    job = _RowMedians(values=values, weights=weights, scratch=scratch, results=np.empty(len(values)))
    pool.run(_median_of_rows, job, ceil_div(len(values), TASK_ROWS))
    return job.results


@kernel
def _median_of_rows(job: _RowMedians, task: int, thread: int) -> None:
    count = len(job.weights)
    values, weights = job.scratch[2 * thread][:count], job.scratch[2 * thread + 1][:count]
    for row in range(task * TASK_ROWS, imin((task + 1) * TASK_ROWS, len(job.results))):
        copy(values, job.values[row][:count])
        copy(weights, job.weights)
        job.results[row] = _select(values, weights, 0.5)
