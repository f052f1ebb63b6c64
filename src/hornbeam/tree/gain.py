"""The formulas of a regularised second-order tree (Chen and Guestrin, 2016).

If a leaf's rows have gradients that add up to G and hessians that add up to H, giving it the weight w changes
the loss by about

    G w + (H + l2) w^2 / 2 + l1 |w|.

`leaf_weight` is the w that minimises this, and `leaf_score` is twice the fall in loss that it brings. A split's
*gain* is its children's scores less its parent's.
"""

from hornbeam.jit.arrays import I8, U8
from hornbeam.jit.intrinsics import fmax, fmin
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import INF

Sums = tuple[float, float]  # of gradients and of hessians
Bounds = tuple[float, float]  # the least and the greatest weight that a leaf may take


class TreeParams(Struct):
    """The parameters that shape a tree, in the form that kernels read."""

    l1: float
    l2: float
    max_delta_step: float  # INF if there is no limit
    min_child_weight: float  # the least sum of hessians in a leaf, averaged over the outputs
    min_child_rows: int
    min_split_rows: int  # the least rows in a node that is split; 0 if rows are not counted
    min_split_gain: float  # `gamma`
    shrinkage: float
    max_depth: int
    max_leaves: int
    best_first: bool
    max_cat_to_onehot: int
    max_cat_threshold: int  # one side of a categorical split holds fewer categories than this
    cat_smooth: float
    min_group_rows: int
    extra_trees: bool  # a node tries one random cut of each feature
    monotone_signs: I8  # by feature: +1 or -1 if the margin must rise or fall with it
    missing_with_zero: U8  # by feature: its splits send missing values the way of zero
    bounded: bool  # weights can be clipped, by `max_delta_step` or to keep a feature monotone


@inline
def soft_threshold(grad: float, l1: float) -> float:
    """Moves the gradient towards zero by `l1`, and stops at zero."""
    return grad - fmin(fmax(grad, -l1), l1)


@inline
def leaf_weight(params: TreeParams, grad: float, hess: float, lower: float, upper: float) -> float:
    """The Newton step for one leaf, shrunk by L1 and L2 and kept within its bounds."""
    step = -soft_threshold(grad, params.l1) / (hess + params.l2)
    return fmin(fmax(step if hess > 0.0 else 0.0, lower), upper)


@inline
def score_at(params: TreeParams, grad: float, hess: float, weight: float) -> float:
    """Twice the fall in the regularised loss if the leaf takes this weight."""
    rise = 2.0 * grad * weight + (hess + params.l2) * weight * weight + 2.0 * params.l1 * abs(weight)
    return -rise if hess > 0.0 else 0.0


@inline
def leaf_score(
    params: TreeParams, grad: float, hess: float, lower: float, upper: float, bounded: bool
) -> float:
    """The score at the leaf's best weight. It has a short form when nothing clips that weight."""
    if bounded:
        return score_at(params, grad, hess, leaf_weight(params, grad, hess, lower, upper))
    shrunk = soft_threshold(grad, params.l1)
    score = shrunk * shrunk / (hess + params.l2)
    return score if hess > 0.0 else 0.0


# Monotone constraints. `sign` is +1 if the right child must weigh at least as much as the left, and -1 if at most.


@inline
def child_weights(
    params: TreeParams, left: Sums, right: Sums, bounds: Bounds, sign: int
) -> tuple[float, float, bool]:
    """The children's weights, and whether they broke the constraint, in which case they share one weight."""
    on_left = leaf_weight(params, left[0], left[1], bounds[0], bounds[1])
    on_right = leaf_weight(params, right[0], right[1], bounds[0], bounds[1])
    pooled = leaf_weight(params, (left[0] + right[0]) / 2, (left[1] + right[1]) / 2, bounds[0], bounds[1])
    broken = sign * (on_right - on_left) < 0.0
    return (pooled if broken else on_left), (pooled if broken else on_right), broken


@inline
def child_bounds(
    params: TreeParams, left: Sums, right: Sums, bounds: Bounds, sign: int
) -> tuple[Bounds, Bounds]:
    """The children's bounds. Under a constraint, their subtrees keep to either side of their mean weight."""
    on_left, on_right, _ = child_weights(params, left, right, bounds, sign)
    lower, middle, upper = bounds[0], (on_left + on_right) / 2, bounds[1]
    if sign > 0:
        return (lower, middle), (middle, upper)
    if sign < 0:
        return (middle, upper), (lower, middle)
    return bounds, bounds


@inline
def bounded_split_score(
    params: TreeParams, left: Sums, right: Sums, bounds: Bounds, sign: int, only_output: bool
) -> float:
    """The children's scores added up. A split that breaks a constraint is void, unless other outputs share it."""
    on_left, on_right, broken = child_weights(params, left, right, bounds, sign)
    score = score_at(params, left[0], left[1], on_left) + score_at(params, right[0], right[1], on_right)
    return -INF if broken & only_output else score
