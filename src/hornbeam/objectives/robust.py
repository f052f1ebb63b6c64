"""Robust losses: absolute, quantile, pseudo-Huber and squared log error.

Far from the label their second derivative is zero or nearly so, and no guide to a step. Each instead takes as its
hessian the curvature of a parabola that touches the loss at the margin and has its lowest point at the label. A
leaf's step is then a weighted mean of residuals, which cannot overshoot them all. Gradient and hessian share a factor
that brings a typical row's hessian near 1, as squared error's is, so that `lambda` and `min_child_weight` mean the
same in any units.
"""

from functools import partial
from typing import ClassVar

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array, F64x2
from hornbeam.jit.intrinsics import fmax, fmin, sqrt
from hornbeam.numerics.exp_log import exp, exp_of, log, log_of
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.averages import Average, Terms, average_kernel
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import GradientJob, gradient_kernel
from hornbeam.params import Params

FARTHEST = 20.0  # the cap on a residual when the scale is measured, in upper quartiles of |label - median|
CORNER = 0.04  # the width over which the pinball loss's corner is rounded, as a share of the scale
LEAST_SCALE = 1e-150  # its square is still a float


@average_kernel
def _root_residual(job: Terms, outputs: F64x2, column: int, at: int, row: int, label: float) -> float:
    return sqrt(fmin(abs(outputs[column][at] - label), job.per_output[column]))


class _Scaled(Objective):
    """A loss that is scaled each round by a typical residual: mean(sqrt(|residual|))**2, with outliers capped."""

    predicts_label = True
    weights_only_scale = False  # they also count in the typical residual

    def prepare(self, info: RowInfo) -> None:
        self.medians = np.concatenate([self._quantile(y, self.weight, 0.5) for y in self.label.T])
        shape = (self.n_margins,) * 3
        rows = self.label, self.weight
        self.roots = Average(_root_residual, links.IDENTITY, *rows, shape, self.pool, self.comm)
        caps = [self._cap(y, median) for y, median in zip(self.label.T, self.medians, strict=True)]
        self.caps, self.roots.job.per_output = np.full(self.n_margins, caps), np.empty(self.n_margins)
        self.job.scales = np.zeros(self.n_margins)

    def _quantile(self, values: Array, weight: Array | None, level: float) -> Array:
        return statistics.quantiles(values, weight, [level], self.comm)

    def _cap(self, label: Array, median: float) -> float:
        """The most that a residual counts for in the scale. Labels at the median, maybe nearly all, are left out."""
        apart = label != median
        weight = None if self.weight is None else self.weight[apart]
        [quartile] = self._quantile(np.abs(label[apart] - median), weight, 0.75)
        return FARTHEST * quartile if quartile > 0 else np.inf

    def compute(self, round_index: int) -> None:
        caps = self.roots.job.per_output
        caps[:] = self.caps
        while True:
            scales = np.square(self.roots(self.job.margins))
            # If most rows reach the cap, they are not outliers: the margins are far from all the labels.
            crowded = scales > caps / 4
            if not crowded.any():
                break
            caps[crowded] *= 64
        np.maximum(scales, LEAST_SCALE, out=self.job.scales)
        super().compute(round_index)

    def intercept(self) -> Array:
        return self.medians


@gradient_kernel
def _absolute(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The derivatives of |residual|, smoothed to hypot(residual, scale). The smoothing fades as the fit improves."""
    x = (margin - label) * (1.0 / job.scales[output])
    curvature = 1.0 / sqrt(1.0 + x * x)
    return (margin - label) * curvature, curvature


class AbsoluteError(_Scaled):
    name, default_metric = "reg:absoluteerror", "mae"
    derivatives = _absolute


@gradient_kernel
def _pinball(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The pinball loss's derivatives, with the sign of the residual softened to a tanh."""
    scale = job.scales[output]
    x = (margin - label) * (1.0 / (CORNER * scale))
    tanh = 1.0 - 2.0 / (exp(2.0 * x) + 1.0)
    secant = fmax(tanh / x, 3e-4) if abs(x) > 1e-5 else 1.0
    return 0.5 * scale * (tanh + 1.0 - 2.0 * job.per_output[output]), 0.5 / CORNER * secant


class QuantileError(_Scaled):
    name, default_metric, multi_target = "reg:quantileerror", "quantile", False
    levels, file_section = "quantile_alpha", ("quantile_loss_param", ("quantile_alpha",))
    derivatives = _pinball

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.link = links.SORTED if self.n_levels > 1 else links.IDENTITY

    def prepare(self, info: RowInfo) -> None:
        super().prepare(info)
        self.job.per_output = np.array(self.params.quantile_alpha)

    def intercept(self) -> Array:
        """Starts from the labels' quantiles. Levels are rounded to float32, so that ties go as they do in XGBoost."""
        levels = self.job.per_output.astype(np.float32).tolist()
        return statistics.quantiles(self.label[:, 0], self.weight, levels, self.comm)


@gradient_kernel
def _pseudo_huber(
    job: GradientJob, output: int, row: int, margin: float, label: float
) -> tuple[float, float]:
    """The pseudo-Huber derivatives. They are XGBoost's while a typical residual is within 4 * `huber_slope`.

    Beyond that, XGBoost's hessians shrink until no leaf can move, so ours widen the parabola with the residuals. The
    gradient stays a multiple of the loss's own.
    """
    residual, slope = margin - label, job.parameter
    width, square = fmax(slope, 0.25 * job.scales[output]), residual * residual
    return width * residual / sqrt(slope * slope + square), width / sqrt(width * width + square)


class PseudoHuberError(_Scaled):
    name, default_metric = "reg:pseudohubererror", "mphe"
    file_section = "pseudo_huber_param", ("huber_slope",)
    derivatives = _pseudo_huber

    def prepare(self, info: RowInfo) -> None:
        super().prepare(info)
        self.job.parameter = max(abs(self.params.huber_slope), LEAST_SCALE)

    def intercept(self) -> Array:
        """Starts one step from 0, as XGBoost does, or from the best constant if that is over a slope away."""
        starts = []
        for label, median in zip(self.label.T, self.medians, strict=True):
            best, stepped = self._best_constant(label, median), self._step_from_zero(label)
            starts.append(stepped if abs(stepped - best) <= self.job.parameter else best)
        return np.array(starts)

    def _step_from_zero(self, label: Array) -> float:
        hessians = 1.0 / np.sqrt(1.0 + np.square(label / self.job.parameter))
        weight = hessians if self.weight is None else hessians * self.weight
        return statistics.mean(label, weight, self.comm) if any(self.comm.allgather(weight.any())) else 0.0

    def _best_constant(self, label: Array, centre: float) -> float:
        """Finds the constant with the least loss, by Newton's method from `centre` inside a shrinking bracket."""
        low, high = statistics.quantiles(label, self.weight, (0, 1), self.comm).tolist()
        for _ in range(100):
            sums = statistics.exact_sums(partial(self._slopes, centre), label, self.weight, self.comm)
            grad, hess, size = map(float, sums)
            if abs(grad) <= 1e-9 * size:
                break
            low, high = (low, centre) if grad > 0 else (centre, high)
            newton = centre - grad / hess if hess > 0 else low
            previous, centre = centre, newton if low < newton < high else low / 2 + high / 2
            if centre == previous or newton == previous:
                return previous
        return centre

    def _slopes(self, centre: float, label: Array) -> list[Array]:
        x = (centre - label) / self.job.parameter
        inverse = 1.0 / np.sqrt(1.0 + x * x)
        return [x * inverse, inverse * inverse * inverse / self.job.parameter, np.abs(x * inverse)]


@gradient_kernel
def _squared_log(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The derivatives of the squared log error.

    Below the label the hessian is Gauss-Newton's, which is the greater there. Far below, it grows with the square of
    the distance, so that an outlier cannot drag the rows that share its leaves. Under the least label the loss soars
    and then is undefined, so its last parabola is extended.
    """
    shifted = fmax(1.0 + margin, job.per_output[output])
    ratio = shifted / (1.0 + label)
    distance = log(ratio)
    secant = ratio * distance / (ratio - 1.0) if ratio != 1.0 else 1.0
    remoteness = fmax(-distance - 1.0, 1.0)
    relative = job.scales[output] / shifted
    return relative * relative * secant * (margin - label), relative * relative * fmax(
        secant, remoteness * remoteness
    )


class SquaredLogError(Objective):
    name, default_metric, predicts_label = "reg:squaredlogerror", "rmsle", True
    old_file_sections: ClassVar = {"reg_loss_param": {"scale_pos_weight": "1"}}
    derivatives, domain = _squared_log, labels.ABOVE_MINUS_ONE

    def prepare(self, info: RowInfo) -> None:
        least, self.medians = np.transpose(
            [statistics.quantiles(y, self.weight, (0, 0.5), self.comm) for y in self.label.T]
        )
        self.job.per_output, self.job.scales = 0.9 * (1 + least), 1 + self.medians

    def intercept(self) -> Array:
        """The geometric mean of 1 + label, taken about the median so that a constant label is met exactly."""
        pairs = zip(self.label.T, self.medians, strict=True)
        logs = [statistics.mean(log_of((1 + y) / (1 + mid)), self.weight, self.comm) for y, mid in pairs]
        return self.medians + (1 + self.medians) * (exp_of(logs) - 1)
