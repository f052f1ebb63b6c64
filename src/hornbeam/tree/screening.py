"""A quick test that rules out most features in the split search, with no division and no exact conversion.

With `l` and `r` for the two sides' hessians plus `l2`, the children's scores exceed `bar` only if

    left_grad^2 r + right_grad^2 l > bar l r.

The test computes this from the sums' leading bits, against a bar that is lowered by more than that can be off. So it
never rules out a split that the exact search would take, and the trees are the same with it as without.
"""

from hornbeam.jit.arrays import I64
from hornbeam.jit.intrinsics import from_bits, to_float
from hornbeam.jit.kernel import inline
from hornbeam.tree.state import TreeState

DROPPED_BITS = 11
COARSE = 2.0**DROPPED_BITS
# Each coarse sum is off by under 2. If `l2` and the gradients that reach the bar are this large, that is negligible.
LEAST_SIZE, SLACK = 2.0**24, 1e-5


@inline
def _coarse(total: int) -> float:
    """The sum without its last bits. Setting a float's mantissa takes a few instructions on any processor."""
    return from_bits((((total + 2**62) >> DROPPED_BITS) & (2**52 - 1)) | (0x433 << 52)) - (2.0**52 + 2.0**51)


@inline
def may_reach(
    state: TreeState, node: int, l2: float, gain: float, left_sums: tuple[I64, I64, int, int], count: int
) -> bool:
    """False only if none of the candidates has this much gain in a node of one output.

    `left_sums` holds each candidate's gradients and hessians, and then what is added to all of those.
    """
    grads, hessians, added_grad, added_hess = left_sums
    grad_unit, hess_unit = state.units[0][0] * COARSE, state.units[0][1] * COARSE
    penalty = l2 / hess_unit
    bar = (state.nodes[node].score + gain) * (1.0 - SLACK) * (hess_unit / grad_unit) / grad_unit
    if not (LEAST_SIZE < penalty < 2.0**200 and LEAST_SIZE * LEAST_SIZE < bar * penalty < 2.0**400):
        return True
    all_grad = to_float(state.totals[node][0].grad) / COARSE
    all_hess = to_float(state.totals[node][0].hess) / COARSE + 2.0 * penalty
    n_reaching = 0
    for k in range((count + 7) & -8):
        left_grad, left = _coarse(grads[k] + added_grad), _coarse(hessians[k] + added_hess) + penalty
        right_grad, right = all_grad - left_grad, all_hess - left
        n_reaching += (
            left_grad * left_grad * right + right_grad * right_grad * left >= bar * left * right
        ) & (k < count)
    return n_reaching > 0
