"""`exp` and `log` from plain arithmetic: the same bits on every platform, and they vectorise."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hornbeam.jit.arrays import Array
from hornbeam.jit.intrinsics import bits_of, f64_at, fmax, fmin, from_bits
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import NO_JOB, NoJob, address_of

INF, NAN = float("inf"), float("nan")
LOG2_E = 1.4426950408889634
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # whole multiples of the first are exact
ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@inline
def exp(x: float) -> float:
    """e**x, with a relative error under 1e-15. `x` is clipped to +-708, so the result is finite and not 0."""
    x = fmin(fmax(x, -708.0), 708.0)
    shifted = x * LOG2_E + ROUNDER
    n = shifted - ROUNDER
    r = x - n * LN2_HIGH - n * LN2_LOW
    # The Pade approximant of order (6, 6): exp(r) = (even + odd) / (even - odd).
    s = r * r
    even = 1.0 + s * (5 / 44 + s * (1 / 792 + s * (1 / 665280)))
    odd = r * (1 / 2 + s * (1 / 66 + s * (1 / 15840)))
    return (even + odd) / (even - odd) * from_bits(((bits_of(shifted) + 1023) & 2047) << 52)


@inline
def log(x: float) -> float:
    """The natural logarithm, within 1e-15 of the true value for arguments from 1e-307 up."""
    n = (bits_of(x) - SQRT_HALF_BITS) >> 52
    m = from_bits(bits_of(x) - (n << 52))  # between sqrt(1/2) and sqrt(2)
    z = (m - 1.0) / (m + 1.0)
    s = z * z
    tail = 1 / 11 + s * (1 / 13 + s * (1 / 15 + s * (1 / 17 + s * (1 / 19))))
    series = 1.0 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * tail))))
    result = n * LN2_HIGH + (2.0 * z * series + n * LN2_LOW)
    special = -INF if x == 0.0 else (x if x > 0.0 else NAN)
    return result if (x > 0.0) & (x < INF) else special


@inline
def sigmoid(x: float) -> float:
    return 1.0 / (1.0 + exp(-x))


@inline
def exp_less_one(x: float) -> float:
    """e**x - 1, without the loss of digits near 0. The rounding of `power` cancels in the ratio."""
    power = exp(x)
    return x if power == 1.0 else (power - 1.0) * (x / log(power) if abs(x) < 1.0 else 1.0)


_FLOAT64 = np.dtype(np.float64)


def in_place(function: Callable[[float], float]) -> Callable[[Array], Array]:
    """Applies the function to each value of an array, which it overwrites if that is contiguous float64."""

    @kernel
    def each(_: NoJob, address: int, count: int) -> None:
        values = f64_at(address)
        for i in range(count):
            values[i] = function(values[i])

    def apply(values: Array) -> Array:
        flags = values.flags
        if values.dtype != _FLOAT64 or not (flags.forc and flags.behaved):
            values = np.array(values, np.float64, order="C")
        each.native(NO_JOB.address, address_of(values), values.size)
        return values

    return apply


exp_in_place, sigmoid_in_place, _log_in_place = in_place(exp), in_place(sigmoid), in_place(log)


def exp_of(values: ArrayLike) -> NDArray[np.float64]:
    """`exp` of each value, for Python code whose result must have the same bits on every platform."""
    return exp_in_place(np.array(values, np.float64, order="C"))


def log_of(values: ArrayLike) -> NDArray[np.float64]:
    """`log` of each value, for Python code whose result must have the same bits on every platform."""
    return _log_in_place(np.array(values, np.float64, order="C"))
