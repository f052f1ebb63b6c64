"""Accelerated failure time: the log of a time, known to lie between two bounds, is the margin plus noise."""

from collections.abc import Callable
from functools import cache

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.jit.intrinsics import fmax, fmin
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.numerics.exp_log import INF, exp, log
from hornbeam.objectives import labels, links
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import GradientJob, gradient_kernel
from hornbeam.parallel.communicator import Communicator

STEEPEST, FLATTEST = 15.0, 1e-16  # bounds on the derivatives

# A noise gives, at z: its distribution function, its density, and the two derivatives of its log density.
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
    """The likelihood of two bounds, and the two derivatives of its negative log in the margin."""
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
def _gradients_of(name: str) -> Kernel:
    interval = interval_of(name)

    @gradient_kernel
    def aft(job: GradientJob, output: int, row: int, margin: float, lower: float) -> tuple[float, float]:
        _, grad, hess = interval(margin, lower, job.upper[row], job.parameter)
        return fmin(fmax(grad, -STEEPEST), STEEPEST), fmin(fmax(hess, FLATTEST), STEEPEST)

    return aft


def checked_bounds(info: RowInfo, n_rows: int, user: str, comm: Communicator) -> tuple[Array, Array]:
    """The lower bounds as a column, and the upper ones."""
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
        self.derivatives = _gradients_of(self.params.aft_loss_distribution)
        self.job.upper, self.job.parameter = self.upper, self.params.aft_loss_distribution_scale

    def intercept(self) -> Array:
        return np.array([0.5])
