"""The logistic, hinge and softmax losses."""

from functools import partial

import numpy as np

from hornbeam.data.info import RowInfo
from hornbeam.jit.arrays import Array
from hornbeam.jit.intrinsics import fmax, to_float32
from hornbeam.numerics.exp_log import exp, log_of
from hornbeam.objectives import labels, links, statistics
from hornbeam.objectives.base import POSITIVE_WEIGHT_SECTION, Objective
from hornbeam.objectives.links import EPS, softmax
from hornbeam.objectives.rows import (
    TILE,
    GradientJob,
    TiledGradientJob,
    gradient_kernel,
    tile_kernel,
    weighted,
    weights_of,
)
from hornbeam.parallel.communicator import LOCAL

LEAST_HESSIAN = 1e-16
_LEAST_FLOAT32 = 2.0**-126


@gradient_kernel
def _logistic(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    """The log loss's derivatives. P(class 0) is not computed as 1 - p, which loses precision when p saturates."""
    odds_against = exp(-margin)
    positive = 1.0 / (1.0 + odds_against)
    negative = odds_against * positive
    return (1.0 - label) * positive - label * negative, fmax(positive * negative, LEAST_HESSIAN)


class LogisticRegression(Objective):
    name, default_metric = "reg:logistic", "rmse"
    link: links.Link = links.LOGIT
    derivatives, domain = _logistic, labels.PROBABILITY
    hessian_follows_label = scales_positives = True
    file_section = POSITIVE_WEIGHT_SECTION


class BinaryLogistic(LogisticRegression):
    name, task = "binary:logistic", "classification"
    default_metric, readable_metrics = "logloss", ("logloss", "error", "auc")


def _chances(link: links.Link, margins: Array) -> Array:
    return link.outputs(margins.astype(np.float64)).astype(margins.dtype)


class LogitRaw(LogisticRegression):
    name, task, default_metric, link = "binary:logitraw", "classification", "logloss", links.IDENTITY
    hessian_follows_label, to_chances = False, staticmethod(partial(_chances, links.LOGIT))

    def to_classes(self, predictions: Array) -> Array:
        return predictions > 0

    def intercept(self) -> Array:
        return links.LOGIT.to_margin(self.mean_labels())


@gradient_kernel
def _hinge(job: GradientJob, output: int, row: int, margin: float, label: float) -> tuple[float, float]:
    side = 2.0 * label - 1.0
    inside = side * margin < 1.0
    return -side if inside else 0.0, 1.0 if inside else _LEAST_FLOAT32


class Hinge(Objective):
    name, task, default_metric, link = "binary:hinge", "classification", "error", links.STEP
    derivatives, domain = _hinge, labels.PROBABILITY

    def intercept(self) -> Array:
        """The margin of the heavier class, -1 or 1, or 0 for a tie."""
        return np.sign(self.mean_labels() - 0.5)


@tile_kernel
def _softmax(job: TiledGradientJob, start: int, count: int, thread: int) -> None:
    """The softmax loss's derivatives. The hessian is |gradient|, as in XGBoost, so no leaf's step exceeds 1."""
    softmax(job.margins, start, count, job.tiles[thread])
    classes, weights = job.label[start:], weights_of(job, start)
    for output in range(len(job.margins)):
        chances, out = job.tiles[thread][output], job.out[output][2 * start :]
        for i in range(count):
            # The hessians of a row in this class and a row outside it often add up to p + (1 - p), which ties
            # with the default `min_child_weight`. Rounding p first, as XGBoost does, more often gives its result.
            grad = to_float32(chances[i]) - (1.0 if classes[i] == output else 0.0)
            out[2 * i] = weighted(grad, weights[i])
            out[2 * i + 1] = weighted(fmax(abs(grad), LEAST_HESSIAN), weights[i])


class SoftProb(Objective):
    name, task, link = "multi:softprob", "classification", links.SOFTMAX
    default_metric = "mlogloss"
    readable_metrics: tuple[str, ...] = ("mlogloss", "merror")
    multi_target, is_multiclass = False, True
    file_section = "softmax_multiclass_param", ("num_class",)
    derivatives, job_type = _softmax, TiledGradientJob

    def read_labels(self, info: RowInfo, n_rows: int) -> Array:
        domain = labels.classes(self.params.num_class)
        return labels.checked_labels(info, n_rows, self.user, domain, self.comm)

    def prepare(self, info: RowInfo) -> None:
        self.job.tiles = np.empty((self.pool.size, self.n_margins, TILE))

    def intercept(self) -> Array:
        mass = statistics.total_weight(len(self.label), self.weight, self.comm)
        weight = np.ones(len(self.label)) if self.weight is None else self.weight
        masses = np.zeros(self.n_margins, np.int64)
        np.add.at(masses, self.label[:, 0].astype(np.intp), statistics.whole_weights(weight, mass))
        masses = self.comm.allreduce_sum(masses)
        margins = log_of(masses / max(int(masses.sum()), 1) + EPS)
        return margins - statistics.mean(margins, None, LOCAL)

    def to_classes(self, predictions: Array) -> Array:
        return predictions.argmax(1)


class SoftMax(SoftProb):
    name, readable_metrics = "multi:softmax", ()
    to_chances = staticmethod(partial(_chances, links.SOFTMAX))

    def transform(self, margins: Array) -> Array:
        return links.ARGMAX.outputs(margins)

    def to_classes(self, predictions: Array) -> Array:
        return predictions.astype(np.intp)
