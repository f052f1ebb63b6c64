"""One decision tree, as arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEAF = -1

NODE = np.dtype(
    [
        ("threshold", np.float64),  # a value goes left when it is below this
        ("left", np.int32),  # LEAF at a leaf, as is `right`
        ("right", np.int32),
        ("feature", np.int32),
        ("set_start", np.int32),  # a categorical split's first word in `Tree.sets`
        ("set_words", np.int32),
        ("gain", np.float32),
        ("cover", np.float32),  # the sum of the hessians that reached the node
        ("default_left", np.uint8),  # where a missing value goes
        ("categorical", np.uint8),
    ],
    align=True,
)

# Values are clipped to +-MAX_FEATURE_VALUE when they are read, so a threshold of +-FLOAT32_MAX sends every
# present value the same way.
FLOAT32_MAX = float(np.finfo(np.float32).max)
MAX_FEATURE_VALUE = float(np.nextafter(np.float32(FLOAT32_MAX), np.float32(0)))


@dataclass(frozen=True, slots=True, eq=False)
class Tree:
    """A tree's nodes and leaf values, with the root as node 0. Trees are shared, so they are never written to.

    In an imported tree, pruned nodes remain as leaves that nothing points to, so that ids match XGBoost's.

    A categorical split sends right the categories whose bit is set: category `i` (a position in the schema's
    `ColumnCategories`) is bit `i % 32` of word `set_start + i // 32`. Categories past the last word go left.
    """

    nodes: NDArray[np.void]  # (nodes,) of NODE
    values: NDArray[np.float32]  # (nodes, width): what a leaf adds to the margin; 0 at splits
    weights: NDArray[np.float32]  # (nodes, width): each node's Newton step, before the learning rate
    sets: NDArray[np.uint32]

    def right_categories(self, node: int) -> NDArray[np.intp]:
        """The categories that a categorical split sends right, ascending."""
        start, words = self.nodes["set_start"][node], self.nodes["set_words"][node]
        packed = self.sets[start : start + words].astype("<u4").view(np.uint8)
        return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


def float32_boundary(thresholds: ArrayLike) -> NDArray[np.float64]:
    """The least float64 that rounds to each float32 threshold.

    XGBoost rounds a value to float32 and then compares it. Comparing the unrounded value with this
    boundary gives the same answer, so one float64 comparison serves both ordinary thresholds and
    those that need more digits. Rounding a boundary to float32 gives the threshold back.
    """
    rounded = np.asarray(thresholds, np.float32)
    with np.errstate(over="ignore"):
        middle = (np.nextafter(rounded, np.float32(-np.inf)).astype(np.float64) + rounded) / 2
        # Halfway rounds to the even neighbour. For an odd threshold, go one float64 further up.
        step = (rounded.view(np.int32) & 1) * np.where(middle > 0, 1, -1)
        boundary = (np.asarray(middle).view(np.int64) + step).view(np.float64)
    return np.where(np.abs(rounded) < FLOAT32_MAX, boundary, rounded)
