"""Weighted means of a per-row term, which metrics and robust losses compute every round."""

from collections.abc import Callable

import numpy as np

from hornbeam.jit.arrays import Array, F64x2, I64x3
from hornbeam.jit.intrinsics import call_kernel, imin, interleave, local_f64
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.numerics.exact_sum import TALLY, add_terms, total_over
from hornbeam.objectives import statistics
from hornbeam.objectives.links import Link, Outputs
from hornbeam.objectives.rows import TILE, labels_of, rows_of, weighted, weights_of
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool


class Terms(Outputs):
    link: int  # the address of the link's kernel, or 0 for the identity
    n_columns: int  # terms per row
    tallies: I64x3  # (threads, 1 or n_columns, TALLY)


Term = Callable[[Terms, F64x2, int, int, int, float], float]


def average_kernel(term: Term) -> Kernel:
    """Wraps `term(job, outputs, column, at, row, label)` in the row loop. The prediction is `outputs[column][at]`."""
    inline(term)

    @kernel
    def average(job: Terms, task: int, thread: int) -> None:
        first, end = rows_of(job, task)
        scratch, terms, tallies = local_f64(TILE), local_f64(TILE), job.tallies[thread]
        for start in range(first, end, TILE):
            count, weights = imin(TILE, end - start), weights_of(job, start)
            outputs, offset = job.margins, start
            if job.link:
                call_kernel(job.link, job, start, thread)
                outputs, offset = job.tiles[thread], 0
            for column in range(job.n_columns):
                labels = labels_of(job, column, start, count, scratch)
                for i in range(count):
                    value = term(job, outputs, column, offset + i, start + i, labels[i])
                    terms[i] = weighted(value, weights[i])
                    interleave(4)
                add_terms(tallies[imin(column, len(tallies) - 1)], terms[:count])

    return average


class Average:
    """The weighted mean of a term over the rows of all workers: one for all columns, or one for each."""

    def __init__(
        self,
        terms: Kernel,
        link: Link,
        label: Array,
        weight: Array | None,
        shape: tuple[int, int, int],
        pool: ThreadPool,
        comm: Communicator,
    ) -> None:
        """`shape` is the number of outputs, of terms per row, and of means."""
        n_outputs, n_columns, n_means = shape
        self.terms, self.pool, self.comm = terms, pool, comm
        self.job = job = Terms(n_columns=n_columns)
        job.hold(label, weight, n_outputs, pool)
        n_threads = pool.size if job.n_tasks > 1 else 1
        job.tallies = np.zeros((n_threads, n_means, TALLY), np.int64)
        if link.fill:
            job.link, job.tiles = link.fill.address, np.empty((n_threads, n_outputs, TILE))
        self.mass = statistics.total_weight(len(label), weight, comm) * (n_columns // n_means) or np.nan

    def __call__(self, margins: Array) -> list[float]:
        job = self.job
        job.point_at(margins)
        tallies = job.tallies
        tallies.fill(0)
        job.run(self.terms, self.pool)
        merged = self.comm.allreduce_sum(tallies[0] if len(tallies) == 1 else np.add.reduce(tallies))
        return [total_over(tally, self.mass) for tally in merged]
