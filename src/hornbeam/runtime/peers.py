"""The seam between one process and a cluster: all that training asks of the other workers."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Value = TypeVar("Value")


class Peers:
    """A lone process. A cluster's subclass overrides `gather`, and every worker makes the same calls in turn.

    The rows of worker 0 come first in the whole data, then those of worker 1, and so on.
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

    def before(self, count: int) -> int:
        """The sum of `count` over the workers of lower rank, such as this worker's first row."""
        return sum(self.gather(count)[: self.rank])


ALONE = Peers()
