"""Squared error on the labels or their logarithms, and the Poisson, gamma and Tweedie likelihoods."""

from typing import ClassVar

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.numerics.exp_log import exp, log, log_of
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.base import POSITIVE_WEIGHT_SECTION, Objective
from hornbeam.objectives.rows import GradientJob, gradient_kernel
from hornbeam.params import Params


@gradient_kernel
def _squared(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    return margin - label, 1.0


class SquaredError(Objective):
    name, derivatives = "reg:squarederror", _squared
    default_metric, readable_metrics = "rmse", ("rmse", "mae")
    constant_hessian = predicts_label = scales_positives = True
    file_section = POSITIVE_WEIGHT_SECTION


@gradient_kernel
def _squared_log1p(
    job: GradientJob, output: int, row: int, margin: float, label: float
) -> tuple[float, float]:
    return margin - log(1.0 + label), 1.0


class SquaredLog1pError(Objective):
    name, default_metric, link = "reg:squaredlog1perror", "rmsle", links.LOG1P
    constant_hessian = predicts_label = True
    derivatives, domain = _squared_log1p, labels.ABOVE_MINUS_ONE

    def intercept(self) -> Array:
        means = [statistics.mean(log_of(1.0 + column), self.weight, self.comm) for column in self.label.T]
        return links.LOG1P.to_score(np.array(means))


class _Count(Objective):
    link = links.LOG
    hessian_follows_label = predicts_label = True
    domain = labels.NON_NEGATIVE

    def intercept(self) -> Array:
        """Starts from the mean label. A mean of zero has no logarithm, so a tiny value takes its place."""
        means = self.mean_labels()
        return np.where(means > 0, means, 1e-16)


# The three likelihoods are one family, whose gradient is `expected - observed`. Their hessian is not the second
# derivative, which can be near 0, but a mix of those two terms that bounds a leaf's step. It is XGBoost's.


@gradient_kernel
def _poisson(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    mean = exp(margin)
    return mean - label, (label + 2.0 * mean) * (1 / 3)


class Poisson(_Count):
    name, default_metric = "count:poisson", "poisson-nloglik"
    old_file_sections: ClassVar = {"poisson_regression_param": {"max_delta_step": "0.7"}}
    derivatives = _poisson


@gradient_kernel
def _gamma(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    ratio = label * exp(-margin)
    return 1.0 - ratio, (2.0 * ratio + 1.0) * (1 / 3)


class Gamma(Objective):
    name, default_metric, link = "reg:gamma", "gamma-deviance", links.LOG
    file_section = POSITIVE_WEIGHT_SECTION
    derivatives, domain = _gamma, labels.POSITIVE
    predicts_label = scales_positives = True


@gradient_kernel
def _tweedie(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    power = job.parameter
    observed, expected = label * exp((1.0 - power) * margin), exp((2.0 - power) * margin)
    return expected - observed, (power * observed + (3.0 - power) * expected) * (1 / 3)


class Tweedie(_Count):
    name = "reg:tweedie"
    file_section = "tweedie_regression_param", ("tweedie_variance_power",)
    derivatives = _tweedie

    def __init__(self, params: Params) -> None:
        super().__init__(params)
        self.default_metric = f"tweedie-nloglik@{params.tweedie_variance_power:.15g}"

    def prepare(self, info: RowInfo) -> None:
        self.job.parameter = self.params.tweedie_variance_power
