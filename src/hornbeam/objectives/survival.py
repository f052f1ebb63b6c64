"""Objectives for censored times.

Under Cox's proportional hazards, a label is a time, and one of 0 or less means censored at minus that time. Under
accelerated failure time, the log of a time that lies between two bounds is the margin plus noise.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import F64, I64, U8, Array
from hornbeam.jit.intrinsics import fmax, fmin, imin, local_f64
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import INF, exp, log
from hornbeam.objectives import labels, links
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import (
    TILE,
    GradientJob,
    count_tasks,
    gradient_kernel,
    rows_of,
    weighted,
    weights_of,
)
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool

EVENT, TIED = 1, 2  # a row's flags; TIED means that the one before has the same time


class RiskSets(Struct):
    """Cox's risk sets: the rows of all workers, sorted by time. Workers exchange only labels, weights and margins."""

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
    sums: F64  # two per place: the sums of 1 / at_risk and of its square, over the events up to its time
    places: I64  # the place of each of this worker's rows


@kernel
def _hazards(job: _CoxGradients) -> None:
    """Fills `sums` with the cumulative hazard. By Breslow's rule, a row is at risk for every event tied with it."""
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
    """The Cox derivatives. A weight above 1 counts as that many rows, each with its own diagonal hessian entry."""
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
        """Starts from a hazard of 1, since only ratios of hazards matter."""
        return np.ones(1)


STEEPEST, FLATTEST = 15.0, 1e-16  # bounds on the derivatives

# A noise distribution gives, at z: its CDF, its density, and the two derivatives of its log density.
Noise = Callable[[float], tuple[float, float, float, float]]


@inline
def _horner(series: float, t: float, high: float, low: float) -> float:
    return series * (t * t) + (high * t + low)


@inline
def _scaled_erfc(x: float) -> float:
    """exp(x**2) erfc(x) for x of 0 or more, within 1e-14: a polynomial through Chebyshev points in `t`."""
    inverse = 1.0 / (x + 3.5)
    t, series = 1.0 - 7.0 * inverse, 5.0516850780509494e-09
    series = _horner(series, t, -7.245534548000635e-09, -6.729460657815774e-08)
    series = _horner(series, t, 8.702364738337427e-08, 5.217073998034791e-07)
    series = _horner(series, t, -7.619666335565908e-07, -3.3630004724367186e-06)
    series = _horner(series, t, 7.218238424811921e-06, 1.8629215882098108e-05)
    series = _horner(series, t, -7.476442160322862e-05, -4.2055196504983986e-05)
    series = _horner(series, t, 0.0007145277383927904, -0.0013053563461839083)
    series = _horner(series, t, -0.0031770495960203185, 0.0265186201076098)
    series = _horner(series, t, -0.09231870671649509, 0.2257386216317354)
    series = _horner(series, t, -0.43525602671312974, 0.6941136466350692)
    series = _horner(series, t, -0.9377997245671673, 1.0870555892622584)
    return series * inverse


@inline
def _normal(z: float) -> tuple[float, float, float, float]:
    bell = exp(-0.5 * z * z)
    erfc = bell * _scaled_erfc(abs(z) * 0.7071067811865476)
    return 0.5 * (1.0 + (1.0 - erfc if z > 0.0 else erfc - 1.0)), 0.3989422804014327 * bell, -z, -1.0


@inline
def _logistic(z: float) -> tuple[float, float, float, float]:
    odds = exp(z)
    above = 1.0 / (1.0 + odds)
    below = odds / (1.0 + odds)  # exactly 1 far out, where `odds * above` may fall short
    return below, below * above, above - below, -2.0 * below * above


@inline
def _extreme(z: float) -> tuple[float, float, float, float]:
    hazard = exp(z)
    above = exp(-hazard)
    below = 1.0 - above if hazard > 1e-5 else hazard * (1.0 - hazard * (0.5 - hazard / 6.0))
    return below, hazard * above if hazard < 700.0 else 0.0, 1.0 - hazard, -hazard


NOISES: dict[str, Noise] = {"normal": _normal, "logistic": _logistic, "extreme": _extreme}


@cache
def interval_of(name: str) -> Callable[[float, float, float, float], tuple[float, float, float]]:
    """Makes the function that gives an interval's likelihood and the AFT loss's two derivatives, for this noise."""
    noise, is_normal, is_extreme = NOISES[name], name == "normal", name == "extreme"

    @inline
    def interval(margin: float, lower: float, upper: float, scale: float) -> tuple[float, float, float]:
        unit, floored, capped = 1.0 / scale, lower > 0.0, upper < INF
        z_low, z_high = (log(lower) - margin) * unit, (log(upper) - margin) * unit
        z_low, z_high = z_low if floored else 0.0, z_high if capped else 0.0  # spares slow underflows
        below_low, density_low, slope_low, bend = noise(z_low)
        below_high, density_high, slope_high, _ = noise(z_high)
        chance = (below_high if capped else 1.0) - (below_low if floored else 0.0)
        rise = (density_high if capped else 0.0) - (density_low if floored else 0.0)
        turn = (density_high * slope_high if capped else 0.0) - (density_low * slope_low if floored else 0.0)
        inverse = 1.0 / chance
        grad = rise * inverse * unit
        hess = grad * grad - turn * inverse * unit * unit

        # Far enough out the chance rounds to nothing, and the derivatives take their limits.
        late, lost = z_low > 0.0, not chance > 1e-300
        steep = is_normal | (is_extreme & late)
        far_grad = (STEEPEST if steep else unit) * (-1.0 if late else 1.0)
        far_hess = unit * unit if is_normal else (STEEPEST if steep else FLATTEST)

        exact = (lower == upper) & floored
        return (
            density_low * unit / lower if exact else chance,
            slope_low * unit if exact else (far_grad if lost else grad),
            -bend * unit * unit if exact else (far_hess if lost else hess),
        )

    return interval


@cache
def aft_gradients_of(name: str) -> Kernel:
    interval = interval_of(name)

    @gradient_kernel
    def aft(job: GradientJob, output: int, row: int, margin: float, lower: float) -> tuple[float, float]:
        _, grad, hess = interval(margin, lower, job.upper[row], job.parameter)
        return fmin(fmax(grad, -STEEPEST), STEEPEST), fmin(fmax(hess, FLATTEST), STEEPEST)

    return aft


def checked_bounds(info: RowInfo, n_rows: int, user: str, comm: Communicator) -> tuple[Array, Array]:
    """The checked bounds of censored times: the lower ones as (rows, 1), and the upper ones as (rows,)."""
    lower, upper = (
        np.empty(0) if bound is None or not n_rows else np.ascontiguousarray(bound, np.float64)
        for bound in (info.label_lower_bound, info.label_upper_bound)
    )
    whole = lower.shape == upper.shape == (n_rows,)
    labels.agree(None if whole else f"{user} needs `label_lower_bound` and `label_upper_bound`.", comm)
    labels.require(
        (lower <= upper) & (lower < np.inf) & (upper >= 0),
        np.column_stack([lower, upper]),
        f"{user} needs bounds on a time, with the lower one finite and not above the upper one",
        comm,
    )
    return lower[:, None], upper


class Aft(Objective):
    name, default_metric, multi_target = "survival:aft", "aft-nloglik", False
    link, metric_link = links.LOG, links.IDENTITY
    file_section = "aft_loss_param", ("aft_loss_distribution", "aft_loss_distribution_scale")

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        lower, self.upper = checked_bounds(info, n_rows, self.user, self.comm)
        return lower

    def prepare(self, info: RowInfo) -> None:
        self.derivatives = aft_gradients_of(self.params.aft_loss_distribution)
        self.job.upper, self.job.parameter = self.upper, self.params.aft_loss_distribution_scale

    def intercept(self) -> Array:
        return np.array([0.5])
