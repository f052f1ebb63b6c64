"""Objectives that describe how a label spreads.

The normal likelihood fits a mean and the log of a variance. Expectile regression is squared error that weighs the two
sides of the label differently.
"""

from functools import partial

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.jit.intrinsics import clear, local_f64
from hornbeam.numerics.exp_log import exp, log_of, sigmoid
from hornbeam.objectives import links, statistics
from hornbeam.objectives.base import Objective
from hornbeam.objectives.links import rising
from hornbeam.objectives.rows import (
    TILE,
    GradientJob,
    TiledGradientJob,
    gradient_kernel,
    tile_kernel,
    weighted,
    weights_of,
)
from hornbeam.params import Params

LEAST_VARIANCE = float(np.finfo(np.float32).eps)  # added to squared residuals, lest a variance tend to 0
USUAL_VARIANCES = 1 / 64, 64.0


@gradient_kernel
def _normal(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The normal likelihood's derivatives: output 0 is the mean, and output 1 the log of the variance.

    The latter's hessian mixes terms as gamma's does, which bounds a leaf's step. `parameter` is the squared unit.
    """
    residual, precision = job.margins[0][row] - label, exp(-job.margins[1][row])
    if output == 0:
        return job.parameter * precision * residual, job.parameter * precision
    surprise = (residual * residual + job.parameter * LEAST_VARIANCE) * precision
    return 0.5 * (1.0 - surprise), (1.0 + 2.0 * surprise) * (1 / 6)


class Normal(Objective):
    """The normal likelihood, with two outputs: the mean and the log of the variance.

    The mean's hessian is 1 / variance, so for prices, say, `min_child_weight` would block every split. Labels are
    therefore measured in the nearest unit that brings their variance within `USUAL_VARIANCES`. If it already is, the
    unit is 1 and the model is XGBoost's.
    """

    name, default_metric = "reg:normal", "normal-nloglik"
    multi_target, predicts_label = False, True
    derivatives = _normal

    def prepare(self, info: RowInfo) -> None:
        [self.mean] = self.mean_labels()
        self.variance = statistics.mean(np.square(self.label[:, 0] - self.mean), self.weight, self.comm)
        self.job.parameter = self.variance / float(np.clip(self.variance, *USUAL_VARIANCES)) or 1.0

    def intercept(self) -> Array:
        return np.append(self.mean, log_of(self.variance + self.job.parameter * LEAST_VARIANCE))

    def n_outputs(self, n_label_columns: int) -> int:
        return 2 * super().n_outputs(n_label_columns)


@tile_kernel
def _expectiles(job: TiledGradientJob, start: int, count: int, thread: int) -> None:
    """The expectile derivatives. A margin moves its own expectile and all higher ones, so sums run from the top."""
    grad, hess, slope = local_f64(TILE), local_f64(TILE), local_f64(TILE)
    labels, weights = job.label[start:], weights_of(job, start)
    rising(job.margins, start, count, job.tiles[thread])
    clear(grad[:count])
    clear(hess[:count])
    for output in range(len(job.margins) - 1, -1, -1):
        level = job.per_output[output]
        expectiles = job.tiles[thread][output]
        out = job.out[output][2 * start :]
        margins = job.margins[output][start:]
        for i in range(count):
            slope[i] = sigmoid(margins[i]) if output else 1.0
        for i in range(count):
            residual = expectiles[i] - labels[i]
            tilt = 1.0 - level if residual >= 0.0 else level
            grad[i] += tilt * residual
            hess[i] += tilt
            out[2 * i] = weighted(slope[i] * grad[i], weights[i])
            out[2 * i + 1] = weighted(slope[i] * slope[i] * hess[i], weights[i])


def _derivatives_at(centre: float, level: float, label: Array) -> list[Array]:
    tilt = np.where(centre >= label, 1 - level, level)
    return [tilt * (centre - label), tilt]


class ExpectileError(Objective):
    name, default_metric = "reg:expectileerror", "expectile"
    multi_target, predicts_label = False, True
    levels, file_section = "expectile_alpha", ("expectile_loss_param", ("expectile_alpha",))
    derivatives, job_type = _expectiles, TiledGradientJob

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.link = links.RISING if self.n_levels > 1 else links.IDENTITY

    def prepare(self, info: RowInfo) -> None:
        self.job.per_output = np.array(self.params.expectile_alpha)
        self.job.tiles = np.empty((self.pool.size, self.n_margins, TILE))

    def intercept(self) -> Array:
        """Starts each expectile one Newton step from the mean."""
        [mean], steps = self.mean_labels(), []
        for level in self.job.per_output:
            terms = partial(_derivatives_at, mean, level)
            grad, hess = statistics.exact_sums(terms, self.label[:, 0], self.weight, self.comm)
            steps.append(float(-grad / hess) if hess else 0.0)
        return np.maximum.accumulate(mean + np.array(steps))
