"""Row sampling: gradient boosting's subsample and AdaBoost's bootstrap. The draws depend only on the round's seed."""

import numpy as np

from hornbeam.jit.arrays import F64, Array
from hornbeam.jit.kernel import kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import log
from hornbeam.numerics.random import Purpose, stream, uniform


class _Draw(Struct):
    key: int
    weights: F64
    n_rows: int  # of weight above 0
    n_drawn: int
    drawn: F64
    spare: F64


def subsample(weights: Array, share: float, seed: int) -> tuple[Array, Array]:
    """The in-bag and out-of-bag weights. The bag holds exactly this share of the rows of weight above 0."""
    job = _job(weights, seed, len(weights))
    job.n_drawn = max(1, int(share * job.n_rows))
    _without_replacement(job)
    return job.drawn, job.spare


def bootstrap(weights: Array, seed: int) -> Array:
    """How often each row is drawn, with replacement and by weight. There is one draw per row of weight above 0."""
    job = _job(weights, seed, len(weights) + 1)
    _with_replacement(job)
    return job.drawn


def _job(weights: Array, seed: int, n_spare: int) -> _Draw:
    return _Draw(
        key=stream(seed, Purpose.ROWS),
        weights=weights,
        n_rows=int(np.count_nonzero(weights > 0)),
        drawn=np.zeros(len(weights)),
        spare=np.empty(n_spare),
    )


@kernel
def _without_replacement(job: _Draw) -> None:
    """Selection sampling: takes each row with probability (rows still wanted) / (rows still to come)."""
    to_come, wanted = job.n_rows, job.n_drawn
    for row in range(len(job.weights)):
        weight = job.weights[row]
        taken = (uniform(job.key, to_come) * to_come < wanted) & (weight > 0.0)
        job.drawn[row], job.spare[row] = weight * taken, weight - weight * taken
        wanted -= taken
        to_come -= weight > 0.0


@kernel
def _with_replacement(job: _Draw) -> None:
    """Counts each row's draws. Running sums of exponential gaps are sorted uniform draws, so one merge places all."""
    marks, weights = job.spare[: job.n_rows + 1], job.weights
    for i in range(len(marks)):
        marks[i] = -log(1.0 - uniform(job.key, i))
    for i in range(1, len(marks)):
        marks[i] += marks[i - 1]
    mass, last = 0.0, 0
    for row in range(len(weights)):
        mass += weights[row]
        last = row if weights[row] > 0.0 else last
    scale, reached, n_placed = marks[job.n_rows] / mass, 0.0, 0
    for row in range(last):
        reached += weights[row]
        before = n_placed
        while n_placed < job.n_rows and marks[n_placed] < reached * scale:
            n_placed += 1
        job.drawn[row] = n_placed - before
    job.drawn[last] = job.n_rows - n_placed
