"""Uniform row sampling on a GPU."""

from hornbeam.cuda.arrays import OnDevice, empty
from hornbeam.cuda.driver import Gpu
from hornbeam.cuda.intrinsics import across_grid
from hornbeam.cuda.kernel import cuda_kernel
from hornbeam.jit.intrinsics import local_f64
from hornbeam.tree.sampling import Sampling, sample_tile


class CudaSampler(Sampling):
    def sample(self, gpu: Gpu, gradients: OnDevice, key: int) -> OnDevice:
        """The result is valid until the next call."""
        if self.target.shape != gradients.shape:
            self.target = empty(gpu, gradients.shape, gradients.dtype)
        self.source, self.key = gradients, key
        _sample.run_over(gpu, self, gradients.shape[1] // 2)
        return self.target


@cuda_kernel
def _sample(job: Sampling) -> None:
    for row in across_grid(len(job.source[0]) >> 1):
        sample_tile(job, row, local_f64(1))
