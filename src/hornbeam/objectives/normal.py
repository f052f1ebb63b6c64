"""The normal likelihood, which fits two outputs for each label: its mean and the log of its variance."""

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.numerics.exp_log import exp, log_of
from hornbeam.objectives import statistics
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import GradientJob, gradient_kernel

LEAST_VARIANCE = float(np.finfo(np.float32).eps)  # it gives a perfectly fitted row a best variance
USUAL_VARIANCES = 1 / 64, 64.0


@gradient_kernel
def _normal(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The variance's hessian is gamma's mix of terms, which bounds a leaf's step. `parameter` is the squared unit."""
    residual, precision = job.margins[0][row] - label, exp(-job.margins[1][row])
    if output == 0:
        return job.parameter * precision * residual, job.parameter * precision
    surprise = (residual * residual + job.parameter * LEAST_VARIANCE) * precision
    return 0.5 * (1.0 - surprise), (1.0 + 2.0 * surprise) * (1 / 6)


class Normal(Objective):
    """The mean's hessian is one over the variance, so for prices, say, `min_child_weight` would block every split.

    Labels are therefore measured in the nearest unit that gives them one of the `USUAL_VARIANCES`. Within that
    range the unit is 1, and the model is XGBoost's.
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
