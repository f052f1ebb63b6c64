"""The logistic, hinge and softmax losses."""

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.base import Loss, Objective
from hornbeam.objectives.links import EPS, softmax
from hornbeam.objectives.rows import (
    TILE,
    Gradients,
    TiledGradients,
    gradient_kernel,
    rows_of,
    weighted,
    weights_of,
)
from hornbeam.runtime.arrays import Array
from hornbeam.runtime.intrinsics import fmax, imin
from hornbeam.runtime.kernel import kernel
from hornbeam.runtime.maths import exp, log_of
from hornbeam.runtime.peers import ALONE

LEAST_HESSIAN = 1e-16
_LEAST_FLOAT32 = 2.0**-126


@gradient_kernel
def _logistic(job: Gradients, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The chance of class 0 is not taken as 1 - p, so both classes keep their precision when p saturates."""
    odds_against = exp(-margin)
    positive = 1.0 / (1.0 + odds_against)
    negative = odds_against * positive
    return (1.0 - label) * positive - label * negative, fmax(positive * negative, LEAST_HESSIAN)


class LogisticLoss(Loss):
    derivatives, domain = _logistic, labels.PROBABILITY
    scales_positives = True


class BinaryLogistic(Objective):
    name, default_metric, loss, link = "binary:logistic", "logloss", LogisticLoss, links.LOGIT


class LogisticRegression(Objective):
    name, default_metric, loss, link = "reg:logistic", "rmse", LogisticLoss, links.LOGIT


class LogitRaw(Objective):
    name, default_metric, loss = "binary:logitraw", "logloss", LogisticLoss


@gradient_kernel
def _hinge(job: Gradients, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    side = 2.0 * label - 1.0
    inside = side * margin < 1.0
    return -side if inside else 0.0, 1.0 if inside else _LEAST_FLOAT32


class HingeLoss(Loss):
    derivatives, domain = _hinge, labels.PROBABILITY

    def intercept(self) -> Array:
        return self.newton_intercept()


class Hinge(Objective):
    name, default_metric, loss, link = "binary:hinge", "error", HingeLoss, links.STEP


@kernel
def _softmax(job: TiledGradients, task: int, thread: int) -> None:
    """The hessian is doubled, which bounds the full matrix by its diagonal."""
    first, end = rows_of(job, task)
    for start in range(first, end, TILE):
        count = imin(TILE, end - start)
        softmax(job.margins, start, count, job.tiles[thread])
        classes, weights = job.label[start:], weights_of(job, start)
        for output in range(len(job.margins)):
            chances, out = job.tiles[thread][output], job.out[output][2 * start :]
            for i in range(count):
                p, weight = chances[i], weights[i]
                out[2 * i] = weighted(p - 1.0 if classes[i] == output else p, weight)
                out[2 * i + 1] = weighted(fmax(2.0 * p * (1.0 - p), LEAST_HESSIAN), weight)


class SoftmaxLoss(Loss):
    derivatives, job_type = _softmax, TiledGradients

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        return labels.checked_labels(
            info, n_rows, self.user, labels.classes(self.params.num_class), self.peers
        )

    def prepare(self, info: RowInfo) -> None:
        self.job.tiles = np.empty((self.team.size, self.n_outputs, TILE))

    def intercept(self) -> Array:
        mass = statistics.total_weight(len(self.label), self.weight, self.peers)
        weight = np.ones(len(self.label)) if self.weight is None else self.weight
        masses = np.zeros(self.n_outputs, np.int64)
        np.add.at(masses, self.label[:, 0].astype(np.intp), statistics.whole_weights(weight, mass))
        masses = self.peers.add(masses)
        margins = log_of(masses / max(int(masses.sum()), 1) + EPS)
        return margins - statistics.mean(margins, None, ALONE)


class SoftProb(Objective):
    multi_target = False
    name, default_metric, loss, link = "multi:softprob", "mlogloss", SoftmaxLoss, links.SOFTMAX

    def n_outputs(self, n_label_columns: int) -> int:
        labels.require_single(n_label_columns, f"The objective {self.name}")
        return self.params.num_class


class SoftMax(SoftProb):
    name = "multi:softmax"

    def transform(self, margins: Array) -> Array:
        return links.ARGMAX.outputs(margins)
