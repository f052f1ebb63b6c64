"""AdaBoost's weights, and the three rules that move them.

SAMME and SAMME.R are from Zhu, Zou, Rosset and Hastie (2009), and R2 from Drucker (1997). A learner's answers
come by *group*: a tree's leaf, or whatever else gives rows the same answer.
"""

import math
from typing import NamedTuple

import numpy as np

from hornbeam.jit.arrays import F64, I32, Array, F64x2
from hornbeam.jit.intrinsics import fmax
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import exp, exp_of, log_of

EPSILON = float(np.finfo(np.float64).eps)  # the least weight of a row that counts, and the least chance
LARGEST_LOG = math.log(np.finfo(np.float64).max)
LINEAR, SQUARE, EXPONENTIAL = range(3)
R2_LOSSES = ("linear", "square", "exponential")


class Reweighting(NamedTuple):
    error: float
    estimator_weight: float = 0.0  # the learner's weight in the ensemble; 0 if it is no better than chance
    overflows: bool = False  # the rows' next weights would overflow, so boosting must stop


class Weights(Struct):
    """They add up to 1."""

    values: F64
    classes: I32
    targets: F64
    groups: I32
    votes: I32  # by group: its class
    predictions: F64  # by group
    factors: F64x2  # (group, class): what a row's weight is multiplied by
    losses: F64  # by row, from 0 to 1
    power: float
    result: F64

    def __init__(self, given: Array) -> None:
        scaled = np.ldexp(given, -math.frexp(given.max())[1])
        super().__init__(values=scaled, losses=np.empty(len(given)), result=np.zeros(1))
        _normalise(self)

    def samme(self, groups: Array, votes: Array, n_classes: int, rate: float) -> Reweighting:
        """Rows that the learner gets wrong gain weight by the odds of its being right."""
        error = self._error(groups, votes)
        if error <= 0:
            return Reweighting(0.0, 1.0)
        if error >= (1 - 1 / n_classes) * (1 - 1e-12):
            return Reweighting(error)
        log_odds, log_error = log_of([(1 - error) / error * (n_classes - 1), error]).tolist()
        estimator_weight = rate * log_odds
        self._multiply(np.where(votes[:, None] == np.arange(n_classes), exp_of(-estimator_weight), 1.0))
        return Reweighting(error, estimator_weight, estimator_weight + log_error > LARGEST_LOG)

    def samme_r(self, groups: Array, proba: Array, rate: float) -> Reweighting:
        """Rows gain weight as the learner's log chance of their class falls below its mean log chance."""
        error = self._error(groups, proba.argmax(axis=1))
        powers = -rate * centred_logs(proba)
        self._multiply(exp_of(np.minimum(powers, LARGEST_LOG - 40)))
        return Reweighting(error, 1.0)

    def r2(self, groups: Array, predictions: Array, loss: str, rate: float) -> Reweighting:
        """Rows lose weight the more, the smaller their error is beside the largest."""
        self.groups, self.predictions = groups, predictions
        _measure_losses(self, R2_LOSSES.index(loss))
        error = float(self.result[0])
        if error <= 0:
            return Reweighting(0.0, 1.0)
        if error >= 0.5:
            return Reweighting(error)
        self.power = rate * float(log_of((1 - error) / error))
        _multiply_by_loss(self)
        _normalise(self)
        return Reweighting(error, self.power)

    def _error(self, groups: Array, votes: Array) -> float:
        self.groups, self.votes = groups, votes.astype(np.int32)
        _weigh_mistakes(self)
        return float(self.result[0])

    def _multiply(self, factors: Array) -> None:
        self.factors = factors
        _multiply_by_class(self)
        _normalise(self)


def centred_logs(proba: Array) -> Array:
    logs = log_of(np.maximum(proba, EPSILON))
    return logs - logs.mean(axis=1, keepdims=True)


@kernel
def _normalise(job: Weights) -> None:
    values, total = job.values, 0.0
    for row in range(len(values)):
        total += values[row]
    for row in range(len(values)):
        values[row] = fmax(values[row] / total, EPSILON) if values[row] > 0.0 else 0.0


@kernel
def _weigh_mistakes(job: Weights) -> None:
    wrong = total = 0.0
    for row in range(len(job.values)):
        wrong += job.values[row] * (job.votes[job.groups[row]] != job.classes[row])
        total += job.values[row]
    job.result[0] = wrong / total


@kernel
def _multiply_by_class(job: Weights) -> None:
    for row in range(len(job.values)):
        job.values[row] *= fmax(job.factors[job.groups[row]][job.classes[row]], 1e-290)


@kernel
def _measure_losses(job: Weights, kind: int) -> None:
    losses, largest, total = job.losses, 0.0, 0.0
    for row in range(len(losses)):
        size = abs(job.predictions[job.groups[row]] - job.targets[row])
        losses[row] = size if job.values[row] > 0.0 else 0.0
        largest = fmax(largest, losses[row])
    if largest > 0.0:
        for row in range(len(losses)):
            share = losses[row] / largest
            losses[row] = share if kind == LINEAR else share * share if kind == SQUARE else 1.0 - exp(-share)
    for row in range(len(losses)):
        total += job.values[row] * losses[row]
    job.result[0] = total


@kernel
def _multiply_by_loss(job: Weights) -> None:
    for row in range(len(job.values)):
        job.values[row] *= fmax(exp(job.power * (job.losses[row] - 1.0)), 1e-290)
