"""Random projection of many outputs' gradients onto a few directions, which then choose a tree's splits."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import F64, F32x2, F64x2
from hornbeam.jit.intrinsics import clear, imin, local_f64, sqrt
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct
from hornbeam.model.constraints import monotone_signs
from hornbeam.model.schema import Schema
from hornbeam.numerics.integers import ceil_div
from hornbeam.numerics.random import uniform
from hornbeam.parallel.thread_pool import ThreadPool
from hornbeam.params import Params

TILE = 2048  # values: the gradients and hessians of half as many rows


class Projection(Struct):
    """The directions are orthonormal, so a split keeps its share `n_directions / n_outputs` of the gain on average."""

    key: int
    directions: F64x2  # (direction, output)
    source: F32x2  # (output, 2 * row)
    target: F32x2  # (direction, 2 * row)

    def __init__(self, n_directions: int, n_outputs: int, n_rows: int) -> None:
        target = np.empty((n_directions, 2 * n_rows), np.float32)
        super().__init__(directions=np.empty((n_directions, n_outputs)), target=target)

    def project(self, gradients: NDArray[np.float32], key: int, pool: ThreadPool) -> NDArray[np.float32]:
        """The gradients and hessians along directions that `key` draws. The result is valid until the next call."""
        self.source, self.key = gradients, key
        _draw_directions(self)
        pool.run(_project, self, ceil_div(gradients.shape[1], TILE))
        return self.target


def make_projection(params: Params, schema: Schema, n_outputs: int, n_rows: int) -> Projection | None:
    """The projection that `multi_projection_ratio` asks for, or None if it keeps every output."""
    n_directions = int(np.float32(params.multi_projection_ratio) * n_outputs)
    if n_directions == n_outputs:
        return None
    if not n_directions:
        raise XGBoostError(
            f"`multi_projection_ratio`={params.multi_projection_ratio} keeps none of the {n_outputs} output(s)."
        )
    if monotone_signs(params, schema).any():
        raise XGBoostError(
            "`multi_projection_ratio` mixes the outputs, so it cannot keep `monotone_constraints`."
        )
    return Projection(n_directions, n_outputs, n_rows)


@inline
def _dot(first: F64, second: F64) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _draw_directions(job: Projection) -> None:
    """Makes random vectors orthonormal by Gram and Schmidt's method, with every sum in a fixed order."""
    for index in range(len(job.directions)):
        direction = job.directions[index]
        for output in range(len(direction)):
            direction[output] = uniform(job.key, index * len(direction) + output) - 0.5
        for earlier in range(index):
            overlap = _dot(direction, job.directions[earlier])
            for output in range(len(direction)):
                direction[output] -= overlap * job.directions[earlier][output]
        length = sqrt(_dot(direction, direction))
        for output in range(len(direction)):
            direction[output] /= length


@kernel
def _project(job: Projection, task: int) -> None:
    """A gradient is weighted by the direction's component, and a hessian by its square."""
    start = TILE * task
    sums = local_f64(TILE)[: imin(TILE, len(job.source[0]) - start)]
    for index in range(len(job.directions)):
        clear(sums)
        for output in range(len(job.source)):
            component, source = job.directions[index][output], job.source[output][start:]
            for i in range(len(sums)):
                sums[i] += source[i] * (component * component if i & 1 else component)
        target = job.target[index][start:]
        for i in range(len(sums)):
            target[i] = sums[i]
