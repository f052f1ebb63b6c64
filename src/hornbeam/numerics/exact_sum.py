"""Sums of floats that do not depend on the order of their terms, nor on who added which.

Each term is cut into digits at fixed powers of 2**32, and digits add as integers. Only the three places
from the largest term's leading digit down count, so the error per term is at most 2**-64 of the largest term.
"""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hornbeam.jit.arrays import F64, I64
from hornbeam.jit.intrinsics import bits_of, fraction, from_bits, imax, small_to_int
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import Struct

# A tally is an int64 array of TALLY entries, zero at first. Tallies merge by adding.
PLACES = 64  # place p counts units of 2**(32 p - 1023)
LEADS = PLACES  # entry LEADS + p counts the calls whose largest term led at place p
INFINITE = 2 * PLACES  # then the counts of +inf, -inf and NaN
TALLY = INFINITE + 8
_INFINITY_BITS = 0x7FF << 52


@inline
def add_terms(tally: I64, terms: F64) -> None:
    """Adds the terms to a tally, which has room for 2**31. It is fastest with some hundreds of terms per call."""
    largest = 0
    for i in range(len(terms)):
        largest = imax(largest, bits_of(abs(terms[i])))
    if largest >= _INFINITY_BITS:
        for i in range(len(terms)):
            if bits_of(abs(terms[i])) >= _INFINITY_BITS:
                tally[INFINITE + (terms[i] < 0) + 2 * (terms[i] != terms[i])] += 1
        return
    place = imax(largest >> 57, 2)
    scale = from_bits((2046 - 32 * place) << 52)
    high = middle = low = 0
    for i in range(len(terms)):
        rest = terms[i] * scale
        high += small_to_int(rest)
        rest = fraction(rest) * 2.0**32
        middle += small_to_int(rest)
        low += small_to_int(fraction(rest) * 2.0**32)
    tally[place] += high
    tally[place - 1] += middle
    tally[place - 2] += low
    tally[LEADS + place] += 1


def total(tally: NDArray[np.int64]) -> Fraction | float:
    """The sum, unrounded; a float only if it is infinite or NaN."""
    top, bottom = _as_ratio(tally)
    return top if isinstance(top, float) else Fraction(top, bottom)


def total_over(tally: NDArray[np.int64], divisor: Fraction | float) -> float:
    """`float(total(tally) / divisor)`. Metrics need it every round, and fractions are slow."""
    top, bottom = _as_ratio(tally)
    if isinstance(divisor, float):
        return top / bottom / divisor
    return (
        top / divisor if isinstance(top, float) else top * divisor.denominator / (bottom * divisor.numerator)
    )


def _as_ratio(tally: NDArray[np.int64]) -> tuple[int | float, int]:
    above, below, undefined = tally[INFINITE : INFINITE + 3].tolist()
    if above or below or undefined:
        return float("nan") if undefined or (above and below) else float("inf" if above else "-inf"), 1
    place = (len(tally[LEADS:INFINITE].tobytes().rstrip(b"\0")) - 1) // tally.itemsize
    if place < 0:
        return 0, 1
    low, middle, high = tally[place - 2 : place + 1].tolist()
    units, exponent = (high << 64) + (middle << 32) + low, 32 * (place - 2) - 1023
    return (units << exponent, 1) if exponent >= 0 else (units, 1 << -exponent)


class _Sum(Struct):
    terms: F64
    tally: I64


@kernel
def _add_all(job: _Sum) -> None:
    for start in range(0, len(job.terms), 2048):
        add_terms(job.tally, job.terms[start : start + 2048])


def tally_of(terms: ArrayLike) -> NDArray[np.int64]:
    job = _Sum(terms=np.ascontiguousarray(terms, np.float64).reshape(-1), tally=np.zeros(TALLY, np.int64))
    _add_all(job)
    return job.tally
