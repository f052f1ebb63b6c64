"""Metrics for censored times."""

from functools import cache

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import I64, Array, F64x2
from hornbeam.jit.intrinsics import fmax, imin, local_f64
from hornbeam.jit.kernel import Kernel, kernel
from hornbeam.metrics.base import Metric, Scorer, outputs_of
from hornbeam.numerics.exact_sum import TALLY, add_terms, total
from hornbeam.numerics.exp_log import exp, log, log_of
from hornbeam.objectives import labels, links
from hornbeam.objectives.averages import Average, Terms, average_kernel
from hornbeam.objectives.rows import TILE, weighted
from hornbeam.objectives.statistics import exact_sum
from hornbeam.objectives.survival import EVENT, RiskSets, checked_bounds, interval_of, weight_at
from hornbeam.parallel.communicator import LOCAL, Communicator
from hornbeam.parallel.thread_pool import ThreadPool


class _PartialLikelihood(RiskSets):
    tally: I64


@kernel
def _partial_likelihood(job: _PartialLikelihood) -> None:
    terms = local_f64(TILE)
    for start in range(0, len(job.order), TILE):
        count = imin(TILE, len(job.order) - start)
        for i in range(count):
            terms[i] = job.top - job.margins[job.order[start + i]]
        for i in range(count):
            events = weight_at(job, start + i) * (job.flags[start + i] & EVENT)
            terms[i] = weighted(terms[i] + log(job.at_risk[start + i]), events)
        add_terms(job.tally, terms[:count])


class CoxNloglik(Metric):
    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        job = _PartialLikelihood(tally=np.zeros(TALLY, np.int64))
        label = self.single_labels(info, n_rows, labels.FINITE, comm)
        job.arrange(label, labels.row_weights(info, n_rows), pool, comm)
        events = float(exact_sum(job.flags & EVENT, LOCAL, job.weight if len(job.weight) else None)) or np.nan

        def score(margins: Array) -> float:
            logs = margins if self.link is links.LOG else log_of(outputs_of(self.link, margins, pool))
            job.sum_risks(logs.reshape(n_rows))
            job.tally.fill(0)
            _partial_likelihood(job)
            return float(total(job.tally)) / events

        return score


class _OfIntervals(Metric):
    def terms(self) -> Kernel:
        raise NotImplementedError

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        self.require_outputs(self.objective.n_outputs(1), 1)
        lower, upper = checked_bounds(info, n_rows, self.user, comm)
        weight = labels.row_weights(info, n_rows)
        average = Average(self.terms(), self.link, lower, weight, (1, 1, 1), pool, comm)
        average.job.upper, average.job.parameter = upper, self.params.aft_loss_distribution_scale
        return lambda margins: average(margins)[0]


@cache
def aft_loss_of(noise: str) -> Kernel:
    interval = interval_of(noise)

    @average_kernel
    def aft_loss(job: Terms, outputs: F64x2, column: int, at: int, row: int, lower: float) -> float:
        return -log(fmax(interval(outputs[0][at], lower, job.upper[row], job.parameter)[0], 1e-12))

    return aft_loss


class AftNloglik(_OfIntervals):
    def terms(self) -> Kernel:
        return aft_loss_of(self.params.aft_loss_distribution)


@average_kernel
def _inside(job: Terms, outputs: F64x2, column: int, at: int, row: int, lower: float) -> float:
    time = exp(outputs[0][at])
    return 1.0 if (lower <= time) & (time <= job.upper[row]) else 0.0


class IntervalAccuracy(_OfIntervals):
    maximised = True

    def terms(self) -> Kernel:
        return _inside
