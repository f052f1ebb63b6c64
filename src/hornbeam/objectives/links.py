"""Links: from a model's margins to what it predicts, and from `base_score` back to a margin."""

from collections.abc import Callable

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array, F64x2, F64x3
from hornbeam.jit.intrinsics import copy, fmax, fmin, imin, interleave, local_f64
from hornbeam.jit.kernel import Kernel, inline, kernel
from hornbeam.numerics.exp_log import (
    exp,
    exp_in_place,
    exp_less_one,
    exp_of,
    in_place,
    log,
    log_of,
    sigmoid,
    sigmoid_in_place,
)
from hornbeam.objectives.rows import TILE, LabelledRows

EPS = float(np.float32(1e-6))  # XGBoost's epsilon, on which the meaning of its model files depends


class Outputs(LabelledRows):
    """The job of a link's kernel, `fill(job, start, thread)`, which writes one tile's outputs to `tiles[thread]`."""

    tiles: F64x3  # (threads, outputs, TILE)


@inline
def tile_length(job: Outputs, start: int) -> int:
    return imin(TILE, len(job.margins[0]) - start)


def _each(function: Callable[[float], float]) -> Kernel:
    @kernel
    def fill(job: Outputs, start: int, thread: int) -> None:
        for output in range(len(job.margins)):
            margins, tile = job.margins[output][start:], job.tiles[thread][output]
            for i in range(tile_length(job, start)):
                tile[i] = function(margins[i])
                interleave(4)

    return fill


class Link:
    """The identity link, and the base class of the others."""

    fill: Kernel | None = None  # the link as a kernel, so that metrics give the same bits on any platform
    keeps_order = True  # outputs rank rows just as margins do

    def outputs(self, margins: Array) -> Array:
        """Turns (rows, outputs) margins, which it may overwrite, into predictions."""
        return margins

    def to_margin(self, base_score: Array) -> Array:
        return base_score

    def to_score(self, margins: Array) -> Array:
        """The inverse of `to_margin`: the `base_score` that gives these margins, one per output."""
        return margins

    def storable(self, base_score: Array) -> Array:
        """The nearest `base_score` from which XGBoost, reading a model file, gets the same margins."""
        return base_score


class Logit(Link):
    fill = _each(sigmoid)

    def outputs(self, margins: Array) -> Array:
        return sigmoid_in_place(margins)

    def to_margin(self, base_score: Array) -> Array:
        if not ((base_score >= 0) & (base_score <= 1)).all():
            raise XGBoostError(f"`base_score` is a probability here, from 0 to 1; got {base_score.tolist()}.")
        probability = np.clip(base_score, EPS, 1 - EPS)
        return log_of(probability / (1 - probability))

    def to_score(self, margins: Array) -> Array:
        return 1.0 / (1.0 + exp_of(-margins))

    def storable(self, base_score: Array) -> Array:
        """Moves a probability near 1 to one from which XGBoost gets the same margin.

        XGBoost inverts a probability in float32, which near 1 can otherwise move the margin by 0.07.
        """
        if not ((base_score >= 0) & (base_score <= 1)).all():
            return base_score
        clipped = base_score.astype(np.float32).clip(np.float32(EPS), 1 - np.float32(EPS))
        return np.where(clipped > 0.99, 1 / (1 / clipped).astype(np.float64), np.maximum(base_score, EPS))


class Log(Link):
    fill = _each(exp)

    def outputs(self, margins: Array) -> Array:
        return exp_in_place(margins)

    def to_margin(self, base_score: Array) -> Array:
        if not (base_score > 0).all():
            raise XGBoostError(f"`base_score` must be above 0 with a log link; got {base_score.tolist()}.")
        return log_of(base_score)

    def to_score(self, margins: Array) -> Array:
        return exp_of(margins)


_exp_less_one_in_place = in_place(exp_less_one)


class Log1p(Link):
    fill = _each(exp_less_one)

    def outputs(self, margins: Array) -> Array:
        return _exp_less_one_in_place(margins)

    def to_margin(self, base_score: Array) -> Array:
        if not (base_score > -1).all():
            raise XGBoostError(f"`base_score` must be above -1 with a log1p link; got {base_score.tolist()}.")
        return log_of(1.0 + base_score)

    def to_score(self, margins: Array) -> Array:
        return exp_of(margins) - 1.0


@inline
def _step(margin: float) -> float:
    return 1.0 if margin > 0.0 else 0.0


class Step(Link):
    fill = _each(_step)
    keeps_order = False

    def outputs(self, margins: Array) -> Array:
        return np.greater(margins, 0.0, out=margins)


@inline
def softmax(margins: F64x2, start: int, count: int, tile: F64x2) -> None:
    """Writes the softmax of `count` rows to `tile`. It goes class by class, so that the row loops vectorise."""
    top, total = local_f64(TILE), local_f64(TILE)
    for i in range(count):
        top[i], total[i] = margins[0][start + i], 0.0
    for output in range(1, len(margins)):
        for i in range(count):
            top[i] = fmax(top[i], margins[output][start + i])
    for output in range(len(margins)):
        for i in range(count):
            power = exp(margins[output][start + i] - top[i])
            tile[output][i] = power
            total[i] += power
            interleave(4)
    for i in range(count):
        total[i] = 1.0 / total[i]
    for output in range(len(margins)):
        for i in range(count):
            tile[output][i] *= total[i]


@kernel
def _fill_softmax(job: Outputs, start: int, thread: int) -> None:
    softmax(job.margins, start, tile_length(job, start), job.tiles[thread])


class Softmax(Link):
    fill = _fill_softmax
    keeps_order = False

    def outputs(self, margins: Array) -> Array:
        # NumPy reduces slowly along a short axis, so blocks that fit the cache are transposed first.
        step = 2**15 // margins.shape[1] + 1
        for start in range(0, len(margins), step):
            block = margins[start : start + step].T.copy()
            block -= np.maximum.reduce(block)
            block = exp_in_place(block)
            block /= np.add.accumulate(block)[-1] if block.shape[1] == 1 else np.add.reduce(block)
            margins[start : start + step] = block.T
        return margins


@kernel
def _fill_argmax(job: Outputs, start: int, thread: int) -> None:
    top, winners, count = local_f64(TILE), job.tiles[thread][0], tile_length(job, start)
    for i in range(count):
        top[i], winners[i] = job.margins[0][start + i], 0.0
    for output in range(1, len(job.margins)):
        for i in range(count):
            margin = job.margins[output][start + i]
            top[i], winners[i] = fmax(top[i], margin), float(output) if margin > top[i] else winners[i]


class Argmax(Link):
    """One output: the first class with the greatest margin."""

    fill = _fill_argmax
    keeps_order = False

    def outputs(self, margins: Array) -> Array:
        return margins.argmax(axis=1, keepdims=True).astype(np.float64)


@kernel
def _fill_sorted(job: Outputs, start: int, thread: int) -> None:
    tile, count = job.tiles[thread], tile_length(job, start)
    for output in range(len(tile)):
        copy(tile[output], job.margins[output][start : start + count])
        for lower in range(output):
            low, high = tile[lower], tile[output]
            for i in range(count):
                low[i], high[i] = fmin(low[i], high[i]), fmax(low[i], high[i])


class Sorted(Link):
    """Sorts each row's quantiles, so that they cannot cross."""

    fill = _fill_sorted
    keeps_order = False

    def outputs(self, margins: Array) -> Array:
        margins.sort(axis=1)
        return margins


@inline
def _gap(margin: float) -> float:
    """The gap from one expectile to the next: a softplus, and a little more."""
    return EPS + fmax(margin, 0.0) + log(1.0 + exp(-abs(margin)))


@inline
def rising(margins: F64x2, start: int, count: int, tile: F64x2) -> None:
    gaps = local_f64(TILE)
    copy(tile[0], margins[0][start : start + count])
    for output in range(1, len(margins)):
        own, lower, higher = margins[output][start:], tile[output - 1], tile[output]
        for i in range(count):
            gaps[i] = _gap(own[i])
        for i in range(count):
            higher[i] = lower[i] + gaps[i]


@kernel
def _fill_rising(job: Outputs, start: int, thread: int) -> None:
    rising(job.margins, start, tile_length(job, start), job.tiles[thread])


class Rising(Link):
    """Keeps expectiles from crossing: the first margin is the lowest one, and each other sets the gap to the next."""

    fill = _fill_rising
    keeps_order = False

    def outputs(self, margins: Array) -> Array:
        margins[:, 1:] = EPS + np.logaddexp(0.0, margins[:, 1:])
        return np.cumsum(margins, axis=1, out=margins)

    def to_margin(self, base_score: Array) -> Array:
        gaps = np.maximum(np.diff(base_score) - EPS, EPS)
        return np.concatenate([base_score[:1], gaps + log_of(1.0 - exp_of(-gaps))])

    def to_score(self, margins: Array) -> Array:
        gaps = EPS + np.maximum(margins[1:], 0.0) + log_of(1.0 + exp_of(-np.abs(margins[1:])))
        return np.cumsum(np.concatenate([margins[:1], gaps]))


IDENTITY, LOGIT, LOG, LOG1P, STEP = Link(), Logit(), Log(), Log1p(), Step()
SOFTMAX, ARGMAX, SORTED, RISING = Softmax(), Argmax(), Sorted(), Rising()
