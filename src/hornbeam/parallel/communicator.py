"""The seam between one process and a cluster: all that training asks of the other workers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")


class Peers:
    """A lone process. A cluster's subclass overrides `gather`, and every worker makes the same calls in turn.

    Unless it overrides the last two methods as well, the whole data holds the workers' rows by rank.
    """

    rank = 0
    size = 1

    def gather(self, value: Value) -> list[Value]:
        """Every worker's value, by rank."""
        return [value]

    def fold(self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        """All the workers' values joined into one. Neither their order nor their grouping may matter."""
        return reduce(join, self.gather(value))

    def add(self, integers: NDArray[Any]) -> NDArray[Any]:
        """The sum over workers. Integers add to the same bits in any order."""
        return integers if self.size == 1 else np.sum(self.gather(integers), axis=0)

    def row_numbers(self, n_rows: int) -> NDArray[np.int64]:
        """Where each of this worker's rows stands in the whole data."""
        return sum(self.gather(n_rows)[: self.rank]) + np.arange(n_rows)

    def whole(self, values: NDArray[Any]) -> NDArray[Any]:
        """From values for this worker's rows, along the last axis, those of the whole data in its order."""
        return values if self.size == 1 else np.concatenate(self.gather(values), axis=-1)


ALONE = Peers()


def peers_of(matrix: object, default: Peers = ALONE) -> Peers:
    """A matrix that is one worker's share of some data has its own, which know where its rows stand."""
    return getattr(matrix, "peers", default)
