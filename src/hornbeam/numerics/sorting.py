"""Sorting inside a kernel, for the short lists that the split search and column sampling make.

Each sort needs as much `spare` room as it has keys.
"""

from hornbeam.jit.arrays import I64
from hornbeam.jit.intrinsics import bits_of, copy, count_not_above, local_i64, mix
from hornbeam.jit.kernel import inline, subroutine

LARGEST_KEY = 2**63 - 1


@inline
def sort_key(value: float) -> int:
    """An integer that orders as the float does. Zeros of either sign give 0."""
    bits = bits_of(value)
    return bits if bits >= 0 else -(bits & LARGEST_KEY)


@subroutine
def sort_ends(keys: I64, lowest: int, highest: int, spare: I64) -> None:
    """Puts the `lowest` least and the `highest` greatest of distinct keys in their sorted places.

    A quicksort that leaves the middle alone, with no branch that depends on a key.
    """
    pending = local_i64(128)  # the longer part waits and the shorter goes on, so 64 parts are plenty
    few = local_i64(16)
    n_pending, start, stop = 0, 0, len(keys)
    while True:
        wanted = start < lowest or stop > len(keys) - highest
        if wanted and stop - start > 16:
            middle = start + _partition(keys[start:stop], spare)
            if middle - start < stop - middle:
                pending[n_pending], pending[n_pending + 1] = middle + 1, stop
                stop = middle
            else:
                pending[n_pending], pending[n_pending + 1] = start, middle
                start = middle + 1
            n_pending += 2
            continue
        if wanted:
            for i in range(16):
                few[i] = keys[start + i] if start + i < stop else LARGEST_KEY
            for i in range(stop - start):
                keys[start + count_not_above(few, 0, few[i]) - 1] = few[i]
        if n_pending == 0:
            return
        n_pending -= 2
        start, stop = pending[n_pending], pending[n_pending + 1]


@inline
def select_lowest(keys: I64, count: int, spare: I64) -> None:
    """Moves the `count` least of distinct keys to the front, in no order."""
    start, stop = 0, len(keys)
    while start < count < stop:
        middle = start + _partition(keys[start:stop], spare)
        if middle < count:
            start = middle + 1
        else:
            stop = middle


@inline
def _partition(keys: I64, spare: I64) -> int:
    """Moves a pivot to its sorted place, which it returns, with the lesser keys before it."""
    last = len(keys) - 1
    chosen = ((mix(keys[0], last) & 0xFFFFFFFF) * last) >> 32
    pivot = keys[chosen]
    keys[chosen] = keys[last]
    below = 0
    for i in range(last):
        key = keys[i]
        keys[below] = spare[i - below] = key
        below += key < pivot
    keys[below] = pivot
    copy(keys[below + 1 :], spare[: last - below])
    return below
