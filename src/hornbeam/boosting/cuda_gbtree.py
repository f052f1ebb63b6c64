"""Boosted trees on a GPU. The round is `GBTree`'s, with its pages, margins and gradients on the device."""

from functools import partial

import numpy as np

from hornbeam.binning.page import Page
from hornbeam.boosting.gbtree import GBTree
from hornbeam.boosting.gradient_booster import PredictionCache, TrainingContext
from hornbeam.cuda.arrays import DeviceArray, OnDevice, uploaded
from hornbeam.cuda.driver import Gpu
from hornbeam.errors import XGBoostError
from hornbeam.matrix.cuda_pages import cuda_scored_page, cuda_training_page
from hornbeam.matrix.dmatrix import DMatrix
from hornbeam.numerics.random import Purpose, stream
from hornbeam.objectives import Objective
from hornbeam.objectives.cuda_gradients import CudaGradients, runs_on_gpu
from hornbeam.tree.cuda.engine import CudaEngine
from hornbeam.tree.cuda.sampling import CudaSampler
from hornbeam.tree.engine import Gradients


class CudaGBTree(GBTree):
    def __init__(self, context: TrainingContext, gpu: Gpu) -> None:
        _refuse_what_a_gpu_lacks(context)
        self._gpu, self._engine_type = gpu, partial(CudaEngine, gpu)
        super().__init__(context)
        self._loss: CudaGradients | None = None
        self._device_sampler = CudaSampler(rate=context.params.subsample)

    def _training_page(self, matrix: DMatrix, max_bin: int) -> Page:
        return cuda_training_page(self._gpu, matrix, self.context.model.schema, max_bin, self.context.pool)

    def _scored_page(self, cache: PredictionCache) -> Page:
        return cuda_scored_page(self._gpu, cache.tables, self._grower.page.bins)

    def _margins(self) -> OnDevice:
        train = self.context.train
        if not train.is_current(self.context.model):
            super()._margins()
        return self._margins_to_update(train)

    def _margins_to_update(self, cache: PredictionCache) -> OnDevice:
        return cache.lend_margins(partial(uploaded, self._gpu))

    def gradients(self, loss: Objective, margins: OnDevice, out: Gradients, round_index: int) -> OnDevice:
        """They stay on the device, unless the loss or the sampling of this fit needs them on the host."""
        by_gradient = self._sampler is not None and self.context.params.sampling_method == "gradient_based"
        if by_gradient or self._projection or not runs_on_gpu(loss) or not isinstance(margins, DeviceArray):
            return super().gradients(loss, np.asarray(margins), out, round_index)
        self._loss = self._loss or CudaGradients(self._gpu, loss)
        return self._loss.at(margins)

    def _sample(
        self, gradients: OnDevice, split_gradients: Gradients | None, number: int
    ) -> tuple[OnDevice, Gradients | None]:
        if self._sampler is None or not isinstance(gradients, DeviceArray):
            return super()._sample(gradients, split_gradients, number)
        key = stream(self.context.params.seed, Purpose.ROWS, number)
        return self._device_sampler.sample(self._gpu, gradients, key), None


def _refuse_what_a_gpu_lacks(context: TrainingContext) -> None:
    params = context.params
    lacking = {
        "`booster`=gblinear": params.booster == "gblinear",
        "`process_type`=update": params.process_type == "update",
        "`tree_method`=exact": params.tree_method == "exact",
        "Training on several workers": context.comm.size > 1,
    }
    for what, is_asked in lacking.items():
        if is_asked:
            raise XGBoostError(f"{what} does not run on a GPU. Set `device`=cpu.")
