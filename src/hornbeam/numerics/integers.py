"""Rounding integers up, as when rows are divided into blocks."""

from typing import Any

from hornbeam.jit.kernel import inline


@inline
def ceil_div(count: Any, size: int) -> Any:
    """How many parts of `size` are needed to hold `count`, which is an integer or an array of them."""
    return -(-count // size)


def round_up(count: Any, size: int) -> Any:
    """The least multiple of `size` that is at least `count`."""
    return -(-count // size) * size
