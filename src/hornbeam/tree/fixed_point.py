"""Gradients as integers.

Integer sums are the same in any order, which is why threads, pages and workers cannot change a model.
The scale is a power of two, as large as 64 bits allow, so most float32 gradients convert exactly.
"""

from hornbeam.jit.kernel import inline

SUM_BITS = 61
SPARE_BITS = 10  # if the sums leave this many bits unused, as one outlier makes them, it pays to scale again


class NotFiniteError(ArithmeticError):
    """A gradient or hessian is NaN or infinite."""


@inline
def quantise(grad: float, hess: float, grad_scale: float, hess_scale: float) -> tuple[int, int]:
    """A pair in fixed point. A positive hessian stays positive, so that only an empty bin has a zero hessian."""
    whole = int(hess * hess_scale)
    return int(grad * grad_scale), whole + ((whole == 0) & (hess > 0.0))
