"""The row loop that all row-wise losses share. `gradient_kernel` compiles a loss's formula into it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.external.cache_file import file_of
from hornbeam.jit.arrays import F64, Array, F32x2, F64x2, F64x3
from hornbeam.jit.intrinsics import imax, imin, interleave, local_f64
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.jit.struct import Struct
from hornbeam.parallel.thread_pool import ThreadPool

TILE = 256
LEAST_TASK = 4096  # rows times outputs; fewer are not worth another thread
_ONES = np.ones(TILE)


class LabelledRows(Struct):
    """A worker's rows, as losses and metrics read them."""

    margins: F64x2  # (outputs, rows)
    label: F64  # (rows, label_width), flattened
    label_width: int
    weight: F64  # empty if all are 1
    ones: F64
    n_tasks: int
    window: int  # labels on disk are read in `n_windows` windows, each of `n_tasks` tasks
    n_windows: int
    upper: F64  # the upper bounds, if labels are intervals
    per_output: F64  # a constant for each output: a quantile's or expectile's level, a cap or a floor
    parameter: float  # the loss's parameter, such as Tweedie's power

    def hold(self, label: Array, weight: Array | None, n_outputs: int, pool: ThreadPool) -> None:
        self.label, self.label_width = np.ascontiguousarray(label).reshape(-1), label.shape[1]
        self.parameter = np.nan  # so that a loss which reads it without setting it fails at once
        self.ones, self.n_tasks = _ONES, count_tasks(len(label) * n_outputs, pool)
        if weight is not None:
            self.weight = weight
        self.expected, self.label_file = (n_outputs, len(label)), file_of(label)

    def run(self, row_loop: Kernel, pool: ThreadPool) -> None:
        if self.label_file is None:
            return pool.run(row_loop, self, self.n_tasks)
        self.n_windows = self.label_file.n_windows
        for self.window in self.label_file.sweep():  # noqa: B020
            pool.run(row_loop, self, self.n_tasks)
        self.window = self.n_windows = 0

    def point_at(self, margins: Array) -> None:
        if margins is not self.margins:
            if margins.shape != self.expected:
                raise XGBoostError(
                    f"The model has {len(margins)} output(s) for {margins.shape[-1]} rows, but the labels call for "
                    f"{self.expected[0]} for {self.expected[1]}. Give labels with the columns used in training."
                )
            self.margins = margins


class GradientJob(LabelledRows):
    out: F32x2  # (outputs, 2 * rows): gradients and hessians, interleaved
    positive_weight: float  # multiplies the weight where the label is 1
    scales: F64  # one per output, for losses that follow the size of the residuals

    def write_to(self, out: Array) -> None:
        if out is not self.out:
            if out.shape != (self.expected[0], 2 * self.expected[1]):
                raise ValueError(f"gradients of shape {out.shape} do not fit margins of {self.expected}")
            self.out = out


class TiledGradientJob(GradientJob):
    tiles: F64x3  # (threads, outputs, TILE) of scratch, for losses that tie the outputs together


def count_tasks(cells: int, pool: ThreadPool) -> int:
    """How many tasks to divide the work into. Each thread gets a few, so that others can relieve a late one."""
    most = min(cells // LEAST_TASK, 4 * pool.size) if pool.size > 1 else 1
    return most - most % pool.size if most > pool.size else max(most, 1)


@inline
def rows_of(job: LabelledRows, task: int) -> tuple[int, int]:
    n_rows, n_shares = len(job.margins[0]), job.n_tasks * imax(job.n_windows, 1)
    share = job.window * job.n_tasks + task
    return n_rows * share // n_shares, n_rows * (share + 1) // n_shares


@inline
def labels_of(job: LabelledRows, output: int, start: int, count: int, scratch: F64) -> F64:
    """One output's labels for a tile of rows. A single column of labels serves every output."""
    if job.label_width == 1:
        return job.label[start : start + count]
    for i in range(count):
        scratch[i] = job.label[(start + i) * job.label_width + output]
    return scratch


@inline
def weights_of(job: LabelledRows, start: int) -> F64:
    return job.weight[start:] if len(job.weight) else job.ones


@inline
def weighted(value: float, weight: float) -> float:
    """The value times the weight. A weight of zero gives zero, even if the value is infinite."""
    return value * weight if weight > 0.0 else 0.0


Derivatives = Callable[[GradientJob, int, int, float, float], tuple[float, float]]


def tile_kernel(tile: Callable[[Any, int, int, int], None]) -> Kernel:
    """Wraps `tile(job, start, count, thread)`, which writes the gradients of up to TILE rows, in the row loop."""
    inline(tile)

    def gradients(job: GradientJob, task: int, thread: int) -> None:
        first, end = rows_of(job, task)
        for start in range(first, end, TILE):
            tile(job, start, imin(TILE, end - start), thread)

    return Kernel(gradients, tile.__annotations__["job"])


def gradient_kernel(derivatives: Derivatives) -> Kernel:
    """Wraps `derivatives(job, output, row, margin, label) -> (gradient, hessian)` in the row loop."""
    inline(derivatives)

    @tile_kernel
    def tile(job: GradientJob, start: int, count: int, thread: int) -> None:
        weights, scratch = weights_of(job, start), local_f64(TILE)
        for output in range(len(job.margins)):
            labels = labels_of(job, output, start, count, scratch)
            margins, out = job.margins[output][start:], job.out[output][2 * start :]
            for i in range(count):
                grad, hess = derivatives(job, output, start + i, margins[i], labels[i])
                weight = weights[i] * (job.positive_weight if labels[i] == 1.0 else 1.0)
                out[2 * i], out[2 * i + 1] = weighted(grad, weight), weighted(hess, weight)
                interleave(4)

    return tile
