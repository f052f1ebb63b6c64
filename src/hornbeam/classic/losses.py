"""The losses of Friedman's "Greedy function approximation" (2001): residuals, and the best step for a leaf.

These are the textbook forms. Those in `objectives` round off corners and bound hessians for Newton's method.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hornbeam.classic.cart import COUNT, CURVATURE, VALUE, WEIGHT, Grown
from hornbeam.classic.quantiles import GroupQuantiles
from hornbeam.jit.arrays import F64, I32, Array, F64x2, F64x3
from hornbeam.jit.intrinsics import fmax, fmin, imin
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.tree import LEAF
from hornbeam.numerics.exp_log import exp, log, log_of
from hornbeam.numerics.integers import ceil_div
from hornbeam.objectives.links import LOGIT, SOFTMAX, softmax
from hornbeam.objectives.rows import TILE
from hornbeam.parallel.thread_pool import ThreadPool

TASK_ROWS = 32 * TILE
LEAST_CURVATURE = 1e-150  # per unit of weight; a leaf with less is certain of every row, and takes no step
EPSILON = float(np.finfo(np.float64).eps)


class LossState(Struct):
    """Each row's label, margins, residuals and loss, with the kernels' other arguments."""

    labels: F64
    margins: F64x2  # (output, row)
    residuals: F64x2  # the loss's negative gradient
    losses: F64
    shape: float  # the quantile's level, or where Huber's loss turns straight
    tiles: F64x3  # (thread, output, TILE)
    weights: F64
    sums: F64  # of the weighted losses, and of the weights
    leaf_of_row: I32
    steps: F64  # by node


def _residual_kernel(of_row: Callable[[float, float, float], tuple[float, float]]) -> Kernel:
    """Wraps `of_row(label, margin, shape) -> (residual, loss)` in the row loop."""
    inline(of_row)

    @kernel
    def assess(job: LossState, task: int) -> None:
        start = task * TASK_ROWS
        labels, margins = job.labels[start:], job.margins[0][start:]
        residuals, losses = job.residuals[0][start:], job.losses[start:]
        for i in range(imin(TASK_ROWS, len(labels))):
            residuals[i], losses[i] = of_row(labels[i], margins[i], job.shape)

    return assess


@kernel
def _add_losses(job: LossState) -> None:
    total = mass = 0.0
    for row in range(len(job.losses)):
        total += job.weights[row] * job.losses[row] if job.weights[row] > 0.0 else 0.0
        mass += job.weights[row]
    job.sums[0], job.sums[1] = total, mass


@kernel
def _take_steps(job: LossState, output: int) -> None:
    margins = job.margins[output]
    for row in range(len(margins)):
        margins[row] += job.steps[job.leaf_of_row[row]]


class FriedmanLoss:
    """A loss on some rows, whose `margins` it moves. `weights` is 0 for a row that is not trained on."""

    residual_kernel: Kernel
    objective = "reg:squarederror"  # the XGBoost objective with the same link, for model files
    hessian_factor = 0.0  # see `NodeSums`

    def __init__(self, labels: Array, margins: Array, weights: Array, alpha: float, pool: ThreadPool) -> None:
        self.weights, self.alpha, self._pool = weights, alpha, pool
        self.job = LossState(
            labels=labels,
            margins=margins,
            residuals=np.empty_like(margins),
            losses=np.empty(len(labels)),
            shape=alpha,
            tiles=np.empty((pool.size, len(margins), TILE)),
            sums=np.empty(2),
        )
        self.quantiles = GroupQuantiles(len(labels), pool)
        self.assess()

    @staticmethod
    def best_constant(alpha: float) -> Any:
        """An unfitted estimator of the constant with the least loss, which is the default `init`."""
        from sklearn.dummy import DummyRegressor

        return DummyRegressor()

    @staticmethod
    def link(predictions: Array) -> Array:
        """Turns the `init` estimator's predictions into (output, row) margins."""
        return predictions.reshape(1, -1)

    def assess(self) -> None:
        """Computes each row's residuals and loss at the present margins."""
        self._pool.run(type(self).residual_kernel, self.job, ceil_div(len(self.job.labels), TASK_ROWS))

    def start_round(self) -> None:
        """Updates the residuals, for a loss that changes from round to round. Others have nothing to do."""

    def mean(self, weights: Array) -> float:
        """The weighted mean loss as of the last `assess`, or NaN if no row has weight."""
        self.job.weights = weights
        _add_losses(self.job)
        total, mass = self.job.sums.tolist()
        return total / mass if mass else np.nan

    def line_search(self, grown: Grown, weights: Array) -> Array:
        """For each node, the step that lowers the loss most. Only the leaves' steps are used."""
        return grown.summary[:, VALUE]

    def step(self, output: int, leaf_of_row: Array, steps: Array) -> None:
        self.job.leaf_of_row, self.job.steps = leaf_of_row, steps
        _take_steps(self.job, output)


@_residual_kernel
def _squared(label: float, margin: float, _: float) -> tuple[float, float]:
    return label - margin, (label - margin) * (label - margin)


class SquaredLoss(FriedmanLoss):
    residual_kernel = _squared


@_residual_kernel
def _absolute(label: float, margin: float, _: float) -> tuple[float, float]:
    return 1.0 if label >= margin else -1.0, abs(label - margin)


class AbsoluteLoss(FriedmanLoss):
    residual_kernel = _absolute

    @staticmethod
    def best_constant(alpha: float) -> Any:
        return QuantileLoss.best_constant(0.5)

    def line_search(self, grown: Grown, weights: Array) -> Array:
        return self._error_quantiles(grown, weights, 0.5)

    def _error_quantiles(self, grown: Grown, weights: Array, level: float) -> Array:
        counts = grown.summary[:, COUNT].astype(np.int64) * (grown.tree.nodes["left"] == LEAF)
        errors = self.job.labels - self.job.margins[0]
        return self.quantiles.find(errors, weights, grown.leaf_of_row, counts, level)


@_residual_kernel
def _pinball(label: float, margin: float, level: float) -> tuple[float, float]:
    slope = level if label >= margin else level - 1.0
    return slope, slope * (label - margin)


class QuantileLoss(AbsoluteLoss):
    residual_kernel = _pinball

    @staticmethod
    def best_constant(alpha: float) -> Any:
        return FriedmanLoss.best_constant(alpha).set_params(strategy="quantile", quantile=alpha)

    def line_search(self, grown: Grown, weights: Array) -> Array:
        return self._error_quantiles(grown, weights, self.alpha)


@_residual_kernel
def _huber(label: float, margin: float, reach: float) -> tuple[float, float]:
    clipped = fmin(fmax(label - margin, -reach), reach)
    return clipped, clipped * (label - margin - 0.5 * clipped)


class HuberLoss(AbsoluteLoss):
    """Huber's loss. It is quadratic up to the `alpha` quantile of the absolute errors, which each round measures."""

    residual_kernel = _huber

    def start_round(self) -> None:
        sizes = np.abs(self.job.labels - self.job.margins[0])
        one_group, count = np.zeros(len(sizes), np.int32), np.count_nonzero(self.weights > 0)
        [self.job.shape] = self.quantiles.find(sizes, self.weights, one_group, np.array([count]), self.alpha)
        self.assess()

    def line_search(self, grown: Grown, weights: Array) -> Array:
        super().line_search(grown, weights)
        return self.quantiles.shift_by_clipped_mean(self.job.shape)


@_residual_kernel
def _deviance(label: float, margin: float, _: float) -> tuple[float, float]:
    side = 2.0 * label - 1.0
    lead = side * margin
    odds = exp(-abs(lead))
    return side * (odds if lead > 0.0 else 1.0) / (1.0 + odds), 2.0 * (fmax(-lead, 0.0) + log(1.0 + odds))


class BinomialDeviance(FriedmanLoss):
    """The log loss for two classes. A leaf's best step has no closed form, so it takes one Newton step."""

    residual_kernel, objective, hessian_factor = _deviance, "binary:logistic", 1.0

    @staticmethod
    def best_constant(alpha: float) -> Any:
        from sklearn.dummy import DummyClassifier

        return DummyClassifier(strategy="prior")

    @staticmethod
    def link(predictions: Array) -> Array:
        proba = np.clip(predictions[:, 1], EPSILON, 1 - EPSILON)
        return log_of(proba / (1 - proba))[None]

    @staticmethod
    def proba(margins: Array) -> Array:
        """Turns (output, row) margins into (row, class) probabilities."""
        return LOGIT.outputs(margins.T * np.array([-1.0, 1.0]))

    def line_search(self, grown: Grown, weights: Array) -> Array:
        summary = grown.summary
        curvatures = summary[:, CURVATURE] / summary[:, WEIGHT]
        return summary[:, VALUE] / np.where(curvatures < LEAST_CURVATURE, np.inf, curvatures)


@_residual_kernel
def _exponential(label: float, margin: float, _: float) -> tuple[float, float]:
    side = 2.0 * label - 1.0
    loss = exp(-side * margin)
    return side * loss, loss


class ExponentialLoss(BinomialDeviance):
    """AdaBoost's loss. Its margin is half the log odds."""

    residual_kernel, hessian_factor = _exponential, 0.0

    @staticmethod
    def link(predictions: Array) -> Array:
        return BinomialDeviance.link(predictions) / 2

    @staticmethod
    def proba(margins: Array) -> Array:
        return BinomialDeviance.proba(2 * margins)


@kernel
def _multinomial(job: LossState, task: int, thread: int) -> None:
    stop, tile = imin((task + 1) * TASK_ROWS, len(job.labels)), job.tiles[thread]
    for start in range(task * TASK_ROWS, stop, TILE):
        count, labels, losses = imin(TILE, stop - start), job.labels[start:], job.losses[start:]
        softmax(job.margins, start, count, tile)
        for output in range(len(tile)):
            proba, residuals = tile[output], job.residuals[output][start:]
            for i in range(count):
                residuals[i] = (1.0 if labels[i] == output else 0.0) - proba[i]
        for i in range(count):
            losses[i] = tile[int(labels[i])][i]
        for i in range(count):
            losses[i] = -log(fmax(losses[i], 1e-307))


class MultinomialDeviance(BinomialDeviance):
    residual_kernel, objective = _multinomial, "multi:softprob"

    @staticmethod
    def link(predictions: Array) -> Array:
        logs = log_of(np.clip(predictions, EPSILON, 1 - EPSILON))
        return (logs - logs.mean(axis=1, keepdims=True)).T

    @staticmethod
    def proba(margins: Array) -> Array:
        return SOFTMAX.outputs(margins.T.copy())

    def line_search(self, grown: Grown, weights: Array) -> Array:
        n_classes = len(self.job.margins)
        return super().line_search(grown, weights) * ((n_classes - 1) / n_classes)


FOR_REGRESSION: dict[str, type[FriedmanLoss]] = {
    "squared_error": SquaredLoss,
    "absolute_error": AbsoluteLoss,
    "huber": HuberLoss,
    "quantile": QuantileLoss,
}
FOR_TWO_CLASSES: dict[str, type[FriedmanLoss]] = {
    "log_loss": BinomialDeviance,
    "exponential": ExponentialLoss,
}
