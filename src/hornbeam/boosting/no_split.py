"""Why a first round made no split: tiny weights or labels would otherwise give a constant model in silence."""

import numpy as np
from numpy.typing import NDArray

from hornbeam.boosting.gradient_booster import TrainingContext
from hornbeam.errors import XGBoostError
from hornbeam.model.tree import MAX_FEATURE_VALUE
from hornbeam.tree.engine import Gradients
from hornbeam.tree.grower import Grower

TINY_LABEL = 0.1  # counts and classes are never this small, however few or rare they are


def refuse_if_scale_blocks_splits(context: TrainingContext, grower: Grower, gradients: Gradients) -> None:
    """Raises if the hessians are too small for `min_child_weight` only because the weights or labels are."""
    comm, weight, label = context.comm, context.train.info.row_weight(), context.train.info.label
    least = context.params.min_child_weight

    def refuse_if_blocked(sizes: NDArray[np.floating] | float, cause: str, remedy: str) -> None:
        hessians, width = gradients[:, 1::2], grower.state.n_outputs
        cover = np.sum(comm.allgather(hessians.sum(axis=1, dtype=np.float64)), axis=0).max()
        if not least or cover - max(comm.allgather(hessians.max(initial=0))) >= 2 * least:
            return
        scaled = (gradients.astype(np.float64) / sizes).clip(-MAX_FEATURE_VALUE, MAX_FEATURE_VALUE)
        for output in range(0, len(scaled) - width + 1, width):
            if len(grower.grow(scaled[output : output + width].astype(np.float32), 0, 1.0).nodes) > 1:
                raise XGBoostError(
                    f"No split is possible: {cause} the hessians add up to {cover:.3g}, and each side of a "
                    f"split needs `min_child_weight`={least:g}. {remedy}, or lower `min_child_weight` and "
                    "`reg_lambda` in proportion."
                )

    if any(comm.allgather(weight is not None and ((weight > 0) & (weight < 1)).any())):
        sizes = np.ones(0) if weight is None else np.repeat(np.where(weight > 0, weight, 1), 2)
        refuse_if_blocked(
            sizes, "with these weights", "Weights are absolute: scale them to a mean of about 1"
        )
    if context.objective.hessian_follows_label:
        largest = max(comm.allgather(0.0 if label is None else float(label.max(initial=0))))
        if 0 < largest < TINY_LABEL:
            refuse_if_blocked(largest, f"with labels of at most {largest:.3g}", "Scale the labels up")
