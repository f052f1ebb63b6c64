"""How much a model relies on each feature, judged by its splits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam.errors import XGBoostError
from hornbeam.model.model import Linear, Model
from hornbeam.model.outline import FeatureMap, FilePath
from hornbeam.model.tree import LEAF, NODE, Tree

IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")


def importance(model: Model, importance_type: str = "weight", fmap: FilePath = "") -> dict[str, Any]:
    """A score by feature name, in column order. A feature that no tree uses is absent.

    `weight` counts a feature's splits, `gain` and `cover` average over them, and `total_*` add them up.
    A linear model has only `weight`: its coefficients, in a list if it has several outputs.
    """
    if importance_type not in IMPORTANCE_TYPES:
        raise XGBoostError(
            f"`importance_type` must be one of {', '.join(IMPORTANCE_TYPES)}; got {importance_type!r}."
        )
    features = FeatureMap(model.schema, fmap)
    if isinstance(model.learner, Linear):
        if importance_type != "weight":
            raise XGBoostError(f"gblinear has only the `importance_type` weight, not {importance_type}.")
        rows = enumerate(model.learner.coefficients.tolist())
        return {features.name(feature): row if len(row) > 1 else row[0] for feature, row in rows}
    nodes = np.frombuffer(b"".join([tree.nodes.tobytes() for tree in model.learner.trees]), NODE)
    is_split = nodes["left"] != LEAF
    used, owners, counts = np.unique(nodes["feature"][is_split], return_inverse=True, return_counts=True)
    scores: Any = counts.astype(np.float64)
    if importance_type != "weight":
        if importance_type.endswith("gain"):
            _require_sound_gains(nodes["gain"][is_split], model.learner.trees)
        totals = np.bincount(owners, np.nan_to_num(nodes[importance_type.removeprefix("total_")][is_split]))
        scores = totals if importance_type.startswith("total_") else totals / counts
    return dict(zip(map(features.name, used.tolist()), scores.tolist(), strict=True))


def _require_sound_gains(gains: NDArray[np.float32], trees: list[Tree]) -> None:
    """Refuses gains that overflowed or underflowed float32. They scale with the square of the labels."""
    largest, limits = np.abs(gains).max(initial=0), np.finfo(np.float32)
    underflow = (
        len(gains) and largest < limits.tiny and 0 < max(np.abs(t.values).max() for t in trees) < 1e-15
    )
    if underflow or largest >= limits.max:
        raise XGBoostError(
            "The labels' scale puts the splits' gains outside the float32 range that a model holds. "
            "Rescale the labels, or use the `importance_type` weight or cover."
        )
