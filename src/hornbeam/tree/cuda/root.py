"""Starts a tree on a GPU: measures and sums the gradients, and marks the rows that take part."""

import numpy as np

from hornbeam.cuda.arrays import copy_in, copy_out, empty, fill_zero, twin, zeros_like
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid, add_to, grid_thread, raise_to
from hornbeam.cuda.kernel import CudaKernel, cuda_kernel
from hornbeam.jit.arrays import U8
from hornbeam.jit.intrinsics import bits_of, imax
from hornbeam.jit.kernel import inline
from hornbeam.tree.fixed_point import (
    GRAD,
    GRAD_SIZE,
    HESS,
    HESS_SIZE,
    MAY_CANCEL,
    MOST_GRAD,
    MOST_HESS,
    FixedPoint,
    can_cancel,
    quantise,
    weighted_gradients,
)
from hornbeam.tree.state import TreeState

N_TALLIES = 64  # the threads spread their `stats` over this many rows, so that few wait for one another


class DeviceGradients(FixedPoint):
    sampled: U8  # by row


class CudaRoot(FixedPoint):
    """The host's half of the passes that `choose_scales` asks for. The gradients are in `on_device`."""

    def __init__(self, gpu: Gpu, state: TreeState, device_state: TreeState, n_rows: int) -> None:
        super().__init__(state, N_TALLIES, n_rows)
        arrays = zeros_like(gpu, self, "scales", "stats") | {"sampled": empty(gpu, n_rows, np.uint8)}
        self._gpu, self.on_device = gpu, twin(self, DeviceGradients, state=device_state, **arrays)

    def measure(self) -> None:
        self._tally(_measure)

    def add_up(self) -> None:
        copy_in(self.on_device.scales, self.scales)
        self.on_device.may_cancel = self.may_cancel
        self._tally(_add_up)

    def _tally(self, kernel: CudaKernel) -> None:
        fill_zero(self.on_device.stats)
        kernel.run_over(self._gpu, self.on_device, self.all_rows)
        copy_out(self.on_device.stats, self.stats)


@cuda_kernel
def _measure(job: DeviceGradients) -> None:
    for output in range(len(job.gradients)):
        values, most_grad, most_hess, may_cancel = job.gradients[output], 0, 0, False
        for row in across_grid(job.all_rows):
            grad, hess = values[2 * row], values[2 * row + 1]
            # Output 0 decides for all outputs whether a bin is empty.
            may_cancel |= can_cancel(grad, hess) | ((job.gradients[0][2 * row + 1] == 0.0) & (hess != 0.0))
            times_grad, times_hess = weighted_gradients(values, job.row_weights, row)
            most_grad = imax(most_grad, imax(bits_of(abs(grad)), bits_of(abs(times_grad))))
            most_hess = imax(most_hess, imax(bits_of(abs(hess)), bits_of(abs(times_hess))))
        stats = job.stats[grid_thread() % N_TALLIES][output]
        raise_to(stats, MOST_GRAD, most_grad)
        raise_to(stats, MOST_HESS, most_hess)
        if may_cancel:
            stats[MAY_CANCEL] = 1


@cuda_kernel
def _add_up(job: DeviceGradients) -> None:
    tallies, n_sampled = job.stats[grid_thread() % N_TALLIES], 0
    for output in range(len(job.gradients)):
        values, grads, hessians, grad_size, hess_size, n_sampled = job.gradients[output], 0, 0, 0, 0, 0
        for row in across_grid(job.all_rows):
            grad, hess = fixed_pair(job, output, row)
            grads, grad_size = grads + grad, grad_size + abs(grad)
            hessians, hess_size = hessians + hess, hess_size + abs(hess)
            sampled = (
                values[2 * row] != 0.0 or values[2 * row + 1] != 0.0 or (output > 0 and job.sampled[row] != 0)
            )
            job.sampled[row] = sampled
            n_sampled += sampled
        add_to(tallies[output], GRAD, grads)
        add_to(tallies[output], HESS, hessians)
        add_to(tallies[output], GRAD_SIZE, grad_size)
        add_to(tallies[output], HESS_SIZE, hess_size)
    add_to(tallies[len(job.gradients)], HESS, n_sampled)


@inline
def fixed_pair(job: FixedPoint, channel: int, row: int) -> tuple[int, int]:
    """What a sampled row adds to a channel's sums."""
    if channel == len(job.gradients):
        return 0, 1
    grad, hess = weighted_gradients(job.gradients[channel], job.row_weights, row)
    return quantise(grad, hess, job.scales[channel][0], job.scales[channel][1])
