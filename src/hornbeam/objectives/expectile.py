"""Expectile regression: squared error that weighs the two sides of the label differently."""

from functools import partial

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.jit.intrinsics import clear, imin, local_f64
from hornbeam.jit.kernel import kernel
from hornbeam.numerics.exp_log import sigmoid
from hornbeam.objectives import links, statistics
from hornbeam.objectives.base import Objective
from hornbeam.objectives.links import rising
from hornbeam.objectives.rows import TILE, TiledGradientJob, rows_of, weighted, weights_of
from hornbeam.params import Params


@kernel
def _expectiles(job: TiledGradientJob, task: int, thread: int) -> None:
    """A margin moves its own expectile and all the higher ones, so the sums run down from the highest."""
    first, end = rows_of(job, task)
    grad, hess, slope = local_f64(TILE), local_f64(TILE), local_f64(TILE)
    for start in range(first, end, TILE):
        count, labels, weights = imin(TILE, end - start), job.label[start:], weights_of(job, start)
        rising(job.margins, start, count, job.tiles[thread])
        clear(grad)
        clear(hess)
        for output in range(len(job.margins) - 1, -1, -1):
            level, expectiles, out = (
                job.per_output[output],
                job.tiles[thread][output],
                job.out[output][2 * start :],
            )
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
        """One Newton step from the mean."""
        [mean], steps = self.mean_labels(), []
        for level in self.job.per_output:
            terms = partial(_derivatives_at, mean, level)
            grad, hess = statistics.exact_sums(terms, self.label[:, 0], self.weight, self.comm)
            steps.append(float(-grad / hess) if hess else 0.0)
        return np.maximum.accumulate(mean + np.array(steps))
