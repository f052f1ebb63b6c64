"""Metrics that are a weighted mean of one term per prediction."""

import math
from collections.abc import Callable

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array, F64x2
from hornbeam.jit.intrinsics import fmax, sqrt
from hornbeam.jit.kernel import Kernel, inline
from hornbeam.metrics.base import Metric, Scorer
from hornbeam.numerics.exp_log import exp, log
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.averages import Average, Terms, average_kernel
from hornbeam.objectives.classification import LogitRaw, SoftProb
from hornbeam.objectives.links import EPS
from hornbeam.objectives.spread import Normal
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.thread_pool import ThreadPool

LEAST_CHANCE = 1e-16
LOG_TWO_PI = 1.8378770664093453
NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?"


def _of_prediction(loss: Callable[[float, float, float], float]) -> Kernel:
    """Wraps `loss(prediction, label, parameter)` in the row loop that averages it."""
    inline(loss)

    @average_kernel
    def term(job: Terms, outputs: F64x2, column: int, at: int, row: int, label: float) -> float:
        return loss(outputs[column][at], label, job.per_output[column])

    return term


class RowMetric(Metric):
    terms: Kernel
    domain = labels.FINITE
    root = False  # whether the score is the mean's square root

    def terms_for(self, label: Array) -> Kernel:
        return self.terms

    def parameters(self) -> float | list[float]:
        """The term's parameter: a single value, or one per output."""
        return 0.0

    def constant(self, label: Array, weight: Array | None, comm: Communicator) -> float:
        """The part of the mean that depends on labels alone."""
        return 0.0

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        label = labels.checked_labels(info, n_rows, self.user, self.domain, comm)
        weight = labels.row_weights(info, n_rows)
        n_outputs, parameters = self.objective.n_outputs(label.shape[1]), self.parameters()
        several = isinstance(parameters, list) and len(parameters) > 1
        self.require_outputs(n_outputs, np.size(parameters) if several else label.shape[1])
        average = Average(
            self.terms_for(label), self.link, label, weight, (n_outputs, n_outputs, 1), pool, comm
        )
        average.job.per_output = np.full(n_outputs, parameters, np.float64)
        constant = self.constant(label, weight, comm)
        if self.root:
            return lambda margins: math.sqrt(average(margins)[0])
        return lambda margins: average(margins)[0] + constant


@_of_prediction
def _squared_error(p: float, y: float, _: float) -> float:
    return (p - y) * (p - y)


class Rmse(RowMetric):
    terms, root = _squared_error, True


@_of_prediction
def _squared_log_error(p: float, y: float, _: float) -> float:
    """The squared log error. A prediction of -1 or less has no logarithm, so it counts as just above -1."""
    error = log(fmax(1.0 + p, EPS) / (1.0 + y))
    return error * error


class Rmsle(RowMetric):
    terms, root, domain = _squared_log_error, True, labels.ABOVE_MINUS_ONE


@_of_prediction
def _absolute_error(p: float, y: float, _: float) -> float:
    return abs(p - y)


class Mae(RowMetric):
    terms = _absolute_error


@_of_prediction
def _relative_error(p: float, y: float, _: float) -> float:
    return abs((p - y) / y)


class Mape(RowMetric):
    terms = _relative_error


@_of_prediction
def _pseudo_huber(p: float, y: float, slope: float) -> float:
    """The pseudo-Huber loss, slope**2 * (sqrt(1 + x**2) - 1), rearranged to avoid cancellation."""
    x = (p - y) / slope
    return (p - y) * (p - y) / (sqrt(1.0 + x * x) + 1.0)


class Mphe(RowMetric):
    terms = _pseudo_huber

    def parameters(self) -> float:
        return self.params.huber_slope


class _OfProbability(RowMetric):
    domain = labels.PROBABILITY

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        if isinstance(self.objective, LogitRaw):
            self.link = links.LOGIT
        return super().bind(info, n_rows, pool, comm)


@_of_prediction
def _log_loss(p: float, y: float, _: float) -> float:
    return -y * log(fmax(p, LEAST_CHANCE)) - (1.0 - y) * log(fmax(1.0 - p, LEAST_CHANCE))


@_of_prediction
def _log_loss_of_classes(p: float, y: float, _: float) -> float:
    """The same for a label of 0 or 1, which needs only one logarithm."""
    return -log(fmax(p if y == 1.0 else 1.0 - p, LEAST_CHANCE))


class LogLoss(_OfProbability):
    def terms_for(self, label: Array) -> Kernel:
        return _log_loss_of_classes if ((label == 0) | (label == 1)).all() else _log_loss


@_of_prediction
def _error(p: float, y: float, threshold: float) -> float:
    return 1.0 - y if p > threshold else y


class Error(_OfProbability):
    terms, suffix, usage = _error, f"(@{NUMBER})?", "error, or error@0.7 to set the threshold"

    def parameters(self) -> float:
        return 0.5 if self.argument is None else self.argument


@_of_prediction
def _poisson(p: float, y: float, _: float) -> float:
    p = fmax(p, LEAST_CHANCE)
    return p - y * log(p)


class PoissonNloglik(RowMetric):
    terms, domain = _poisson, labels.NON_NEGATIVE

    def constant(self, label: Array, weight: Array | None, comm: Communicator) -> float:
        from scipy.special import gammaln

        mass = statistics.total_weight(len(label), weight, comm) * label.shape[1]
        return float(sum(statistics.exact_sum(gammaln(y + 1), comm, weight) for y in label.T) / (mass or 1))


@_of_prediction
def _gamma_likelihood(p: float, y: float, _: float) -> float:
    p = p if p > 0.0 else EPS
    return y / p + log(p)


class GammaNloglik(RowMetric):
    terms, domain = _gamma_likelihood, labels.NON_NEGATIVE


@_of_prediction
def _gamma_deviance(p: float, y: float, _: float) -> float:
    """The gamma deviance. Epsilon replaces only exact zeros, so that the score does not depend on the labels' units."""
    ratio = (y if y != 0.0 else EPS) / (p if p != 0.0 else EPS)
    return 2.0 * (ratio - log(ratio) - 1.0)


class GammaDeviance(RowMetric):
    terms, domain = _gamma_deviance, labels.NON_NEGATIVE


@_of_prediction
def _tweedie(p: float, y: float, power: float) -> float:
    """The Tweedie loss. At power 1 the general form is infinite, so its limit less a constant, Poisson's, is used."""
    log_p = log(p)
    general = exp((1.0 - power) * log_p) * (p / (2.0 - power) - y / (1.0 - power))
    return p - y * log_p if power == 1.0 else general


class TweedieNloglik(RowMetric):
    terms, domain = _tweedie, labels.NON_NEGATIVE
    suffix, usage = r"@1(\.\d*)?", "tweedie-nloglik@1.5, with a power from 1 up to, but not including, 2"

    def parameters(self) -> float:
        return self.argument or 1.0


class _AtLevels(RowMetric):
    parameter: str

    def parameters(self) -> list[float]:
        levels = getattr(self.params, self.parameter)
        if not levels:
            raise XGBoostError(f"{self.user} needs `{self.parameter}`.")
        return levels


@_of_prediction
def _pinball(p: float, y: float, level: float) -> float:
    return (1.0 - level if p > y else level) * abs(p - y)


class Quantile(_AtLevels):
    terms, parameter = _pinball, "quantile_alpha"


@_of_prediction
def _tilted_square(p: float, y: float, level: float) -> float:
    return (1.0 - level if p > y else level) * (p - y) * (p - y)


class Expectile(_AtLevels):
    terms, parameter = _tilted_square, "expectile_alpha"


@average_kernel
def _normal_likelihood(job: Terms, outputs: F64x2, column: int, at: int, row: int, label: float) -> float:
    residual, log_variance = outputs[0][at] - label, outputs[1][at]
    return 0.5 * (LOG_TWO_PI + log_variance + residual * residual * exp(-log_variance))


class NormalNloglik(Metric):
    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        label = labels.checked_labels(info, n_rows, self.user, labels.FINITE, comm, single=True)
        if not isinstance(self.objective, Normal):
            raise XGBoostError(f"{self.user} scores a mean and a log variance, so it needs reg:normal.")
        weight = labels.row_weights(info, n_rows)
        average = Average(_normal_likelihood, self.link, label, weight, (2, 1, 1), pool, comm)
        return lambda margins: average(margins)[0]


class _MultiClass(Metric):
    terms: Kernel

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        n_classes = self.params.num_class
        if not isinstance(self.objective, SoftProb):
            raise XGBoostError(f"{self.user} needs multi:softprob and `num_class`. Or use logloss or error.")
        label = labels.checked_labels(info, n_rows, self.user, labels.classes(n_classes), comm, single=True)
        weight = labels.row_weights(info, n_rows)
        average = Average(self.terms, self.link, label, weight, (n_classes, 1, 1), pool, comm)
        return lambda margins: average(margins)[0]


@average_kernel
def _class_log_loss(job: Terms, outputs: F64x2, column: int, at: int, row: int, label: float) -> float:
    return -log(fmax(outputs[int(label)][at], LEAST_CHANCE))


class MultiLogLoss(_MultiClass):
    terms = _class_log_loss


@average_kernel
def _class_error(job: Terms, outputs: F64x2, column: int, at: int, row: int, label: float) -> float:
    return 0.0 if outputs[0][at] == label else 1.0


class MultiError(_MultiClass):
    terms = _class_error

    def bind(self, info: RowInfo, n_rows: int, pool: ThreadPool, comm: Communicator) -> Scorer:
        self.link = links.ARGMAX
        return super().bind(info, n_rows, pool, comm)
