"""Gradients as integers.

Integer sums are the same in any order, which is why threads, pages and workers cannot change a model.
The scale is a power of two, as large as 64 bits allow, so most float32 gradients convert exactly.
"""

from hornbeam.jit.intrinsics import bit_length, bits_of, from_bits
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


@inline
def first_scale(largest: float, n_rows: int) -> float:
    """The scale at which the sum would still fit if every row had the largest value."""
    exponent = (bits_of(largest) >> 52) - 1022 if largest else 0
    return _power_of_two(SUM_BITS - bit_length(n_rows) - exponent)


@inline
def rescaling(size: int, n_rows: int) -> float:
    """What to multiply a scale by, if the rows' absolute values added up to `size` under it."""
    spare = SUM_BITS - bit_length(size + n_rows)  # each row was rounded by less than 1
    return _power_of_two(spare) if size and spare >= SPARE_BITS else 1.0


@inline
def _power_of_two(exponent: int) -> float:
    return from_bits((exponent + 1023) << 52)
