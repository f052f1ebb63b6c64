"""Weighted means and quantiles of the whole data, with the same bits however its rows are divided."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from hornbeam.errors import XGBoostError
from hornbeam.jit.arrays import Array
from hornbeam.numerics.exact_sum import TALLY, tally_of, total
from hornbeam.parallel.communicator import Communicator

_CHUNK = 2**15  # rows; temporaries this small stay in the cache
_LOW_63 = 2**63 - 1


def exact_sums(
    terms_of: Callable[[Array], list[Array]], values: Array, weight: Array | None, comm: Communicator
) -> list[Fraction | float]:
    """The weighted sum of each kind of term that `terms_of` makes from the values, a chunk at a time."""
    tallies = np.zeros((len(terms_of(values[:0])), TALLY), np.int64)
    for start in range(0, len(values), _CHUNK):
        for tally, terms in zip(tallies, terms_of(values[start : start + _CHUNK]), strict=True):
            tally += tally_of(terms if weight is None else terms * weight[start : start + _CHUNK])
    return [total(tally) for tally in comm.allreduce_sum(tallies)]


def exact_sum(values: Array, comm: Communicator, weight: Array | None = None) -> Fraction | float:
    return exact_sums(lambda chunk: [chunk], values, weight, comm)[0]


def total_weight(n_rows: int, weight: Array | None, comm: Communicator) -> Fraction | float:
    return exact_sum(np.array([n_rows]) if weight is None else weight, comm)


def mean(values: Array, weight: Array | None, comm: Communicator) -> float:
    mass = total_weight(len(values), weight, comm)
    if not mass:
        raise XGBoostError("No row has a weight above 0, so there is nothing to fit.")
    rough = float(exact_sum(values, comm, weight) / mass)
    if not any(comm.allgather(weight is not None)):
        return rough
    # Products with weights are rounded. A second pass removes that error, so a constant's mean is exact.
    return rough + float(exact_sums(lambda chunk: [chunk - rough], values, weight, comm)[0] / mass)


def whole_weights(weight: Array, mass: Fraction | float, bits: int = 61) -> Array:
    """Scales weights that sum to `mass` to integers that sum to about 2**bits. Those add exactly in any order."""
    return np.rint(np.ldexp(weight, bits - math.frexp(mass)[1])).astype(np.int64)


def quantiles(values: Array, weight: Array | None, levels: Sequence[float], comm: Communicator) -> Array:
    """For each level, the least value whose cumulative weight reaches that share. All are NaN if no row has weight."""
    mass = total_weight(len(values), weight, comm)
    if not mass:
        return np.full(len(levels), np.nan)
    if weight is None and comm.size == 1:
        return np.sort(values)[_reach(levels, len(values)) - 1] + 0.0
    order = np.argsort(values)
    whole = whole_weights(np.ones(len(values)) if weight is None else weight[order], mass)
    cumulative = np.concatenate([[0], np.cumsum(whole)])
    targets = _reach(levels, sum(comm.allgather(int(cumulative[-1]))))
    ordered = values[order] + 0.0
    if comm.size == 1:
        return ordered[np.searchsorted(cumulative, targets) - 1]

    # Workers settle the answer's bits a byte at a time, by adding up the weight at or below each candidate.
    keys = _ordered_bits(ordered.view(np.int64))
    found = np.full(len(levels), -(2**63))
    for shift in range(56, -1, -8):
        starts = found[:, None] + (np.arange(256) << shift)
        reached = comm.allreduce_sum(cumulative[np.searchsorted(keys, starts + (2**shift - 1), side="right")])
        found = starts[np.arange(len(levels)), (reached < targets[:, None]).sum(axis=1)]
    return _ordered_bits(found).view(np.float64)


def _reach(levels: Sequence[float], mass: int) -> Array:
    """The cumulative weight that each level needs. Levels are read as decimals: 0.1 of ten rows is exactly one."""
    return np.array([max(math.ceil(Fraction(str(level)) * mass), 1) for level in levels], np.int64)


def _ordered_bits(bits: Array) -> Array:
    """Maps the bits of floats to integers that sort as the floats do. It is its own inverse."""
    return bits ^ ((bits >> 63) & _LOW_63)
