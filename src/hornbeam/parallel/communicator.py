"""The seam between one process and a cluster: all that training asks of the other workers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")


class Communicator:
    """A lone process. A cluster's subclass overrides `allgather`, and every worker makes the same calls in turn.

    Unless it overrides the last two methods as well, the whole data holds the workers' rows by rank.
    """

    rank = 0
    size = 1

    def allgather(self, value: Value) -> list[Value]:
        """Every worker's value, by rank."""
        return [value]

    def allreduce(self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        """All the workers' values joined into one. Neither their order nor their grouping may matter."""
        return reduce(join, self.allgather(value))

    def allreduce_sum(self, integers: NDArray[Any]) -> NDArray[Any]:
        """The sum over workers. Integers add to the same bits in any order."""
        return integers if self.size == 1 else np.sum(self.allgather(integers), axis=0)

    def row_numbers(self, n_rows: int) -> NDArray[np.int64]:
        """Where each of this worker's rows stands in the whole data."""
        return sum(self.allgather(n_rows)[: self.rank]) + np.arange(n_rows)

    def allgather_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """From values for this worker's rows, along the last axis, those of the whole data in its order."""
        return values if self.size == 1 else np.concatenate(self.allgather(values), axis=-1)


LOCAL = Communicator()
