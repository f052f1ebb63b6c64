"""Cox's proportional hazards. A label is a time, and one of 0 or less means censored at minus that time."""

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import F64, I64, U8, Array
from hornbeam.jit.intrinsics import fmin, imin, local_f64
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import exp
from hornbeam.objectives import links
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import TILE, GradientJob, count_tasks, rows_of, weighted, weights_of
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool

EVENT, TIED = 1, 2  # a row's flags; TIED means that the one before has the same time


class RiskSets(Struct):
    """The rows of all workers by time. Only their labels, weights and margins travel."""

    order: I64  # the row at each place
    flags: U8  # by place, like the arrays below
    weight: F64  # empty if all are 1
    at_risk: F64  # the weighted sum of exp(margin - top) over the rows of this time or later
    margins: F64  # by row
    top: float  # the greatest margin
    n_tasks: int

    def arrange(self, label: Array, weight: Array | None, pool: ThreadPool, comm: Communicator) -> None:
        self.pool, self.comm = pool, comm
        whole = comm.allgather_rows(label[:, 0])
        self.order = np.argsort(np.abs(whole), kind="stable")
        whole = whole[self.order]
        self.flags = (whole > 0).astype(np.uint8)
        self.flags[1:][np.abs(whole[:-1]) == np.abs(whole[1:])] |= TIED
        self.weight = np.empty(0)
        if any(comm.allgather(weight is not None)):
            self.weight = comm.allgather_rows(np.ones(len(label)) if weight is None else weight)[self.order]
        self.at_risk, self.n_tasks = np.empty(len(whole)), count_tasks(len(whole), pool)
        self.present = self.weight[np.argsort(self.order)] > 0 if not self.weight.all() else slice(None)

    def sum_risks(self, margins: Array) -> None:
        self.margins = self.comm.allgather_rows(margins)
        self.top = self.margins[self.present].max(initial=-np.inf)
        self.pool.run(_risks, self, self.n_tasks)
        _accumulate(self)


@inline
def weight_at(sets: RiskSets, place: int) -> float:
    return sets.weight[place] if len(sets.weight) else 1.0


@kernel
def _risks(sets: RiskSets, task: int) -> None:
    first, end = len(sets.order) * task // sets.n_tasks, len(sets.order) * (task + 1) // sets.n_tasks
    risks = sets.at_risk[first:end]
    for i in range(len(risks)):
        risks[i] = sets.margins[sets.order[first + i]] - sets.top
    for i in range(len(risks)):
        risks[i] = exp(risks[i])
    if len(sets.weight):
        for i in range(len(risks)):
            risks[i] *= sets.weight[first + i]


@kernel
def _accumulate(sets: RiskSets) -> None:
    total = 0.0
    for place in range(len(sets.order) - 1, -1, -1):
        total += sets.at_risk[place]
        sets.at_risk[place] = total
    shared = 0.0
    for place in range(len(sets.order)):  # ties share the sum of the first among them
        shared = sets.at_risk[place] = shared if sets.flags[place] & TIED else sets.at_risk[place]


class _CoxGradients(GradientJob):
    sets: RiskSets
    sums: F64  # two a place: the sums, over the events up to its time, of 1 / at_risk and of its square
    places: I64  # of this worker's rows


@kernel
def _hazards(job: _CoxGradients) -> None:
    """Breslow's rule: a row is at risk for every event of its own time, wherever that stands among the ties."""
    sets, sums, hazard, square = job.sets, job.sums, 0.0, 0.0
    for place in range(len(sets.order)):
        events = weight_at(sets, place) * (sets.flags[place] & EVENT)
        inverse = 1.0 / (sets.at_risk[place] + 1e-150)
        hazard += events * inverse
        square += events * inverse * inverse
        sums[2 * place], sums[2 * place + 1] = hazard, square
    for place in range(len(sets.order) - 1, 0, -1):
        if sets.flags[place] & TIED:
            sums[2 * place - 2], sums[2 * place - 1] = sums[2 * place], sums[2 * place + 1]


@kernel
def _cox(job: _CoxGradients, task: int) -> None:
    """A weight above 1 counts as that many rows, each with its own entry on the hessian's diagonal."""
    first, end = rows_of(job, task)
    hazards, squares = local_f64(TILE), local_f64(TILE)
    for start in range(first, end, TILE):
        count, weights, out = imin(TILE, end - start), weights_of(job, start), job.out[0][2 * start :]
        for i in range(count):
            place = job.places[start + i]
            hazards[i], squares[i] = job.sums[2 * place], job.sums[2 * place + 1]
        margins, times, top = job.margins[0][start:], job.label[start:], job.sets.top
        for i in range(count):
            risk, weight = exp(margins[i] - top), weights[i]
            expected = risk * hazards[i]
            out[2 * i] = weighted(expected - (1.0 if times[i] > 0.0 else 0.0), weight)
            out[2 * i + 1] = weighted(expected - risk * risk * squares[i] * fmin(weight, 1.0), weight)


class Cox(Objective):
    name, default_metric, link, multi_target = "survival:cox", "cox-nloglik", links.LOG, False
    weights_only_scale = False  # they also count in the risk sets
    derivatives, job_type = _cox, _CoxGradients

    def prepare(self, info: RowInfo) -> None:
        sets = self.job.sets = RiskSets()
        sets.arrange(self.label, self.weight, self.pool, self.comm)
        places = np.empty_like(sets.order)
        places[sets.order] = np.arange(len(places))
        self.job.places = places[self.comm.row_numbers(len(self.label))]
        self.job.sums = np.empty(2 * len(places))

    def compute(self, round_index: int) -> None:
        self.job.sets.sum_risks(self.job.margins[0])
        _hazards(self.job)
        super().compute(round_index)

    def intercept(self) -> Array:
        """Only ratios of hazards matter."""
        return np.ones(1)
