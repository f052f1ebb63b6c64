"""Row sampling. A row that is left out gets zero gradients, and the engines then spend nothing on it."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import F64, I64, F32x2, I64x2
from hornbeam.jit.intrinsics import as_i64, fmin, imin, interleave, local_f64, skip, sqrt, to_int
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exact_sum import TALLY, add_terms, total
from hornbeam.numerics.integers import ceil_div
from hornbeam.numerics.random import DRAWS, Purpose, draw_bits, stream, substream, uniform
from hornbeam.parallel.communicator import Communicator
from hornbeam.parallel.steps import in_python, in_turn
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params
from hornbeam.tree.state import TreeState, own_outputs

TILE, TASK_ROWS = 512, 4096
HESSIAN_SHARE = 0.1  # of a row's size under gradient-based sampling, as in XGBoost
N_CERTAIN, N_LIVE = TALLY, TALLY + 1  # counts kept after a thread's tally


class RowSampler(Struct):
    """Keeps each row with probability `rate` or, if `limit` is set, its size over that."""

    state: TreeState
    source: F32x2
    target: F32x2
    key: int  # each tree draws from its own part of this stream
    row_numbers: I64  # in the whole data; empty if this is the whole data
    rate: float
    limit: float
    tallies: I64x2  # (thread, TALLY + counts)

    def __init__(
        self, state: TreeState, params: Params, n_rows: int, pool: ThreadPool, comm: Communicator
    ) -> None:
        tallies = np.zeros((pool.size, TALLY + 8), np.int64)
        key = stream(params.seed, Purpose.ROWS)
        super().__init__(state=state, key=key, rate=params.subsample, tallies=tallies)
        if comm.size > 1:
            self.row_numbers = comm.row_numbers(n_rows)
        self._pool, self._comm, self._n_tasks = pool, comm, ceil_div(n_rows, TASK_ROWS)
        find_limit = [in_python(self._find_limit)] if params.sampling_method == "gradient_based" else []
        self.step = in_turn(*find_limit, pool.step(_sample, self, self._n_tasks))

    def point_at(self, gradients: NDArray[np.float32], n_outputs: int) -> NDArray[np.float32]:
        """Makes `step` sample the tree's `n_outputs` of these gradients. Returns the array that it writes them to."""
        if self.source is not gradients:
            self.source = gradients
        if len(self.target) != n_outputs:
            self.target = np.empty((n_outputs, gradients.shape[1]), np.float32)
        return self.target

    def _find_limit(self) -> None:
        """The limit at which the probabilities add up to the wanted number of rows.

        Rows above the limit are certain, and the others share what is left. That lowers the limit, so repeat.
        """
        self.limit, n_certain = np.inf, -1
        while True:
            self.tallies[:] = 0
            self._pool.run(_add_sizes, self, self._n_tasks)
            tally = self._comm.allreduce_sum(self.tallies.sum(axis=0))
            wanted, rest = max(1, int(tally[N_LIVE] * self.rate)), float(total(tally[:TALLY]))
            if tally[N_CERTAIN] <= n_certain or tally[N_CERTAIN] >= wanted or not 0 < rest < np.inf:
                self.limit = self.limit if self.limit < np.inf else 0.0
                return
            n_certain = int(tally[N_CERTAIN])
            self.limit = rest / (wanted - n_certain)


@inline
def _source(job: RowSampler) -> F32x2:
    return own_outputs(job.state, job.source, len(job.target))


@inline
def _sizes(source: F32x2, start: int, sizes: F64) -> None:
    for output in range(len(source)):
        values = source[output][2 * start :]
        for i in range(len(sizes)):
            grad, hess = values[2 * i], values[2 * i + 1]
            sizes[i] = (sizes[i] if output else 0.0) + grad * grad + HESSIAN_SHARE * hess * hess
    for i in range(len(sizes)):
        sizes[i] = sqrt(sizes[i])


@kernel
def _add_sizes(job: RowSampler, task: int, thread: int) -> None:
    stop, tally = imin((task + 1) * TASK_ROWS, len(job.source[0]) >> 1), job.tallies[thread]
    for start in range(task * TASK_ROWS, stop, TILE):
        sizes, n_certain, n_live = local_f64(TILE)[: stop - start], 0, 0
        _sizes(_source(job), start, sizes)
        for i in range(len(sizes)):
            n_certain += sizes[i] >= job.limit
            n_live += sizes[i] > 0.0
            sizes[i] = 0.0 if sizes[i] >= job.limit else sizes[i]
        add_terms(tally, sizes)
        tally[N_CERTAIN] += n_certain
        tally[N_LIVE] += n_live


@inline
def _draw(job: RowSampler, key: int, row: int) -> float:
    return uniform(key, job.row_numbers[row] if len(job.row_numbers) else row)


@kernel
def _sample(job: RowSampler, task: int) -> None:
    stop = imin((task + 1) * TASK_ROWS, len(job.source[0]) >> 1)
    for start in range(task * TASK_ROWS, stop, TILE):
        _sample_tile(job, start, local_f64(TILE)[: stop - start])


@inline
def _sample_tile(job: RowSampler, start: int, factors: F64) -> None:
    """Samples as many rows from `start` as there is room for in `factors`."""
    key = substream(job.key, job.state.number)
    if job.limit > 0.0:
        _sample_by_size(job, key, start, factors)
        return
    # The test on a draw's bits is the same as `uniform(...) < rate`, and a row's two float32 move as one word.
    masks, limit = as_i64(factors), to_int(job.rate * DRAWS)
    limit += limit < job.rate * DRAWS
    if len(job.row_numbers):
        for i in range(len(masks)):
            masks[i] = (draw_bits(key, job.row_numbers[start + i]) - limit) >> 63
    else:
        key = skip(key, start)
        for i in range(len(masks)):
            masks[i] = (draw_bits(key, 0) - limit) >> 63
            key = skip(key, 1)  # an addition, where counting the rows would take a multiplication
            interleave(4)
    for output in range(len(job.target)):
        source, target = as_i64(_source(job)[output][2 * start :]), as_i64(job.target[output][2 * start :])
        for i in range(len(masks)):
            target[i] = source[i] & masks[i]


@inline
def _sample_by_size(job: RowSampler, key: int, start: int, factors: F64) -> None:
    _sizes(_source(job), start, factors)
    for i in range(len(factors)):
        chance = fmin(factors[i] / job.limit, 1.0)
        factors[i] = 1.0 / chance if _draw(job, key, start + i) < chance else 0.0
    for output in range(len(job.target)):
        source, target = _source(job)[output][2 * start :], job.target[output][2 * start :]
        for i in range(len(factors)):
            target[2 * i], target[2 * i + 1] = source[2 * i] * factors[i], source[2 * i + 1] * factors[i]
