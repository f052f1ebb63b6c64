"""The three tree methods. They share the grower and the engine, and differ in where a feature may be cut.

`hist` cuts at fixed quantiles. `approx` bins more finely and picks each tree's candidates by hessian.
`exact` gives every distinct value a bin, so a node's list of occupied bins is its sorted column, with
equal values merged, and a split falls midway between two of the node's own values.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hornbeam.binning.bins import EVERY_VALUE, Bins
from hornbeam.binning.page import Page
from hornbeam.model.tree import FLOAT32_MAX, LEAF, Tree, float32_boundary
from hornbeam.params import Params

FINER = 8  # `approx` has this many bins for each candidate
MISSING_RIGHT, MISSING_LEFT, EITHER_WAY = 1, 2, 3


@dataclass(frozen=True)
class TreeMethod:
    """Where a tree may cut a feature, and which way missing values may go."""

    max_bin: int  # of the page
    approx_bins: int = 0  # if set, a tree uses only this many of a feature's bins
    # A value exactly midway goes left, and missing values are tried on both sides, as in scikit-learn.
    classic: bool = False
    default_direction: str = "learn"
    dense_share: float = (
        1.0  # a column at least this full sends missing values left, without trying the right
    )

    @classmethod
    def of(cls, params: Params, max_bin: int, constant_hessian: bool) -> TreeMethod:
        if params.tree_method == "exact":
            direction = params.default_direction
            return cls(EVERY_VALUE, default_direction=direction, dense_share=params.opt_dense_col)
        if params.tree_method == "approx" and not constant_hessian:
            return cls(min(max(FINER * max_bin, 256), EVERY_VALUE - 1), approx_bins=max_bin)
        return cls(max_bin)

    @property
    def exact(self) -> bool:
        return self.max_bin == EVERY_VALUE

    def missing_ways(self, page: Page) -> NDArray[np.uint8]:
        """By feature: the sides that missing values are tried on."""
        if not self.exact or self.classic:
            return np.full(len(page.features), EITHER_WAY, np.uint8)
        learned = np.where(
            (page.bins.filled < self.dense_share) & (page.bins.counts > 1), EITHER_WAY, MISSING_LEFT
        )
        fixed = {"left": MISSING_LEFT, "right": MISSING_RIGHT}.get(self.default_direction)
        return (learned if fixed is None else np.full_like(learned, fixed)).astype(np.uint8)


def with_float32_midpoints(tree: Tree, bins: Bins) -> Tree:
    """Moves an exact tree's thresholds to where a value that is rounded to float32 would cross them."""
    nodes = tree.nodes
    middles = nodes["threshold"]
    rounded = middles.astype(np.float32)
    rounded = np.where(rounded < middles, np.nextafter(rounded, np.float32(FLOAT32_MAX)), rounded)
    ordinary = (nodes["left"] != LEAF) & (nodes["categorical"] == 0) & (bins.precise[nodes["feature"]] == 0)
    np.copyto(middles, float32_boundary(rounded), where=ordinary)
    return tree
