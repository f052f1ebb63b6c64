"""A loss's gradients on a GPU, from the very tile of its CPU kernel."""

from functools import cache

import numpy as np

from hornbeam.cuda.arrays import OnDevice, empty, twin
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid, grid_thread
from hornbeam.cuda.kernel import BLOCK_THREADS, CudaKernel
from hornbeam.numerics.integers import round_up
from hornbeam.objectives.base import Objective
from hornbeam.objectives.rows import GradientJob, TiledGradientJob, TileKernel


def runs_on_gpu(loss: Objective) -> bool:
    """Whether each row's gradients follow from that row alone. The other losses also need statistics of all rows."""
    return type(loss).compute is Objective.compute and isinstance(loss.derivatives, TileKernel)


@cache
def gradient_kernel_of(derivatives: TileKernel) -> CudaKernel:
    tile = derivatives.tile

    def gradients(job: GradientJob) -> None:
        for row in across_grid(len(job.margins[0])):
            tile(job, row, 1, grid_thread())

    return CudaKernel(gradients, job_type=derivatives.job_type)


class CudaGradients:
    """A bound loss's labels and gradients on the device."""

    def __init__(self, gpu: Gpu, loss: Objective) -> None:
        assert isinstance(loss.derivatives, TileKernel)
        self._gpu, self._kernel, n_rows = gpu, gradient_kernel_of(loss.derivatives), len(loss.label)
        self._job = twin(loss.job, loss.job_type, out=empty(gpu, (loss.n_margins, 2 * n_rows), np.float32))
        if isinstance(self._job, TiledGradientJob):
            n_threads = round_up(min(n_rows, gpu.n_threads), BLOCK_THREADS)
            self._job.tiles = empty(gpu, (n_threads, loss.n_margins, 1), np.float64)

    def at(self, margins: OnDevice) -> OnDevice:
        """The gradients at these margins. They are valid until the next call."""
        self._job.margins = margins
        self._kernel.run_over(self._gpu, self._job, margins.shape[1])
        return self._job.out
