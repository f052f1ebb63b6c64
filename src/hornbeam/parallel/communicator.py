"""The interface between one process and a cluster: all that training asks of the other workers."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Communicator:
    """Exchanges values among workers, which all make the same calls in the same order. This class is a lone worker.

    A subclass overrides `allgather`. Rows are ordered by worker rank, unless it overrides the last two methods too.
    """

    rank = 0
    size = 1

    def allgather[Value](self, value: Value) -> list[Value]:
        """Every worker's value, by rank."""
        return [value]

    def allreduce[Value](self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        """Combines all the workers' values with `join`, which must be commutative and associative."""
        return reduce(join, self.allgather(value))

    def allreduce_sum(self, integers: NDArray[Any]) -> NDArray[Any]:
        """The sum over workers. Integers add to the same bits in any order."""
        return integers if self.size == 1 else np.sum(self.allgather(integers), axis=0)

    def row_numbers(self, n_rows: int) -> NDArray[np.int64]:
        """Where each of this worker's rows stands in the whole data."""
        return sum(self.allgather(n_rows)[: self.rank]) + np.arange(n_rows)

    def allgather_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gathers every worker's values for its rows, along the last axis, in the order of the whole data."""
        return values if self.size == 1 else np.concatenate(self.allgather(values), axis=-1)


LOCAL = Communicator()
