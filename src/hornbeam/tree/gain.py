"""The maths of a regularised second-order tree: a leaf's weight, and what a split is worth."""

from hornbeam.jit.arrays import I8, U8
from hornbeam.jit.intrinsics import fmax, fmin
from hornbeam.jit.kernel import inline
from hornbeam.jit.struct import Struct
from hornbeam.numerics.exp_log import INF


class Rules(Struct):
    l1: float
    l2: float
    max_step: float  # INF if there is no limit
    min_cover: float  # the least sum of hessians in a leaf, averaged over outputs
    min_rows: int
    min_split_rows: int  # for a node to be split; 0 if rows are not counted
    min_gain: float
    shrinkage: float
    max_depth: int
    max_leaves: int
    best_first: bool
    max_onehot: int
    max_members: int  # a side of a categorical split holds fewer levels than this
    signs: I8  # by feature: +1 or -1 if the margin must rise or fall with it
    missing_with_zero: U8  # by feature: its splits send missing values the way of zero
    bounded: bool  # weights can be clipped, by `max_step` or to keep a feature monotone


@inline
def soft_threshold(grad: float, l1: float) -> float:
    return grad - fmin(fmax(grad, -l1), l1)


@inline
def leaf_weight(rules: Rules, grad: float, hess: float, lower: float, upper: float) -> float:
    """The Newton step for one leaf, shrunk by L1 and L2 and kept within its bounds."""
    step = -soft_threshold(grad, rules.l1) / (hess + rules.l2)
    return fmin(fmax(step if hess > 0.0 else 0.0, lower), upper)


@inline
def score_at(rules: Rules, grad: float, hess: float, weight: float) -> float:
    """Twice the fall in the regularised loss if the leaf takes this weight."""
    rise = 2.0 * grad * weight + (hess + rules.l2) * weight * weight + 2.0 * rules.l1 * abs(weight)
    return -rise if hess > 0.0 else 0.0


@inline
def leaf_score(rules: Rules, grad: float, hess: float, lower: float, upper: float, bounded: bool) -> float:
    """`score_at` the leaf's own weight, which has a short form when nothing clips that weight."""
    if bounded:
        return score_at(rules, grad, hess, leaf_weight(rules, grad, hess, lower, upper))
    shrunk = soft_threshold(grad, rules.l1)
    score = shrunk * shrunk / (hess + rules.l2)
    return score if hess > 0.0 else 0.0


Sums = tuple[float, float]  # of gradients and of hessians
Bounds = tuple[float, float]


@inline
def child_weights(
    rules: Rules, left: Sums, right: Sums, bounds: Bounds, sign: int
) -> tuple[float, float, bool]:
    """Both weights, and whether they had to be pooled because they ran against the feature's sign."""
    on_left = leaf_weight(rules, left[0], left[1], bounds[0], bounds[1])
    on_right = leaf_weight(rules, right[0], right[1], bounds[0], bounds[1])
    pooled = leaf_weight(rules, (left[0] + right[0]) / 2, (left[1] + right[1]) / 2, bounds[0], bounds[1])
    against = sign * (on_right - on_left) < 0.0
    return (pooled if against else on_left), (pooled if against else on_right), against


@inline
def bounded_split_score(
    rules: Rules, left: Sums, right: Sums, bounds: Bounds, sign: int, alone: bool
) -> float:
    """A split that breaks a monotone constraint is void, unless other outputs share the tree."""
    on_left, on_right, against = child_weights(rules, left, right, bounds, sign)
    score = score_at(rules, left[0], left[1], on_left) + score_at(rules, right[0], right[1], on_right)
    return -INF if against & alone else score
