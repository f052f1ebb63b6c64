"""Random draws as a hash of what they are for, so that no thread, worker or resume can change them."""

import enum

import numpy as np
from numpy.typing import NDArray

from hornbeam.jit.arrays import F64
from hornbeam.jit.intrinsics import mix, to_float
from hornbeam.jit.kernel import inline, kernel
from hornbeam.jit.struct import NO_JOB, NoJob, Struct

DRAWS = 2**53


class Purpose(enum.IntEnum):
    ROWS = 1
    COLUMNS = 2
    DROPOUT = 3
    PAIRS = 4
    FEATURE_ORDER = 5
    PROJECTION = 6
    NETWORK = 7


@inline
def draw_bits(key: int, counter: int) -> int:
    """Draw number `counter` of a stream, as a whole number below DRAWS."""
    return mix(key, counter) & (DRAWS - 1)


@inline
def uniform(key: int, counter: int) -> float:
    """That draw in [0, 1)."""
    return to_float(draw_bits(key, counter)) * (1 / DRAWS)


@inline
def substream(key: int, counter: int) -> int:
    """The key of a stream's part for one round, tree or the like."""
    return mix(key, counter) >> 1


class _Draws(Struct):
    key: int
    out: F64


@kernel
def _substream(_: NoJob, key: int, counter: int) -> int:
    return substream(key, counter)


@kernel
def _fill(draws: _Draws) -> None:
    for i in range(len(draws.out)):
        draws.out[i] = uniform(draws.key, i)


def stream(seed: int, purpose: Purpose, *counters: int) -> int:
    """The key of the stream for one purpose in one round, tree or the like."""
    key = seed
    for counter in (purpose, *counters):
        key = _substream(NO_JOB, key, counter)
    return key


def uniforms(key: int, count: int) -> NDArray[np.float64]:
    draws = _Draws(key=key, out=np.empty(count))
    _fill(draws)
    return draws.out
