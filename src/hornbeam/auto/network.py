"""A small neural network: a perceptron with hard-swish units, trained by AdamW on any objective's gradients.

Its errors are unlike a tree's, which is what a blend needs. Each layer's last input is a constant 1, so that its
weights include the biases. All sums have a fixed order, and all draws are hashes of the seed.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from hornbeam.auto.derived import Integers
from hornbeam.auto.target import Target
from hornbeam.data.info import Floats, RowInfo
from hornbeam.jit.arrays import F32, I64, F32x2, F64x2, aligned_empty
from hornbeam.jit.intrinsics import clear, copy, fmax, fmin, imin, mix, sqrt
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.integers import round_up
from hornbeam.numerics.matmul import COLUMNS, ROWS, matmul
from hornbeam.numerics.random import Purpose, stream, uniforms
from hornbeam.parallel.communicator import LOCAL
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.training.splits import RowIndices

Terms = NDArray[np.float32]  # (row, term)
MOMENTUM, SECOND_MOMENTUM = 0.9, 0.99
_SCORED_ROWS = 128  # at a time
_MASKS = 1 << 14  # dropout reads its masks from random places in this many draws


class _Pass(Struct):
    """One batch's way through the network."""

    sizes: I64  # of the input, each hidden layer and the output, padded for `matmul`
    starts: I64  # of each layer's (input, output) matrix in `weights`
    weights: F32
    terms: F32x2
    rows: I64  # of the batch
    units: F32x2  # (layer, row * size)
    slopes: F32x2  # of each hidden unit, at its input
    masks: F32  # 0 for a unit that is dropped; empty in prediction
    key: int
    start: F64x2  # (row of `terms`, output): what the outputs are added to
    margins: F64x2  # (output, row of the batch)


class _Step(_Pass):
    loss_gradients: F32x2  # (output, 2 * row), as objectives write them
    errors: F32x2  # (layer, row * size): the loss's derivatives by the layer's sums
    transposed: F32
    gradient: F32
    means: F32  # Adam's running means of the gradient
    squares: F32
    average: F32  # a running mean of the weights, which is what predicts
    rate: float
    decay: float
    averaging: float
    square_scale: float  # it makes up for the running squares' start at zero


@kernel
def _forward(job: _Pass) -> None:
    n_rows, n_layers, n_terms = (len(job.rows) + ROWS - 1) & -ROWS, len(job.sizes) - 1, len(job.terms[0])
    for i in range(len(job.rows)):
        inputs = job.units[0][i * job.sizes[0] : (i + 1) * job.sizes[0]]
        copy(inputs, job.terms[job.rows[i]])
        clear(inputs[n_terms:])
        inputs[len(inputs) - 1] = 1.0
    for layer in range(n_layers):
        shape = n_rows, job.sizes[layer], job.sizes[layer + 1]
        matmul(job.units[layer + 1], job.units[layer], job.weights[job.starts[layer] :], shape, False)
        if layer + 1 < n_layers:
            _activate(job, layer + 1, n_rows)
    for output in range(len(job.margins)):
        for i in range(len(job.rows)):
            added = job.units[n_layers][i * job.sizes[n_layers] + output]
            job.margins[output][i] = added + (job.start[job.rows[i]][output] if len(job.start) else 0.0)


@inline
def _activate(job: _Pass, layer: int, n_rows: int) -> None:
    size = job.sizes[layer]
    for i in range(n_rows):
        units, slopes = job.units[layer][i * size : (i + 1) * size], job.slopes[layer][i * size :]
        for k in range(size):
            x = units[k]
            gate = fmin(fmax(x * (1 / 6) + 0.5, 0.0), 1.0)
            units[k], slopes[k] = x * gate, gate + (x * (1 / 6) if abs(x) < 3.0 else 0.0)
        if len(job.masks):
            masks = job.masks[mix(job.key + layer, i) & (_MASKS - 1) :]
            for k in range(size):
                units[k], slopes[k] = units[k] * masks[k], slopes[k] * masks[k]
        units[size - 1], slopes[size - 1] = 1.0, 0.0


@kernel
def _backward(job: _Step) -> None:
    """Takes the loss's gradients back through the layers, and then moves the weights."""
    n_rows, n_layers = len(job.rows), len(job.sizes) - 1
    for output in range(len(job.margins)):
        for i in range(n_rows):
            job.errors[n_layers][i * job.sizes[n_layers] + output] = (
                job.loss_gradients[output][2 * i] / n_rows
            )
    for layer in range(n_layers - 1, -1, -1):
        n_in, n_out, weights = job.sizes[layer], job.sizes[layer + 1], job.weights[job.starts[layer] :]
        errors = job.errors[layer + 1]
        matmul(job.gradient[job.starts[layer] :], job.units[layer], errors, (n_in, n_rows, n_out), True)
        if layer:
            n_used = imin(n_out, len(job.margins)) if layer + 1 == n_layers else n_out
            for k in range(n_used):
                for j in range(n_in):
                    job.transposed[k * n_in + j] = weights[j * n_out + k]
            below, slopes = job.errors[layer], job.slopes[layer]
            matmul(below, errors, job.transposed, (n_rows, n_out, n_in), False)
            for k in range(n_rows * n_in):
                below[k] *= slopes[k]
            clear(job.transposed[: n_in * n_out])
    _adam(job)


@inline
def _adam(job: _Step) -> None:
    """The two tiny terms keep the running means from becoming subnormal, which is slow."""
    weights, gradient, means, squares = job.weights, job.gradient, job.means, job.squares
    kept = 1.0 - job.rate * job.decay
    for k in range(len(weights)):
        mean = MOMENTUM * means[k] + (1 - MOMENTUM) * gradient[k] + 1e-25
        square = SECOND_MOMENTUM * squares[k] + (1 - SECOND_MOMENTUM) * gradient[k] * gradient[k] + 1e-25
        means[k], squares[k] = mean, square
        weights[k] = weights[k] * kept - job.rate * mean / (sqrt(square * job.square_scale) + 1e-7)
    for k in range(len(weights)):
        job.average[k] += job.averaging * (weights[k] - job.average[k])


@dataclass(frozen=True)
class Network:
    sizes: Integers
    weights: NDArray[np.float32]
    n_outputs: int

    @property
    def starts(self) -> Integers:
        return np.cumsum([0, *(self.sizes[:-1] * self.sizes[1:])])

    def margins(self, terms: Terms, rows: RowIndices | None = None) -> Floats:
        """The (row, output) values for all the rows of `terms`, or for some."""
        rows = np.arange(len(terms)) if rows is None else rows
        job = _prepared(_Pass(), self, terms, min(round_up(len(rows), ROWS), _SCORED_ROWS))
        found = np.empty((len(rows), self.n_outputs))
        for start in range(0, len(rows), _SCORED_ROWS):
            job.rows = rows[start : start + _SCORED_ROWS]
            _forward(job)
            found[start : start + _SCORED_ROWS] = job.margins[:, : len(job.rows)].T
        return found

    def contributions(self, terms: Terms) -> tuple[Floats, Floats]:
        """Each term's part in each output, as (row, output, term), and the outputs where all terms are 0.

        This is DeepLIFT's rescale rule (Shrikumar et al., 2017): each unit counts as the straight line through its
        values at the row and at that reference. So the parts add up to the outputs' difference.
        """
        spans = zip(pairwise(self.starts), self.sizes, strict=False)
        layers = [self.weights[a:b].reshape(n_in, -1).astype(np.float64) for (a, b), n_in in spans]
        units = np.zeros((len(terms) + 1, self.sizes[0]))  # the reference comes last
        units[:-1, : terms.shape[1]], slopes = terms, []
        for weights in layers[:-1]:
            units[:, -1] = 1
            sums = units @ weights
            units = sums * (sums / 6 + 0.5).clip(0, 1)
            rise, run = units[:-1] - units[-1], sums[:-1] - sums[-1]
            slopes.append(np.divide(rise, run, out=np.zeros_like(run), where=np.abs(run) > 1e-12))
            slopes[-1][:, -1] = 0
        units[:, -1] = 1
        multipliers = layers[-1][:, : self.n_outputs].T[None]
        for weights, slope in zip(layers[-2::-1], slopes[::-1], strict=True):
            multipliers = (multipliers * slope[:, None]) @ weights.T
        return multipliers[..., : terms.shape[1]] * terms[:, None], (units[-1] @ layers[-1])[: self.n_outputs]


@dataclass(frozen=True)
class NetworkSettings:
    hidden: tuple[int, ...]
    batch_rows: int
    rate: float
    decay: float
    dropout: float


class Trainer:
    """Trains a network on some rows, an epoch at a time. `network()` is the running mean of its weights."""

    def __init__(
        self, terms: Terms, target: Target, rows: RowIndices, settings: NetworkSettings, seed: int
    ) -> None:
        self._target, self._rows, self._settings, self._seed = target, rows, settings, seed
        self._batch_rows = min(settings.batch_rows, round_up(len(rows), ROWS))
        self._n_epochs = self._n_steps = 0
        padded = round_up(terms.shape[1] + 1, ROWS), *settings.hidden, round_up(target.n_outputs, COLUMNS)
        sizes = np.array(padded, np.int64)
        weights = np.zeros(int((sizes[:-1] * sizes[1:]).sum()), np.float32)
        self._network = Network(sizes, weights, target.n_outputs)
        # The last layer starts at 0.
        for layer, (start, stop) in enumerate(pairwise(self._network.starts[:-1])):
            draws = uniforms(stream(seed, Purpose.NETWORK, 0, layer), stop - start)
            weights[start:stop] = (2 * draws - 1) * np.sqrt(3 / sizes[layer])
        job = self._job = _prepared(_Step(), self._network, terms, self._batch_rows)
        job.gradient, job.means, job.squares, job.average = (_zeros(len(weights)) for _ in range(4))
        job.errors, job.transposed = _zeros(*job.units.shape), _zeros(int(sizes[1:].max()) ** 2)
        job.loss_gradients = _zeros(target.n_outputs, 2 * self._batch_rows)
        job.start, job.decay = target.start, settings.decay
        if settings.dropout:
            kept = (
                uniforms(stream(seed, Purpose.NETWORK, 1), _MASKS + int(sizes[1:].max())) >= settings.dropout
            )
            job.masks = (kept / (1 - settings.dropout)).astype(np.float32)
        # The objective is bound to one batch, whose labels and weights each step overwrites.
        batch = target.take(np.resize(rows, self._batch_rows))
        info = RowInfo(batch.learnt[:, None], batch.weight)
        self._loss = target.units.objective.bind(info, self._batch_rows, ThreadPool(1), LOCAL)

    def train_epoch(self) -> None:
        job, target, loss = self._job, self._target, self._loss
        self._n_epochs += 1
        key = stream(self._seed, Purpose.NETWORK, 2, self._n_epochs)
        order = self._rows[np.argsort(uniforms(key, len(self._rows)), kind="stable")]
        batches = np.resize(order, round_up(len(order), self._batch_rows)).reshape(-1, self._batch_rows)
        for rows in batches:
            steps = self._n_steps = self._n_steps + 1
            job.rows, job.key = rows, steps * 8 + self._seed % 2**32 * 2**24
            job.rate = self._settings.rate * min(steps / 20, 1.0)
            job.square_scale = max(1.0, 1 / (steps * (1 - SECOND_MOMENTUM)))
            job.averaging = min(1.0, 8 / (steps + 7))  # it averages over about the last eighth of the steps
            _forward(job)
            loss.job.label[:] = target.learnt[rows]
            if target.weight is not None:
                loss.job.weight[:] = target.weight[rows]
            loss.gradients(job.margins, job.loss_gradients, 0)
            _backward(job)

    def network(self) -> Network:
        return Network(self._network.sizes, self._job.average.copy(), self._network.n_outputs)


def _zeros(*shape: int) -> NDArray[np.float32]:
    array = aligned_empty(shape, np.float32)
    array[:] = 0
    return array


def _prepared[Job: _Pass](job: Job, network: Network, terms: Terms, n_rows: int) -> Job:
    shape = len(network.sizes), n_rows * int(network.sizes.max())
    job.set_fields(sizes=network.sizes, starts=network.starts, weights=network.weights, terms=terms)
    job.set_fields(units=np.zeros(shape, np.float32), slopes=np.empty(shape, np.float32))
    job.margins = np.zeros((network.n_outputs, n_rows))
    return job
