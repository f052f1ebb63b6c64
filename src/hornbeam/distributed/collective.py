"""Sums and gathers over the workers, in a number of steps that grows with the logarithm of their number."""

from collections.abc import Callable
from operator import or_
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hornbeam.parallel.communicator import Communicator

SCATTERED_BYTES = 1 << 17  # from this size on, a sum's cost lies in its bytes rather than its number of steps

Span = tuple[int, int]  # a partition's first row in the whole data, and its number of rows


class Transport(Protocol):
    rank: int
    size: int

    def send(self, rank: int, value: Any) -> None:
        """Sends a copy of the value to worker `rank`, without waiting."""

    def receive(self, rank: int) -> Any:
        """Waits for the next value from worker `rank`."""


class ClusterCommunicator(Communicator):
    """The `Communicator` of one matrix. `spans` lists each worker's partitions, which need not be adjacent."""

    def __init__(self, transport: Transport, spans: list[list[Span]]) -> None:
        self.rank, self.size, self._transport, self._spans = transport.rank, transport.size, transport, spans
        self._n_paired = 1 << (self.size.bit_length() - 1)
        self._distances = [1 << bit for bit in range(self.size.bit_length() - 1)]

    def allgather[Value](self, value: Value) -> list[Value]:
        by_rank = self.allreduce({self.rank: value}, or_)
        return [by_rank[rank] for rank in range(self.size)]

    def allreduce[Value](self, value: Value, join: Callable[[Value, Value], Value]) -> Value:
        def double(joined: Value) -> Value:
            for distance in self._distances:
                joined = join(joined, self._swap(distance, joined))
            return joined

        return self._among_pairs(value, join, double)

    def allreduce_sum(self, integers: NDArray[Any]) -> NDArray[Any]:
        if integers.nbytes < SCATTERED_BYTES or self._n_paired <= 2:
            return self.allreduce(integers, np.add)
        return self._among_pairs(integers.ravel(), np.add, self._add_by_halves).reshape(integers.shape)

    def _add_by_halves(self, part: NDArray[Any]) -> NDArray[Any]:
        """Sums by a reduce-scatter and an all-gather. A worker sends about twice the array, in any size of cluster."""
        for distance in self._distances:
            halves, upper = np.array_split(part, 2), bool(self.rank & distance)
            part = halves[upper] + self._swap(distance, halves[not upper])
        for distance in reversed(self._distances):
            other = self._swap(distance, part)
            part = np.concatenate([other, part] if self.rank & distance else [part, other])
        return part

    def _swap[Value](self, distance: int, value: Value) -> Value:
        self._transport.send(self.rank ^ distance, value)
        return self._transport.receive(self.rank ^ distance)

    def _among_pairs[Value](
        self, value: Value, join: Callable[[Value, Value], Value], exchange: Callable[[Value], Value]
    ) -> Value:
        """Runs `exchange`, which needs a power of two of workers. Each extra worker hands its value to one of them."""
        if self.rank >= self._n_paired:
            return self._swap(self._n_paired, value)
        if (guest := self.rank + self._n_paired) >= self.size:
            return exchange(value)
        result = exchange(join(value, self._transport.receive(guest)))
        self._transport.send(guest, result)
        return result

    def row_numbers(self, n_rows: int) -> NDArray[np.int64]:
        spans = self._spans[self.rank] or [(0, 0)]
        return np.concatenate([np.arange(first, first + count) for first, count in spans])

    def allgather_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        pieces = {}
        for spans, held in zip(self._spans, self.allgather(values), strict=True):
            passed = 0
            for first, count in spans:
                pieces[first] = held[..., passed : passed + count]
                passed += count
        return np.concatenate([pieces[first] for first in sorted(pieces)] or [values], axis=-1)
